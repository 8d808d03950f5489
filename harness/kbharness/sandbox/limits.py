"""Caps on memory, processes and disk. The kernel enforces some; totals are polled."""

import os
import resource
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from kbharness.sandbox.host import as_user_of, total_memory

GIB = 2**30
MAX_PROCESSES = 64
MAX_THREADS = 1024
MAX_FILE_BYTES = GIB
MAX_DISK_BYTES = 2 * GIB
MAX_FILES = 20_000
# What any program says when its disk is full.
NO_ROOM = ("No space left on device", "Disk quota exceeded")


def max_memory() -> int:
    """Half of the machine, which leaves the other half to the judge."""
    return total_memory() // 2


def resource_limits(makes_buffers: bool) -> dict[int, int]:
    return {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_DATA: max_memory(),
        resource.RLIMIT_FSIZE: max_memory() if makes_buffers else MAX_FILE_BYTES,
        resource.RLIMIT_NOFILE: 1024,
    }


def breach(pids: list[int], scratch: Path) -> str | None:
    """Which cap a group of processes has passed, if any."""
    if len(pids) > MAX_PROCESSES:
        return f"started more than {MAX_PROCESSES} processes"
    threads = private = shared = 0
    for pid in pids:
        with suppress(OSError):
            threads += len(os.listdir(f"/proc/{pid}/task"))
            resident, mapped = map(int, Path(f"/proc/{pid}/statm").read_text().split()[1:3])
            private += (resident - mapped) * resource.getpagesize()
            shared += mapped * resource.getpagesize()
    if threads > MAX_THREADS:
        return f"started more than {MAX_THREADS} threads"
    in_memory, on_disk = _unnamed_files(pids)
    # A shared buffer is both mapped and open, and must count once.
    if private + max(shared, in_memory) > max_memory():
        return f"used more than {max_memory() / GIB:.0f} GiB of host memory"
    for count, size in enumerate(_file_sizes(scratch)):
        on_disk += size
        if count > MAX_FILES:
            return f"made more than {MAX_FILES} files"
    return f"wrote more than {MAX_DISK_BYTES // GIB} GiB" if on_disk > MAX_DISK_BYTES else None


def _unnamed_files(pids: Iterable[int]) -> tuple[int, int]:
    """Bytes in memory and on disk of files that are open but in no folder."""
    in_memory, on_disk = dict[int, int](), dict[int, int]()

    def add(pid: int) -> None:
        for entry in list(os.scandir(f"/proc/{pid}/fd")):
            with suppress(OSError):
                if (target := os.readlink(entry)).endswith(" (deleted)"):
                    status = entry.stat()
                    sizes = in_memory if target.startswith("/memfd:") else on_disk
                    sizes[status.st_ino] = status.st_blocks * 512

    for pid in pids:
        with suppress(OSError):
            as_user_of(pid, partial(add, pid))
    return sum(in_memory.values()), sum(on_disk.values())


def _file_sizes(folder: Path) -> Iterator[int]:
    pending = [str(folder)]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                yield entry.stat(follow_symlinks=False).st_blocks * 512
