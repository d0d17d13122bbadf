"""Sizes an array of fixed length by the number of ranks. For C and C++."""

from __future__ import annotations

import math
import re

from scalejudge.analyzer.data.limits import Obligation
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.suggest.edits import CandidatePatch, Edit, Mentioning, NoRewriteError
from scalejudge.analyzer.suggest.syntax import FUNCTIONS, AstNode

TITLE = "Size the array by the number of ranks"
_STANDARD = re.compile(r"(?:struct )?std::array<(.+), (\d+)>")
_ARRAY = re.compile(r"([^\[\]()]+?) ?\[(\d+)\]((?:\[\d+\])*)")


def length_for(obligation: Obligation, ranks: str, row: int = 1) -> str:
    """The rows that hold what the obligation says is used, as C and Fortran both write it."""
    text = obligation.expr or ""
    if not formula.is_over(text, [RANKS]):
        raise NoRewriteError(f"the length that it needs, {text}, depends on more than the number of ranks")
    one, two, many = (formula.evaluate(text, {RANKS: count}) for count in (1024, 2048, 1024**2))
    slope = (two - one) / 1024
    if slope <= 0 or not math.isclose(one + slope * (1024**2 - 1024), many):
        raise NoRewriteError(f"the length that it needs, {text}, is no multiple of the number of ranks")
    times, more = math.ceil(slope / row), math.ceil((one - 1024 * slope) / row)
    length = ranks if times == 1 else f"{times} * {ranks}"
    return f"{length} + {more}" if more > 0 else length


def _at_least(bound: str, length: str) -> str:
    """Other code may go up to the old bound on any number of ranks."""
    bound = bound if re.fullmatch(r"\w+", bound) else f"({bound})"
    return f"{length} > {bound} ? {length} : {bound}"


def _shape(declaration: AstNode) -> list[int]:
    return [int(each) for each in re.findall(r"\[(\d+)\]", declaration.type)]


def sized(function: AstNode, obligation: Obligation, mentioning: Mentioning) -> CandidatePatch:
    named = [node.declaration for node in function.walk() if node.file and obligation.line in node.lines]
    for each in filter(None, named):
        if (found := _STANDARD.fullmatch(each.type)) and int(found[2]) == obligation.limit:
            _require_one_user(each, mentioning)
            return CandidatePatch.of(TITLE, _as_vector(each, found[1], obligation))
    arrays = [
        each
        for each in (*named, *function.unit.by_id.values())
        if each and _has_length(each, obligation.limit)
    ]
    if not arrays or arrays[0].kind != "VarDecl":
        raise NoRewriteError("the array is no plain variable of this file")
    # Arrays side by side are mostly indexed alike, and the analysis names only the first to overflow.
    beside = [each for each in dict.fromkeys(arrays) if each in named and each.kind == "VarDecl"]
    chosen = beside or arrays[:1]
    for each in chosen:
        _require_one_user(each, mentioning)
    return CandidatePatch.of(TITLE, [edit for each in chosen for edit in _Array(each, obligation).edits()])


def _has_length(node: AstNode, length: float | None) -> bool:
    """Whether it is an array with that many rows, or elements."""
    return bool(_ARRAY.fullmatch(node.type)) and length in (_shape(node)[0], math.prod(_shape(node)))


def _require_one_user(array: AstNode, mentioning: Mentioning) -> None:
    """Another file would read the new pointer as the elements, or use the array before it is allocated."""
    is_in_header = array.file != array.unit.file and (array.is_global or array.kind == "FieldDecl")
    if not is_in_header and (not array.is_global or array.raw.get("storageClass") == "static"):
        return
    name = re.escape(array.name)
    declares = re.compile(rf"(?im)\bextern\b[^;]*\b{name}\b|^\w[^;(){{}}]*\b{name}\s*\[|\bbind\s*\(")
    for file, text in mentioning(array.name).items():
        if file not in (array.file, array.unit.file) and (is_in_header or declares.search(text)):
            raise NoRewriteError(f"{file.name} uses `{array.name}` too")


def _including(node: AstNode, header: str) -> list[Edit]:
    if header in node.source:
        return []
    mpi = re.search(r'(?m)^[ \t]*#\s*include\s*[<"]mpi\.h.*\n', node.source[: node.begin])
    at = mpi.end() if mpi else 0
    return [node.replaced(f"#include {header}\n", at, at)]


def _as_vector(node: AstNode, element: str, obligation: Obligation) -> list[Edit]:
    written = re.search(r"(?:std::)?array\s*<.+>", node.source[node.begin : node.name_at], re.S)
    if (
        not written
        or element == "bool"
        or not re.fullmatch(r"\w+[\s={}0]*", node.source[node.name_at : node.end])
    ):
        raise NoRewriteError(f"`{node.name}` has initial values, or a type that is named elsewhere")
    uses, ranks = node.unit.uses(node), f"{node.name}_ranks"
    if any(use.user.name == "sizeof" or use.user.opcode == "&" for use in uses):
        raise NoRewriteError(f"the code takes the size or address of `{node.name}` as a whole")
    if any(use.user.kind == "MemberExpr" and use.user.name in ("size", "end", "fill") for use in uses):
        raise NoRewriteError(f"the code goes through `{node.name}` as a whole")
    declared = node.replaced(f"std::vector<{element}> {node.name}", begin=node.begin + written.start())
    edits, scope = [*_including(node, "<vector>"), declared], _scope_of(node)
    for body in dict.fromkeys(scope or _body_around(use) for use in uses):
        first = _first_use(body, uses)
        array = next(use.text for use in uses if first.holds(use))
        resizing = f"{array}.resize({_at_least(f'{obligation.limit:.0f}', length_for(obligation, ranks))});"
        edits.append(_lines_before(first, [*_counting(ranks), resizing]))
    return edits


