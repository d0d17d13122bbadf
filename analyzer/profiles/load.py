"""Reads measurements in any supported format."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from scalejudge.analyzer.errors import InputError
from scalejudge.analyzer.profiles import native
from scalejudge.analyzer.profiles.experiment import Experiment


def load(inputs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> Experiment:
    """Files and folders become one experiment."""
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(item) for item in inputs]
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        found = sorted(path.glob(f"*{native.SUFFIX}")) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: holds no profiles")
        files += found
    return native.read_profiles(files)
