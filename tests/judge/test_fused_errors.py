"""The GPU's one-pass comparison gives what torch's operators give."""

import shutil
import subprocess

import pytest
import torch

from kbharness.judge.correctness.compare import measure
from kbharness.platforms.cuda import driver, errors

DTYPES = [torch.float32, torch.float16, torch.bfloat16]


@pytest.mark.skipif(not shutil.which("ptxas"), reason="no CUDA toolkit")
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_kernel_assembles(dtype, tmp_path):
    (tmp_path / "errors.ptx").write_text(driver.PTX_HEADER + errors.source(dtype))

    ended = subprocess.run(["ptxas", "errors.ptx"], cwd=tmp_path, capture_output=True, text=True)

    assert ended.returncode == 0, ended.stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda device")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (3, 5), (4099, 2053)])
@pytest.mark.parametrize("flaw", ["none", "lean", "nan", "both infinite", "transposed", "tiny"])
def test_it_agrees_with_the_host(dtype, shape, flaw):
    dice = torch.Generator().manual_seed(0)
    expected = torch.randn(shape, generator=dice) * (1e-30 if flaw == "tiny" else 1)
    actual = expected * (1.02 if flaw == "lean" else 1 + 1e-3 * torch.randn(shape, generator=dice))
    if flaw in ("nan", "both infinite"):
        actual.view(-1)[-1] = torch.nan if flaw == "nan" else -torch.inf
        expected.view(-1)[-1] = 0 if flaw == "nan" else -torch.inf
    if flaw == "transposed" and shape:
        actual = actual.T.contiguous().T
    actual, expected = actual.to(dtype), expected.to(dtype)

    found = vars(measure(actual.cuda(), expected.cuda(), 2**20))
    wanted = vars(measure(actual, expected, 2**20))

    assert found == pytest.approx(wanted, rel=1e-3, abs=1e-7 * wanted["peak"])
