"""The process in a pod: judges one shard on the pod's devices, and logs the records."""

import argparse
import gzip
import itertools
import json
import os
import signal
import sys
import time
import urllib.request
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from kbctl.common.settings import readable_paths
from kbctl.scheduling.executors.base import Workload
from kbctl.scheduling.executors.kubernetes import wire
from kbctl.scheduling.executors.local import Local
from kbctl.scheduling.queue import Retry, judge_all
from kbharness.errors import UserError

_TRANSFER_TRIES = 4


def main() -> int:
    parser = argparse.ArgumentParser("python -m kbctl.scheduling.pod")
    parser.add_argument("--shards", type=Path, required=True)
    parser.add_argument("--cpus", type=int, required=True)
    parser.add_argument("--termination-log", type=Path, required=True)
    options = parser.parse_args()
    index = int(os.environ["JOB_COMPLETION_INDEX"])
    # The first process of a container ignores a signal for which it has no handler.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _keep_to_cores(options.cpus, index)
    try:
        _judge(options.shards, index)
    except UserError as error:
        options.termination_log.write_text(str(error))
        return wire.REFUSED_STATUS
    except KeyboardInterrupt:
        return 128 + signal.SIGTERM
    return 0


def _judge(folder: Path, index: int) -> None:
    ticket = folder / wire.ticket_name(index)
    urls = json.loads(ticket.read_bytes()) if ticket.exists() else None
    settings, jobs = wire.unpack_shard(_transfer(urls["shard"]) if urls else _join(folder, index))
    settings = replace(settings, secret=(folder / wire.SECRET_NAME).read_text())
    languages = sorted({job.key.language for job in jobs})
    workload, local = Workload(jobs[0].key.platform, languages, settings), Local()
    # This folder holds the run's secret.
    readable_paths(settings.allow_read, [folder])
    local.check(workload)
    lines = []
    # kbctl retries in another pod, which may get a healthier node.
    with closing(judge_all(local, workload, jobs, Retry.NEVER)) as records:
        for number, record in enumerate(itertools.chain(records, [None])):
            lines.append(wire.log_line(number, record))
            sys.stdout.buffer.write(lines[-1])
            sys.stdout.buffer.flush()
    if urls:
        # The log has them too, so a store that fails now must not cost a rerun.
        with suppress(UserError):
            _transfer(urls["records"], gzip.compress(b"".join(lines)))


def _join(folder: Path, index: int) -> bytes:
    parts = (folder / wire.part_name(index, part) for part in itertools.count())
    return b"".join(path.read_bytes() for path in itertools.takewhile(Path.exists, parts))


def _transfer(url: str, upload: bytes | None = None) -> bytes:
    headers = {"Content-Type": "application/octet-stream"} if upload else {}
    request = urllib.request.Request(url, upload, headers, method="PUT" if upload else "GET")
    for pause in range(_TRANSFER_TRIES):
        time.sleep(pause)
        try:
            with urllib.request.urlopen(request, timeout=20) as response:
                return bytes(response.read())
        except OSError as error:
            reason = error
    raise UserError(
        f"The pod cannot use the object store ({reason}). Does a network policy allow it? "
        "See k8s/allow/object-store.yaml."
    )


def _keep_to_cores(count: int, index: int) -> None:
    """A CPU limit hides no cores, and the harness starts a compiler on each that it sees."""
    cores = sorted(os.sched_getaffinity(0))
    if blocks := len(cores) // count:
        os.sched_setaffinity(0, cores[index % blocks * count :][:count])


if __name__ == "__main__":
    sys.exit(main())
