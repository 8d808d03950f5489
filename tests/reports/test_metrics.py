import itertools
import random
from statistics import mean

import pytest
from pytest import approx
from support import ROOT

from kbctl.reports.metrics import at_least_one
from kbharness.errors import UserError

WRONG, BROKEN = "wrong_output", "build_failed"


def enumerated(qualifies, k):
    return mean(any(chosen) for chosen in itertools.combinations(qualifies, k))


def test_the_estimator_equals_enumeration():
    for samples in range(1, 10):
        for qualifying, k in itertools.product(range(samples + 1), range(1, samples + 1)):
            qualifies = [at < qualifying for at in range(samples)]
            assert at_least_one(samples, qualifying, k) == approx(enumerated(qualifies, k))


def test_a_whole_report_equals_enumeration(make_run, rows):
    chance = random.Random(1)
    kinds = [WRONG, BROKEN, "no_code", "no_kernel", "timed_out", 0.5, 1.0, 1.5, 3.0]
    tasks = {f"t{at}": chance.choices(kinds, k=chance.choice([4, 5, 5])) for at in range(30)}
    rules = {
        "compilation": lambda outcome: outcome not in (BROKEN, "no_code"),
        "pass": lambda outcome: isinstance(outcome, float),
        "speedup_1": lambda outcome: isinstance(outcome, float) and outcome > 1,
        "speedup_1.5": lambda outcome: outcome == 3.0,
    }

    (row,) = rows(make_run(tasks), "--k", "1,3,5", "--alpha", "1,1.5")

    for (metric, rule), k in itertools.product(rules.items(), (1, 3, 5)):
        padded = ([*map(rule, outcomes), False][:5] for outcomes in tasks.values())
        assert row[f"{metric}@{k}"] == approx(mean(enumerated(each, k) for each in padded))


def test_an_answer_is_faster_only_if_its_whole_interval_is(make_run, rows):
    unsure, sure = ({"speedup": 1.05, "speedup_low": low} for low in (0.98, 1.02))

    (row,) = rows(make_run({"a": [unsure], "b": [sure]}))

    assert (row["speedup_1@1"], row["geomean_speedup"]) == (0.5, approx(1.05))


def test_missing_answers_fail_and_unjudged_ones_are_excluded(make_run, rows):
    run = make_run({"a": [2.0], "b": [], "c": [2.0, "unjudged"], "d": ["planned", "planned"]})

    (row,) = rows(run, "--k", "1,2")

    assert (row["tasks"], row["missing"], row["unjudged"]) == (4, 3, 3)
    assert (row["pass@1"], row["excluded@1"]) == (approx(1.5 / 3), 1)
    assert (row["pass@2"], row["excluded@2"]) == (approx(1 / 2), 2)


def test_a_k_above_the_samples_is_refused(make_run, rows):
    with pytest.raises(UserError, match="more than the 2 samples"):
        rows(make_run({"a": [2.0, WRONG]}), "--k", "3")


def test_the_geometric_mean_weighs_tasks_alike(make_run, rows):
    (row,) = rows(make_run({"a": [4.0, 16.0], "b": [0.5, WRONG], "c": [WRONG, WRONG]}))

    assert (row["geomean_speedup"], row["timed_tasks"]) == (approx(2), 2)


def test_the_interval_matches_the_binomial_one(make_run, rows):
    (row,) = rows(make_run({f"t{at}": [2.0 if at < 120 else WRONG] for at in range(400)}))

    margin = 1.96 * (0.3 * 0.7 / 400) ** 0.5
    assert (row["pass@1_low"], row["pass@1_high"]) == approx(
        (0.3 - margin, 0.3 + margin), abs=0.006
    )


def test_degenerate_tasks_leave_strict_scores_only(make_run, rows, cli):
    tasks = {"a": [WRONG], "constant": [2.0]}
    strict = make_run(tasks, degenerate=["constant"])

    assert [(row["tasks"], row["pass@1"]) for row in rows(strict)] == [(1, 0)]
    assert "ignores their input: constant" in cli("report", strict)
    assert rows(make_run(tasks, degenerate=["constant"], protocol="paper"))[0]["pass@1"] == 0.5


def test_a_task_found_degenerate_while_judging_leaves_every_models_scores(make_run, rows, cli):
    found = {"a": [WRONG], "constant": [{"speedup": 11.0, "degenerate": True}]}
    run = make_run(found, ({"model": "other"}, {"a": [2.0], "constant": ["build_failed"]}))

    scores = {row["model"]: (row["tasks"], row["pass@1"]) for row in rows(run)}
    assert scores == {"m": (1, 0), "other": (1, 1)}
    assert "ignores their input: constant" in cli("report", run)


def test_the_published_rule_stands_beside_the_strict_one(make_run, rows, cli):
    run = make_run(
        {
            "a": [2.0],
            "b": [{"status": "no_kernel", "allclose_tolerance": 0.0}],
            "c": [{"status": WRONG, "allclose_tolerance": 0.005}],
            "d": [WRONG],
        }
    )

    assert [(row["pass@1"], row["published_pass@1"]) for row in rows(run)] == [(0.25, 0.75)]
    assert rows(run, "--tolerance", "1e-4")[0]["published_pass@1"] == 0.5
    assert "1 with no kernel of their own" in cli("report", run)


