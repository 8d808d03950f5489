"""What endpoints send back, and what they refuse."""

import itertools
import json
import time
from unittest.mock import Mock

import pytest
from doubles.model_server import Reply, event, fails, says, streams
from support import eventually

from kbctl.generation.prompts.strategies import Prompter, find_strategy
from kbctl.generation.reply import read_reply
from kbctl.generation.turns import Turns
from kbharness.errors import UserError
from kbharness.formats.key import Key

DONE = "data: [DONE]\n\n"
USAGE = {"prompt_tokens": 1000, "completion_tokens": 200, "cost": 0.5}


@pytest.fixture(autouse=True)
def no_back_off(monkeypatch):
    monkeypatch.setattr("kbctl.generation.client.time", Mock(time=time.time))


def saved(out):
    folder = out / "m/cpp/relu"
    return (folder / "0.txt").read_text(), json.loads((folder / "0.json").read_text())


def whole_stream(usage=USAGE):
    return [
        ": waiting\r\n\r\n",
        event(reasoning_content="Let me "),
        event(reasoning="think."),
        event("an \ud83d"),
        event("\ude00 answer", "stop"),
        f"data:{json.dumps({'choices': [], 'usage': usage})}\n\n",
        DONE,
    ]


def configured(tmp_path, entry):
    (tmp_path / "sweep.yaml").write_text(f"endpoints: {{m: {entry}}}")
    return "--config", tmp_path / "sweep.yaml"


def test_a_model_that_only_streams(generate, server, out):
    server.answer = lambda request: streams(*whole_stream()) if request["stream"] else fails(400)

    assert "for $0.50" in generate().stderr

    text, details = saved(out)
    assert (text, details["reasoning"]) == ("an 😀 answer", "Let me think.")
    assert (details["usage"], details["cost_usd"]) == (USAGE, 0.5)
    assert server.requests[0]["stream_options"] == {"include_usage": True}


def test_a_stream_reads_alike_however_it_is_split():
    data = "".join(whole_stream()).encode()

    assert read_reply(data[at : at + 1] for at in range(len(data))) == read_reply([data])


def test_stated_prices_give_the_cost(generate, server, out, tmp_path):
    usage = USAGE | {"total_tokens": 1500, "prompt_tokens_details": {"cached_tokens": 400}}
    server.answer = lambda request: streams(*whole_stream(usage))

    generate(*configured(tmp_path, "{prices: {input: 2, cached_input: 1, output: 10}}"))

    assert saved(out)[1]["cost_usd"] == pytest.approx((600 * 2 + 400 + 500 * 10) / 1e6)


def dropped(*pieces):
    yield from pieces
    raise ConnectionError


CUT_SHORT = {
    **{
        reason: lambda reason=reason: says("half", reason)
        for reason in ("abort", "insufficient_system_resource", "token_rate_limit", "unheard_of")
    },
    "aborted stream": lambda: streams(event("half", "aborted"), event("", "stop"), DONE),
    "stream that ends": lambda: streams(event("half")),
    "stream that is closed for it": lambda: streams(event("half"), DONE),
    "half an event": lambda: streams(event("half"), event("more", "stop")[:-9]),
    "error event": lambda: streams(event("half"), 'data: {"error": {"code": 502}}\n\n', DONE),
    "dropped connection": lambda: Reply(dropped(event("half"))),
}


@pytest.mark.parametrize("form", CUT_SHORT)
def test_a_reply_that_was_cut_short_is_never_saved(generate, server, out, form):
    server.answer = lambda request: CUT_SHORT[form]()

    assert generate().exit_code == 3
    assert [path.name for path in (out / "m/cpp/relu").iterdir()] == ["0.pending"]
    assert len(server.requests) == 3


def test_a_connection_that_drops_after_the_last_token_loses_nothing(generate, server, out):
    server.answer = lambda request: Reply(dropped(event("whole", "eos")))

    assert (generate().exit_code, saved(out)[0]) == (0, "whole")


@pytest.mark.parametrize("piece", [event("word "), ": waiting\n\n", " "])
def test_an_endless_reply_ends_at_the_deadline_and_is_billed_once(generate, server, piece):
    def trickle():
        while not server.closing.is_set():
            yield piece
            server.closing.wait(0.05)

    server.answer = lambda request: Reply(trickle())

    assert "The reply took over 2 s" in generate("--request-timeout", 2).stderr
    assert len(server.requests) == 1


def test_a_stalled_reply_is_asked_for_once_more(generate, server):
    def stall():
        yield event("half")
        server.closing.wait()

    server.answer = lambda request: Reply(stall())

    assert "stalled for 0.1 s" in generate("--stall-timeout", 0.1).stderr
    assert len(server.requests) == 2


def test_silence_before_a_reply_is_no_stall(generate, server):
    server.answer = lambda request: server.closing.wait(0.3) or says("slow")

    assert generate("--stall-timeout", 0.2, "--retries", 1).exit_code == 0


