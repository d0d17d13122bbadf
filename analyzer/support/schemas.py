"""Checks parsed JSON against a declared type with msgspec, and says in plain words what does not fit."""

from __future__ import annotations

import re
import sys
from typing import Annotated, TypeVar

import msgspec

# The upper bound keeps out infinity.
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=sys.float_info.max)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=sys.float_info.max)]

_T = TypeVar("_T")
_TYPES = {
    "float": "a number",
    "int": "a whole number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "an object",
}
_REWORDED = (
    (r"^Object missing required field `(\w+)`", r"has no field '\1'"),
    (r"^Invalid enum value", "has the unknown value"),
    (r"^Expected", "must be"),
    (r", got", ", not"),
    (r"`float` <= \S+e\+308", "finite"),
    (r" >= (\d+)(\.0)?$", r", at least \1"),
    (r" > (\d+)(\.0)?$", r" above \1"),
)


class Versioned(msgspec.Struct):
    """What is read of a stored file first, since a newer one may differ in all the rest."""

    version: NonNegative


def checked(document: object, declared: type[_T]) -> _T:
    """Raises a ValueError that names the field, such as "ranks must be a number, not text"."""
    try:
        return msgspec.convert(document, declared)
    except msgspec.ValidationError as error:
        raise ValueError(_in_plain_words(str(error))) from None


def _in_plain_words(message: str) -> str:
    cause, _, field = message.partition(" - at `$")
    for pattern, words in _REWORDED:
        cause = re.sub(pattern, words, cause)
    cause = re.sub(
        r"`([a-z |]+)`", lambda found: " or ".join(_TYPES.get(t, t) for t in found[1].split(" | ")), cause
    )
    return f"{field.strip('.`') or 'it'} {cause}"
