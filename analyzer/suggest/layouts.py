"""Shows that nothing depends on where a record's fields lie, before one is widened. For C and C++.

An MPI datatype or a file that describes the record would keep the old layout. Small values would still
arrive, so no check could tell.
"""

from __future__ import annotations

import re

from scalejudge.analyzer.suggest.edits import NoRewriteError
from scalejudge.analyzer.suggest.participants import Naming
from scalejudge.analyzer.suggest.syntax import CALLS, CASTS, AstNode, Unit

_TAKE_IT_WHOLE = ("free", "realloc", "memset", "qsort", "MPI_Free_mem")


def require_private_layout(field: AstNode, naming: Naming) -> None:
    record = field.parent
    assert record is not None
    if record.raw.get("tagUsed") == "union" or field.raw.get("isBitfield"):
        raise NoRewriteError(f"`{field.name}` shares its bytes with other fields")
    types = _types_holding(record)
    names = [
        *types,
        *(each.name for each in field.unit.by_id.values() if each.is_global and _is_of(each, types)),
    ]
    others = (unit for name in names for unit in naming(name)) if field.file != field.unit.file else ()
    for unit in dict.fromkeys([field.unit, *others]):
        if exposing := _exposing(unit, types):
            place = f"{exposing.file and exposing.file.name}:{exposing.lines.start}"
            raise NoRewriteError(
                f"`{field.name}` is a field, and {place} depends on the layout of its record"
            )


def _types_holding(record: AstNode) -> set[str]:
    """Its names, and those of the records around it."""
    declarations, found = list(record.unit.by_id.values()), [record]
    types: set[str] = set()
    for each in found:
        aliases = (
            alias
            for alias in declarations
            if alias.kind == "TypedefDecl"
            and alias.file == each.file
            and alias.begin <= each.begin < alias.end
        )
        types |= {named.name for named in (each, *aliases) if named.name}
        types |= {
            alias.name
            for alias in declarations
            if alias.kind in ("TypedefDecl", "TypeAliasDecl") and _is_of(alias, types)
        }
        fields = (inner for inner in declarations if inner.kind == "FieldDecl" and "*" not in inner.type)
        found += {inner.parent for inner in fields if inner.parent and _is_of(inner, types)} - set(found)
    if not types:
        raise NoRewriteError("its record has no name by which to find its uses")
    return types


def _is_of(node: AstNode, types: set[str]) -> bool:
    return not types.isdisjoint(re.findall(r"\w+", f"{node.type} {node.spelled_type}"))


def _exposing(unit: Unit, types: set[str]) -> AstNode | None:
    """An `offsetof`, the address of a field for a datatype, or a pointer to it that is taken for bytes."""
    for node in unit.nodes:
        if node.kind == "OffsetOfExpr" and not types.isdisjoint(
            re.findall(r"\w+", node.source[node.begin :].partition(")")[0])
        ):
            return node
        if node.callee in ("MPI_Get_address", "MPI_Address") and any(
            _is_of(each, types) for each in node.walk()
        ):
            return node
        is_cast = node.kind in (*CASTS, "ImplicitCastExpr") and re.search(
            r"(void|char|int\w*|byte) \*", node.type
        )
        if is_cast and node.children and _is_of(node.children[-1], types) and not _is_of(node, types):
            user = node.user
            if user.kind not in CALLS or user.callee not in _TAKE_IT_WHOLE:
                return node
    return None
