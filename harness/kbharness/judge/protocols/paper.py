"""The published rule: five draws, allclose, and the mean of 100 calls after 3."""

from kbharness.formats.record import Status, Timing
from kbharness.formats.verdict import Verdict
from kbharness.judge.correctness.compare import measure, paired, structure_fault, worst_element
from kbharness.judge.inputs.draws import OWN, Draws
from kbharness.judge.inputs.weights import SAME_SEED
from kbharness.judge.reference import Reference
from kbharness.judge.timing.pairs import Pairs
from kbharness.judge.trial import Trial, stage

FIRST_WEIGHTS = SAME_SEED
USES_TF32 = False

_DRAWS, _WARM_UP_CALLS, _TIMED_CALLS = 5, 3, 100


def judge(trial: Trial) -> Timing | None:
    findings, seeds, exchange, chunk = (
        trial.findings,
        trial.seeds,
        trial.exchange,
        trial.device.chunk,
    )
    with stage(findings, "reference"):
        reference = Reference(trial.task, trial.device, trial.weights_seed, on_host=True)
        draws = Draws(trial.task, trial.device)
        reference.study(draws.draw(OWN, seeds("study")))
    findings.draws = [OWN.name]
    times = Pairs()
    with stage(findings, "check"):
        for index in range(_DRAWS):
            inputs, seed = draws.draw(OWN, seeds("inputs", index)), seeds("call", index)
            expected = reference.call(inputs, seed, flush=False)[0].output
            exchange.reserve("outputs", expected)
            if not index:
                trial.load_task(reference)
                times.earlier = trial.hosted_baseline(inputs, flush=False)
                trial.load_candidate()
                trial.construct_candidate()
                trial.make_room()
            actual = exchange.call(inputs, seed, flush=False).output
            findings.checked_calls += 1
            if fault := structure_fault(actual, expected, "output"):
                trial.note_errors([])
                raise Verdict(Status.WRONG_OUTPUT, f"{fault}.")
            pairs = list(paired(actual, expected, "output"))
            gaps = [measure(got, wanted, chunk) for _, got, wanted in pairs]
            trial.note_errors(gaps)
            for (path, got, wanted), gap in zip(pairs, gaps, strict=True):
                if gap.nonfinite or gap.allclose > trial.settings.tolerance:
                    worst = worst_element(got, wanted, chunk, trial.settings.tolerance)
                    raise Verdict(Status.WRONG_OUTPUT, f"{path}{worst} (draw {index + 1}).")
    if findings.emulated:
        return None
    with stage(findings, "time"), trial.quiet.timing():
        for index in range(_WARM_UP_CALLS + _TIMED_CALLS):
            baseline = 0.0 if times.earlier else reference.call(inputs, seed, flush=False)[1]
            candidate = exchange.call(inputs, seed, flush=False).seconds
            if index >= _WARM_UP_CALLS:
                times.add(baseline, candidate)
    exchange.ask("inspect")
    return times.means()
