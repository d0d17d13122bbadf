"""Which exit a loop takes, and what registers and memory hold after it."""

from __future__ import annotations

from collections.abc import Mapping

from scalejudge.analyzer.expectation.interpreting.plan import Scope
from scalejudge.analyzer.expectation.state.contents import Contents, Table
from scalejudge.analyzer.expectation.state.control import Edge, Frame
from scalejudge.analyzer.expectation.state.work import Loop
from scalejudge.analyzer.expectation.symbolic import algebra, paths, recurrences
from scalejudge.analyzer.expectation.symbolic.algebra import ZERO, Atom, Poly
from scalejudge.analyzer.expectation.symbolic.paths import Path
from scalejudge.analyzer.expectation.symbolic.values import (
    Bundle,
    Cell,
    Value,
    bounded,
    unknown,
    unknown_test,
)


def unknown_choice(count: int) -> list[list[Path]]:
    tests = [unknown_test() for _ in range(count - 1)]
    earlier = [frozenset((test, False) for test in tests[:position]) for position in range(count)]
    return [[path | {(test, True) for test in tests[at : at + 1]}] for at, path in enumerate(earlier)]


def with_live_out(frame: Frame, scope: Scope, edge: Edge) -> Edge:
    shared = paths.common(edge.paths)
    values = [frame.registers.get(register) for register in scope.live_out]
    return edge._replace(
        values=[*edge.values, *(paths.restrict(v, shared) if isinstance(v, Poly) else v for v in values)]
    )


def exit_paths(exits: list[Edge], after: dict[Atom, Poly], loop: Loop) -> list[list[Path]]:
    """When each exit is the one taken: by its own tests on the last trip, where that trip is known."""
    if len(exits) > 1 and loop.trips is not None:
        own = [[paths.substitute_path(path, after) for path in edge.paths] for edge in exits]
        found = [[path for path in alternatives if path is not None] for alternatives in own]
        tests = [test for alternatives in found for path in alternatives for test, _ in path]
        if any(found) and not any(recurrences.is_fresh(test.argument, loop.start) for test in tests):
            return found
    return unknown_choice(len(exits))


def value_after(value: Value | None, after: Mapping[Atom, Poly]) -> Value | None:
    if isinstance(value, Bundle):
        return value._replace(cells=tuple((offset, _cell_after(cell, after)) for offset, cell in value.cells))
    return value and bounded(value.substitute(after))


def _cell_after(cell: Cell, after: Mapping[Atom, Poly]) -> Cell:
    value = cell.value and cell.value.substitute(after)
    return cell if value is cell.value or value is None else cell._replace(value=bounded(value))


def contents_after(contents: Contents, after: Mapping[Atom, Poly]) -> Contents:
    cells = {offset: _cell_after(cell, after) for offset, cell in contents.cells.items()}
    lasting = tuple(
        t
        for t in contents.tables
        if all(p.atoms.isdisjoint(after) for p in (t.first, t.length, t.cell.value or ZERO))
    )
    unchanged = cells == contents.cells and lasting == contents.tables and not contents.element
    return contents if unchanged else Contents(cells, contents.zeros, lasting, contents.lost)


def filled_tables(written: Contents, before: Contents, loop: Loop) -> tuple[Table, ...]:
    """An array whose next element is all that each trip sets, as with counts[r] = n / p."""
    element = written.element
    if loop.trips is None or element is None or element.before is not before:
        return ()
    parts = element.at.substitute(loop.closed_forms).collect({loop.counter})
    first, stride = parts.pop((), ZERO), parts.pop(((loop.counter, 1),), ZERO).constant
    if parts or not isinstance(stride, int) or recurrences.is_fresh(first, loop.start):
        return ()
    if max(at + cell.size for at, cell in element.cells.items()) - min(element.cells) > abs(stride):
        return ()
    tables = []
    # What one trip allocates is one object here, so a pointer into it keeps only its offset.
    rows: dict[Atom, Poly] = {}
    for at, cell in element.cells.items():
        value = cell.value and cell.value.substitute(loop.closed_forms)
        if value is not None and not recurrences.is_fresh(value, loop.start):
            for address in (atom for atom in value.atoms if atom.kind == algebra.ADDRESS):
                rows.setdefault(address, unknown("a row of an array", frozenset({address.info})))
            tables.append(
                Table(
                    loop.counter, first + at, stride, loop.trips, cell._replace(value=value.substitute(rows))
                )
            )
    return tuple(tables)
