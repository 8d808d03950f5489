import json

import pytest
from pytest import approx

from kbharness.errors import UserError

WRONG = "wrong_output"


@pytest.fixture
def compare(cli):
    return lambda *arguments: json.loads(cli("compare", *arguments, "--format", "json"))


def test_the_difference_and_the_tasks_that_flipped(make_run, compare, cli):
    before = {"x/a": [WRONG], "x/b": [WRONG], "y/c": [2.0], "y/d": [2.0], "y/e": ["unjudged"]}
    after = {"x/a": [2.0], "x/b": [2.0], "y/c": [WRONG], "y/d": [2.0], "y/e": [2.0]}
    runs = make_run(({"prompt": "add"}, before)), make_run(({"prompt": "selected"}, after))

    (row,) = compare(*runs)

    assert (row["tasks"], row["unpaired"], row["difference"]) == (4, 1, 0.25)
    assert (row["gained"], row["lost"]) == (["a", "b"], ["c"])
    assert [row["difference"] for row in compare(*runs, "--by", "category")] == [1, -0.5]
    assert "Only B solves: a, b." in cli("compare", *runs)
    assert ",a b,c" in cli("compare", *runs, "--format", "csv")


def test_pairing_finds_a_small_gain_that_separate_intervals_would_hide(make_run, compare):
    def solving(count):
        return make_run({f"t{at}": [2.0 if at < count else WRONG] for at in range(200)})

    (row,) = compare(solving(100), solving(110))

    assert row["score_a_high"] > row["score_b_low"]
    assert 0 < row["difference_low"] < row["difference"] == approx(0.05)


def test_each_model_meets_itself(make_run, compare):
    def run(prompt, outcomes):
        return make_run(
            *(({"model": model, "prompt": prompt}, {"a": [it]}) for model, it in outcomes.items())
        )

    found = compare(run("p", {"m": 2.0, "n": WRONG}), run("q", {"m": WRONG, "n": 2.0}))

    assert [(row["a"], row["b"], row["difference"]) for row in found] == [
        ("m, prompt p", "m, prompt q", -1),
        ("n, prompt p", "n, prompt q", 1),
    ]


def test_two_models_of_one_run(make_run, compare):
    run = make_run({"a": [0.5]}, ({"model": "n"}, {"a": [2.0]}))

    (row,) = compare(run, run, "--a", "model=m", "--b", "model=n", "--metric", "speedup")

    assert row["gained"] == ["a"]
    with pytest.raises(UserError, match="Unknown model 'o'"):
        compare(run, run, "--a", "model=o")


def test_different_sources_do_not_pair(make_run, compare):
    with pytest.raises(UserError, match="no scored task in common"):
        compare(make_run({"a": [2.0]}), make_run({"a": [2.0]}, version="2"))
