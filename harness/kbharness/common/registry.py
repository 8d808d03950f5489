"""Finds platforms, languages and the like by name, so that no core code names one."""

import sys
from collections.abc import Callable, Iterator
from typing import Generic, Protocol, TypeVar

from kbharness.errors import UserError, unknown


class Named(Protocol):
    """Anything that a registry can hold."""

    name: str


T = TypeVar("T", bound=Named)
Factory = TypeVar("Factory", bound=Callable[[], Named])


class Registry(Generic[T]):
    """The one instance of each built-in or plug-in class of a kind, looked up by its name."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._entries: dict[str, T] = {}
        self._has_plugins = False
        # Why a plug-in could not be loaded, by its name.
        self._faults: dict[str, str] = {}

    def register(self, factory: Factory) -> Factory:
        """Class decorator: makes the one instance and files it under its `name`."""
        entry = factory()
        self._entries[entry.name] = entry  # type: ignore[assignment]
        return factory

    def __getitem__(self, name: str) -> T:
        if name in self:
            return self._entries[name]
        if name in self._faults:
            raise UserError(self._faults[name])
        raise unknown(self._kind, name, self._entries)

    def __contains__(self, name: str) -> bool:
        if name not in self._entries:
            self._load_plugins()
        return name in self._entries

    def __iter__(self) -> Iterator[T]:
        self._load_plugins()
        return iter(self._entries.values())

    def _load_plugins(self) -> None:
        """Add the classes that installed packages name in the group kbctl.<kind>s."""
        if self._has_plugins:
            return
        self._has_plugins = True
        from importlib.metadata import entry_points

        for point in entry_points(group=f"kbctl.{self._kind}s"):
            try:
                entry = point.load()()
                if self._entries.setdefault(entry.name, entry) is not entry:
                    raise ValueError(f"the name {entry.name} is taken")
            except Exception as error:
                # Whoever does not use it can carry on.
                self._faults[point.name] = (
                    f"Cannot load the {self._kind} plug-in {point.value}: {error}. "
                    "Repair or uninstall its package."
                )
                print(f"Warning: {self._faults[point.name]}", file=sys.stderr)
