"""Decides whose fault a failure is. Ours are never scored against the model."""

import errno
import os
import shutil
import tempfile
import traceback
from collections.abc import Iterable
from pathlib import Path

from kbharness.errors import UserError
from kbharness.formats.record import Status
from kbharness.formats.verdict import Ruling
from kbharness.platforms import Device, Memory
from kbharness.problems.cost import Cost, cost_of
from kbharness.problems.task import TASK_FILE
from kbharness.sandbox.limits import GIB, MAX_DISK_BYTES, NO_ROOM

# What is on the device but is nobody's tensors: contexts, libraries, waiting processes.
_OVERHEAD_SHARE = 0.15
_OVERHEAD_BYTES = 4 * GIB
_ROOM_FOR_A_BUILD = 2**27


def stop_if_disk_is_full(complaint: str, folders: Iterable[Path]) -> None:
    """Stop the sweep, but only if the disk really is full: an answer can print any words."""
    if words := next((words for words in NO_ROOM if words in complaint), None):
        for folder in filter(_is_full, filter(Path.is_dir, folders)):
            raise UserError(f"{words}: {folder}. Free some space and run the same command again.")


def _is_full(folder: Path) -> bool:
    try:
        # A quota does not show in the free space.
        with tempfile.TemporaryFile(dir=folder) as file:
            os.posix_fallocate(file.fileno(), 0, _ROOM_FOR_A_BUILD)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return True
    return shutil.disk_usage(folder).free < MAX_DISK_BYTES


def task_fault(error: BaseException, task_source: str, device: Device) -> Ruling:
    """For an exception in the judging process, which is the task's or our own."""
    if device.is_out_of_memory(error):
        return memory_fault(task_source, device.memory(), device.memory(), None)
    return judge_fault(error)


def judge_fault(error: BaseException) -> Ruling:
    frames = traceback.extract_tb(error.__traceback__)
    in_task = any(frame.filename == TASK_FILE for frame in frames)
    summary = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    message = f"{'The task' if in_task else 'The judge'} failed. {summary}"
    if in_task and isinstance(error, PermissionError | FileNotFoundError):
        message += ". Tasks run in a sandbox, and read only the files that --allow-read names."
    return Ruling(Status.UNJUDGED, message, "".join(traceback.format_exception(error))[-4000:])


def memory_fault(task_source: str, during: Memory, after: Memory, failure: Ruling | None) -> Ruling:
    """`during` is with the candidate alive and `after` without; `failure` is its own, if any."""
    needed = judging_memory(task_source)
    ours = after.used_here + after.cached_here
    others = after.total - after.free - ours
    crowded = ours > 0 and others > max(_OVERHEAD_SHARE * after.total, _OVERHEAD_BYTES)
    if not crowded and needed < after.free + ours:
        if failure:
            return failure
        held = after.free - during.free
        if held > max(needed, after.total / 2):
            message = (
                f"The candidate holds {held / GIB:.1f} GiB, which leaves none for the reference."
            )
            return Ruling(Status.RUNTIME_ERROR, message)
    need = f"judging this task needs about {needed / GIB:.1f} GiB, and " if needed else ""
    message = f"Out of memory: {need}the device has {after.total / GIB:.1f} GiB"
    tenants = f", of which other processes hold {others / GIB:.1f}" if others > GIB else ""
    return Ruling(Status.UNJUDGED, f"{message}{tenants}.")


def judging_memory(task_source: str) -> int:
    """0 for a task that cannot run without data."""
    try:
        return memory_for(cost_of(task_source))
    except Exception:
        return 0


def memory_for(cost: Cost) -> int:
    """Bytes for the judge's copies of inputs, weights and outputs, and both sides' working room."""
    given = cost.input_bytes + cost.weight_bytes
    return 3 * given + 2 * cost.output_bytes + 4 * cost.largest_result_bytes
