"""Mutants as plain data: answers that are derived from a task by rule, to test the judge."""

from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    """The rules by which a mutant is made. docs/tasks.md describes each."""

    IGNORE_INPUT = "ignore_input"
    IGNORE_WEIGHT = "ignore_weight"
    SKIP_OPERATOR = "skip_operator"
    PARTIAL_REDUCTION = "partial_reduction"
    DROP_EARLY_STEPS = "drop_early_steps"
    OUTPUT_TAIL = "output_tail"
    OUTPUT_TILE = "output_tile"
    OUTPUT_SCALE = "output_scale"
    INNER_TAIL = "inner_tail"
    INNER_TILE = "inner_tile"
    INNER_SCALE = "inner_scale"
    REPLAY = "replay"
    WRONG_GRADIENT = "wrong_gradient"
    RAGGED_EDGE = "ragged_edge"
    FLOAT64 = "float64"
    SUMMATION_ORDER = "summation_order"
    TF32 = "tf32"
    RENAMED_WEIGHTS = "renamed_weights"
    TRANSPOSED_WEIGHTS = "transposed_weights"

    @property
    def is_right(self) -> bool:
        return self in _RIGHT

    @property
    def bound(self) -> int:
        """The most mutants of this kind that one task gets, unless the user says otherwise."""
        return _BOUNDS.get(self, 1)


_RIGHT = (
    *(Kind.FLOAT64, Kind.SUMMATION_ORDER, Kind.TF32),
    *(Kind.RENAMED_WEIGHTS, Kind.TRANSPOSED_WEIGHTS),
)
_BOUNDS = {
    Kind.IGNORE_INPUT: 4,
    Kind.IGNORE_WEIGHT: 2,
    Kind.SKIP_OPERATOR: 2,
    Kind.PARTIAL_REDUCTION: 2,
    Kind.DROP_EARLY_STEPS: 2,
    Kind.WRONG_GRADIENT: 3,
    Kind.RAGGED_EDGE: 2,
}


@dataclass(frozen=True)
class Site:
    """One operator call in a forward pass, as the third `addmm` that `linear` runs.

    Counting within a function keeps the number the same when another function is broken into
    different operators, as attention is in float64 on a GPU.
    """

    function: str
    # Empty for the call of the function as a whole.
    operator: str
    number: int

    def __str__(self) -> str:
        is_plain = self.operator in ("", self.function)
        name = self.function if is_plain else f"{self.operator} in {self.function}"
        return f"{name} #{self.number}"


@dataclass(frozen=True, kw_only=True)
class Mutant:
    """A kind of change and its place. Each kind uses only the fields that it needs."""

    kind: Kind
    # The place in words.
    place: str
    site: Site | None = None
    # The position of an input, an output or a result, and the name of a weight.
    index: int = 0
    weight: str = ""
    axis: int = 0
    # Which of the kind's forms this is.
    form: str = ""
    # A weight's stand-in, a share of the steps, the number of a call, the seed of a tile, or the
    # usual length of an axis.
    value: float = 0.0
    # The types of the task's outputs, to which a float64 answer rounds its own.
    dtypes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Survey:
    """Asks for a task's mutants in place of a verdict."""

    seed: int = 0
    # Replaces the bound of every kind.
    per_kind: int | None = None


@dataclass(frozen=True)
class Surveyed:
    """A chosen mutant. For a wrong one, whether float64 shows it equal to the task, and how."""

    mutant: Mutant
    equal: bool = False
    evidence: str = ""
