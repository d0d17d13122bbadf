"""Joins builds that differ only in compiled-in sizes into one program that has them as parameters."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from scalejudge.analyzer.profiles.compiled_sizes import CompiledSizes
from scalejudge.analyzer.support.phrases import some
from scalejudge.passes import summary
from scalejudge.passes.operations import (
    BinaryOp,
    CallOp,
    GlobalAddress,
    LoadOp,
    LocalOp,
    Mapper,
    MathOp,
    Operand,
    Operation,
    ProbeOp,
    ReturnOp,
    StoreOp,
    Terminator,
)
from scalejudge.passes.summary import Block, Function, Global, ModuleSummary

Build = tuple[str, ...]  # encoded summaries
_FIRST_PROBE = 1 << 60  # the compiler's own have 48 bits
_Item = TypeVar("_Item")


class DifferentBuildsError(Exception):
    """Says in what they differ."""


class _OtherShapeError(Exception):
    """Names a function whose code changes with the size, and not only its numbers."""


class Joined(NamedTuple):
    summaries: Build
    probes: dict[int, str]  # the parameter that each stands for
    unlike: str | None = None  # a function that is not the same code in all, so that nothing can be proved


def check_sources(builds: Sequence[Build]) -> list[list[ModuleSummary]]:
    """Each source file's summaries, one a build. They must be of the same text, flags and macro names."""
    decoded = [sorted(map(summary.decode, build), key=_origin) for build in builds]
    origins = [list(map(_origin, modules)) for modules in decoded]
    if other := next((each for each in origins if each != origins[0]), None):
        odd = sorted({origin[0] for origin in set(other) ^ set(origins[0])} or {other[0][0]})
        raise DifferentBuildsError(f"they differ in {some(odd)}")
    return [list(versions) for versions in zip(*decoded, strict=True)]


def _origin(module: ModuleSummary) -> tuple[str, str]:
    build = module.build
    macros = [define.partition("=")[0] for define in build.get("defines", ())]
    regions = [(f.key, [loop.line for loop in f.loops]) for f in module.functions if f.role == "region"]
    facts = sorted(module.checksums.values()), build.get("flags"), build.get("compiler"), macros, regions
    return module.source, repr(facts)


def join(runs: Sequence[tuple[Mapping[str, float], Build]]) -> Joined:
    """Takes each run's parameters and build."""
    ascending = sorted(runs, key=lambda run: sorted(run[0].items()))
    builds = list(dict.fromkeys(build for _, build in ascending))
    modules = check_sources(builds)
    sizes = CompiledSizes([(point, builds.index(build)) for point, build in runs])
    for versions in modules:
        for defines in zip(*(each.build.get("defines", ()) for each in versions), strict=True):
            values = [define.partition("=")[2] for define in defines]
            if all(value.isdecimal() and len(value) < 19 for value in values):
                sizes.formula(tuple(map(int, values)))
    joined, unlike = [], None
    for versions in modules:
        try:
            joined.append(summary.encode(_Module(sizes).joined(versions)))
        except _OtherShapeError as error:
            unlike = str(error)
    if not sizes.tell_builds_apart:
        changed = [each[0].source for each in modules if each.count(each[0]) < len(each)]
        raise DifferentBuildsError(f"they differ in {some(changed)}, and not in a size that is a parameter")
    if unlike:
        return Joined(builds[-1], {}, unlike)
    return Joined(tuple(sorted(joined)), {_probe(sizes, name): name for name in sorted(sizes.used)})


def _probe(sizes: CompiledSizes, name: str) -> int:
    return _FIRST_PROBE + sizes.parameters.index(name)


def _is_same(versions: Sequence[object]) -> bool:
    return all(each == versions[-1] for each in versions)


def _identity(operation: Operation) -> tuple[object, ...]:
    """What must be alike in all builds."""
    if isinstance(operation, CallOp):
        return operation.opcode, operation.result, operation.target
    return operation.opcode, operation.result, operation.function if isinstance(operation, MathOp) else None


