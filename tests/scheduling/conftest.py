from doubles.fixtures import engine, images, kubelet, no_defaults, nodes, plane, ray_head, registry  # noqa: F401
