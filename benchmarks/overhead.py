"""What measuring costs, as ratios to the same Clang's plain build: paired medians, on one rank.

    overhead.py apps tiny visit probe
    overhead.py --pair LULESH plain/lulesh2.0 counted/lulesh2.0 '-q -s 30 -i 60'
    overhead.py --instructions --pair CoMD plain/CoMD-mpi counted/CoMD-mpi '-x 10 -y 10 -z 10 -N 40'
    overhead.py --build LULESH DIRECTORY 'make clean' 'make CXX="{cxx} -DUSE_MPI=1"'

A build's command may name {cc}, {cxx} and {fc}. `--instructions` counts with Cachegrind instead of timing.
`visit` sets Score-P's own compiler instrumentation beside it where `scorep` is on PATH.
"""

import argparse
import os
import re
import resource
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.support.mpirun import Mpirun
from scalejudge.instrument.toolchain import find_clang, find_flang, find_mpi

ROOT, BIN = Path(__file__).resolve().parents[1], Path(sys.executable).parent
WRAPPERS = {".c": ("c", "mpicc"), ".cpp": ("c++", "mpicxx"), ".F90": ("fortran", "mpifort")}
APPS = {
    "stencil.c": "240",
    "cg.c": "400000",
    "nbody.cpp": "7000",
    "samplesort.c": "6000000",
    "wave.F90": "3200",
}
TINY = {
    "fixed length, inlined": (["-DFIXED"], "900000 3"),
    "fixed length, not inlined": (["-DFIXED", "-DAPART"], "400000 3"),
    "length 3 at run time, inlined": ([], "300000 3"),
    "length 3 at run time, not inlined": (["-DAPART"], "250000 3"),
    "length 8 at run time, inlined": ([], "200000 8"),
    "length 8 at run time, not inlined": (["-DAPART"], "150000 8"),
}


def plain_compilers():
    """MPI's own wrappers, on the compilers that scalejudge uses."""
    clang = find_clang()
    compilers = {"CC": clang, "CXX": f"{clang} --driver-mode=g++"}
    return {f"{mpi}_{name}": path for mpi in ("OMPI", "MPICH") for name, path in compilers.items()}


