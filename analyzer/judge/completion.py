"""Asks about each function that proof left open, callees first, and puts the answers into the expectation."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from scalejudge.analyzer.data.regions import Expected, Judgement, Region
from scalejudge.analyzer.expectation.analysis import Analysis
from scalejudge.analyzer.expectation.counting.costs import Keys
from scalejudge.analyzer.growth.assumptions import parse_assumptions, stated_assumptions
from scalejudge.analyzer.growth.bounds import Growth
from scalejudge.analyzer.judge import Judge, orders
from scalejudge.analyzer.judge.answers import Answer, NoAnswer, consult
from scalejudge.analyzer.judge.describe import Describer, text_of
from scalejudge.analyzer.llm.client import Client
from scalejudge.analyzer.support.phrases import one_line
from scalejudge.analyzer.support.progress import counting


class _Fill(NamedTuple):
    text: str
    answer: Answer


class Completion:
    def __init__(self, judge: Judge, analysis: Analysis) -> None:
        self._judge, self._analysis = judge, analysis
        self._describer = Describer(analysis, self._cost_of)
        self._answers: dict[Keys, Answer] = {}
        self._fills: dict[Keys, dict[str, _Fill]] = {}  # by the function that was asked, then by hole
        self._refusals: dict[str, NoAnswer] = {}  # by region id
        self._model = ""

    def run(self, unreached: Sequence[Region]) -> None:
        analysis = self._analysis
        waves = self._waves()
        defined = {
            (d.function.name, d.function.line): d.function for d in analysis.program.regions_by_key.values()
        }
        shapes = {r.id: defined[r.name, r.line] for r in unreached if r.line and (r.name, r.line) in defined}
        asked = sum(map(len, waves)) + len(shapes)
        with counting("asking the language model", asked) as advance:
            client = Client(self._judge.endpoint, advance)
            for wave in waves:
                self._ask(client, wave)
            results = consult(self._judge, client, list(map(self._describer.unreached, shapes.values())))
        self._model = one_line(client.model or "", 200)
        expected = analysis.expectation.expected
        for keys, region in analysis.regions.items():
            if region.id not in analysis.withdrawn:
                expected[region.id] = self._completed(keys, expected[region.id])
        for id_, result in zip(shapes, results, strict=True):
            if isinstance(result, NoAnswer):
                self._refusals[id_] = result
            else:
                expected[id_] = self._stated(expected[id_], None, result.cost, [result], {})
        for id_, refusal in self._refusals.items():
            if expected[id_].reason and not refusal.is_fault:
                expected[id_] = replace(expected[id_], reason=f"{expected[id_].reason}; {refusal.cause}")
        self._mark_holes()
        files = {self._describer.function(keys).file for wave in waves for keys in wave}
        analysis.expectation.warnings += self._warnings(asked, files)

    def _is_open(self, keys: Keys) -> bool:
        analysis = self._analysis
        account = analysis.accounts[keys]
        if account.kind != "function" or analysis.regions[keys].id in analysis.withdrawn:
            return False
        holes = analysis.holes.among(account.cost.per_visit.holes)
        return bool(self._describer.targets(keys) or (holes and not any(hole.polls for hole in holes)))

    def _waves(self) -> list[list[Keys]]:
        """A function comes in a later wave than any open function that it calls."""
        heights: dict[Keys, int] = {}
        waves: dict[int, list[Keys]] = {}
        for keys in sorted(self._analysis.accounts, key=len, reverse=True):
            height = heights.get(keys, 0)
            if self._is_open(keys):
                waves.setdefault(height, []).append(keys)
                heights[keys[:-1]] = max(heights.get(keys[:-1], 0), height + 1)
        return [waves[height] for height in sorted(waves)]

    def _ask(self, client: Client, wave: list[Keys]) -> None:
        subjects = [self._describer.subject(keys) for keys in wave]
        results = consult(self._judge, client, [subject.question for subject in subjects])
        for keys, subject, result in zip(wave, subjects, results, strict=True):
            if isinstance(result, NoAnswer):
                self._refusals[self._analysis.regions[keys].id] = result
            else:
                self._answers[keys] = result
                self._fills[keys] = {
                    subject.targets[label].base: _Fill(text, result) for label, text in result.holes.items()
                }

    def _cost_of(self, keys: Keys) -> str | None:
        cost = self._analysis.accounts[keys].cost.per_visit
        if not cost.holes:
            return text_of(cost)
        judged = self._answers.get(keys, Answer()).cost
        return judged and f"{judged} (judged)"

    def _completed(self, keys: Keys, old: Expected) -> Expected:
        account = self._analysis.accounts[keys]
        if not account.cost.total.holes:
            return old
        # A hole is filled for the call path on which it was asked: another caller may pass other data.
        fills = {b: f for d in range(1, len(keys) + 1) for b, f in self._fills.get(keys[:d], {}).items()}
        texts = {base: fill.text for base, fill in fills.items()}
        used: dict[str, _Fill] = {}

        def fill_in(growth: Growth) -> str | None:
            text = orders.filled(text_of(growth), texts)
            used.update((base, fills[base]) for base in sorted(growth.holes) if text)
            return text

        own = self._answers.get(keys)
        judged = own.cost if own and account.cost.per_visit.holes and not old.waits else None
        per_visit = fill_in(account.cost.per_visit)
        if judged and not (per_visit and orders.same(judged, per_visit)):
            visits = fill_in(account.visits)
            per_visit, total = judged, visits and orders.filled(f"({visits})*({judged})", {})
        else:
            total = fill_in(account.cost.total)
        if account.kind == "mpi":
            old = replace(
                old,
                calls=old.calls or fill_in(account.visits),
                bytes=old.bytes or (fill_in(account.bytes.total) if total else None),
                bytes_per_call=old.bytes_per_call or fill_in(account.bytes.per_visit),
            )
        answers = [*([own] if own and judged else []), *(fill.answer for fill in used.values())]
        if not answers:
            return old
        if total:
            old = replace(
                old,
                assumes=stated_assumptions({*parse_assumptions(old.assumes), *account.cost.total.assumes}),
            )
        return self._stated(old, total, per_visit, answers, used)

    def _stated(
        self,
        old: Expected,
        total: str | None,
        per_visit: str | None,
        answers: list[Answer],
        fills: dict[str, _Fill],
    ) -> Expected:
        """As an upper bound, since less work than a model guessed is no fault of the program."""
        holes = self._analysis.holes.by_base
        judgement = Judgement(
            self._model,
            " / ".join(dict.fromkeys(answer.reason for answer in answers if answer.reason)),
            min(answer.votes for answer in answers),
            self._judge.samples,
            tuple((holes[base].name, fill.text) for base, fill in fills.items()),
        )
        assumes = {
            *parse_assumptions(old.assumes),
            *(a for t in (total, per_visit) if t for a in orders.growth(t).assumes),
        }
        new = replace(old, judgement=judgement, assumes=stated_assumptions(assumes))
        if per_visit and old.per_visit is None:
            new = replace(new, per_visit=per_visit, per_visit_source="llm", per_visit_bound="upper")
        return replace(new, expr=total, source="llm", bound="upper", reason=None) if total else new

    def _mark_holes(self) -> None:
        said: dict[tuple[str, int, str], dict[str, None]] = {}
        for fills in self._fills.values():
            for base, fill in fills.items():
                hole = self._analysis.holes.by_base[base]
                said.setdefault((hole.site.file, hole.site.line, hole.reason), {})[fill.text] = None
        expectation = self._analysis.expectation
        expectation.holes = [
            replace(hole, llm=" + ".join(said.get((hole.file, hole.line, hole.reason), ())) or None)
            for hole in expectation.holes
        ]

    def _warnings(self, asked: int, files: Iterable[str]) -> list[str]:
        warnings = []
        for is_fault in (True, False):
            causes = Counter(r.cause for r in self._refusals.values() if r.is_fault == is_fault)
            if causes:
                what = f"{self._judge.endpoint.url} failed" if is_fault else "no answer was accepted"
                warnings.append(
                    f"--llm: {what} for {causes.total()} of {asked} functions, which keep only what is"
                    f" proved: {'; '.join(cause for cause, _ in causes.most_common(3))}"
                )
        if unread := sorted(file for file in files if not self._describer.sources.lines(file)):
            others = f" and {len(unread) - 1} more files" if unread[1:] else ""
            warnings.append(
                f"--llm: the model saw no source of {os.path.basename(unread[0])}{others}: changed since the"
                " build, or found neither where it was built nor below this folder"
            )
        return warnings
