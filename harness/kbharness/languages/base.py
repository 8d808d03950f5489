"""What the judge needs from a way of writing kernels."""

import os
import shutil
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from kbharness.build.extension import Built, Extension
from kbharness.common.registry import Registry
from kbharness.errors import UserError
from kbharness.formats import response

CANDIDATE_FILE = "candidate.py"


class Refused(Exception):
    """A compiler in the candidate's own process refused the code."""


class BeyondEmulator(Exception):
    """A kernel that its device would run, but that the emulator cannot."""


class ToolchainFault(Exception):
    """The toolchain here cannot do what the language needs of it, whatever the candidate is."""


class Watcher(Protocol):
    """Is told when the candidate's own code runs, during the call that decides own work."""

    # Whether launches are to be dropped, to see if the output needs them.
    knock_out: bool

    def enter_own(self) -> None: ...

    def exit_own(self) -> None: ...


@dataclass
class Session:
    """A language's view of one candidate process."""

    # A rehearsal runs the candidate on tensors without data, only so that it builds.
    rehearsal: bool
    emulated: bool
    architecture: str
    # Time inside it counts against the limit on builds, not the one on calls.
    compiling: Callable[[], AbstractContextManager[None]]
    # Has the judge call the language's `compile`, and returns the content of the file it built.
    build: Callable[[Extension], bytes]
    watcher: Watcher | None = None
    # Whether own code has run at all, for replays that hide what they launch.
    has_launched: bool = False
    # Set by a language that saw every kernel of the watched call do nothing but copy.
    only_copied: bool = False

    @contextmanager
    def own_code(self) -> Iterator[None]:
        if watcher := self.watcher:
            watcher.enter_own()
        try:
            yield
        finally:
            if watcher:
                watcher.exit_own()


class Language:
    name: str
    # Where it runs for real, and where only its values can be checked.
    platforms: tuple[str, ...]
    emulated_on: tuple[str, ...] = ()
    # Other names for its folder of responses.
    aliases: tuple[str, ...] = ()
    # A pattern that marks an answer as written in this language. It never decides a verdict.
    marker: str
    # Of languages whose markers match, the highest is taken.
    precedence = 0
    # Whether kernels compile at their first launch, so that a rehearsal must call the model.
    compiles_at_launch = False
    # Where under HOME such a compiler keeps its work, if a later sweep can use that.
    jit_cache = ""
    # Whether an extension's functions are the kernels. If not, kernels are launched, and a launch
    # can be dropped without breaking the code around it.
    host_code_is_own = False
    # Whether memory can be inspected around each launch. If not, own work is told by values.
    traces_memory = True
    # Whether the model can be imported only on the device, so that a rehearsal only builds.
    imports_need_device = False
    # Whether to believe a ToolchainFault. A candidate could raise one to escape a verdict.
    raises_toolchain_faults = False
    # Each strict rule that holds only in part for it, for the record.
    caveats: tuple[str, ...] = ()

    @property
    def sample(self) -> Path:
        """A ReLU with marks for its faulty variants. See docs/adding-a-platform.md."""
        return Path(__file__).with_name("samples") / f"{self.name}.txt"

    def runs_on(self, platform: str) -> bool:
        return platform in self.platforms + self.emulated_on

    def require_toolchain(self) -> None:
        """Raises UserError, with the fix, if something is missing."""
        compiler = os.environ.get("CXX", "c++")
        if not shutil.which(compiler):
            raise UserError(
                f"{self.name} needs a C++ compiler, and {compiler} is not on PATH. Install g++."
            )
        if not Path(sysconfig.get_path("include"), "Python.h").exists():
            raise UserError(f"{self.name} needs Python's headers. Install python3-dev.")

    def variables(self, emulated: bool) -> dict[str, str]:
        """What to set in the harness's environment."""
        return {}

    def toolkit_paths(self) -> list[Path]:
        """What its compilers and candidates must be able to read."""
        return []

    def versions(self) -> dict[str, str]:
        """Of its toolchain. A change of any makes earlier builds stale."""
        return {}

    def extract(self, text: str) -> str | None:
        """The candidate in a response."""
        return response.extract(text)

    def preload(self, emulated: bool) -> None:
        """Import, before any fork, what every candidate would import."""

    def install(self, session: Session) -> None:
        """Prepare a candidate process, before the candidate is imported."""

    def unpack(self, session: Session, code: str, namespace: dict[str, Any]) -> tuple[Path, str]:
        """Build what the candidate holds. Returns the Python that defines ModelNew, and where."""
        return Path(CANDIDATE_FILE), code

    def compile(self, sources: Extension, folder: Path) -> Built:
        """Serve `Session.build`, in a sandbox of its own."""
        raise NotImplementedError

    def extend_kit(self, kit: Path, extension: Extension) -> None:
        """Prepare, in the judge and once for a machine, what makes such a build quicker."""

    def instrument(self, extension: Extension) -> Extension:
        """Add to an extension what `adopt` will need."""
        return extension

    def adopt(self, session: Session, module: ModuleType | str, library: Path) -> None:
        """Report the launches of a loaded extension to the session's watcher."""

    def watching(self, session: Session) -> AbstractContextManager[None]:
        """Held for the length of a watched call."""
        return nullcontext()

    def missing_from_toolchain(self, log: str) -> str | None:
        """The part of a full toolchain whose absence made a build fail, if that was the cause."""
        return None

    def is_build_error(self, error: BaseException) -> bool:
        return isinstance(error, Refused)

    def is_beyond_emulator(self, error: BaseException) -> bool:
        return isinstance(error, BeyondEmulator)

    def is_toolchain_fault(self, error: BaseException) -> bool:
        return isinstance(error, ToolchainFault)


LANGUAGES: Registry[Language] = Registry("language")
