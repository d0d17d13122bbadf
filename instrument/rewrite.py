"""The compiler's IR in; the same IR with counters and its summary out."""

from __future__ import annotations

import os
import re

from scalejudge.instrument.checking import kept
from scalejudge.instrument.counters import InsertCounters
from scalejudge.instrument.flags import Role
from scalejudge.instrument.invocation import CompilerInvocation
from scalejudge.passes.digests import digest
from scalejudge.passes.structure import FindStructure
from scalejudge.passes.text import read_module

_DEBUG_LEVEL = re.compile(r"-g(\d|gdb\d?|dwarf(-\d)?|line-tables-only|lldb|full|mlt)?")
_NEEDS_LINES = re.compile(r"-Rpass|-fsave-optimization|-fprofile-sample|-fstack-usage")


def _read_source(path: str) -> bytes:
    if not os.path.isfile(path):
        return b""
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def _system_directories(call: CompilerInvocation) -> tuple[str, ...]:
    named = [argument.words for argument in call.command.having(Role.PREPROCESS)]
    system = [words[-1].removeprefix("-isystem") for words in named if words[0].startswith("-isystem")]
    # Only MPI's own headers: its folder may be a prefix that holds the user's as well.
    system += [os.path.join(directory, "openmpi") for directory in call.mpi.include_directories]
    return tuple(os.path.join(os.path.abspath(directory), "") for directory in system)


class Rewriting:
    def __init__(self, ir: str, source: str, call: CompilerInvocation) -> None:
        self._plain = ir
        if call.language == "fortran":
            from scalejudge.instrument.mpi_f08_calls import with_direct_calls

            ir = with_direct_calls(ir)
        self._ir, self._source, self._call = ir, source, call
        self._structure = FindStructure(_system_directories(call)).apply(read_module(ir))

    def summary(self) -> str:
        """Its passes are loaded here, while the compiler optimises."""
        from scalejudge.instrument.revision import checked_out_commit
        from scalejudge.passes.summarize import Summarize
        from scalejudge.passes.summary import encode

        command = self._call.command
        preprocessor = ["".join(argument.words) for argument in command.having(Role.PREPROCESS)]
        build = {
            "digest": digest(self._ir, 8).hex(),
            "flags": command.words(Role.COMMON),
            "defines": [flag for flag in preprocessor if flag.startswith(("-D", "-U", "-std"))],
            "compiler": self._structure.debug.producer,
            "commit": checked_out_commit(self._source),
        }
        return encode(Summarize(os.path.basename(self._source), build, _read_source).apply(self._structure))

    def kept(self) -> str:
        """The IR as it came, for a checked program."""
        facts = {
            "language": self._call.language,
            "source": os.path.basename(self._source),
            "zeroes_locals": bool(self._call.command.having(Role.OURS)),
        }
        return kept.record("module", facts, self._plain)

    def with_counters(self, is_late: bool) -> str:
        """With `is_late`, the sections for the summary and the kept IR are left empty."""
        if is_late:
            return self._counted(None) + kept.in_ir(None)
        has_assembler = self._call.language != "fortran"  # Flang has none for a module's own assembly
        return self._counted(self.summary()) + (kept.in_ir(self.kept()) if has_assembler else "")

    def _counted(self, summary: str | None) -> str:
        call = self._call
        flags = call.command.words(Role.COMMON)
        keeps_debug_info = list(filter(_DEBUG_LEVEL.fullmatch, flags))[-1:] not in ([], ["-g0"])
        keeps_lines = any(map(_NEEDS_LINES.match, flags))
        counters = InsertCounters(
            summary, call.mpi.is_simulated, call.backend == "scorep", keeps_debug_info or keeps_lines
        )
        counted = counters.apply(self._structure)
        if keeps_lines and not keeps_debug_info:
            counted = counted.replace("emissionKind: FullDebug", "emissionKind: NoDebug")
        if call.language != "fortran":
            return counted
        from scalejudge.instrument.fortran_habits import with_error_codes, with_zeroed_locals
        from scalejudge.instrument.fortran_module import routine_names
        from scalejudge.instrument.mpi_f08_calls import with_sections

        counted = with_sections(counted)
        if call.command.having(Role.OURS):
            counted = with_zeroed_locals(counted)
        return with_error_codes(counted, routine_names() if "mpi_" in counted else ())
