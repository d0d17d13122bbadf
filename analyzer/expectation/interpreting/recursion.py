"""Interprets a function that calls itself as a loop over the levels of its recursion."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction

from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.expectation.interpreting.changes import MAX_PASSES, Changes
from scalejudge.analyzer.expectation.interpreting.executor import Executor
from scalejudge.analyzer.expectation.state.contents import EMPTY, END, Store
from scalejudge.analyzer.expectation.state.control import Frame, OutOfBudgetError
from scalejudge.analyzer.expectation.state.work import Call, Item, Loop, Recurse
from scalejudge.analyzer.expectation.symbolic import algebra, integers, paths, recurrences, sums
from scalejudge.analyzer.expectation.symbolic.algebra import CARRIED, ONE, Atom, Number, Poly, symbol
from scalejudge.analyzer.expectation.symbolic.paths import ALWAYS, Path
from scalejudge.analyzer.expectation.symbolic.recurrences import RecursionStep
from scalejudge.analyzer.expectation.symbolic.values import Object, Origin, Value, havoc, targets_of, unknown

ARGUMENT = "an argument that changes irregularly from one level of the recursion to the next"
RESULT = "the result of a recursive call"


@dataclass
class Recursion:
    """A recursive function that is being interpreted."""

    entry: Store
    changes: Changes = field(default_factory=Changes)
    varying: set[int] = field(default_factory=set)  # positions of arguments
    calls: list[tuple[Recurse, Store]] = field(default_factory=list)

    def result(self) -> Poly:
        return unknown(RESULT, self.changes.targets.get("result", frozenset()))

    def call_again(self, machine: Executor, arguments: list[Value]) -> Value:
        memory, work = machine.memory, Recurse(arguments, machine.guards())
        machine.add(work)
        changed: dict[Object, object] = {}
        store: Store | None = memory.store
        while store is not None and store is not self.entry:
            changed, store = {**store.changes, **changed}, store.base
        self.calls.append((work, Store(self.entry, changed)))  # type: ignore[arg-type]
        self.changes.erase_all(memory)
        for target in memory.reachable(target for value in arguments for target in targets_of(value)):
            if self.entry.find(target) is None:  # made at this level, so `changes` does not cover it
                memory.havoc(target, range(END))
        return self.result()


def run_recursion(
    machine: Executor,
    active: dict[Definition, Recursion],
    frame: Frame,
    arguments: list[Value],
    run_body: Callable[[list[Value]], Value | None],
) -> Value | None:
    memory, outer_items = machine.memory, machine.items
    state = active[frame.definition] = Recursion(memory.store)
    changes = state.changes
    try:
        for _ in range(MAX_PASSES):
            known = changes.size(), memory.version, len(state.varying)
            loop = Loop(frame.site(0), symbol(algebra.COUNTER), [], is_recursion=True)
            loop.start, machine.items, state.calls = algebra.now(), loop.body, []
            symbols = {
                position: symbol(
                    CARRIED,
                    Origin(
                        ARGUMENT,
                        targets_of(arguments[position]) | changes.targets.get(position, frozenset()),
                        is_natural=position not in changes.signed,
                        is_uniform=False,
                    ),
                )
                for position in sorted(state.varying)
            }
            given = [symbols[at].poly if at in symbols else value for at, value in enumerate(arguments)]
            memory.store = Store(state.entry)
            changes.erase_all(memory)
            machine.loops.append(loop)
            try:
                result = run_body(given)
            finally:
                machine.loops.pop()
            changes.learn(state.entry, memory.store)
            changes.targets["result"] = changes.targets.get("result", frozenset()) | targets_of(result)
            for call, store in state.calls:
                changes.learn(state.entry, store)
                for position, (before, value) in enumerate(zip(given, call.arguments, strict=False)):
                    if value != before:
                        state.varying.add(position)
                        changes.targets[position] = changes.targets.get(position, frozenset()) | targets_of(
                            value
                        )
            _check_signs(state, symbols, arguments)
            if known == (changes.size(), memory.version, len(state.varying)):
                break
        else:
            raise OutOfBudgetError
    finally:
        machine.items = outer_items
        del active[frame.definition]
    made = [target for target in memory.store.changes if state.entry.find(target) is None]
    memory.store = state.entry
    changes.erase_all(memory)
    for target in made:
        machine.allocate(target, EMPTY)
    firsts = {
        atom: value if isinstance(value := arguments[at], Poly) else havoc(value)
        for at, atom in symbols.items()
    }
    _solve_levels(loop, symbols, firsts)
    machine.items.append(Item([ALWAYS], loop))
    loop.is_superseded = False
    return state.result() if state.calls or result is None else result


def _check_signs(state: Recursion, symbols: dict[int, Atom], firsts: list[Value]) -> None:
    """An argument was taken to be natural at every level. If it may not be, the pass is made again."""
    unchecked = {position: atom for position, atom in symbols.items() if atom.info.is_natural}
    while used := [position for position, atom in unchecked.items() if atom.info.is_sign_used]:
        for position in used:
            del unchecked[position]
            passed = [
                (value, call.guards)
                for call, _ in state.calls
                for value in call.arguments[position : position + 1]
            ]
            for value, guards in [(firsts[position], ()), *passed]:
                if isinstance(value, Poly) and integers.is_natural_under(value, guards):
                    integers.use_sign(value)
                else:
                    state.changes.signed.add(position)


def _sites(
    items: list[Item], guards: Path = ALWAYS, copies: Number | None = 1
) -> Iterator[tuple[Recurse, Path, Number | None]]:
    """Each recursive call with its guards, and how often one level makes it, if that is a constant."""
    for item in items:
        inner, work = guards | paths.common(item.paths), item.work
        if isinstance(work, Recurse):
            yield work, inner, copies
        elif isinstance(work, Call):
            yield from _sites(work.body, inner, copies)
        elif isinstance(work, Loop):
            trips = work.trips.constant if work.trips is not None else None
            for call, path, count in _sites(work.body, inner, copies and trips and copies * trips):
                yield call, path - work.stays, count


def _exclusive(one: Path, other: Path) -> bool:
    return any((test, not holds) in other for test, holds in one)


def _solve_levels(loop: Loop, symbols: dict[int, Atom], firsts: dict[Atom, Poly]) -> None:
    counter, variables = loop.counter, set(firsts)
    sites = list(_sites(loop.body))
    loop.closed_forms = {atom: unknown(ARGUMENT, atom.info.targets) for atom in firsts}
    if not sites:
        loop.closed_forms, loop.limits = firsts, [-counter.poly]
        return
    followings = [
        {
            atom: paths.restrict(value, path)
            for at, atom in symbols.items()
            if at < len(call.arguments) and isinstance(value := call.arguments[at], Poly)
        }
        for call, path, _ in sites
    ]
    shared = paths.common(path for _, path, _ in sites)
    for literal in sorted(shared) if all(copies for _, _, copies in sites) else ():
        for measure in recurrences.measures_of(literal, variables):
            by_site = [
                recurrences.steps_of(measure, [following], variables, loop.start) for following in followings
            ]
            steps = [step for found in by_site for step in found or ()]
            decline = all(by_site) and recurrences.slowest_decline(
                steps, measure.substitute(firsts), counter, recurrences.floor_of(literal, measure)
            )
            if not decline:
                continue
            # The sets of calls that one level can make together.
            together = [
                [
                    max(found or (), key=lambda step: step.ratio)
                    for (_, other, copies), found in zip(sites, by_site, strict=True)
                    if not _exclusive(path, other)
                    for _ in range(int(copies or 0))
                ]
                for _, path, _ in sites
            ]
            loop.weight, is_even = _calls_at_level(together, steps, counter)
            forms = {**loop.closed_forms, **_other_arguments(followings, firsts, loop, measure, steps)}
            loop.closed_forms = recurrences.forms_with_measure(measure, decline[0], forms, measure.factors)
            loop.stays = frozenset({literal})
            loop.ends_early |= not (
                decline[1]
                and is_even
                and _always_recurses([path for _, path, _ in sites], measure, variables)
            )
            return


def _always_recurses(branches: list[Path], measure: Poly, variables: set[Atom]) -> bool:
    """Whether only the measure decides, and every branch makes as many calls."""
    shared = paths.common(branches)
    return (
        len({branches.count(path) for path in branches}) == 1
        and paths.simplify(branches) == [shared]
        and all(measure in recurrences.measures_of(literal, variables) for literal in shared)
    )


def _other_arguments(
    followings: list[dict[Atom, Poly]],
    firsts: dict[Atom, Poly],
    loop: Loop,
    measure: Poly,
    steps: list[RecursionStep],
) -> dict[Atom, Poly]:
    """Those that every call changes alike, such as a depth or a second extent."""
    forms = {}
    for atom in firsts.keys() - measure.factors if len({step.ratio for step in steps}) == 1 else ():
        own = recurrences.steps_of(atom.poly, followings, set(firsts), loop.start) or []
        if len({step.ratio for step in own}) != 1:
            continue
        if own[0].ratio == 1 and len({step.offset for step in own}) == 1:
            forms[atom] = firsts[atom] + own[0].offset * loop.counter.poly
        elif own[0].ratio > 1 and len({(step.offset, step.rounding) for step in own}) == 1:
            resting = own[0].offset / (1 - own[0].ratio)
            forms[atom] = (firsts[atom] - resting) * recurrences.scaled(own[0].ratio, loop.counter) + resting
        elif (
            0 < own[0].ratio < 1
            and all(step.offset.constant is not None for step in own)
            and sums.sign(firsts[atom] - 64) > 0
        ):
            forms[atom] = firsts[atom] * recurrences.scaled(own[0].ratio, loop.counter)
    return forms


def _calls_at_level(
    branches: list[list[RecursionStep]], steps: list[RecursionStep], counter: Atom
) -> tuple[Poly, bool]:
    """How many calls work on a problem of the size that level `counter` has, and whether that is tight."""
    most = max(map(len, branches))
    if most == 1:
        return ONE, True
    ratios = {step.ratio for step in steps}
    if len(ratios) == 1 or not all(0 < ratio < 1 for ratio in ratios):
        is_even = len(ratios) == 1 and (ratios != {1} or len({step.offset for step in steps}) == 1)
        return recurrences.scaled(most, counter), is_even
    exponents = {_exponent([step.ratio for step in branch]) for branch in branches}
    return algebra.power(recurrences.scaled(max(ratios), counter), -max(exponents)), len(exponents) == 1


def _exponent(ratios: list[Number]) -> Fraction:
    """At which uneven parts add up to the whole (Akra and Bazzi)."""
    low, high = 0.0, 64.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (
            (middle, high) if math.fsum(float(ratio) ** middle for ratio in ratios) > 1 else (low, middle)
        )
    return Fraction(high).limit_denominator(1000)
