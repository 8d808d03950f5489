"""Inputs that a model changes by assignment, as in `state["m"] = m` or `weight.data = new`.

A write to a tensor shows in the shared buffer. These changes do not, so such an input is returned
beside the output and compared like it.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from kbharness.common.nested import plain
from kbharness.sandbox.arguments import PickledInputs, UnfitInput
from kbharness.sandbox.packing import unfit_part


@contextmanager
def finding_changes(inputs: list[Any]) -> Iterator[list[int]]:
    """Gives a list, which afterwards holds the positions of the inputs that were changed."""
    # These keep the tensors alive, so that no other can take the identity of one.
    pickles = [PickledInputs([one]) for one in inputs]
    stamps, changed = [one.stamp() for one in pickles], list[int]()
    yield changed
    changed += [at for at, one in enumerate(inputs) if PickledInputs([one]).stamp() != stamps[at]]
    if part := unfit_part(plain([inputs[at] for at in changed])):
        raise UnfitInput(f"It changes an input that holds {part}, which cannot be compared.")


def with_changed(output: Any, inputs: list[Any], positions: Collection[int]) -> Any:
    if not positions:
        return output
    changed = {f"input {at}": plain(one) for at, one in enumerate(inputs) if at in positions}
    return {"returned": output, **changed}
