"""Builds for candidates: from the cache, or by a compiler in a sandbox of its own."""

import hashlib
import secrets
import time
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path

from kbharness.build.cache import BuildCache, Outcome
from kbharness.build.compiler import compile_extension
from kbharness.build.extension import Extension
from kbharness.build.fast.prebuilt import ensure_prebuilt
from kbharness.formats.messages.build import Compile, Compiled
from kbharness.formats.messages.process import Spawn
from kbharness.formats.record import Status
from kbharness.formats.verdict import CompilerStopped, Crash, MissingToolchain, Verdict
from kbharness.languages import LANGUAGES, Language
from kbharness.sandbox import policy
from kbharness.sandbox.channel import Channel
from kbharness.sandbox.child import Child, Spawner
from kbharness.sandbox.limits import NO_ROOM

ROLE = "compiler"
_MAX_LOG_CHARACTERS = 200_000
_PROBE_SECONDS = 600
# What a compiler says when the machine, not the code, is at fault. Never cached.
_MACHINE_TROUBLE = (*NO_ROOM, "Killed signal terminated", "failed with error code -9")


class BuildService:
    """Builds extensions for every candidate of one harness. Safe to call from any thread."""

    def __init__(self, spawner: Spawner, cache_folder: Path, fast: bool) -> None:
        self._spawner = spawner
        self._cache = BuildCache(cache_folder / "builds")
        self._fast = fast
        self._cache_folder = cache_folder
        self._prebuilt: dict[bool, Path | str] = {}
        self._compilers: set[Child] = set()
        self._session = secrets.token_hex()

    def prebuilt(self, with_cuda: bool) -> Path:
        """The folder of prebuilt headers. The first call on a machine builds them, once."""
        if with_cuda not in self._prebuilt:
            try:
                self._prebuilt[with_cuda] = ensure_prebuilt(self._cache_folder, with_cuda)
            except RuntimeError as error:
                self._prebuilt[with_cuda] = str(error)
        if isinstance(prebuilt := self._prebuilt[with_cuda], str):
            summary, _, log = prebuilt.partition(":\n")
            raise MissingToolchain(f"No build is possible: {summary}.", log)
        return prebuilt

    def prebuilt_for(self, extension: Extension, language: Language) -> Path:
        if extension.is_project:
            return Path()
        prebuilt = self.prebuilt(extension.with_cuda)
        if self._fast:
            # In an image the folder may be read-only, and a build is only slower without it.
            with suppress(OSError):
                language.prebuild(prebuilt, extension)
        return prebuilt

    def build(
        self, extension: Extension, language: Language, prebuilt: Path, seconds: float
    ) -> tuple[Outcome, bool]:
        """The outcome, and whether it came from the cache. Raises TimeoutError."""
        key = self._key(extension, language, prebuilt)
        if outcome := self.recall(key):
            return outcome, True
        outcome = self._compile(extension, language, prebuilt, time.monotonic() + seconds)
        if _is_machine_trouble(outcome):
            raise CompilerStopped(outcome.log[-300:])
        self.keep(key, outcome)
        return outcome, False

    def require_target(self, architecture: str, language: Language, prebuilt: Path) -> None:
        """A toolkit or a torch that is older than the GPU fails every answer alike."""
        empty = Extension("empty", {"empty.cu": ""}, with_cuda=True, cuda_arch_list=architecture)
        outcome, _ = self.build(empty, language, prebuilt, _PROBE_SECONDS)
        if not outcome.library:
            self.forget(empty, language, prebuilt)
            reason = outcome.log.strip().partition("\n")[0]
            raise MissingToolchain(f"Nothing builds for architecture {architecture} here: {reason}")

    def recall(self, key: str) -> Outcome | None:
        return self._cache.get(key)

    def keep(self, key: str, outcome: Outcome) -> None:
        if not _is_machine_trouble(outcome):
            self._cache.put(key, outcome)

    def forget(self, extension: Extension, language: Language, prebuilt: Path) -> None:
        self._cache.remove(self._key(extension, language, prebuilt))

    def jit_key(self, *sources_and_toolchain: object) -> str:
        return self._cache.key(
            *sources_and_toolchain, self._user_files(), _digest("languages"), _digest("candidate")
        )

    def _key(self, extension: Extension, language: Language, prebuilt: Path) -> str:
        toolchain = (prebuilt.name, language.name, language.versions(), _digest("languages"))
        # A library remembers where it found those that it needs.
        places = [str(path) for path in language.toolkit_paths()]
        return self._cache.key(
            asdict(extension), self._fast, places, self._user_files(), *toolchain
        )

    def _user_files(self) -> str:
        """Files opened by --allow-read can change, so such builds serve only this harness."""
        return self._session if self._spawner.allow_read else ""

    def _compile(
        self, extension: Extension, language: Language, prebuilt: Path, deadline: float
    ) -> Outcome:
        with self._spawner.scratch() as scratch, self._spawner.spawn(ROLE, Path(scratch)) as child:
            self._compilers.add(child)
            has_spare_cores = 2 * len(self._compilers) <= len(self._spawner.cores)
            try:
                order = Compile(
                    extension=extension,
                    language=language.name,
                    prebuilt=str(prebuilt),
                    fast=self._fast,
                    parallel=has_spare_cores,
                )
                child.send(order)
                reply = order.accept(child.receive(deadline))
            except Crash as crash:
                if crash.killed_from_outside:
                    raise CompilerStopped(crash.message) from None
                message = f"The build did not finish. {crash.message}"
                raise Verdict(Status.BUILD_FAILED, message, child.output()) from None
            finally:
                self._compilers.remove(child)
            return Outcome(reply.blob, reply.log, reply.route)


def _is_machine_trouble(outcome: Outcome) -> bool:
    return not outcome.library and any(words in outcome.log for words in _MACHINE_TROUBLE)


@cache
def _digest(package: str) -> str:
    """Of a part of the harness that has a say in what a build gives."""
    files = sorted((Path(__file__).parents[2] / package).rglob("*"))
    sources = (path for path in files if path.suffix in (".py", ".h", ".hpp"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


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
