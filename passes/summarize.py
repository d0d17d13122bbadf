"""Assembles a module's summary from the other passes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from scalejudge.passes import fortran, libraries, summary
from scalejudge.passes.inlining import Accessors
from scalejudge.passes.layout import Layout, Layouts, split_type
from scalejudge.passes.loops import NaturalLoop, reachable_blocks
from scalejudge.passes.naming import Naming
from scalejudge.passes.operands import initial_cells
from scalejudge.passes.operations import CopyOp, LocalOp, NameOp, Operand, ReturnOp
from scalejudge.passes.slicing import slice_blocks, through_copies, without_copies
from scalejudge.passes.ssa import PromoteToSsa, SsaModule
from scalejudge.passes.structure import ModuleStructure, Shape, reachable, tests_last
from scalejudge.passes.text import debug_location, split_list, symbols_in
from scalejudge.passes.valueflow import Lowering

_COMMENT = re.compile(r"(?://+|/\*+|^\s*\*)\s*scalejudge:\s*(.*?)\s*(?:\*/.*)?$")
_NOT_CODE = re.compile(r"\s*($|//|/\*.*\*/\s*$|/\*(?!.*\*/)|\*(\s|/|$)|#)")
_DEFINITION = re.compile(r"(.*?)\b(global|constant) (.*)")


class Summarize(NamedTuple):
    source: str
    build: dict[str, Any]
    read_source: Callable[[str], bytes] = lambda path: b""

    def apply(self, structure: ModuleStructure) -> summary.ModuleSummary:
        ssa = PromoteToSsa().apply(structure)
        layouts = Layouts(ssa.module.types, fortran.component_names(structure.module.globals))
        constructors = symbols_in(structure.module.globals.get("llvm.global_ctors", ""))
        used = _used_symbols(structure, constructors)
        shapes = [shape for symbol, shape in structure.shapes.items() if symbol in used]
        files = sorted({shape.file for shape in shapes if shape.role != "library" and shape.file})
        naming = Naming(structure.debug, _described_globals(used, structure, ssa, layouts))
        bodies = _sliced_bodies(shapes, ssa, layouts, naming)
        return summary.ModuleSummary(
            self.source,
            self.build,
            [_function(shape, body, structure, ssa) for shape, body in zip(shapes, bodies, strict=True)],
            list(_globals(used, structure, ssa, layouts)),
            structure.module.aliases,
            [symbol for symbol in constructors if symbol in structure.shapes],
            self._comments(files, structure),
            {file: checksum for file in files if (checksum := self._checksum(file, structure))},
            list(naming.names),
        )

    def _comments(self, files: list[str], structure: ModuleStructure) -> list[summary.Comment]:
        return [
            comment
            for file in files
            for comment in comments_in(file, self.read_source(file).decode(errors="replace"))
            if structure.debug.has_code(comment.file, comment.line)
        ]

    def _checksum(self, file: str, structure: ModuleStructure) -> str | None:
        """The compiler's own where it gives one, since that is of the very bytes that it read."""
        if recorded := structure.debug.checksums.get(file):
            return recorded
        import hashlib

        content = self.read_source(file)
        return hashlib.md5(content, usedforsecurity=False).hexdigest() if content else None


def comments_in(file: str, text: str) -> Iterator[summary.Comment]:
    if "scalejudge:" not in text:
        return
    lines = re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff"))
    for index, line in enumerate(lines):
        if found := _COMMENT.search(line):
            code = next((at for at in range(index, len(lines)) if not _NOT_CODE.match(lines[at])), index)
            yield summary.Comment(file, code + 1, found[1])


class _Body(NamedTuple):
    blocks: list[summary.Block]
    sizes: dict[int, Operand]