def test_an_answer_is_never_redacted(generate, server, out, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "placeholder")
    server.answer = lambda request: says("placeholder = torch.empty(1)")

    generate()

    assert saved(out)[0] == "placeholder = torch.empty(1)"


def refusing(names, message):
    return lambda request: fails(400, message) if names & request.keys() else says("an answer")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"temperature"}, "invalid temperature: only 1 is allowed for this model"),
        ({"temperature"}, "`temperature` may only be set to 1 when thinking is enabled"),
        ({"temperature"}, "温度参数非法"),
        ({"temperature"}, "Bad body: {temperature: 0, top_p: 1, stream: true}"),
        ({"top_p"}, "topP is out of range"),
        ({"temperature", "top_p"}, "Bad request."),
        ({"stream_options"}, "Extra inputs are not permitted"),
        ({"stream"}, "Your organization must be verified to stream this model."),
    ],
)
def test_only_what_is_refused_is_left_out(generate, server, out, names, message):
    server.answer = refusing(names, message)

    assert generate("--samples", 3, "--concurrency", 1).exit_code == 0

    assert saved(out)[1]["parameters"].keys() == {"temperature", "top_p"} - names
    assert server.requests[-3] == server.requests[-1]


def test_a_request_learns_what_another_has_found(generate, server, out):
    refuse, first = refusing({"temperature"}, "Bad request."), iter([True])

    def answer(request):
        if next(first, False):
            eventually(lambda: list(out.rglob("*.txt")))
        return refuse(request)

    server.answer = answer

    assert generate("--samples", 2).exit_code == 0


def test_a_passing_error_is_not_taken_for_a_refusal(generate, server, out):
    replies = itertools.chain([fails(400)], itertools.repeat(says("an answer")))
    server.answer = lambda request: next(replies)

    generate()

    assert saved(out)[1]["parameters"] == {"temperature": 0, "top_p": 1}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{model: b, extra_body: {effort: low}}", "whose model is a, not b"),
        ("{model: a, extra_body: {effort: high}}", "whose effort is low, not high"),
        ("{model: a}", "whose effort is low, not unset"),
    ],
)
def test_a_changed_endpoint_does_not_resume_the_folder(generate, server, tmp_path, entry, cause):
    first = "{model: a, extra_body: {effort: low}}"
    for _ in range(2):
        assert generate(*configured(tmp_path, first)).exit_code == 0

    with pytest.raises(UserError, match=cause):
        generate(*configured(tmp_path, entry))
    assert len(server.requests) == 1


def test_a_refused_temperature_stays_out_when_the_folder_is_resumed(generate, server):
    server.answer = refusing({"temperature"}, "No temperature.")
    generate()
    server.answer = lambda request: says("an answer")

    generate("--samples", 2)

    assert ["temperature" in request for request in server.requests] == [True, False, False]


def test_answers_with_and_without_a_temperature_are_never_mixed(generate, server, out):
    generate()
    server.answer = refusing({"temperature"}, "No temperature.")

    with pytest.raises(UserError, match="temperature for some answers and not for others"):
        generate("--samples", 2)
    assert not (out / "m/cpp/relu/1.txt").exists()


def test_reports_give_what_was_sent_and_its_cost(cli, server, tmp_path):
    def answer(request):
        refused = "temperature" in request and request["effort"] == "high"
        return fails(400, "No temperature.") if refused else streams(*whole_stream())

    server.answer, runs = answer, [tmp_path / "low", tmp_path / "high"]
    for run in runs:
        config = configured(tmp_path, f"{{model: org/a, extra_body: {{effort: {run.name}}}}}")
        cli("sweep", "--models", "m", "--tasks", "relu", "--samples", 2, *config, "--out", run)

    rows = json.loads(cli("report", *runs, "--format", "json").stdout)

    assert {row["request"]: row["temperature"] for row in rows} == {
        "effort=low model=org/a": 0.2,
        "effort=high model=org/a": None,
    }
    assert [(row["completion_tokens"], row["cost_usd"]) for row in rows] == [(400, 1)] * 2
    assert "$1.00" in cli("report", runs[1]).stdout


def test_a_later_turn_sees_the_best_answer_and_the_latest(tmp_path):
    (folder := tmp_path / "m/cpp/relu").mkdir(parents=True)
    turns, shown = Turns(tmp_path, Prompter(find_strategy("zero_shot"))), []
    for turn, speedup in enumerate([None, 2.0, 1.0, None, 3.0], start=1):
        key = Key(task="relu", size="small", platform="cpu", language="cpp", model="m", turn=turn)
        (folder / ("0.txt" if turn == 1 else f"0.turn{turn}.txt")).write_text(str(turn))
        status = "passed" if speedup else "wrong_output"
        turns.add(key.to_dict() | {"status": status, "speedup": speedup, "feedback": f"<{turn}>"})
        messages = [message["content"] for message in turns.after(key)]
        shown.append(messages[::2])

        assert all(f"<{a}>" in said for a, said in zip(messages[::2], messages[1::2], strict=True))
    assert shown == [["1"], ["2"], ["2", "3"], ["2", "4"], ["5"]]
