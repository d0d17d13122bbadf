"""The wrappers' settings, with their failures as the analyzer's InputError."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scalejudge.analyzer.support.errors import InputError
from scalejudge.instrument import settings
from scalejudge.instrument.cache import cache_directory


@contextmanager
def setup_errors() -> Iterator[None]:
    try:
        yield
    except settings.SetupError as error:
        raise InputError(str(error)) from None


def setting(name: str, flag_value: str | None = None) -> str | None:
    with setup_errors():
        return settings.setting(name, flag_value)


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
