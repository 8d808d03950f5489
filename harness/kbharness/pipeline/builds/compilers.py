"""Runs each build in a sandboxed process of its own."""

from dataclasses import dataclass
from pathlib import Path

from kbharness.build.cache import Outcome
from kbharness.build.compiler import compile_extension
from kbharness.build.diagnostics import blames_a_line
from kbharness.build.extension import Extension
from kbharness.formats.messages.build import Compile, Compiled
from kbharness.formats.messages.process import Spawn
from kbharness.formats.verdict import Crash
from kbharness.languages import LANGUAGES, Language
from kbharness.sandbox import policy
from kbharness.sandbox.channel import Channel
from kbharness.sandbox.child import Child, Spawner
from kbharness.sandbox.host import kills_for_memory

ROLE = "compiler"
_MAX_LOG_CHARACTERS = 200_000


@dataclass(frozen=True)
class Attempt:
    """One run of a compiler, with what there is to tell whose fault a failure is."""

    outcome: Outcome
    seconds: float
    # Whether its first error is at a line of the extension's own files.
    blames_a_line: bool
    # Whether its process was killed from outside, or the machine ran out of memory meanwhile.
    was_killed: bool


class Compilers:
    """The compiler processes of one harness. Safe to call from any thread."""

    def __init__(self, spawner: Spawner) -> None:
        self._spawner = spawner
        self._running: set[Child] = set()

    def run(
        self, extension: Extension, language: Language, prebuilt: Path, fast: bool, seconds: float
    ) -> Attempt:
        """Raises TimeoutError. A compiler that stays stopped by a signal is replaced, once."""
        spawner, may_replace = self._spawner, True
        while True:
            with spawner.scratch() as scratch, spawner.spawn(ROLE, Path(scratch)) as child:
                self._running.add(child)
                order = Compile(
                    extension=extension,
                    language=language.name,
                    prebuilt=str(prebuilt),
                    fast=fast,
                    parallel=2 * len(self._running) <= len(spawner.cores),
                )
                try:
                    return _attempt(child, order, seconds)
                except TimeoutError:
                    if not (child.was_stopped and may_replace):
                        raise
                    may_replace = False
                finally:
                    self._running.remove(child)


def _attempt(child: Child, order: Compile, seconds: float) -> Attempt:
    deadline, earlier_kills = child.deadline(seconds), kills_for_memory()
    try:
        child.send(order, deadline)
        reply = order.accept(child.receive(deadline))
    except Crash as crash:
        log = f"error: The build did not finish. {crash.message}\n{child.output()}"
        route = "fast" if order.fast and not order.extension.is_project else "stock"
        return Attempt(Outcome(b"", log, route), deadline.spent, False, crash.killed_from_outside)
    return Attempt(
        Outcome(reply.blob, reply.log, reply.route),
        deadline.spent,
        blames_a_line(reply.log, order.extension.files),
        was_killed=kills_for_memory() != earlier_kills,
    )


def run_compiler(channel: Channel, spawn: Spawn) -> None:
    """The life of a compiler process."""
    if spawn.sandbox:
        policy.confine_calls()
    order, workdir = channel.expect(Compile), Path(spawn.scratch)
    if order.extension.is_project:
        built = LANGUAGES[order.language].compile(order.extension, workdir)
    else:
        built = compile_extension(
            order.extension, workdir, Path(order.prebuilt), order.fast, order.parallel
        )
    log = built.log[:_MAX_LOG_CHARACTERS].replace(f"{workdir}/", "")
    library = built.library.read_bytes() if built.library else b""
    channel.send(order.answer(Compiled(library, "" if library else log, built.route)))
