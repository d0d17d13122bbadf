"""Runs Extra-P, from the environment that scripts/extrap-env makes, with its default settings."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

EXTRAP = Path(__file__).resolve().parent.parent / ".venv-extrap/bin/extrap"
ONE_CORE = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def command(text_file: Path) -> list[str]:
    if not EXTRAP.exists():
        raise SystemExit("Extra-P is not installed; run scripts/extrap-env")
    return [str(EXTRAP), "--text", str(text_file), "--disable-progress", "--print", "functions-python"]


def models(text_file: Path, expected: int) -> list[str]:
    """Its formulas, in the order of the file's regions."""
    output = subprocess.run(
        command(text_file), env=ONE_CORE, capture_output=True, text=True, check=True
    ).stdout
    formulas = [line.strip() for line in output.splitlines() if line.strip()]
    if len(formulas) != expected:
        raise SystemExit(f"Extra-P printed {len(formulas)} models for {expected} series")
    return formulas
