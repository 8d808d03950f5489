import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from kbharness.build.extension import Extension
from kbharness.build.fast.prebuilt import ensure_prebuilt


@pytest.fixture(scope="session")
def prebuilt() -> Path:
    return ensure_prebuilt(Path(os.environ["KBCTL_CACHE"]), with_cuda=False)


@pytest.fixture(scope="session")
def cuda_prebuilt() -> Path:
    if shutil.which("nvcc") is None:
        pytest.skip("needs nvcc")
    return ensure_prebuilt(Path(os.environ["KBCTL_CACHE"]), with_cuda=True)


@pytest.fixture(autouse=True)
def _restore_arch_list(monkeypatch: pytest.MonkeyPatch) -> None:
    """Building sets this variable, and expects its process to be thrown away."""
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")


@pytest.fixture(scope="session")
def inline() -> Callable[..., Extension]:
    """Assembles sources as `load_inline` does."""

    def assemble(cpp: str, functions: str = "", cuda: str = "", **options: Any) -> Extension:
        lines = ["#include <torch/extension.h>", cpp]
        if functions:
            lines.append("PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {")
            lines += [
                f'm.def("{name}", torch::wrap_pybind_function({name}), "{name}");'
                for name in functions.split()
            ]
            lines.append("}")
        files = {"main.cpp": "\n".join(lines)}
        if cuda:
            headers = "#include <torch/types.h>\n#include <cuda.h>\n#include <cuda_runtime.h>\n"
            files["cuda.cu"] = headers + cuda
        return Extension("answer", files, with_cuda=bool(cuda), cuda_arch_list="9.0", **options)

    return assemble