@dataclass
class _Module:
    """Offsets and strides only name places, so they stay those of the last build. An array's length that
    differs is dropped, or it would pass for a bound that larger sizes break."""

    sizes: CompiledSizes

    def __post_init__(self) -> None:
        self._read: set[str] = set()  # parameters
        self._prologue: list[Operation] = []
        self._registers = (f"%compiled.{number}" for number in itertools.count())
        self._name = ""

    def joined(self, versions: list[ModuleSummary]) -> ModuleSummary:
        last = versions[-1]
        self._name = last.source
        functions = [self._function(each) for each in self._across(m.functions for m in versions)]
        self._prologue = []
        by_symbol = [{variable.symbol: variable for variable in module.globals} for module in versions]
        variables = [self._global([each.get(v.symbol, v) for each in by_symbol]) for v in last.globals]
        if not self._read:
            return last._replace(functions=functions, globals=variables)
        # Each parameter is read like an input before `main`, and a probe says what it was in each run.
        reading: list[Operation] = []
        for name in sorted(self._read):
            reading += [
                CallOp("call", f"%read.{name}", "@atol", [None], 0, [0]),
                ProbeOp("probe", f"%value.{name}", f"%read.{name}", _probe(self.sizes, name)),
                StoreOp("store", None, f"@compiled.{name}", f"%value.{name}", 8, "i"),
            ]
            named = summary.Variable(f"compiled::{name}", 0, False, (summary.Field("", 0, 8, False),))
            variables.append(Global(f"compiled.{name}", True, False, False, [], [], named, 8))
        body = [Block([], reading + self._prologue, ReturnOp("return", None))]
        start = Function(
            "compiled.sizes", "", "compiled sizes", "", 0, "library", True, 0, False, False, [], [], [], body
        )
        return last._replace(
            functions=[*functions, start], globals=variables, constructors=[start.symbol, *last.constructors]
        )

    def _across(self, lists: Iterator[Sequence[_Item]]) -> Iterator[tuple[_Item, ...]]:
        found = list(lists)
        self._require_same([len(each) for each in found])
        return zip(*found, strict=True)

    def _require_same(self, versions: Sequence[object]) -> None:
        if not _is_same(versions):
            raise _OtherShapeError(self._name)

    def _function(self, versions: Sequence[Function]) -> Function:
        last = versions[-1]
        if _is_same(versions):
            return last
        self._name, self._prologue = last.name, []
        self._require_same([(each.symbol, each.loops) for each in versions])
        first, *others = (self._block(each) for each in self._across(f.blocks for f in versions))
        return last._replace(blocks=[first._replace(operations=self._prologue + first.operations), *others])

    def _block(self, versions: Sequence[Block]) -> Block:
        phis = []
        for each in self._across(block.phis for block in versions):
            self._require_same([(result, [edge for edge, _ in arms]) for result, arms in each])
            arms = self._across(phi[1] for phi in each)
            phis.append((each[-1][0], [(arm[-1][0], self._value([a[1] for a in arm])) for arm in arms]))
        operations = [self._operation(each) for each in self._across(b.operations for b in versions)]
        ends = [block.end for block in versions]
        self._require_same([end.mapped(lambda _: None) for end in ends])
        return Block(phis, operations, ends[-1].mapped(self._joiner(ends)))

    def _operation(self, versions: Sequence[Operation]) -> Operation:
        if _is_same(versions):
            return versions[-1]
        self._require_same(list(map(_identity, versions)))
        versions = self._without_differing_lengths(versions)
        return versions[-1].mapped(self._joiner(versions))

    def _joiner(self, versions: Sequence[Operation | Terminator]) -> Mapper:
        """Gives the joined operands, one after the other."""
        joined = map(self._value, self._across(each.operands for each in versions))
        return lambda _: next(joined)

    def _without_differing_lengths(self, versions: Sequence[Operation]) -> Sequence[Operation]:
        if calls := [each for each in versions if isinstance(each, CallOp)]:
            columns = self._across(call.extents for call in calls)
            extents = [each[-1] if _is_same(each) or each[-1] < 0 else 0 for each in columns]
            return [call._replace(extents=extents) for call in calls]
        stores = [each for each in versions if isinstance(each, StoreOp)]
        if not _is_same([store.array for store in stores]):
            return [store._replace(array=None) for store in stores]
        locals_ = [each for each in versions if isinstance(each, LocalOp)]
        if not _is_same([local.element_size for local in locals_]):
            return [local._replace(element_size=0) for local in locals_]
        return versions

    def _global(self, versions: Sequence[Global]) -> Global:
        last = versions[-1]
        if _is_same(versions):
            return last
        size = last.size if _is_same([each.size for each in versions]) else 0
        if not _is_same([(each.is_zero, len(each.cells)) for each in versions]):
            return last._replace(cells=[], is_zero=False, size=size)
        kept = []
        for cells in self._across(each.cells for each in versions):
            offset, length, kind, _ = cells[-1]
            if _is_same(values := [cell[3] for cell in cells]):
                kept.append(cells[-1])
            elif (value := self._value(values)) is not None:
                place = GlobalAddress(f"@{last.symbol}", offset, offset)
                self._prologue.append(StoreOp("store", None, place, value, length, kind))
        if len(kept) == len(last.cells):
            return last._replace(size=size)
        return last._replace(cells=kept, is_constant=False, is_zero=False, size=size)

    def _value(self, versions: Sequence[Operand]) -> Operand:
        if _is_same(versions):
            return versions[-1]
        symbols = [each.symbol for each in versions if isinstance(each, GlobalAddress)]
        if len(symbols) == len(versions) and _is_same(symbols):
            return versions[-1]  # a place in one global
        if any(isinstance(each, str) and each[0] == "%" for each in versions):
            raise _OtherShapeError(self._name)
        numbers = tuple(each for each in versions if type(each) is int)
        if len(numbers) < len(versions) or not (found := self.sizes.formula(numbers)):
            return None
        value: Operand = found.factor.numerator
        for name, power in found.powers:
            self._read.add(name)
            size = next(self._registers)
            self._prologue.append(LoadOp("load", size, f"@compiled.{name}", 8, "i"))
            size = self._emit("add", size, found.shift)
            for _ in range(abs(power)):
                value = self._emit("mul" if power > 0 else "div", value, size)
        value = self._emit("div", value, found.factor.denominator)
        return self._emit("add", value, found.offset)

    def _emit(self, opcode: str, left: Operand, right: Operand) -> str:
        self._prologue.append(BinaryOp(opcode, register := next(self._registers), left, right, "s64", 0))
        return register
