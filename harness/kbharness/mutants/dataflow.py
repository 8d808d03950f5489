"""Follows which results of a forward pass go into which, to find those that nothing reads."""

from collections.abc import Iterable

import torch

from kbharness.formats.mutants import Site

# An operation, and the position of one of its results.
Origin = tuple[Site, int]


def address(tensor: torch.Tensor) -> int:
    """A tensor is known by the address of its storage, which its views share."""
    return tensor.untyped_storage().data_ptr() if tensor.layout is torch.strided else id(tensor)


class Dataflow:
    """Knows, for each tensor, every earlier result that has gone into it."""

    def __init__(self) -> None:
        # A set of origins is a number, in which each origin has one bit.
        self._bits: dict[Origin, int] = {}
        self._sources: dict[int, int] = {}
        self._writers: dict[int, Origin] = {}
        # What has been read as a Python value, and may have gone anywhere from there.
        self._escaped = 0

    def add(self, site: Site, operands: list[torch.Tensor], results: list[torch.Tensor]) -> None:
        sources = self._of(operands)
        if not results:
            self._escaped |= sources
        for index, result in enumerate(results):
            bit = self._bits[site, index] = 1 << len(self._bits)
            self._sources[address(result)] = sources | bit
            self._writers[address(result)] = site, index

    def writer(self, tensor: torch.Tensor) -> Origin | None:
        return self._writers.get(address(tensor))

    def reaching(self, ends: Iterable[torch.Tensor]) -> set[Origin]:
        sources = self._of(ends) | self._escaped
        return {origin for origin, bit in self._bits.items() if bit & sources}

    def _of(self, tensors: Iterable[torch.Tensor]) -> int:
        sources = 0
        for tensor in tensors:
            sources |= self._sources.get(address(tensor), 0)
        return sources
