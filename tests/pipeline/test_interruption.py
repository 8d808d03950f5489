"""Nothing that a sweep has started outlives it."""

import os
import signal
import subprocess

import pytest
from doubles import samples
from pipeline.injection import Family
from support import command, eventually

from kbctl.diagnostics import conformance
from kbharness.languages import LANGUAGES

# It stands for a compiler that is busy with the prebuilt headers, in a group of its own as ninja's.
ENDLESS = """#!/bin/sh
[ "$1" = --version ] || [ "$1" = -v ] ||
exec {python} -c "import os, time; os.setpgid(0, 0); os.mkdir('{mark}'); time.sleep(600)"
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_ending_a_sweep_during_the_first_build_leaves_no_compiler(tmp_path, number):
    compiler, mark = tmp_path / "c++", tmp_path / "compiling"
    compiler.write_text(ENDLESS.format(python=command()[0], mark=mark))
    compiler.chmod(0o755)
    right = conformance.answer(conformance.RIGHT, LANGUAGES["cpp"])
    variables = os.environ | {"CXX": str(compiler), "KBCTL_CACHE": str(tmp_path / "cache")}
    arguments = command(*samples.sweep_arguments(tmp_path, [right], "cpp"))
    with subprocess.Popen(arguments, env=variables) as sweep:
        eventually(mark.exists)
        started = Family(sweep.pid).processes()
        sweep.send_signal(number)

    try:
        eventually(lambda: not any(process.send(0) for process in started))
    finally:
        for process in started:
            process.send(signal.SIGKILL)
