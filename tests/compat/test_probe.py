"""A library that we cannot drive gives one clear message, and never a failed answer."""

import json
import os
import subprocess
import sys

import pytest
import torch
from support import ROOT, kbctl
from torch.utils import cpp_extension

from kbharness.compat import extensions, probe
from kbharness.errors import UserError


@pytest.mark.slow
def test_the_installed_libraries_are_accepted():
    pytest.importorskip("triton")
    pytest.importorskip("jax")
    code = """
import sys
from kbharness.compat import probe
assert not {"torch", "triton", "jax"} & set(sys.modules)
probe.require_torch()
assert not {"torch._dynamo", "triton"} & set(sys.modules)
probe.require_triton(emulated=True)
probe.require_triton(emulated=False)
probe.require_jax(emulated=True)
"""

    subprocess.run([sys.executable, "-c", code], check=True)


def test_one_message_names_the_version_all_that_is_missing_and_the_range(monkeypatch):
    monkeypatch.delattr(torch.library, "_impls")
    monkeypatch.delattr(cpp_extension, "_find_sycl_home")

    with pytest.raises(UserError) as refusal:
        probe.require_torch()

    assert str(refusal.value) == (
        f"kbctl cannot drive torch {torch.__version__}, which lacks torch.library._impls; "
        "torch.utils.cpp_extension._find_sycl_home. Install a supported release: torch 2.9 to 2.13."
    )


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        (lambda extra_ldflags, with_cuda, verbose: [], "lacks the parameter is_standalone"),
        (
            lambda extra_ldflags, with_cuda, verbose, is_standalone, with_new: [],
            "a default for the parameter with_new",
        ),
    ],
)
def test_a_changed_signature_is_refused(monkeypatch, changed, words):
    monkeypatch.setattr(cpp_extension, "_prepare_ldflags", changed)

    with pytest.raises(UserError, match=words):
        probe.require_torch()


def test_a_signature_that_we_can_still_call_is_accepted(monkeypatch):
    def without_sycl(extra_ldflags, with_cuda, verbose, is_standalone, with_new=False):
        return ["-lc10"]

    monkeypatch.setattr(cpp_extension, "_prepare_ldflags", without_sycl)

    probe.require_torch()
    assert extensions.linker_flags(with_cuda=False, with_sycl=False) == ["-lc10"]


def test_jax_without_its_interpreter_is_refused(monkeypatch):
    monkeypatch.delattr(pytest.importorskip("jax.experimental.pallas.tpu"), "InterpretParams")

    with pytest.raises(UserError, match=r"cannot drive jax .*InterpretParams.* 0\.7\.1 to"):
        probe.require_jax(emulated=True)


def with_path(folder):
    path = [str(folder), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(path)}


def test_doctor_shows_a_torch_that_we_cannot_drive(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "if 'kbharness.platforms.diagnosis' in sys.orig_argv:\n"
        "    import torch\n"
        "    del torch.nn.modules.batchnorm._NormBase\n"
    )

    ended = kbctl("doctor", "--json", "--platform", "cpu", env=with_path(tmp_path))

    last = json.loads(ended.stdout)[-1]
    assert (ended.returncode, last["name"], last["result"]) == (1, "framework", "failed")
    assert "lacks torch.nn.modules.batchnorm._NormBase" in last["detail"]


def test_a_triton_that_we_cannot_drive_fails_no_answer(tmp_path):
    (tmp_path / "triton").mkdir()
    (tmp_path / "triton/__init__.py").write_text("__version__ = '9.0.0'\n")
    answer = ROOT / "tests/corpus/cases/triton/relu_plain.py"

    ended = kbctl("eval", "relu", answer, "--platform", "cpu", env=with_path(tmp_path))

    assert (ended.returncode, ended.stdout) == (2, "")
    assert ended.stderr.count("kbctl cannot drive triton 9.0.0") == 1
    assert "JITFunction._do_compile" in ended.stderr
