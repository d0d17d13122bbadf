"""Turns a root's loops of receives or sends into collectives. For C and C++."""

from __future__ import annotations

import re
from collections.abc import Iterator

from scalejudge.analyzer.suggest.edits import CandidatePatch, Edit, NoRewriteError
from scalejudge.analyzer.suggest.exchanges import (
    RECEIVE,
    SENDS,
    TITLE,
    Message,
    is_local_call,
    reduction,
    squeezed,
)
from scalejudge.analyzer.suggest.participants import (
    Naming,
    require_all_ranks,
    require_equal_amounts,
    require_unread_status,
)
from scalejudge.analyzer.suggest.syntax import AstNode


def _message(node: AstNode) -> Message | None:
    if node.callee.lower() not in (*SENDS, RECEIVE):
        return None
    return Message(node.callee.lower(), *(each.text for each in node.written_arguments[:6]))


def _counting(loop: AstNode) -> tuple[str, str, str] | None:
    """The counter, its first value and its bound."""
    if loop.kind != "ForStmt" or not (test := loop.children[2]).children or test.opcode != "<":
        return None
    counter, bound = (each.text for each in test.children)
    first = re.search(rf"\b{re.escape(counter)}\s*=\s*([01])\s*(?:[,;]|$)", loop.children[0].text)
    is_stepped = squeezed(loop.children[3].text) in (f"{counter}++", f"++{counter}", f"{counter}+=1")
    return (counter, first[1], bound) if first and is_stepped else None


def _statements(body: AstNode) -> list[AstNode]:
    listed = body.children if body.kind == "CompoundStmt" else [body]
    return [each for each in listed if each.kind != "DeclStmt" or any("init" in d.raw for d in each.children)]


def _loop_over_peers(call: AstNode) -> AstNode | None:
    """The innermost loop around a send or receive, if it has a trip for each peer."""
    loop = next((each for each in call.ancestors() if each.kind == "ForStmt"), None)
    counting, message = _counting(loop) if loop else None, _message(call)
    return loop if counting and message and message.comes_from_each(counting[0]) else None


def _answering(call: AstNode, others: list[AstNode]) -> AstNode | None:
    own = _message(call)
    return next((each for each in others if own and (found := _message(each)) and own.answers(found)), None)


def _require_same_effect(loop: AstNode, call: AstNode, other: AstNode, naming: Naming) -> None:
    """The conditions under which a collective does what the root's `call` and the `other` did."""
    theirs, counting = _message(other), _counting(loop)
    assert theirs and counting
    if counting[1] == "1" and theirs.peer != "0":
        raise NoRewriteError(f"the loop leaves out rank 0, but the root is `{theirs.peer}`")
    require_all_ranks(loop, other, theirs, naming)
    require_equal_amounts(call, other, naming)
    require_unread_status(other if theirs.call == RECEIVE else call)


def collected(function: AstNode, naming: Naming) -> CandidatePatch:
    calls = [node for node in function.walk() if _message(node)]
    loops = {call: loop for call in calls if (loop := _loop_over_peers(call))}
    others, edits, gone, pairs = [call for call in calls if call not in loops], [], [], []
    for call, loop in loops.items():
        if (other := _answering(call, others)) is None:
            continue
        if pair := _collective(loop, call, other):
            edits += [loop.replaced(pair[0] + ";", end=loop.statement_end), other.replaced(pair[1])]
            gone += [loop, other]
        elif gathering := _gathered_first(loop, call, other):
            edits += gathering
            gone += [call, other]
        else:
            continue
        _require_same_effect(loop, call, other, naming)
        others.remove(other)
        pairs.append((call, other))
    if not edits:
        raise NoRewriteError("it holds no loop over all ranks that only gathers, reduces or hands out values")
    _require_one_order(function, pairs)
    return CandidatePatch.of(
        TITLE, edits + list(_tidied(function, gone, " ".join(edit.text for edit in edits)))
    )


def _require_one_order(function: AstNode, pairs: list[tuple[AstNode, AstNode]]) -> None:
    """Messages may overtake each other by their tags. Collectives must be called in one order everywhere."""
    replaced, theirs = [call for pair in pairs for call in pair], [other.begin for _, other in pairs]
    first, last = min(call.begin for call in replaced), max(call.begin for call in replaced)
    between = (node for node in function.walk() if first < node.begin < last and node not in replaced)
    if theirs != sorted(theirs) or not all(is_local_call(node.callee) for node in between):
        raise NoRewriteError("the root and the others may pass their messages in different orders")


