"""Finds Clang and the user's MPI."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from scalejudge.instrument.settings import SetupError, setting

Language = Literal["c", "c++", "fortran"]
LANGUAGES: tuple[Language, ...] = ("c", "c++", "fortran")

# The reference version first; then the newest whose IR llvmlite reads.
CLANG_VERSIONS = (19, 22, 21, 20, 18, 17, 16, 15, 14)
_FLANG_NAMES = ("flang-new-19", "flang-22", "flang-21", "flang-20", "flang-new", "flang")
INSTALL_CLANG = "apt-get install clang-19 libomp-19-dev, or conda install -c conda-forge clangxx=19"
INSTALL_FLANG = "apt-get install flang-19, or conda install -c conda-forge flang=22"
INSTALL_MPI = "apt-get install openmpi-bin libopenmpi-dev, or load your site's MPI module"
INSTALL_SIMGRID = "apt-get install libsimgrid-dev"
# Each family's wrappers, in the order of LANGUAGES: the usual ones, Intel's, and GCC's under Intel MPI.
_FAMILIES = (
    (("mpicc",), ("mpicxx", "mpic++", "mpiCC"), ("mpifort", "mpif90", "mpif77")),
    (("mpiicx", "mpiicc"), ("mpiicpx", "mpiicpc"), ("mpiifx", "mpiifort")),
    (("mpigcc",), ("mpigxx",), ("mpif90", "mpifc")),
)
_CRAYS = ("cc", "CC", "ftn")


class Mpi(NamedTuple):
    wrapper: str
    compile_flags: list[str]
    link_flags: list[str]
    is_simulated: bool = False

    @property
    def include_directories(self) -> list[str]:
        return [flag[2:] for flag in self.compile_flags if flag.startswith("-I")]

    @property
    def preprocessor_flags(self) -> list[str]:
        return [flag for flag in self.compile_flags if flag.startswith(("-I", "-D"))]


def _find_compiler(name: str, usual_names: Iterable[str], remedy: str) -> str:
    chosen = setting(name.lower())
    path = next(filter(None, map(shutil.which, [chosen] if chosen else usual_names)), None)
    if path is None:
        variable = f"SCALEJUDGE_{name.upper()}"
        problem = f"{variable} names {chosen}, which is not a program" if chosen else f"no {name} on PATH"
        raise SetupError(f"{problem}. Install it with: {remedy}")
    return path


def find_clang() -> str:
    return _find_compiler(
        "Clang", [*(f"clang-{version}" for version in CLANG_VERSIONS), "clang"], INSTALL_CLANG
    )


def find_flang() -> str:
    return _find_compiler("Flang", _FLANG_NAMES, INSTALL_FLANG)


def check_version(compiler: str, version: int, is_flang: bool = False) -> None:
    """The IR changes with each release, and one that the passes misread could change the program."""
    if version not in CLANG_VERSIONS:
        name, remedy = ("Flang", INSTALL_FLANG) if is_flang else ("Clang", INSTALL_CLANG)
        age = "new" if version > max(CLANG_VERSIONS) else "old"
        raise SetupError(
            f"{compiler} is {name} {version}, which is too {age}:"
            f" scalejudge reads versions {min(CLANG_VERSIONS)} to {max(CLANG_VERSIONS)}."
            f" Name another with SCALEJUDGE_{name.upper()}, or install one with: {remedy}"
        )


def compiler_command(language: Language) -> list[str]:
    """Not every installation has a versioned clang++, but every clang can act as one."""
    if language == "fortran":
        return [find_flang()]
    return [find_clang(), *(["--driver-mode=g++"] if language == "c++" else [])]


def _is_ours(path: str) -> bool:
    return os.path.basename(os.path.realpath(path)).startswith("scalejudge-")


def find_mpi_wrapper(language: Language) -> str:
    chosen, position = setting("mpi"), LANGUAGES.index(language)
    if chosen == "simgrid" and not (chosen := shutil.which("smpicc")):
        raise SetupError(
            f"SCALEJUDGE_MPI is simgrid, but smpicc is not on PATH. Install it with: {INSTALL_SIMGRID}"
        )
    if chosen:
        path = shutil.which(chosen)
        if path is None:
            raise SetupError(f"SCALEJUDGE_MPI names {chosen}, which is not a program; give the path of mpicc")
        # One setting serves every language: the others' wrappers lie beside it.
        directory, name = os.path.split(path)
        siblings = (os.path.join(directory, other) for other in _siblings(name, position))
        return next(filter(os.path.exists, siblings), path)
    for directory in os.get_exec_path():
        for name in _FAMILIES[0][position]:
            # A user may have put a link named mpicc to this wrapper ahead of the real one.
            if (path := shutil.which(name, path=directory)) and not _is_ours(path):
                return path
    if "CRAYPE_VERSION" in os.environ and (path := shutil.which(_CRAYS[position])):
        return path
    raise SetupError(f"no {_FAMILIES[0][position][0]} on PATH. Install MPI with: {INSTALL_MPI}")


def _siblings(name: str, position: int) -> list[str]:
    if name in _CRAYS:
        return [_CRAYS[position]]
    return [
        name.replace(known, wanted)
        for family in _FAMILIES
        for names in family
        for known in names
        if known in name
        for wanted in sorted(family[position], key=lambda other: other != known)
    ]


def _flags_of(wrapper: str, options: Sequence[str]) -> list[str]:
    """Cray's wrappers have no -show, and their own query names no compiler."""
    is_cray = os.path.basename(wrapper) in _CRAYS
    command = [wrapper, *options, "--cray-print-opts=all" if is_cray else "-show"]
    shown = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if shown.returncode != 0 or not shown.stdout.strip():
        raise SetupError(f"`{shlex.join(command)}` did not print a compiler command: {shown.stderr.strip()}")
    return shlex.split(shown.stdout)[not is_cray :]


def find_mpi(language: Language, options: Sequence[str] = ()) -> Mpi:
    wrapper = find_mpi_wrapper(language)
    if language == "fortran" and os.path.basename(wrapper).startswith("smpi"):
        raise SetupError("SimGrid's Fortran interface is not supported; only C and C++ can be simulated")
    flags = _flags_of(wrapper, options)
    mpi, words = Mpi(wrapper, [], [], "-lsimgrid" in flags), iter(flags)
    for word in words:
        if word in ("-I", "-isystem"):
            mpi.compile_flags.append("-I" + next(words, ""))
        elif word == "-include":
            mpi.compile_flags.extend((word, next(words, "")))
        elif word == "-I/usr/include" and mpi.is_simulated:  # it would come before C++'s own headers
            continue
        elif word == "-Xlinker":
            mpi.link_flags.extend((word, next(words, "")))
        elif word.startswith(("-I", "-D")):
            mpi.compile_flags.append(word)
        elif word == "-pthread":
            if language != "fortran":
                mpi.compile_flags.append(word)
            mpi.link_flags.append(word)
        elif word.startswith(("-L", "-l", "-Wl,")) or re.fullmatch(r"[^-].*\.(a|so[.\d]*)", word):
            mpi.link_flags.append(word)
    if mpi.is_simulated:
        mpi.compile_flags.extend(("-DSMPI_NO_OVERRIDE_MALLOC", "-fPIC"))
    return mpi
