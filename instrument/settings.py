"""Settings: a flag, then SCALEJUDGE_*, then the nearest scalejudge.toml."""

from __future__ import annotations

import os
from typing import Any

FILE_NAME = "scalejudge.toml"
# For `suggest`: flags to add to every command, and a file that lists how each source is compiled.
FLAGS_VARIABLE, COMMANDS_VARIABLE = "SCALEJUDGE_TRIAL_FLAGS", "SCALEJUDGE_TRIAL_COMMANDS"
ROOT_VARIABLE = (
    "SCALEJUDGE_TRIAL_ROOT"  # where `suggest` has no sandbox: the folder that outputs must stay in
)


class SetupError(Exception):
    """Something that the user must install or correct. The message says what."""


def find_file() -> str | None:
    """In the working directory or above it, so that a build in a subfolder finds the project's."""
    directory = os.getcwd()
    while not os.path.isfile(path := os.path.join(directory, FILE_NAME)):
        if directory == (directory := os.path.dirname(directory)):
            return None
    return path


def read_file() -> dict[str, Any]:
    path = find_file()
    if path is None:
        return {}
    import tomllib

    try:
        with open(path, "rb") as file:
            data = file.read()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        # Lines pasted from a web page bring no-break spaces along.
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " "))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None
    except (OSError, ValueError, RecursionError) as error:
        raise SetupError(f"{path}: {error}") from None


def setting(name: str, flag_value: str | None = None) -> str | None:
    if flag_value is not None:
        return flag_value
    if value := os.environ.get(f"SCALEJUDGE_{name.upper()}"):
        return value
    table = read_file()
    stored = table.get(name, table.get(name.replace("_", "-")))
    if isinstance(stored, dict):
        return ",".join(f"{key}={value}" for key, value in stored.items())
    if isinstance(stored, list):
        return ",".join(map(str, stored))
    return None if stored is None else str(stored)
