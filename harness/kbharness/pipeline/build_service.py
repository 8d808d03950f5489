"""Builds for candidates: from the cache, or by a compiler in a sandbox of its own."""

import hashlib
import time
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path

from kbharness.build.cache import BuildCache, Outcome
from kbharness.build.compiler import compile_extension
from kbharness.build.extension import Extension, stays_inside
from kbharness.build.fast.prebuilt import ensure_prebuilt
from kbharness.formats.record import Status
from kbharness.formats.verdict import CompilerStopped, Crash, MissingToolchain, Verdict
from kbharness.languages import LANGUAGES, Language
from kbharness.sandbox import policy
from kbharness.sandbox.channel import Channel, Garbled, Message, typed
from kbharness.sandbox.child import Child, Spawner
from kbharness.sandbox.limits import NO_ROOM

ROLE = "compiler"
_MAX_LOG_CHARACTERS = 200_000
_PROBE_SECONDS = 600
# What a compiler says when the machine, not the code, is at fault. Never cached.
_MACHINE_TROUBLE = (*NO_ROOM, "Killed signal terminated", "failed with error code -9")


class BuildService:
    def __init__(self, spawner: Spawner, cache_folder: Path, fast: bool) -> None:
        self._spawner = spawner
        self._cache = BuildCache(cache_folder / "builds")
        self._fast = fast
        self._cache_folder = cache_folder
        self._kits: dict[bool, Path | str] = {}
        self._compilers: set[Child] = set()

    def kit(self, with_cuda: bool) -> Path:
        """The first call on a machine builds it. A failure is not tried again for every answer."""
        if with_cuda not in self._kits:
            try:
                self._kits[with_cuda] = ensure_prebuilt(self._cache_folder, with_cuda)
            except RuntimeError as error:
                self._kits[with_cuda] = str(error)
        if isinstance(kit := self._kits[with_cuda], str):
            summary, _, log = kit.partition(":\n")
            raise MissingToolchain(f"No build is possible: {summary}.", log)
        return kit

    def kit_for(self, extension: Extension, language: Language) -> Path:
        if extension.is_project:
            return Path()
        kit = self.kit(extension.with_cuda)
        if self._fast:
            # An image's kits may be read-only, and a build is only slower without it.
            with suppress(OSError):
                language.prebuild(kit, extension)
        return kit

    def build(
        self, extension: Extension, language: Language, kit: Path, seconds: float
    ) -> tuple[Outcome, bool]:
        """The outcome, and whether it came from the cache. Raises TimeoutError."""
        key = self._key(extension, language, kit)
        if outcome := self.recall(key):
            return outcome, True
        outcome = self._compile(extension, language, kit, time.monotonic() + seconds)
        if _is_machine_trouble(outcome):
            raise CompilerStopped(outcome.log[-300:])
        self.keep(key, outcome)
        return outcome, False

    def require_target(self, architecture: str, language: Language, kit: Path) -> None:
        """A toolkit or a torch that is older than the GPU fails every answer alike."""
        empty = Extension("empty", {"empty.cu": ""}, with_cuda=True, cuda_arch_list=architecture)
        outcome, _ = self.build(empty, language, kit, _PROBE_SECONDS)
        if not outcome.library:
            self.forget(empty, language, kit)
            reason = outcome.log.strip().partition("\n")[0]
            raise MissingToolchain(f"Nothing builds for architecture {architecture} here: {reason}")

    def recall(self, key: str) -> Outcome | None:
        return self._cache.get(key)

    def keep(self, key: str, outcome: Outcome) -> None:
        if not _is_machine_trouble(outcome):
            self._cache.put(key, outcome)

    def forget(self, extension: Extension, language: Language, kit: Path) -> None:
        self._cache.remove(self._key(extension, language, kit))

    def jit_key(self, *sources_and_toolchain: object) -> str:
        return self._cache.key(*sources_and_toolchain, _digest("languages"), _digest("candidate"))

    def _key(self, extension: Extension, language: Language, kit: Path) -> str:
        toolchain = (kit.name, language.name, language.versions(), _digest("languages"))
        # A library remembers where it found those that it needs.
        places = [str(path) for path in language.toolkit_paths()]
        return self._cache.key(asdict(extension), self._fast, places, *toolchain)

    def _compile(
        self, extension: Extension, language: Language, kit: Path, deadline: float
    ) -> Outcome:
        order = {"extension": asdict(extension), "language": language.name, "kit": str(kit)}
        with self._spawner.scratch() as scratch, self._spawner.spawn(ROLE, Path(scratch)) as child:
            self._compilers.add(child)
            has_spare_cores = 2 * len(self._compilers) <= len(self._spawner.cores)
            try:
                child.send(order | {"fast": self._fast, "parallel": has_spare_cores})
                reply = child.receive(deadline)
            except Crash as crash:
                if crash.killed_from_outside:
                    raise CompilerStopped(crash.message) from None
                message = f"The build did not finish. {crash.message}"
                raise Verdict(Status.BUILD_FAILED, message, child.output()) from None
            finally:
                self._compilers.remove(child)
            return Outcome(child.channel.blob, typed(reply, "log", str), typed(reply, "route", str))


def _is_machine_trouble(outcome: Outcome) -> bool:
    return not outcome.library and any(words in outcome.log for words in _MACHINE_TROUBLE)


@cache
def _digest(package: str) -> str:
    """Of a part of the harness that has a say in what a build gives."""
    files = sorted((Path(__file__).parents[1] / package).rglob("*"))
    sources = (path for path in files if path.suffix in (".py", ".h", ".hpp"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def requested_extension(message: Message, architecture: str) -> Extension:
    """Check what an untrusted process asks to have built."""
    files = typed(message, "files", dict)
    lists = ("cflags", "cuda_cflags", "sycl_cflags", "ldflags", "include_paths")
    flags = {name: typed(message, name, list) for name in lists}
    texts = [*files.values(), *(flag for values in flags.values() for flag in values)]
    is_project = typed(message, "is_project", bool)
    is_allowed = stays_inside if is_project else lambda name: "/" not in name
    if any(not isinstance(text, str) for text in texts) or not all(map(is_allowed, files)):
        raise Garbled
    return Extension(
        name=typed(message, "name", str),
        files=files,
        with_cuda=typed(message, "with_cuda", bool),
        with_sycl=typed(message, "with_sycl", bool),
        is_project=is_project,
        is_python_module=typed(message, "is_python_module", bool),
        cuda_arch_list=typed(message, "cuda_arch_list", str) or architecture,
        **flags,
    )


def run_compiler(channel: Channel, request: Message) -> None:
    """The life of a compiler process."""
    if request["sandbox"]:
        policy.confine_calls()
    order = channel.receive()
    workdir = Path(request["scratch"])
    extension = Extension(**order["extension"])
    if extension.is_project:
        built = LANGUAGES[order["language"]].compile(extension, workdir)
    else:
        built = compile_extension(
            extension, workdir, Path(order["kit"]), order["fast"], order["parallel"]
        )
    log = built.log[:_MAX_LOG_CHARACTERS].replace(f"{workdir}/", "")
    library = built.library.read_bytes() if built.library else b""
    channel.send({"log": "" if library else log, "route": built.route}, library)
