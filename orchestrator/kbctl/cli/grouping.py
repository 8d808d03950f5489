"""Help that lists a command's options under headings."""

from typing import Any

from typer.core import TyperCommand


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
