"""Ties parameters to the source variables that hold them, once input has been read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.expectation.binding.variables import Candidate, Owner
from scalejudge.analyzer.expectation.state.control import Edge, Frame
from scalejudge.analyzer.expectation.state.memory import Memory, Place, places
from scalejudge.analyzer.expectation.symbolic import algebra, paths, recurrences, sums
from scalejudge.analyzer.expectation.symbolic.algebra import (
    CARRIED,
    COUNTER,
    PARAMETER,
    RANK,
    UNKNOWN,
    Atom,
    Poly,
)
from scalejudge.analyzer.expectation.symbolic.paths import Literal, Path
from scalejudge.analyzer.expectation.symbolic.values import Cell, Object, Value, is_input, unknown
from scalejudge.passes.summary import Field, Variable


@dataclass(eq=False)
class Watch:
    """A variable that is bound to a parameter, or whose value is declared."""

    value: Poly
    is_declared: bool = False
    takes_constants: bool = False  # the size is compiled in, so there is no input to wait for
    equals: set[Poly] = field(default_factory=set)
    bound_at: int = 0  # when it last took the parameter's value; 0 if never
    seen: Poly | None = None  # what it held instead


class _Named(NamedTuple):
    depth: int
    spelling: str
    field: Field
    watch: Watch | None


@dataclass(frozen=True)
class CommandLine:
    """What the runs' command lines show. It says nothing of what they measured."""

    words: int
    parameters: Mapping[int, str]  # words that are a parameter's value in every run
    fixed: frozenset[int]  # words that never change, and are no parameter's value
    varying: int  # how many change


