"""How many verdicts a second one `kbctl serve` passes on, when judging costs nothing.

    python benchmarks/rewards/front_end.py --requests 5000 --batch 1

The server, its queue and its pool are real. Each harness is a double that replays a stored record.
Requests carry an id and one of 200 sent tasks. The clients share the machine, so the server's own
CPU time is the figure that carries over.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import queue
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from kbctl import Evaluator
from kbctl.runs.store import Run
from kbctl.scheduling.executors.local import Local
from kbctl.scheduling.executors.pool import Pool
from kbctl.server.lifetime import serve
from kbharness.formats.record import Record

TESTS = Path(__file__).parents[2] / "tests"
TASK = (TESTS / "corpus/tasks/softmax_wide.py").read_text()
RESPONSE = (TESTS / "corpus/cases/triton/softmax_online.py").read_text()
ROW = next(row for row in Run(TESTS / "data/run-v1").rows() if row["status"] == "passed")
RECORD = Record.from_dict(ROW).to_dict()


class Replaying:
    """A harness that answers each job at once."""

    def __init__(self) -> None:
        self._events: queue.SimpleQueue[dict[str, object] | None] = queue.SimpleQueue()

    def send(self, line: str) -> None:
        if key := json.loads(line).get("key"):
            self._events.put({"trial": key})
        self._events.put({"record": RECORD | key} if key else {"ready": {"builders": 15}})

    def lines(self) -> Iterator[str]:
        return (f"{json.dumps(event)}\n" for event in iter(self._events.get, None))

    def stop(self) -> str:
        self._events.put(None)
        return ""


def run_server(listener: socket.socket, devices: int) -> None:
    with (
        patch.object(Local, "workers", lambda _, load: Pool(load.settings, [Replaying] * devices)),
        Evaluator("cpu", languages=["cpp", "triton"]) as evaluator,
    ):
        serve(evaluator, listener, None, 100_000)


async def ask(port: int, numbers: Iterator[int], options: argparse.Namespace) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for number in numbers:
        answers = [
            {
                "task_source": f"{TASK}# {number // 8 % 200}",
                "response": f"{RESPONSE}# {number} {sample}",
                "id": f"{number} {sample}",
                "language": None if options.detect else "triton",
            }
            for sample in range(options.batch)
        ]
        body = json.dumps({"answers": answers} if options.batch > 1 else answers[0])
        head = f"POST /v1/evaluate{'/batch' * (options.batch > 1)} HTTP/1.1\r\nHost: localhost\r\n"
        head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        writer.write((head + body).encode())
        headers = await reader.readuntil(b"\r\n\r\n")
        reply = await reader.readexactly(int(headers.split(b"content-length:")[1].split()[0]))
        assert reply.count(b'"status": "passed"') == options.batch, reply
    writer.close()


async def load(port: int, numbers: Iterator[int], options: argparse.Namespace) -> None:
    await asyncio.gather(*(ask(port, numbers, options) for _ in range(options.clients)))


def cpu_seconds(pid: int | None) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--batch", type=int, default=1, help="answers in each request")
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--devices", type=int, default=256)
    parser.add_argument("--detect", action="store_true", help="leave the language unnamed")
    options = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        server = multiprocessing.get_context("fork").Process(
            target=run_server, args=(listener, options.devices)
        )
        server.start()
    try:
        asyncio.run(load(port, iter(range(-options.clients, 0)), options))
        start, cpu = time.monotonic(), cpu_seconds(server.pid)
        asyncio.run(load(port, iter(range(options.requests)), options))
        seconds, cpu = time.monotonic() - start, cpu_seconds(server.pid) - cpu
    finally:
        server.kill()
    count = options.requests * options.batch
    print(
        f"{count / seconds:.0f} verdicts a second at a load of {os.getloadavg()[0]:.1f}; "
        f"{1000 * cpu / count:.2f} ms of the server's CPU each, or {count / cpu:.0f} a second"
    )


if __name__ == "__main__":
    main()
