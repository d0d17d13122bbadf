"""The exact rewrites, for Fortran: wider integers, an array sized by the ranks, and collectives."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scalejudge.analyzer.data.limits import Obligation
from scalejudge.analyzer.suggest import arrays, exchanges
from scalejudge.analyzer.suggest.edits import CandidatePatch, Edit, Mentioning, NoRewriteError
from scalejudge.analyzer.suggest.exchanges import RECEIVE, SENDS, Message
from scalejudge.analyzer.suggest.fortran import (
    File,
    FortranStatement,
    Procedure,
    after_condition,
    mentions,
    name_of,
    split,
)
from scalejudge.analyzer.suggest.fortran_participants import require_all_ranks

_NARROW = re.compile(r"integer\s*(\*\s*4|\(\s*(kind\s*=\s*)?(4|int32)\s*\))?", re.I)
_OPERAND = r"(?:[a-z_][\w%]*(?:\([^()]*\))?|\d+|\([^()]*\))"
_PRODUCT = re.compile(rf"(?<![\w.%*)])({_OPERAND})((?:\s*\*\*?\s*{_OPERAND})+)(?![\w.])", re.I)
_ASSIGNMENT = re.compile(r"((?:if\s*\(.*\)\s*)?)(\w+)\s*(\(.*?\))?\s*=(?![=>])\s*(.+)", re.I)
_INDEXED = re.compile(r"\b(?!(?:max|min|abs|sum)\b)(\w+)\s*\([^()]*\)", re.I)
_TRANSFER = re.compile(r"(?:read|write)\s*\(((?:[^()]|\([^()]*\))*)\)", re.I)
_REFERENCE = re.compile(r"(?=\b(\w+)\s*\(((?:[^()]|\([^()]*\))*)\))")
_GENERIC = (
    "abs",
    "max",
    "min",
    "mod",
    "modulo",
    "int",
    "real",
    "dble",
    "sum",
    "maxval",
    "minval",
    "size",
    "case",
    "allocate",
    "deallocate",
    "allocated",
)
_END_DO = re.compile(r"end\s*do", re.I)
_INTEGER_TYPE = re.compile(r"mpi_integer4?", re.I)
_COLLECTIVE = re.compile(r"mpi_i?(allreduce|reduce|scan|exscan|bcast|gather|allgather|scatter)", re.I)


def widened(file: File, lines: Sequence[int], mentioning: Mentioning) -> CandidatePatch:
    widening = _FortranWidening(file, mentioning)
    statements = ((owner, each) for owner in file.procedures for each in owner.statements)
    for procedure, statement in statements:
        if not any(line in statement.lines for line in lines):
            continue
        if statement.call and _COLLECTIVE.fullmatch(statement.call[1]):
            widening.message(procedure, statement)
        elif assignment := _ASSIGNMENT.fullmatch(statement.text):
            widening.promote(procedure, statement, assignment)
            widening.widen(procedure, assignment[2].lower())
    return CandidatePatch.of("Work it out in 64 bits", file.with_imports(list(widening.edits())))


class _FortranWidening:
    def __init__(self, file: File, mentioning: Mentioning) -> None:
        self._file, self._mentioning = file, mentioning
        self._wide: dict[FortranStatement, set[str]] = {}  # by declaration
        self._texts: dict[FortranStatement, str] = {}

    def promote(self, procedure: Procedure, statement: FortranStatement, assignment: re.Match[str]) -> None:
        def in_64_bits(product: re.Match[str]) -> str:
            declared = (
                procedure.declaring(name.lower()) for name in re.findall(r"[a-z]\w*", product[1], re.I)
            )
            kinds = [each.declaration.kind for found in declared for _, each in found if each.declaration]
            is_whole = all(kind.lower().startswith("integer") for kind in kinds) and "." not in product[1]
            is_known = bool(kinds) or product[1].isdecimal()
            return f"int({product[1]}, 8){product[2]}" if is_whole and is_known else product[0]

        value = _PRODUCT.sub(in_64_bits, assignment[4])
        self._texts[statement] = statement.text[: assignment.start(4)] + value

    def widen(self, procedure: Procedure, name: str) -> None:
        for owner, declaring in procedure.declaring(name):
            assert declaring.declaration is not None
            if not _NARROW.fullmatch(declaring.declaration.kind) or name in self._wide.get(declaring, ()):
                continue
            self._wide.setdefault(declaring, set()).add(name)
            if owner.shares_storage(name):
                raise NoRewriteError(f"`{name}` shares its storage, through COMMON or EQUIVALENCE")
            if owner.is_module:
                self._require_private(name)
            if name in owner.dummies:
                self._callers(owner, owner.dummies.index(name))
            for user in self._file.procedures:
                if (owner, declaring) in user.declaring(name):
                    for statement in (each for each in user.statements if mentions(each.text, name)):
                        self._follow(user, statement, name)

    def _require_private(self, name: str) -> None:
        for path in self._mentioning(name).keys() - {self._file.path}:
            raise NoRewriteError(f"{path.name} may use `{name}` too")

    def _callers(self, called: Procedure, position: int) -> None:
        if called.host is None:  # no compiler would check its callers
            self._require_private(called.name)
        calls = [
            (caller, statement.call[2][position])
            for caller in self._file.procedures
            for statement in caller.statements
            if statement.call
            and statement.call[1].lower() == called.name
            and position < len(statement.call[2])
        ]
        if not calls and called.host is None:  # no compiler would check its callers
            raise NoRewriteError(f"`{called.dummies[position]}` is an argument that other files pass")
        for caller, argument in calls:
            self.widen(caller, name_of(argument))

    def _follow(self, user: Procedure, statement: FortranStatement, name: str) -> None:
        action = after_condition(statement.text)[1]
        if (transfer := _TRANSFER.match(action)) and not _is_formatted(split(transfer[1])):
            raise NoRewriteError(f"`{name}` goes to or from an unformatted file, whose layout would change")
        is_expression = not (statement.call or statement.declaration or statement is user.statements[0])
        for function, listed in _REFERENCE.findall(action) if is_expression else ():
            if name in map(str.lower, split(listed)) and not _takes_any_integer(user, function.lower()):
                raise NoRewriteError(f"`{name}` is passed to {function}, which may take it for 32 bits")
        if statement.call:
            self._follow_argument(user, statement, name)
        elif loop := re.match(r"(?:\w+\s*:\s*)?do\s+(\w+)\s*=", statement.text, re.I):
            self.widen(user, loop[1].lower())
        elif assignment := _ASSIGNMENT.fullmatch(statement.text):
            carried = _INDEXED.sub(r"\1", assignment[4])  # an index or an argument is not carried on
            if mentions(carried, name):
                self.widen(user, assignment[2].lower())

    def _follow_argument(self, user: Procedure, statement: FortranStatement, name: str) -> None:
        assert statement.call is not None
        _, callee, arguments = statement.call
        positions = [at for at, argument in enumerate(arguments) if name_of(argument) == name]
        if not positions:
            return
        called = next((each for each in self._file.procedures if each.name == callee.lower()), None)
        if _COLLECTIVE.fullmatch(callee):
            self.message(user, statement)
        elif called:
            for dummy in (called.dummies[at] for at in positions if at < len(called.dummies)):
                self.widen(called, dummy)
        else:
            raise NoRewriteError(f"`{name}` is passed to {callee}, which may take it for 32 bits")

    def message(self, procedure: Procedure, statement: FortranStatement) -> None:
        if statement in self._texts or not statement.call:
            return
        before, name, arguments = statement.call
        is_fold = re.search("reduce|scan", name, re.I)
        buffers, types = (
            ((0, 1), (3,)) if is_fold else ((0,), (2,)) if "cast" in name.lower() else ((0, 3), (2, 5))
        )
        if others := [arguments[at] for at in types if not _INTEGER_TYPE.fullmatch(arguments[at])]:
            raise NoRewriteError(f"{name} describes it by `{others[0]}`")
        wider = ["MPI_INTEGER8" if at in types else each for at, each in enumerate(arguments)]
        self._texts[statement] = f"{before}{name}({', '.join(wider)})"
        for at in buffers:
            self.widen(procedure, name_of(arguments[at]))

    def edits(self) -> Iterator[Edit]:
        for statement, text in self._texts.items():
            if text != statement.text:
                yield self._file.replaced(statement, [text])
        for statement, names in self._wide.items():
            declaration = statement.declaration
            assert declaration is not None
            wide = [each for each in declaration.entities if name_of(each) in names]
            rest = [each for each in declaration.entities if name_of(each) not in names]
            written = [declaration.written(rest)] if rest else []
            written.append(declaration.written(wide, "integer(8)"))
            yield self._file.replaced(statement, written)


def _is_formatted(controls: list[str]) -> bool:
    return any(re.match(r"(fmt|nml)\s*=", each, re.I) for each in controls) or (
        len(controls) > 1 and "=" not in controls[1].partition("(")[0]
    )


def _takes_any_integer(user: Procedure, name: str) -> bool:
    """An intrinsic or a statement's keyword does, and so does an array as its index."""
    declared = [each.declaration for _, each in user.declaring(name) if each.declaration]
    entities = [entity for each in declared for entity in each.entities if name_of(entity) == name]
    is_array = any("(" in each for each in entities) or any(
        "dimension" in each.attributes.lower() for each in declared
    )
    return is_array or name in _GENERIC


