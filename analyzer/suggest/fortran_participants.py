"""Shows that a root's loop and its counterpart are run by all ranks of a communicator. For Fortran."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from scalejudge.analyzer.suggest.edits import NoRewriteError
from scalejudge.analyzer.suggest.exchanges import Message, selects_root, squeezed
from scalejudge.analyzer.suggest.fortran import File, FortranStatement, Procedure, after_condition

_OPENS_A_BLOCK = re.compile(r"(\w+\s*:\s*)?(if\s*\(.*\)\s*then|do(\s.*)?|select\s*case.*)", re.I)
_CLOSES_A_BLOCK = re.compile(r"end\s*(if|do|select)\b.*", re.I)
_BRANCH = re.compile(r"else\b.*|else\s*if.*|case\b.*", re.I)
_JUMP = re.compile(r"(return|go\s*to|exit|cycle)\b(?!\s*=).*", re.I)
_RELATIONS = {".eq.": "==", ".ne.": "!=", "/=": "!=", ".gt.": ">", ".lt.": "<"}
_MOST_HANDOVERS = 8
Guard = tuple[FortranStatement, int]  # a block's first statement, and the number of the branch in it


def require_all_ranks(
    files: Sequence[File],
    procedure: Procedure,
    loop: FortranStatement,
    bound: str,
    other: FortranStatement,
    message: Message,
) -> None:
    """`files` are all of the program's, and `message` is that of `other`, so its peer is the root."""
    communicator = squeezed(message.communicator).lower()
    if not _comes_from("mpi_comm_size", communicator, files, procedure, bound.lower()):
        raise NoRewriteError(f"`{bound}` is not shown to be the size of {message.communicator}")
    own, theirs = (set(_guards(procedure, statement)) for statement in (loop, other))
    first, last = sorted(procedure.statements.index(each) for each in (loop, other))
    opening = min((procedure.statements.index(block) for block, _ in own ^ theirs), default=first)
    for statement in procedure.statements[min(opening, first) : last]:
        if _JUMP.fullmatch(after_condition(statement.text)[1]):
            raise NoRewriteError(f"some ranks may leave at line {statement.lines.start}")
    for guards, is_root in ((own - theirs, True), (theirs - own, False)):
        if not guards:
            raise NoRewriteError("no test of the rank tells the root from the others")
        for block, branch in guards:
            test = after_condition(block.text)[0].lower()
            for old, new in _RELATIONS.items():
                test = test.replace(old, new)
            names = set(re.findall(r"[a-z]\w*", test))
            ranks = (
                each for each in names if _comes_from("mpi_comm_rank", communicator, files, procedure, each)
            )
            outcome = is_root == (branch == 0)
            if branch > 1 or not any(
                selects_root(test, each, message.peer.lower()) == outcome for each in ranks
            ):
                raise NoRewriteError(f"under `{block.text}`, some ranks may not take part")


def _guards(procedure: Procedure, wanted: FortranStatement) -> list[Guard]:
    """The branch is 0 for a block's first, 1 for a plain `else` after it, and more for any other."""
    guards: list[Guard] = []
    for statement in procedure.statements[: procedure.statements.index(wanted)]:
        if _OPENS_A_BLOCK.fullmatch(statement.text):
            guards.append((statement, 0))
        elif guards and _CLOSES_A_BLOCK.fullmatch(statement.text):
            guards.pop()
        elif guards and _BRANCH.fullmatch(statement.text):
            block, branch = guards.pop()
            guards.append((block, branch + (1 if statement.text.lower() == "else" else 2)))
    return [*guards, (wanted, 0)] if after_condition(wanted.text)[0] else guards


def _comes_from(
    query: str, communicator: str, files: Sequence[File], procedure: Procedure, name: str, depth: int = 0
) -> bool:
    sources = list(_sources(query, communicator, files, procedure, name))
    return (
        bool(sources)
        and depth <= _MOST_HANDOVERS
        and all(
            each if isinstance(each, bool) else _comes_from(query, communicator, files, *each, depth + 1)
            for each in sources
        )
    )


def _may_set(statement: FortranStatement, arguments: list[str], name: str, everyone: list[Procedure]) -> bool:
    call = statement.call
    if call and name in arguments and not _only_reads(call[1].lower(), arguments.index(name), everyone):
        return True
    action = after_condition(statement.text)[1].lower()
    return bool(re.match(rf"(do\s+)?{re.escape(name)}\s*=|read\b.*\b{re.escape(name)}\b", action))


def _sources(
    query: str, communicator: str, files: Sequence[File], procedure: Procedure, name: str
) -> Iterator[bool | tuple[Procedure, str]]:
    """For all that may set a variable: whether it is that query, or else the variable that is handed over."""
    everyone = [each for file in files for each in file.procedures]
    owners = [owner for owner, _ in procedure.declaring(name)]
    is_shared = not owners or owners[0].is_module or owners[0].shares_storage(name)
    for user in everyone:
        sees_it = is_shared or any(owner is owners[0] for owner, _ in user.declaring(name))
        for statement in user.statements:
            call = statement.call
            callee = call[1].lower() if call else None
            arguments = [squeezed(each).lower() for each in call[2]] if call else []
            if callee == procedure.name and name in procedure.dummies:
                position = procedure.dummies.index(name)
                yield (user, arguments[position]) if position < len(arguments) else False
            if not sees_it:
                continue
            if callee == query and arguments[1:2] == [name]:
                yield arguments[0] == communicator
            elif _may_set(statement, arguments, name, everyone):
                yield False


def _only_reads(called: str, position: int, procedures: Sequence[Procedure], depth: int = 0) -> bool:
    if called.startswith("mpi_"):
        return not called.startswith(("mpi_comm_", "mpi_cart_")) or called in (
            "mpi_comm_split",
            "mpi_cart_coords",
        )
    callee = next((each for each in procedures if each.name == called and position < len(each.dummies)), None)
    if callee is None or depth > _MOST_HANDOVERS:
        return False
    dummy = callee.dummies[position]
    for statement in callee.statements:
        arguments = [squeezed(each).lower() for each in statement.call[2]] if statement.call else []
        if re.match(rf"{dummy}\s*=|read\b.*\b{dummy}\b", after_condition(statement.text)[1].lower()):
            return False
        if (
            statement.call
            and dummy in arguments
            and not _only_reads(statement.call[1].lower(), arguments.index(dummy), procedures, depth + 1)
        ):
            return False
    return True
