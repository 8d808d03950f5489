"""What it costs a short call to be made in the candidate's process rather than the judge's.

A switch of process comes just before each such call, and adds tens of microseconds. So the
reference stands in for the candidate first, and goes through the very same motions.
"""

import time
from dataclasses import replace

from kbharness.judge.correctness.checker import Checker
from kbharness.judge.inputs.draws import OWN, Draws
from kbharness.judge.inputs.plan import Schedule
from kbharness.judge.reference import Reference, Result
from kbharness.judge.timing.pairs import median_interval
from kbharness.judge.trial import Trial
from kbharness.platforms import Device
from kbharness.problems import probe_task

_SECONDS = 0.35
_FEWEST_CALLS, _MOST_CALLS = 5, 40
# As a share of the call's time.
_PRECISE = 0.01
_LONGEST_CALL_SECONDS = 0.02
# A call that moves this much waits on memory, not on the host.
_MOST_BYTES = 4 * 2**30
# Beyond both, tasks differ in their handicaps by less than the noise of measuring one.
_SHORT_SECONDS, _SHORT_SECONDS_PER_OPERATOR = 1e-3, 50e-6
# It rises with the machine's load, so a reading does not keep.
_TYPICAL_FOR_SECONDS = 5.0

# For each device, when the probe task's was last measured, and the readings.
_typical: dict[Device, tuple[float, list[float]]] = {}


def handicaps(trial: Trial, reference: Reference, draws: Draws, seconds: float) -> list[float]:
    """Some readings of the handicap of a call this long. Empty if it is too small to matter."""
    if seconds > _LONGEST_CALL_SECONDS or reference.cost.bytes > _MOST_BYTES:
        return []
    if seconds < max(_SHORT_SECONDS, _SHORT_SECONDS_PER_OPERATOR * reference.operator_calls):
        return _measure(trial, reference, draws)
    device, now = trial.device, time.monotonic()
    if device not in _typical or now > _typical[device][0] + _TYPICAL_FOR_SECONDS:
        probe = Reference(probe_task, device, trial.weights_seed, trial.weights.on_host)
        probe_draws = Draws(probe_task, device)
        probe.study(probe_draws.draw(OWN, 0))
        _typical[device] = now, _measure(trial, probe, probe_draws, probe=True)
    return _typical[device][1]


def _measure(trial: Trial, reference: Reference, draws: Draws, probe: bool = False) -> list[float]:
    """For some pairs of calls, how many seconds longer the stand-in took."""
    exchange, differences = trial.exchange, list[float]()
    seeds = replace(trial.seeds, secret=f"{trial.seeds.secret}/handicap")
    schedule = Schedule(reference, draws, seeds, trial.device, flush=True)
    checker = Checker(reference, trial.device, trial.operand_loss, exchange.release_cached_memory)
    with reference.aside():
        reference.rewind()
        on_host = trial.weights.on_host
        exchange.ask("impersonate", seed=trial.weights_seed, on_host=on_host, probe=probe)
        call = schedule.first()
        assert call.baseline is not None
        exchange.reserve("outputs", call.baseline.output)
        exchange.call(call.inputs, call.seed, flush=True)
        exchange.may_warm_up = not reference.has_memory
        with trial.quiet.timing():
            deadline = time.monotonic() + _SECONDS
            while len(differences) < (
                _MOST_CALLS if time.monotonic() < deadline else _FEWEST_CALLS
            ):
                call = schedule.timed()
                answer = exchange.call(call.inputs, call.seed, flush=True)
                checker.compare(Result.of(answer.output, answer.inputs, reference.written), call)
                differences.append(answer.seconds - call.baseline_seconds)
                call.inputs = []
                low, high = median_interval(differences)
                if len(differences) > 2 and high - low < _PRECISE * answer.seconds:
                    break
    exchange.may_warm_up = False
    return differences
