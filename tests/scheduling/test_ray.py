"""The Ray executor, on real nodes. The first test runs the others, in namespaces of their own."""

import subprocess
import sys
from pathlib import Path

import pytest
from doubles import ray_cluster, samples
from support import ROOT, answer, eventually

from kbctl import Answer, Evaluator, Status
from kbharness.platforms import PLATFORMS

if not ray_cluster.is_isolated():

    @pytest.mark.slow
    def test_the_contract_and_the_rest_of_this_file():
        if subprocess.run(ray_cluster.isolated("true")).returncode:
            pytest.skip("This machine does not let a user make namespaces.")
        files = [Path(__file__).with_name("test_contract.py"), __file__]
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files]

        assert subprocess.run(ray_cluster.isolated(*command), cwd=ROOT).returncode == 0

else:

    def test_a_node_dies_and_another_joins_and_each_answer_gets_its_verdict(
        ray_head, monkeypatch, tmp_path
    ):
        # As if the CPU were an accelerator, which the head lacks.
        monkeypatch.setattr(PLATFORMS["cpu"], "ray_resource", "chip")
        options = ("--num-cpus=1", '--resources={"chip": 1}')
        gate = tmp_path / "gate"
        waits = f"while not os.path.exists({str(gate)!r}): time.sleep(0.05)\nreturn x + 1"
        texts = [samples.NO_CODE, answer(waits, before="import os, time"), *[samples.WRONG] * 2]
        doomed = ray_cluster.Node(*options)

        with Evaluator(
            "cpu", executor="ray", ray_address=ray_head.address, timeout=600, allow_read=[tmp_path]
        ) as evaluator:
            assert "cpp" in evaluator.languages
            first, *rest = evaluator.submit_many(
                Answer(response=text, task_source=samples.TASK) for text in texts
            )
            assert first.result().status is Status.NO_CODE
            doomed.kill()
            eventually(lambda: not evaluator.ready_devices)
            assert not rest[0].done()
            gate.touch()
            heir = ray_cluster.Node(*options)
        heir.kill()

        assert [future.result().status for future in rest] == [Status.WRONG_OUTPUT] * 3
