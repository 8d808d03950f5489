"""The part of a language that the harness and its compiler processes use."""

import os
import shutil
import sysconfig
from pathlib import Path

from kbharness.build.extension import Built, Extension
from kbharness.errors import UserError


class Toolchain:
    """The tools that build a language's answers, and what they need from the machine.

    No method here runs in a process that has run an answer's code.
    """

    name: str
    # Whether kernels compile at their first launch, so that precompiling must call the model.
    compiles_at_launch = False
    # Where under HOME such a compiler keeps its work, if a later sweep can use that.
    jit_cache = ""
    # Whether to believe a ToolchainFault. A candidate could raise one to escape a verdict.
    raises_toolchain_faults = False
    # Each strict rule that holds only in part for this language. Records repeat them.
    caveats: tuple[str, ...] = ()
    # Whether it comes as an extra that most machines lack. Models are asked for it only by name.
    is_extra = False

    def missing_extra(self) -> str | None:
        """What to install, if anything. Without it the answers are unjudged, and others go on."""
        return None

    def require_toolchain(self) -> None:
        """Raises UserError, with the fix, if something is missing. `kbctl doctor` asks too."""
        if lack := self.missing_extra():
            raise UserError(lack)
        compiler = os.environ.get("CXX", "c++")
        if not shutil.which(compiler):
            raise UserError(
                f"{self.name} needs a C++ compiler, and {compiler} is not on PATH. Install g++."
            )
        if not Path(sysconfig.get_path("include"), "Python.h").exists():
            raise UserError(f"{self.name} needs Python's headers. Install python3-dev.")

    def require_on(self, platform: str) -> None:
        """The same, for a language that needs more on some platforms than on others."""
        self.require_toolchain()

    def variables(self, emulated: bool) -> dict[str, str]:
        """What to set in the harness's environment."""
        return {}

    def toolkit_paths(self) -> list[Path]:
        """What its compilers and candidates must be able to read."""
        return []

    def versions(self) -> dict[str, str]:
        """The version of each tool. A change of any makes earlier builds stale."""
        return {}

    def preload(self, emulated: bool) -> None:
        """Import, before any fork, what every candidate would import."""

    def preload_alone(self, emulated: bool) -> None:
        """The same for imports that take seconds. Only a harness with no other language does it."""

    def prebuild(self, prebuilt: Path, extension: Extension) -> None:
        """Add to the folder of prebuilt headers whatever makes builds like this one quicker."""

    def compile(self, sources: Extension, folder: Path) -> Built:
        """Build what `Session.build` asked for. This runs in a sandbox of its own."""
        raise NotImplementedError

    def is_needed_by(self, extension: Extension) -> bool:
        """Whether an extension holds code that only this language's compiler can build."""
        return False

    def missing_from_toolchain(self, log: str) -> str | None:
        """The part of a full toolchain whose absence made a build fail, if that was the cause."""
        return None
