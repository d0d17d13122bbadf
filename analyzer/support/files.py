"""Reads text and JSON as people really save them, within stated limits, and writes files whole."""

from __future__ import annotations

import codecs
import gzip
import json
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scalejudge.analyzer.support.errors import InputError

MAX_BYTES = 256 * 2**20  # of one text file, after unpacking
MAX_NESTING = 64  # of JSON
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff\x1a]")
_STRINGS = r'"(?:[^"\\\n]|\\.)*+"'


def too_large(path: Path | str, limit: int = MAX_BYTES) -> InputError:
    return InputError(f"{path}: larger than the limit of {limit // 2**20} MiB")


def read_bytes(path: Path) -> bytes:
    """The content, unpacked if it is gzip."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise too_large(path)
        with path.open("rb") as file:
            packed = file.peek(2)[:2] == b"\x1f\x8b"
            data = (gzip.GzipFile(fileobj=file) if packed else file).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > MAX_BYTES:
        raise too_large(path)
    return data


def decode(data: bytes, path: Path) -> str:
    """Unicode in any of its encodings, or else Windows' Western one. Lines end in a line feed."""
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
    text = text.rstrip("\0")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{path}:{line}: holds a zero byte, so it is not text, nor a profile in a known format"
        )
    if "\r" in text:
        text = (
            re.sub("\r+\n?", "\n", text)
            if "\r\r\n" in text
            else text.replace("\r\n", "\n").replace("\r", "\n")
        )
    if "\x1b" in text or "```" in text:  # pasted from a terminal, or from Markdown
        text = re.sub(r"(?m)\x1b\[[0-9;]*m|^```\w*$", "", text)
    return text.rstrip("\x1a") if text.isascii() else _INVISIBLE.sub("", text)


def outside_strings(text: str, pattern: str, replacement: str) -> str:
    return re.sub(f"({_STRINGS})|{pattern}", lambda match: match[1] or replacement, text)


def _tidied(text: str) -> str:
    """Without the comments and trailing commas that people add to JSON."""
    text = outside_strings(text, r"(?://|#)[^\n]*", "")
    text = re.sub(
        rf"({_STRINGS})|/\*.*?(?:\*/|\Z)", lambda m: m[1] or "\n" * m[0].count("\n"), text, flags=re.S
    )
    return outside_strings(text, r",(?=\s*+(?:[\]}]|\Z))", "")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        seen: dict[str, Any] = {}
        for key, value in pairs:
            if seen.setdefault(key, value) != value:
                raise ValueError(f"the key {key!r} appears twice in one object")
    return result


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_int=float, strict=False)


def check_nesting(text: str, where: Path | str) -> None:
    brackets = re.sub(r"[^\[\]{}]+", "", re.sub(_STRINGS, "", text)).replace("{", "[").replace("}", "]")
    for _ in range(MAX_NESTING):
        shorter = brackets.replace("[]", "")
        if "[" * (MAX_NESTING + 1) in shorter:
            break
        if len(shorter) == len(brackets):
            return
        brackets = shorter
    if brackets:
        raise InputError(f"{where}: nested more than {MAX_NESTING} deep")


def parse_json(text: str, path: Path | str, line: int = 1) -> Any:
    """`line` is where `text` starts in its file. Every number comes back as a float."""
    try:
        try:
            return _DECODER.decode(text)
        except json.JSONDecodeError:
            return _DECODER.decode(_tidied(text))
    except json.JSONDecodeError as error:
        cause = "it ends too early" if error.pos >= len(error.doc.rstrip()) else error.msg.lower()
        raise InputError(f"{path}:{line + error.lineno - 1}: not valid JSON ({cause})") from None
    except RecursionError:
        raise InputError(f"{path}:{line}: nested more than {MAX_NESTING} deep") from None
    except ValueError as error:
        raise InputError(f"{path}:{line}: {error}") from None


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Gives a place for a file or a folder, which takes that of `path` only if the block succeeds."""
    path = path.absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    # Hidden, so that no reader of the folder finds half a file; and unique across hosts and threads.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as staging:
        yield (draft := Path(staging, path.name))
        draft.replace(path)


def write_atomically(path: Path, data: bytes) -> None:
    """A failed write leaves an earlier file as it was."""
    try:
        if path.absolute().parts[1:2] in (("dev",), ("proc",)) or (path.exists() and not path.is_file()):
            path.write_bytes(data)  # such as /dev/stdout
            return
        with drafted(path.resolve()) as draft:
            draft.write_bytes(data)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None
