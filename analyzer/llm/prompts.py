"""What every prompt needs: a count of its tokens, a stranger's text made inert, and a schema."""

from __future__ import annotations

import re
from typing import Any

from scalejudge.analyzer.support.phrases import one_line

_WIDTH = 140
_PIECE = re.compile(r"[a-z]{1,3}|[A-Z]{1,2}| +(?![A-Za-z])|[^ ]")
# What chat templates use to end a turn: <|im_end|>, </s>, <start_of_turn>, [INST] and their like.
_SPECIAL = re.compile(
    r"<(?=[|\uff5c]|/?(?:s|bos|eos|think|\w+_of_\w+|tool_\w+)>|<SYS>)|\[(?=/?[A-Z_]*INST\])"
)


def estimate_tokens(text: str) -> int:
    """More than common tokenizers make of source code, since the server's own is not at hand."""
    return len(_PIECE.findall(text)) + len(text.encode()) - len(text)


def inert(text: str, limit: int = _WIDTH) -> str:
    """A user's text as one line that no chat template takes for its own."""
    return _SPECIAL.sub(r"\g<0> ", one_line(text, limit))


def inert_lines(text: str) -> str:
    """Likewise, for code that must keep its lines."""
    return _SPECIAL.sub(r"\g<0> ", text)


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
