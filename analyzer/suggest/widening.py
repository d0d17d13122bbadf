"""Works an overflowing value out in 64 bits, and widens all that carries it on. For C and C++."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from scalejudge.analyzer.data.languages import is_fortran
from scalejudge.analyzer.suggest.edits import CandidatePatch, Edit, Mentioning, NoRewriteError
from scalejudge.analyzer.suggest.layouts import require_private_layout
from scalejudge.analyzer.suggest.participants import Naming
from scalejudge.analyzer.suggest.syntax import CALLS, CASTS, FUNCTIONS, AstNode, Unit

WIDE = "long long"
_INT = re.compile(r"(?<!long )(?<!short )(?<!unsigned )\b(?:signed\s+)?(?:std::)?int(?:32_t)?\b")
_GROWS = ("*", "+", "-", "<<")
_CARRIES = (*_GROWS, "/", ">>", "&", "|", "^")
_SUMS = re.compile(r"MPI_I?(Allreduce|Reduce|Scan|Exscan)\w*", re.I)
_POINT_TO_POINT = re.compile(r"MPI_I?[bsr]?(send|recv)", re.I)
# Those whose buffers all have the datatypes beside them, in this call or in one that is easily found.
_MESSAGES = re.compile(
    r"MPI_I?([bsr]?send|recv|sendrecv(_replace)?|bcast|(all)?(gather|reduce)v?|scatterv?|(ex)?scan|alltoallv?)",
    re.I,
)
_NO_BUFFER = ("MPI_IN_PLACE", "NULL", "nullptr", "0")
_IGNORE_THE_ELEMENTS = ("free", "realloc", "MPI_Free_mem")
_CONVERSION = re.compile(r"%%|%[-+ #0]*(\*|\d*)(?:\.(\*|\d*))?([hlLzjt]*)(\w)")


def _is_int(node: AstNode) -> bool:
    return node.type.removeprefix("const ") == "int"


def _is_arithmetic(node: AstNode) -> bool:
    return node.kind == "BinaryOperator" and node.opcode in _GROWS and _is_int(node)


def _multiplies(node: AstNode) -> bool:
    node = node.bare
    return _is_arithmetic(node) and (node.opcode in ("*", "<<") or any(map(_multiplies, node.children)))


def _is_shared(node: AstNode) -> bool:
    """Both sides of an assignment of these must have one type."""
    return bool(re.search(r"[*&\[<]", node.type))


def widened(places: Sequence[tuple[AstNode, int]], naming: Naming, mentioning: Mentioning) -> CandidatePatch:
    """Each place is a function and a line. `naming` gives the units that may use a name."""
    widenings: dict[Unit, _Widening] = {}
    for function, line in places:
        _start(widenings.setdefault(function.unit, _Widening(function.unit)), function, line)
    told: set[AstNode] = set()
    while shared := [each for widening in widenings.values() for each in widening.wide if each not in told]:
        told.update(shared)
        for declaration in shared:
            if declaration.kind == "FieldDecl":
                require_private_layout(declaration, naming)
            for same in _elsewhere(declaration, naming, mentioning):
                widenings.setdefault(same.unit, _Widening(same.unit)).make_wide(same)
    wide_at = {(each.file, each.name_at) for widening in widenings.values() for each in widening.wide}
    if not (edits := [edit for widening in widenings.values() for edit in widening.edits(wide_at)]):
        raise NoRewriteError("its line holds no 32-bit arithmetic or sum to widen")
    return CandidatePatch.of("Work it out in 64 bits", edits)


def _elsewhere(declaration: AstNode, naming: Naming, mentioning: Mentioning) -> Iterator[AstNode]:
    """The same thing in other files, through a header or by a declaration of their own."""
    owner = declaration.parent if declaration.kind == "ParmVarDecl" else declaration
    assert owner is not None
    is_linked = owner.is_global and owner.raw.get("storageClass") != "static"
    if not is_linked and owner.file == owner.unit.file:
        return
    for file in mentioning(owner.name.removesuffix("_")) if is_linked else ():
        if is_fortran(file):
            raise NoRewriteError(f"{file.name} may use `{owner.name}` from Fortran")
    for same in (each for unit in naming(owner.name) for each in unit.namesakes(owner)):
        if owner is declaration:
            yield same
        elif len(_parameters(same)) == len(_parameters(owner)):
            yield _parameters(same)[_parameters(owner).index(declaration)]
        else:
            raise NoRewriteError(
                f"{same.unit.file and same.unit.file.name} declares `{owner.name}` without a prototype"
            )


def _narrows(node: AstNode) -> bool:
    """Whether it is a cast of a wider number to an int."""
    return (
        node.raw.get("castKind") in ("IntegralCast", "FloatingToIntegral")
        and _is_int(node)
        and bool(re.search("long|double|float", node.children[0].type))
    )


def _passes_on(user: AstNode, at: int) -> bool:
    """Whether an expression is wide, or points to what is, once its child at that position is."""
    if user.kind == "BinaryOperator":
        return user.opcode in _CARRIES and (at == 0 or _is_int(user))
    if user.kind == "UnaryOperator":
        return user.opcode != "!"
    if user.kind == "ConditionalOperator":
        return at > 0
    if user.kind == "MemberExpr":
        return user.name in ("data", "at", "front", "back")
    if user.callee == "operator[]" and at == 1:
        return True
    return user.kind in ("ArraySubscriptExpr", *CALLS) and at == 0


def _start(widening: _Widening, function: AstNode, line: int) -> None:
    here = [node for node in function.walk() if node.file and line in node.lines]
    outermost = [node for node in here if _is_arithmetic(node) and not _is_arithmetic(node.user)]
    sums = [node for node in here if _SUMS.fullmatch(node.callee)]
    updates = [node for node in here if node.opcode in ("+=", "*=", "-=", "<<=") and _is_int(node)]
    cuts = list(filter(_narrows, here))
    for call in sums:
        widening.message(call)
    for update in updates:
        widening.widen(update.children[0].variable)
    for cut in cuts:
        widening.follow(cut.children[0])
    for node in list(filter(_multiplies, outermost)) or ([] if sums or updates or cuts else outermost):
        widening.promote(node)
        widening.follow(node)


class _Widening:
    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self.wide: list[AstNode] = []  # declarations
        self._operands: list[AstNode] = []  # to be cast, unless they turn out wide
        self._edits: list[Edit] = []
        self._messages: set[AstNode] = set()

    def promote(self, node: AstNode) -> None:
        if not _is_arithmetic(node.bare):
            self._operands.append(node)
            return
        left, right = node.bare.children
        if _multiplies(right):
            self.promote(right)
        if _multiplies(left) or not _multiplies(right):
            self.promote(left)

    def follow(self, value: AstNode) -> None:
        """`value` has become wide, or points to what has."""
        user = value.user
        at = next(index for index, child in enumerate(user.children) if child.holds(value))
        if user.kind == "VarDecl":
            self.widen(user)
        elif user.kind == "ReturnStmt":
            self.widen(next(each for each in user.ancestors() if each.kind in FUNCTIONS))
        elif user.opcode.endswith("=") and user.opcode not in ("==", "!=", "<=", ">="):
            if at == 1:
                self.widen(user.children[0].variable)
            elif _is_shared(value):
                self._share(user.children[1])
        elif user.opcode in ("<", "<=", "!=") and at == 1 and user.user.kind == "ForStmt":
            self.widen(user.children[0].variable)
        elif user.kind in CASTS:
            self._follow_cast(user, value)
        elif user.kind in CALLS and at > 0:
            self._argument(user, at - 1, value)
        elif _passes_on(user, at):
            self.follow(user)

    def _follow_cast(self, cast: AstNode, value: AstNode) -> None:
        if _INT.search(cast.type):
            self._retype(cast, cast.begin, cast.children[-1].begin)
            self.follow(cast)
        elif _is_shared(value) and cast.type.endswith("*") and "void" not in cast.type:
            raise NoRewriteError(f"`{cast.text}` reads its bytes as another type")
        elif cast.type.endswith("void *"):
            self.follow(cast)

    def _argument(self, call: AstNode, position: int, value: AstNode) -> None:
        called = call.children[0].bare.declaration
        is_bytes = _is_shared(value) and "void" in call.children[position + 1].type
        if _MESSAGES.fullmatch(call.callee) and is_bytes:
            self.message(call)
        elif call.callee.endswith("printf"):
            self._reformat(call, position)
        elif called and position < len(_parameters(called)) and not is_bytes:
            self.widen(_parameters(called)[position])
        elif re.search(r"[*\[]", value.type) and call.callee not in _IGNORE_THE_ELEMENTS:
            raise NoRewriteError(
                f"{call.callee or 'a call'} is given `{value.text}`, and would still take 32 bits there"
            )

    def message(self, call: AstNode) -> None:
        if call in self._messages:
            return
        self._messages.add(call)
        for argument, written in zip(call.children[1:], call.written_arguments, strict=True):
            if any(node.spelled_type == "MPI_Datatype" for node in (argument, argument.bare)):
                if written.text not in ("MPI_INT", "MPI_INT32_T"):
                    raise NoRewriteError(f"{call.callee} describes it by `{written.text}`")
                self._edits.append(written._replace(text="MPI_LONG_LONG"))
            elif argument.type.endswith("void *") and written.text not in _NO_BUFFER:
                self._widen_buffer(call, argument)
        if _POINT_TO_POINT.fullmatch(call.callee):
            calls = (other for other in self._unit.nodes if _POINT_TO_POINT.fullmatch(other.callee))
            partners = [other for other in calls if _type_and_tag(other) == _type_and_tag(call)]
            if len({"recv" in each.callee.lower() for each in partners}) < 2:
                raise NoRewriteError(
                    f"the other end of the {call.callee} at line {call.lines.start} is not in its file"
                )
            for other in partners:
                self.message(other)

    def _widen_buffer(self, call: AstNode, buffer: AstNode) -> None:
        variable = buffer.variable
        if variable is None or not self._holds_int(variable):
            raise NoRewriteError(f"the buffer `{buffer.text}` of {call.callee} is no variable of `int`")
        if (
            variable.kind == "FieldDecl"
            and not _is_shared(variable)
            and "1" not in (each.text for each in call.written_arguments[1:3])
        ):
            raise NoRewriteError(f"{call.callee} may pass the fields after `{variable.name}` too")
        self.make_wide(variable)

    def _reformat(self, call: AstNode, position: int) -> None:
        arguments = [each.bare for each in call.children[1:]]
        at = next((index for index, each in enumerate(arguments) if each.kind == "StringLiteral"), position)
        form, taken = arguments[at], at
        for found in _CONVERSION.finditer(form.text) if at < position else ():
            taken += 0 if found[0] == "%%" else 1 + found[0].count("*")
            if taken == position and found[4] in ("d", "i") and not found[3]:
                self._edits.append(form.replaced("ll", *[form.begin + found.start(4)] * 2))

    def widen(self, declaration: AstNode | None) -> None:
        if declaration and self._holds_int(declaration):
            self.make_wide(declaration)

    def make_wide(self, declaration: AstNode) -> None:
        if declaration in self.wide:
            return
        self.wide.append(declaration)
        for twin in self._twins(declaration):
            self.make_wide(twin)
        for use in self._unit.uses(declaration):
            self.follow(use)
        if not _is_shared(declaration) or declaration.kind in FUNCTIONS:
            return
        if declaration.kind == "ParmVarDecl" and (function := declaration.parent):
            position = _parameters(function).index(declaration)
            for call in (use.user for use in self._unit.uses(function)):
                if call.kind in CALLS and (
                    (_is_shared(declaration) and "const" not in declaration.type) or "*" in declaration.type
                ):
                    self._share(call.children[position + 1])
        elif declaration.children:
            self._share(declaration.children[-1])

    def _holds_int(self, declaration: AstNode) -> bool:
        if declaration.kind in FUNCTIONS:
            calls = (use.user for use in self._unit.uses(declaration))
            return declaration.name != "main" and (
                declaration.type.startswith("int (") or any(map(_is_int, calls))
            )
        return bool(_INT.search(declaration.type)) or any(
            _is_int(use.user) and use.user.kind == "ArraySubscriptExpr" and use.user.children[0].holds(use)
            for use in self._unit.uses(declaration)
        )

    def _share(self, pointer: AstNode) -> None:
        """What it points to must be as wide, be that a variable or an allocation."""
        self.widen(pointer.variable)
        for node in pointer.walk():
            if node.kind in CASTS and node.type.endswith("*") and "void" not in node.type:
                self._retype(node, node.begin, node.children[-1].begin)
            elif node.kind == "CXXNewExpr" or (node.name == "sizeof" and not node.children):
                self._retype(node, node.begin, node.end)

    def _twins(self, declaration: AstNode) -> Iterator[AstNode]:
        """The same thing in a prototype or an `extern`."""
        owner = declaration.parent if declaration.kind == "ParmVarDecl" else declaration
        assert owner is not None
        for other in self._unit.by_id.values():
            if owner.raw["id"] == other.raw.get("previousDecl") or other.raw["id"] == owner.raw.get(
                "previousDecl"
            ):
                yield (
                    other
                    if owner is declaration
                    else _parameters(other)[_parameters(owner).index(declaration)]
                )

    def _type_in(self, node: AstNode, begin: int, end: int) -> re.Match[str]:
        spelled = node.raw.get("argType", {}).get("qualType", node.spelled_type)
        alias = re.search(r"(?!(?:const|volatile)\b)\b[\w:]+", spelled)
        patterns = [_INT, re.compile(rf"\b{re.escape(alias[0])}\b")] if alias else [_INT]
        if found := next(filter(None, (each.search(node.source, begin, end) for each in patterns)), None):
            return found
        raise NoRewriteError(f"the type of `{node.name or node.text}` is not written where it is used")

    def _retype(self, node: AstNode, begin: int, end: int) -> None:
        found = self._type_in(node, begin, end)
        is_call = node.kind == "CXXFunctionalCastExpr"
        self._edits.append(node.replaced(f"({WIDE})" if is_call else WIDE, *found.span()))

    def edits(self, wide_at: set[tuple[Path | None, int]]) -> list[Edit]:
        for operand in self._operands:
            if operand.bare.kind != "DeclRefExpr" or operand.variable not in self.wide:
                self._edits.append(operand.preceded(f"({WIDE})"))
        statements: dict[tuple[object, int], dict[int, AstNode]] = defaultdict(dict)
        for node in self._unit.by_id.values():
            if node.kind in ("VarDecl", "FieldDecl", "ParmVarDecl", *FUNCTIONS):
                statements[node.file, node.begin].setdefault(node.name_at, node)  # once for all instances
        for (file, _), together in statements.items():
            if wide := {at for at in together if (file, at) in wide_at}:
                self._redeclare(list(together.values()), wide)
        return self._edits

    def _redeclare(self, declared: list[AstNode], wide_at: set[int]) -> None:
        """`int a, b;` is split where only some of them are to be wide."""
        first = declared[0]
        if re.search(r"\bauto\b", first.source[first.begin : first.name_at]):
            return
        found = self._type_in(first, first.begin, first.name_at if first.name else first.end)
        is_in_header = any(each.kind == "ForStmt" for each in list(first.ancestors())[1:2])
        if first.name_at in wide_at or is_in_header:
            self._edits.append(first.replaced(WIDE, *found.span()))
        before, after = first.source[first.begin : found.start()], first.source[found.end() : first.name_at]
        for left, right in zip(declared, [] if is_in_header else declared[1:], strict=False):
            if (left.name_at in wide_at) != (right.name_at in wide_at):
                comma = first.source.index(",", left.end)
                kind = before + (WIDE if right.name_at in wide_at else found[0]) + after.rstrip("*& \t\r\n")
                self._edits.append(first.replaced(f";\n{first.indent}{kind}", comma, comma + 1))


def _type_and_tag(call: AstNode) -> tuple[str, str]:
    arguments = call.written_arguments
    return arguments[2].text, arguments[4].text


def _parameters(function: AstNode) -> list[AstNode]:
    return [child for child in function.children if child.kind == "ParmVarDecl"]
