"""Finds Clang and the user's MPI."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from typing import Literal, NamedTuple

from scalejudge.instrument.settings import SetupError, setting

Language = Literal["c", "c++", "fortran"]
LANGUAGES: tuple[Language, ...] = ("c", "c++", "fortran")

# The reference version first; then the newest whose IR llvmlite reads.
CLANG_VERSIONS = (19, 22, 21, 20, 18, 17, 16, 15, 14)
_FLANG_NAMES = ("flang-new-19", "flang-22", "flang-21", "flang-20", "flang-new", "flang")
INSTALL_CLANG = "apt-get install clang-19 libomp-19-dev, or conda install -c conda-forge clangxx=19"
INSTALL_FLANG = "apt-get install flang-19, or conda install -c conda-forge flang"
INSTALL_MPI = "apt-get install openmpi-bin libopenmpi-dev, or load your site's MPI module"
INSTALL_SIMGRID = "apt-get install libsimgrid-dev"
_WRAPPER_NAMES = {
    "c": ("mpicc",),
    "c++": ("mpicxx", "mpic++", "mpiCC"),
    "fortran": ("mpifort", "mpif90", "mpif77"),
}


class Mpi(NamedTuple):
    wrapper: str
    compile_flags: list[str]
    link_flags: list[str]
    is_simulated: bool = False

    @property
    def include_directories(self) -> list[str]:
        return [flag[2:] for flag in self.compile_flags if flag.startswith("-I")]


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


def compiler_command(language: Language) -> list[str]:
    """Not every installation has a versioned clang++, but every clang can act as one."""
    if language == "fortran":
        return [find_flang()]
    return [find_clang(), *(["--driver-mode=g++"] if language == "c++" else [])]


def _is_ours(path: str) -> bool:
    return os.path.basename(os.path.realpath(path)).startswith("scalejudge-")


def find_mpi_wrapper(language: Language) -> str:
    chosen = setting("mpi")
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
        known = re.search(r"mpi(cc|cxx|c\+\+|CC|fort|f90|f77)", name)
        siblings = [name.replace(known[0], wanted) for wanted in _WRAPPER_NAMES[language]] if known else []
        return next(filter(os.path.exists, (os.path.join(directory, other) for other in siblings)), path)
    for directory in os.get_exec_path():
        for name in _WRAPPER_NAMES[language]:
            # A user may have put a link named mpicc to this wrapper ahead of the real one.
            if (path := shutil.which(name, path=directory)) and not _is_ours(path):
                return path
    raise SetupError(f"no {_WRAPPER_NAMES[language][0]} on PATH. Install MPI with: {INSTALL_MPI}")


def find_mpi(language: Language) -> Mpi:
    wrapper = find_mpi_wrapper(language)
    if language == "fortran" and os.path.basename(wrapper).startswith("smpi"):
        raise SetupError("SimGrid's Fortran interface is not supported; only C and C++ can be simulated")
    shown = subprocess.run([wrapper, "-show"], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if shown.returncode != 0 or not shown.stdout.strip():
        raise SetupError(f"`{wrapper} -show` did not print a compiler command: {shown.stderr.strip()}")
    mpi = Mpi(wrapper, [], [], "-lsimgrid" in shown.stdout)
    words = iter(shlex.split(shown.stdout)[1:])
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
            mpi.compile_flags.extend([word] * (language != "fortran"))
            mpi.link_flags.append(word)
        elif word.startswith(("-L", "-l", "-Wl,")) or re.fullmatch(r"[^-].*\.(a|so[.\d]*)", word):
            mpi.link_flags.append(word)
    if mpi.is_simulated:
        mpi.compile_flags.extend(("-DSMPI_NO_OVERRIDE_MALLOC", "-fPIC"))
    return mpi
