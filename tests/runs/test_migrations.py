"""A run of format 1, as the first release wrote it."""

import json
import shutil
from dataclasses import replace

import pytest
from doubles import samples
from support import ROOT, kbctl

from kbctl.planning.plan import SweepSelection, plan_sweep
from kbctl.runs.manifest import Manifest
from kbctl.runs.reproduce import Rerun, next_rerun
from kbctl.runs.store import Run
from kbharness.formats.job import Settings
from kbharness.formats.key import Key
from kbharness.formats.record import JUDGE_REVISION, SCHEMA

STORED = ROOT / "tests" / "data" / "run-v1"
SWEEP = ("sweep", "--responses", STORED / "responses", "--out")


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(STORED, tmp_path / "old")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def keep_records(folder, wanted):
    rows = filter(wanted, samples.records(folder))
    (folder / "records.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def test_a_key_is_encoded_as_the_first_release_did():
    key = Key(task="relu", size="small", platform="cpu", language="cpp", model="it's", top_p=0.95)
    released = (
        "Key(task='relu', size='small', platform='cpu', language='cpp', model=\"it's\", "
        "prompt=None, temperature=None, top_p=0.95, sample=0, turn=1)"
    )

    assert key.encode() == released
    assert replace(key, precision="bf16").encode() == f"{released[:-1]}, precision='bf16')"


def test_the_same_responses_have_the_same_hash():
    plan = plan_sweep(STORED / "responses", SweepSelection(platforms=["cpu"]))

    assert Manifest.of(plan, Settings()).responses_hash == Run(STORED).manifest().responses_hash


def test_records_gain_the_later_fields():
    rows = list(Run(STORED).rows())

    assert len(rows) == 8
    assert Run(STORED).manifest().judge_revision == 1
    for row, stored in zip(rows, samples.records(STORED), strict=True):
        assert (row["schema"], row["judge_revision"]) == (SCHEMA, 1)
        assert (row["precision"], row["shapes"], row["backward"]) == ("fp32", "task", False)
        assert row["call_ms"] == stored["candidate_ms"]
        assert row["baseline_call_ms"] == stored["baseline_ms"]


def test_reading_it_changes_no_file(old, tmp_path):
    before = contents(old)

    report = kbctl("report", old)
    export = kbctl("export", old, "--format", "multikernelbench", "--out", tmp_path / "exported")

    assert (report.returncode, export.returncode) == (0, 0), export.stderr
    assert "0.475x" in report.stdout and "revision" not in report.stdout
    assert contents(old) == before


def test_a_complete_run_is_only_reported(old):
    before = contents(old)

    done = kbctl(*SWEEP, old)

    assert (done.returncode, "0.475x" in done.stdout) == (0, True), done.stderr
    assert contents(old).keys() - before.keys() == {old / "report.html"}
    assert before.items() <= contents(old).items()


def test_an_unfinished_run_is_not_added_to(old):
    keep_records(old, lambda row: row["task"] != "relu")
    before = contents(old)

    done = kbctl(*SWEEP, old)

    assert done.returncode == 2
    assert f"kbctl reproduce {old}" in done.stderr and "another --out" in done.stderr
    assert contents(old) == before


@pytest.mark.slow
def test_a_rerun_has_the_same_seeds_and_rows_of_its_own(old, tmp_path):
    keep_records(old, lambda row: (row["model"], row["task"]) == ("hasty", "relu"))
    (was,), rerun = samples.records(old), tmp_path / "old-rerun-1"

    done = kbctl("reproduce", old)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "judged by revision 1" in done.stderr
    (now,) = samples.records(rerun)
    assert (now["schema"], now["judge_revision"]) == (SCHEMA, JUDGE_REVISION)
    # The message quotes an element of the expected output.
    assert (now["status"], now["message"]) == ("wrong_output", was["message"])
    scores = json.loads(kbctl("report", old, rerun, "--format", "json").stdout)
    revisions = [row["judge_revision"] for row in scores if row["model"] == "hasty"]
    assert sorted(revisions) == [1, JUDGE_REVISION]
    assert "Judge revision" in kbctl("report", old, rerun).stdout


def test_an_unfinished_old_rerun_is_passed_over(old):
    shutil.copytree(old, old.with_name("old-rerun-1"))

    assert next_rerun(Run(old)).folder.name == "old-rerun-2"


def test_old_images_are_explained(old):
    manifest = json.loads((old / "manifest.json").read_text())
    image = {"asked": "a.example/cpu:1", "pinned": f"a.example/cpu@sha256:{'a' * 64}"}
    manifest |= {"executor": "docker", "images": {"cpu": image}}
    (old / "manifest.json").write_text(json.dumps(manifest))

    done = kbctl("reproduce", old)

    assert done.returncode == 2
    assert "--images" in done.stderr and "--executor local" in done.stderr


def test_only_unchanged_built_in_tasks_are_trusted(old, tmp_path):
    text = (old / "records.jsonl").read_text()
    (old / "records.jsonl").write_text(text.replace('"task": "relu"', '"task": "tanh"'))

    work = Rerun(Run(old), Run(tmp_path / "new"))

    assert {key.task for key in work.keys if not work.job(key).trusted} == {"tanh"}