def test_a_minimum_share_of_own_time(make_run, rows):
    run = make_run({"a": [{"speedup": 2.0, "own_time_share": share} for share in (0.1, 0.9)]})

    (row,) = rows(run, "--min-own-share", "0.5")

    assert (row["compilation@1"], row["pass@1"], row["speedup_1@1"]) == (1, 0.5, 0.5)


def test_what_was_not_run_or_timed_has_no_such_score(make_run, rows):
    (built,) = rows(make_run({"a": ["built", BROKEN]}, build_only=True))
    (emulated,) = rows(make_run({"a": [{"emulated": True}, "no_code"]}))

    assert (built["compilation@1"], built["pass@1"], built["speedup_1@1"]) == (0.5, None, None)
    assert (emulated["emulated"], emulated["pass@1"], emulated["speedup_1@1"]) == (True, 0.5, None)


def test_the_compiled_baseline_and_the_roofline(make_run, rows, cli):
    found = {"speedup_over_compiled": 0.5, "roofline_share": 1.2, "below_roofline": True}
    run = make_run({"a": [{"speedup": 2.0, **found}]}, baseline="compile")

    (row,) = rows(run)

    assert (row["speedup_1@1"], row["speedup_over_compiled_1@1"]) == (1, 0)
    assert row["geomean_over_compiled"] == approx(0.5)
    assert "below the device's physical limit" in cli("report", run)


def test_grouping_by_category_and_level(make_run, rows):
    run = make_run({"level1/a": [2.0], "level1/b": [WRONG], "level2/c": [2.0]})

    assert [(row["level"], row["pass@1"]) for row in rows(run, "--by", "level")] == [
        (1, 0.5),
        (2, 1),
    ]
    assert [row["tasks"] for row in rows(run, "--by", "category")] == [2, 1]
    with pytest.raises(UserError, match="Did you mean category"):
        rows(run, "--by", "categroy")


def test_turns_count_the_best_so_far_and_the_first_is_the_default(make_run, rows):
    run = make_run(
        {"a": [WRONG], "b": [4.0], "c": [WRONG]},
        ({"turn": 2}, {"a": [0.25], "b": [BROKEN], "c": [WRONG]}),
    )

    assert [row["pass@1"] for row in rows(run)] == approx([1 / 3])
    assert [row["pass@1"] for row in rows(run, "--by", "turn")] == approx([1 / 3, 2 / 3])
    assert [row["geomean_speedup"] for row in rows(run, "--by", "turn")] == approx([4, 1])


def test_a_run_without_a_first_turn_is_reported_by_turn(make_run, rows):
    run = make_run(({"turn": 2}, {"a": [2.0]}))

    with pytest.raises(UserError, match="--by turn"):
        rows(run)
    assert [row["pass@1"] for row in rows(run, "--by", "turn")] == [1]


def test_fast_p_is_kernelbenchs_for_each_level(make_run, rows, cli):
    loose = {"speedup": 3.0, "allclose_tolerance": 1e-3}
    level = {"level1/1_a": [2.0], "level1/2_b": [0.5], "level1/3_c": [loose], "level1/4_d": []}
    run = make_run(level | {"level1/5_e": [2.0], "level2/1_f": [WRONG]}, degenerate=["5_e"])
    half = make_run(({"precision": "fp16"}, level))

    first, second = rows(run, "--by", "level")

    assert (first["fast_0"], first["fast_1"], first["answered"]) == (0.6, 0.4, 4)
    assert (first["published_pass@1"], second["fast_0"]) == (0.5, 0)
    assert rows(half)[0]["fast_1"] == 0.5
    assert all(text in cli("report", run) for text in ("Level", "4 of 5", "5 of 6 tasks answered"))
    assert "fast_1" not in rows(make_run({"a": [2.0]}))[0]


def test_the_folders_of_one_model_are_reported_as_one(make_run, rows):
    run = make_run(
        ({"model": "m_l1"}, {"level1/a": [2.0]}), ({"model": "m_l2"}, {"level2/b": [WRONG]})
    )

    (row,) = rows(run, "--merge", "m=m_l*")

    assert (row["model"], row["tasks"], row["pass@1"], row["missing"]) == ("m", 2, 0.5, 0)
    with pytest.raises(UserError, match="Unknown model"):
        rows(run, "--merge", "m=n*")


@pytest.mark.parametrize(("protocol", "share"), [("strict", 0.5), ("paper", 1)])
def test_under_strict_the_whole_interval_must_be_faster(make_run, rows, protocol, share):
    run = make_run({"clearly": [1.5], "barely": [1.05]}, protocol=protocol)
    records = run / "records.jsonl"
    records.write_text(records.read_text().replace('"speedup_low": 1.05', '"speedup_low": 0.95'))

    assert rows(run)[0]["speedup_1@1"] == share


def test_a_run_of_format_1_keeps_its_speedup_score(rows):
    # This lies inside the interval of mse_loss, and below its speedup of 2.79.
    scores = rows(ROOT / "tests/data/run-v1", "--alpha", "2.7", "--by", "task")

    (row,) = (one for one in scores if (one["model"], one["task"]) == ("careful", "mse_loss"))
    assert row["speedup_2.7@1"] == 1
