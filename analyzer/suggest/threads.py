"""An OpenMP directive for a loop of C or C++, with the clauses that its variables need.

Only scalars are classified. Whether two trips touch one element is left to the race detector.
"""

from __future__ import annotations

import re
from collections import defaultdict

from scalejudge.analyzer.suggest.edits import CandidatePatch, NoRewriteError
from scalejudge.analyzer.suggest.exchanges import reduction
from scalejudge.analyzer.suggest.syntax import FUNCTIONS, AstNode

_LOOPS = ("ForStmt", "WhileStmt", "DoStmt", "CXXForRangeStmt")
_IN_ORDER = re.compile(r"MPI_.*|.*printf|f?puts|f?write|f?read|.*rand(om|48)?|operator<<|push_back|exit")


def threaded(function: AstNode, line: int) -> CandidatePatch:
    loop = next(
        (each for each in function.walk() if each.kind == "ForStmt" and each.lines.start == line), None
    )
    if loop is None:
        raise NoRewriteError("it is no `for` loop with a counter")
    if re.search(r"pragma\s+omp", function.text):
        raise NoRewriteError("its function has OpenMP directives already")
    directive = " ".join(["#pragma omp parallel for", *clauses(loop)])
    start = loop.begin - len(loop.indent)
    if loop.source[start - 1 : loop.begin] == "\n" + loop.indent:
        edit = loop.replaced(f"{directive}\n", start, start)
    else:
        edit = loop.preceded(f"\n{directive}\n{loop.indent}")
    return CandidatePatch.of(f"Share the loop among threads: {directive}", [edit])


def _written(node: AstNode) -> AstNode | None:
    is_write = node.opcode in ("++", "--", "=") or node.kind == "CompoundAssignOperator"
    return node.children[0].bare if is_write else None


def clauses(loop: AstNode) -> list[str]:
    body, step = loop.children[-1], _written(loop.children[3])
    if step is None or step.declaration is None:
        raise NoRewriteError("it is no `for` loop with a counter")
    scalars: dict[AstNode, None] = {}
    for node in body.walk():
        breaks_out = node.kind == "BreakStmt" and loop is next(
            each for each in node.ancestors() if each.kind in (*_LOOPS, "SwitchStmt")
        )
        if breaks_out or node.kind in ("ReturnStmt", "GotoStmt"):
            raise NoRewriteError("it may be left early")
        if _IN_ORDER.fullmatch(node.callee):
            raise NoRewriteError(f"it calls {node.callee}, whose order matters")
        if (target := _written(node)) and target.kind == "DeclRefExpr" and target.declaration:
            if target.declaration is step.declaration:
                raise NoRewriteError("its body changes the counter")
            scalars |= {} if loop.holds(target.declaration) else {target.declaration: None}
    named: dict[str, list[str]] = defaultdict(list)
    if not loop.holds(step.declaration) and _is_read_later(step.declaration, loop):
        named["lastprivate("].append(step.text)
    for variable in scalars:
        named[_clause(variable, loop)].append(variable.name)
    return [f"{opening}{', '.join(names)})" for opening, names in named.items()]


def _is_read_later(variable: AstNode, loop: AstNode) -> bool:
    if not any(each.kind in FUNCTIONS for each in variable.ancestors()):
        return True
    later = [use for use in loop.unit.uses(variable) if use.begin > loop.end]
    return bool(later) and not (later[0].user.opcode == "=" and _written(later[0].user) is later[0])


def _clause(variable: AstNode, loop: AstNode) -> str:
    uses = [use for use in loop.unit.uses(variable) if loop.holds(use)]
    signs = {_folding(use) for use in uses}
    if len(signs) == 1 and (sign := signs.pop()):
        return f"reduction({sign}:"
    first = uses[0].user
    is_set = first.opcode == "=" and _written(first) is uses[0] and sum(map(first.holds, uses)) == 1
    scope = next(each for each in first.ancestors() if each.kind in ("CompoundStmt", "IfStmt", *_LOOPS))
    is_whole = scope is loop.children[-1]
    if is_set and scope.kind != "IfStmt" and not _is_read_later(variable, loop):
        return "private("
    if is_set and is_whole:
        return "lastprivate("
    raise NoRewriteError(f"one trip may read the `{variable.name}` that another wrote")


def _folding(use: AstNode) -> str | None:
    """The reduction that the statement around a use makes of that variable."""
    statement = use
    while statement.parent and statement.parent.kind not in ("CompoundStmt", *_LOOPS):
        if statement.parent.kind == "IfStmt" and use.text not in re.findall(
            r"\w+", statement.parent.children[0].text
        ):
            break
        statement = statement.parent
    mentions = [each for each in statement.walk() if each.declaration is use.declaration]
    if _written(statement) is use and len(mentions) == 1 and statement.opcode != "=":
        return {"++": "+", "--": "+", "+=": "+", "-=": "+", "*=": "*", "&=": "&", "|=": "|"}.get(
            statement.opcode
        )
    for operand in statement.walk():
        is_apart = operand.text and not any(map(operand.holds, mentions))
        if is_apart and (found := reduction(statement.text, [use.text], operand.text)):
            signs = {"SUM": "+", "PROD": "*", "MAX": "max", "MIN": "min", "LAND": "&&", "LOR": "||"}
            return signs.get(found[1].removeprefix("MPI_"))
    return None
