"""What a model says of a report is kept only where the evidence holds it."""

import json

import pytest
from darshan_logs import KIB, MIB, Job, blocks
from hypothesis import given
from hypothesis import strategies as st
from served import SMALL_MODEL, completion, faulty_server, serve_process
from toolchain import ROOT, scalejudge

from scalejudge.analyzer.darshan.examination import examine
from scalejudge.analyzer.data.citations import Passage
from scalejudge.analyzer.judge import Judge
from scalejudge.analyzer.knowledge.conversation import Conversation
from scalejudge.analyzer.knowledge.diagnosis import Diagnostician
from scalejudge.analyzer.knowledge.facts import read_facts
from scalejudge.analyzer.knowledge.grounding import UngroundedError, check
from scalejudge.analyzer.knowledge.index import open_notes
from scalejudge.analyzer.profiles.darshan.reading import read_log
from scalejudge.analyzer.support.errors import InputError

FACTS = "400,000 writes of 45.9 KiB take 66% of the time in HDF5, on 4 ranks."
NOTES = [Passage("stripes", "Stripes", "Use 8 OSTs or two aggregators.", "https://example.org/guide")]
STORED = ROOT / "tests" / "data" / "version-1" / "io.json"


@pytest.fixture(scope="module")
def notes():
    pytest.importorskip("fastembed")
    return open_notes([], pytest.fail)


@pytest.fixture
def log(tmp_path):
    """Findings in four modules."""
    job = Job(4).through_mpi("WRITE", "/s/out", lambda rank: blocks(3000, 47008, rank * 47008, 4 * 47008))
    job.layouts["/s/out"] = [2]
    return job.move("READ", "/s/mesh", 0, blocks(64, MIB), module="STDIO").save(tmp_path / "log.txt")


@pytest.mark.parametrize(
    ("text", "sources"),
    [
        ("400000 writes of 45.9 KiB cost 66 percent in HDF5.", []),
        ("All 4 ranks should use H5Pset_alignment, one by one.", []),
        ("Use 8 OSTs or two aggregators, see https://example.org/guide.", ["stripes"]),
        ("Use 8 OSTs [stripes].", []),
    ],
)
def test_what_the_evidence_holds_is_accepted(text, sources):
    assert check(text, sources, FACTS, NOTES) is None


@pytest.mark.parametrize(
    ("text", "sources", "cause"),
    [
        ("Writes take 67% of the time.", [], "67%"),
        ("Writes are 45.9 MiB each.", [], "45.9 MiB"),
        ("It would be 4x faster.", [], "4x"),
        ("It takes 66 seconds.", [], "66 seconds"),
        ("Use 5 ranks.", [], "gives 5"),
        ("Use 8 OSTs.", [], "gives 8"),
        ("It would be twice as fast.", ["stripes"], "twice"),
        ("Stripe it.", ["manual"], "cites 'manual'"),
        ("Stripe it [3].", [], "cites '3'"),
        ("Stripe it, as Smith et al. show.", [], "Smith et al"),
        ("See https://example.org/other.", ["stripes"], "example.org/other"),
    ],
)
def test_other_numbers_and_citations_are_rejected(text, sources, cause):
    with pytest.raises(UngroundedError, match=cause):
        check(text, sources, FACTS, NOTES)


@given(st.text("0123456789,.e-% KiMBsx[]", max_size=30), st.integers(401_000, 10**9))
def test_a_quotation_is_always_accepted_and_a_new_number_never(quoted, number):
    assert check(quoted, [], quoted, []) is None
    with pytest.raises(UngroundedError):
        check(f"{FACTS} It is {number}.", [], FACTS, [])


def saying(words):
    def respond(body):
        properties = body["response_format"]["json_schema"]["schema"]["properties"]
        return completion(json.dumps({key: {"text": words(key), "sources": []} for key in properties}))

    return respond


def test_no_finding_is_lost_when_the_model_invents_or_forgets(log, notes):
    report = examine(read_log(log))
    labels = [finding.label for finding in report.findings]
    words = saying(lambda key: "All is well here." if key == "overall" else "That costs 123456 seconds.")
    with faulty_server(words) as (url, requests):
        Diagnostician(Judge.configured(url), notes).diagnose(report)
    diagnosis = report.to_json()["diagnosis"]
    assert [(each["label"], each["by_model"]) for each in diagnosis["findings"]] == [
        (name, False) for name in labels
    ]
    assert (
        len(labels) >= 6 and "123456" not in json.dumps(diagnosis) and "123456 seconds" in report.warnings[0]
    )
    prompts = [request["messages"][1]["content"] for request in requests]
    assert sum("first diagnosis:" in prompt for prompt in prompts) == 3 and len(prompts) == 7
    assert any("|[stripe-count]" in prompt and "server-imbalance" in prompt for prompt in prompts[:4])


@pytest.mark.parametrize("reply", [(500, b"oops", [("Retry-After", "0")]), completion('{"overall": {"te')])
def test_a_failing_server_leaves_the_findings(log, notes, reply):
    report = examine(read_log(log))
    with faulty_server(lambda body: reply) as (url, _):
        Diagnostician(Judge.configured(url), notes).diagnose(report)
        answer = Conversation(read_facts(log), notes, Judge.configured(url)).ask("What is wrong?")
    assert report.findings and report.diagnosis is None and report.warnings[0].startswith("--llm")
    assert answer.statement is None and answer.warning and answer.passages[0].title == "Overview"


