"""The wrappers' settings, with their failures as the analyzer's InputError."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scalejudge.analyzer.support.errors import InputError
from scalejudge.instrument import settings
from scalejudge.instrument.cache import cache_directory

NAMES = (
    "mpi", "clang", "flang", "backend", "cache", "runtime_flags",
    "launcher", "mpirun", "timeout", "minutes", "account", "partition", "time", "sbatch", "cluster", "clock",
    "ranks_per_host", "target_runs",
    "efficiency", "steps", "main_loop", "known_time", "scaling",
    "at", "fail_on", "network", "memory", "limits", "accept", "bind", "trips", "cost", "values",
    "llm", "llm_model", "llm_timeout", "llm_concurrency", "llm_samples", "llm_budget", "llm_prompts",
    "llm_confidence", "llm_trust", "llm_share", "llm_engine", "notes", "embedding", "most_ranks", "tries",
)  # fmt: skip
_DECIDE_THE_GATE = ("at", "fail_on", "fail-on", "accept")
_PREFIX = "SCALEJUDGE_"


@contextmanager
def setup_errors() -> Iterator[None]:
    try:
        yield
    except settings.SetupError as error:
        raise InputError(str(error)) from None


def setting(name: str, flag_value: str | None = None) -> str | None:
    with setup_errors():
        return settings.setting(name, flag_value)


def check() -> None:
    """A misspelt or misplaced setting would be ignored, and could leave a gate open."""
    with setup_errors():
        path, stored = settings.find_file(), settings.read_file()
    # A batch file may bear this name, and `batch` knows its keys.
    for key, value in stored.items() if "experiment" not in stored else ():
        if key.replace("-", "_") not in NAMES:
            alike = difflib.get_close_matches(key.lower(), NAMES, 1)
            hint = f"did you mean {alike[0]}?" if alike else f"the settings are {', '.join(NAMES)}"
            raise InputError(f"{path}: unknown setting {key!r}; {hint}")
        for inner in value if isinstance(value, dict) else ():
            if inner in _DECIDE_THE_GATE:
                raise InputError(
                    f"{path}: `{inner}` has fallen into the table [{key}]; move it above that line"
                )
    # A site's module may set variables of its own, so only a near miss is refused.
    for variable in (name for name in os.environ if name.startswith(_PREFIX)):
        alike = difflib.get_close_matches(variable.removeprefix(_PREFIX).lower(), NAMES, 1, 0.85)
        if alike and variable != (meant := _PREFIX + alike[0].upper()):
            raise InputError(f"unknown setting {variable}; did you mean {meant}?")


def table(name: str) -> tuple[str, dict[str, Any]]:
    """A table of scalejudge.toml, and the file's path for messages."""
    with setup_errors():
        path, found = settings.find_file() or "", settings.read_file().get(name, {})
    if not isinstance(found, dict):
        raise InputError(f"{path}: `{name}` must be a table, written [{name}]")
    return path, found


def flatten(entries: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted `opts.nx = ...` as a nested table; this gives the key back as it was typed."""
    for key, value in entries.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def cache_folder(name: str) -> Path:
    with setup_errors():
        return Path(cache_directory()) / name
