"""Recognises own work by its values, where memory cannot be inspected around each launch.

A value is known if it was given, or if torch made it from known ones. An output that is not known
may come from the candidate's kernels, and the judge confirms that by ablating them.
"""

from collections import defaultdict
from typing import Any

from kbharness.candidate.attribution import watch
from kbharness.candidate.attribution.fingerprint import Fingerprint
from kbharness.common.nested import flat
from kbharness.compat import dispatch
from kbharness.languages.base.hooks import poisoned


class KnownValues(watch.Watch):
    """Watches a call by comparing its output with the inputs and with what torch computed."""

    def __init__(self, subject: watch.Subject) -> None:
        super().__init__(subject)
        self.guessed = True
        self._results: dict[int, list[Fingerprint]] = defaultdict(list)
        for content in self._contents([subject.writable, subject.weights]):
            self._given[content.count].append(content)

    def enter_own(self, kernel: str = "") -> None:
        self.launches += 1

    def exit_own(self) -> None:
        pass

    def is_own_work(self, output: Any) -> bool:
        self.own_values = self.own_values or sum(part.numel() for part in watch.dense(output))
        if any(isinstance(leaf, int | float) for leaf in flat(output)):
            return True
        return any(
            not self._is_known(content)
            and not watch.moves_a_result(
                content,
                tensor.is_floating_point(),
                self._results[content.count],
                self._given[content.count],
            )
            for tensor in watch.dense(output)
            for content in self._contents(tensor)
        )

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        # A vendor's own operators are in a namespace named after its device.
        libraries = (*watch.LIBRARY_NAMESPACES, self._device.torch_device.type)
        if func.namespace not in libraries or name in watch.BOOKKEEPING:
            return func(*args, **kwargs)
        if name in watch.UNINITIALISED:
            return poisoned(func(*args, **kwargs))
        read = watch.read_by(name, args, kwargs)
        unknown = [
            item for item in self._contents(read) if not (item.is_blank or self._is_known(item))
        ]
        known = not self._note_numbers(args, kwargs) and not unknown
        # The first values that torch cannot account for stand for what own kernels wrote.
        self.own_values = self.own_values or sum(item.count for item in unknown)
        if known and not func.is_view and not self._device.hosted:
            self._note_pieces(name, watch.dense(read))
        result = func(*args, **kwargs)
        if not func.is_view and name not in watch.NOT_WORK | watch.SHAPED_LIKE:
            self.operators.add(f"{func.namespace}.{name}")
        for content in self._contents(result) if known else ():
            self._results[content.count].append(content)
        return result

    def _is_known(self, content: Fingerprint) -> bool:
        return any(map(content.copies, self._results[content.count] + self._given[content.count]))

    def _contents(self, value: Any) -> list[Fingerprint]:
        """Taken on the host, since not every device has float64."""
        with dispatch.operator_modes_off(), dispatch.function_overrides_off():
            tensors = watch.dense(value)
            return [Fingerprint.of(tensor.cpu(), self._device.chunk) for tensor in tensors]
