"""Lists every function whose code has changed, and judges each from its summary alone.

That needs neither a binding nor a proof from `main`, so it also decides where those fail.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from scalejudge.analyzer.comparison.matching import Matching
from scalejudge.analyzer.comparison.result import Change, ChangedFunction, Status
from scalejudge.analyzer.comparison.version import VersionRegion
from scalejudge.analyzer.data.program import Definition, Program
from scalejudge.analyzer.data.regions import Region, region_id
from scalejudge.analyzer.growth.covering import covers, leading
from scalejudge.analyzer.growth.terms import RANKS, UNIT, Order, Term, format_terms

_SHOWN_TERMS = 3


class _FunctionGrowth(NamedTuple):
    order: Order
    unnamed: frozenset[str]  # the trips of loops that no size of the program bounds
    lines: Mapping[str, list[int]]  # of the loops over each size


class _Side:
    def __init__(self, program: Program, parameters: tuple[str, ...]) -> None:
        from scalejudge.analyzer.expectation import function_costs

        self._cost = function_costs(program, parameters)

    def summary(self, definition: Definition | None) -> _FunctionGrowth | None:
        """None for a function that nothing calls. Unnamed trips are numbered, since their lines may move."""
        if definition is None or (cost := self._cost(definition)) is None:
            return None
        numbered = {name: f"trips_{number}" for number, name in enumerate(dict.fromkeys(cost.unnamed), 1)}
        sizes = {base for term in cost.order for base in term.bases}
        names = {name: ((numbered.get(name, name), 1),) for name in sizes}
        lines: dict[str, list[int]] = {}
        for line, term in cost.nests:
            lines.setdefault(str(term.substituted(names)), []).append(line)
        order = frozenset(term.substituted(names) for term in cost.order)
        return _FunctionGrowth(order, frozenset(numbered.values()), lines)


def _ranks_in(term: Term) -> tuple[object, ...]:
    return term.along({RANKS: 1})


class FunctionChanges:
    def __init__(self, matching: Matching) -> None:
        self._matching = matching
        self._nodes: dict[Definition | None, list[VersionRegion]] = {}
        for node in matching.new.nodes:
            self._nodes.setdefault(matching.new_code.definition(node.region), []).append(node)
        self._summaries = {new: (was, now) for new, was, now in self._summarise()}

    def _pairs(self, old: Program, new: Program) -> Iterator[tuple[Definition | None, Definition | None]]:
        matching, renamed = self._matching, self._matching.renamed()
        unpaired: dict[str, list[Definition]] = {}
        for definition in _own_functions(old):
            unpaired.setdefault(definition.function.name, []).append(definition)
        for definition in _own_functions(new):
            name, steps = definition.function.name, matching.new_code.of_definition(definition)
            named = unpaired.get(name) or unpaired.get(renamed.get(name, name), [])
            same = [other for other in named if matching.old_code.of_definition(other) == steps]
            before = next(iter(same or named), None)
            if before:
                named.remove(before)
            if not same:
                yield before, definition
        yield from ((gone, None) for left in unpaired.values() for gone in left)

    def _summarise(self) -> Iterator[tuple[_Edit, _FunctionGrowth | None, _FunctionGrowth | None]]:
        old, new = self._matching.old, self._matching.new
        if old.program and new.program and (pairs := list(self._pairs(old.program, new.program))):
            was, now = _Side(old.program, old.parameters), _Side(new.program, new.parameters)
            for before, after in pairs:
                yield _Edit(before, after), was.summary(before), now.summary(after)

    def _lost_terms(self) -> list[Term]:
        """Those that a function had, and has no longer. Its work may have moved to another."""
        return [
            term
            for was, now in self._summaries.values()
            for term in (was.order if was else ())
            if not (now and covers(now.order, [term]))
        ]

    def changes(self, found: list[Change]) -> Iterator[Change]:
        """What the summaries add to the changes that proofs and counts have found."""
        gone = self._lost_terms()
        for (_, after), (was, now) in self._summaries.items():
            if after is None or now is None:
                continue
            nodes, old = self._nodes.get(after, []), was.order if was else frozenset([UNIT])
            fresh = sorted((term for term in now.order if not covers([*old, *gone], [term])), key=str)
            told = {change.status for change in found if change.node in nodes}
            if not fresh or "regression" in told or (nodes and all(map(self._is_settled, nodes))):
                continue
            certain = [term for term in fresh if _is_regression(term, [*old, *gone], now.unnamed)]
            if certain or "undecided" not in told:
                yield self._change(
                    nodes[0] if nodes else _outside_tree(after), old, now, certain or fresh, bool(certain)
                )

    def _is_settled(self, node: VersionRegion) -> bool:
        """Whether both versions have counts, or a proof, of what a visit costs."""
        sides = [node, *filter(None, [self._matching.before.get(node)])]
        return all(("counts", "work") in side.claims or side.is_proved for side in sides)

    @staticmethod
    def _change(
        node: VersionRegion, old: Order, now: _FunctionGrowth, terms: list[Term], is_certain: bool
    ) -> Change:
        was, is_now = format_terms(old), format_terms(now.order)
        before = f", where it had {was}" if len(old) <= _SHOWN_TERMS else ""
        message = f"Work a visit, in the program's own sizes, gains {format_terms(terms)}{before}."
        if not is_certain:
            message += " The code does not tell how these compare."
        status: Status = "regression" if is_certain else "undecided"
        lines = [line for term in terms for line in now.lines.get(str(term), ())]
        return Change(status, "growth", node, "work", was, is_now, "summary", message, loops=lines)

    def listed(self, changes: list[Change]) -> list[ChangedFunction]:
        found = []
        for edit, sides in self._summaries.items():
            definition = edit.after or edit.before
            assert definition is not None
            function = definition.function
            statuses = (
                change.status
                for change in changes
                if edit.after and self._matching.new_code.definition(change.node.region) is edit.after
            )
            was, now = (side and format_terms(leading(side.order)) for side in sides)
            what = "removed" if edit.after is None else "added" if edit.before is None else "edited"
            found.append(
                ChangedFunction(
                    function.name, function.file, function.line, what, was, now, next(statuses, None)
                )
            )
        return found


class _Edit(NamedTuple):
    before: Definition | None
    after: Definition | None


def _own_functions(program: Program) -> list[Definition]:
    return [d for d in program.functions.values() if d.function.role in ("region", "helper")]


def _is_regression(term: Term, known: list[Term], unnamed: frozenset[str]) -> bool:
    """A higher power of p than there was, or of a size that the function already went through."""
    if not unnamed.isdisjoint(term.bases):
        return False
    if all(_ranks_in(term) > _ranks_in(other) for other in (UNIT, *known)):
        return True
    return any(
        other != UNIT and set(other.bases) == set(term.bases) and covers([term], [other]) for other in known
    )


def _outside_tree(definition: Definition) -> VersionRegion:
    """For a function on none of the listed call paths."""
    function = definition.function
    return VersionRegion(
        Region(region_id([function.key]), (function.name,), "function", function.file, function.line)
    )
