"""The compiler's IR in; the same IR with counters and its summary out."""

from __future__ import annotations

import gc
import hashlib
import os

from scalejudge.instrument.counters import InsertCounters
from scalejudge.instrument.flags import Command, Role
from scalejudge.instrument.revision import checked_out_commit
from scalejudge.passes import summary
from scalejudge.passes.structure import FindStructure
from scalejudge.passes.summarize import Summarize
from scalejudge.passes.text import read_module


def _read_source(path: str) -> bytes:
    if not os.path.isfile(path):
        return b""
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def instrument(
    ir: str, source: str, command: Command, system_directories: list[str], is_simulated: bool
) -> str:
    # The passes build many small objects and free none, so collecting would only cost time.
    gc.disable()
    try:
        prefixes = tuple(os.path.join(os.path.abspath(directory), "") for directory in system_directories)
        structure = FindStructure(prefixes).apply(read_module(ir))
        build = {
            "digest": hashlib.sha256(ir.encode(errors="surrogateescape")).hexdigest()[:16],
            "flags": command.words(Role.COMMON),
            "defines": [
                "".join(a.words)
                for a in command.having(Role.PREPROCESS)
                if a.words[0][:2] in ("-D", "-U", "-s")
            ],
            "compiler": structure.debug.producer,
            "commit": checked_out_commit(source),
        }
        encoded = summary.encode(Summarize(os.path.basename(source), build, _read_source).apply(structure))
        return InsertCounters(encoded, is_simulated).apply(structure)
    finally:
        gc.enable()
