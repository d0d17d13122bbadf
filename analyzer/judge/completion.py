"""Asks about the most expensive quantities that proof left open, and applies each answer everywhere."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.regions import Expectation, Expected, Judgement
from scalejudge.analyzer.expectation.analysis import Analysis
from scalejudge.analyzer.expectation.counting.costs import Account
from scalejudge.analyzer.growth.assumptions import strongest
from scalejudge.analyzer.growth.bounds import Growth
from scalejudge.analyzer.judge import Judge, orders
from scalejudge.analyzer.judge.answers import Answer, NoAnswer, consult
from scalejudge.analyzer.judge.describe import Describer, OpenQuantity, text_of
from scalejudge.analyzer.llm.client import Client
from scalejudge.analyzer.support.phrases import one_line
from scalejudge.analyzer.support.progress import counting

_NAME = re.compile(r"(?<![\w.])[A-Za-z_][\w.]*(?![\w.(])")


class _Fill(NamedTuple):
    quantity: str
    answer: Answer


class Completion:
    def __init__(self, judge: Judge, analysis: Analysis, experiment: Experiment | None) -> None:
        self._judge, self._analysis, self._describer = judge, analysis, Describer(analysis, experiment)
        self._by_quantity: dict[str, _Fill] = {}
        self._by_hole: dict[str, _Fill] = {}
        self._proved = {each.name: each.expr for each in analysis.expectation.quantities if each.expr}
        self._places: dict[str, tuple[str, ...]] = {}
        self._model = ""

    def run(self) -> Expectation:
        proved, subjects = self._analysis.expectation, self._describer.subjects()
        warnings = self._ask(subjects[: self._judge.prompts])
        said = {name: fill.answer.order for name, fill in self._by_quantity.items()}
        at = {place: said[name] for name, places in self._places.items() for place in places}
        answered = (each for subject in subjects for each in subject.quantities if each.name in said)
        return replace(
            proved.with_warnings(*warnings),
            guessed=self._guessed(),
            holes=tuple(
                replace(hole, llm=said.get(hole.quantity or "") or at.get(hole.name)) for hole in proved.holes
            ),
            quantities=tuple(
                replace(each, expr=said[name], source="llm", places=self._places[name])
                if name in said
                else each
                for name, each in {each.name: each for each in (*proved.quantities, *answered)}.items()
            ),
        )

    def _ask(self, subjects: list[OpenQuantity]) -> list[str]:
        """Keeps the answers that are sure enough, and returns warnings about the rest."""
        questions = ((subject, self._describer.question(subject)) for subject in subjects)
        # Without its source, a model would have nothing but a name to go by.
        asked = [(subject, question) for subject, question in questions if question.source]
        with counting("asking the language model", len(asked)) as advance:
            client = Client(self._judge.endpoint, advance)
            results = consult(self._judge, client, [question for _, question in asked])
        self._model, refusals = one_line(client.model or "", 200), []
        for (subject, _), result in zip(asked, results, strict=True):
            if isinstance(result, NoAnswer):
                refusals.append(result)
            elif result.confidence < self._judge.confidence:
                refusals.append(
                    NoAnswer(f"the model is under {self._judge.confidence:.0%} sure (--llm-confidence)")
                )
            else:
                self._keep(subject, result)
        return list(self._warnings(refusals, len(asked), subjects))

    def _guessed(self) -> dict[str, Expected]:
        analysis = self._analysis
        completed = {
            region.id: self._completed(analysis.accounts[keys], analysis.expectation.expected[region.id])
            for keys, region in analysis.regions.items()
            if region.id not in analysis.withdrawn
        }
        return {region: expected for region, expected in completed.items() if expected.judgement}

    def _keep(self, subject: OpenQuantity, answer: Answer) -> None:
        self._by_quantity |= {each.name: _Fill(each.name, answer) for each in subject.quantities}
        lines = {loop.line for loop in subject.loops}
        places = tuple(f"{os.path.basename(file)}:{number}" for file, number in sorted(lines))
        self._places |= {each.name: places for each in subject.quantities}
        for base, hole in self._analysis.holes.by_base.items():
            if hole.is_factor and not hole.polls and (hole.site.file, hole.site.line) in lines:
                self._by_hole[base] = _Fill(subject.quantities[0].name, answer)

    def _completed(self, account: Account, old: Expected) -> Expected:
        if old.expr is not None or old.waits:
            return old
        used: dict[str, Answer] = {}

        def fill_in(growth: Growth) -> str | None:
            fills = {base: self._by_hole[base] for base in sorted(growth.holes) if base in self._by_hole}
            texts = {base: str(fill.answer.order) for base, fill in fills.items()}
            text = orders.filled(text_of(growth), texts) if growth.upper else None
            used.update(fills.values() if text else ())
            return text

        per_visit = (
            old.per_visit or fill_in(account.cost.per_visit) or self._from_quantities(old.symbolic, used)
        )
        total = fill_in(account.cost.total)
        if not total and per_visit and (visits := fill_in(account.visits)):
            total = orders.filled(f"({visits})*({per_visit})", {})
        if account.kind == "mpi":
            old = replace(
                old,
                calls=old.calls or fill_in(account.visits),
                bytes=old.bytes or (fill_in(account.bytes.total) if total else None),
                bytes_per_call=old.bytes_per_call or fill_in(account.bytes.per_visit),
            )
        return self._stated(old, total, per_visit, used, account) if used else old

    def _from_quantities(self, symbolic: str | None, used: dict[str, Answer]) -> str | None:
        """This needs no proof from `main`, so it also serves the call paths that proof did not reach."""
        names = dict.fromkeys(_NAME.findall(symbolic or ""))
        fills = [self._by_quantity[name] for name in names if name in self._by_quantity]
        known = {name: name for name in self._analysis.request.parameters} | self._proved
        known |= {name: str(answer.order) for name, answer in fills}
        if not symbolic or not fills or not names.keys() <= known.keys():
            return None
        text = orders.filled(_NAME.sub(lambda name: f"(1 + {known[name[0]]})", symbolic), {})
        used.update(fills if text else ())
        return text

    def _stated(
        self,
        old: Expected,
        total: str | None,
        per_visit: str | None,
        used: dict[str, Answer],
        account: Account,
    ) -> Expected:
        """As an upper bound, since less work than a model guessed is no fault of the program."""
        weakest = min(used.values(), key=lambda answer: answer.confidence)
        judgement = Judgement(
            self._model,
            "; ".join(f"{name}: {answer.reason}" for name, answer in used.items()),
            weakest.votes,
            weakest.samples,
            tuple((name, str(answer.order)) for name, answer in used.items()),
            round(weakest.confidence, 3),
        )
        assumes = {*old.assumptions, *(account.cost.total.assumes if total else ())}
        assumes.update(each for text in (total, per_visit) if text for each in orders.growth(text).assumes)
        new = replace(old, judgement=judgement, assumptions=strongest(assumes))
        if per_visit and old.per_visit is None:
            new = replace(new, per_visit=per_visit, per_visit_source="llm", per_visit_bound="upper")
        return replace(new, expr=total, source="llm", bound="upper", reason=None) if total else new

    def _warnings(self, refusals: list[NoAnswer], asked: int, subjects: list[OpenQuantity]) -> Iterator[str]:
        for is_fault in (True, False):
            if causes := Counter(each.cause for each in refusals if each.is_fault == is_fault):
                what = f"{self._judge.endpoint.url} failed" if is_fault else "no answer was accepted"
                yield (
                    f"--llm: {what} for {causes.total()} of {asked} quantities, which stay unknown:"
                    f" {'; '.join(cause for cause, _ in causes.most_common(3))}"
                )
        files = {loop.line.file for subject in subjects for loop in subject.loops}
        if unread := sorted(file for file in files if not self._describer.sources.lines(file)):
            others = f" and {len(unread) - 1} more files" if unread[1:] else ""
            yield (
                f"--llm: the model saw no source of {os.path.basename(unread[0])}{others}: changed since the"
                " build, or found neither where it was built nor below this folder"
            )
