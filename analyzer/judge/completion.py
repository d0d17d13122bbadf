"""Asks about the costliest open quantities, and multiplies the answers into each call path's expectation."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.regions import Expectation, Expected, Judgement, Quantity
from scalejudge.analyzer.expectation.analysis import UNREACHED, Analysis, tuned_for_analysis
from scalejudge.analyzer.expectation.deriving.call_paths import Amount
from scalejudge.analyzer.expectation.deriving.statements import proved_visit
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.growth.assumptions import strongest
from scalejudge.analyzer.growth.terms import UNIT, format_terms, parse_terms
from scalejudge.analyzer.judge import CONFIDENCE, PROMPTS, Judge, orders
from scalejudge.analyzer.judge.answers import Answer, NoAnswer, consult
from scalejudge.analyzer.judge.describe import Describer
from scalejudge.analyzer.judge.excerpts import FileLine
from scalejudge.analyzer.judge.open_loops import OpenLoops, OpenQuantity
from scalejudge.analyzer.llm.client import Client
from scalejudge.analyzer.support.phrases import is_made_up, one_line


class Completion:
    def __init__(self, judge: Judge, analysis: Analysis, experiment: Experiment | None) -> None:
        self._judge, self._proved, self._progress = judge, analysis.expectation, analysis.request.progress
        with tuned_for_analysis():
            found = OpenLoops(analysis, experiment)
            self._paths, self._subjects = found.paths, found.quantities()
        self._describer = Describer(analysis, found, experiment)
        # Without runs, the answers are all that there is to go by.
        most = judge.prompts or (PROMPTS if experiment else None)
        with tuned_for_analysis():
            parts = [part for each in self._subjects[:most] for part in each.split(self._describer.source_of)]
        self._subjects = sorted(parts, key=lambda each: -each.cost)[:most]
        by_default = CONFIDENCE if experiment else 0
        self._least = by_default if judge.confidence is None else judge.confidence
        self._answers: dict[str, Answer] = {}  # by the name of their quantity
        self._calls: dict[str, Amount] = {}  # the cost of one, by the id of its region
        self._lengths: dict[str, str] = {}  # of its message, likewise
        self._model, self._has_runs = "", experiment is not None

    def run(self) -> Expectation:
        warnings, proved = self._ask(), self._proved
        answered = [each for each in self._subjects if each.name in self._answers]
        for subject in answered:
            self._bound_its_loops(subject)
        with tuned_for_analysis():
            self._paths.multiply_again()
        whole = (each for each in answered if each.is_whole)
        said = {loop.line: self._answers[each.name].order for each in whole for loop in each.loops}
        holes = (replace(hole, llm=said.get(FileLine(hole.file, hole.line))) for hole in proved.holes)
        quantities = {each.name: each for each in proved.quantities}
        quantities |= {each.name: each for subject in answered for each in self._quantities(subject)}
        return replace(
            proved.with_warnings(*warnings),
            guessed={
                region: expected
                for region, expected in self._completed()
                if expected != proved.expected.get(region, UNREACHED)
            },
            holes=tuple(holes),
            quantities=tuple(quantities.values()),
        )

    def _ask(self) -> list[str]:
        """Keeps the answers that are sure enough, and returns warnings about the rest."""
        with tuned_for_analysis():
            questions = [(each, self._describer.question(each.loops[0])) for each in self._subjects]
        # Without its source, a model would have nothing but a name to go by.
        asked = [(subject, question) for subject, question in questions if question.source]
        places = (subject.loops[0].line for subject, _ in asked)
        steps = (
            f"question {number} of {len(asked)} to the language model, on {os.path.basename(file)}:{line}"
            for number, (file, line) in enumerate(places, 1)
        )

        def advance() -> None:
            self._progress(next(steps, "multiplying the language model's answers"), 0)

        advance()
        client = Client(self._judge.endpoint, advance)
        results = consult(self._judge, client, [question for _, question in asked])
        self._model, refusals = one_line(client.model or "", 200), []
        for (subject, _), result in zip(asked, results, strict=True):
            if isinstance(result, NoAnswer):
                refusals.append(result)
            elif result.confidence < self._least:
                refusals.append(NoAnswer(f"the model is under {self._least:.0%} sure (--llm-confidence)"))
            else:
                self._answers[subject.name] = result
        return list(self._warnings(refusals, len(asked)))

    def _bound_its_loops(self, subject: OpenQuantity) -> None:
        """An answer about a nest that one macro or statement makes goes to its outermost loops."""
        order = parse_terms(self._answers[subject.name].order)
        for _, path, positions, *_, call in subject.loops:
            if call is not None:
                latency = parse_terms(mpi_costs.latency(call.name) if call.kind == "mpi" else "1")
                self._lengths[call.id] = format_terms(order)
                self._calls[call.id] = Amount(order | latency, frozenset(), guesses=(subject.name,))
            for at in positions:
                own = frozenset([UNIT]) if path.factors[at].outer in positions else order
                path.bounds[at] = replace(
                    path.bounds[at], order=own, values=None, size=None, guess=subject.name
                )

    def _quantities(self, subject: OpenQuantity) -> Iterator[Quantity]:
        """A declaration would hold for every call path, and for the first loop of a line."""
        lines = sorted({loop.line for loop in subject.loops if loop.header == 0 and subject.is_whole})
        places = tuple(f"{self._describer.sources.short_name(file)}:{number}" for file, number in lines)
        for each in subject.quantities:
            yield replace(each, expr=self._answers[subject.name].order, source="llm", places=places)

    def _completed(self) -> Iterator[tuple[str, Expected]]:
        for path in self._paths.found.values():
            old = self._proved.expected.get(path.region.id, UNREACHED)
            yield path.region.id, self._stated(old, path.visits, proved_visit(old) or path.per_visit)
            for leaf in self._paths.leaves.get(path.region.id, ()):
                old = self._proved.expected.get(leaf.id, UNREACHED)
                if leaf.kind == "mpi" and (length := self._lengths.get(leaf.id)):
                    moved = old.calls and orders.product(old.calls, length)
                    old = replace(old, bytes_per_call=length, bytes=moved)
                if (calls := self._paths.calls_of(leaf, path)) is not None:
                    yield (
                        leaf.id,
                        self._stated(
                            old, calls, proved_visit(old) or self._calls.get(leaf.id), leaf.kind == "mpi"
                        ),
                    )

    def _stated(
        self, old: Expected, visits: Amount, per_visit: Amount | None, is_mpi: bool = False
    ) -> Expected:
        """As an upper bound, since less work than a model guessed is no fault of the program."""
        if old.expr is not None or old.waits:
            return old
        new, used = old, list[Amount]()
        if per_visit and not per_visit.unknown and per_visit.guesses:
            new = replace(new, per_visit=_text(per_visit), per_visit_source="llm", per_visit_bound="upper")
            used.append(per_visit)
        if is_mpi and old.calls is None and not visits.unknown and visits.guesses:
            moved = old.bytes_per_call and orders.product(_text(visits), old.bytes_per_call)
            new = replace(new, calls=_text(visits), bytes=old.bytes or moved)
            used.append(visits)
        if per_visit and not (total := visits.times(per_visit)).unknown and total.guesses:
            new = replace(new, expr=_text(total), source="llm", bound="upper", reason=None)
            used.append(total)
        elif per_visit and not total.unknown and not self._has_runs:  # the summaries alone bound it
            return replace(old, expr=_text(total), source="derived", bound="upper", reason=None)
        if not used:
            return old
        assumes = {*old.assumptions, *(each for amount in used for each in amount.assumes)}
        assumes.update(each for amount in used for each in orders.growth(_text(amount)).assumes)
        return replace(new, judgement=self._judgement(used, per_visit), assumptions=strongest(assumes))

    def _judgement(self, amounts: list[Amount], per_visit: Amount | None) -> Judgement:
        used = {name: self._answers[name] for amount in amounts for name in amount.guesses}
        weakest = min(used.values(), key=lambda answer: answer.confidence)
        trust = math.inf if self._judge.trust is None else self._judge.trust
        of_a_visit = [self._answers[name] for name in (per_visit.guesses if per_visit else ())]
        return Judgement(
            self._model,
            "; ".join(
                each.reason if is_made_up(name.partition("@")[0]) else f"{name}: {each.reason}"
                for name, each in used.items()
            ),
            weakest.votes,
            weakest.samples,
            tuple((name, answer.order) for name, answer in used.items()),
            round(weakest.confidence, 3),
            trusted=weakest.confidence >= trust,
            trusted_per_visit=all(answer.confidence >= trust for answer in of_a_visit),
        )

    def _warnings(self, refusals: list[NoAnswer], asked: int) -> Iterator[str]:
        for is_fault in (True, False):
            if causes := Counter(each.cause for each in refusals if each.is_fault == is_fault):
                what = f"{self._judge.endpoint.url} failed" if is_fault else "no answer was accepted"
                yield (
                    f"--llm: {what} for {causes.total()} of {asked} quantities, which stay unknown:"
                    f" {'; '.join(cause for cause, _ in causes.most_common(3))}"
                )
        files = {subject.loops[0].line.file for subject in self._subjects}
        if unread := sorted(file for file in files if not self._describer.sources.lines(file)):
            others = f" and {len(unread) - 1} more files" if unread[1:] else ""
            yield (
                f"--llm: the model saw no source of {os.path.basename(unread[0])}{others}: changed since the"
                " build, or found neither where it was built nor below this folder"
            )


def _text(amount: Amount) -> str:
    return orders.product(format_terms(amount.upper))
