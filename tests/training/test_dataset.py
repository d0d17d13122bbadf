"""Labels come from counts, and scores from labels."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest
from served import faulty_server
from toolchain import ROOT, scalejudge

from scalejudge.analyzer.data.experiment import Experiment, Run
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.growth.terms import terms_in
from scalejudge.analyzer.judge import orders
from scalejudge.analyzer.judge.answers import choose
from scalejudge.analyzer.judge.choices import choices_for
from scalejudge.analyzer.llm.adapters import Adapter
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.training.evaluation import accuracy
from scalejudge.analyzer.training.examples import read_split, write_examples
from scalejudge.analyzer.training.labels import Labeller
from scalejudge.analyzer.training.lessons import answer_text

SAMPLE = ROOT / "tests" / "data" / "version-1" / "examples.jsonl"


@pytest.fixture(scope="module")
def dataset(sparse_runs, tmp_path_factory):
    """The same code is offered to both splits."""
    folder = tmp_path_factory.mktemp("dataset")
    scalejudge("judge", "dataset", "-o", folder, "--from", sparse_runs, "--hold-out", sparse_runs)
    return folder


def test_what_is_taught_is_what_the_judge_accepts(dataset):
    example = read_split(dataset, "test")[0]
    for _, order in example.question.choices:
        assert choose(example.question, [answer_text(replace(example, cost=order))], 1).order == order


def test_the_phrase_that_is_taught_does_not_give_the_kind_away(dataset):
    example = read_split(dataset, "test")[0]
    taught = [json.loads(answer_text(replace(example, cost=cost))) for cost in ("1", "p")]
    assert taught[0]["counts"] == taught[1]["counts"] and taught[0]["kind"] != taught[1]["kind"]


def test_a_prompt_over_the_size_limit_is_left_out(sparse_runs, tmp_path):
    done = scalejudge(
        "judge", "dataset", "-o", tmp_path, "--from", sparse_runs, "--max-tokens", 250, check=False
    )
    assert "2 quantities were left out: they are longer than 250 tokens" in done.stderr


def test_a_data_set_of_nothing_is_refused(tmp_path):
    done = scalejudge("judge", "dataset", "-o", tmp_path, check=False)
    assert done.returncode == 2 and "give --from, --hold-out or --corpus" in done.stderr


def test_a_users_code_is_labelled_and_never_in_two_splits(dataset):
    found = [(e.question.loop.split()[0], e.cost, e.is_nested) for e in read_split(dataset, "test")]
    assert found == [("for", "1", True), ("while", "1", False)]
    assert read_split(dataset, "train") == []


def test_too_few_runs_give_no_labels(sparse_runs, tmp_path):
    (tmp_path / "few").mkdir()
    for path in sparse_runs.glob("p=1.*"):
        (tmp_path / "few" / path.name).write_bytes(path.read_bytes())
    done = scalejudge("judge", "dataset", "-o", tmp_path, "--from", tmp_path / "few", check=False)
    assert done.returncode == 2 and "three values each" in done.stderr


CHOICES = choices_for(terms_in("n**3")[0])


@pytest.mark.parametrize("truth", sorted({text for _, text in CHOICES}))
def test_a_label_is_right_or_withheld_under_noise(truth):
    points, rng = [{"p": p, "n": n} for p in (8, 27, 64, 216) for n in (8, 12, 16)], random.Random(truth)
    labeller = Labeller(Experiment(("p", "n"), [Run("", at) for at in points], [], {}))
    exact = np.array([formula.evaluate(truth, at) for at in points])
    labels = [
        labeller.order(
            [(rng.uniform(0, 3) + rng.uniform(2, 30) * exact) * [rng.gauss(1, 0.01) for _ in points]], CHOICES
        )
        for _ in range(20)
    ]
    assert all(label is None or orders.same(label, truth) for label in labels) and labels.count(None) <= 6
    assert labeller.order([np.array([at["p"] ** 2.0 for at in points])], CHOICES) is None


@pytest.mark.parametrize(
    ("trips", "label"),
    [("(n + 2)**3", "n**3"), ("(n + 2)**3 - n**3", "n**2"), ("n + 4", "n")],
)
def test_a_halo_does_not_pass_a_size_off_as_a_lower_order(trips, label):
    def labelled(sizes):
        points = [{"p": p, "n": n} for p in (8, 27, 64) for n in sizes]
        labeller = Labeller(Experiment(("p", "n"), [Run("", at) for at in points], [], {}))
        return labeller.order([np.array([formula.evaluate(trips, at) for at in points])], CHOICES)

    assert labelled((10, 20, 40)) == label
    assert labelled((4, 6, 8)) in (label, None)


def test_eval_scores_plain_guesses_without_a_model(dataset):
    examples = read_split(dataset, "test")
    rows = json.loads(scalejudge("judge", "eval", dataset, "--json", "-").stdout)["methods"]
    share = next(row for row in rows if row["method"] == "always a rank's share of the data")
    assert share["open"]["of"] == len(examples)
    assert share["open"]["right"] == sum(orders.same(e.question.share or "p**9", e.cost) for e in examples)
    assert max(row["open"]["right"] for row in rows) > 0


def test_eval_scores_proof_on_a_set_of_format_1():
    rows = json.loads(scalejudge("judge", "eval", SAMPLE, "--json", "-").stdout)["methods"]
    proof = next(row for row in rows if row["method"] == "proof alone")
    assert (proof["all"]["right"], proof["all"]["of"], proof["open"]["of"]) == (1, 3, 2)


def test_no_model_is_asked_or_taught_in_format_1(tmp_path):
    with faulty_server(lambda body: None) as (url, requests):
        for command in (["train", "-o", tmp_path], ["eval", "--llm", url]):
            done = scalejudge("judge", *command, SAMPLE, check=False)
            assert done.returncode == 2 and "make it again with `scalejudge judge dataset" in done.stderr
    assert not requests


def test_the_stored_adapter_opens():
    adapter = Adapter.read(SAMPLE.with_name("adapter"))
    assert (adapter.base, adapter.rank) == ("tiny", 1)


def test_intervals_hold_the_truth_when_families_stand_or_fall_together():
    rng, held = random.Random(1), 0
    for _ in range(100):
        chances = [rng.choice((0.2, 1.0)) for _ in range(17)]
        found = accuracy(
            [(str(f), rng.random() < chance) for f, chance in enumerate(chances) for _ in range(15)]
        )
        held += found.low <= 0.6 <= found.high
    assert held >= 88
    assert accuracy([("one", True)] * 5).low < 0.6


def test_the_stored_sample_opens_whole(tmp_path):
    examples = read_split(SAMPLE, "test")
    assert [
        (e.question.loop, e.cost, dict(e.function.measured)) for e in examples if not e.function.proved
    ] == [
        ("solve", "1", {"?1": "1"}),
        ("multiply", "n", {"?1": "1"}),
    ]
    write_examples(tmp_path / "again.jsonl", examples)
    assert (tmp_path / "again.jsonl").read_text() == SAMPLE.read_text()


def test_the_sample_of_format_2_opens_whole(tmp_path):
    sample = ROOT / "tests/data/version-2/examples.jsonl"
    write_examples(tmp_path / "again.jsonl", read_split(sample, "test"))
    assert (tmp_path / "again.jsonl").read_text() == sample.read_text()


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "test.jsonl").write_bytes((SAMPLE.read_text() + "\n").replace("\n", "\r\n").encode("utf-16"))
    assert read_split(tmp_path, "test") == read_split(SAMPLE, "test")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format": 1', '"format": 3', "its format is 3"),
        ('"cost": "n"', '"cost": "rows"', "a label names an unknown parameter"),
        ('"family"', '"kin"', "the field 'family' is missing"),
        ('"function": "assemble"', '"function": 3', "stands where text should"),
        ('["p", "ranks"]', '["p|", "ranks"]', "not an example"),
        ("}\n", "\n", "not valid JSON"),
    ],
)
def test_a_damaged_line_is_named(tmp_path, old, new, cause):
    (tmp_path / "test.jsonl").write_text(SAMPLE.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=f"test.jsonl:1: .*{cause}"):
        read_split(tmp_path, "test")
