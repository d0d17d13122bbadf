"""Adds to an object file without counters a summary that says why, and which functions it defines."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess

from scalejudge.instrument.interface import REGISTER
from scalejudge.instrument.toolchain import find_clang
from scalejudge.passes import summary

_MARKER = """
static struct {{ const char *summary, *counted; void *next; }} module = {{"{summary}", 0, 0}};
void {register}(void *);
__attribute__((constructor(101))) static void start(void) {{ {register}(&module); }}
"""


def _output_of(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=True)
    return done.stdout.decode(errors="replace")


def _without_arguments(name: str) -> str:
    return name.replace("(anonymous namespace)", "{anonymous}").partition("(")[0]


def _functions(path: str) -> dict[str, str]:
    """Names by symbol. Not inline ones, since the linker may take another file's copy."""
    symbols, names = (_output_of("nm", "-gp", *flags, path).splitlines() for flags in ((), ("-C",)))
    return {
        symbol.partition(" T ")[2]: _without_arguments(name.partition(" T ")[2])
        for symbol, name in zip(symbols, names, strict=True)
        if " T " in symbol
    }


def record_as_unseen(output: str, source: str, reason: str, scratch: str) -> None:
    """If this fails the object stays as it is, like any library that the wrapper never saw."""
    marker, merged = (os.path.join(scratch, name) for name in ("marker.c", "merged.o"))
    try:
        if not os.path.isfile(output):
            return
        functions = _functions(output)
        with open(output, "rb") as compiled:
            digest = hashlib.file_digest(compiled, "sha256").hexdigest()[:16]
        build = {"digest": digest, "flags": [], "unseen": reason, "defines_functions": functions}
        encoded = summary.encode(
            summary.ModuleSummary(os.path.basename(source), build, [], [], {}, [], [], {}, [])
        )
        with open(marker, "w") as file:
            file.write(_MARKER.format(summary=encoded, register=REGISTER))
        _output_of(
            find_clang(),
            "-fPIC",
            "-r",
            "-nostdlib",
            "-x",
            "none",
            os.path.abspath(output),
            marker,
            "-o",
            merged,
        )
        shutil.copyfile(merged, output)
    except (OSError, ValueError, subprocess.CalledProcessError):
        return
