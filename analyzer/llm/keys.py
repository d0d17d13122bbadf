"""The key of a `judge serve`, kept where its user's other commands on this machine find it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.files import drafted
from scalejudge.analyzer.support.settings import cache_folder


def new() -> str:
    return os.urandom(24).hex()


def _path(port: int) -> Path:
    """The nodes of a cluster share the cache."""
    return cache_folder("keys") / f"{os.uname().nodename}-{port}"


@contextmanager
def published(key: str, port: int) -> Iterator[Path]:
    path = _path(port)
    try:
        with drafted(path) as draft:
            draft.touch(mode=0o600)
            draft.write_text(key)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def key_at(port: int) -> str:
    """Empty if this user serves nothing there."""
    with suppress(OSError, ValueError):
        return _path(port).read_text().strip()
    return ""
