"""Finds the lines that set a loop's bound, by following the data flow of the summary backwards.

A load leads to the stores that the points-to analysis lets reach it, a parameter to the caller's argument,
and a call to what it returns. Only within one function is a variable's assignment looked for by name, since
a plain copy leaves no operation with a line.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.expectation.counting.costs import Keys
from scalejudge.analyzer.expectation.dependence.aliasing import Writer
from scalejudge.analyzer.expectation.dependence.standard import standard
from scalejudge.analyzer.expectation.summarising.costs import Factor
from scalejudge.analyzer.expectation.summarising.whole import Dependence
from scalejudge.analyzer.judge.excerpts import FileLine, LoopExcerpts, assigns, code_of
from scalejudge.passes.operations import AddressOp, BinaryOp, CallOp, LoadOp, NameOp, Operand, StoreOp
from scalejudge.passes.summary import Function, Name

_MOST_HOPS, _MOST_STEPS, _WRITES_A_VALUE, _MOST_UNNAMED_WRITES, _WIDEST_CALL = 4, 400, 2, 4, 70
_FILLS = frozenset({"push_back", "emplace_back", "resize", "assign", "insert", "emplace", "new", "operator="})
_TALLY = re.compile(r"\+\+|\+=|push_back|emplace|insert|\b(\w+)\s*=\s*\1\s*\+")
# A reset does not tell how far the value goes.
_RESET = re.compile(r"[^=;]*=\s*(?:-?[01](?:\.0*)?|NULL|nullptr)\s*;?\s*")


class Found(NamedTuple):
    what: str  # "declared" or "set"
    lines: list[FileLine]
    hops: int
    abridged: str = ""  # to show in place of a long call


class _Value(NamedTuple):
    owner: Definition
    operand: Operand
    line: int  # where it is used
    hops: int
    is_address: bool = False  # what it points to is wanted
    name: str = ""  # of that, in the source
    is_container: bool = False  # only which one it is, is wanted
    is_counter: bool = False  # the loop's header steps it, so further steps tell nothing


_Step = Iterator[Found | _Value]
IsKnown = Callable[[Function, str, bool], object]  # of a variable or a field, whose growth is proved


class Provenance:
    def __init__(
        self, dependence: Dependence, excerpts: LoopExcerpts, is_known: IsKnown, ran: Collection[str]
    ):
        self._sizes, self._aliasing = dependence.sizes, dependence.writes.aliasing
        self._excerpts, self._is_known = excerpts, is_known
        self._ran = ran  # the keys of the regions on any call path
        self._keys: Keys = ()
        self._without_callers: set[object] = set()
        self._chosen: dict[object, list[tuple[FileLine, Writer]]] = {}
        self._calls: set[int] = set()  # through which the last trace went up with something of the caller's

    def callers(self, factor: Factor, keys: Keys, most: int) -> set[int]:
        """The ids of the calls whose arguments are among so many lines that decide the bound."""
        place = factor.sizes.definition, factor.line, factor.number
        if place in self._without_callers:  # a large program has thousands of paths to one loop
            return set()
        deque(islice(self.trace(factor, keys), most), maxlen=0)
        if not self._calls:
            self._without_callers.add(place)
        return self._calls

    def trace(self, factor: Factor, keys: Keys) -> Iterator[Found]:
        """The most direct first."""
        self._keys, self._calls, owner = keys, set(), factor.sizes.definition
        queue = deque(_Value(owner, operand, factor.line, 0) for operand in _tested_by(factor))
        seen = set[object]()
        while queue and len(seen) < _MOST_STEPS:
            value = queue.popleft()
            if (key := (value.owner, value.operand, value.is_address)) in seen or value.hops >= _MOST_HOPS:
                continue
            seen.add(key)
            for each in self._from_memory(value) if value.is_address else self._from_register(value):
                if isinstance(each, Found):
                    yield each
                elif each.hops > value.hops:
                    queue.append(each)
                else:
                    queue.appendleft(each)

    def _from_register(self, value: _Value) -> _Step:
        sizes, function = self._sizes[value.owner], value.owner.function
        if value.operand in function.parameters:
            yield from self._from_caller(value)
        elif isinstance(value.operand, str) and value.operand in sizes.phis:
            yield from (value._replace(operand=arm) for _, arm in sizes.phis[value.operand][0])
        match operation := sizes.defining(value.operand):
            case NameOp():
                yield from self._from_variable(value, operation)
            case LoadOp():
                name = None if operation.name is None else sizes.names[operation.name]
                last = re.sub(r"\.(size|lower)\d$", "", name.path).rpartition(".")[2] if name else ""
                if not (name and self._is_known(function, last, "." in name.path)):
                    yield from self._declared(name, value.hops)
                    yield value._replace(
                        operand=operation.address, is_address=not value.is_container, name=last
                    )
            case AddressOp():
                yield value._replace(operand=operation.base)
            case CallOp():
                yield from self._from_call(value, operation)
            case BinaryOp() if operation.line not in (0, value.line):
                if value.is_container or value.is_counter:
                    return
                yield from self._set(value.owner, operation.line, value.hops)
                yield from (
                    _Value(value.owner, o, operation.line, value.hops + 1) for o in operation.operands
                )
            case _ if operation is not None:
                yield from (value._replace(operand=operand) for operand in operation.operands)

    def _from_variable(self, value: _Value, read: NameOp) -> _Step:
        function = value.owner.function
        variable = function.variables[read.variable]
        if self._is_known(function, variable.name, False):
            return
        yield from self._declared(Name(variable.name, function.file, variable.line), value.hops)
        used = FileLine(function.file, value.line)
        line = self._excerpts.last_assignment(variable.name, used, function.line)
        if line is None or line == used or read.value in function.parameters:
            is_counter = line == used and self._excerpts.header(used).startswith("for")
            yield value._replace(operand=read.value, name=value.name or variable.name, is_counter=is_counter)
        else:
            yield from self._set(value.owner, line.number, value.hops)
            yield value._replace(operand=read.value, line=line.number, hops=value.hops + 1)

    def _from_caller(self, value: _Value) -> _Step:
        """Of the callers, the one on the call path that is asked about."""
        callee, position = value.owner, value.owner.function.parameters.index(str(value.operand))
        calls = [each for each in self._aliasing.calls_of.get(callee, ()) if each[0] is not callee]
        calls.sort(key=lambda each: (each[0].function.key not in self._keys, self._is_idle(each[0])))
        for caller, call in calls[:1]:
            if position >= len(passed := self._aliasing.passed(caller, call, callee)):
                continue
            is_shown = callee.function.role in ("region", "helper") and caller.function.role != "library"
            if is_shown:
                self._calls.add(id(call))
                line = FileLine(caller.function.file, call.line)
                given = self._excerpts.argument(line, callee.function, value.name)
                is_long = len(self._excerpts.statement(line).strip()) > _WIDEST_CALL
                if given != value.name:
                    yield Found(
                        "set", [line], value.hops, f"{value.name} = {given}" if is_long and given else ""
                    )
            hops = value.hops + (is_shown and given != value.name)
            name = re.split(r"\W+", re.sub(r"\[.*?\]|\(.*?\)", "", given))[-1] if is_shown else value.name
            yield value._replace(owner=caller, operand=passed[position], line=call.line, hops=hops, name=name)

    def _from_call(self, value: _Value, call: CallOp) -> _Step:
        for callee in self._aliasing.callees(value.owner, call)[:1]:
            if callee.function.role == "library":
                yield from self._from_container(value, call)
                return
            if call.arguments:  # they may say more than its body
                yield from self._set(value.owner, call.line, value.hops)
            for line in self._excerpts.returns(callee.function)[-1:]:
                yield from self._set(callee, line.number, value.hops + 1)
                ends = (block.end for block in callee.function.blocks if block.end.opcode == "return")
                yield from (
                    _Value(
                        callee, end.operands[0], line.number, value.hops + 1, is_container=value.is_container
                    )
                    for end in ends
                )

    def _from_container(self, value: _Value, call: CallOp) -> _Step:
        """Its length is set inside the library, so the user's calls that fill it stand in."""
        name = None if call.name is None else self._sizes[value.owner].names[call.name]
        yield from self._declared(name, value.hops)
        for operand in call.arguments[:1]:
            fills = self._fills_of(self._aliasing.locations(value.owner, operand))
            last = name.path.rpartition(".")[2] if name else ""
            yield from self._from_writes(value._replace(name=last), fills)
            yield value._replace(operand=operand, is_container=True, name="")

    def _from_memory(self, value: _Value) -> _Step:
        """Fortran passes by reference, so the caller tells which variable is meant."""
        source = self._sizes[value.owner].defining(value.operand)
        if isinstance(source, NameOp):
            name = value.owner.function.variables[source.variable].name
            yield value._replace(operand=source.value, name=value.name or name)
        elif value.operand in value.owner.function.parameters:
            yield from self._from_caller(value)
        else:
            aliasing = self._aliasing
            locations = aliasing.with_originals(aliasing.locations(value.owner, value.operand))
            fills = self._fills_of(locations)
            yield from self._from_writes(value, fills + aliasing.writers(locations))
            if fills:
                yield value._replace(is_address=False, is_container=True, name="")

    def _telling(self, value: _Value, writes: list[Writer]) -> list[tuple[FileLine, Writer]]:
        """Where the analysis merges objects, those that spell the name are the ones that are meant."""
        by_line = {
            FileLine(owner.function.file, write.line): (owner, write)
            for owner, write in writes
            if owner.function.role != "library" and not self._is_idle(owner)
        }
        is_few, name = len(writes) <= _MOST_UNNAMED_WRITES, value.name.lower()
        texts = {line: self._excerpts.code(line) for line in by_line}
        telling = [
            line for line, text in texts.items() if (is_few or name in text.lower()) and not _is_reset(text)
        ]
        chosen = [line for line in telling if _spells(texts[line], value.name, by_line[line][1])]
        chosen, here = chosen or (telling if is_few else []), value.owner.function
        chosen.sort(key=lambda line: (by_line[line][0] is not value.owner, line.file != here.file, line))
        distinct: dict[str, FileLine] = {}
        for line in chosen:
            distinct.setdefault(texts[line].strip(), line)
        return [(line, by_line[line]) for line in islice(distinct.values(), _WRITES_A_VALUE)]

    def _from_writes(self, value: _Value, writes: list[Writer]) -> _Step:
        if (key := (value.owner, value.operand, value.name, len(writes))) not in self._chosen:
            self._chosen[key] = self._telling(value, writes)
        for line, (owner, write) in self._chosen[key]:
            yield from self._set(owner, line.number, value.hops)
            given = [write.value] if isinstance(write, StoreOp) else self._sources_of(owner, write)
            is_sent = isinstance(write, CallOp) and not self._aliasing.callees(owner, write)
            yield from (_Value(owner, each, line.number, value.hops + 1, is_sent) for each in given)

    def _sources_of(self, owner: Definition, call: CallOp) -> list[Operand]:
        """What a reduction is given to send, or the length that a container is given."""
        return call.arguments[1:2] if self._aliasing.callees(owner, call) else call.arguments[:1]

    def _is_idle(self, owner: Definition) -> bool:
        return owner.function.role == "region" and owner.function.key not in self._ran

    def _fills_of(self, locations: Iterable[int]) -> list[Writer]:
        return [each for location in sorted(locations) for each in self._fills.get(location, ())]

    @cached_property
    def _fills(self) -> dict[int, list[Writer]]:
        """By the location of a container."""
        found: dict[int, list[Writer]] = {}
        for owner in (each for each in self._aliasing.instances if each.function.role != "library"):
            for call in owner.calls:
                callee = self._aliasing.program.callee(owner, call)
                described = callee and standard(callee.function)
                if described and described.owner and described.name in _FILLS and call.arguments[1:]:
                    for location in self._aliasing.locations(owner, call.arguments[0]):
                        found.setdefault(location, []).append((owner, call))
        return found

    def _set(self, owner: Definition, number: int, hops: int) -> Iterator[Found]:
        """A tally says nothing without the loops and tests around it."""
        line = FileLine(owner.function.file, number)
        if not _is_reset(text := code_of(self._excerpts.text(line))):
            yield Found(
                "set", [*(self._excerpts.around(line)[-3:] if _TALLY.search(text) else ()), line], hops
            )

    def _declared(self, name: Name | None, hops: int) -> Iterator[Found]:
        """Only a declaration with a comment or a value tells anything."""
        if name is None or not (file := self._excerpts.sources.readable_as(name.file)):
            return
        line = FileLine(file, name.line)
        text, comment = self._excerpts.text(line), self._excerpts.comment_of_declaration(line)
        if "(" not in code_of(text) and (comment or code_of(text) != text):
            yield Found("declared", sorted([*comment, line]), hops)


def _is_reset(code: str) -> bool:
    return not code.strip() or _RESET.fullmatch(code) is not None


def _spells(text: str, name: str, write: StoreOp | CallOp) -> bool:
    """Whether the statement writes something of that name. A call may do so in any argument."""
    if isinstance(write, CallOp):
        return bool(name and re.search(rf"\b{re.escape(name)}\b(?!\(\)\s*(?:,|$))", text, re.I))
    return assigns(text, name) or bool(name and re.search(rf"[\s:,]{re.escape(name)}\([^)]", text))


def _tested_by(factor: Factor) -> Iterator[Operand]:
    """What a loop's exits test, or what a template that loops is given."""
    sizes, function = factor.sizes, factor.sizes.function
    if factor.number is None:
        calls = (call for call in sizes.definition.calls if call.line == factor.line)
        yield from (argument for call in calls for argument in call.arguments)
        return
    loop = sizes.headers[function.loops[factor.number - function.first_loop].header]
    for block in sorted(loop.blocks):
        if not loop.blocks.issuperset(sizes.successors[block]):
            yield from function.blocks[block].end.operands
