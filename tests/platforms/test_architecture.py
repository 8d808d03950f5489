"""Which GPU an answer is compiled for."""

from unittest.mock import Mock

import pytest
from torch.utils import cpp_extension

from kbharness.candidate.extensions import BuildError, Extensions
from kbharness.candidate.source_files import SourceFiles
from kbharness.languages import LANGUAGES
from kbharness.platforms import PLATFORMS
from kbharness.platforms.cuda import CudaDevice

CONTAINER = "7.5 8.0 8.6 9.0 10.0 12.0+PTX"


def test_an_open_device_decides(monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", CONTAINER)

    assert PLATFORMS["cuda"].architecture(Mock(CudaDevice, capability="8.9")) == "8.9"


@pytest.mark.parametrize(
    ("listed", "chosen"),
    [
        ("", "9.0"),
        ("8.6", "8.6"),
        ("9.0a", "9.0a"),
        (CONTAINER, "9.0"),
        ("8.0;12.0+PTX", "12.0+PTX"),
    ],
)
def test_without_a_device_the_variable_names_one(monkeypatch, listed, chosen):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", listed)

    assert PLATFORMS["cuda"].architecture(None) == chosen


def test_only_the_answers_own_setting_reaches_its_builds(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", CONTAINER)
    for name in (
        "_jit_compile",
        "_maybe_write",
        "remove_extension_h_precompiler_headers",
        "_check_and_build_extension_h_precompiler_headers",
    ):
        monkeypatch.setattr(cpp_extension, name, getattr(cpp_extension, name))
    Extensions(channel := Mock(), LANGUAGES["cpp"], Mock(), SourceFiles(tmp_path))

    def asked():
        with pytest.raises(BuildError):
            cpp_extension.load_inline("name", "", build_directory=str(tmp_path))
        return channel.ask.call_args.args[0].extension.cuda_arch_list

    assert asked() == ""
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0a")
    assert asked() == "9.0a"
