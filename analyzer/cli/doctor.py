"""scalejudge doctor"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scalejudge.analyzer.support.errors import InputError
from scalejudge.instrument import toolchain
from scalejudge.instrument.settings import SetupError

_PROGRAM = """#include <mpi.h>
#ifdef __cplusplus
#include <vector>
#endif
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
#pragma omp parallel
  {}
  return MPI_Finalize();
}
"""
_FORTRAN_PROGRAM = """use mpi
call MPI_Init(ierror)
call MPI_Finalize(ierror)
end
"""


def add_parser(subparsers: Any) -> None:
    description = (
        "Checks Clang and MPI by building and running a small program. Exits 2 if something is missing."
    )
    parser = subparsers.add_parser(
        "doctor", help="say what is missing and how to install it", description=description
    )
    parser.set_defaults(handler=_doctor)


def compile_with_wrapper(language: toolchain.Language, *words: str) -> str:
    """Gives the wrapper's warnings. It runs through this interpreter, since it need not be on PATH."""
    command = [sys.executable, "-m", "scalejudge.instrument", language, *words]
    built = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if built.returncode != 0:
        raise InputError(f"the build failed:\n{built.stderr.strip()}")
    return built.stderr.strip()


def _has_counters(binary: Path) -> bool:
    from scalejudge.analyzer.data.binaries import read_program

    try:
        read_program(binary)
    except InputError:
        return False
    return True


def _clang() -> str:
    clang = toolchain.find_clang()
    version = subprocess.run([clang, "-dumpversion"], capture_output=True, text=True).stdout.strip()
    if not (major := re.match(r"\d+", version)):
        raise SetupError(f"{clang} tells no version. Install Clang with: {toolchain.INSTALL_CLANG}")
    toolchain.check_version(clang, int(major[0]))
    return f"{clang} {version}"


def _llvmlite() -> str:
    try:
        import llvmlite.binding
    except (ImportError, OSError) as error:
        raise SetupError(f"{error}. Install it with: pip install llvmlite") from None
    return f"{llvmlite.__version__}, LLVM {llvmlite.binding.llvm_version_info[0]}"


def _mpirun() -> str:
    from scalejudge.analyzer.support.mpirun import Mpirun

    return Mpirun.find().command[0]


def _trial(language: toolchain.Language, remedy: str, *flags: str) -> str:
    from scalejudge.analyzer.data.jobs import Job
    from scalejudge.analyzer.support.mpirun import Mpirun

    with tempfile.TemporaryDirectory() as scratch:
        name = "trial" + {"c": ".c", "c++": ".cpp", "fortran": ".f90"}[language]
        source, binary, log = (Path(scratch, part) for part in (name, "trial", "log"))
        source.write_text(_FORTRAN_PROGRAM if language == "fortran" else _PROGRAM)
        try:
            warnings = compile_with_wrapper(language, *flags, str(source), "-o", str(binary))
            if not _has_counters(binary):
                raise InputError(f"the build failed:\n{warnings}")
        except InputError as error:
            raise SetupError(f"{error}\nTry: {remedy}") from None
        variables = {"SCALEJUDGE_DIR": scratch, "SCOREP_EXPERIMENT_DIRECTORY": f"{scratch}/scorep"}
        failure = Mpirun.find().run(Job({"p": 2}, 1, (str(binary),)), variables, log, 60)
        profiles = len(list(Path(scratch).glob("*.sjprofile")))
        if failure or profiles != 1:
            cause = failure or f"{profiles} profiles in place of one; mpirun and mpicc may be of two MPIs"
            raise SetupError(f"the run failed: {cause}\n{log.read_text(errors='replace').strip()}")
    return "builds, runs on 2 ranks and writes a profile"


def _fortran() -> str:
    from scalejudge.instrument.fortran_module import lacks_module

    flang = toolchain.find_flang()
    outcome = f"{flang} {_trial('fortran', toolchain.INSTALL_FLANG)}"
    if lacks_module(toolchain.find_mpi("fortran")):
        return (
            f"{outcome}\n`mpi` and `mpi_f08` are made from mpif.h, since Flang cannot read this MPI's modules"
        )
    return f"{outcome}\n`use mpi_f08` is not measured, since Flang built this MPI, with its own module"


def _scorep() -> str:
    from scalejudge.instrument.scorep import find_scorep

    if shutil.which("scorep-config") is None:
        raise SetupError("no scorep-config on PATH; only SCALEJUDGE_BACKEND=scorep needs it")
    find_scorep(toolchain.find_mpi("c"))
    return "build with SCALEJUDGE_BACKEND=scorep to use it"


def _target_runs() -> str:
    from scalejudge.instrument.checking.building import sanitizer_runtime

    if shutil.which("addr2line") is None:
        raise SetupError("no addr2line on PATH. Install it with: apt-get install binutils")
    if not sanitizer_runtime():
        raise SetupError("no address sanitizer, so no check of the heap. Install Clang's libclang-rt")
    return "with the address sanitizer"


def _check(name: str, probe: Callable[[], str], failure: str = "MISSING") -> bool:
    try:
        status, detail = "ok", probe()
    except (SetupError, InputError, OSError) as error:
        status, detail = failure, str(error)
    print(f"{status:9}{name:10}" + detail.replace("\n", "\n" + " " * 19), flush=True)
    return status == "ok"


def _doctor(_: argparse.Namespace) -> int:
    found = [
        _check("Clang", _clang),
        _check("llvmlite", _llvmlite),
        _check("mpicc", lambda: toolchain.find_mpi("c").wrapper),
        _check("mpirun", _mpirun),
    ]
    if not (all(found) and _check("C", lambda: _trial("c", toolchain.INSTALL_MPI), "BROKEN")):
        return 2
    _check("C++", lambda: _trial("c++", "apt-get install g++"), "optional")
    _check("OpenMP", lambda: _trial("c", toolchain.INSTALL_CLANG, "-fopenmp"), "optional")
    _check("Fortran", _fortran, "optional")
    _check("check", _target_runs, "optional")
    _check("Score-P", _scorep, "optional")
    cores = len(os.sched_getaffinity(0))
    print(f"\nReady. Above {cores} ranks, runs here give exact counts but no evidence of time against p.")
    return 0
