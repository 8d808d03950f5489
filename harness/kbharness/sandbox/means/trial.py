"""A program that confines one process by the named means, and fails unless that holds."""

import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from kbharness.sandbox import policy
from kbharness.sandbox.means import choice, namespaces


def _try(means: choice.Means) -> int:
    if means.namespaces:
        namespaces.hide_other_processes()
    with tempfile.TemporaryDirectory() as scratch, tempfile.NamedTemporaryFile() as private:
        if not (pid := os.fork()):
            try:
                policy.confine_files(Path(scratch), [Path(os.__file__).parent], [], False, means)
                policy.confine_calls(means)
                _check(Path(scratch), private.name, private.fileno())
                os._exit(0)
            except OSError as error:
                print(error.strerror, file=sys.stderr, flush=True)
            finally:
                os._exit(1)
        try:
            # Root may lack the capability to signal another user.
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
            os.kill(pid, 0)
        finally:
            status = os.waitpid(pid, 0)[1]
        return os.waitstatus_to_exitcode(status)


def _check(scratch: Path, private: str, descriptor: int) -> None:
    (scratch / "note").write_text("")
    parent = f"/proc/{os.getppid()}"
    for path in (private, f"{parent}/root{private}", f"{parent}/fd/{descriptor}", f"{parent}/mem"):
        with suppress(OSError):
            os.close(os.open(path, os.O_RDONLY))
            break
    else:
        return
    raise OSError(0, "they do not keep processes apart here")


if __name__ == "__main__":
    try:
        sys.exit(_try(choice.FALLBACKS[sys.argv[1]]))
    except OSError as error:
        sys.exit(error.strerror)
