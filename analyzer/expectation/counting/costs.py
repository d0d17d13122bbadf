"""Walks the tree of work, and sums each call path's cost in total and per visit."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from scalejudge.analyzer.data.regions import Kind
from scalejudge.analyzer.expectation.counting.holes import Holes
from scalejudge.analyzer.expectation.counting.nests import Counter, Level, atoms_of
from scalejudge.analyzer.expectation.state.work import (
    Call,
    Finalized,
    Gap,
    Item,
    Leaf,
    Loop,
    Unrolled,
    WorkSite,
)
from scalejudge.analyzer.expectation.symbolic import algebra, paths
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, PARAMETER, UNKNOWN, ZERO, Atom, Poly
from scalejudge.analyzer.expectation.symbolic.paths import ALWAYS, Literal, Path
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.growth.assumptions import regime, weakest
from scalejudge.analyzer.growth.bounds import Growth
from scalejudge.analyzer.growth.covering import dominates

VISITS_PER_REGION = 4
MAX_ALTERNATIVES = 6
Keys = tuple[str, ...]


class Cost(NamedTuple):
    total: Growth = Growth()
    per_visit: Growth = Growth()

    def plus(self, other: Cost) -> Cost:
        return Cost(self.total + other.total, self.per_visit + other.per_visit)


NOTHING = Cost()


class What(StrEnum):
    """The lines of a derivation that are about no library's function."""

    VISITED = "visited"
    DECLARED_COST = "declared cost"
    CALLED = "called"
    LOOP = "loop"
    DECLARED_LOOP = "declared loop"
    RECURSION = "recursion"
    NOT_FOLLOWED = "code that is not followed"


class Step(NamedTuple):
    """A line of a derivation."""

    depth: int
    site: WorkSite
    what: What | str  # or the name of a template
    trips: Growth | None
    cost: Cost
    loop: int | None = None  # its number among the region's loops


@dataclass
class Account:
    """All that has been counted for one call path."""

    kind: Kind
    cost: Cost = NOTHING
    visits: Growth = NOTHING.total
    bytes: Cost = NOTHING
    waits: bool = False
    steps: list[Step] = field(default_factory=list)
    trips: dict[int, set[Poly | None]] = field(default_factory=dict)  # by loop, in each context
    sizes: dict[int, Growth] = field(default_factory=dict)  # the trips of the loops that tell a quantity
    most: dict[int, float] = field(default_factory=dict)  # by loop; infinite unless a number caps it
    parameters: set[str] = field(default_factory=set)  # those that its loops and guards mention
    is_complete: bool = True  # no call of it was left out
    omits_small_runs: bool = False  # some calls of it are made only by those
    follows_data: bool = False
    on_some_ranks: bool = False  # a test of the rank decides whether it is called


@dataclass(frozen=True)
class _Context:
    """A point in the tree. What lies outside the current region is kept apart, for the cost per visit."""

    keys: Keys
    values: Mapping[Atom, Poly]
    guards: Path = ALWAYS
    nest: tuple[Level, ...] = ()
    weight: Poly = ONE
    is_upper: bool = False
    outer_guards: Path = ALWAYS
    outer_levels: int = 0
    inner_weight: Poly = ONE
    inner_is_upper: bool = False
    waits: bool = False

    def entering(self, key: str) -> _Context:
        return replace(
            self,
            keys=(*self.keys, key),
            outer_guards=self.guards,
            outer_levels=len(self.nest),
            inner_weight=ONE,
            inner_is_upper=False,
        )

    def loosened(self) -> _Context:
        return replace(self, is_upper=True, inner_is_upper=True)


