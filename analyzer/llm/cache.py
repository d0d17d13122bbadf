"""Keeps a model's answers under a hash of what was asked. A cache that cannot be used is only slower."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.files import write_atomically
from scalejudge.analyzer.support.settings import cache_folder


class Cache:
    def __init__(self) -> None:
        self._folder = cache_folder("answers")

    @staticmethod
    def key(*parts: object) -> str:
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / f"{key[2:]}.json"

    def get(self, key: str) -> list[str] | None:
        with suppress(OSError, ValueError, RecursionError):
            texts = json.loads(self._path(key).read_bytes())
            if texts and isinstance(texts, list) and all(isinstance(text, str) for text in texts):
                return texts
        return None

    def put(self, key: str, texts: list[str]) -> None:
        with suppress(InputError, OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # reasons may quote the source
            write_atomically(self._path(key), json.dumps(texts).encode())
