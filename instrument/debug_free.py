"""Takes out the debug information that only the summary needed. Clang would spend much of its time on it."""

from __future__ import annotations

import re

from scalejudge.passes.text import Module

_IN_A_FUNCTION = re.compile(
    r"\n(?:    #dbg_|  (?:tail )?call void @llvm\.dbg\.).*|,? !(?:dbg|heapallocsite|DIAssignID) !\d+"
)
_ON_A_GLOBAL = re.compile(r"(?<=^declare) !dbg !\d+|(?:, !dbg !\d+)+(?=[^\"]*$)")
_DEBUG_NODES = ("!DI", "distinct !DI", "!GenericDI")


def function_text(text: str) -> str:
    return _IN_A_FUNCTION.sub("", text)


def line_of_module(line: str, module: Module) -> str:
    if not line.startswith("!"):
        return _ON_A_GLOBAL.sub("", line) if "!dbg" in line else line
    name, _, node = line.partition(" = ")
    if node.startswith(_DEBUG_NODES) or name == "!llvm.dbg.cu":
        return ""
    if '"' in node:
        return line
    start, _, operands = line[:-1].partition("{")
    kept = (
        text
        for text in operands.split(", ")
        if not module.metadata.get(text[1:], "").startswith(_DEBUG_NODES)
    )
    return f"{start}{{{', '.join(kept)}}}"
