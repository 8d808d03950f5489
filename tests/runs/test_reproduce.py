import json
import shutil

import pytest
from doubles import samples
from support import job, kbctl, task

from kbctl.runs import drift
from kbctl.scheduling.executors.docker import Docker
from kbharness.formats.job import Settings
from kbharness.formats.record import Findings, Status, Timing

pytestmark = pytest.mark.xdist_group("reproduce")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    answers = [samples.RIGHT, samples.WRONG, samples.NO_CODE]
    done = kbctl(*samples.sweep_arguments(folder, answers, "cpp"))
    assert done.returncode == 0, done.stderr
    for source in ("responses", "tasks"):
        shutil.rmtree(folder / source)
    return folder / "run"


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def test_a_rerun_draws_the_same_inputs_and_reports_what_changed(run, tmp_path):
    rows = sorted(samples.records(run), key=lambda row: row["sample"])
    rows[0]["status"] = "timed_out"
    rows[1]["device"] = rows[0]["device"] = rows[2]["device"] = "an older chip"
    (run / "records.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))

    done = kbctl("reproduce", run)

    assert done.returncode == 1, done.stderr
    assert (
        "1 of 3 verdicts changed.\n  model cpu cpp tiny sample 0: timed_out -> no_k" in done.stdout
    )
    assert "cpu device: an older chip -> " in done.stdout
    again = sorted(samples.records(tmp_path / "run-rerun-1"), key=lambda row: row["sample"])
    # The message quotes an element of the expected output.
    assert again[1]["message"] == rows[1]["message"]
    assert samples.records(run) == rows


def test_an_answer_to_a_degenerate_task_keeps_its_verdict(tmp_path):
    arguments = samples.sweep_arguments(tmp_path, [samples.WRONG], "cpp")
    (tmp_path / "tasks" / "tiny.py").write_text(task("return x * 0"))
    kbctl(*arguments)

    done = kbctl("reproduce", tmp_path / "run")

    assert done.returncode == 0, done.stdout
    (again,) = samples.records(tmp_path / "run-rerun-1")
    assert (again["status"], again["degenerate"]) == ("wrong_output", True)


@pytest.mark.parametrize("pattern", ["responses/**/1.txt", "tasks/*/tiny.py"])
def test_a_changed_file_is_refused(run, tmp_path, pattern):
    (path,) = run.glob(pattern)
    path.write_text(path.read_text() + "# edited\n")

    done = kbctl("reproduce", run)

    assert done.returncode == 2
    assert "was changed" in done.stderr
    assert not (tmp_path / "run-rerun-1").exists()


def test_a_run_is_never_its_own_rerun(run):
    done = kbctl("reproduce", run, "--out", run)
    assert (done.returncode, "holds another run" in done.stderr) == (2, True)


def test_a_platform_with_verdicts_keeps_its_image(run, engine, tmp_path):
    engine.add_image(Docker().image_for("cpu"))
    answers = [samples.RIGHT, samples.WRONG, samples.NO_CODE]

    done = kbctl(*samples.sweep_arguments(tmp_path, answers, "cpp"), "--executor", "docker")

    assert done.returncode == 2
    assert "cpu verdicts from outside any image" in done.stderr


def test_only_timings_whose_intervals_are_apart_are_reported():
    def rows(driver, **speedups):
        timed = [
            job(name, "", "").record(
                Settings(),
                Status.PASSED,
                "",
                Findings(versions={"driver": driver}),
                Timing(
                    candidate_ms=1,
                    baseline_ms=speedup,
                    speedup=speedup,
                    speedup_low=speedup - 0.1,
                    speedup_high=speedup + 0.1,
                    timed_calls=9,
                ),
            )
            for name, speedup in speedups.items()
        ]
        return {record.key: record.to_dict() for record in timed}

    found = drift.measure_drift(rows("1", near=2, far=2, lost=2), rows("2", near=2.15, far=1.5))

    assert (found.compared, found.unjudged, found.verdicts) == (2, 1, [])
    assert [row["model"] for row in found.timings] == ["far"]
    assert "2x (1.9 to 2.1) -> 1.5x (1.4 to 1.6)" in drift.describe(found)
    assert found.environment == [{"platform": "cpu", "what": "driver", "was": ["1"], "now": ["2"]}]


@pytest.mark.slow
def test_a_part_of_a_shared_run_is_judged_again(run, tmp_path):
    secret, shared = (
        json.loads((run / "manifest.json").read_text())["settings"]["secret"],
        tmp_path / "shared",
    )
    assert kbctl("export", run, "--format", "shared", "--out", shared).returncode == 0

    done = kbctl("reproduce", shared, "--tasks", "ti*", "--status", "no_code")

    assert not [p for p in shared.rglob("*") if p.is_file() and secret in p.read_text()]
    assert samples.records(shared) == samples.records(run)
    assert (done.returncode, "0 of 1 verdicts changed" in done.stdout) == (0, True), done.stderr
    assert [row["sample"] for row in samples.records(tmp_path / "shared-rerun-1")] == [2]
    assert json.loads((tmp_path / "shared-rerun-1/manifest.json").read_text())["settings"]["secret"]
    assert "Did you mean no_code" in kbctl("reproduce", run, "--status", "nocode").stderr
