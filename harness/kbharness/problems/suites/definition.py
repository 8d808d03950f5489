"""The definitions and workloads that SOL-ExecBench and flashinfer-bench share."""

import keyword
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from kbharness.common.files import read_text
from kbharness.errors import UserError

Parsed = TypeVar("Parsed")
DType = Literal[
    "float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1",
    "float4_e2m1fn_x2", "int64", "int32", "int16", "int8", "uint8", "bool",
]  # fmt: skip


class Axis(msgspec.Struct):
    """A size: a constant, one that each workload gives, or an expression of other axes."""

    type: Literal["const", "var", "expr"]
    value: int | None = None
    expression: str | None = None

    def __post_init__(self) -> None:
        if self.type == "const" and self.value is None:
            raise ValueError("a const axis needs a value")
        if self.type == "expr" and not self.expression:
            raise ValueError("an expr axis needs an expression")


class Argument(msgspec.Struct):
    """An input or output. Without a shape it is a Python number."""

    shape: list[str | int] | None
    dtype: DType
    description: str | None = None

    @property
    def torch_dtype(self) -> str:
        return "torch.float4_e2m1fn_x2" if "float4" in self.dtype else f"torch.{self.dtype}"

    @property
    def size(self) -> str:
        """Its shape, as Python."""
        return f"[{', '.join(map(str, self.shape or ()))}]"


class Definition(msgspec.Struct):
    """A problem: its axes, its arguments, and source that defines `run`."""

    name: str
    axes: dict[str, Axis]
    inputs: dict[str, Argument]
    outputs: dict[str, Argument]
    reference: str
    description: str | None = None
    op_type: str | None = None
    custom_inputs_entrypoint: str | None = None

    def __post_init__(self) -> None:
        if not (self.name.strip() and self.name.isprintable()):
            raise ValueError(f"{self.name!r} cannot be a task's name")
        _require_names([*self.axes, *self.inputs])
        for name, argument in (self.inputs | self.outputs).items():
            for axis in map(str, argument.shape or ()):
                if axis not in self.axes and not axis.isdecimal():
                    raise ValueError(f"{name} has the unknown axis {axis}")

    @property
    def variable_axes(self) -> list[str]:
        return [name for name, axis in self.axes.items() if axis.type == "var"]


class Origin(msgspec.Struct):
    """Where a workload gets one input from."""

    type: Literal["random", "scalar", "safetensors", "custom"] = "random"
    value: bool | int | float | None = None
    path: str = ""
    tensor_key: str = ""

    def __post_init__(self) -> None:
        if self.type == "scalar" and self.value is None:
            raise ValueError("a scalar input needs a value")


class Bounds(msgspec.Struct):
    """A workload's tolerance, with SOL-ExecBench's defaults. As there, other keys are ignored."""

    max_atol: float = 1e-2
    max_rtol: float = 1e-2
    required_matched_ratio: float = 0.99
    max_error_cap: float | None = None


class Workload(msgspec.Struct):
    """The values of a problem's variable axes, and the origin of each input."""

    axes: dict[str, int]
    inputs: dict[str, Origin]
    tolerance: Bounds | None = None

    def __post_init__(self) -> None:
        _require_names(self.axes)


def read_definition(path: Path) -> Definition:
    return _parsed(read_text(path), Definition, f"{path} is not a valid definition")


def read_workloads(path: Path, definition: Definition) -> list[Workload]:
    workloads = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            complaint = f"{path}, line {number}, is not a valid workload"
            row = _parsed(line, dict[str, Any], complaint)
            # flashinfer-bench keeps each workload inside a trace.
            workload = _parsed(msgspec.json.encode(row.get("workload", row)), Workload, complaint)
            if missing := [name for name in definition.variable_axes if name not in workload.axes]:
                raise UserError(f"{complaint}: it gives no value to the axis {missing[0]}.")
            workloads.append(workload)
    if not workloads:
        raise UserError(f"{path} holds no workload.")
    return workloads


def _require_names(names: Iterable[str]) -> None:
    for name in names:
        if not name.isidentifier() or keyword.iskeyword(name):
            raise ValueError(f"{name!r} is not a name that Python allows")


def _parsed(text: str | bytes, kind: type[Parsed], complaint: str) -> Parsed:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{complaint}: {error}.") from None