def sized(file: File, procedure: Procedure, obligation: Obligation) -> CandidatePatch:
    used = " ".join(each.text for each in procedure.statements if obligation.line in each.lines)
    for name in dict.fromkeys(re.findall(r"[a-z]\w*", used.lower())):
        for owner, statement in procedure.declaring(name):
            if owner is procedure and (bounds := _bounds_by_ranks(owner, statement, name, obligation)):
                _require_any_length(file, owner, name)
                edits = _as_allocatable(file, owner, statement, name, bounds)
                return CandidatePatch.of(arrays.TITLE, file.with_imports(edits))
    raise NoRewriteError("the array is no local variable of a constant length")


def _bounds_by_ranks(
    owner: Procedure, statement: FortranStatement, name: str, obligation: Obligation
) -> list[str] | None:
    """The new bounds of each dimension, if this declares the local array whose constant length runs out."""
    declaration = statement.declaration
    assert declaration is not None
    entity = next(each for each in declaration.entities if name_of(each) == name)
    shape = re.fullmatch(r"\w+\s*\((.+)\)", entity) or re.search(
        r"dimension\s*\((.+?)\)", declaration.attributes, re.I
    )
    if not shape or name in owner.dummies or "=" in entity:
        return None
    if owner.shares_storage(name):
        raise NoRewriteError(f"`{name}` shares its storage, through COMMON or EQUIVALENCE")
    *rows, last = split(shape[1])
    lower, _, upper = last.rpartition(":")
    constants = [_constant(owner, each) for each in (*rows, upper, lower or "1")]
    if None in constants:
        return None
    *widths, high, low = (each or 0 for each in constants)
    if obligation.limit not in (high - low + 1, (high - low + 1) * math.prod(widths)):
        return None
    row = 1 if obligation.limit == high - low + 1 else math.prod(widths)
    length = arrays.length_for(obligation, f"{name}_ranks", row)
    if low != 1:
        length += f" + ({low - 1})"
    end = f"max({length}, {upper})"
    return [*rows, f"{lower}:{end}" if lower else end]