class Costs:
    def __init__(
        self, counter: Counter, holes: Holes, declared: Mapping[str, Poly], explains: bool, max_regions: int
    ) -> None:
        self._max_regions = max_regions
        self._counter, self._holes, self._declared, self._explains = counter, holes, declared, explains
        self.accounts: dict[Keys, Account] = {}
        self.unfinished: dict[Keys, Poly] = {}  # call paths below which some calls were not followed
        self._queue: deque[tuple[Call, _Context]] = deque()
        self._seen: dict[object, Cost] = {}
        self._keep_alive: list[object] = []  # so that the ids in `_seen` stay unique
        self._visits = 0
        self.left_paths_out = self.ran_out_of_time = False

    def run(
        self,
        items: list[Item],
        values: Mapping[Atom, Poly],
        progress: Callable[[float], None],
        ends_at: float,
    ) -> None:
        """Breadth first, so that when there are too many call paths it is the deepest that are left out."""
        self.accounts[()] = Account("function")
        _cut_at_finalize(items, values, {})
        self._items(items, _Context((), values), 0, ALWAYS)
        while self._queue:
            call, context = self._queue.popleft()
            function = call.definition.function
            site = WorkSite(function.name, function.file, function.line)
            self._visits += 1
            progress(self._visits / (self._visits + len(self._queue)))
            self.ran_out_of_time = time.monotonic() > ends_at
            if (
                self.ran_out_of_time
                or self._visits > VISITS_PER_REGION * self._max_regions
                or (context.keys not in self.accounts and len(self.accounts) > self._max_regions)
            ):
                self.left_paths_out = True
                cut = context.keys if context.keys in self.accounts else (*context.keys[:-1], "")
                self.unfinished.setdefault(
                    cut, self._holes.at(site, "there are too many call paths to follow them all")
                )
            else:
                self._visit(call, context, site)
        del self.accounts[()]

    def _account(self, keys: Keys, kind: Kind) -> Account:
        return self.accounts.get(keys) or self.accounts.setdefault(keys, Account(kind))

    def _visit(self, call: Call, context: _Context, site: WorkSite) -> None:
        entered = self._count(ONE, context, site)
        if not entered.total.upper:
            self._note_absence(context, entered.total)
            return
        account = self._account(context.keys, "function")
        account.visits += entered.total
        account.waits |= context.waits
        account.on_some_ranks |= any(
            holds and test.kind == algebra.EQ and test.argument.has(algebra.RANK)
            for test, holds in context.guards
        )
        position = len(account.steps)
        cost = _absorb(entered, *self._items(call.body, context, 1, ALWAYS))
        if (declared := self._declared.get(context.keys[-1])) is not None:
            cost = self._count(declared, context, site)
        account.cost = account.cost.plus(cost)
        if self._explains:
            what = What.VISITED if declared is None else What.DECLARED_COST
            account.steps.insert(position, Step(0, site, what, entered.total, cost))

    def _note_absence(self, context: _Context, absent: Growth) -> None:
        """A call that only small runs make still limits what is claimed of the other calls."""
        if absent.assumes:
            account = self._account(context.keys, "function")
            account.cost = account.cost.plus(Cost(absent))
            account.omits_small_runs = True

    def _items(self, items: list[Item], context: _Context, depth: int, given: Path) -> tuple[Cost, Cost]:
        """The region's own cost in these items, and the part of it that runs whenever they do."""
        total = unconditional = Cost()
        for item in items:
            for path, inner in self._guarded(item.paths, context, given):
                cost = self._work(item, inner, depth)
                total = total.plus(cost)
                if not path:
                    unconditional = unconditional.plus(cost)
        return total, unconditional

    def _guarded(
        self, reaching: list[Path], context: _Context, given: Path
    ) -> Iterator[tuple[Path, _Context]]:
        found = paths.simplify(
            p for path in reaching if (p := paths.substitute_path(path - given, context.values)) is not None
        )
        # Tests on data can only be dropped later; paths that differ in nothing else are one.
        known = list(dict.fromkeys(frozenset(lit for lit in path if not _is_on_data(lit)) for path in found))
        if len(found) > 1 and (len(known) < len(found) or len(known) > MAX_ALTERNATIVES):
            found, context = (
                known if len(known) <= MAX_ALTERNATIVES else [paths.common(found)],
                context.loosened(),
            )
        for path in found:
            if (guards := paths.substitute_path(context.guards | path, {})) is not None:
                yield path, replace(context, guards=guards) if path else context

    def _work(self, item: Item, context: _Context, depth: int) -> Cost:
        work = item.work
        if isinstance(work, Loop):
            return self._loop(work, context, depth)
        if isinstance(work, Leaf):
            return self._leaf(work, context, depth)
        if isinstance(work, Gap):
            return self._gap(work, context, depth)
        if isinstance(work, Unrolled):
            account = self.accounts[context.keys]
            account.trips.setdefault(work.number, set()).add(None)
            account.most[work.number] = max(account.most.get(work.number, 0.0), work.most)
        if not isinstance(work, Call):
            return Cost()
        function = work.definition.function
        is_region = function.role == "region" and context.keys[-1:] != (function.key,)
        key = (
            id(work.body),
            function.key,
            context.keys,
            context.guards,
            context.nest,
            context.weight,
            context.is_upper,
            id(context.values),
        )
        if key not in self._seen:
            self._seen[key] = Cost()
            self._keep_alive.append(context.values)
            if is_region:
                self._queue.append((work, context.entering(function.key)))
            else:
                self._seen[key] = self._items(work.body, context, depth, ALWAYS)[0]
        return self._seen[key]

    def _step(self, context: _Context, step: Step, position: int | None = None) -> Cost:
        if self._explains:
            steps = self.accounts[context.keys].steps
            steps.insert(len(steps) if position is None else position, step)
        return step.cost

    def _gap(self, gap: Gap, context: _Context, depth: int) -> Cost:
        hole = self._holes.at(gap.site, gap.reason)
        self.left_paths_out |= gap.is_over_budget
        if not self._count(ONE, context, gap.site).total.upper:
            return Cost()
        function = gap.callee.function if gap.callee else None
        if function is None or function.role != "region":
            for key in [""] if gap.below is None else gap.below:
                self.unfinished.setdefault(_folded(context.keys, key), hole)
            return self._step(
                context,
                Step(depth, gap.site, What.NOT_FOLLOWED, None, self._count(hole, context, gap.site)),
            )
        keys = _folded(context.keys, function.key)
        self._account(keys, "function")
        self.unfinished.setdefault(keys, hole)
        return Cost()

    def _leaf(self, leaf: Leaf, context: _Context, depth: int) -> Cost:
        amount = leaf.cost.substitute(context.values)
        if leaf.kind == "function":
            return self._step(
                context,
                Step(
                    depth,
                    leaf.site,
                    leaf.name,
                    None,
                    self._count(amount, context.loosened() if leaf.is_upper else context, leaf.site),
                ),
            )
        context = context.entering(leaf.name)
        calls = self._count(ONE, context, leaf.site)
        if not calls.total.upper:
            return Cost()
        account = self._account(context.keys, leaf.kind)
        account.waits |= context.waits
        if not leaf.is_call:  # the sum over peers lies within one call
            context, calls = replace(context, outer_levels=context.outer_levels - 1), Cost()
        account.visits += calls.total
        cost = self._count(amount, context.loosened() if leaf.is_upper else context, leaf.site)
        if leaf.kind == "mpi" and leaf.is_call:
            ranks = leaf.ranks.substitute(context.values)
            latency = {"1": ONE, "log2(p)": algebra.log2(ranks + 1), "p": ranks}[mpi_costs.latency(leaf.name)]
            calls = calls if latency == ONE else self._count(latency, context, leaf.site)
        account.bytes = account.bytes.plus(cost)
        cost = _absorb(calls, cost, Cost())
        account.cost = account.cost.plus(cost)
        self._step(context, Step(0, leaf.site, What.CALLED, account.visits, cost))
        return Cost()

    def _loop(self, loop: Loop, context: _Context, depth: int) -> Cost:
        account = self.accounts[context.keys]
        account.waits |= loop.polls
        position, counter = len(account.steps), loop.counter
        values = {
            **context.values,
            **{atom: form.substitute(context.values) for atom, form in loop.closed_forms.items()},
        }
        weight = loop.weight
        if loop.number is not None:
            account.trips.setdefault(loop.number, set()).add(
                loop.trips and loop.trips.substitute(context.values)
            )
            cap = None if loop.most is None else loop.most.substitute(context.values).constant
            most = math.inf if cap is None else float(cap)
            account.most[loop.number] = max(account.most.get(loop.number, 0.0), most)
        inside = replace(
            context,
            values=values,
            weight=context.weight * weight,
            inner_weight=context.inner_weight * weight,
            waits=context.waits or loop.polls,
        )

        def trips_with(passed: Path, is_whole: bool) -> Iterator[_Context]:
            """Code that stands before some of the loop's tests runs once more than the code after them."""
            tests = [*loop.stays, *_literals(loop.limits)]
            if loop.declared is not None:
                tests, is_whole = _literals([loop.declared - counter.poly - 1]), True
            later = [] if is_whole else [lit for lit in tests if lit not in passed]
            conditions = paths.substitute_path(tests, values)
            pending = paths.substitute_path(later, values)
            level = Level(counter, loop.site, (), loop.ends_early and loop.declared is None, start=loop.start)
            if pending is None or not all(map(_is_on_data, pending)):
                first = {counter: ZERO}
                at_first = {atom: form.substitute(first) for atom, form in values.items()}
                starts = paths.substitute_path(
                    [*context.guards, *(lit for lit in tests if lit not in later)], at_first | first
                )
                if starts is not None:
                    yield replace(context, values=at_first | first, guards=starts, waits=inside.waits)
                earlier = (
                    None if pending is None else paths.substitute_path(pending, {counter: counter.poly - 1})
                )
                now = paths.substitute_path((lit for lit in tests if lit not in later), values)
                conditions = (
                    None if earlier is None or now is None else paths.substitute_path(earlier | now, {})
                )
                level = replace(level, skips_first=True)
            if conditions is not None:
                yield replace(
                    inside, nest=(*context.nest, replace(level, conditions=tuple(sorted(conditions))))
                )

        groups: dict[Path, list[Item]] = {}
        for item in loop.body:
            groups.setdefault(paths.common(item.paths) & loop.stays, []).append(item)
        own = inner = unconditional = Cost()
        trips = None
        for point in trips_with(loop.stays, True) if not loop.is_modelled else ():
            own = self._count(ONE, point, loop.site)
            if self._explains or loop.number is not None:
                trips = self._count(
                    ONE,
                    replace(
                        point,
                        outer_levels=len(context.nest),
                        outer_guards=point.guards,
                        inner_weight=ONE,
                        inner_is_upper=False,
                    ),
                    loop.site,
                ).per_visit
        if trips is not None and loop.number is not None:
            account.sizes[loop.number] = account.sizes.get(loop.number, Growth()) + trips
        for passed, items in groups.items():
            is_whole = passed == loop.stays and (bool(passed) or loop.is_modelled or not loop.limits)
            for point in trips_with(passed, is_whole):
                cost, always = self._items(items, point, depth + 1, passed)
                inner, unconditional = inner.plus(cost), unconditional.plus(always)
        what = (
            What.RECURSION
            if loop.is_recursion
            else What.LOOP
            if loop.declared is None
            else What.DECLARED_LOOP
        )
        cost = _absorb(own, inner, unconditional)
        return (
            cost
            if loop.is_modelled
            else self._step(context, Step(depth, loop.site, what, trips, cost, loop.number), position)
        )

    def _count(self, amount: Poly, context: _Context, site: WorkSite) -> Cost:
        outer, inner = context.nest[: context.outer_levels], context.nest[context.outer_levels :]
        if (account := self.accounts.get(context.keys)) is not None:
            tests = [test for test, _ in context.guards] + [
                test for level in context.nest for test, _ in level.conditions
            ]
            atoms = amount.atoms.union(*(test.inside for test in tests))
            account.parameters.update(atom.info for atom in atoms if atom.kind == PARAMETER)
            account.follows_data |= any(atom.kind in (UNKNOWN, algebra.SHARE) for atom in atoms)
        total = self._sum(amount * context.weight, context.guards, context.nest, site, context.is_upper)
        if not total.upper:
            return Cost(total, Growth(assumes=total.assumes))

        # One visit sees an outer loop or guard only through the values that they share.
        amount, guards = amount * context.inner_weight, context.guards - context.outer_guards
        seen = _variables(amount.atoms.union(*(test.inside for test, _ in guards), *map(atoms_of, inner)))
        is_upper = context.inner_is_upper or any(
            atom.kind == algebra.EXP and any(level.counter in atom.inside for level in outer) for atom in seen
        )
        guards |= {
            literal
            for literal in context.outer_guards
            if literal[0] in seen
            or (not _is_on_data(literal) and not _variables(literal[0].inside).isdisjoint(seen))
        }
        seen = seen.union(*(_variables(test.inside) for test, _ in guards))
        kept: list[Level] = []
        for level in reversed(outer):
            if level.counter in seen:
                kept.insert(0, replace(level, is_summed=False))
                seen |= _variables(atoms_of(level))
        return Cost(total, self._sum(amount, guards, (*kept, *inner), site, is_upper))

    def _sum(
        self, amount: Poly, guards: Path, nest: tuple[Level, ...], site: WorkSite, is_upper: bool
    ) -> Growth:
        # A test on data that bounds nothing here can only be dropped; doing so now lets sums be reused.
        used = amount.atoms.union(*map(atoms_of, nest))
        needed = frozenset(
            lit
            for lit in guards
            if not _is_on_data(lit) or any(a.kind == UNKNOWN and a in used for a in lit[0].inside)
        )
        result = self._counter.count(amount, needed, nest, site)
        return result.loosened() if is_upper or needed != guards else result


