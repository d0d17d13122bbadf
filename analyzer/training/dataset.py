"""Makes a data set: questions from the code, labelled by the counts that its runs gave.

`dataset` writes MPI programs from 59 families of kernels (sparse matrices, particles, graphs, meshes,
exchanges), under strong and weak scaling in one to three dimensions. It builds each and runs it 11 times on
2 to 16 ranks. A function's label is the order of growth that fits its block and trip counts; where no one
order fits clearly, it is left out. So are repeats, by a hash of the prompt, and prompts over
`--max-tokens`. Each family belongs to one split. Your own code goes whole into training with `--from`, or
into the test with `--hold-out`; it needs three values of each parameter.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.expectation import for_experiment
from scalejudge.analyzer.expectation.counting.costs import Keys
from scalejudge.analyzer.judge import BUDGET
from scalejudge.analyzer.judge.describe import Describer, Target, text_of
from scalejudge.analyzer.judge.prompt import formula_pattern, request_for
from scalejudge.analyzer.llm.prompts import estimate_tokens
from scalejudge.analyzer.profiles.load import load
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.mpirun import Mpirun
from scalejudge.analyzer.training.examples import SPLITS, Example, write_examples
from scalejudge.analyzer.training.generator import families, generate
from scalejudge.analyzer.training.labels import Labeller
from scalejudge.analyzer.training.measuring import measure


def labelled(
    experiment: Experiment, origin: str, left_out: Counter[str], binds: Iterable[str] = ()
) -> Iterator[Example]:
    """Each function that holds a loop or a hole. Its family is the name of its file."""
    analysis = for_experiment(experiment, list(binds), explains=True)
    if analysis is None:
        raise InputError(f"{origin}: these are no profiles of a program built with scalejudge's wrappers")
    labeller = Labeller(experiment)
    if not labeller.can_label:
        raise InputError(
            f"{origin}: labels need six runs or more, over at most three parameters with three values each"
        )
    rows = {region.id: row for row, region in enumerate(experiment.regions)}

    def proved(keys: Keys) -> str | None:
        cost = analysis.accounts[keys].cost.per_visit
        return None if cost.holes or analysis.regions[keys].id in analysis.withdrawn else text_of(cost)

    def size(row: int, target: Target) -> str | None:
        if target.leaf is None:
            return None if target.loop is None else labeller.trips(row, target.loop)
        leaf = rows.get(analysis.regions[target.leaf].id)
        is_message = analysis.accounts[target.leaf].kind == "mpi"
        return labeller.bytes_per_call(leaf) if leaf is not None and is_message else None

    describer = Describer(analysis, proved)
    for keys, account in analysis.accounts.items():
        region = analysis.regions[keys]
        if account.kind != "function" or region.id not in rows or account.waits:
            continue
        question, targets = describer.subject(keys)
        if not (question.loops or question.holes):
            continue
        row = rows[region.id]
        cost, holes = labeller.cost(row), {label: size(row, target) for label, target in targets.items()}
        if region.id in analysis.withdrawn or not question.source:
            left_out["their source is missing, or a run contradicted their proof"] += 1
        elif cost is None or None in holes.values():
            left_out["their counts fit no one order clearly"] += 1
        else:
            if proved(keys):  # asked all the same, so that a model can be compared with proof
                question = replace(question, at_least="1", at_most=None, asks_cost=True)
            sizes = {label: text for label, text in holes.items() if text}
            yield Example(Path(region.file or origin).stem, question, cost, sizes, proved(keys))


class Dataset:
    def __init__(self, max_tokens: int = BUDGET) -> None:
        self._max_tokens = max_tokens
        self._digests: set[str] = set()
        self.splits: dict[str, list[Example]] = {split: [] for split in SPLITS}
        self.left_out = Counter[str]()  # by cause

    def add_generated(self, seed: int, chosen: list[str] | None, folder: Path) -> None:
        if unknown := [name for name in chosen or () if name not in families()]:
            raise InputError(f"--family {unknown[0]}: the families are {', '.join(families())}")
        program = generate(seed, chosen)
        experiment = measure(program, folder, Mpirun.find())
        for example in labelled(experiment, str(folder), self.left_out, [program.parameter]):
            self._add(example, families()[example.family].split)

    def add_own(self, runs: str, split: str) -> None:
        """A whole code goes into one split, since its files resemble each other."""
        for example in labelled(load(runs), runs, self.left_out):
            self._add(replace(example, family=f"{Path(runs).resolve().name}/{example.family}"), split)

    def _add(self, example: Example, split: str) -> None:
        _, whole = request_for(example.question, 10**9)
        if estimate_tokens(whole.system + whole.user) > self._max_tokens:
            self.left_out[f"they are longer than {self._max_tokens} tokens"] += 1
        elif not _can_be_written(example):
            self.left_out["their label is outside the normal form"] += 1
        elif example.digest in self._digests:
            self.left_out["they repeat another"] += 1
        else:
            self._digests.add(example.digest)
            self.splits[split].append(example)

    def write(self, folder: Path) -> None:
        for split, examples in self.splits.items():
            write_examples(folder / f"{split}.jsonl", examples)


def _can_be_written(example: Example) -> bool:
    pattern = formula_pattern(example.question.names)
    return all(re.fullmatch(pattern, text) for text in (example.cost, *example.holes.values()))
