"""A few rounds of fault injection. Run injection.py itself for more."""

import os
from pathlib import Path

import pytest
from pipeline.injection import Rounds


@pytest.mark.slow
def test_right_answers_pass_whatever_befalls_the_sweep(tmp_path):
    results = list(Rounds(tmp_path, Path(os.environ["KBCTL_CACHE"])).play(range(6), side_by_side=2))

    assert len(results) == 6
    assert [result for result in results if result.complaint] == []
