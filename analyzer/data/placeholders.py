"""`{n}` and `{n*p}` in a command, an input deck or a build, and their filling in."""

from __future__ import annotations

import re
from collections.abc import Mapping

from scalejudge.analyzer.data.jobs import plain
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.support.errors import InputError

EDGES = ("px", "py", "pz", "pt")  # of the process grid
# Shell variables such as ${HOME}, and braces around anything but a formula, stay as they are.
_FORMULA = (
    r"\{(?=[^{}\n]{0,200}?[A-Za-z_])(?P<formula>[\w*/+\-^%(),. ]+)"
    r"(?::(?P<form>0?\d{0,2}(?:d|(?:\.\d)?[feg])))?\}"
)
_PLACEHOLDER = re.compile(rf"(?<!\$)(?<!\$\{{)(?P<escape>\{{)?{_FORMULA}(?(escape)\}})")


def names_in(text: str) -> set[str]:
    """Those that its placeholders use."""
    unescaped = (found for found in _PLACEHOLDER.finditer(text) if not found["escape"])
    return {name for found in unescaped for name in _names(found) or ()}


def _names(found: re.Match[str]) -> frozenset[str] | None:
    try:
        return formula.names(found["formula"], is_for_command=True)
    except InputError:
        return None


def _is_meant_as_formula(text: str, values: Mapping[str, float]) -> bool:
    """It does arithmetic on parameters, and names nothing else but functions."""
    names = set(re.findall(r"\b[A-Za-z_]\w*\b(?! *\()", text))
    return bool(names) and names <= values.keys() and re.search(r"[*/+\-^%(]", text) is not None


def _written(value: float, form: str | None) -> str:
    return format(int(plain(value)) if form.endswith("d") else value, form) if form else plain(value)


def fill(text: str, values: Mapping[str, float], where: str, has_lines: bool = False) -> str:
    def replacement(found: re.Match[str]) -> str:
        if _names(found) is None and not _is_meant_as_formula(found["formula"], values):
            return found[0]
        if found["escape"]:
            return found[0][1:-1]
        try:
            return _written(formula.evaluate(found["formula"], values, is_for_command=True), found["form"])
        except InputError as error:
            cause = f"{error}; {'add a --param' if _names(found) else 'correct it'}, or write {{{found[0]}}}"
        except (ValueError, OverflowError):
            cause = f"{found[0]} has no value at {dict(values)}"
        line = text.count("\n", 0, found.start()) + 1
        raise InputError(f"{where}:{line}: {cause}" if has_lines else f"in {where}, {cause}")

    return _PLACEHOLDER.sub(replacement, text)
