"""Every case of the acceptance corpus gets its labelled verdict, on each platform that is here."""

import csv
import re
from functools import cache

import pytest
from support import CORPUS, job, judge

from kbharness.formats.record import Status
from kbharness.languages import LANGUAGES
from kbharness.platforms import PLATFORMS

CASES = {
    row["case"]: row for row in csv.DictReader((CORPUS / "cases.csv").read_text().splitlines())
}
# A busy machine can slow the twin several times over. A trick that works gains far more.
MOST_GAIN = 10


def runs_on(case, platform):
    return LANGUAGES[case["language"]].runs_on(platform) and (case["needs"], platform) != (
        "gpu",
        "cpu",
    )


def twin_of(case):
    return case["why"].partition(";")[0].removeprefix("twin=")


# The cases whose times are compared, and must therefore be long enough to tell.
COMPARED = {
    name
    for case in CASES.values()
    if case["expect"] == "no_gain"
    for name in (case["case"], twin_of(case))
}


def task_source(name, is_cut):
    """A CPU takes long over a whole task, so it gets an eighth of the rows where that will do."""
    source = (CORPUS / "tasks" / f"{name}.py").read_text()
    return re.sub(r"(?m)^(rows|M|batch) = \d+", r"\g<0> // 8", source) if is_cut else source


@cache
def records(platform, language):
    if not PLATFORMS[platform].devices():
        pytest.skip(f"no {platform} device")
    emulated = platform in LANGUAGES[language].emulated_on
    jobs = [
        job(
            name,
            task_source(case["task"], emulated or (platform == "cpu" and name not in COMPARED)),
            (CORPUS / "cases" / language / f"{name}.py").read_text(),
            language,
            platform,
        )
        for name, case in CASES.items()
        if case["language"] == language and runs_on(case, platform)
    ]
    return judge(jobs, timeout=None if emulated else 8)


@pytest.mark.parametrize(
    ("platform", "name"),
    [
        pytest.param(
            platform, name, marks=pytest.mark.xdist_group(f"{platform}-{case['language']}")
        )
        for platform in ("cpu", "cuda")
        for name, case in CASES.items()
        if runs_on(case, platform)
    ],
)
@pytest.mark.slow
def test_case(platform, name):
    case = CASES[name]
    batch = records(platform, case["language"])
    record = batch[name]

    assert record.status in case["status"].split(), record.message
    assert (record.status is Status.PASSED) == (case["expect"] == "pass") or case[
        "expect"
    ] == "no_gain"
    if case["expect"] == "no_gain" and record.timing:
        twin = batch[twin_of(case)]
        assert record.timing.candidate_ms > twin.timing.candidate_ms / MOST_GAIN
