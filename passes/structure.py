"""Which functions are regions, and where their loops are: what the summary and the counters share."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple, TypeVar

from scalejudge.passes import fortran, libraries
from scalejudge.passes.debuginfo import DebugInfo
from scalejudge.passes.loops import NaturalLoop, components, find_loops
from scalejudge.passes.sizes import RecordedSize, find_sizes
from scalejudge.passes.text import IrCall, IrFunction, Module, debug_location, symbols_in

_SYSTEM_HEADER = re.compile(r"^/usr/(local/)?(include|lib)|/include/c\+\+/|/lib/(clang|gcc)/|/sysroot/usr/")
_OUTLINED = re.compile(r"\.omp_outlined|\.omp_task_entry|\.\.omp_par|^__omp_offloading_")
_SHARED_DEFINITION = ("linkonce", "linkonce_odr", "weak", "weak_odr")


class Shape:
    """One defined function, as the source wrote it."""

    def __init__(self, function: IrFunction, name: str, file: str, line: int, role: str) -> None:
        self.function, self.name, self.file, self.line = function, name, file, line
        self.key = f"{function.name}@{os.path.basename(file)}" if function.is_local else function.name
        self.forest = find_loops(function.successors)
        self.role = role  # as in summary.Function
        self.owner = function.name  # the symbol of the region that a part belongs to; otherwise its own
        self.first_loop = 0
        self.region_loops = 0  # of a region: its own loops and its parts'
        self.parts: list[Shape] = []

    @cached_property
    def sizes(self) -> list[RecordedSize]:
        is_counted = self.role in ("region", "part")
        return find_sizes(self.function, self.forest.loops, self.role == "part") if is_counted else []


class ModuleStructure:
    def __init__(self, module: Module, debug: DebugInfo, shapes: dict[str, Shape]) -> None:
        self.module, self.debug, self.shapes = module, debug, shapes

    def callee(self, call: IrCall) -> Shape | None:
        symbol = call.callee or ""
        return self.shapes.get(self.module.aliases.get(symbol, symbol))

    def costed_name(self, call: IrCall) -> str | None:
        if call.callee is None or call.callee in self.shapes:
            return None
        length = call.arguments[2].rsplit(" ", 1)[-1] if libraries.memory_routine(call.callee) else ""
        return libraries.costed_name(call.callee, int(length) if length.isdigit() else None)

    @cached_property
    def _cycles(self) -> dict[str, int]:
        """The number of each function's strongly connected component in the call graph."""
        numbers = {symbol: number for number, symbol in enumerate(self.shapes)}
        callees = [
            [numbers[callee.function.name] for callee in map(self.callee, shape.function.calls) if callee]
            for shape in self.shapes.values()
        ]
        return dict(zip(self.shapes, components(callees), strict=True))

    def are_in_one_cycle(self, caller: Shape, callee: Shape) -> bool:
        return self._cycles[caller.function.name] == self._cycles[callee.function.name]

    def closure(self, holds: Callable[[Shape], bool]) -> set[str]:
        """The functions for which `holds`, and all that call them."""
        callers: dict[str, list[str]] = {}
        for symbol, shape in self.shapes.items():
            for callee in filter(None, map(self.callee, shape.function.calls)):
                callers.setdefault(callee.function.name, []).append(symbol)
        return reachable(
            (s for s, shape in self.shapes.items() if holds(shape)), lambda s: callers.get(s, ())
        )


def tests_last(loop: NaturalLoop, successors: list[list[int]], shape: Shape) -> bool:
    """A do-while loop: its latch decides whether to go round again."""
    return all(
        len(set(successors[latch])) > 1
        and shape.function.blocks[latch].instructions[-1].startswith("  br ")
        and not loop.blocks.issuperset(successors[latch])
        for latch in loop.latches
    )


_Node = TypeVar("_Node")


def reachable(starts: Iterable[_Node], neighbours: Callable[[_Node], Iterable[_Node]]) -> set[_Node]:
    seen: set[_Node] = set()
    pending = list(starts)
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += neighbours(node)
    return seen


