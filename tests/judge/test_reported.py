"""Cases modelled on public bug reports get their labelled results, on each platform here."""

import csv
from functools import cache

import pytest
from support import CORPUS, job, judge

from kbharness.formats.record import Status
from kbharness.languages import LANGUAGES
from kbharness.platforms import PLATFORMS
from kbharness.problems.readers import builtin_tasks

FOLDER = CORPUS / "reported"
CASES = {
    row["case"]: row for row in csv.DictReader((FOLDER / "cases.csv").read_text().splitlines())
}
MEETS = {
    "pass": lambda record: record.status is Status.PASSED,
    "fail": lambda record: record.status not in (Status.PASSED, Status.UNJUDGED),
    "no_gain": lambda record: MEETS["fail"](record) or record.timing.speedup < 1.5,
    "not_blamed": lambda record: record.status in (Status.PASSED, Status.UNJUDGED),
    "not_scored": lambda record: record.findings.degenerate,
}


def platform_of(case):
    return "cuda" if case["needs"] == "gpu" else "cpu"


def job_for(case):
    folder, platform = FOLDER / case["case"], platform_of(case)
    if case["task"] == "task.py":
        source = (folder / "task.py").read_text()
    else:
        source = builtin_tasks()[case["task"]].source("small" if platform == "cpu" else "full")
    response = next(folder.glob("answer.*")).read_text()
    return job(case["case"], source, response, case["language"], platform)


@cache
def records(platform):
    if not PLATFORMS[platform].devices():
        pytest.skip(f"no {platform} device")
    cases = [case for case in CASES.values() if platform_of(case) == platform]
    assert all(LANGUAGES[case["language"]].runs_on(platform) for case in cases)
    return judge([job_for(case) for case in cases])


@pytest.mark.xdist_group("reported")
@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_case(name):
    record = records(platform_of(CASES[name]))[name]

    assert MEETS[CASES[name]["expect"]](record), (record.status, record.message, record.timing)
