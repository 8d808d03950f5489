"""Options that commands take as a group, and help that lists options under headings."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any

from typer.core import TyperCommand


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """A parameter whose type is a dataclass stands for an option for each of its fields."""
    signature = inspect.signature(command)
    given = signature.parameters.values()
    groups: dict[str, Any] = {
        one.name: one.annotation for one in given if is_dataclass(one.annotation)
    }
    parameters = [
        each.replace(kind=each.KEYWORD_ONLY)
        for one in given
        for each in (
            inspect.signature(one.annotation).parameters.values() if one.name in groups else [one]
        )
    ]

    @wraps(command)
    def call(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {one.name: one.annotation for one in parameters}
    return call


def grouped(headings: dict[str, str]) -> type[TyperCommand]:
    """A command class. `headings` has a heading for each parameter that begins a group."""

    class Grouped(TyperCommand):
        def format_options(self, ctx: Any, formatter: Any) -> None:
            groups: dict[str, list[tuple[str, str]]] = {}
            heading = "Options"
            for option in self.get_params(ctx):
                heading = headings.get(option.name or "", heading)
                if record := option.get_help_record(ctx):
                    groups.setdefault(heading, []).append(record)
            for heading, records in groups.items():
                with formatter.section(heading):
                    formatter.write_dl(records)

    return Grouped
