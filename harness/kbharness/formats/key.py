"""The key: the fields that tell one candidate from every other."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from kbharness.errors import UserError, unknown

# Seeds and hashes of released runs derive from these names in this order, so never change it.
_ALWAYS_ENCODED = (
    *("task", "size", "platform", "language", "model"),
    *("prompt", "temperature", "top_p", "sample", "turn"),
)
PRECISIONS = ("fp32", "fp16", "bf16")
SHAPES = ("task", "varied")


@dataclass(frozen=True, kw_only=True, slots=True)
class Form:
    """The form in which a task is set. The defaults leave it as it is written."""

    precision: str = "fp32"
    shapes: str = "task"
    backward: bool = False

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise unknown("precision", str(self.precision), PRECISIONS)
        if self.shapes not in SHAPES:
            raise unknown("choice of shapes", str(self.shapes), SHAPES)
        if not isinstance(self.backward, bool):
            raise UserError(f"backward is true or false, not {self.backward!r}.")

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in FORM_FIELDS}

    def phrases(self) -> list[str]:
        """A few words on each field that is not at its default."""
        words = (self.precision, f"{self.shapes} shapes", "backward")
        pairs = zip(words, self.to_dict().values(), Form().to_dict().values(), strict=True)
        return [phrase for phrase, value, default in pairs if value != default]


FORM_FIELDS = tuple(item.name for item in fields(Form))


@dataclass(frozen=True, kw_only=True, slots=True)
class Group:
    """What a set of answers has in common: who wrote them, how, and where they are judged.

    A field that is added here reaches keys, manifests, stored records and reports.
    """

    model: str
    platform: str
    language: str
    size: str
    prompt: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    turn: int = 1
    precision: str = "fp32"
    shapes: str = "task"
    backward: bool = False

    @property
    def form(self) -> Form:
        return Form(precision=self.precision, shapes=self.shapes, backward=self.backward)


@dataclass(frozen=True, kw_only=True, slots=True)
class Key(Group):
    """Identifies one answer, and the form of the task that it is judged on."""

    task: str
    sample: int = 0

    @classmethod
    def of(cls, data: Mapping[str, Any]) -> Self:
        """The key of a flat record."""
        return cls(**{name: data[name] for name in KEY_FIELDS})

    def to_dict(self) -> dict[str, Any]:
        """The fields in the order in which records list them."""
        return {name: getattr(self, name) for name in KEY_FIELDS}

    def encode(self) -> str:
        """The text from which seeds and hashes are derived.

        A field that was added after format 1 appears only when it is not at its default, so adding
        one leaves the seeds of existing runs as they were.
        """
        later = [name for name, default in LATER_FIELDS.items() if getattr(self, name) != default]
        values = ((name, getattr(self, name)) for name in (*_ALWAYS_ENCODED, *later))
        return f"Key({', '.join(f'{name}={_literal(value)}' for name, value in values)})"


# The fields that format 1 lacks, with the values that its keys are taken to have.
LATER_FIELDS = {item.name: item.default for item in fields(Key) if item.name not in _ALWAYS_ENCODED}
KEY_FIELDS = (*_ALWAYS_ENCODED, *LATER_FIELDS)
KEY_TYPES: dict[str, Any] = {item.name: item.type for item in fields(Key)}
GROUP_FIELDS = tuple(name for name in KEY_FIELDS if name in {item.name for item in fields(Group)})


def _literal(value: object) -> str:
    # A member of a string enumeration is encoded as its text, like the same key read from JSON.
    return repr(str(value) if isinstance(value, str) else value)
