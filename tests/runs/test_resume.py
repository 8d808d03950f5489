import json

from doubles import samples
from support import kbctl

from kbctl.runs.reproduce import Rerun
from kbctl.runs.store import Run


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
