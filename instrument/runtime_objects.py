"""Compiles the runtime against the user's MPI on first use, and keeps the objects."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from scalejudge.instrument.cache import cached, fingerprint
from scalejudge.instrument.settings import SetupError, setting
from scalejudge.instrument.toolchain import Mpi, find_clang

if TYPE_CHECKING:
    from scalejudge.instrument.scorep import Scorep

SOURCES = Path(__file__).parent / "runtime"
_FLAGS = [
    "-std=c11",
    "-D_GNU_SOURCE",
    "-O2",
    "-fPIC",
    "-fvisibility=hidden",
    "-fexceptions",
    "-Qunused-arguments",
]


class Runtime(NamedTuple):
    """Arguments for the linker. mpi_wrapping.h says why the wrappers come twice."""

    first: list[str]
    before_mpi: list[str]  # after the user's own libraries, so that another PMPI tool among them is linked


def is_runtime(path: str) -> bool:
    return re.search(r"/scalejudge-(runtime-\w+\.o|module-\w+/\w+\.o)$", path) is not None


def _wrap_flags(objects: list[Path], is_program: bool, scratch: str) -> list[str]:
    """For just the wrappers that this MPI has. The file keeps hundreds of flags off the command line."""
    names = {name for path in objects for name in re.findall(rb"__wrap_(\w+)\0", path.read_bytes())}
    if not is_program:  # a library shares the program's variable, by its exported name
        names.discard(b"scalejudge_current")
    if not names:
        return []
    (listed := Path(scratch, "wrapped")).write_bytes(
        b"".join(b"--wrap=%b\n" % name for name in sorted(names))
    )
    return [f"-Wl,@{listed}"]


def runtime_for(
    mpi: Mpi, scorep: Scorep | None, has_fortran: bool, is_program: bool, scratch: str
) -> Runtime:
    clang = find_clang()
    flags = [*_FLAGS, *mpi.preprocessor_flags]
    flags += ["-DSCALEJUDGE_SIMGRID"] if mpi.is_simulated else []
    flags += shlex.split(setting("runtime_flags") or "")
    flags += ["-DSCALEJUDGE_SCOREP", *scorep.compile_flags] if scorep else []
    files = [*sorted(SOURCES.glob("*.[ch]")), *(Path(folder, "mpi.h") for folder in mpi.include_directories)]
    inputs = fingerprint((os.path.realpath(clang), flags), files)

    def unit(sources: list[str], is_ahead: bool = False, ending: str = "") -> Path:
        # As one file, it compiles in half the time.
        opening = "#define SCALEJUDGE_AHEAD\n" if is_ahead else ""
        text = opening + "".join(f'#include "{name}"\n' for name in sources) + ending

        def make(output: Path) -> None:
            command = [clang, *flags, f"-I{SOURCES}", "-c", "-x", "c", "-", "-o", str(output)]
            built = subprocess.run(command, input=text, capture_output=True, text=True, cwd=SOURCES)
            if built.returncode != 0:
                raise SetupError(f"the runtime does not compile against {mpi.wrapper}:\n{built.stderr}")

        return cached(f"scalejudge-runtime-{fingerprint((inputs, text), ())}.o", make, scratch)

    wrappers = ["mpi_c.c", "mpi_fortran.c"] if has_fortran else ["mpi_c.c"]
    apart = ("mpi_c.c", "mpi_fortran.c", "fortran_stack.c")
    common = [path.name for path in files if path.suffix == ".c" and path.name not in apart]
    first = [unit(common, ending=scorep.start_up if scorep else "")]
    first += [unit(["fortran_stack.c"])] if has_fortran and is_program and not mpi.is_simulated else []
    # SimGrid lets no tool come between, and Score-P defines MPI's names itself.
    first += [] if mpi.is_simulated else [unit([name], is_ahead=True) for name in wrappers]
    named = [] if scorep else [str(unit([name])) for name in wrappers]
    return Runtime([*map(str, first), *_wrap_flags(first, is_program, scratch)], named)
