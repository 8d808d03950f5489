"""How a shard reaches a pod, and how its records come back through the pod's log."""

import gzip
import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from kbharness.formats.job import Job, Settings
from kbharness.formats.record import Record

# A pod exits with this when its node or image cannot do the work, so that a retry is pointless.
REFUSED_STATUS = 2
# The file beside the shards that holds the run's secret.
SECRET_NAME = "secret"
_MARK = b"kbctl"


def pack_shard(settings: Settings, jobs: Iterable[Job]) -> bytes:
    """Without the run's secret, which travels apart from it."""
    lines = [replace(settings, secret="").to_json(), *(job.to_json() for job in jobs)]
    return gzip.compress("\n".join(lines).encode(), compresslevel=6, mtime=0)


def unpack_shard(packed: bytes) -> tuple[Settings, list[Job]]:
    settings, *jobs = gzip.decompress(packed).decode().split("\n")
    return Settings.from_json(settings), [Job.from_json(line) for line in jobs]


def part_name(index: int, part: int) -> str:
    return f"{index}.{part}.gz"


def ticket_name(index: int) -> str:
    """The name of the file that holds the object store's URLs for a shard and its records."""
    return f"{index}.json"


def log_line(number: int, record: Record | None) -> bytes:
    """Numbered and checksummed, so that loss shows. The last line has no record."""
    body = b"%d %s" % (number, record.to_json().encode() if record else b"end")
    return b"%s %08x %s\n" % (_MARK, zlib.crc32(body), body)


@dataclass
class LogReader:
    """Takes the lines of one pod's log, any number of times, and gives each record once."""

    seen: set[int] = field(default_factory=set)
    total: int | None = None

    @property
    def is_complete(self) -> bool:
        return len(self.seen) == self.total

    def read(self, line: bytes) -> Record | None:
        mark, _, rest = line.rstrip().partition(b" ")
        checksum, _, body = rest.partition(b" ")
        if mark != _MARK or checksum != b"%08x" % zlib.crc32(body):
            return None
        digits, _, content = body.partition(b" ")
        if content == b"end":
            self.total = int(digits)
        elif int(digits) not in self.seen:
            self.seen.add(int(digits))
            return Record.from_dict(json.loads(content))
        return None