def _folded(caller: Keys, key: str) -> Keys:
    """A profile folds a call of an ancestor into that ancestor."""
    return caller[: caller.index(key) + 1] if key in caller else (*caller, key)


def _cut_at_finalize(items: list[Item], values: Mapping[Atom, Poly], known: dict[int, bool]) -> bool:
    """Drops the work that follows MPI_Finalize, and says whether these items are sure to call that."""
    if id(items) not in known:
        known[id(items)] = False
        for position, (reaching, work) in enumerate(items):
            ends = isinstance(work, Finalized) or (
                isinstance(work, Call) and _cut_at_finalize(work.body, values, known)
            )
            if ends and any(paths.substitute_path(path, values) == ALWAYS for path in reaching):
                del items[position + 1 :]
                known[id(items)] = True
    return known[id(items)]


def _literals(slacks: list[Poly]) -> list[Literal]:
    found = [paths.as_literal(algebra.at_least_zero(slack)) for slack in slacks]
    never = paths.as_literal(algebra.apply(algebra.EQ, ONE))
    assert not isinstance(never, bool)
    return [never if literal is False else literal for literal in found if literal is not True]


def _variables(atoms: frozenset[Atom]) -> frozenset[Atom]:
    return frozenset(atom for atom in atoms if atom.kind != PARAMETER)


def _is_on_data(literal: Literal) -> bool:
    return any(atom.kind == UNKNOWN or atom.info is algebra.EQ for atom in literal[0].inside)


def _absorb(own: Cost, inner: Cost, unconditional: Cost) -> Cost:
    """A loop's own trips are no term beside an inner loop of n/p trips, given that p <= n."""

    def combine(own: Growth, inner: Growth, unconditional: Growth) -> Growth:
        large = sorted({term for term in inner.upper if term.shrinks} | unconditional.lower, key=str)
        needs = {
            term: weakest(regime(other, term) for other in large)
            for term in own.upper
            if not any(dominates(other, term) for other in inner.upper)
        }
        gone = {term for term, assumption in needs.items() if assumption}
        kept = Growth(own.lower - gone, own.upper - gone, own.assumes, own.declared)
        return (kept + inner).assuming(filter(None, needs.values()))

    return Cost(*map(combine, own, inner, unconditional))
