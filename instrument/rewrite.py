"""The compiler's IR in; the same IR with counters and its summary out."""

from __future__ import annotations

import hashlib
import os

from scalejudge.instrument.counters import InsertCounters
from scalejudge.instrument.flags import Role
from scalejudge.instrument.invocation import Invocation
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


def _system_directories(call: Invocation) -> tuple[str, ...]:
    named = [argument.words for argument in call.command.having(Role.PREPROCESS)]
    system = [words[-1].removeprefix("-isystem") for words in named if words[0].startswith("-isystem")]
    # Only MPI's own headers: its folder may be a prefix that holds the user's as well.
    system += [os.path.join(directory, "openmpi") for directory in call.mpi.include_directories]
    return tuple(os.path.join(os.path.abspath(directory), "") for directory in system)


def instrument(ir: str, source: str, call: Invocation, keeps_debug_info: bool) -> str:
    if not keeps_debug_info:
        ir = ir.replace("emissionKind: FullDebug", "emissionKind: NoDebug")
    structure = FindStructure(_system_directories(call)).apply(read_module(ir))
    preprocessor = ["".join(argument.words) for argument in call.command.having(Role.PREPROCESS)]
    build = {
        "digest": hashlib.sha256(ir.encode(errors="surrogateescape")).hexdigest()[:16],
        "flags": call.command.words(Role.COMMON),
        "defines": [flag for flag in preprocessor if flag.startswith(("-D", "-U", "-std"))],
        "compiler": structure.debug.producer,
        "commit": checked_out_commit(source),
    }
    encoded = summary.encode(Summarize(os.path.basename(source), build, _read_source).apply(structure))
    counted = InsertCounters(encoded, call.mpi.is_simulated, call.backend == "scorep").apply(structure)
    if call.language != "fortran":
        return counted
    from scalejudge.instrument.fortran_habits import with_error_codes, with_zeroed_locals

    return with_error_codes(with_zeroed_locals(counted) if call.command.having(Role.OURS) else counted)
