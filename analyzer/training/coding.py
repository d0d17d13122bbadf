"""How well a model knows a team's code: perplexity, directives right, and exercises passed."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import torch
from peft import PeftModel

from scalejudge.analyzer.llm.adapters import Adapter
from scalejudge.analyzer.support.progress import counting
from scalejudge.analyzer.training.corpus import Sample, clauses_of
from scalejudge.analyzer.training.evaluation import Accuracy, accuracy
from scalejudge.analyzer.training.exercises import exercises
from scalejudge.analyzer.training.lessons import Lesson
from scalejudge.analyzer.training.local_model import LocalModel

_DIRECTIVE_TOKENS, _BODY_TOKENS = 48, 160


@dataclass(frozen=True)
class Coding:
    method: str
    perplexity: float | None
    pragmas: Accuracy
    kernels: Accuracy | None


def _pragmas(loops: Sequence[Sample], answers: Sequence[str]) -> Accuracy:
    def directive(answer: str) -> str:
        return next((line for line in answer.splitlines() if "omp" in line.lower()), "")

    pairs = zip(loops, answers, strict=True)
    return accuracy(
        [(each.file, clauses_of(directive(said)) == clauses_of(each.text)) for each, said in pairs]
    )


def measured(samples: Sequence[Sample], name: str, adapter: Adapter | None) -> Iterator[Coding]:
    loops, texts = [each for each in samples if each.loop], [each for each in samples if not each.loop]
    plain = [
        "#pragma omp parallel for" if each.text.startswith("#") else "!$omp parallel do" for each in loops
    ]
    yield Coding("always a parallel loop without clauses", None, _pragmas(loops, plain), None)
    model = LocalModel(name)
    tuned = PeftModel.from_pretrained(model.network, adapter.folder) if adapter else None
    for method in ("the base model", "the tuned model") if tuned else ("the model",):
        with torch.no_grad(), tuned.disable_adapter() if tuned and "base" in method else nullcontext():
            yield _measured(model, method, loops, texts)


def _measured(model: LocalModel, method: str, loops: Sequence[Sample], texts: Sequence[Sample]) -> Coding:
    tasks, surprise, tokens = exercises(), 0.0, 0
    with (
        counting(f"measuring {method}", len(texts) + len(tasks)) as advance,
        tempfile.TemporaryDirectory() as scratch,
    ):
        for each in texts:
            loss, count = model.loss(Lesson.of(each))
            surprise, tokens = surprise + loss.item() * count, tokens + count
            advance()
        answers = model.continued([model.prompt(each.messages) for each in loops], _DIRECTIVE_TOKENS)
        passed = []
        for task, body in zip(
            tasks, model.continued([each.opening for each in tasks], _BODY_TOKENS), strict=True
        ):
            passed.append((task.task, task.passes(body, Path(scratch))))
            advance()
    return Coding(
        method, math.exp(surprise / tokens) if tokens else None, _pragmas(loops, answers), accuracy(passed)
    )
