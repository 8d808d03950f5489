"""`kbctl doctor`, and what it says of each kind of broken machine."""

import json
import os
import subprocess
import sys

import pytest
from support import kbctl

from kbctl.diagnostics import conformance
from kbharness.errors import UserError
from kbharness.languages import LANGUAGES
from kbharness.platforms import PLATFORMS


def doctor(*options, **more):
    ended = kbctl("doctor", "--json", *options, **more)
    return ended.returncode, json.loads(ended.stdout)


@pytest.mark.parametrize(
    "language",
    [
        "cpp",
        *(
            pytest.param(name, marks=[pytest.mark.slow, pytest.mark.xdist_group(name)])
            for name in ("triton", "pallas", "sycl")
        ),
    ],
)
def test_cpu_conforms(language):
    try:
        LANGUAGES[language].require_toolchain()
    except UserError as error:
        pytest.skip(str(error))

    code, checks = doctor("--conformance", "--platform", "cpu", "--language", language)

    assert [check for check in checks if check["result"] != "ok"] == []
    assert (code, len(checks)) == (0, 4 + len(conformance.CASES))


@pytest.mark.parametrize("platform", ["cuda", "tpu", "intel", "ascend"])
def test_it_stops_at_a_missing_driver(platform):
    if PLATFORMS[platform].devices():
        pytest.skip(f"this machine has a {platform} device")

    code, checks = doctor("--platform", platform)

    assert code == 1
    assert [(check["name"], check["result"]) for check in checks] == [("driver", "failed")]


def test_a_missing_compiler_is_named_and_never_judged(tmp_path):
    without_tools = os.environ | {"CXX": str(tmp_path / "absent++")}

    code, checks = doctor("--platform", "cpu", "--language", "cpp", env=without_tools)

    assert (code, checks[-1]["result"]) == (1, "failed")
    assert "Install g++" in checks[-1]["detail"]


def test_a_language_must_run_on_the_platform():
    ended = kbctl("doctor", "--platform", "tpu", "--language", "sycl")

    assert ended.returncode == 2
    assert "sycl does not run on tpu" in ended.stderr


def test_listing_platforms_and_languages_imports_no_vendor_stack():
    code = (
        "import sys, kbctl.cli.main, kbctl.diagnostics.doctor\n"
        "print({'torch', 'jax', 'numpy', 'triton'} & set(sys.modules))"
    )

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
