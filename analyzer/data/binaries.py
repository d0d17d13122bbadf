"""Finds the summaries that the wrapper left in a binary and in the libraries that it loads."""

from __future__ import annotations

import mmap
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from scalejudge.analyzer.data.program import Program, link
from scalejudge.analyzer.support.errors import InputError
from scalejudge.passes.summary import MARKER, SummaryError

_SUMMARY = re.compile(re.escape(MARKER.encode()) + rb"\d+:[A-Za-z0-9+/=]+")
_SYSTEM_LIBRARY = re.compile(
    r"ld-|lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|g?omp|gfortran|simgrid)\.|lib(mpi|open-|scorep)"
)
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


class Loaded(NamedTuple):
    """A binary with the libraries that it loads. Those in the system's own folders are not searched."""

    summaries: tuple[str, ...]
    without_summary: dict[str, Path]
    missing: list[str]
    program: Path  # behind any script of libtool's
    with_summary: list[Path]


def _is_installed(name: str) -> bool:
    with suppress(OSError):
        if os.fsencode(f"/{name}\0") in Path("/etc/ld.so.cache").read_bytes():
            return True
    return any(Path(folder, name).exists() for folder in ("/lib", "/lib64", "/usr/lib", "/usr/lib64"))


def _behind_libtool(path: Path) -> Path:
    with suppress(OSError), open(path, "rb") as file:
        start, real = file.read(4096), path.parent / ".libs" / path.name
        if start.startswith(b"#!") and b"libtool" in start and real.is_file():
            return real
    return path


def load(binary: Path) -> Loaded:
    found: set[str] = set()
    binary, plain, missing = _behind_libtool(binary), dict[str, Path](), []
    pending, seen, measured = [binary], {binary.resolve()}, list[Path]()
    while pending:
        path = pending.pop()
        try:
            found.update(embedded := _embedded(path))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        plain |= {} if embedded or path == binary else {path.name: path}
        measured += [path] if embedded else []
        needed, search = dependencies(path)
        search += filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
        # A build tree or a CI job's artefacts keep a library beside the program, and off its run path.
        nearby = [path.parent / folder for folder in (".", ".libs", "../lib", "../lib64")]
        for name in needed:
            folders = list(map(Path, search))
            if not _is_installed(name):
                folders += nearby
            candidates = [Path(name)] if "/" in name else [folder / name for folder in folders]
            library = next(filter(Path.is_file, candidates), None)
            if library and library.resolve() not in seen:
                seen.add(library.resolve())
                pending.append(library)
            elif not (library or _is_installed(name) or _SYSTEM_LIBRARY.match(name)) and embedded:
                missing.append(name)
    return Loaded(tuple(sorted(found)), plain, sorted(set(missing)), binary, measured)


def summaries_in(binary: Path) -> tuple[str, ...]:
    return load(binary).summaries


def about_missing(names: list[str]) -> str:
    return f"{', '.join(names)} cannot be found, so its code is unknown; put its folder on LD_LIBRARY_PATH"


def _fault_of(binary: Path, has_summaries: bool) -> str | None:
    """Why a file is no whole program."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with open(binary, "rb") as file:
        if (start := file.read(8))[:4] != b"\x7fELF":
            what = "a script" if start[:2] == b"#!" else "not a program for Linux" if start else "empty"
            return None if has_summaries or start == b"!<arch>\n" else f"is {what}; give the linked program"
        try:
            header = ELFFile(file).header
            end = header.e_shoff + header.e_shnum * header.e_shentsize
        except ELFError:
            end = 0 if has_summaries else sys.maxsize
        return "is cut off; copy or link it again" if end > binary.stat().st_size else None


def read_program(binary: Path) -> Program:
    summaries = summaries_in(binary)
    if fault := _fault_of(_behind_libtool(binary), bool(summaries)):
        raise InputError(f"{binary}: {fault}")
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
