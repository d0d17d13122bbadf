"""Finds the summaries that the wrapper left in a binary and in the libraries that it loads."""

from __future__ import annotations

import mmap
import os
import re
from pathlib import Path

from scalejudge.analyzer.data.program import Program, link
from scalejudge.analyzer.support.errors import InputError
from scalejudge.passes.summary import MARKER, SummaryError

_SUMMARY = re.compile(re.escape(MARKER.encode()) + rb"\d+:[A-Za-z0-9+/=]+")
REBUILD = "build it with scalejudge-mpicc, -mpicxx or -mpifort as the compiler (for CMake, set CC, CXX or FC)"


def _embedded(path: Path) -> list[str]:
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size == 0:
            return []
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return [found.decode() for found in _SUMMARY.findall(data)]


def dependencies(path: Path) -> tuple[list[str], list[str]]:
    """The libraries that an ELF file names, and where it looks for them. Unlike ldd, this runs nothing."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    needed: list[str] = []
    search: list[str] = []
    try:
        with open(path, "rb") as file:
            for segment in ELFFile(file).iter_segments("PT_DYNAMIC"):
                for tag in segment.iter_tags():
                    needed += [tag.needed] if hasattr(tag, "needed") else []
                    search += getattr(tag, "runpath", getattr(tag, "rpath", "")).split(":")
    except (ELFError, OSError, ValueError, OverflowError):
        return [], []
    origin = str(path.resolve().parent)
    return needed, [re.sub(r"\$ORIGIN|\$\{ORIGIN\}", lambda _: origin, entry) for entry in search if entry]


def summaries_in(binary: Path) -> tuple[str, ...]:
    """Libraries in the system's own folders are not searched."""
    found: set[str] = set()
    pending, seen = [binary], {binary.resolve()}
    while pending:
        path = pending.pop()
        try:
            found.update(_embedded(path))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        needed, search = dependencies(path)
        search += filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
        for name in needed:
            candidates = [Path(name)] if "/" in name else [Path(directory) / name for directory in search]
            library = next(filter(Path.is_file, candidates), None)
            if library and library.resolve() not in seen:
                seen.add(library.resolve())
                pending.append(library)
    return tuple(sorted(found))


def read_program(binary: Path) -> Program:
    summaries = summaries_in(binary)
    if not summaries:
        raise InputError(f"{binary}: built without the wrapper, so it holds no summary; {REBUILD}")
    try:
        program = link(summaries)
    except SummaryError as error:
        raise InputError(f"{binary}: {error}") from None
    if program.main is None:
        for module in program.modules:
            if "main" in module.build.get("defines_functions", ()):
                raise InputError(
                    f"{binary}: {module.source} was compiled without counters: {module.build['unseen']}"
                )
        raise InputError(f"{binary}: no summary holds `main`; give the linked program, and {REBUILD}")
    return program
