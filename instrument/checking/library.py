"""Compiles the library that a checked program reports through, on first use."""

from __future__ import annotations

import os
import shlex
import subprocess
from pathlib import Path

from scalejudge.instrument.cache import cached, fingerprint
from scalejudge.instrument.settings import SetupError, setting
from scalejudge.instrument.toolchain import find_clang

SOURCES = Path(__file__).parent
_FLAGS = ("-std=gnu11", "-D_GNU_SOURCE", "-O2", "-fPIC", "-fvisibility=hidden", "-fexceptions", "-shared")
NAME = "libscalejudge-checking.so"


def checking_library(scratch: str) -> Path:
    compiler = [find_clang(), *_FLAGS, *shlex.split(setting("runtime_flags") or "")]
    sources = sorted(SOURCES.glob("*.c"))

    def make(output: Path) -> None:
        command = [*compiler, *map(str, sources), f"-Wl,-soname,{NAME}", "-ldl", "-lm", "-o", str(output)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode != 0:
            raise SetupError(f"the library for checked programs does not compile:\n{done.stderr}")

    key = fingerprint((os.path.realpath(compiler[0]), compiler), [*sources, SOURCES / "checking.h"])
    return cached(f"scalejudge-checking-{key}.so", make, scratch)