def _as_allocatable(
    file: File, owner: Procedure, statement: FortranStatement, name: str, bounds: list[str]
) -> list[Edit]:
    declaration = statement.declaration
    assert declaration is not None
    rest = [each for each in declaration.entities if name_of(each) != name]
    kept = re.sub(r",\s*dimension\s*\(.+?\)", "", declaration.attributes, flags=re.I)
    declared = [declaration.written(rest)] if rest else []
    declared += [
        f"{declaration.kind}{kept}, allocatable :: {name}({', '.join(':' * len(bounds))})",
        f"integer :: {name}_ranks, {name}_error",
    ]
    started = [each for each in owner.statements if each.call and each.call[1].lower().startswith("mpi_init")]
    allocation = [
        f"call MPI_Comm_size(MPI_COMM_WORLD, {name}_ranks, {name}_error)",
        f"if (.not. allocated({name})) allocate ({name}({', '.join(bounds)}))",
    ]
    return [
        file.replaced(statement, declared),
        file.followed((started or [owner.last_specification])[0], allocation),
    ]


def _require_any_length(file: File, owner: Procedure, name: str) -> None:
    """An assignment to the whole array would give it the old length again, and one from it would not fit."""
    whole = re.compile(rf"(?<![\w%]){name}\b(?!\s*\((?![\s:,]*\)))", re.I)
    harmless = re.compile(
        rf"^{name}\s*(\([\s:,]*\))?\s*=\s*-?[\d.]\w*$|\b(sum|maxval|minval)\s*\(\s*{name}\s*\)", re.I
    )
    users = (each for each in file.procedures if any(found is owner for found, _ in each.declaring(name)))
    for statement in (each for user in users for each in user.statements if not each.declaration):
        test, action = after_condition(statement.text)
        is_passed_to_mpi = statement.call and statement.call[1].lower().startswith("mpi_")
        if not is_passed_to_mpi and whole.search(f"{harmless.sub('', test)} {harmless.sub('', action)}"):
            raise NoRewriteError(f"line {statement.lines.start} uses `{name}` as a whole")


