"""The inside of JAX. Imports it only when called."""

# mypy: allow-untyped-calls

import importlib.util

TPU_INFO = "jax._src.pallas.mosaic.tpu_info"


def asks_which_tpu() -> bool:
    """Whether this release's lowering rules depend on the chip. Older ones do not."""
    try:
        return importlib.util.find_spec(TPU_INFO) is not None
    except ImportError:
        return False


def describe_cpu_as_tpu() -> None:
    """Have lowering rules that ask which TPU this is take the CPU for a v5e."""
    if asks_which_tpu():
        from jax._src.pallas.mosaic import tpu_info

        chip = tpu_info.get_tpu_info_for_chip(tpu_info.ChipVersion.TPU_V5E, 1)
        tpu_info.registry["cpu"] = lambda: chip