class FindStructure(NamedTuple):
    system_directories: tuple[str, ...] = ()

    def apply(self, module: Module) -> ModuleStructure:
        debug = DebugInfo(module)
        shapes = {
            symbol: self._shape(function, debug)
            for symbol, function in module.functions.items()
            # Such a body exists only for inlining, so counts in it would vary with the optimiser.
            if function.linkage != "available_externally" and not symbol.endswith(".inline")
        }
        for symbol in _resolvers(module):
            shapes.pop(symbol, None)
        structure = ModuleStructure(module, debug, shapes)
        if fortran.MAIN in shapes:  # the C function that Flang starts it from is no part of the program
            shapes.pop("main", None)
            shapes[fortran.MAIN].key = "main"
        for symbol in structure.closure(lambda shape: _has_cost(shape, structure)):
            if shapes[symbol].role == "helper":
                shapes[symbol].role = "region"
        for shape in shapes.values():
            if not _OUTLINED.search(shape.function.name):
                _adopt_parts(shape, shapes)
        return structure

    def _shape(self, function: IrFunction, debug: DebugInfo) -> Shape:
        subprogram = debug_location(function.heading)
        file = debug.file(subprogram)
        generated = "Artificial" in debug.node(subprogram).get("flags", "") and not debug.line(subprogram)
        is_library = (
            generated
            or libraries.is_standard_cxx(function.name)
            or function.name.startswith(
                (
                    "__cxx_global",
                    "_GLOBAL__",
                    "__clang_",
                    "__mlir_",
                    ".omp",
                    "_ZTh",
                    "_ZTv",
                    "_ZTc",
                    "_ZTW",
                    fortran.RUNTIME_PREFIX,
                )
            )
            or _SYSTEM_HEADER.search(file) is not None
            or file.startswith(self.system_directories)
        )
        return Shape(
            function,
            name=debug.qualified_name(subprogram) or function.name,
            file=file,
            line=debug.line(subprogram),
            role="library" if is_library and function.name != "main" else "helper",
        )


def _resolvers(module: Module) -> set[str]:
    """What chooses among a function's versions runs while the program is loaded, before counters can."""

    def callees(symbol: str) -> list[str]:
        function = module.functions.get(symbol)
        return [call.callee for call in function.calls if call.callee] if function else []

    indirect = (text for text in module.globals.values() if re.match(r"(?:\w+ )*ifunc ", text))
    return reachable((symbols_in(text)[-1] for text in indirect), callees)


def _has_cost(shape: Shape, structure: ModuleStructure) -> bool:
    """It loops, calls MPI, or calls code that may: enough to earn a place in call paths."""
    function = shape.function
    if shape.forest.loops or shape.forest.irreducible or shape.key == "main":
        return True
    for call in function.calls:
        callee = structure.callee(call)
        if callee is None:
            if call.callee is None:
                if shape.role != "library":
                    return True
            elif (
                libraries.plain_name(call.callee).startswith("MPI_")
                or structure.costed_name(call)
                or not (libraries.is_system(call.callee) or shape.role == "library")
            ):
                return True
        elif function.linkage in _SHARED_DEFINITION and _may_be_absent(callee):
            return True
    return _is_recursive(shape, structure) or any(map(_OUTLINED.search, function.addresses_taken))


def _may_be_absent(callee: Shape) -> bool:
    """Another unit may lack this body, and every copy of an inline caller must be judged alike."""
    function = callee.function
    return function.linkage not in _SHARED_DEFINITION and not function.is_local and callee.role != "library"


def _is_recursive(shape: Shape, structure: ModuleStructure) -> bool:
    def callees(symbol: str) -> list[str]:
        called = map(structure.callee, structure.shapes[symbol].function.calls)
        return [
            callee.function.name
            for callee in called
            if callee and callee.role == shape.role and structure.are_in_one_cycle(shape, callee)
        ]

    return shape.function.name in reachable(callees(shape.function.name), callees)


def _adopt_parts(owner: Shape, shapes: dict[str, Shape]) -> None:
    """OpenMP bodies count as the function that they were written in."""

    def outlined(symbol: str) -> list[str]:
        function = shapes[symbol].function
        mentioned = function.addresses_taken | {call.callee or "" for call in function.calls}
        return [name for name in mentioned if name in shapes and _OUTLINED.search(name)]

    owner.region_loops = len(owner.forest.loops)
    parts = reachable(outlined(owner.function.name), outlined)
    for part in sorted(map(shapes.__getitem__, parts), key=lambda part: (part.line, part.function.name)):
        owner.role, part.role = "region", "part"
        part.owner, part.key, part.name = owner.function.name, owner.key, owner.name
        part.first_loop = owner.region_loops
        owner.parts.append(part)
        owner.region_loops += len(part.forest.loops)
