import pytest

from kbharness.errors import UserError

WRONG = "wrong_output"


def test_a_run_given_twice_or_judged_twice_counts_once(make_run, rows):
    tasks = {"a": [2.0, WRONG], "b": [2.0]}
    run, again = make_run(tasks), make_run(tasks)

    assert rows(run, run, "--k", "2") == rows(run, again, "--k", "2") == rows(run, "--k", "2")


def test_runs_that_overlap_count_the_overlap_once(make_run, rows):
    (row,) = rows(make_run({"a": [2.0, WRONG]}), make_run({"a": [2.0, WRONG], "b": [2.0, 2.0]}))

    assert (row["tasks"], row["pass@1"], row["missing"], row["unjudged"]) == (2, 0.75, 0, 0)


def test_other_answers_add_samples(make_run, rows):
    one, other = make_run({"a": [2.0]}), make_run({"a": [WRONG]}, answers="other")

    (row,) = rows(one, other, "--k", "1,2")

    assert (row["pass@1"], row["pass@2"]) == (0.5, 1)


def test_one_run_judges_what_another_could_not(make_run, rows):
    (row,) = rows(make_run({"a": ["unjudged", "planned"]}), make_run({"a": [2.0, WRONG]}))

    assert (row["pass@1"], row["unjudged"]) == (0.5, 0)


@pytest.mark.parametrize(
    ("fields", "outcome", "settings", "shown"),
    [
        ({"prompt": "zero_shot"}, WRONG, {}, "zero_shot"),
        ({}, WRONG, {"protocol": "paper"}, "paper"),
        ({}, {"status": WRONG, "device": "A100"}, {}, "cuda (A100)"),
        ({}, {"status": WRONG, "emulated": True}, {}, "cuda (emulated)"),
    ],
)
def test_unlike_results_stay_apart(make_run, rows, cli, fields, outcome, settings, shown):
    runs = make_run({"a": [2.0]}), make_run((fields, {"a": [outcome]}), **settings)

    assert sorted(row["pass@1"] for row in rows(*runs)) == [0, 1]
    assert shown in cli("report", *runs).partition("\n\n")[0]


def test_two_versions_of_a_task_are_not_merged(make_run, rows):
    with pytest.raises(UserError, match="different versions of the task a"):
        rows(make_run({"a": [2.0]}), make_run({"a": [2.0]}, version="2"))


def test_a_half_written_last_line_is_unjudged(make_run, rows):
    run = make_run({"a": [2.0, WRONG]})
    records = run / "records.jsonl"
    records.write_bytes(records.read_bytes()[:-40])

    assert [(row["pass@1"], row["unjudged"]) for row in rows(run)] == [(1, 1)]


def test_repeated_lines_a_byte_order_mark_and_crlf_change_nothing(make_run, rows):
    run = make_run({"a": [2.0, {"status": WRONG, "message": "half a pair: \ud800"}]})
    before, records = rows(run), run / "records.jsonl"
    records.write_bytes(
        b"\xef\xbb\xbf" + (records.read_bytes() + b"\n").replace(b"\n", b"\r\n") * 2
    )

    assert rows(run) == before
    assert before[0]["pass@1"] == 0.5


@pytest.mark.parametrize("output", ["table", "csv", "markdown", "latex", "html"])
def test_a_run_without_records_has_no_scores(make_run, rows, cli, output):
    run = make_run({"a": ["planned"]})
    (run / "records.jsonl").unlink()

    assert [(row["pass@1"], row["unjudged"]) for row in rows(run)] == [(None, 1)]
    assert "unjudged" in cli("report", run, "--format", output).lower()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"schema": 2', '"schema": 3', "line 1, has format version 3"),
        ('"judge_revision": ', '"judge_revision": 9', "has a record from judge revision 9"),
        ('"passed"', '"great"', "line 1, is not a record"),
        ("{", "", "line 1, is not a record"),
        ('"task": "a"', '"task": "z"', "manifest does not list"),
    ],
)
def test_a_foreign_line_is_named(make_run, rows, old, new, message):
    run = make_run({"a": [2.0]})
    records = run / "records.jsonl"
    records.write_text(records.read_text().replace(old, new, 1))

    with pytest.raises(UserError, match=message):
        rows(run)
