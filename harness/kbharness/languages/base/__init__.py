"""What kbctl needs from a way of writing kernels, split by the process that needs it."""

from kbharness.common.registry import Registry
from kbharness.formats.response.sources import CANDIDATE_FILE
from kbharness.languages.base.runtime import (
    BeyondEmulator,
    CodeRejected,
    Runtime,
    ToolchainFault,
)
from kbharness.languages.base.session import Session, Watcher
from kbharness.languages.base.syntax import Syntax
from kbharness.languages.base.toolchain import Toolchain

__all__ = [
    "CANDIDATE_FILE",
    "LANGUAGES",
    "BeyondEmulator",
    "CodeRejected",
    "Language",
    "Refused",
    "Runtime",
    "Session",
    "Syntax",
    "Toolchain",
    "ToolchainFault",
    "Watcher",
]

# The name under which released plug-ins import it.
Refused = CodeRejected


class Language(Syntax, Toolchain, Runtime):
    """A way of writing kernels, such as CUDA or Triton. A plug-in subclasses this.

    Each process has its own copy of the one instance, and uses one part of it: `Syntax` in the
    `kbctl` command, `Toolchain` in the harness and its compilers, and `Runtime` beside the answer.
    Only `name`, `platforms` and `marker` have no default. See docs/adding-a-platform.md.
    """


LANGUAGES: Registry[Language] = Registry("language")
