"""Runs the steps that nvcc would run, which allows two savings that nvcc does not offer.

The C++ that it generates for g++ begins with the same 4 MB for nearly every answer, so that is
among the prebuilt headers. And its host and device halves can run side by side.
"""

import hashlib
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess
from typing import Self

from kbharness.build.stock import Step, run

_PREFIX = "cuda_prefix.h"
_DIGEST = "cuda_prefix.sha256"

_DEVICE_SOURCE = r".* -D__CUDA_ARCH__=.* -E .*"
# The one sequence that is known here. Any other, as for two architectures, is left to nvcc.
_SEQUENCE = re.compile(
    rf"(?P<device_source>{_DEVICE_SOURCE})\n"
    r"(?P<host_source>.* -E .*)\n"
    r'(?P<translate>cudafe\+\+ .* --gen_c_file_name "(?P<generated>[^"]+)" .*'
    r' --gen_module_id_file --module_id_file_name "(?P<module_id>[^"]+)" .*)\n'
    r'(?P<device>"\$CICC_PATH/cicc" .*\nptxas .*\nfatbinary .*)\n'
    r"(?P<host>.* -c -x c\+\+ .*)"
)
_LINE_MARKER = re.compile(rb"^# \d+.*\n", re.MULTILINE)
# Up to the first operator, torch's headers do not depend on what the answer uses.
_END_OF_PREFIX = re.compile(rb'\n# \d+ "[^"\n]*/ATen/ops/')

Result = CompletedProcess[str]


@dataclass(frozen=True)
class _NvccSteps:
    steps: re.Match[str]
    variables: dict[str, str]
    folder: Path

    @classmethod
    def of(cls, step: Step, flags: str, folder: Path) -> Self | None:
        listing = run(step.with_flags(f"{flags} --dryrun --keep"), folder).stdout
        variables = dict(re.findall(r"^#\$ (\w+)=(.*)", listing, re.MULTILINE))
        commands = re.findall(r"^#\$ (?!\w+=|rm |-- )(.*)", listing, re.MULTILINE)
        # Which preprocessing comes first depends on whether torch asks for dependencies.
        commands.sort(key=lambda command: not re.fullmatch(_DEVICE_SOURCE, command))
        steps = _SEQUENCE.fullmatch("\n".join(commands))
        return cls(steps, variables, folder) if steps else None

    def run(self, *commands: str) -> Result:
        script = "\n".join(["set -e", *commands])
        return run(script, self.folder, self.variables)

    def translate(self) -> Result:
        return self.run(self.steps["host_source"], self.steps["translate"])

    def split_generated(self) -> tuple[bytes, bytes]:
        text = (self.folder / self.steps["generated"]).read_bytes()
        end = found.start() + 1 if (found := _END_OF_PREFIX.search(text)) else 0
        return text[:end], text[end:]


def compile_cuda(step: Step, flags: str, folder: Path, prebuilt: Path, parallel: bool) -> Result:
    plan = _NvccSteps.of(step, flags, folder)
    if plan is None:
        return run(step.with_flags(flags), folder)
    result = _side_by_side(plan) if parallel else None
    if result is None:
        order = ("device_source", "host_source", "translate", "device")
        result = plan.run(*plan.steps.group(*order))
    if result.returncode != 0:
        return result
    host = plan.steps["host"]
    prefix, rest = plan.split_generated()
    if (prebuilt / _DIGEST).exists() and _digest(prefix) == (prebuilt / _DIGEST).read_text():
        (folder / plan.steps["generated"]).write_bytes(rest)
        host += f" -include {shlex.quote(str(prebuilt / _PREFIX))}"
    return plan.run(host)


def _side_by_side(plan: _NvccSteps) -> Result | None:
    """Run both halves at once. Returns None if nvcc's own order might end differently."""
    # Both halves can work out the module's id. nvcc has one wait for the other's.
    shared, own = plan.steps["module_id"], "device.module_id"
    device_steps = plan.steps["device"].replace(
        f'--module_id_file_name "{shared}"', f'--gen_module_id_file --module_id_file_name "{own}"'
    )
    with ThreadPoolExecutor() as pool:
        device = pool.submit(plan.run, plan.steps["device_source"], device_steps)
        host = plan.translate()
    if host.returncode != 0:
        return host
    if device.result().returncode != 0:
        return None
    ids = {(plan.folder / name).read_bytes() for name in (shared, own)}
    return host if len(ids) == 1 else None


def precompile_prefix(probe: Step, flags: str, folder: Path, prebuilt: Path) -> None:
    """Precompile the shared start of nvcc's output, unless this nvcc's steps are unknown."""
    plan = _NvccSteps.of(probe, flags, folder)
    if plan is None or plan.translate().returncode != 0:
        return
    prefix = plan.split_generated()[0]
    (prebuilt / _PREFIX).write_bytes(prefix)
    # The text is preprocessed already, and without these macros it suits any architecture.
    compiler = re.sub(r" -D__CUDA_ARCH\S+", "", plan.steps["host"].rpartition(" -m64 ")[0])
    header = shlex.quote(str(prebuilt / _PREFIX))
    if prefix and plan.run(f"{compiler} -x c++-header {header} -o {header}.gch").returncode == 0:
        (prebuilt / _DIGEST).write_text(_digest(prefix))


def _digest(prefix: bytes) -> str:
    """Line markers name the build's own folder, and change nothing but messages."""
    return hashlib.sha256(_LINE_MARKER.sub(b"", prefix)).hexdigest()
