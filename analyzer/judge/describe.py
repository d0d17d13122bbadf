"""Turns what the analysis knows of a quantity into a question."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from textwrap import dedent
from typing import NamedTuple

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.regions import BoundedLoop, Quantity
from scalejudge.analyzer.data.sources import Sources
from scalejudge.analyzer.expectation.analysis import Analysis
from scalejudge.analyzer.expectation.counting.costs import Keys
from scalejudge.analyzer.expectation.summarising.quantities import short_name
from scalejudge.analyzer.growth.bounds import Growth, tidied
from scalejudge.analyzer.growth.terms import Term, format_terms, terms_in
from scalejudge.analyzer.judge import orders
from scalejudge.analyzer.judge.choices import choices_for, share_of
from scalejudge.analyzer.judge.counted_share import counted_share
from scalejudge.analyzer.judge.excerpts import FileLine, LoopExcerpts
from scalejudge.analyzer.judge.orders import BadFormulaError
from scalejudge.analyzer.judge.provenance import Provenance, variables_in
from scalejudge.analyzer.judge.question import Question, Quoted
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.settings import setting
from scalejudge.passes.summary import Function

_MOST_LOOPS, _MOST_FOUND, _MOST_VALUES, _BODY_LINES = 2, 4, 4, 2


class BoundLoop(NamedTuple):
    line: FileLine
    depth: int  # the loops around it in its function
    keys: Keys


class OpenQuantity(NamedTuple):
    """The quantities that one declaration stands for. Each call path may give it a name of its own."""

    quantities: list[Quantity]
    loops: list[BoundLoop]


def text_of(growth: Growth) -> str:
    return format_terms(tidied(growth).upper)


def _name_of(function: Function | None) -> str:
    name = short_name(function.name) if function else ""
    return "" if not name or name.startswith(("_Z", "_Q")) else f" in {name}"


class Describer:
    def __init__(self, analysis: Analysis, experiment: Experiment | None = None) -> None:
        self._analysis, self._experiment = analysis, experiment
        self.sources = Sources(analysis.program)
        self._excerpts, self._provenance = LoopExcerpts(self.sources), Provenance(self.sources, self._value)
        self._keys = {region.id: keys for keys, region in analysis.regions.items()}

    def subjects(self) -> list[OpenQuantity]:
        """Those that proof leaves open and some region's cost waits for, the most expensive first."""
        expected, found = self._analysis.expectation.expected, dict[object, OpenQuantity]()
        for quantity in (*self._analysis.expectation.quantities, *self._unnamed()):
            waiting = [expected[region] for region in quantity.regions if expected[region].expr is None]
            loops = [loop for loop in self._loops(quantity) if not self._excerpts.is_implied(loop.line)]
            if quantity.expr is None and loops and not all(each.waits for each in waiting):
                place = quantity.file, quantity.line, re.sub(r"_\d+$", "", quantity.name.rpartition(".")[2])
                subject = found.setdefault(place, OpenQuantity([], []))
                subject.quantities.append(quantity)
                subject.loops.extend(loops)
        return list(found.values())

    def _unnamed(self) -> Iterator[Quantity]:
        """For the loops that stop a proof, though their function's summary names no size for them."""
        analysis, loops = self._analysis, dict[FileLine, list[BoundedLoop]]()
        holes = {FileLine(h.file, h.line): h for h in analysis.expectation.holes if h.quantity is None}
        for keys, account in analysis.accounts.items():
            for step in account.steps if account.kind == "function" else ():
                line = FileLine(step.site.file, step.site.line)
                if line in holes and step.loop is not None and step.trips and step.trips.holes:
                    loops.setdefault(line, []).append(BoundedLoop(analysis.regions[keys].id, step.loop))
        for line, bounded in loops.items():
            name = f"{short_name(holes[line].function)}_trips_{line.number}"
            yield Quantity(name, *line, loops=tuple(bounded), regions=holes[line].regions)

    def _loops(self, quantity: Quantity) -> Iterator[BoundLoop]:
        for bounded in quantity.loops:
            keys = self._keys[bounded.region]
            loops, depth = self._analysis.program.loops_of(keys[-1]), 0
            loop = outer = loops[bounded.number]
            while outer.parent is not None:
                outer, depth = loops[outer.parent], depth + 1
            yield BoundLoop(FileLine(self._function(keys).file, loop.line), depth, keys)

    def _function(self, keys: Keys) -> Function:
        return self._analysis.program.regions_by_key[keys[-1]].function

    def question(self, subject: OpenQuantity) -> Question:
        excerpts = self._excerpts
        quoted = {excerpts.loop(loop.line): loop.keys for loop in subject.loops if excerpts.text(loop.line)}
        # A second loop tells more only if it spells its bound another way.
        loops = list({excerpts.header(loop): loop for loop in reversed(quoted)}.values())
        loops = sorted(loops, key=list(quoted).index)[:_MOST_LOOPS]
        nests = [self._nest(loop, is_first=loop == loops[0]) for loop in loops]
        shown, elsewhere = {line for nest in nests for line in nest}, list[Quoted]()
        for loop in loops[:1]:
            callers = [self._function(quoted[loop][:depth]) for depth in range(1, len(quoted[loop]) + 1)]
            for what, lines, hops, abridged in islice(self._provenance.trace(loop, callers), _MOST_FOUND):
                new = self._quoted([line for line in lines if abridged or line not in shown], 1 + hops, what)
                elsewhere += [each._replace(text=abridged) for each in new[-1:]] if abridged else new
                shown.update(lines)
        return Question(
            excerpts.header(loops[0]) if loops else subject.quantities[0].name,
            self._parameters,
            # The loop that is asked about stands last, next to the question.
            tuple(
                each
                for rank, nest in reversed(list(enumerate(nests)))
                for each in self._quoted(nest, 2 * rank, "also bounds a loop" if rank else "the loop")
            ),
            tuple(elsewhere),
            division=self._division,
            values=self._values(sorted(shown)),
            choices=choices_for(self.share),
        )

    def _nest(self, loop: FileLine, is_first: bool) -> list[FileLine]:
        excerpts = self._excerpts
        lines = [*excerpts.comment_above(loop), loop, *excerpts.body(loop)[: _BODY_LINES if is_first else 1]]
        return sorted({*lines, *excerpts.around(loop)[-2:], *excerpts.exits(loop)}) if is_first else lines

    def _quoted(self, lines: list[FileLine], rank: int, what: str) -> list[Quoted]:
        texts = dedent("\n".join(map(self._excerpts.statement, lines))).split("\n")
        place = "".join(f"{what}{_name_of(self.sources.function_at(*line))}:" for line in lines[-1:])
        return [Quoted(text, rank, place=place) for text in texts if text.strip()]

    @cached_property
    def _parameters(self) -> tuple[tuple[str, str], ...]:
        names = sorted(self._analysis.request.parameters)
        return tuple((name, "ranks" if name == RANKS else "input") for name in names)

    @cached_property
    def share(self) -> Term | None:
        if stated := setting("llm_share"):
            try:
                return share_of(terms_in(orders.read(stated, self._analysis.request.parameters)) or ())
            except BadFormulaError as error:
                raise InputError(f"the setting llm_share {error}; write one such as n**3/p") from None
        if self._experiment and (counted := counted_share(self._experiment)):
            return counted
        sizes = (size for account in self._analysis.accounts.values() for size in account.sizes.values())
        nests = (
            term for account in self._analysis.accounts.values() for term in account.cost.per_visit.upper
        )
        return share_of((term for size in sizes if not size.holes for term in tidied(size).upper), nests)

    @property
    def _division(self) -> str:
        if self.share is None:
            return ""
        is_divided = self.share.power_of(RANKS) < 0
        return f"a rank holds {self.share} items" + (
            " of a fixed whole" if is_divided else ", whatever their number"
        )

    def _value(self, scope: Function | None, name: str, is_field: bool) -> str | None:
        return self._analysis.readings.growth(scope.name if scope else "", name, is_field)

    def _values(self, lines: list[FileLine]) -> tuple[str, ...]:
        found = (
            (name, self._value(self.sources.function_at(*line), name, is_field))
            for line in lines
            for name, is_field in variables_in(self._excerpts.text(line))
        )
        known = dict.fromkeys(f"{name} = {value}" for name, value in found if value and value != name)
        return tuple(islice(known, _MOST_VALUES))
