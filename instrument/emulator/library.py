"""Compiles the emulator against the user's MPI on first use, and keeps the library."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from pathlib import Path

from scalejudge.instrument.cache import cached, fingerprint
from scalejudge.instrument.settings import SetupError, setting
from scalejudge.instrument.toolchain import Mpi, find_clang

SOURCES = Path(__file__).parent
_FLAGS = ("-std=gnu11", "-D_GNU_SOURCE", "-O2", "-fPIC", "-fvisibility=hidden", "-Qunused-arguments")
_HEADERS = "#include <mpi.h>\n#if __has_include(<mpi-ext.h>)\n#include <mpi-ext.h>\n#endif\n"
_PROTOTYPE = re.compile(r"\b(MPIX?_[A-Z][a-z]\w*)\s*\(([^()]*)\)")
_OF_SEVERAL_RANKS = re.compile(r"\bMPI_(Comm|Group|Request|Message|Win|File|Session)\b")
# These take such a handle, but mean the same on one rank as on many.
_LOCAL = re.compile(
    r"MPI_(\w+_(c2f|f2c|toint|fromint)|Attr_get|Errhandler_\w+|Grequest_\w+|Pack(_size)?(_c)?|Unpack(_c)?"
    r"|(Comm|Win)_([gs]et_(attr|name|info|errhandler)|delete_attr|call_errhandler)|Comm_get_parent"
    r"|File_(?!\w*(shared|ordered))\w+)|MPIX_Grequest_\w+"
)


def _stops(declarations: str) -> str:
    """A weak definition of every call that the real MPI would answer wrongly.

    Our own replace most of them.
    """
    lines = ["_Noreturn void lacks(const char *what);"]
    for name, parameters in dict(_PROTOTYPE.findall(declarations)).items():
        if _OF_SEVERAL_RANKS.search(parameters) and not _LOCAL.fullmatch(name):
            lines += [
                f'__attribute__((visibility("default"), weak)) void {symbol}(void) {{ lacks("{name}"); }}'
                for symbol in (name, f"P{name}")
            ]
    return "\n".join([*lines, ""])


def library_for(mpi: Mpi, scratch: str) -> Path:
    flags = [*_FLAGS, *mpi.preprocessor_flags]
    compiler = [find_clang(), *flags, *shlex.split(setting("runtime_flags") or "")]
    sources = sorted(SOURCES.glob("*.c"))
    inputs = [
        *SOURCES.glob("*.h"),
        SOURCES.parent / "checking" / "checking.h",
        Path(__file__),
        *(Path(each, "mpi.h") for each in mpi.include_directories),
    ]

    def compiled(words: list[str], text: str) -> str:
        done = subprocess.run(
            [*compiler, *words], input=text, capture_output=True, text=True, errors="replace"
        )
        if done.returncode != 0:
            raise SetupError(f"the emulator does not compile against {mpi.wrapper}:\n{done.stderr}")
        return done.stdout

    def make(output: Path) -> None:
        stops = _stops(compiled(["-E", "-P", "-x", "c", "-"], _HEADERS))
        # Our own calls of MPI must reach us or the real MPI, and never the program's wrappers.
        linking = ["-shared", "-Wl,-Bsymbolic-functions,-z,now", *mpi.link_flags, "-ldl", "-lpthread"]
        compiled(["-x", "c", "-", "-x", "none", *map(str, sources), *linking, "-o", str(output)], stops)

    key = fingerprint((os.path.realpath(compiler[0]), compiler, mpi.link_flags), sorted([*sources, *inputs]))
    return cached(f"scalejudge-emulator-{key}.so", make, scratch)
