"""Compares two tensors in one pass over memory, where torch's operators would take twenty.

The kernel is PTX, so that it needs no compiler but the driver's.
"""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING

from kbharness.platforms.cuda import driver

if TYPE_CHECKING:
    import torch

# Each thread takes every `threads`-th element, and writes its seven results to a row of `results`.
_PTX = """
.visible .entry kbctl_errors(.param .u64 actual, .param .u64 expected, .param .u64 count,
                             .param .u64 results, .param .f32 minus_tolerance) {{
    .reg .u64 at, end, threads, first, source, target, address;
    .reg .u32 block, width, lane, blocks;
    .reg .b16 narrow, zero;
    .reg .f32 got, wanted, error, size, value, factor, peak, excess, allclose;
    .reg .f64 wide_error, wide_wanted, wide, errors, sizes, products, unmatched;
    .reg .pred done, finite, other, agree;
    ld.param.u64 source, [actual];  ld.param.u64 target, [expected];  ld.param.u64 end, [count];
    ld.param.f32 factor, [minus_tolerance];
    mov.u32 block, %ctaid.x;  mov.u32 width, %ntid.x;  mov.u32 lane, %tid.x;
    mad.lo.u32 lane, block, width, lane;  cvt.u64.u32 first, lane;  mov.u64 at, first;
    mov.u32 blocks, %nctaid.x;  mul.wide.u32 threads, blocks, width;
    mov.f64 errors, 0.0;  mov.f64 sizes, 0.0;  mov.f64 products, 0.0;  mov.f64 unmatched, 0.0;
    mov.f32 peak, 0.0;  mov.f32 allclose, 0.0;  mov.f32 excess, 0fFF800000;  mov.b16 zero, 0;
next:
    setp.ge.u64 done, at, end;  @done bra store;
    mad.lo.u64 address, at, {size}, source;  {load_got}
    mad.lo.u64 address, at, {size}, target;  {load_wanted}
    add.u64 at, at, threads;
    // Where either is not finite, there is no error to measure, and the two must be the same.
    testp.finite.f32 finite, got;  testp.finite.f32 other, wanted;  and.pred finite, finite, other;
    sub.f32 error, got, wanted;  selp.f32 error, error, 0.0, finite;
    selp.f32 size, wanted, 0.0, other;
    testp.notanumber.f32 agree, got;  testp.notanumber.f32 other, wanted;
    and.pred agree, agree, other;  setp.eq.or.f32 agree, got, wanted, agree;
    or.pred agree, agree, finite;  @!agree add.f64 unmatched, unmatched, 1.0;
    cvt.f64.f32 wide_error, error;  cvt.f64.f32 wide_wanted, size;
    fma.rn.f64 errors, wide_error, wide_error, errors;
    fma.rn.f64 sizes, wide_wanted, wide_wanted, sizes;
    fma.rn.f64 products, wide_error, wide_wanted, products;
    abs.f32 error, error;  abs.f32 size, size;  max.f32 peak, peak, error;
    fma.rn.f32 value, size, factor, error;  max.f32 excess, excess, value;
    add.f32 value, size, 1.0;  div.full.f32 value, error, value;  max.f32 allclose, allclose, value;
    bra next;
store:
    ld.param.u64 address, [results];  mad.lo.u64 address, first, 56, address;
    st.global.f64 [address], errors;  st.global.f64 [address+8], sizes;
    st.global.f64 [address+16], products;  st.global.f64 [address+24], unmatched;
    cvt.f64.f32 wide, peak;  st.global.f64 [address+32], wide;
    cvt.f64.f32 wide, excess;  st.global.f64 [address+40], wide;
    cvt.f64.f32 wide, allclose;  st.global.f64 [address+48], wide;
    ret;
}}
"""
_LOADS = {
    "torch.float32": "ld.global.f32 {0}, [address];",
    "torch.float16": "ld.global.b16 narrow, [address];  cvt.f32.f16 {0}, narrow;",
    "torch.bfloat16": "ld.global.b16 narrow, [address];  mov.b32 {0}, {{zero, narrow}};",
}
_BLOCK_THREADS, _MOST_BLOCKS, _FEWEST_PER_THREAD = 256, 2048, 16


def source(dtype: torch.dtype) -> str:
    load = _LOADS[str(dtype)].format
    return _PTX.format(size=dtype.itemsize, load_got=load("got"), load_wanted=load("wanted"))


def partial_errors(
    got: torch.Tensor, wanted: torch.Tensor, tolerance: float
) -> torch.Tensor | None:
    """As `FUSED_ERRORS` in platforms/base.py describes."""
    import torch

    if str(wanted.dtype) not in _LOADS or (got.dtype, got.device) != (wanted.dtype, wanted.device):
        return None
    got, wanted, count = got.resolve_neg().contiguous(), wanted.resolve_neg().contiguous(), len(got)
    blocks = min(-(-count // (_BLOCK_THREADS * _FEWEST_PER_THREAD)), _MOST_BLOCKS)
    results = got.new_empty((blocks * _BLOCK_THREADS, 7), dtype=torch.float64)
    numbers = (got.data_ptr(), wanted.data_ptr(), count, results.data_ptr())
    driver.launch(
        driver.kernel(source(wanted.dtype), "kbctl_errors"),
        blocks,
        _BLOCK_THREADS,
        [*map(ctypes.c_uint64, numbers), ctypes.c_float(-tolerance)],
        torch.cuda.current_stream().cuda_stream,
    )
    return results
