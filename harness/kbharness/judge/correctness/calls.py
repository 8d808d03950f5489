"""Makes the strict protocol's calls in the candidate's process, and checks each one."""

import torch

from kbharness.common.nested import tensors
from kbharness.formats.messages.candidate import Watched
from kbharness.formats.record import Status
from kbharness.formats.verdict import Verdict
from kbharness.judge.correctness.checker import Checker, Comparison
from kbharness.judge.correctness.compare import paired, same_bits, structure_fault
from kbharness.judge.correctness.stochastic import (
    COMPARED_RUNS,
    POOL_RUNS,
    Distribution,
    with_pairs,
)
from kbharness.judge.correctness.tally import Tally
from kbharness.judge.inputs.plan import Call
from kbharness.judge.inputs.variation import TASK_INPUTS
from kbharness.judge.link.exchange import Exchange, Returned
from kbharness.judge.reference import Reference, Result
from kbharness.platforms import Device


class WrongValues(Verdict):
    """An output has the right structure but the wrong numbers, as other weights would give."""


class CheckedCalls:
    """Every call made through this is compared with the reference. A wrong one raises Verdict."""

    def __init__(
        self,
        exchange: Exchange,
        reference: Reference,
        device: Device,
        operand_loss: float,
        flush: bool,
    ) -> None:
        self.tally = Tally()
        self._exchange = exchange
        self._reference = reference
        self._flush = flush
        # The parts of the output that the answer draws with random numbers of its own, each with
        # the relative error that rounding explained when it was last seen.
        self.resampled: dict[str, float] = {}
        # Whether a call was refused on an output that rounding decides.
        self.is_undecidable = False
        self._checker = Checker(reference, device, operand_loss, exchange.release_cached_memory)

    def time(self, call: Call) -> float:
        """Returns the seconds that the call took."""
        returned, seconds = self._call(call)
        comparison = self._require_right(call, returned, watched=False)
        milder = call.milder() if comparison.overflows else None
        return self.time(milder) if milder else seconds

    def watch(self, call: Call, ablate: bool = False, closely: bool = True) -> Watched:
        """Returns what the answer's own kernels did during the call."""
        self._reserve(call)
        returned, report = self._exchange.watch(
            call.inputs, call.seed, self._flush, ablate, closely
        )
        self._require_right(call, returned, watched=True, counts=not ablate)
        return report

    def attempt(self, call: Call) -> tuple[bool, float]:
        """A call that does not count towards the verdict: whether it was right, and its seconds."""
        returned, seconds = self._call(call)
        return not self._compare(call, returned).fault, seconds

    def check_distribution(self, call: Call, repeats: int) -> None:
        """Call it several times on one input, and compare its random outputs with the task's."""
        inputs = call.inputs
        self.time(call)

        def parts(result: Result) -> dict[tuple[str, ...], torch.Tensor]:
            found = paired(result.parts(), result.parts())
            return with_pairs({path: part for path, _, part in found if path in self.resampled})

        expected = self._reference.repeat(inputs, call.seed)
        tests = {
            paths: Distribution(part, max(map(self.resampled.__getitem__, paths)), call.seed)
            for paths, part in parts(expected).items()
        }
        samples: dict[tuple[str, ...], list[torch.Tensor]] = {paths: [] for paths in tests}
        for run in range(repeats + POOL_RUNS + COMPARED_RUNS):
            # Far from the seeds of the runs that single calls are compared with.
            seed = call.seed + 1000 + run
            if run < repeats:
                returned, _ = self._exchange.call(inputs, seed, self._flush)
                if fault := structure_fault(returned.output, expected.output, "output"):
                    raise Verdict(Status.WRONG_OUTPUT, f"{fault} (on repeated inputs).")
                result = Result.of(returned.output, returned.inputs, self._reference.written)
            else:
                result = self._reference.repeat(inputs, seed)
            for paths, part in parts(result).items():
                samples[paths].append(tests[paths].sample(part))
        for paths, test in tests.items():
            if fault := test.fault(samples[paths][:repeats], samples[paths][repeats:]):
                if len(paths) > 1:
                    fault = f"does not share its random numbers with {paths[1]} as the task's does"
                where = f"{repeats} calls on the same {call.kind} inputs"
                raise Verdict(Status.WRONG_OUTPUT, f"The random {paths[0]} {fault} ({where}).")

    def _reserve(self, call: Call) -> None:
        assert call.baseline is not None
        self._exchange.reserve("outputs", call.baseline.output)

    def _call(self, call: Call) -> tuple[Returned, float]:
        self._reserve(call)
        return self._exchange.call(call.inputs, call.seed, self._flush)

    def _compare(self, call: Call, returned: Returned) -> Comparison:
        actual = Result.of(returned.output, returned.inputs, self._reference.written)
        return self._checker.compare(actual, call)

    def _require_right(
        self, call: Call, returned: Returned, watched: bool, counts: bool = True
    ) -> Comparison:
        comparison = self._compare(call, returned)
        number = self.tally.count(call.kind)
        is_task_draw = call.kind == TASK_INPUTS.name and not watched
        # The errors are those of the task's draws, and of any call that gives the verdict.
        if (comparison.fault and counts) or (is_task_draw and comparison.gaps):
            self.tally.note_errors(comparison.gaps, is_task_draw, comparison.limits)
        self.resampled |= comparison.resampled
        self._require_unchanged_inputs(call, returned)
        # The inputs can be a large part of the device's memory.
        call.inputs = []
        if comparison.fault:
            where = f"call {number}, on {call.kind} inputs"
            if watched:
                where += ", with uninitialised memory filled with NaN"
            if comparison.is_undecidable:
                self.is_undecidable = True
                where += "; rounding alone can change this output as much"
            kind = WrongValues if comparison.gaps else Verdict
            raise kind(Status.WRONG_OUTPUT, f"{comparison.fault} ({where}).")
        return comparison

    def _require_unchanged_inputs(self, call: Call, returned: Returned) -> None:
        pairs = zip(tensors(call.inputs), tensors(returned.inputs), strict=True)
        for position, (given, now) in enumerate(pairs):
            if position not in self._reference.writable and not same_bits(given, now):
                message = f"The candidate changed its input {position}; the task does not."
                raise Verdict(Status.RULE_BROKEN, message)