def _sliced_bodies(shapes: list[Shape], ssa: SsaModule, layouts: Layouts, naming: Naming) -> list[_Body]:
    """Lowers each function, inlines accessors, slices the result and names its loads."""
    by_symbol = {shape.function.name: shape for shape in shapes}
    lowerings = {symbol: Lowering(ssa, layouts, ssa.module.functions[symbol]) for symbol in by_symbol}
    lowered = {symbol: lowering.blocks() for symbol, lowering in lowerings.items()}
    accessors = Accessors(
        {
            symbol: (ssa.module.functions[symbol].parameters, blocks[0])
            for symbol, blocks in lowered.items()
            if _may_be_inlined(by_symbol[symbol], blocks, ssa)
        }
    )
    bodies = []
    for symbol, blocks in lowered.items():
        is_library = by_symbol[symbol].role == "library"
        sliced = slice_blocks(list(map(accessors.inline_into, blocks)), is_library)
        bodies.append(_Body(sliced, lowerings[symbol].sizes))
        if not is_library:
            naming.label(sliced, ssa.declared[symbol], lowerings[symbol].indexed)
    return bodies


def _used_symbols(structure: ModuleStructure, constructors: list[str]) -> set[str]:
    """Leaves out library code that nothing here reaches, such as the C++ bindings that mpi.h brings."""
    module = structure.module

    def mentioned(symbol: str) -> list[str]:
        if function := module.functions.get(symbol):
            return [*function.addresses_taken, *(call.callee for call in function.calls if call.callee)]
        return symbols_in(module.globals.get(symbol, ""))

    roots = [
        symbol
        for symbol, shape in structure.shapes.items()
        if shape.role != "library" or not (shape.function.is_local or "linkonce" in shape.function.linkage)
    ]
    roots += [
        s for s, text in module.globals.items() if not text.startswith(("private", "linkonce", "append"))
    ]
    return reachable([*roots, *constructors], mentioned)


def _loop_line(loop: NaturalLoop, shape: Shape, structure: ModuleStructure) -> int:
    debug, blocks = structure.debug, shape.function.blocks
    for latch in loop.latches:
        if marked := re.search(r"!llvm\.loop !(\d+)", blocks[latch].instructions[-1]):
            for item in debug.elements(marked[1]):
                if debug.node(item).get("") == "DILocation":
                    return debug.line(item)
    texts = (text for number in sorted(loop.blocks) for text in blocks[number].instructions)
    return next(filter(None, (debug.line(debug_location(text)) for text in texts)), shape.line)


def _end_line(shape: Shape, structure: ModuleStructure) -> int:
    debug = structure.debug
    locations = set(
        re.findall(r"!dbg !(\d+)", "".join(t for b in shape.function.blocks for t in b.instructions))
    )
    latest_first = sorted(filter(debug.line, locations), key=debug.line, reverse=True)
    own = (at for at in latest_first if debug.file(debug.node(at).get("scope")) == shape.file)
    return debug.line(next(own, None))


def _catches(shape: Shape) -> bool:
    """In `main`, a handler that only reports and leaves is an error path."""
    function = shape.function
    handlers = [
        n
        for n, block in enumerate(function.blocks)
        if any(c.callee == "__cxa_begin_catch" for c in block.calls.values())
    ]
    after: set[int] = set()
    for handler in handlers:
        after |= reachable_blocks(function.successors, handler, after)
    if any(loop.header in after for loop in shape.forest.loops):
        return True
    if function.name != "main":
        return any(function.blocks[number].instructions[-1].startswith("  ret ") for number in after)
    callees = (call.callee for number in after for call in function.blocks[number].calls.values())
    return any(
        name and not libraries.is_system(name) and not re.search(r"D[012]Ev$|terminate", name)
        for name in callees
    )


def _may_be_inlined(shape: Shape, blocks: list[summary.Block], ssa: SsaModule) -> bool:
    """Not one with variables of its own, which a user may want to bind or declare."""
    function = shape.function
    return (
        len(blocks) == 1
        and isinstance(blocks[0].end, ReturnOp)
        and shape.role != "region"
        and function.linkage != "weak"
        and len(ssa.declared[function.name]) <= len(function.parameters)
    )


