"""Names, lists and paths as plain text that is safe to print."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MADE_UP_SIZE = re.compile(r"\b[\w.]*_(trips|work)_(\d+)(?:_\d+)?\b")
_BRACKETS = re.compile(r"(operator ?(?:<=>|<<=?|>>=?|->|[<>]=?)|->|[<>])")


def printable(text: str) -> str:
    """Without control characters, which a terminal would obey."""
    return _CONTROL.sub(" ", text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def sentence(text: str) -> str:
    """With a capital and a full stop."""
    return f"{text[:1].upper()}{text[1:]}."


def closeness(is_exact: bool, residual: float) -> str:
    """Of a formula to the counts."""
    return "exactly" if is_exact else f"to within {max(residual, 0.001):.1%}"


def joined(*parts: str | None) -> str:
    """Those that are not empty, with spaces between them."""
    return " ".join(filter(None, parts))


def columns(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def point(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name}={value:.10g}" for name, value in values.items())


def nearby(text: str) -> str:
    """With paths relative to the working directory, where they lie below that."""
    folder = os.getcwd().rstrip(os.sep)
    return re.sub(rf"(?<![\w/.-]){re.escape(folder)}/", "", text) if folder else text


def short(name: str) -> str:
    """With template arguments folded, and Score-P's `void f(int, double)` as `f`."""
    name = _folded(name)
    signature = (
        re.fullmatch(r"(?:[\w:<>.,*& ]+ )?[*&]*([\w:~<>.]+)\(.*\)(?: const)?", name)
        if len(name) < 999
        else None
    )
    return signature[1] if signature and "operator" not in name else name


def is_made_up(size: str) -> bool:
    """Whether that name of a size is ours, for a loop or function whose bound has none in the code."""
    return _MADE_UP_SIZE.fullmatch(size) is not None


def with_plain_sizes(formula: str) -> str:
    return _MADE_UP_SIZE.sub(r"[\1 at line \2]", formula)


def _folded(name: str) -> str:
    parts, depth = [], 0
    for token in _BRACKETS.split(name):
        if token == "<":
            if depth == 0:
                parts.append("<...>")
            depth += 1
        elif token == ">" and depth:
            depth -= 1
        elif depth == 0:
            parts.append(token)
    folded = "".join(parts)
    is_worth_it = len(name) - len(folded) > len("<...>")
    return folded if depth == 0 and is_worth_it and not name.startswith("<") else name


def some(names: list[str], shown: int = 3) -> str:
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest


def one_line(text: str, limit: int) -> str:
    """One line of a stranger's text."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: 4 * limit]).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."