def _constant(procedure: Procedure, text: str) -> int | None:
    if found := re.fullmatch(r"(.+?)\s*([-+])\s*(\d+)", text):
        base = _constant(procedure, found[1])
        return None if base is None else base + int(found[2] + found[3])
    if text.strip().isdecimal():
        return int(text)
    for owner, _ in procedure.declaring(name_of(text)):
        for statement in (each for each in owner.statements if "parameter" in each.text.lower()):
            if found := re.search(
                rf"\b{re.escape(text.strip())}\s*=\s*(\d+)\s*(?:[,)]|$)", statement.text, re.I
            ):
                return int(found[1])
    return None


def _message(statement: FortranStatement) -> Message | None:
    call = statement.call
    if call is None or call[1].lower() not in (*SENDS, RECEIVE) or len(call[2]) < 6:
        return None
    return Message(call[1].lower(), *call[2][:6])


def _require_plain_messages(procedure: Procedure, *messages: FortranStatement) -> None:
    """A collective needs one amount on all ranks, and sets no status."""
    calls = [each.call for each in messages if each.call]
    amounts = {_constant(procedure, arguments[1]) for _, _, arguments in calls}
    if len(amounts) > 1 or None in amounts:
        raise NoRewriteError(f"the amount `{calls[0][2][1]}` is not shown to be the same on all ranks")
    status = next(name_of(arguments[6]) for _, name, arguments in calls if name.lower() == RECEIVE)
    if status == "mpi_status_ignore":
        return
    is_local = status not in procedure.dummies and all(
        each is procedure for each, _ in procedure.declaring(status)
    )
    readers = (each for each in procedure.statements if mentions(each.text, status) and not each.declaration)
    if not is_local or not all(each.call and each.call[1].lower() == RECEIVE for each in readers):
        raise NoRewriteError(f"the code may read `{status}`, which a collective does not set")


class _Collective(NamedTuple):
    name: str
    at_root: list[str]  # the arguments
    at_others: list[str]


