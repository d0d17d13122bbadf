"""Labels come from counts, and scores from labels."""

import json
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from served import faulty_server
from toolchain import ROOT, build_text, scalejudge

from scalejudge.analyzer.data.experiment import Experiment, Run
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.growth.terms import terms_in
from scalejudge.analyzer.judge import BUDGET, orders
from scalejudge.analyzer.judge.answers import choose
from scalejudge.analyzer.judge.choices import KnownSizes, choices_for
from scalejudge.analyzer.judge.prompt import request_for
from scalejudge.analyzer.llm.adapters import Adapter
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.training.evaluation import Accuracy, MethodScore, accuracy, trusted_from
from scalejudge.analyzer.training.examples import read_split, write_examples
from scalejudge.analyzer.training.labels import Labeller
from scalejudge.analyzer.training.lessons import answer_text

SAMPLE = ROOT / "tests" / "data" / "version-1" / "examples.jsonl"


@pytest.fixture(scope="module")
def dataset(sparse_on_many_ranks, tmp_path_factory):
    """The same code is offered to both splits."""
    folder = tmp_path_factory.mktemp("dataset")
    scalejudge(
        "judge", "dataset", "-o", folder, "--from", sparse_on_many_ranks, "--hold-out", sparse_on_many_ranks
    )
    return folder


def test_what_is_taught_is_what_the_judge_accepts(dataset):
    example = read_split(dataset, "test")[0]
    for _, order, _ in example.question.choices:
        assert choose(example.question, [answer_text(replace(example, cost=order))], 1).order == order


def test_a_prompt_over_the_size_limit_is_left_out(sparse_on_many_ranks, tmp_path):
    done = scalejudge(
        "judge", "dataset", "-o", tmp_path, "--from", sparse_on_many_ranks, "--max-tokens", 250, check=False
    )
    assert "2 quantities were left out: they are longer than 250 tokens" in done.stderr


def test_a_data_set_of_nothing_is_refused(tmp_path):
    done = scalejudge("judge", "dataset", "-o", tmp_path, check=False)
    assert done.returncode == 2 and "give --from, --hold-out or --corpus" in done.stderr


def test_a_users_code_is_labelled_and_never_in_two_splits(dataset):
    found = [(e.question.loop.split()[0], e.cost, e.is_nested) for e in read_split(dataset, "test")]
    assert found == [("for", "1", True), ("while", "1", False)]
    assert read_split(dataset, "train") == []


def test_runs_on_few_ranks_give_no_labels(sparse_runs, tmp_path):
    done = scalejudge("judge", "dataset", "-o", tmp_path, "--from", sparse_runs, check=False)
    assert done.returncode == 2 and "65 ranks or more" in done.stderr


def test_two_folders_of_one_name_are_two_codes(sparse_on_many_ranks, tmp_path):
    other = tmp_path / "other" / sparse_on_many_ranks.name
    text = (ROOT / "tests/judge/sparse.c").read_text().replace("start", "first").replace("error", "residual")
    grid = "--param", "p=27,72", "--param", "n=101,401", "--repeat", "1", "--launcher", "emulate"
    scalejudge("run", *grid, "-o", other, "--", build_text(tmp_path, text), "{n}")
    done = scalejudge(
        "judge", "dataset", "-o", tmp_path / "data", "--from", sparse_on_many_ranks, "--from", other
    )
    assert "train: 4 quantities of 2 codes" in done.stdout


SIZES = KnownSizes({terms_in(text)[0]: [] for text in ("n**3", "p**(1/3)")}, Counter())
CHOICES = choices_for(SIZES, ["n", "p"], terms_in("n**3")[0])


def label_of(trips, sizes=(8, 16, 32)):
    points = [{"p": p, "n": n} for p in (8, 27, 64, 216) for n in sizes]
    labeller = Labeller(Experiment(("p", "n"), [Run("", at) for at in points], [], {}))
    return labeller.order(np.array([trips(at) for at in points], dtype=float), CHOICES)


@pytest.mark.parametrize("truth", sorted({each.formula for each in CHOICES}))
def test_a_label_is_right_or_withheld_under_noise(truth):
    rng = random.Random(truth)

    def noisy(offset, factor):
        return lambda at: (offset + factor * formula.evaluate(truth, at)) * rng.gauss(1, 0.01)

    labels = [label_of(noisy(rng.uniform(0, 1), rng.uniform(4, 30))) for _ in range(20)]
    assert all(label is None or orders.same_powers(label, truth) for label in labels)
    assert labels.count(None) <= 6 or "log2" in truth


@pytest.mark.parametrize(
    ("trips", "label"),
    [
        ("(n + 2)**3", "n**3"),
        ("(n + 2)**3 - n**3", "n**2"),
        ("n + 4", "n"),
        ("p**2", None),
        ("n*p**(1/4)", None),
    ],
)
def test_a_halo_does_not_pass_a_size_off_as_a_lower_order(trips, label):
    assert label_of(lambda at: formula.evaluate(trips, at), (10, 20, 40)) == label
    assert label_of(lambda at: formula.evaluate(trips, at), (4, 6, 8)) in (label, None)


def test_neighbours_are_not_all_the_ranks_and_no_levels():
    assert label_of(lambda at: min(at["p"] - 1, 26)) == "1"
    assert label_of(lambda at: {8: 7, 27: 20, 64: 23, 216: 26}[at["p"]]) == "1"
    assert label_of(lambda at: np.ceil(np.log2(at["p"]))) == "log2(n) + log2(p)"


def test_trust_starts_where_enough_answers_are_right_nine_times_in_ten():
    def trust(*rows):
        scores = [(least, Accuracy(right, of, 0, 1)) for least, right, of in rows]
        return trusted_from([MethodScore("", each, each, each, each, None, least) for least, each in scores])

    assert trust((0, 60, 100), (0.5, 50, 60), (0.7, 37, 40), (0.9, 20, 21)) == 0.7
    assert trust((0, 60, 100), (0.5, 50, 60), (0.9, 5, 5)) is None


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


def test_the_sample_of_format_2_opens_whole_and_can_be_asked(tmp_path):
    sample = ROOT / "tests/data/version-2/examples.jsonl"
    write_examples(tmp_path / "again.jsonl", examples := read_split(sample, "test"))
    for old, new in zip(
        *(path.read_text().splitlines() for path in (sample, tmp_path / "again.jsonl")), strict=True
    ):
        old = json.loads(old.replace('"halo"', '"face"'))
        old["question"] |= {"structure": [], "choices": [[*each, ""] for each in old["question"]["choices"]]}
        assert json.loads(new) == old | {"format": 3}
    assert "face: " in request_for(examples[0].question, BUDGET).system


def test_the_sample_of_format_3_opens_whole(tmp_path):
    sample = ROOT / "tests/data/version-3/examples.jsonl"
    write_examples(tmp_path / "again.jsonl", read_split(sample, "test"))
    assert (tmp_path / "again.jsonl").read_text() == sample.read_text()


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "test.jsonl").write_bytes((SAMPLE.read_text() + "\n").replace("\n", "\r\n").encode("utf-16"))
    assert read_split(tmp_path, "test") == read_split(SAMPLE, "test")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format": 1', '"format": 4', "its format is 4"),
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
