"""Turns what the analysis knows of a quantity into a question."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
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
from scalejudge.analyzer.judge.orders import NoOrderError
from scalejudge.analyzer.judge.provenance import Line, Provenance, loop_header, variables_in
from scalejudge.analyzer.judge.question import Question, Quoted
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.settings import setting
from scalejudge.passes.summary import Function

_MOST_LOOPS, _MOST_SETTERS, _MOST_VALUES = 2, 4, 6
_COMMENT = re.compile(r"\s*(//|/\*|\*|!)")


class BoundLoop(NamedTuple):
    line: Line
    depth: int  # the loops around it in its function
    keys: Keys


class Subject(NamedTuple):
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
        self._provenance = Provenance(self.sources, self._value)
        self._keys = {region.id: keys for keys, region in analysis.regions.items()}

    def subjects(self) -> list[Subject]:
        """Those that proof leaves open and some region's cost waits for, the costliest first."""
        expected, found = self._analysis.expectation.expected, dict[object, Subject]()
        for quantity in (*self._analysis.expectation.quantities, *self._unnamed()):
            waiting = [expected[region] for region in quantity.regions if expected[region].expr is None]
            loops = list(self._loops(quantity))
            if quantity.expr is None and loops and not all(each.waits for each in waiting):
                place = quantity.file, quantity.line, re.sub(r"_\d+$", "", quantity.name.rpartition(".")[2])
                subject = found.setdefault(place, Subject([], []))
                subject.quantities.append(quantity)
                subject.loops.extend(loops)
        return list(found.values())

    def _unnamed(self) -> Iterator[Quantity]:
        """For the loops that stop a proof, though their function's summary names no size for them."""
        analysis, loops = self._analysis, dict[Line, list[BoundedLoop]]()
        holes = {Line(h.file, h.line): h for h in analysis.expectation.holes if h.quantity is None}
        for keys, account in analysis.accounts.items():
            for step in account.steps if account.kind == "function" else ():
                line = Line(step.site.file, step.site.line)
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
            yield BoundLoop(Line(self._function(keys).file, loop.line), depth, keys)

    def _function(self, keys: Keys) -> Function:
        return self._analysis.program.regions_by_key[keys[-1]].function

    def question(self, subject: Subject) -> Question:
        quantity = subject.quantities[0]
        loops = list({loop.line: loop for loop in subject.loops if self._text(loop.line)}.values())[
            :_MOST_LOOPS
        ]
        declared = Line(quantity.file, quantity.line)
        header = loop_header(self._text(loops[0].line)) if loops else ""
        # A size that the program does not name has a name of ours, which would only mislead.
        spelled = re.sub(r"(_length)?(_\d+)?$", "", quantity.name.rpartition(".")[2])
        is_named = spelled.lower() in header.lower() or "." in quantity.name
        is_declared = spelled.lower() in self._text(declared).lower()
        above = Line(declared.file, declared.number - 1)
        declaration = [*[above] * bool(_COMMENT.match(self._text(above))), declared] * (
            is_named and is_declared
        )
        setters = []
        for loop in loops[:1]:
            callers = [self._function(loop.keys[:depth]) for depth in range(1, len(loop.keys) + 1)]
            setters = list(islice(self._provenance.trace([loop.line], callers), _MOST_SETTERS))
        nests = [self._nest(loop.line) for loop in loops]
        shown = {line for nest in nests for line in nest}
        elsewhere = self._quoted([line for line in declaration if line not in shown], 0, "declared")
        for rank, group in enumerate(setters, 2):
            elsewhere += self._quoted(
                [line for line in group if line not in {*shown, *declaration}], rank, "set"
            )
            shown.update(group)
        return Question(
            f"{f'{quantity.name} in' if is_named else 'the length of'} `{header}`",
            self._parameters,
            tuple(
                quoted for rank, nest in enumerate(nests) for quoted in self._quoted(nest, 2 * rank, "bounds")
            ),
            tuple(elsewhere),
            division=self._division,
            values=self._values(sorted(shown)),
            asks_cost=False,
            choices=choices_for(self.share),
        )

    def _text(self, line: Line) -> str:
        return (
            "".join(self.sources.lines(line.file)[line.number : line.number + 1]) if line.number > 0 else ""
        )

    def _nest(self, loop: Line) -> list[Line]:
        """With the loops around it, and the first line of its body."""
        following = (Line(loop.file, loop.number + step) for step in (1, 2, 3))
        body = (
            line
            for line in following
            if self._text(line).strip(" {}") and not _COMMENT.match(self._text(line))
        )
        return [
            *self._provenance.around(loop)[-2:],
            loop,
            *islice(body, not self._text(loop).endswith((";", "}"))),
        ]

    def _quoted(self, lines: list[Line], rank: int, what: str) -> list[Quoted]:
        return [
            Quoted(text, rank, place=f"{what}{_name_of(self.sources.function_at(*line))}:")
            for line in lines
            if (text := self._text(line)).strip()
        ]

    @cached_property
    def _parameters(self) -> tuple[tuple[str, str], ...]:
        names = sorted(self._analysis.request.parameters)
        return tuple((name, "ranks" if name == RANKS else "input") for name in names)

    @cached_property
    def share(self) -> Term | None:
        if stated := setting("llm_share"):
            try:
                return share_of(terms_in(orders.read(stated, self._analysis.request.parameters)) or ())
            except NoOrderError as error:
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

    def _values(self, lines: list[Line]) -> tuple[str, ...]:
        found = (
            (name, self._value(self.sources.function_at(*line), name, is_field))
            for line in lines
            for name, is_field in variables_in(self._text(line))
        )
        known = dict.fromkeys(f"{name} = {value}" for name, value in found if value and value != name)
        return tuple(islice(known, _MOST_VALUES))
