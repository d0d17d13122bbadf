"""Warnings go to standard error, and results to a file or to standard output."""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path

from scalejudge.analyzer.support.errors import InputError


def warn(message: str) -> None:
    print("warning:", re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", message), file=sys.stderr)


def write_json(destination: str, document: object) -> None:
    write_text(destination, json.dumps(document, indent=1, allow_nan=False) + "\n")


def write_text(destination: str, text: str) -> None:
    if destination == "-":
        encoding = sys.stdout.encoding or "utf-8"
        sys.stdout.write(text.encode(encoding, errors="replace").decode(encoding))
    else:
        write_bytes(destination, text.encode(errors="replace"))


def write_bytes(destination: str, data: bytes) -> None:
    from scalejudge.analyzer.support.files import write_atomically

    if destination == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
    else:
        write_atomically(Path(destination), data)


def output_folder(name: str) -> Path:
    """For an option whose output is many files."""
    if name == "-":
        raise InputError("-o -: this output is a folder, so it cannot go to standard output")
    return Path(name)
