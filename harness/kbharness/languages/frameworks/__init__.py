"""Python packages that compile and launch kernels themselves. Three of them are languages."""

from kbharness.languages.frameworks import cute, helion, tilelang

__all__ = ["cute", "helion", "tilelang"]
