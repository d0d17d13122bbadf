"""Tells which collective a root's loop of messages amounts to, in any language."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

TITLE = "Replace the root's loop of messages by a collective"
SENDS, RECEIVE = ("mpi_send", "mpi_ssend"), "mpi_recv"
_LOCAL = re.compile(r"mpi_(wtime|comm_(rank|size)|get_count|type_\w+|(alloc|free)_mem|abort)", re.I)
_OPERATORS = {
    "+": "SUM", "*": "PROD", "&&": "LAND", "||": "LOR", "&": "BAND", "|": "BOR", "^": "BXOR",
    ".and.": "LAND", ".or.": "LOR",
}  # fmt: skip


class Message(NamedTuple):
    """The arguments of a blocking send or receive, as they are written."""

    call: str  # in lower case
    buffer: str
    amount: str
    datatype: str
    peer: str
    tag: str
    communicator: str

    def answers(self, other: Message) -> bool:
        is_any_tag = "MPI_ANY_TAG" in (self.tag.upper(), other.tag.upper())
        return (
            (self.call == RECEIVE) != (other.call == RECEIVE)
            and (is_any_tag or self.tag == other.tag)
            and (self.datatype, self.communicator) == (other.datatype, other.communicator)
        )

    def comes_from_each(self, counter: str) -> bool:
        return self.peer == counter or self.peer.upper() == "MPI_ANY_SOURCE"


def squeezed(text: str) -> str:
    return re.sub(r"[\s{}]", "", text).rstrip(";")


def selects_root(test: str, rank: str, root: str) -> bool | None:
    """True if the test holds on the root alone, False if on all others, and None if it is neither."""
    test, rank, root = map(squeezed, (test, rank, root))
    if test in (f"{rank}=={root}", f"{root}=={rank}") or (root == "0" and test == f"!{rank}"):
        return True
    on_others = [
        f"{rank}!={root}",
        f"{root}!={rank}",
        *([rank, f"{rank}>0", f"0<{rank}"] if root == "0" else []),
    ]
    return False if test in on_others else None


def is_local_call(name: str) -> bool:
    """Whether the order of it and a collective cannot matter."""
    return not name.lower().startswith("mpi_") or _LOCAL.fullmatch(name) is not None


def _forms(a: str, b: str) -> Iterator[tuple[str, str]]:
    for sign, operation in _OPERATORS.items():
        yield from (
            (form, operation) for form in (f"{a}{sign}={b}", f"{a}={a}{sign}{b}", f"{a}={b}{sign}{a}")
        )
    yield from ((f"if({test}){a}={no}", "LAND") for test in (f"!{b}", f"{b}==0") for no in ("0", "false"))
    for operation, more, less in (("MAX", ">", "<"), ("MIN", "<", ">")):
        for prefix in ("", "f", "std::", "std::f"):
            yield from (
                (f"{a}={prefix}{operation.lower()}({pair})", operation) for pair in (f"{a},{b}", f"{b},{a}")
            )
        for equal in ("", "="):
            tests = {f"{b}{more}{equal}{a}": f"{b}:{a}", f"{a}{less}{equal}{b}": f"{b}:{a}"}
            yield from ((f"if({test}){a}={b}", operation) for test in tests)
            tests |= {f"{a}{more}{equal}{b}": f"{a}:{b}", f"{b}{less}{equal}{a}": f"{a}:{b}"}
            for test, arms in tests.items():
                yield from ((f"{a}={written}?{arms}", operation) for written in (test, f"({test})"))


def reduction(statement: str, results: Sequence[str], received: str) -> tuple[str, str] | None:
    """Which of the results the statement folds the received value into, and by which MPI operation."""
    for result in results:
        for form, operation in _forms(squeezed(result), squeezed(received)):
            if form == squeezed(statement):
                return result, f"MPI_{operation}"
    return None
