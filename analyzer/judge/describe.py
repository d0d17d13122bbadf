"""Turns what the analysis knows of a function into a question."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.sources import Sources
from scalejudge.analyzer.expectation.analysis import Analysis
from scalejudge.analyzer.expectation.counting.costs import Keys, Step, What
from scalejudge.analyzer.expectation.interpreting.work import Site
from scalejudge.analyzer.growth.bounds import Growth, tidied
from scalejudge.analyzer.growth.terms import HOLE, UNIT, format_terms
from scalejudge.analyzer.judge.orders import HOLE_PATTERN
from scalejudge.analyzer.judge.provenance import Line, Provenance, variables_in
from scalejudge.analyzer.judge.question import Question, Quoted, Unknown
from scalejudge.passes.summary import Function

MAX_HOLES = 8
_MAX_TRACED, _MAX_SOURCE_LINES = 8, 400
_LOOPS: dict[str, str] = {What.LOOP: "trips", What.DECLARED_LOOP: "trips", What.RECURSION: "levels"}


class Target(NamedTuple):
    """What a hole stands for: a loop of the region, or the size of a leaf's calls."""

    base: str  # the analysis's name for it
    what: str
    loop: int | None = None
    leaf: Keys | None = None


class Subject(NamedTuple):
    question: Question
    targets: dict[str, Target]  # by label


def text_of(growth: Growth) -> str:
    return format_terms(tidied(growth).upper)


