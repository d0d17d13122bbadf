"""Shows that a root's loop and its counterpart are run by all ranks of a communicator. For C and C++.

A collective that some rank never calls hangs, and perhaps only on rank counts that no check uses.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from scalejudge.analyzer.suggest.edits import NoRewriteError
from scalejudge.analyzer.suggest.exchanges import Message, selects_root, squeezed
from scalejudge.analyzer.suggest.syntax import CALLS, CASTS, FUNCTIONS, AstNode, Unit

Naming = Callable[[str], Iterable[Unit]]
_JUMPS = ("ReturnStmt", "GotoStmt", "BreakStmt", "ContinueStmt", "CXXThrowExpr")
_LOOPS = ("ForStmt", "WhileStmt", "DoStmt", "CXXForRangeStmt")
_MOST_HANDOVERS = 8
_ONLY_SET_A_STATUS = ("MPI_Recv", "MPI_Sendrecv", "MPI_Wait", "MPI_Probe")
_PURE = ("atoi", "atol", "stoi", "stol", "strtol", "min", "max")
_VARIABLES = ("VarDecl", "ParmVarDecl", "FieldDecl")


def require_all_ranks(loop: AstNode, other: AstNode, message: Message, naming: Naming) -> None:
    """`message` is that of `other`, so its peer is the root."""
    bound, communicator = loop.children[2].children[1], squeezed(message.communicator)
    if not _Origin("MPI_Comm_size", communicator, naming).is_of(bound):
        raise NoRewriteError(f"`{bound.text}` is not shown to be the size of {message.communicator}")
    shared = next(each for each in loop.ancestors() if each.holds(other))
    own, theirs = (set(_conditions(node, shared)) for node in (loop, other))
    for conditions, is_root in ((own - theirs, True), (theirs - own, False)):
        if not conditions:
            raise NoRewriteError("no test of the rank tells the root from the others")
        for test, holds in conditions:
            rank = _Origin("MPI_Comm_rank", communicator, naming)
            ranks = (
                each
                for each in test.walk()
                if each.kind in ("DeclRefExpr", "MemberExpr") and rank.is_of(each)
            )
            if not any(
                selects_root(test.text, each.text, message.peer) == (is_root == holds) for each in ranks
            ):
                raise NoRewriteError(f"under `{test.text}`, some ranks may not take part")


def require_equal_amounts(call: AstNode, other: AstNode, naming: Naming) -> None:
    """A receive may be ready for more than is sent. In a collective, all ranks must name the same amount."""
    own, theirs = (each.written_arguments[1].text for each in (call, other))
    communicator = squeezed(call.written_arguments[5].text)
    origin = _Origin("MPI_Comm_size", communicator, naming)
    if squeezed(own) != squeezed(theirs) or not origin.is_uniform(other.children[2]):
        raise NoRewriteError(f"the amounts `{own}` and `{theirs}` are not shown to be equal on all ranks")


def require_unread_status(receive: AstNode) -> None:
    """A collective sets none."""
    status = receive.children[-1].variable
    if status is None or "IGNORE" in receive.written_arguments[-1].text:
        return
    takers = (
        next((each.callee for each in use.ancestors() if each.callee), "") for use in status.unit.uses(status)
    )
    if status.kind != "VarDecl" or status.is_global or not all(each in _ONLY_SET_A_STATUS for each in takers):
        raise NoRewriteError(f"the code may read `{status.name}`, which a collective does not set")


def _conditions(node: AstNode, shared: AstNode) -> Iterator[tuple[AstNode, bool]]:
    """The tests, with their outcomes, that lead from `shared` to the node."""
    while node is not shared and (parent := node.parent):
        if parent.kind == "IfStmt" and node is not parent.children[0]:
            yield parent.children[0], node is parent.children[1]
        elif parent.kind == "CompoundStmt":
            for earlier in parent.children[: parent.children.index(node)]:
                if any(_leaves(each, earlier) for each in earlier.walk()):
                    yield _early_exit(earlier), False
        elif parent.kind in (*_LOOPS, "SwitchStmt", "ConditionalOperator", "LambdaExpr") or parent.opcode in (
            "&&",
            "||",
        ):
            raise NoRewriteError(f"the message at line {node.lines.start} may not be passed exactly once")
        node = parent


def _leaves(jump: AstNode, statement: AstNode) -> bool:
    if jump.kind not in ("BreakStmt", "ContinueStmt"):
        return jump.kind in _JUMPS
    kinds = (*_LOOPS, "SwitchStmt") if jump.kind == "BreakStmt" else _LOOPS
    return not any(each.kind in kinds and statement.holds(each) for each in jump.ancestors())


def _early_exit(statement: AstNode) -> AstNode:
    """The test of `if (test) { ...; return; }`."""
    if statement.kind == "IfStmt" and len(statement.children) == 2:
        body = statement.children[1]
        last = body.children[-1] if body.kind == "CompoundStmt" else body
        if last.kind in _JUMPS:
            return statement.children[0]
    raise NoRewriteError(f"some ranks may leave at line {statement.lines.start}")


class _Origin:
    """Follows a value back, through variables and arguments, to one query of a communicator."""

    def __init__(self, query: str, communicator: str, naming: Naming) -> None:
        self._query, self._communicator, self._naming = query, communicator, naming

    def is_of(self, value: AstNode, depth: int = 0) -> bool:
        value = value.bare
        if value.kind in CASTS:
            return self.is_of(value.children[-1], depth)
        declaration = value.declaration if value.kind in ("DeclRefExpr", "MemberExpr") else None
        if declaration is None or depth > _MOST_HANDOVERS or "&" in declaration.type:
            return False
        sources = list(self._sources(declaration))
        return bool(sources) and all(
            each is not None and (self._is_query(each) or self.is_of(each, depth + 1)) for each in sources
        )

    def is_uniform(self, value: AstNode, depth: int = 0) -> bool:
        """Whether all ranks give it one value, which follows from constants, the query and `argv`."""
        if self._is_query(value):
            return True
        if depth > _MOST_HANDOVERS or any(each.callee not in ("", *_PURE) for each in value.walk()):
            return False
        for variable in {each.declaration for each in value.walk()}:
            if variable is None or variable.kind not in _VARIABLES:
                continue
            if variable.parent and variable.parent.name == "main":
                continue
            # What a pointer or an array holds may be set under another name.
            if re.search(r"[*&\[]", variable.type) or not all(
                source is not None and self._is_set_alike(source, depth + 1)
                for source in self._sources(variable)
            ):
                return False
        return True

    def _is_set_alike(self, source: AstNode, depth: int) -> bool:
        guards = (each for each in source.ancestors() if each.kind in ("IfStmt", "SwitchStmt", *_LOOPS))
        is_argument = source.parent is not None and source.parent.kind in CALLS
        return self.is_uniform(source, depth) and (
            is_argument
            or all(each.kind == "IfStmt" and self.is_uniform(each.children[0], depth) for each in guards)
        )

    def _is_query(self, call: AstNode) -> bool:
        return call.callee == self._query and squeezed(call.written_arguments[0].text) == self._communicator

    def _sources(self, declaration: AstNode) -> Iterator[AstNode | None]:
        """Each value or call that may set it; None for one that cannot be told."""
        if declaration.kind == "ParmVarDecl" and (function := declaration.parent):
            yield from self._arguments_for(declaration, function)
        # A constant is the placeholder that a query later overwrites.
        elif declaration.children and declaration.children[-1].bare.kind != "IntegerLiteral":
            yield declaration.children[-1]
        for same in self._everywhere(declaration):
            for use in same.unit.uses(same):
                is_read = use.parent and use.parent.raw.get("castKind") in ("LValueToRValue", "NoOp")
                if use.user.opcode == "=" and use.user.children[0].holds(use):
                    yield use.user.children[1]
                elif use.user.opcode == "&" and use.user.kind == "UnaryOperator":
                    yield from self._through_address(use.user)
                elif not is_read and use.user.name != "sizeof" and "void" not in use.user.type:
                    yield None

    def _arguments_for(self, parameter: AstNode, function: AstNode) -> Iterator[AstNode | None]:
        position = [each for each in function.children if each.kind == "ParmVarDecl"].index(parameter)
        for use in (use for each in self._everywhere(function) for use in each.unit.uses(each)):
            is_call = use.user.kind in CALLS and use.user.children[0].holds(use)
            yield use.user.children[position + 1] if is_call and "virtual" not in function.raw else None
        if function.kind == "CXXConstructorDecl":
            yield None

    def _through_address(self, address: AstNode) -> Iterator[AstNode | None]:
        taker = address.user
        passed = next(each for each in (address, *address.ancestors()) if each.parent is taker)
        if not passed.type.startswith("const "):
            yield taker if self._is_query(taker) else None

    def _everywhere(self, declaration: AstNode) -> Iterator[AstNode]:
        """Its declarations in each file that may use it."""
        is_local = declaration.kind != "FieldDecl" and any(
            each.kind in FUNCTIONS for each in declaration.ancestors()
        )
        if is_local:
            yield declaration
            return
        is_private = (
            declaration.raw.get("storageClass") == "static" and declaration.file == declaration.unit.file
        )
        for unit in (
            [declaration.unit]
            if is_private
            else dict.fromkeys([declaration.unit, *self._naming(declaration.name)])
        ):
            yield from unit.namesakes(declaration)
