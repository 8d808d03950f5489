"""The harness process: reads a shard on standard input, writes events on standard output.

Each event is one line of JSON with one key: `ready`, `error` (a message for the user, after which
it exits), `trial` (a key that now goes to the device) or `record`.
"""

import argparse
import gc
import json
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict

from kbharness.compat.probe import require_torch
from kbharness.errors import UserError
from kbharness.formats.job import Job, Settings
from kbharness.languages import LANGUAGES
from kbharness.platforms import PLATFORMS
from kbharness.sandbox import policy
from kbharness.sandbox.host import clean_environment, die_with_parent

_CLEANED = "KBHARNESS_CLEAN"


class _Events:
    def __init__(self) -> None:
        self._stream = os.fdopen(os.dup(1), "w")
        self._lock = threading.Lock()
        # What a library prints must not be taken for an event.
        os.dup2(2, 1)

    def send(self, kind: str, value: object) -> None:
        with self._lock:
            print(json.dumps({kind: value}), file=self._stream, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m kbharness", description=__doc__)
    parser.add_argument("--platform", required=True)
    parser.add_argument("--languages", required=True)
    parser.add_argument("--cores", type=lambda text: set(map(int, text.split(","))))
    parser.add_argument("--parent", type=int, help="stop when this process, the parent, does")
    options = parser.parse_args()
    if options.parent:
        die_with_parent()
        if os.getppid() != options.parent:
            return
    if options.cores:
        os.sched_setaffinity(0, options.cores)
    if _CLEANED not in os.environ:
        # Unsetting a variable would leave it in the memory that every candidate inherits.
        platform = PLATFORMS[options.platform]
        variables = platform.variables()
        for language in (LANGUAGES[name] for name in options.languages.split(",")):
            variables |= language.variables(emulated=platform.name in language.emulated_on)
        environment = clean_environment(platform.inherited_variables, variables)
        command = [sys.executable, "-P", "-m", "kbharness", *sys.argv[1:]]
        os.execve(sys.executable, command, environment | {_CLEANED: "1"})
    policy.prepare_harness()
    events, status = _Events(), 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _serve(options.platform, options.languages.split(","), events)
    except UserError as error:
        events.send("error", str(error))
        status = 2
    except KeyboardInterrupt:
        status = 128 + signal.SIGTERM
    except BaseException:
        traceback.print_exc()
        status = 1
    # Builder threads may be waiting on children that no longer matter.
    os._exit(status)


def _serve(platform: str, languages: list[str], events: _Events) -> None:
    # Importing torch makes next to no garbage, and looking for some takes a sixth of the time.
    gc.disable()
    with _hidden(PLATFORMS[platform].visibility_variable):
        require_torch()
        from kbharness.pipeline import startup
        from kbharness.pipeline.scheduler import Scheduler

        PLATFORMS[platform].preload()
        for language in (LANGUAGES[name] for name in languages):
            if language.missing_extra():
                continue
            language.require_on(platform)
            language.preload(emulated=platform in language.emulated_on)
            if len(languages) == 1:
                try:
                    language.preload_alone(emulated=platform in language.emulated_on)
                except ImportError as error:
                    raise UserError(
                        f"{language.name} is installed but cannot be imported: {error}. "
                        "Install a release that fits this torch."
                    ) from error
    gc.freeze()
    gc.enable()
    warm = startup.fork_zygote(PLATFORMS[platform])
    with ExitStack() as cleanup:
        cleanup.callback(warm.stop)
        bench = startup.set_up_bench(warm, Settings.from_json(sys.stdin.readline()), cleanup)
        events.send("ready", {"builders": len(bench.spawner.cores)})
        scheduler = Scheduler(
            bench,
            on_trial=lambda key: events.send("trial", asdict(key)),
            on_record=lambda record: events.send("record", record.to_dict()),
        )
        scheduler.run(map(Job.from_json, sys.stdin))


@contextmanager
def _hidden(variable: str | None) -> Iterator[None]:
    before = dict(os.environ)
    if variable:
        os.environ[variable] = ""
    yield
    if variable and variable in before:
        os.environ[variable] = before[variable]
    elif variable:
        del os.environ[variable]


if __name__ == "__main__":
    main()
