"""Counts the time of every compiler in a candidate's process against the limit on builds."""

import re
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

from kbharness.compat.frameworks import DYNAMO_COMPILER
from kbharness.languages.base import Session
from kbharness.languages.base.patching import wrap, wrap_on_import
from kbharness.languages.frameworks.catalog import FRAMEWORKS

_COMPILER = re.compile(
    r"(?<![\w+-])(nvcc|ptxas|g?cc|[cg]\+\+|clang(\+\+)?)(-\d+)?['\"]?\s.*\.(cu|c|cc|cpp|ptx)\b"
)
# Without a GPU or its driver, such a command may fail through no fault of the answer's.
_NEEDS_GPU = re.compile(r"native|-lcu")


def count_all_as_builds(session: Session) -> None:
    """Also those that the answer runs as programs. Imports no framework."""
    for framework in FRAMEWORKS:
        for name in framework.compilers:
            wrap_on_import(name, partial(as_build, session))
    # What torch.compile makes is a library's.
    wrap_on_import(DYNAMO_COMPILER, partial(as_build, session, whole=False))
    wrap("subprocess:Popen.communicate", partial(_program_as_build, session))
    wrap("subprocess:Popen.wait", partial(_program_as_build, session))
    wrap("os:system", partial(_program_as_build, session))


def as_build(
    session: Session, function: Callable[..., Any], whole: bool = True
) -> Callable[..., Any]:
    """`whole` says that the answer has a compiled kernel once the function returns."""

    def run_compiler(*args: Any, **kwargs: Any) -> Any:
        with session.compiling(whole):
            return function(*args, **kwargs)

    return run_compiler


def was_raised_in_build(error: BaseException) -> bool:
    """Whether it came out of a function that `as_build` wrapped."""
    frames = (frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__))
    return any((code.co_filename, code.co_name) == (__file__, "run_compiler") for code in frames)


def is_failed_command(error: BaseException, rehearsal: bool) -> bool:
    """Whether a compiler that the answer ran as a program has refused its code."""
    if not isinstance(error, subprocess.CalledProcessError) or error.returncode < 0:
        return False
    command = _text(error.cmd)
    is_own = not was_raised_in_build(error) and bool(_COMPILER.search(command))
    return is_own and not (rehearsal and _NEEDS_GPU.search(command))


def is_answers_file(name: object) -> bool:
    """Its files are in the process's temporary folder."""
    return Path(str(name)).is_relative_to(tempfile.gettempdir())


def _program_as_build(session: Session, wait: Callable[..., Any]) -> Callable[..., Any]:
    def wait_for_program(program: Any, *args: Any, **kwargs: Any) -> Any:
        is_process = isinstance(program, subprocess.Popen)
        command = _text(program.args if is_process else program)
        if not (_COMPILER.search(command) and _is_called_by_answer()):
            return wait(program, *args, **kwargs)
        with session.compiling(False):
            result = wait(program, *args, **kwargs)
            if (program.returncode if is_process else result) == 0:
                with session.compiling():
                    pass
        return result

    return wait_for_program


def _is_called_by_answer() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename in (__file__, subprocess.__file__):
        frame = frame.f_back
    return frame is not None and is_answers_file(frame.f_code.co_filename)


def _text(command: Any) -> str:
    return " ".join(map(str, command)) if isinstance(command, list | tuple) else str(command)