class Describer:
    """`cost_of` gives a callee's cost a call, where it is proved or has been judged."""

    def __init__(self, analysis: Analysis, cost_of: Callable[[Keys], str | None]) -> None:
        self._analysis, self._cost_of = analysis, cost_of
        self.sources = Sources(analysis.program)
        self._provenance = Provenance(self.sources, self._value)
        self.children: dict[Keys, list[Keys]] = {}
        for keys in analysis.accounts:
            self.children.setdefault(keys[:-1], []).append(keys)

    def function(self, keys: Keys) -> Function:
        return self._analysis.program.regions_by_key[keys[-1]].function

    def targets(self, keys: Keys) -> list[Target]:
        """The holes that one formula can fill. A loop that polls is waiting, and has no complexity."""
        accounts, holes = self._analysis.accounts, self._analysis.holes.by_base
        function, found = self.function(keys), []
        for step in accounts[keys].steps:
            is_loop = step.what in _LOOPS
            if is_loop or step.trips is None:
                growth = step.trips or step.cost.per_visit
                what = _LOOPS.get(step.what, f"cost of {step.what}") + f" at {_line(step.site, function)}"
                bases = sorted(base for base in growth.holes if holes[base].site == step.site)
                found += [Target(base, what, step.loop) for base in bases]
        for leaf in self._leaves(keys):
            unit = "bytes" if accounts[leaf].kind == "mpi" else "cost"
            for base in sorted(accounts[leaf].bytes.per_visit.holes):
                what = f"{unit} of {leaf[-1]} at {_line(holes[base].site, function)}"
                if holes[base].site.function == function.name:
                    found.append(Target(base, what, leaf=leaf))
        # A loop that is a hole of its own is so for every step below it too.
        distinct = {target.base: target for target in reversed(found)}.values()
        open_ = [
            target for target in distinct if holes[target.base].is_factor and not holes[target.base].polls
        ]
        return sorted(open_, key=lambda target: (target.leaf is not None, holes[target.base].site.line))

    def _leaves(self, keys: Keys) -> list[Keys]:
        accounts = self._analysis.accounts
        return [child for child in self.children.get(keys, ()) if accounts[child].kind != "function"]

    def subject(self, keys: Keys) -> Subject:
        analysis, function = self._analysis, self.function(keys)
        account, holes = analysis.accounts[keys], analysis.holes.by_base
        targets = {f"{HOLE}{n}": target for n, target in enumerate(self.targets(keys)[:MAX_HOLES], 1)}
        labels = {target.base: label for label, target in targets.items()}

        def relabelled(growth: Growth) -> str | None:
            if not growth.holes <= labels.keys():
                return None
            return HOLE_PATTERN.sub(lambda found: labels[found[0]], text_of(growth))

        loops = [step for step in account.steps if step.what in _LOOPS and step.trips]
        starts = [Line(holes[base].site.file, holes[base].site.line) for base in labels]
        traced = self._provenance.trace(starts, [self.function(keys[:d]) for d in range(1, len(keys) + 1)])
        related = list(islice(traced, _MAX_TRACED))
        span = self.sources.span(function)
        own = {
            line for group in related for line in group if line.file == function.file and line.number in span
        }
        outside = [group for group in related if group[-1] not in own]
        ranks = {line.number: 2 for line in own} | {step.site.line: 2 for step in loops}
        ranks |= {line.number: 0 for line in starts if line.file == function.file}
        shown = [*(Line(function.file, number) for number in span), *(line for g in outside for line in g)]
        cost = account.cost.per_visit
        question = Question(
            function.name,
            self._parameters,
            self._source(function, ranks),
            self._elsewhere(outside),
            callers=analysis.regions[keys].callpath[:-1],
            division=self._division + ("; only some ranks call it" if account.on_some_ranks else ""),
            values=self._values(shown),
            loops=tuple(dict.fromkeys(_loop_line(step, function, relabelled) for step in loops)),
            calls=tuple(self._calls(keys, relabelled)),
            holes=tuple(Unknown(label, t.what, holes[t.base].reason) for label, t in targets.items()),
            at_least=format_terms(t for t in tidied(cost).lower if not HOLE_PATTERN.search(str(t))),
            at_most=relabelled(cost),
            asks_cost=bool(cost.holes) or not targets,
        )
        return Subject(question, targets)

    def unreached(self, function: Function) -> Question:
        """For a function of which only the shape is known."""
        loops, depths = self._analysis.program.loops_of(function.key), dict[int | None, int]({None: -1})
        for number, loop in loops.items():
            depths[number] = depths.get(loop.parent, -1) + 1
        return Question(
            function.name,
            self._parameters,
            self._source(function, {loop.line: 2 for loop in loops.values()}),
            division=self._division,
            loops=tuple(
                f"{' ' * depths[number]}line {loop.line - function.line + 1}: unknown trips"
                for number, loop in loops.items()
            ),
        )

    @cached_property
    def _parameters(self) -> tuple[tuple[str, str], ...]:
        def meaning(name: str) -> str:
            bound = self._analysis.request.variables.get(name, ())
            spellings = [candidate.spelling.rpartition(":")[2].partition("@")[0] for candidate in bound]
            others = [spelling for spelling in spellings if spelling != name]
            return "ranks" if name == RANKS else "input" + (f" {', '.join(others)}" if others else "")

        return tuple((name, meaning(name)) for name in sorted(self._analysis.request.parameters))

    @cached_property
    def _division(self) -> str:
        """What most of the program's functions cost shows how much of the data a rank holds."""
        costs: dict[str, Growth] = {
            keys[-1]: tidied(account.cost.per_visit)
            for keys, account in self._analysis.accounts.items()
            if account.kind == "function" and not account.cost.per_visit.holes
        }
        terms = Counter(t for cost in costs.values() for t in cost.upper if t.bases - {RANKS} and not t.logs)
        share = max(sorted(terms, key=str), key=terms.__getitem__, default=UNIT)
        exponent = dict(share.powers).get(RANKS, 0)
        if share == UNIT:
            return "not known"
        if exponent < 0:
            whole = share._replace(powers=tuple(factor for factor in share.powers if factor[0] != RANKS))
            return f"a rank holds {share} items of {whole} in all"
        return f"a rank holds {share} items" + ("" if exponent else ", whatever the number of ranks")

    def _value(self, scope: Function | None, name: str, is_field: bool) -> str | None:
        return self._analysis.readings.growth(scope.name if scope else "", name, is_field)

    def _values(self, lines: list[Line]) -> tuple[str, ...]:
        found = (
            (name, self._value(self.sources.function_at(*line), name, is_field))
            for line in lines[: 2 * _MAX_SOURCE_LINES]
            for name, is_field in variables_in(self.sources.lines(line.file)[line.number])
        )
        return tuple(dict.fromkeys(f"{name} = {value}" for name, value in found if value and value != name))

    def _source(self, function: Function, ranks: dict[int, int]) -> tuple[Quoted, ...]:
        lines, holes = self.sources.lines(function.file), [number for number in ranks if not ranks[number]]

        def rank(number: int) -> int:
            distance = min((abs(number - hole) for hole in holes), default=abs(number - function.line))
            return 1 if number <= function.line else ranks.get(number, 3 + int(math.log2(1 + distance)))

        numbers = [number for number in self.sources.span(function) if lines[number].strip(" {}")]
        kept = sorted(sorted(numbers, key=rank)[:_MAX_SOURCE_LINES])
        return tuple(Quoted(lines[number], rank(number), number - function.line + 1) for number in kept)

    @cached_property
    def _known_trips(self) -> dict[Line, str]:
        trips: dict[Line, set[str]] = {}
        for account in self._analysis.accounts.values():
            for step in account.steps:
                if step.what in _LOOPS and step.trips and step.trips.upper:
                    trips.setdefault(Line(step.site.file, step.site.line), set()).add(text_of(step.trips))
        return {line: text for line, (text, *others) in trips.items() if not others and HOLE not in text}

    def _elsewhere(self, groups: list[list[Line]]) -> tuple[Quoted, ...]:
        ranks: dict[Line, int] = {}
        for position, group in enumerate(groups):
            for line in group:
                ranks.setdefault(line, 2 + position // 2)
        quoted = []
        for line in sorted(ranks):
            function, trips = self.sources.function_at(*line), self._known_trips.get(line)
            text = self.sources.lines(line.file)[line.number] + (f" [{trips} trips]" if trips else "")
            quoted.append(Quoted(text, ranks[line], place=function.name if function else "declarations"))
        return tuple(quoted)

    def _calls(self, keys: Keys, relabelled: Callable[[Growth], str | None]) -> Iterator[str]:
        for child in self.children.get(keys, ()):
            account, name = self._analysis.accounts[child], self._analysis.regions[child].name
            if account.kind == "function":
                yield f"{name} costs {self._cost_of(child) or 'unknown'}"
            elif account.kind == "mpi":
                moved = account.bytes.per_visit
                yield f"{name} of {relabelled(moved) or 'unknown'} bytes" if moved.upper else name
            else:
                yield f"{name} costs {relabelled(account.bytes.per_visit) or 'unknown'}"


def _line(site: Site, function: Function) -> str:
    is_own = site.file == function.file and site.line >= function.line
    return (f"line {site.line - function.line + 1}" if is_own else "a line elsewhere") + (
        f" in {site.inside}" if site.inside else ""
    )


def _loop_line(step: Step, function: Function, relabelled: Callable[[Growth], str | None]) -> str:
    assert step.trips is not None
    limit = "" if step.trips.is_tight or step.trips.holes else "at most "
    trips = relabelled(step.trips) or "unknown"
    return f"{' ' * (step.depth - 1)}{_line(step.site, function)}: {limit}{trips} {_LOOPS[step.what]}"
