"""Solves a loop's recurrences for its trip count, and for the values that it leaves."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from scalejudge.analyzer.expectation.interpreting import special_loops
from scalejudge.analyzer.expectation.interpreting.choosing import Choices
from scalejudge.analyzer.expectation.interpreting.executor import Executor
from scalejudge.analyzer.expectation.interpreting.option_loops import OptionLoop
from scalejudge.analyzer.expectation.state.control import Edge, Frame
from scalejudge.analyzer.expectation.state.work import Loop
from scalejudge.analyzer.expectation.symbolic import algebra, paths, recurrences, sums
from scalejudge.analyzer.expectation.symbolic.algebra import SHARE, UNKNOWN, ZERO, Atom, Poly, symbol
from scalejudge.analyzer.expectation.symbolic.paths import Literal
from scalejudge.analyzer.expectation.symbolic.recurrences import Carried
from scalejudge.analyzer.expectation.symbolic.values import bounded, unknown

IRREGULAR = "a variable that changes irregularly from trip to trip"


class LoopSolver:
    """`unset` holds the carried values that nothing has set before the loop."""

    def __init__(
        self, machine: Executor, frame: Frame, carried: Mapping[Atom, Carried], unset: set[Atom]
    ) -> None:
        self.machine, self.carried, self._unset = machine, carried, unset
        self._options = OptionLoop(machine, frame, carried)
        self.found: Literal | None = None  # the test of a search that is sure to succeed

    def solve(self, loop: Loop, back: Edge | None) -> dict[Atom, Poly]:
        """Fills in the loop, and gives the carried values on the trip that leaves it."""
        counter, start = loop.counter, loop.start
        firsts = {atom: value.first for atom, value in self.carried.items()}
        if back is None:
            loop.closed_forms, loop.limits, loop.trips = firsts, [-counter.poly], ZERO
            return firsts
        staying = paths.simplify(back.paths, self.machine.dead_ends)
        loop.stays = paths.common(staying)
        loop.ends_early |= len(staying) > 1
        solved = recurrences.solve_recurrences(self.carried, counter, start)
        loop.polls = self._polls([test for path in staying for test, _ in path])
        irregular = {
            atom: unknown(IRREGULAR, atom.info.targets, loop.polls)
            for atom in self.carried
            if atom not in solved
        }
        loop.closed_forms = {**solved, **irregular}
        counted = self._trips(loop)
        if counted is None and self._follow_measure(loop, firsts, set(irregular)):
            counted = self._trips(loop)
            counted = counted and (counted[0], False)
        special: dict[Atom, Poly] = {}
        if counted is None or not counted[1]:
            counted = self._special_trips(loop, set(irregular), special) or counted
        self.machine.bindings.note_use(loop.stays)
        loop.most = counted and bounded(counted[0])
        if counted is None:
            trips = unknown("the trips of an earlier loop that cannot be bounded", polls=loop.polls)
        elif counted[1]:
            trips = loop.trips = bounded(counted[0])
        else:
            trips = bounded(counted[0] * symbol(SHARE).poly)
        after = {atom: bounded(form.substitute({counter: trips})) for atom, form in solved.items()}
        choices = Choices(loop, self.carried)
        for atom in irregular:
            found = self._options.result(atom, loop) or choices.chosen(atom, atom in self._unset)
            after[atom] = found or unknown(IRREGULAR, atom.info.targets, loop.polls)
        return after | special

    def _special_trips(
        self, loop: Loop, irregular: set[Atom], after: dict[Atom, Poly]
    ) -> tuple[Poly, bool] | None:
        counter = loop.counter
        if divisor := special_loops.divisor_search(loop.stays, self.carried):
            self.found = next(
                literal for literal in sorted(loop.stays) if literal[0].kind == algebra.EQ and not literal[1]
            )
            after[divisor.atom], loop.ends_early = divisor.found, True
            loop.limits.append(divisor.most_trips - counter.poly - 1)
            return divisor.most_trips, False
        if irregular and (size := special_loops.ring_size(loop.stays, self.carried, loop.start)):
            loop.limits.append(size - counter.poly - 1)
            loop.ends_early = True
            return size, False
        flags = {atom for atom in self.carried if atom in irregular or loop.closed_forms[atom].has(SHARE)}
        needed, is_all = special_loops.tests_for_another_trip(loop.stays, self.carried, flags)
        if not needed:
            return None
        # Up to the last trip, each variable changes as it does when the loop goes on.
        going_on = {
            atom: value._replace(following=value.following and paths.restrict(value.following, needed))
            for atom, value in self.carried.items()
        }
        forms = loop.closed_forms | recurrences.solve_recurrences(going_on, counter, loop.start)
        before = {atom: form.substitute({counter: counter.poly - 1}) for atom, form in forms.items()}
        slacks = [
            slack.substitute(before)
            for test in sorted(needed)
            if test[0].kind == algebra.GE and (slack := paths.inequality(test))
        ]
        limits = [
            slack
            for slack in slacks
            if counter in slack.atoms and not recurrences.is_fresh(slack, loop.start)
        ]
        if not all((bound := sums.solve(limit, counter)) and bound.is_upper for limit in limits):
            return None
        on_clipped = [
            test
            for test, _ in needed
            if test.kind == algebra.REAL_GE
            and not recurrences.is_fresh(test.argument.substitute(forms), loop.start)
        ]
        is_whole = is_all and len(limits) + len(on_clipped) == len(needed)
        trial = replace(
            loop, closed_forms=forms, limits=loop.limits + limits, ends_early=loop.ends_early or not is_whole
        )
        counted = self._trips(trial)
        if counted:
            loop.closed_forms, loop.limits, loop.ends_early = forms, trial.limits, trial.ends_early
        return counted

    @staticmethod
    def _trips(loop: Loop) -> tuple[Poly, bool] | None:
        limits = [paths.as_literal(algebra.at_least_zero(limit)) for limit in loop.limits]
        stays = [*loop.stays, *(limit for limit in limits if not isinstance(limit, bool))]
        conditions = paths.substitute_path(stays, loop.closed_forms)
        if conditions is None:
            return ZERO, True
        return recurrences.trip_count(conditions, loop.counter, loop.start, loop.ends_early)

    def _polls(self, tests: list[Atom]) -> bool:
        atoms = {atom for test in tests for atom in test.inside}
        followings = [self.carried[atom].following for atom in atoms if atom in self.carried]
        atoms = atoms.union(*(value.atoms for value in followings if value is not None))
        return any(atom.kind == UNKNOWN and atom.info.polls for atom in atoms)

    def _follow_measure(self, loop: Loop, firsts: Mapping[Atom, Poly], irregular: set[Atom]) -> bool:
        """In a search or a merge no variable has a closed form, but the distance between them does."""
        variables = set(self.carried)
        following = {
            atom: value.following for atom, value in self.carried.items() if value.following is not None
        }
        candidates = [
            (m, paths.inequality(lit))
            for lit in sorted(loop.stays)
            for m in recurrences.measures_of(lit, variables)
        ]
        slacks = [(measure, slack) for measure, slack in candidates if slack is not None]
        if len(slacks) == 2 and (slacks[0][0] + slacks[1][0]).terms:
            candidates.append((slacks[0][0] + slacks[1][0], slacks[0][1] + slacks[1][1]))
        for measure, slack in candidates:
            steps = recurrences.steps_of(measure, [following], variables, loop.start)
            decline = steps and recurrences.slowest_decline(
                steps, measure.substitute(firsts), loop.counter, slack and measure - slack
            )
            if not decline:
                continue
            loop.ends_early |= not decline[1]
            if free := measure.factors & irregular:
                loop.closed_forms = recurrences.forms_with_measure(
                    measure, decline[0], loop.closed_forms, free
                )
            if slack is not None:
                loop.limits.append(slack - measure + decline[0])
            return True
        return False
