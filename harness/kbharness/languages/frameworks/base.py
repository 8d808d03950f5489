"""What the languages that are frameworks have in common."""

import importlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from kbharness.common.versions import installed
from kbharness.compat.devices import preload_meta_device
from kbharness.compat.generated_kernels import run_compiled_code_eagerly
from kbharness.languages.base import Language, Session
from kbharness.languages.cuda import host
from kbharness.languages.frameworks.catalog import Framework
from kbharness.languages.frameworks.compilers import was_raised_in_build
from kbharness.platforms.cuda import driver


class FrameworkLanguage(Language):
    """A language for NVIDIA GPUs that comes as a Python package, and compiles in its process."""

    framework: Framework
    # What every answer imports, and the distribution whose version is recorded.
    modules: tuple[str, ...]
    distribution: str

    platforms = ("cuda",)
    precedence = 3
    compiles_at_launch = True
    is_extra = True

    def missing_extra(self) -> str | None:
        return self.framework.lack()

    def versions(self) -> dict[str, str]:
        return installed(self.distribution)

    def preload(self, emulated: bool) -> None:
        preload_meta_device()

    def preload_alone(self, emulated: bool) -> None:
        with host.gpu_assumed():
            for module in self.modules:
                importlib.import_module(module)

    def install(self, session: Session) -> None:
        if session.rehearsal or session.emulated:
            from kbharness.languages.cuda import streams

            host.pretend("meta" if session.rehearsal else "cpu", session.architecture)
            streams.install()
            run_compiled_code_eagerly()

    def watching(self, session: Session) -> AbstractContextManager[None]:
        return nullcontext() if session.emulated else host.graph_replays_reported(session)

    def is_build_error(self, error: BaseException) -> bool:
        return was_raised_in_build(error)


def launch_unless_ablated(
    session: Session, name: str, launch: Callable[[], Any], skip: Callable[[], Any]
) -> Any:
    """Reports one launch where no trace does. `skip` stands in for it when it is to be left out."""
    from kbharness.compat.dispatch import operator_modes_off

    session.has_launched = True
    if session.watcher is None or driver.is_capturing():
        return launch()
    with session.own_code(name), operator_modes_off():
        return skip() if session.watcher.knock_out else launch()
