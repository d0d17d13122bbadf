"""Builds the programs of apps/ for SimGrid, and runs them there."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

APPS = Path(__file__).resolve().parents[1] / "apps"
BIN = Path(sys.executable).parent


def call(*words: object, **environment: str) -> None:
    done = subprocess.run(list(map(str, words)), env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)


def build(source: str, binary: Path, *flags: str) -> Path:
    """A binary that is there already is kept, so that a folder of its runs can be resumed."""
    wrapper = BIN / ("scalejudge-mpicc" if source.endswith(".c") else "scalejudge-mpicxx")
    if not binary.exists():
        binary.parent.mkdir(parents=True, exist_ok=True)
        call(wrapper, "-O2", *flags, APPS / source, "-o", binary, "-lm", SCALEJUDGE_MPI="simgrid")
    return binary


def grid(**values: object) -> list[str]:
    return [f"--param={name}={listed}" for name, listed in values.items()]


def run(folder: Path, cluster: str, *words: object) -> Path:
    call(BIN / "scalejudge", "run", "--launcher=simgrid", f"--cluster={cluster}", "-o", folder, *words)
    return folder
