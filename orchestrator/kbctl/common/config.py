"""sweep.yaml: a value for any flag of `kbctl sweep`, and sections for what flags cannot say."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from kbharness.common.files import MAX_TEXT_BYTES, read_text
from kbharness.errors import UserError, unknown

SECTIONS = ("scheduling", "docker", "endpoints")
# Counted with aliases expanded, since a few lines of them can stand for billions of values.
_MAX_VALUES = 20_000
_MAX_DEPTH = 50
_TEXT = "tag:yaml.org,2002:str"
_CONVERTED = [f"tag:yaml.org,2002:{kind}" for kind in ("int", "float", "bool", "timestamp")]

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class Config:
    """The contents of a sweep.yaml, and its path for error messages."""

    path: Path | None = None
    values: dict[str, Any] = field(default_factory=dict)

    def section(self, name: str) -> dict[str, Any]:
        return mapping(self.values.get(name), f"{self.path}: {name}")

    def entries(self, name: str, kind: type[Entry]) -> dict[str, Entry]:
        """A section that maps names to the fields of the dataclass `kind`."""
        return {
            key: parse(kind, value, f"{self.path}: {name}.{key}")
            for key, value in self.section(name).items()
        }


def load_config(path: Path, flags: Iterable[str]) -> Config:
    stated = mapping(read_yaml(path, as_flags=True), str(path))
    values = {key.replace("-", "_"): value for key, value in stated.items()}
    require_known(values, [*flags, *SECTIONS], str(path))
    return Config(path, values)


def read_yaml(path: Path, as_flags: bool = False) -> Any:
    """With `as_flags`, values outside SECTIONS stay as typed: YAML reads 2025_01 as 202501."""
    import yaml

    text = read_text(path)
    try:
        _check_length(yaml.parse(text, yaml.SafeLoader), path)
        loader = yaml.SafeLoader(text)
        if (root := loader.get_single_node()) is None:
            return None
        _check_nodes(root, path)
        if as_flags and isinstance(root, yaml.MappingNode):
            root.value = [
                (key, value if key.value in (*SECTIONS, "<<") else _as_text(value))
                for key, value in root.value
            ]
        return loader.construct_document(root)
    except (yaml.YAMLError, ValueError) as error:
        reason = str(error).replace('in "<unicode string>", ', "at ")
        raise UserError(f"{path} is not valid YAML: {reason}") from error
    except RecursionError:
        raise UserError(f"{path} is nested too deeply.") from None


def parse(kind: type[Entry], value: Any, where: str) -> Entry:
    """The dataclass `kind` from a mapping, with every key and type checked."""
    values = mapping(value, where)
    require_known(values, [item.name for item in fields(kind)], where)  # type: ignore[arg-type]
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        reason, _, place = str(error).partition(" - at `$")
        raise UserError(f"{where}{place.removesuffix('`')}: {reason}.") from error


def mapping(value: Any, where: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise UserError(f"{where} must hold keys and values, as in `key: value`.")
    return {str(key): item for key, item in (value or {}).items()}


def require_known(keys: Iterable[str], known: list[str], where: str) -> None:
    for key in keys:
        if key not in known:
            raise UserError(f"{where}: {unknown('key', key, known)}")


def _check_length(events: Iterable[Any], path: Path) -> None:
    """The parser is slow, so a file that is plainly too big is not read to its end."""
    from yaml import CollectionEndEvent, CollectionStartEvent, NodeEvent

    values = depth = 0
    for event in events:
        values += isinstance(event, NodeEvent)
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        if values > _MAX_VALUES:
            raise UserError(f"{path} holds over {_MAX_VALUES} values.")
        if depth > _MAX_DEPTH:
            raise UserError(f"{path} is nested too deeply.")


def _check_nodes(root: Any, path: Path) -> None:
    nodes, characters = [root], 0
    for node in nodes:
        if node.id == "sequence":
            nodes += node.value
        elif node.id == "mapping":
            _refuse_repeats([key for key, _ in node.value if key.id == "scalar"], path)
            nodes += [part for pair in node.value for part in pair]
        else:
            characters += len(node.value)
        if len(nodes) > _MAX_VALUES or characters > MAX_TEXT_BYTES:
            raise UserError(
                f"{path} holds over {_MAX_VALUES} values or 1 MB once aliases are expanded."
            )


def _refuse_repeats(keys: list[Any], path: Path) -> None:
    """YAML would keep the last without a word."""
    seen = set()
    for key in keys:
        if key.value in seen:
            raise UserError(f"{path}, line {key.start_mark.line + 1}: {key.value} is set twice.")
        seen.add(key.value)


def _as_text(node: Any) -> Any:
    """A copy, since a section may share the node through an alias."""
    node = copy(node)
    if node.id == "sequence":
        node.value = list(map(_as_text, node.value))
    elif node.tag in _CONVERTED:
        node.tag = _TEXT
    return node