def _collective(loop: AstNode, call: AstNode, other: AstNode) -> tuple[str, str] | None:
    """The root's call, and that of the other ranks."""
    own, theirs, counting = _message(call), _message(other), _counting(loop)
    assert own and theirs and counting
    (counter, first, _), statements = counting, _statements(loop.children[-1])
    if first == "0":
        guard = squeezed(statements[0].text)
        if guard == squeezed(f"if({counter}=={theirs.peer})continue"):
            statements = statements[1:]
        elif guard.startswith(squeezed(f"if({counter}!={theirs.peer})")) and len(statements[0].children) == 2:
            statements = _statements(statements[0].children[1]) + statements[1:] * 2
        else:
            return None
    if statements[0].bare is not call or re.search(rf"\b{counter}\b", own.amount + own.tag):
        return None
    root, nothing = f"{theirs.peer}, {own.communicator}", f"NULL, 0, {own.datatype}"
    each, given = f"{own.amount}, {own.datatype}", f"{theirs.buffer}, {theirs.amount}, {own.datatype}"
    whole = _whole(own, counter) if own.peer == counter else None
    if len(statements) == 1 and whole and own.call == RECEIVE:
        return (
            f"MPI_Gather(MPI_IN_PLACE, 0, {own.datatype}, {whole}, {each}, {root})",
            f"MPI_Gather({given}, {nothing}, {root})",
        )
    if len(statements) == 1 and whole:
        return (
            f"MPI_Scatter({whole}, {each}, MPI_IN_PLACE, 0, {own.datatype}, {root})",
            f"MPI_Scatter({nothing}, {given}, {root})",
        )
    if re.search(rf"\b{counter}\b", own.buffer):
        return None
    if len(statements) == 1 and own.call != RECEIVE:
        return f"MPI_Bcast({own.buffer}, {each}, {root})", f"MPI_Bcast({given}, {root})"
    if len(statements) == 2 and own.call == RECEIVE and (found := _folded(statements[1], call, own)):
        result, operation = found
        return (
            f"MPI_Reduce(MPI_IN_PLACE, {result}, {each}, {operation}, {root})",
            f"MPI_Reduce({theirs.buffer}, NULL, {theirs.amount}, {own.datatype}, {operation}, {root})",
        )
    return None


def _gathered_first(loop: AstNode, call: AstNode, other: AstNode) -> list[Edit]:
    """Whatever else the loop does with each value, it can do after a gather."""
    own, theirs, counting = _message(call), _message(other), _counting(loop)
    assert own and theirs and counting
    (counter, first, ranks), statement = counting, _statements(loop.children[-1])[0]
    if (
        (own.call, own.amount, theirs.amount, first) != (RECEIVE, "1", "1", "1")
        or statement.bare is not call
        or not own.buffer.startswith("&")
        or not re.fullmatch(r"MPI_\w+", own.datatype)
        or sum(node.callee.startswith("MPI_") for node in loop.walk()) > 1
    ):
        return []
    kind, root = call.children[1].bare.children[0].spelled_type, f"{theirs.peer}, {own.communicator}"
    lines = [
        f"{kind} *gathered;",
        f"MPI_Alloc_mem({ranks} * sizeof *gathered, MPI_INFO_NULL, &gathered);",
        f"MPI_Gather(MPI_IN_PLACE, 0, {own.datatype}, gathered, 1, {own.datatype}, {root});",
    ]
    joint, end = f"\n{loop.indent}", loop.statement_end
    return [
        loop.preceded(joint.join(["{", *lines, ""])),
        call.replaced(f"{own.buffer[1:]} = gathered[{counter}]"),
        loop.replaced(joint.join(["", "MPI_Free_mem(gathered);", "}"]), end, end),
        other.replaced(f"MPI_Gather({theirs.buffer}, 1, {own.datatype}, NULL, 0, {own.datatype}, {root})"),
    ]


def _whole(message: Message, counter: str) -> str | None:
    """The start of the array whose part for each rank the message holds."""
    amount = squeezed(message.amount)
    for offset in (counter,) if amount == "1" else (f"{counter}*{amount}", f"{amount}*{counter}"):
        if found := re.fullmatch(
            rf"&(.+)\[{re.escape(offset)}\]|(.+)\+{re.escape(offset)}", squeezed(message.buffer)
        ):
            return f"&{found[1]}[0]" if found[1] else found[2]
    return None


def _folded(statement: AstNode, call: AstNode, message: Message) -> tuple[str, str] | None:
    """The buffer for the result, and the operation."""
    received, index = squeezed(message.buffer).removeprefix("&"), None
    if counting := _counting(statement):
        (index, first, bound), inner = counting, _statements(statement.children[-1])
        if (first, bound, len(inner)) != ("0", message.amount, 1):
            return None
        statement, received = inner[0], re.sub(r"(\.data\(\)|\[0\])$", "", received) + f"[{index}]"
    elif message.amount != "1":
        return None
    nodes = list(statement.walk())
    kinds = {
        node.type.removeprefix("const ")
        for node in nodes
        if squeezed(node.text) == received and node.bare is node
    }
    results = [node.children[0] for node in nodes if re.fullmatch(r"[-+*&|^]?=", node.opcode)]
    found = reduction(statement.text, [each.text for each in results if {each.type} == kinds], received)
    if found is None or (index and not found[0].endswith(f"[{index}]")):
        return None
    return "&" + (found[0].removesuffix(f"[{index}]") + "[0]" if index else found[0]), found[1]


def _tidied(function: AstNode, gone: list[AstNode], added: str) -> Iterator[Edit]:
    """What is no longer used would stop a build with -Werror."""
    for node in function.walk():
        uses = function.unit.uses(node) if node.kind in ("VarDecl", "ParmVarDecl") else []
        if (
            not uses
            or any(each.holds(node) for each in gone)
            or not all(any(each.holds(use) for each in gone) for use in uses)
            or re.search(rf"\b{node.name}\b", added)
        ):
            continue
        statement = node.parent
        if statement and statement.kind == "DeclStmt" and statement.children == [node] and not node.children:
            yield statement.replaced("", begin=len(node.source[: statement.begin].rstrip()))
        else:
            holder = next(each for each in gone if each.holds(uses[0]))
            if holder.parent and holder.parent.kind == "CompoundStmt" and node.begin < holder.begin:
                yield holder.preceded(f"(void){node.name};\n{holder.indent}")
