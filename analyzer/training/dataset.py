"""Makes a data set: each code's most expensive open quantities, labelled by the trips that its runs counted.

A code goes whole into training with `--from`, or into the test with `--hold-out`; it needs three values of
each parameter. A quantity whose trips fit none of the orders on offer is left out. So are repeats, by a hash
of the prompt, and prompts over `--max-tokens`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.expectation import for_experiment
from scalejudge.analyzer.judge import BUDGET
from scalejudge.analyzer.judge.describe import Describer
from scalejudge.analyzer.judge.prompt import request_for
from scalejudge.analyzer.judge.provenance import variables_in
from scalejudge.analyzer.profiles.load import load
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.training.examples import SPLITS, Example, write_examples
from scalejudge.analyzer.training.labels import Labeller

PER_CODE = 30


def labelled(experiment: Experiment, origin: str, code: str, left_out: Counter[str]) -> Iterator[Example]:
    """The most expensive first. `left_out` counts the others by cause."""
    analysis = for_experiment(experiment, explains=True)
    if analysis is None:
        raise InputError(f"{origin}: these are no profiles of a program built with scalejudge's wrappers")
    labeller, describer = Labeller(experiment), Describer(analysis, experiment)
    if not labeller.can_label:
        raise InputError(f"{origin}: labels need six runs or more, and parameters with three values each")
    seen = set()
    for subject in describer.subjects():
        question, loop = describer.question(subject), subject.loops[0]
        if not question.source:
            left_out["their source is missing"] += 1
        elif (order := labeller.order(labeller.readings(subject.quantities), question.choices)) is None:
            left_out["their loops did not run, or fit no one order on offer"] += 1
        elif (spelling := (order, *sorted({name for name, _ in variables_in(question.loop)}))) in seen:
            left_out["they repeat another"] += 1
        else:
            seen.add(spelling)
            yield Example(code, question, order, is_nested=loop.depth > 0)


class Dataset:
    def __init__(self, max_tokens: int = BUDGET) -> None:
        self._max_tokens = max_tokens
        self._digests: set[str] = set()
        self.splits: dict[str, list[Example]] = {split: [] for split in SPLITS}
        self.left_out = Counter[str]()  # by cause

    def add_code(self, runs: str, split: str, most: int = PER_CODE) -> None:
        """A whole code goes into one split, since its files resemble each other."""
        path = Path(runs).resolve()
        code = path.parent.name if path.name == "runs" else path.name
        for example in islice(labelled(load(runs), runs, code, self.left_out), most):
            self._add(example, split)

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
