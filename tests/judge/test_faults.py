"""Whatever the server does, the analysis ends with what is proved and a warning."""

import copy
import json
import socket
import tomllib
from dataclasses import replace

import pytest
from served import always, completion, faulty_server, sample
from toolchain import ROOT, build_text, scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.data.binaries import read_program
from scalejudge.analyzer.expectation import for_program
from scalejudge.analyzer.judge import Judge
from scalejudge.analyzer.llm import engines
from scalejudge.analyzer.llm.prompts import estimate_tokens
from scalejudge.analyzer.report import code

pytestmark = pytest.mark.usefixtures("no_cached_answers")


def judged(binary, url, timeout="20"):
    judge = Judge.configured(url, timeout=timeout, confidence="0.9") if url else None
    analysis = for_program(read_program(binary), ["n"], explains=True)
    if judge:
        analysis = judge.completed(analysis)
    expectation = analysis.expectation
    return replace(expectation, expected=expectation.expected | expectation.guessed)


SURE = always("subdomain", subdomain=1)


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
        (completion('{"reason": "the rows are', "", None), "cut off"),
        (always("unknown")({"n": 3}), "does not know"),
        (always("subdomain", subdomain=0.5, one=0.3)({"n": 3}), "under 90% sure"),
        ((200, {"choices": [sample("subdomain"), sample("one")] * 2}), "under 90% sure"),
        (
            (200, {"choices": [{"finish_reason": "length", "message": {"content": "<think>So"}}]}),
            "on thinking",
        ),
        (always("nnz")({"n": 3}), "none of those on offer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_leaves_the_proved_results_and_one_warning(sparse, reply, cause):
    with faulty_server(lambda body: reply) as (url, _):
        found = judged(sparse, url, "20" if reply else "0.5")
    (warning,) = found.warnings
    assert cause in warning and "2 of 2 quantities" in warning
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


@pytest.mark.parametrize("where", ["the text", "the probabilities"])
def test_a_model_s_end_of_thought_does_not_cut_the_server_s_reply(sparse, where):
    choice = sample("subdomain", subdomain=1)
    if where == "the text":
        choice["message"]["content"] = "<think>{rows}</think>" + choice["message"]["content"]
    else:
        choice["logprobs"]["content"][0]["top_logprobs"] = [{"token": "</think>", "logprob": -9}]
    with faulty_server(lambda body: (200, {"choices": [choice] * 3})) as (url, _):
        found = judged(sparse, url)
    assert not found.warnings and any(each.source == "llm" for each in found.expected.values())


def test_the_answers_leave_the_proof_as_it_was(sparse):
    analysis = for_program(read_program(sparse), ["n"], explains=True)
    before = copy.deepcopy(analysis.expectation)
    with faulty_server(SURE) as (url, _):
        completed = Judge.configured(url).completed(analysis)
    assert completed.expectation.guessed and analysis.expectation == before


def test_a_busy_server_is_asked_again(sparse):
    refusals = [(429, b"", [("Retry-After", "0")]), (503, b"", [("Retry-After", "0")])]
    with faulty_server(lambda body: refusals.pop() if refusals else SURE(body)) as (
        url,
        requests,
    ):
        found = judged(sparse, url)
    assert len(requests) == 4 and not found.warnings


def test_an_overlong_prompt_is_asked_again_shorter(sparse):
    def length(body):
        return estimate_tokens("".join(message["content"] for message in body["messages"]))

    def respond(body):
        return (400, {"error": "the prompt is too long"}) if length(body) > 800 else SURE(body)

    with faulty_server(respond) as (url, requests):
        found = judged(sparse, url)
    assert length(requests[0]) > 800 >= length(requests[-1]) and not found.warnings


def test_a_server_that_gives_one_sample_a_request_still_gives_a_vote(sparse):
    with faulty_server(
        lambda body: (400, b"n must be 1") if body["n"] > 1 else always("subdomain")(body)
    ) as (
        url,
        _,
    ):
        judgements = [each.judgement for each in judged(sparse, url).expected.values() if each.judgement]
    assert [(each.votes, each.samples) for each in judgements] == [(3, 3), (3, 3)]


def test_a_failure_is_not_cached_and_a_damaged_cache_is_only_slower(sparse, tmp_path):
    replies = [lambda body: completion("nonsense"), SURE]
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


def test_an_answer_is_carried_to_every_region_and_offered_if_the_counts_bear_it_out(sparse_runs):
    with faulty_server(always("neighbours", neighbours=0.5, one=0.4, subdomain=0.1)) as (url, requests):
        report = api.analyze(sparse_runs, llm=url)
        shown = scalejudge("analyze", sparse_runs, "--llm", url).stdout
    (entry,) = [entry for entry in report.regions if entry.region.name == "multiply"]
    assert (entry.expected.expr, entry.expected.source, entry.borne_out) == ("n", "llm", True)
    assert "some neighbours" in entry.expected.judgement.reason
    assert entry.expected.judgement.confidence == 0.9 and len(requests) == 2
    assert (
        requests[0]["repetition_penalty"] == 1 and not requests[0]["chat_template_kwargs"]["enable_thinking"]
    )
    pasted = tomllib.loads(shown[shown.index("[trips]") :])
    assert pasted == {"trips": {"sparse.c:12": "constant", "sparse.c:18": "constant"}}


def test_a_wrong_guess_is_marked_and_blames_nobody(sparse_runs):
    def respond(body):
        is_inner = "k < start[i + 1]; k++)` count" in body["messages"][-1]["content"]
        return (SURE if is_inner else always("one", one=1))(body)

    with faulty_server(respond) as (url, _):
        report = api.analyze(sparse_runs, llm=url)
    (entry,) = [entry for entry in report.regions if entry.region.name == "multiply"]
    assert (entry.expected.expr, entry.expected.source, entry.borne_out) == ("n**2", "llm", False)
    assert entry.verdict != "unexpected-work" and "expected" not in entry.views
    assert "do not bear it out" in api.render_html(report)
    assert any(text.endswith("the model says n, but the counts do not") for text in code.causes(report))
    assert sorted(each.borne_out for each in report.quantities if each.source == "llm") == [False, True]


def test_a_guess_of_the_calls_alone_is_the_model_s_and_moves_no_prediction_or_hazard(tmp_path):
    program = """#include <mpi.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int n = atoi(argv[1]), ranks, *data = calloc(n, sizeof(int));
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int peers = 5 * ranks + drand48();
    for (int i = 0; i < peers; i++)
        MPI_Send(data, n * drand48(), MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    MPI_Finalize();
}
"""
    grid = "--param", "p=1,2,3,4,6", "--param", "n=10", "--repeat", 1, "-o", tmp_path / "runs"
    scalejudge("run", *grid, "--", build_text(tmp_path, program), "{n}")
    with faulty_server(always("neighbours")) as (url, _):
        judges = Judge.configured(url, trust="0.9"), None
        guessed, plain = (api.analyze(tmp_path / "runs", at="p=1000", llm=llm) for llm in judges)
    (send,) = [entry for entry in guessed.regions if entry.region.name == "MPI_Send"]
    assert (send.expected.calls, send.expected.expr, send.borne_out) == ("1", None, False)
    (finding,) = [each for each in send.findings if each.verdict == "unexpected-work"]
    assert "the language model says" in finding.message and finding.evidence["source"] == "llm"
    with_guess, without = (
        {entry.region.id: (entry.prediction, entry.hazard_reason) for entry in report.regions}
        for report in (guessed, plain)
    )
    assert with_guess == without and send.hazard_reason


def test_only_the_costliest_quantities_are_asked_about(sparse_runs):
    with faulty_server(SURE) as (url, requests):
        scalejudge("analyze", sparse_runs, "--llm", url, "--llm-prompts", 1)
    (request,) = requests
    assert "k < start[i + 1]" in request["messages"][-1]["content"]


def test_a_server_that_refuses_further_options_is_asked_without_them(sparse):
    def respond(body):
        return (400, b"unknown field") if "repeat_penalty" in body else always("subdomain")(body)

    with faulty_server(respond) as (url, _):
        assert not judged(sparse, url).warnings


def test_the_address_that_vllm_prints_is_this_machine():
    assert Judge.configured("http://0.0.0.0:8000").endpoint.is_local
    assert not Judge.configured("http://192.0.2.1:8000").endpoint.is_local
    launch = engines.vllm("vllm", "model", None, 8000, "hunter2")
    assert launch.variables["VLLM_API_KEY"] == "hunter2" and "hunter2" not in " ".join(launch.words)


def test_another_model_is_not_passed_off_as_the_base():
    stored = ROOT / "tests/data/version-2/examples.jsonl"
    with faulty_server(SURE) as (url, _):
        done = scalejudge("judge", "eval", stored, "--llm", url, "--base-model", "plain", check=False)
    assert done.returncode == 2 and "does not serve plain, but faulty" in done.stderr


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