class Bindings:
    def __init__(
        self, parameters: Mapping[str, Poly], command: CommandLine | None = None, threads: str | None = None
    ) -> None:
        self.parameters, self.command = parameters, command
        self.threads = threads  # the parameter that is OpenMP's number of threads
        self.ranks = parameters[RANKS]
        self.aliases: dict[Atom, Poly] = {}  # inputs that turned out to be parameters
        self.inputs: list[Atom] = []  # those that some variable holds
        self.all_inputs: list[Atom] = []
        self.read_by_position: set[str] = set()
        self._watches: dict[Owner, dict[int, Watch]] = {}
        self._placed: set[tuple[Object, int, Owner]] = set()
        self._last_used: dict[Poly, int] = {}
        self._facts: set[Literal] = set()

    def watch(self, candidate: Candidate, watch: Watch) -> None:
        self._watches.setdefault(candidate.owner, {})[candidate.field.offset] = watch

    def place(
        self, target: Object, offset: int, frame: Frame | None, variable: Variable, owner: Owner
    ) -> None:
        """The variable's fields lie at this offset of an object."""
        if (target, offset, owner) in self._placed:
            return
        self._placed.add((target, offset, owner))
        watches = self._watches.get(owner, {})
        for member in variable.fields:
            named = _Named(*_spelling(frame, variable.name + member.path), member, watches.get(member.offset))
            known = target.fields.get(offset + member.offset)
            if known is not None:
                named = min(known, named, key=lambda n: n.depth)._replace(watch=known.watch or named.watch)
            target.fields[offset + member.offset] = named

    def name(self, frame: Frame, index: int, value: Poly) -> Poly:
        """A variable is being read."""
        variable, owner = frame.definition.function.variables[index], (frame.definition, index)
        if variable.indirect:
            for place in places(value):
                if place.exact is not None:
                    self.place(place.target, place.exact, frame, variable, owner)
            return value
        if (atom := value.atom) is not None and atom.kind == UNKNOWN:
            self._label(value, *_spelling(frame, variable.name))
        watch = self._watches[owner].get(0) if owner in self._watches else None
        return self._resolve(watch, value) if watch else value

    def before_reading(
        self, memory: Memory, found: Sequence[Place], size: int, bind_unknown: bool = True
    ) -> None:
        for place in found:
            fields, start = place.target.fields, place.exact
            if not fields or start is None:
                continue
            offsets = (
                [start]
                if size <= 4
                else [
                    at
                    for at in (fields if size > 16 else range(start, start + size))
                    if start <= at < start + size
                ]
            )
            for offset in filter(fields.__contains__, offsets):
                depth, spelling, member, watch = fields[offset]
                value = memory.contents(place.target).number_at(offset, member.size)
                if value is not None:
                    self._label(value, depth, spelling)
                if watch and (bind_unknown or (value is not None and is_input(value.atom))):
                    resolved = self._resolve(watch, value or unknown())
                    if resolved == watch.value != value:
                        memory.set_cell(
                            place.target, offset, Cell(member.size, "f" if member.is_real else "i", resolved)
                        )

    def after_writing(self, memory: Memory, found: Sequence[Place], size: int) -> None:
        self.before_reading(memory, found, size, bind_unknown=False)

    def settled(self, value: Value) -> Value:
        """With the inputs in it that are known by now."""
        return value.substitute(self.aliases) if self.aliases and isinstance(value, Poly) else value

    def _label(self, value: Poly, depth: int, spelling: str) -> None:
        atom = value.atom
        if atom is not None and atom.kind == UNKNOWN and (depth, spelling) not in atom.info.names:
            if atom.info.is_input and not atom.info.names:
                self.inputs.append(atom)
            atom.info.names.append((depth, spelling))

    def note_use(self, conditions: Path) -> None:
        """Once a parameter has bounded a loop, input has been read; a later input is something else."""
        used = (atom.poly for test, _ in conditions for atom in test.inside if atom.kind == PARAMETER)
        self._last_used.update(dict.fromkeys(used, algebra.now()))

    def was_bound_after(self, parameter: Atom, start: int) -> bool:
        watches = (watch for found in self._watches.values() for watch in found.values())
        return any(watch.value == parameter.poly and watch.bound_at > start for watch in watches)

    def _resolve(self, watch: Watch, value: Poly) -> Poly:
        target = watch.value
        value = value.substitute(self.aliases)
        # Reading it in one branch replaced it there only, so after the branch it is a mix of both forms.
        branch = max(paths.outer_tests(value), default=None)
        sides = [value.substitute({branch: side}) for side in (algebra.ZERO, algebra.ONE)] if branch else []
        if sides and all(side == target or side in watch.equals for side in sides):
            return target
        if (
            watch.is_declared
            or value in watch.equals
            or (watch.takes_constants and value.constant is not None)
        ):
            watch.bound_at = watch.bound_at or algebra.now()
            return target
        if value == target or not value.has(UNKNOWN):
            watch.bound_at = watch.bound_at or (algebra.now() if value == target else 0)
            if watch.seen is None or watch.seen.constant is not None:
                watch.seen = value
            return value
        if value.has(CARRIED, COUNTER) or 0 < watch.bound_at < self._last_used.get(target, 0):
            return value
        for option in recurrences.alternatives(value) or ():
            self._bind_option(watch, option)
        value = value.substitute(self.aliases)
        options = recurrences.alternatives(value) or [value]
        by_input = not watch.bound_at or all(is_input(atom) for atom in value.atoms if atom.kind == UNKNOWN)
        if (
            by_input
            and not value.has(RANK)
            and all(o == target or o in watch.equals or o.constant is not None for o in options)
        ):
            watch.bound_at = watch.bound_at or algebra.now()
            watch.equals.add(value)
            return target
        return target if value in watch.equals else value

    def _bind_option(self, watch: Watch, option: Poly) -> None:
        unknowns = sorted(atom for atom in option.atoms if atom.kind == UNKNOWN)
        if (
            not unknowns
            or option.has(PARAMETER, RANK)
            or (watch.bound_at and not all(map(is_input, unknowns)))
        ):
            return
        solved = sums.solve(option - watch.value, unknowns[0]) if unknowns == sorted(option.atoms) else None
        if solved and len(unknowns) == 1:
            self.aliases[unknowns[0]] = solved.at
        else:
            watch.equals.add(option)
        watch.bound_at = algebra.now()
        for atom in unknowns:
            self.assume(atom.info.guards)

    def assume(self, guards: Iterable[Literal]) -> None:
        """The runs set the parameters, so they take the branch in which one is read."""
        self._facts.update(literal for literal in guards if not literal[0].poly.has(RANK, CARRIED, PARAMETER))

    @property
    def facts(self) -> dict[Atom, Poly]:
        held = [(test, holds) for test, holds in self._facts if (test, not holds) not in self._facts]
        return {test: algebra.number(int(holds)) for test, holds in held}

    def taken(self, arrivals: list[Edge]) -> list[Edge]:
        """Of the edges that meet at a block, those that the runs can take."""
        if len(arrivals) < 2 or not self._facts:
            return arrivals
        facts = self.facts
        possible = [
            e for e in arrivals if any(paths.substitute_path(path, facts) is not None for path in e.paths)
        ]
        return possible or arrivals

    def outcome(self, has_unbound_parameters: bool) -> dict[Atom, Poly]:
        """What inputs, and tests on them, turned out to be."""
        fixed = self._fixed_inputs(has_unbound_parameters)
        values = {atom: algebra.symbol(algebra.CONSTANT).poly for atom in fixed} | self.aliases
        return {atom: value.substitute(values) for atom, value in values.items()} | self.facts

    def _fixed_inputs(self, unbound_parameters: bool) -> list[Atom]:
        """Inputs from words of the command line that are the same in every run."""
        command = self.command
        if command is None:
            return []
        tied = set(self.aliases).union(*(atom.info.sources for atom in self.aliases))
        tied.update(
            a for found in self._watches.values() for w in found.values() for v in w.equals for a in v.atoms
        )
        bound = [
            w for found in self._watches.values() for w in found.values() if w.bound_at and not w.is_declared
        ]
        accounted = not unbound_parameters and command.varying <= len(bound)

        def is_fixed(atom: Atom) -> bool:
            origin = atom.info
            if (
                atom in tied
                or not origin.from_arguments
                or not all(map(is_input, origin.sources))
                or tied & origin.sources
            ):
                return False
            return origin.position in command.fixed if origin.position is not None else accounted

        return [atom for atom in self.all_inputs if is_fixed(atom)]


def _spelling(frame: Frame | None, name: str) -> tuple[int, str]:
    if frame is None or frame.definition.function.name == "main":
        return int(frame is None), name
    return frame.depth, f"{frame.definition.function.name}:{name}"
