"""Whatever the server does, the analysis ends with what is proved and a warning."""

import json
import socket

import pytest
from served import completion, faulty_server
from toolchain import scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.data.binaries import read_program
from scalejudge.analyzer.expectation import for_program
from scalejudge.analyzer.judge import Judge
from scalejudge.analyzer.llm.prompts import estimate_tokens


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SCALEJUDGE_CACHE", str(tmp_path / "cache"))


def judged(binary, url, timeout="20"):
    judge = Judge.configured(url, timeout=timeout) if url else None
    analysis = for_program(read_program(binary), ["n"], explains=True)
    if judge:
        judge.complete(analysis)
    return analysis.expectation


def always(hole, cost):
    text = json.dumps({"reason": "<b>a guess</b>", "holes": {"?1": hole}, "cost": cost})
    return lambda body: completion(*[text] * body["n"])


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (None, "no answer within 0.5 s"),
        ((429, {"error": {"message": "slow down"}}, [("Retry-After", "0")]), "HTTP 429: slow down"),
        ((500, b"<html>oops\x1b[2J</html>", [("Retry-After", "0")]), "HTTP 500: <html>oops [2J"),
        ((401, {"error": "who?"}), "set SCALEJUDGE_LLM_KEY"),
        ((307, b"", [("Location", "/elsewhere")]), "HTTP 307"),
        ((400, {"message": "exceeds the maximum context length"}), "context length"),
        ((200, b'{"choices": [{"mess'), "no chat completion"),
        ((200, b" " * (5 << 20)), "larger than 4 MiB"),
        (completion('{"reason": "the rows are', "", None), "cut off, or no JSON"),
        (always("nnz", "nnz")({"n": 3}), "unknown parameter"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_leaves_the_proved_results_and_one_warning(sparse, reply, cause):
    with faulty_server(lambda body: reply) as (url, _):
        found = judged(sparse, url, "20" if reply else "0.5")
    (warning,) = found.warnings
    assert cause in warning and "2 of 2 functions" in warning
    for id_, proved in judged(sparse, None).expected.items():
        assert (found.expected[id_].expr, found.expected[id_].source) == (proved.expr, proved.source)
        assert found.expected[id_].judgement is None


def test_a_server_that_is_down_changes_no_verdict_and_no_exit_status(sparse_runs):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        done = scalejudge("analyze", sparse_runs, "--llm", url, "--json", "-")
    assert f"{url} failed" in done.stderr and "no connection" in done.stderr
    assert (
        json.loads(done.stdout)["regions"]
        == json.loads(json.dumps(api.analyze(sparse_runs).to_json()))["regions"]
    )


def test_a_busy_server_is_asked_again(sparse):
    refusals = [(429, b"", [("Retry-After", "0")]), (503, b"", [("Retry-After", "0")])]
    with faulty_server(lambda body: refusals.pop() if refusals else always("n", "n")(body)) as (
        url,
        requests,
    ):
        found = judged(sparse, url)
    assert len(requests) == 4 and not found.warnings


def test_an_overlong_prompt_is_asked_again_shorter(sparse):
    def length(body):
        return estimate_tokens("".join(message["content"] for message in body["messages"]))

    def respond(body):
        return (400, {"error": "the prompt is too long"}) if length(body) > 440 else always("n", "n")(body)

    with faulty_server(respond) as (url, requests):
        found = judged(sparse, url)
    assert length(requests[0]) > 440 >= length(requests[1]) and not found.warnings


def test_a_server_that_gives_one_sample_a_request_still_gives_a_vote(sparse):
    with faulty_server(lambda body: (400, b"n must be 1") if body["n"] > 1 else always("n", "n")(body)) as (
        url,
        _,
    ):
        judgements = [each.judgement for each in judged(sparse, url).expected.values() if each.judgement]
    assert [(each.votes, each.samples) for each in judgements] == [(3, 3), (3, 3)]


def test_a_failure_is_not_cached_and_a_damaged_cache_is_only_slower(sparse, tmp_path):
    replies = [lambda body: completion("nonsense"), always("n", "n")]
    with faulty_server(lambda body: replies[0](body)) as (url, requests):
        assert judged(sparse, url).warnings
        del replies[0]
        assert not judged(sparse, url).warnings
        stored = list((tmp_path / "cache" / "answers").glob("*/*.json"))
        for path in stored:
            path.write_text('["cut')
        requests.clear()
        assert not judged(sparse, url).warnings
    assert len(stored) == len(requests) == 2


def test_a_wrong_guess_is_marked_and_blames_nobody(sparse_runs):
    def respond(body):
        is_inner = "function multiply" in body["messages"][1]["content"]
        return (always("n", "n**2") if is_inner else always("1", "1"))(body)

    with faulty_server(respond) as (url, requests):
        report = api.analyze(sparse_runs, llm=url)
    assert "multiply costs n**2 (judged)" in requests[1]["messages"][1]["content"]
    (entry,) = [entry for entry in report.regions if entry.region.name == "multiply"]
    assert (entry.expected.expr, entry.expected.source, entry.borne_out) == ("n**2", "llm", False)
    assert entry.verdict != "unexpected-work" and "expected" not in entry.views
    page = api.render_html(report)
    assert "do not bear it out" in page and "<b>a guess" not in page


def test_the_key_and_the_proxy_settings_stay_out_of_it(sparse, monkeypatch):
    monkeypatch.setenv("SCALEJUDGE_LLM_KEY", "hunter2")
    with faulty_server(lambda body: None) as (proxy, through_proxy):
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.removesuffix("/v1"))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        with faulty_server(lambda body: (403, {"error": "bad key hunter2"})) as (url, requests):
            (warning,) = judged(sparse, url).warnings
    assert requests and not through_proxy and "hunter2" not in warning


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--llm", "localhost:8000"], "is not a base URL"),
        (["--llm", "http://me:secret@127.0.0.1/v1"], "no user name or password"),
        (["--llm", "http://127.0.0.1/v1", "--llm-samples", "0"], "--llm-samples: '0' is not a number from 1"),
        (["--llm", "http://127.0.0.1/v1", "--llm-timeout", "nan"], "--llm-timeout"),
    ],
)
def test_bad_options_are_refused_before_anything_is_sent(tmp_path, options, cause):
    done = scalejudge("expect", tmp_path / "missing", *options, check=False)
    assert done.returncode == 2 and cause in done.stderr and "secret" not in done.stderr
