from doubles.fixtures import engine, images, no_defaults, registry  # noqa: F401
