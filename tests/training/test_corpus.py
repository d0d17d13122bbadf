"""A team's sources as examples, and the exercises that measure a model."""

import json
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from served import SMALL_MODEL
from toolchain import ROOT, scalejudge

from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.training.corpus import clauses_of, loops_in, path_of, read_samples
from scalejudge.analyzer.training.exercises import exercises

LOOP = """double sum_%d(const double *x, int n) {
  double s = 0;
  #pragma omp parallel for \\
      reduction(+:s) // all of it
  for (int i = 0; i < n; i++) {
    #pragma omp atomic
    s += x[i];
  }
  return s;
}
"""


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "src").mkdir()
    texts = {f"{number}.c": LOOP % number for number in range(4)}
    texts |= {
        "again.cpp": (LOOP % 0).replace("\n", "\r\n"),
        "empty.h": "int x;",
        "huge.c": "int x;\n" * 200_000,
    }
    for name, text in texts.items():
        (tmp_path / "src" / name).write_bytes(text.encode())
    return tmp_path / "data", scalejudge(
        "judge", "dataset", "--corpus", tmp_path / "src", "-o", tmp_path / "data"
    )


def test_repeated_huge_and_empty_files_are_left_out_and_no_file_is_in_two_splits(corpus):
    folder, done = corpus
    train, test = (
        {each.file for each in read_samples(path_of(folder, split))} for split in ("train", "test")
    )
    assert (len(train), len(test), len(train | test)) == (3, 1, 4)
    assert all(cause in done.stderr for cause in ("repeat another", "all but empty", "larger than"))


def test_a_loop_is_asked_about_without_any_directive():
    ((question, directive),) = loops_in(LOOP % 1, is_fortran=False)
    assert directive == "#pragma omp parallel for reduction(+:s)"
    assert "omp" not in question and question.endswith("x[i];\n  }")
    fortran = "!$OMP PARALLEL DO &\n!$OMP& PRIVATE(j)\ndo i=1,n\n do j=1,n\n enddo\nend do\nx = 1\n"
    assert list(loops_in(fortran, True)) == [
        ("do i=1,n\n do j=1,n\n enddo\nend do", "!$OMP PARALLEL DO PRIVATE(j)")
    ]


def test_directives_are_compared_by_what_they_do():
    own = clauses_of("#pragma omp parallel for private(a, b) reduction(+:s)")
    assert own == clauses_of("#pragma omp parallel for reduction( + : s) private(b,a) schedule(static)")
    assert own != clauses_of("#pragma omp parallel for private(a, b) reduction(max:s)")
    assert own != clauses_of("#pragma omp parallel for private(a) reduction(+:s)")


def test_a_stored_corpus_opens_and_a_damaged_one_is_named(tmp_path):
    stored = read_samples(ROOT / "tests" / "data" / "version-1" / "corpus-train.jsonl")
    assert [bool(each.loop) for each in stored] == [True, False]
    (tmp_path / "bad").write_text('{"format": 1, "text": 3}')
    with pytest.raises(InputError, match="bad:1: not a sample"):
        read_samples(tmp_path / "bad")


def test_each_exercise_can_be_passed_and_not_by_doing_nothing(tmp_path):
    listed = tomllib.loads(Path(__file__).with_name("solutions.toml").read_text())
    solutions = [body + "\n}" for own in listed.values() for body in own]
    cases = list(zip(exercises(), solutions, strict=True))
    cases += [(exercises()[at], "/* MPI_ */ return 0; }") for at in (0, 17)]

    def passes(number):
        (tmp_path / str(number)).mkdir()
        return cases[number][0].passes(cases[number][1], tmp_path / str(number))

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(passes, range(len(cases)))) == [True] * 25 + [False] * 2


def test_tuning_on_a_corpus_lowers_its_perplexity(corpus, tmp_path, monkeypatch):
    pytest.importorskip("peft")
    from scalejudge.analyzer.cli.main import main
    from scalejudge.analyzer.training import coding

    monkeypatch.setattr(coding, "exercises", lambda: exercises()[:1])
    monkeypatch.setattr(coding, "_BODY_TOKENS", 8)
    folder, adapter, figures = str(corpus[0]), str(tmp_path / "adapter"), tmp_path / "figures.json"
    options = ["--model", SMALL_MODEL, "--epochs=1", "--batch=2", "--learning-rate=1e-3"]
    assert main(["judge", "train", folder, "-o", adapter, *options]) == 0
    assert main(["judge", "eval", folder, "--adapter", adapter, "--json", str(figures)]) == 0
    guess, base, tuned = json.loads(figures.read_text())["coding"]
    assert tuned["perplexity"] < 0.9 * base["perplexity"]
    assert (guess["pragmas"]["right"], guess["pragmas"]["of"], tuned["kernels"]["of"]) == (0, 1, 1)
