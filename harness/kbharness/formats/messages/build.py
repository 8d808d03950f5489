"""Messages about builds: from a candidate to the harness, and from there to a compiler."""

from kbharness.formats.extension import Extension
from kbharness.formats.messages import Message, Request
from kbharness.formats.verdict import Ruling


class BuildResult(Message, frozen=True, kw_only=True):
    """A library, or else the compiler's output and the verdict that it stands for."""

    blob: bytes = b""
    # The folder of the prebuilt runtime library that it needs.
    prebuilt: str = ""
    log: str = ""
    failure: Ruling | None = None
    # What to count against the candidate's limit on builds.
    seconds: float = 0.0


class Build(Request[BuildResult], frozen=True):
    """Sent by a candidate in the middle of any request."""

    extension: Extension


class Loading(Message, frozen=True):
    """Sent by a candidate before it loads a library that was built for it, and once it has."""

    done: bool


class Compiled(Message, frozen=True):
    """What a compiler made. The library is empty if it failed."""

    blob: bytes
    log: str
    route: str


class Compile(Request[Compiled], frozen=True, kw_only=True):
    """The one request that a compiler process serves."""

    extension: Extension
    language: str
    prebuilt: str
    fast: bool
    # Whether there are idle cores for it to use.
    parallel: bool
