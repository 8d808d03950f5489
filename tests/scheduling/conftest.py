from doubles.fixtures import engine, images, kubelet, no_defaults, nodes, plane, registry  # noqa: F401
