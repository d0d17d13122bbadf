"""Makes a data set: each code's most expensive open quantities, labelled by the trips that its runs counted.

A code goes whole into training with `--from`, or into the test with `--hold-out`.
A quantity whose trips fit none of the orders on offer is left out. So are repeats, by a hash
of the prompt, and prompts over `--max-tokens`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.thresholds import NEIGHBOURS_SETTLE
from scalejudge.analyzer.expectation import for_experiment
from scalejudge.analyzer.judge import BUDGET
from scalejudge.analyzer.judge.describe import Describer
from scalejudge.analyzer.judge.excerpts import variables_in
from scalejudge.analyzer.judge.open_loops import OpenLoops
from scalejudge.analyzer.judge.prompt import request_for
from scalejudge.analyzer.judge.question import Question
from scalejudge.analyzer.profiles.load import load
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.training.examples import SPLITS, Example, write_examples
from scalejudge.analyzer.training.labels import FEWEST_RANKS, Labeller

PER_CODE = 30


def labelled(experiment: Experiment, origin: str, code: str, left_out: Counter[str]) -> Iterator[Example]:
    """The most expensive first. `left_out` counts the others by cause."""
    if not (labeller := Labeller(experiment)).can_label:
        raise InputError(
            f"{origin}: labels need a run on {FEWEST_RANKS} ranks or more, a smaller one on"
            f" {NEIGHBOURS_SETTLE}"
            " or more, and two values of each size; `scalejudge run --launcher emulate` makes them"
        )
    if (analysis := for_experiment(experiment, explains=True)) is None:
        raise InputError(f"{origin}: these are no profiles of a program built with scalejudge's wrappers")
    found, seen = OpenLoops(analysis, experiment), set()
    describer = Describer(analysis, found, experiment)
    for loop in (subject.loops[0] for subject in found.quantities()):
        if (trips := labeller.trips(loop)) is None:
            left_out["their loops have no count in the largest runs"] += 1
        elif not (question := describer.question(loop)).source:
            left_out["their source is missing"] += 1
        elif (order := labeller.order(trips, question.choices)) is None:
            left_out["their trips fit no one order on offer"] += 1
        elif (spelling := (order, *_spelling(question))) in seen:
            left_out["they repeat another"] += 1
        else:
            seen.add(spelling)
            yield Example(code, question, order, is_nested=loop.factors[0].outer is not None)


def _spelling(question: Question) -> list[str]:
    """The names in its header. A header such as `while (1)` has only a keyword, so its body stands in."""
    names = sorted({name for name, _ in variables_in(question.loop)})
    return names if names[1:] else [line.text for line in question.source]


class Dataset:
    def __init__(self, max_tokens: int = BUDGET) -> None:
        self._max_tokens = max_tokens
        self._names: dict[Path, str] = {}
        self._digests: set[str] = set()
        self.splits: dict[str, list[Example]] = {split: [] for split in SPLITS}
        self.left_out = Counter[str]()  # by cause

    def add_code(self, runs: str, split: str, most: int = PER_CODE) -> None:
        """A whole code goes into one split, since its files resemble each other."""
        code = self._name_of(Path(runs).resolve())
        for example in islice(labelled(load(runs), runs, code, self.left_out), most):
            self._add(example, split)

    def _name_of(self, runs: Path) -> str:
        """Two folders are two codes, whatever they are called."""
        if runs not in self._names:
            name = runs.parent.name if runs.name == "runs" else runs.name
            names = (name if copy == 1 else f"{name}-{copy}" for copy in count(1))
            self._names[runs] = next(each for each in names if each not in self._names.values())
        return self._names[runs]

    def _add(self, example: Example, split: str) -> None:
        fitted, whole = (request_for(example.question, budget) for budget in (self._max_tokens, 10**9))
        if fitted.user != whole.user:
            self.left_out[f"they are longer than {self._max_tokens} tokens"] += 1
        elif example.digest in self._digests:
            self.left_out["they repeat another"] += 1
        else:
            self._digests.add(example.digest)
            self.splits[split].append(example)

    def write(self, folder: Path) -> None:
        for split, examples in self.splits.items():
            write_examples(folder / f"{split}.jsonl", examples)
