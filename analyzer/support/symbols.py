"""The names of functions that are known only by their symbols, as those of a prebuilt library are."""

from __future__ import annotations

import ctypes
import re
from functools import cache


@cache
def readable(symbol: str) -> str:
    """Without arguments. A C function's symbol is its name."""
    if in_module := re.fullmatch(r"_QM([a-z0-9_]+)P([a-z0-9_]+)", symbol):  # Flang's
        return f"{in_module[1]}::{in_module[2]}"
    if not symbol.startswith("_Z"):
        return symbol
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    name: bytes | None = demangle(symbol.encode(errors="replace"), None, None, None)
    return re.sub(r"(?<!operator)\((?!anonymous).*", "", name.decode(errors="replace")) if name else symbol
