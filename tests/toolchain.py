"""Builds and runs programs with the real wrappers, Clang and MPI."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import warm

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
BIN = Path(sys.executable).parent
_PATIENCE = 600  # seconds


def run(*words, cwd=None, env=None, check=True, stdin=None):
    done = subprocess.run(
        list(map(str, words)),
        cwd=cwd,
        env={**os.environ, **(env or {})},
        input=stdin or "",
        capture_output=True,
        text=True,
        timeout=_PATIENCE,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def scalejudge(*words, cwd=None, check=True, **options):
    """With variables, an input or Python processes of its own, it is started as a user would start it."""
    if options or words[:1] == ("batch",):
        return run(BIN / "scalejudge", *words, cwd=cwd, check=check, **options)
    done = warm.scalejudge(list(map(str, words)), cwd, _PATIENCE)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def wrapper(source):
    return BIN / (
        "scalejudge-" + {".c": "mpicc", ".f90": "mpifort"}.get(Path(source).suffix.lower(), "mpicxx")
    )


def needs(*programs):
    missing = [name for name in programs if not any(map(shutil.which, name.split("|")))]
    return pytest.mark.skipif(bool(missing), reason=f"{', '.join(missing)} is not installed")


def use_mpi(monkeypatch, name):
    """Debian installs MPICH beside Open MPI, under names such as mpicc.mpich."""
    if name != "default":
        if not shutil.which(f"mpicc.{name}"):
            pytest.skip(f"mpicc.{name} is not installed")
        monkeypatch.setenv("SCALEJUDGE_MPI", f"mpicc.{name}")


def build(source, binary, *flags):
    done = run(
        wrapper(source),
        *flags,
        source,
        "-o",
        binary,
        "-lm",
        cwd=Path(binary).absolute().parent if Path(source).suffix.lower() == ".f90" else None,
    )
    assert "without counters" not in done.stderr, done.stderr
    return binary


def build_text(folder, text, *flags, name="program.c"):
    (folder / name).write_text(text)
    return build(folder / name, folder / (Path(name).stem + "".join(flags).replace("/", "")), *flags)


def mpirun(binary, *arguments, ranks=1, env=None, check=True):
    from scalejudge.analyzer.support.mpirun import Mpirun

    launcher = Mpirun.find()
    options = ["--oversubscribe", "--allow-run-as-root"] if launcher.is_open_mpi else []
    variables = {"SCALEJUDGE_DIR": f"{binary}.runs", "OMP_NUM_THREADS": "1", **(env or {})}
    return run(*launcher.command, *options, "-n", ranks, binary, *arguments, env=variables, check=check)


def measure(binary, *arguments, ranks=1, env=None):
    """One run's experiment."""
    from scalejudge.analyzer.profiles.native import read_profiles

    folder = Path(f"{binary}.runs")
    before = set(folder.glob("*"))
    mpirun(binary, *arguments, ranks=ranks, env=env)
    return read_profiles(set(folder.glob("*")) - before)


def by_path(experiment, metric, statistic="maximum", column=0):
    values = getattr(experiment.metrics[metric], statistic)[:, column]
    return {
        "/".join(region.callpath): value for region, value in zip(experiment.regions, values, strict=True)
    }


def trips_by_path(experiment):
    trips = {}
    for loop in experiment.loops:
        path = "/".join(experiment.regions[loop.region].callpath)
        trips.setdefault(path, []).append((loop.entries[0], loop.trips[0]))
    return trips


def expectations(binary, *binds):
    """By call path below main."""
    from scalejudge.analyzer.data.binaries import read_program
    from scalejudge.analyzer.expectation import for_program

    found = for_program(read_program(binary), binds).expectation
    return {"/".join(region.callpath[1:]): found.expected[region.id] for region in found.regions}