def execute(command, variables=None, cwd=None):
    done = subprocess.run(
        command, env={**os.environ, **(variables or {})}, cwd=cwd, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{shlex.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def seconds(command, **options):
    """Wall-clock, and processor."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    execute(command, **options)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(name, plain, counted, rounds):
    """The two take turns at going first."""
    pairs = [
        [side() for side in (plain, counted)[:: 1 - 2 * (n % 2)]][:: 1 - 2 * (n % 2)] for n in range(rounds)
    ]
    wall, cpu = ([ours[clock] / theirs[clock] for theirs, ours in pairs] for clock in (0, 1))
    base, added = (
        statistics.median(values) for values in zip(*((a[0], b[0] - a[0]) for a, b in pairs), strict=True)
    )
    print(
        f"{name:36} plain {base:6.3f} s {added:+7.3f} s   wall x{statistics.median(wall):.3f}"
        f" ({min(wall):.3f} to {max(wall):.3f})   processor x{statistics.median(cpu):.3f}",
        flush=True,
    )


def launch(binary, arguments):
    return Mpirun.find().words(Job({"p": 1}, 1, (str(binary), *shlex.split(arguments))), [])


def compare_runs(name, plain, counted, arguments, rounds, scratch):
    options = {"variables": {"SCALEJUDGE_DIR": f"{scratch}/runs", "OMP_NUM_THREADS": "1"}, "cwd": scratch}
    commands = [launch(Path(binary).resolve(), arguments) for binary in (plain, counted)]
    compare(name, lambda: seconds(commands[0], **options), lambda: seconds(commands[1], **options), rounds)


def compare_instructions(name, plain, counted, arguments, scratch):
    def instructions(binary):
        counts = scratch / "cachegrind.out"
        tool = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={counts}"]
        variables = {"SCALEJUDGE_DIR": f"{scratch}/runs", "OMP_NUM_THREADS": "1"}
        execute([*tool, Path(binary).resolve(), *shlex.split(arguments)], variables, scratch)
        return int(re.search(r"(?m)^summary: (\d+)", counts.read_text())[1])

    theirs, ours = instructions(plain), instructions(counted)
    print(f"{name:36} plain {theirs:,} instructions   x{ours / theirs:.3f}", flush=True)


def plain_fortran(scratch):
    """Flang with MPI's flags, as a script. The site's mpifort has modules that Flang cannot read."""
    from scalejudge.instrument.fortran_module import module_flags, module_objects

    mpi, script = find_mpi("fortran"), scratch / "mpifort"
    flang = shlex.join([find_flang(), *module_flags(mpi), *mpi.compile_flags])
    libraries = shlex.join([*module_objects(), *mpi.link_flags])
    script.write_text(
        f'#!/bin/sh\ncase " $* " in *" -c "*) exec {flang} "$@";; esac\nexec {flang} "$@" {libraries}\n'
    )
    script.chmod(0o755)
    return script


def build_both(source, flags, scratch):
    language, wrapper = WRAPPERS[source.suffix]
    plain, counted, mpi = scratch / "plain", scratch / "counted", find_mpi(language)
    execute([BIN / f"scalejudge-{wrapper}", "-O2", *flags, source, "-o", counted, "-lm"], cwd=scratch)
    if language == "fortran":
        execute([plain_fortran(scratch), "-O2", source, "-o", plain], cwd=scratch)
    else:
        execute([mpi.wrapper, "-O2", *flags, source, "-o", plain, "-lm"], plain_compilers())
    return plain, counted


def visit(rounds, scratch):
    source = ROOT / "benchmarks/programs/visits.c"
    binaries = dict(zip(("plain", "scalejudge"), build_both(source, [], scratch), strict=True))
    if shutil.which("scorep"):
        command = ["scorep", "--compiler", "--mpp=mpi", "--thread=none", "--nomemory", find_mpi("c").wrapper]
        execute([*command, "-O2", source, "-o", scratch / "scorep"], cwd=scratch)
        ours = [BIN / "scalejudge-mpicc", "-O2", source, "-o", scratch / "both"]
        execute(ours, {"SCALEJUDGE_BACKEND": "scorep"})
        binaries |= {"Score-P": scratch / "scorep", "scalejudge with Score-P": scratch / "both"}
    variables = {"SCALEJUDGE_DIR": f"{scratch}/runs", "SCOREP_EXPERIMENT_DIRECTORY": f"{scratch}/experiment"}
    table = [
        [float(execute(launch(binary, "5000000"), variables, scratch)) for binary in binaries.values()]
        for _ in range(rounds)
    ]
    for column, name in list(enumerate(binaries))[1:]:
        print(f"a visit, {name:27} {statistics.median(row[column] - row[0] for row in table):6.1f} ns")


def compare_builds(name, directory, clean, build, rounds, scratch):
    def once(cc, cxx, fc, variables):
        execute(["sh", "-c", clean], cwd=directory)
        command = build.replace("{cc}", str(cc)).replace("{cxx}", str(cxx)).replace("{fc}", str(fc))
        return seconds(["sh", "-c", command], variables=variables, cwd=directory)

    fortran = plain_fortran(scratch) if "{fc}" in build else None
    theirs = find_mpi("c").wrapper, find_mpi("c++").wrapper, fortran, plain_compilers()
    ours = BIN / "scalejudge-mpicc", BIN / "scalejudge-mpicxx", BIN / "scalejudge-mpifort", {}
    compare(f"building {name}", lambda: once(*theirs), lambda: once(*ours), rounds)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="apps|tiny|visit|probe")
    parser.add_argument(
        "--pair", nargs=4, action="append", default=[], metavar=("NAME", "PLAIN", "COUNTED", "ARGS")
    )
    parser.add_argument(
        "--build", nargs=4, action="append", default=[], metavar=("NAME", "DIR", "CLEAN", "BUILD")
    )
    parser.add_argument("--instructions", action="store_true")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch, rounds = Path(folder), options.rounds
        for pair in options.pair:
            if options.instructions:
                compare_instructions(*pair, scratch)
            else:
                compare_runs(*pair, rounds, scratch)
        for name, arguments in APPS.items() if "apps" in options.parts else ():
            compare_runs(name, *build_both(ROOT / "apps" / name, [], scratch), arguments, rounds, scratch)
        for name, (flags, arguments) in TINY.items() if "tiny" in options.parts else ():
            binaries = build_both(ROOT / "benchmarks/programs/tiny.c", flags, scratch)
            compare_runs(name, *binaries, arguments, rounds, scratch)
        if "visit" in options.parts:
            visit(rounds, scratch)
        if "probe" in options.parts:
            plain, ours = [find_mpi("c").wrapper, "--version"], [BIN / "scalejudge-mpicc", "--version"]
            variables = plain_compilers()
            compare(
                "--version", lambda: seconds(plain, variables=variables), lambda: seconds(ours), 5 * rounds
            )
        for build in options.build:
            compare_builds(*build, min(rounds, 3), scratch)


if __name__ == "__main__":
    main()