def _function(shape: Shape, body: _Body, structure: ModuleStructure, ssa: SsaModule) -> summary.Function:
    symbol, blocks = shape.function.name, body.blocks
    promoted = ssa.module.functions[symbol]
    if promoted.successors != shape.function.successors:
        raise ValueError(f"SSA construction changed the blocks of {symbol}")
    loops = [
        summary.LoopSummary(
            loop.header,
            loop.parent,
            _loop_line(loop, shape, structure),
            tests_last(loop, promoted.successors, shape),
        )
        for loop in shape.forest.loops
    ]
    variables = _keep_numbers(blocks, ssa.declared[symbol], structure)
    return summary.Function(
        symbol=symbol,
        key=shape.key,
        name=shape.name,
        file=shape.file,
        line=shape.line,
        role=shape.role,
        is_local=shape.function.is_local,
        first_loop=shape.first_loop,
        irreducible=shape.forest.irreducible,
        catches=shape.role != "library" and _catches(shape),
        parameters=promoted.parameters,
        variables=variables,
        loops=loops,
        blocks=without_copies(blocks),
        end_line=0 if shape.role == "library" else _end_line(shape, structure),
        sizes=list(map(through_copies(blocks), map(body.sizes.get, range(len(shape.sizes))))),
    )


def _keep_numbers(
    blocks: list[summary.Block], declared: list[str], structure: ModuleStructure
) -> list[summary.Variable]:
    """The variables that hold numbers. Marks are numbered again, and those of other variables go."""
    variables: list[summary.Variable] = []
    positions = {}
    for slot, number in enumerate(declared):
        if variable := structure.debug.variable(number):
            positions[slot] = len(variables)
            variables.append(variable)
    for operations in (block.operations for block in blocks):
        for at, operation in enumerate(operations):
            if isinstance(operation, LocalOp) and operation.variable is not None:
                operations[at] = operation._replace(variable=positions.get(operation.variable))
            elif isinstance(operation, NameOp) and operation.variable not in positions:
                operations[at] = CopyOp("copy", operation.result, operation.value)
            elif isinstance(operation, NameOp):
                position = positions[operation.variable]
                operations[at] = operation._replace(variable=position)
                if operation.result.startswith("%record."):
                    variables[position] = variables[position]._replace(indirect=True)
    return variables


def _described_globals(
    used: set[str], structure: ModuleStructure, ssa: SsaModule, layouts: Layouts
) -> dict[str, tuple[str | None, Layout]]:
    return {
        symbol: (
            structure.debug.node(debug_location(structure.module.globals[symbol])).get("var"),
            layouts[split_type(definition[3])[0]],
        )
        for symbol, text in ssa.module.globals.items()
        if symbol in used and (definition := _DEFINITION.match(text)) and definition[2] == "global"
    }


def _globals(
    used: set[str], structure: ModuleStructure, ssa: SsaModule, layouts: Layouts
) -> Iterator[summary.Global]:
    debug = structure.debug
    for symbol, text in ssa.module.globals.items():
        definition = _DEFINITION.match(text)
        if symbol not in used or symbol in ssa.module.aliases or not definition or "extern" in definition[1]:
            continue
        initializer = split_list(definition[3])[0][0]
        is_zero = split_type(initializer)[1] in ("zeroinitializer", "0", "null")
        described = debug.node(debug_location(structure.module.globals[symbol])).get("var")
        yield summary.Global(
            symbol,
            is_local=text.startswith(("internal", "private")),
            is_constant=definition[2] == "constant",
            is_zero=is_zero,
            cells=[] if is_zero else initial_cells(initializer, layouts),
            points_to=sorted(set(symbols_in(initializer))),
            variable=debug.variable(described, debug.qualified_name(described)),
            size=layouts[split_type(initializer)[0]].size,
        )