class _Array:
    def __init__(self, declaration: AstNode, obligation: Obligation) -> None:
        self._node, self._name, self._uses = declaration, declaration.name, declaration.unit.uses(declaration)
        parts = _ARRAY.fullmatch(declaration.spelled_type)
        if (
            not parts
            or declaration.raw.get("previousDecl")
            or declaration.raw.get("storageClass") == "extern"
        ):
            raise NoRewriteError(f"`{self._name}` is declared in more than one place")
        if any(use.user.name == "sizeof" or use.user.opcode == "&" for use in self._uses):
            raise NoRewriteError(f"the code takes the size or address of `{self._name}` as a whole")
        declarator = declaration.source[declaration.name_at : declaration.end]
        written = re.fullmatch(r"\w+\s*\[([^\]]+)\]([^={]*?)\s*(=?\s*\{[\s{}0.,]*\})?", declarator)
        if not written:
            raise NoRewriteError(f"`{self._name}` has initial values")
        self._element, self._rows, bound = parts[1], written[2], written[1].strip()
        row = 1 if obligation.limit == _shape(declaration)[0] else math.prod(_shape(declaration)[1:])
        self._ranks = f"{self._name}_ranks"
        self._length = _at_least(bound, length_for(obligation, self._ranks, row))

    def edits(self) -> list[Edit]:
        node, name = self._node, self._name
        declarator = f"(*{name}){self._rows}" if self._rows else f"*{name}"
        edits = [node.replaced(f"{declarator} = 0", begin=node.name_at)]
        scope = _scope_of(node)
        is_lasting = scope is None or node.raw.get("storageClass") == "static"
        is_vector = node.unit.is_cpp and not is_lasting and not self._rows and self._element != "bool"
        edits += _including(node, "<vector>" if is_vector else "<stdlib.h>")
        counting = _counting(self._ranks)
        cast = f"({self._element} {'(*)' + self._rows if self._rows else '*'})" if node.unit.is_cpp else ""
        allocation = [
            f"{name} = {cast}calloc({self._length}, sizeof *{name});",
            f"if (!{name}) MPI_Abort(MPI_COMM_WORLD, 1);",
        ]
        if is_lasting:
            once = [f"if (!{name}) {{", *(f"  {line}" for line in counting + allocation), "}"]
            bodies = dict.fromkeys(scope or _body_around(use) for use in self._uses)
            return edits + [self._before_use(body, once) for body in bodies]
        assert scope is not None
        if is_vector:
            store = f"std::vector<{self._element}> {name}_store({self._length});"
            return [*edits, self._before_use(scope, [*counting, store, f"{name} = {name}_store.data();"])]
        return [*edits, self._before_use(scope, counting + allocation), *self._freed(scope)]

    def _before_use(self, scope: AstNode, lines: list[str]) -> Edit:
        first = _first_use(scope, self._uses)
        if any(each.callee.startswith("MPI_Init") and each.begin >= first.begin for each in scope.walk()):
            raise NoRewriteError(f"`{self._name}` is used before MPI starts")
        return _lines_before(first, lines)

    def _freed(self, scope: AstNode) -> list[Edit]:
        free, last, edits = f"free({self._name});", scope.children[-1], []
        function = next(each for each in scope.ancestors() if each.kind in FUNCTIONS)
        for leaving in scope.walk():
            if leaving.kind == "ReturnStmt" and leaving.begin > _first_use(scope, self._uses).begin:
                result = f"{self._name}_result"
                lines = [free, f"{leaving.text};"]
                if any(node.kind == "DeclRefExpr" for node in leaving.walk()):
                    kind = function.spelled_type.partition("(")[0].strip()
                    lines = [f"{kind} {result} = {leaving.text[6:].strip()};", free, f"return {result};"]
                text = f"\n{last.indent}".join(lines) if leaving is last else f"{{ {' '.join(lines)} }}"
                edits.append(leaving.replaced(text, end=leaving.statement_end))
        if last.kind != "ReturnStmt":
            edits.append(last.replaced(f"\n{last.indent}{free}", last.statement_end, last.statement_end))
        return edits


def _counting(ranks: str) -> list[str]:
    return [f"int {ranks};", f"MPI_Comm_size(MPI_COMM_WORLD, &{ranks});"]


def _lines_before(statement: AstNode, lines: list[str]) -> Edit:
    return statement.preceded("".join(f"{line}\n{statement.indent}" for line in lines))


def _first_use(scope: AstNode, uses: list[AstNode]) -> AstNode:
    return next(each for each in scope.children if any(map(each.holds, uses)))


def _scope_of(declaration: AstNode) -> AstNode | None:
    return next((each for each in declaration.ancestors() if each.kind == "CompoundStmt"), None)


def _body_around(use: AstNode) -> AstNode:
    bodies = [each for each in use.ancestors() if each.kind == "CompoundStmt"]
    if not bodies:
        raise NoRewriteError(f"`{use.text}` is used outside any function")
    return bodies[-1]
