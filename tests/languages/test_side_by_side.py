"""One harness serves several languages, whatever each of them imports ahead of the fork."""

import pytest
from support import job, judge

from kbctl.diagnostics import conformance
from kbharness.formats.record import Status
from kbharness.languages import LANGUAGES


@pytest.mark.slow
def test_jax_in_the_harness_spoils_neither_triton_nor_torch_compile():
    pytest.importorskip("jax")
    cpp, *others = (
        conformance.job(conformance.RIGHT, "cpu", LANGUAGES[name])
        for name in ("cpp", "pallas", "triton")
    )
    compiling = f"{cpp.response}\ntorch.compile(lambda x: x + 1, backend='eager')(torch.ones(1))\n"
    jobs = [
        job(one.key.language, one.task_source, one.response, one.key.language) for one in others
    ]

    records = judge([job("cpp", cpp.task_source, compiling), *jobs])

    assert {name: (one.status, one.message) for name, one in records.items()} == dict.fromkeys(
        ("cpp", "pallas", "triton"), (Status.PASSED, "")
    )
