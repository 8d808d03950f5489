from doubles.fixtures import engine, no_defaults  # noqa: F401
