import json

import pytest
from doubles import samples
from support import kbctl

from kbctl.runs.reproduce import Rerun
from kbctl.runs.store import Run


@pytest.mark.slow
def test_a_resumed_sweep_judges_with_the_secret_in_its_manifest(tmp_path):
    arguments, run = samples.sweep_arguments(tmp_path, [samples.WRONG], "cpp"), tmp_path / "run"
    assert kbctl(*arguments).returncode == 0
    (first,) = samples.records(run)
    (run / "records.jsonl").write_text("")

    resumed = kbctl(*arguments, "--allow-read", tmp_path / "tasks")
    replayed = kbctl("reproduce", run)

    assert (resumed.returncode, replayed.returncode) == (0, 0), resumed.stderr + replayed.stderr
    (second,), (third,) = samples.records(run), samples.records(tmp_path / "run-rerun-1")
    # The message quotes an element of the expected output.
    assert first["status"] == "wrong_output"
    assert first["message"] == second["message"] == third["message"]


def test_a_manifest_cannot_loosen_the_sandbox_of_its_rerun(tmp_path):
    assert kbctl(*samples.sweep_arguments(tmp_path, [samples.NO_CODE], "cpp")).returncode == 0
    original = Run(tmp_path / "run")
    manifest = json.loads(original.manifest_path.read_text())
    manifest["settings"] |= {"sandbox": False, "allow_read": [str(tmp_path)]}
    original.manifest_path.write_text(json.dumps(manifest))

    settings = Rerun(original, Run(tmp_path / "rerun")).settings

    assert (settings.sandbox, settings.allow_read) == (True, ())
    assert settings.secret == manifest["settings"]["secret"]


def test_a_run_gains_answers_but_never_a_changed_one(tmp_path):
    run, too_long = tmp_path / "run", samples.RIGHT + "#" * 2**20
    assert kbctl(*samples.sweep_arguments(tmp_path, [samples.NO_CODE], "cpp")).returncode == 0
    first = samples.records(run)

    grown = kbctl(*samples.sweep_arguments(tmp_path, [samples.NO_CODE, too_long], "cpp"))
    manifest = (run / "manifest.json").read_text()
    changed = kbctl(*samples.sweep_arguments(tmp_path, ["Another answer."], "cpp"))

    assert grown.returncode == 0, grown.stderr
    kept, added = samples.records(run)
    assert ([kept], added["status"]) == (first, "no_code")
    assert "over the limit of 1 MB" in added["message"]
    assert Run(run).manifest().groups[0]["samples"] == 2
    assert "another answer of model to tiny as sample 0" in changed.stderr
    assert (run / "manifest.json").read_text() == manifest
