"""What every prompt needs: its tokens counted, a stranger's text made inert, a schema, a wary reader."""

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
_REACHES_OUT = re.compile(
    r"\b(?:system|popen|fork|exec[lv]p?e?|posix_spawnp?|syscall|dlopen|f?open(?:at)?|freopen|creat|unlink|remove"
    r"|rename|truncate|(?:sym)?link|mkdir|rmdir|chmod|socket|execute_command_line)(?=\s*\()"
    r"|\b(?:o?fstream|filesystem|asm|__asm__)\b"
    r"|\b(?:include|embed)\s*[<\"'](?:/|[^>\"'\n]*\.\.)[^>\"'\n]*",
    re.I,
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


def reaches_out(code: str) -> set[str]:
    """How a model's code would touch other files or programs. It catches blunders, and is no sandbox."""
    return {each.lower() for each in _REACHES_OUT.findall(code)}


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