def test_a_real_model_diagnoses_and_answers_with_citations_that_exist(tmp_path, notes):
    job = Job(1).move("WRITE", "/s/out", 0, blocks(20000, 4 * KIB))
    log = job.move("WRITE", "<STDOUT>", 0, blocks(2, 9), module="STDIO").save(tmp_path / "log.txt")
    with serve_process("--model", SMALL_MODEL) as (_, url):
        done = scalejudge(
            "io", log, "--llm", url, "--json", tmp_path / "io.json", "--html", tmp_path / "io.html"
        )
        asked = scalejudge(
            "ask", tmp_path / "io.json", "--llm", url, "--json", "How do I fix the small writes?"
        )
    (report,) = json.loads((tmp_path / "io.json").read_text())["logs"]
    diagnosis, answer = report["diagnosis"], json.loads(asked.stdout)
    assert "failed" not in done.stderr + asked.stderr and "From the language model" in done.stdout
    assert [each["label"] for each in diagnosis["findings"]] == ["small-writes"]
    cited = {name for each in (diagnosis["overall"], *diagnosis["findings"]) for name in each["sources"]}
    assert cited and cited == {note["id"] for note in diagnosis["notes"]} <= {
        note.id for note in notes.passages
    }
    assert answer["passages"] and (answer["answer"] or "rejected" in answer["warning"])


def test_questions_on_a_stored_io_report_follow_each_other():
    questions = (
        "What should I fix first?\n\nHow many OSTs does the job use?\n"
        "How do I change that?\nWho painted Guernica?\n"
    )
    first, second, third, last = map(
        json.loads, scalejudge("ask", STORED, "--json", stdin=questions).stdout.splitlines()
    )
    assert [passage["title"] for passage in first["passages"][:2]] == [
        "Overview",
        "Finding no-collective-writes",
    ]
    assert "1 OST of 8" in " ".join(passage["text"] for passage in second["passages"])
    assert "lfs setstripe" in " ".join(passage["text"] for passage in third["passages"])
    assert last["passages"] == []


def test_where_nothing_is_wrong_no_remedy_is_offered(notes, tmp_path):
    log = Job(1).move("WRITE", "/s/out", 0, blocks(64, MIB)).save(tmp_path / "log.txt")
    passages = Conversation(read_facts(log), notes, None).ask("What should I fix first?").passages
    assert "There is no finding" in passages[0].text and {each.source for each in passages} == {"the report"}


def test_questions_on_a_scaling_report_find_the_function_that_they_name(notes):
    path = ROOT / "tests" / "report" / "schema-1.json"
    region = json.loads(path.read_text())["regions"][-1]
    reply = Conversation(read_facts(path), notes, None).ask(f"How does {region['callpath'][-1]} scale?")
    assert (
        region["callpath"][-1] in reply.passages[0].title
        and region["models"]["time"]["expr"] in reply.passages[0].text
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<!doctype html>", "wrote with --json"),
        ('{"format": "other"}', "no I/O or scaling report"),
        ('{"schema": 2, "logs": []}', "newer scalejudge"),
        ('{"schema": 1, "logs": [{"path": "x"}]}', "damaged"),
    ],
)
def test_what_is_no_report_is_refused(tmp_path, content, cause):
    (tmp_path / "report").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_facts(tmp_path / "report")


def pdf(text):
    stream = f"BT /F1 9 Tf 9 9 Td ({text}) Tj ET"
    font = "/Resources<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "<</Type/Pages/Kids[3 0 R]/Count 1>>"]
    objects += [f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 999 99]/Contents 4 0 R{font}>>"]
    objects += [f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream"]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\nstartxref\n0\n%%EOF\n"


def test_a_sites_documents_are_found_by_meaning(notes, tmp_path):
    (tmp_path / "site.md").write_bytes(
        "# Purging\r\n\r\nFiles on scratch are removed after 30 days.\r\n".encode("utf-16")
    )
    (tmp_path / "site.html").write_text(
        "<script>x()</script><h2>Tape</h2><p>The archive robot keeps results for years.</p>"
    )
    (tmp_path / "paper.pdf").write_text(pdf("Burst buffers absorb checkpoints on NVMe drives."))
    (tmp_path / "broken.pdf").write_text("%PDF-1.4 nothing")
    warnings = []
    index = open_notes([str(tmp_path)], warnings.append)
    best = [
        index.search(q, 1)[0]
        for q in ("When is my data deleted?", "long-term tape storage", "burst buffer for a checkpoint")
    ]
    assert [passage.title for passage in best] == ["Purging", "Tape", "paper, page 1"]
    assert (
        len({passage.id for passage in index.passages}) == len(index.passages) and "x()" not in best[1].text
    )
    assert len(warnings) == 1 and "broken.pdf" in warnings[0]


def test_without_the_embedding_model_words_still_find_passages(tmp_path, monkeypatch):
    monkeypatch.setenv("SCALEJUDGE_EMBEDDING", str(tmp_path))
    warnings = []
    assert open_notes([], warnings.append).search("cb_nodes", 1)[0].id == "aggregators"
    assert "by their words alone" in warnings[0]