def collected(file: File, procedure: Procedure, others: Sequence[File]) -> CandidatePatch:
    """`others` are the program's other files."""
    statements, edits = procedure.statements, []
    replaced: list[FortranStatement] = []  # each of the root's messages, and then its answer
    for at, first in enumerate(statements[:-3]):
        loop = re.fullmatch(r"do\s+(\w+)\s*=\s*1\s*,\s*([\w%]+)\s*-\s*1", first.text, re.I)
        message, own = statements[at + 1], _message(statements[at + 1])
        if not (loop and own and own.comes_from_each(loop[1])) or mentions(
            f"{own.buffer} {own.amount}", loop[1]
        ):
            continue
        answer = _answer(own, loop[1], [each for each in statements if each not in replaced[1::2]])
        end = next((each for each in statements[at + 2 : at + 4] if _END_DO.fullmatch(each.text)), None)
        if answer is None or end is None:
            continue
        other, theirs = answer
        assert other.call is not None
        fold = None if end is statements[at + 2] else statements[at + 2].text.lower()
        error = other.call[2][7 if theirs.call == RECEIVE else 6 :]
        if (collective := _collective(procedure, own, theirs, fold, error)) is None:
            continue
        if theirs.peer != "0":
            raise NoRewriteError(f"the loop leaves out rank 0, but the root is `{theirs.peer}`")
        require_all_ranks([file, *others], procedure, first, loop[2], other, theirs)
        _require_plain_messages(procedure, message, other)
        replaced += [message, other]
        edits += [
            file.replaced(first, [f"call {collective.name}({', '.join(collective.at_root)})"], end),
            file.replaced(other, [f"{other.call[0]}{collective.name}({', '.join(collective.at_others)})"]),
        ]
    if not edits:
        raise NoRewriteError("it holds no loop over all ranks that only reduces or hands out a value")
    _require_one_order(statements, replaced)
    return CandidatePatch.of(exchanges.TITLE, file.with_imports(edits))


def _answer(
    own: Message, counter: str, statements: list[FortranStatement]
) -> tuple[FortranStatement, Message] | None:
    """The first send or receive that the other ranks could match the root's with."""
    for each in statements:
        if (theirs := _message(each)) and theirs.answers(own) and not theirs.comes_from_each(counter):
            return each, theirs
    return None


def _collective(
    procedure: Procedure, own: Message, theirs: Message, fold: str | None, error: list[str]
) -> _Collective | None:
    """`fold` is the statement after the root's message in its loop, if there is one."""
    root = [theirs.peer, own.communicator, *error]
    each, given = [own.amount, own.datatype], [theirs.amount, own.datatype]
    if fold is None:
        if own.call == RECEIVE:
            return None
        return _Collective("MPI_Bcast", [own.buffer, *each, *root], [theirs.buffer, *given, *root])
    results = [found[2]] if (found := _ASSIGNMENT.fullmatch(fold)) and not found[3] else []
    kinds = {
        statement.declaration.kind.lower()
        for name in (*results, own.buffer.lower())
        for _, statement in procedure.declaring(name)
        if statement.declaration
    }
    if own.call != RECEIVE or len(kinds) != 1:
        return None
    if not (folded := exchanges.reduction(fold, results, own.buffer.lower())):
        return None
    result, operation = folded
    return _Collective(
        "MPI_Reduce",
        ["MPI_IN_PLACE", result, *each, operation, *root],
        [theirs.buffer, own.buffer, *given, operation, *root],
    )


def _require_one_order(statements: list[FortranStatement], replaced: list[FortranStatement]) -> None:
    positions = list(map(statements.index, replaced))
    between = (each.call for each in statements[min(positions) : max(positions)] if each not in replaced)
    if positions[1::2] != sorted(positions[1::2]) or not all(
        exchanges.is_local_call(call[1]) for call in between if call
    ):
        raise NoRewriteError("the root and the others may pass their messages in different orders")
