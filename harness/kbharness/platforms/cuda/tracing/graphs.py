"""Replays a CUDA graph in parts, so that its own kernels can be watched and ablated."""

from __future__ import annotations

import ctypes
import graphlib
import itertools
from collections.abc import Callable, Collection
from contextlib import suppress
from ctypes import byref, c_size_t, c_void_p

from kbharness.platforms.cuda import driver

_KERNEL, _COPY, _FILL, _EMPTY = 0, 1, 2, 5


class _KernelNode(ctypes.Structure):
    _fields_ = (
        ("function", c_void_p),
        ("shape", ctypes.c_uint * 7),
        ("arguments", ctypes.POINTER(ctypes.POINTER(ctypes.c_uint64))),
        ("unused", c_void_p * 3),
    )


class Graph:
    """An executable copy of a graph, in which any node can be turned off.

    Raises OSError for a graph with nodes of other kinds than kernels, copies and fills.
    """

    def __init__(self, handle: int, is_library: Callable[[bytes], bool]) -> None:
        kinds = {node: _kind(node) for node in _nodes_in_order(c_void_p(handle))}
        if not set(kinds.values()) <= {_KERNEL, _COPY, _FILL, _EMPTY}:
            raise OSError("the graph has nodes that cannot be turned off")
        self.nodes = [node for node, kind in kinds.items() if kind != _EMPTY]
        kernels = (node for node, kind in kinds.items() if kind == _KERNEL)
        self.own = [node for node in kernels if not is_library(_name(node))]
        self._executable = c_void_p()
        flags = ctypes.c_uint64(0)
        driver.call("cuGraphInstantiateWithFlags", byref(self._executable), c_void_p(handle), flags)

    def only(self, nodes: Collection[int]) -> c_void_p:
        """The executable graph, with all other nodes turned off."""
        for node in self.nodes:
            driver.call("cuGraphNodeSetEnabled", self._executable, c_void_p(node), node in nodes)
        return self._executable

    def operands(self, node: int) -> list[tuple[int, int]]:
        """Each device address among a kernel's arguments, and the bytes from there on."""
        kernel, found, offset, size = _kernel(node), [], c_size_t(), c_size_t()
        # The driver refuses the index after the last.
        with suppress(OSError):
            for index in itertools.count() if kernel.arguments else ():
                place = c_void_p(kernel.function), c_size_t(index)
                driver.call("cuFuncGetParamInfo", *place, byref(offset), byref(size))
                if size.value == 8 and (extent := _extent(address := kernel.arguments[index][0])):
                    found.append((address, extent))
        return found


def _nodes_in_order(graph: c_void_p) -> list[int]:
    count = c_size_t()
    driver.call("cuGraphGetNodes", graph, None, byref(count))
    nodes = (c_void_p * count.value)()
    driver.call("cuGraphGetNodes", graph, nodes, byref(count))
    order = graphlib.TopologicalSorter[int](dict.fromkeys(nodes, ()))
    driver.call("cuGraphGetEdges", graph, None, None, byref(count))
    sources, targets = ((c_void_p * count.value)() for _ in range(2))
    if count.value:
        driver.call("cuGraphGetEdges", graph, sources, targets, byref(count))
    for source, target in zip(sources, targets, strict=True):
        order.add(target, source)
    return list(order.static_order())


def _kind(node: int) -> int:
    kind = ctypes.c_int()
    driver.call("cuGraphNodeGetType", c_void_p(node), byref(kind))
    return kind.value


def _kernel(node: int) -> _KernelNode:
    kernel = _KernelNode()
    driver.call("cuGraphKernelNodeGetParams_v2", c_void_p(node), byref(kernel))
    return kernel


def _name(node: int) -> bytes:
    name = ctypes.c_char_p()
    driver.call("cuFuncGetName", byref(name), c_void_p(_kernel(node).function))
    return name.value or b""


def _extent(address: int) -> int:
    """0 for a number that is no device address."""
    base, size = ctypes.c_uint64(), c_size_t()
    try:
        driver.call("cuMemGetAddressRange_v2", byref(base), byref(size), ctypes.c_uint64(address))
    except OSError:
        return 0
    return base.value + size.value - address
