"""Reads a batch file: TOML with a table for each experiment, and defaults above them."""

from __future__ import annotations

import difflib
import os
import re
import shlex
import tomllib
import unicodedata
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.placeholders import EDGES, names_in
from scalejudge.analyzer.report.gates import parse_gates
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.settings import flatten

VERSION = 1
_RUN_OPTIONS = (
    "repeat", "plan", "launcher", "mpirun", "timeout", "account", "partition", "time", "sbatch", "cluster",
    "minutes",
)  # fmt: skip
_REPEATED_OPTIONS = ("param", "where", "deck", "link")
_KEYS = (
    "name",
    "directory",
    "inputs",
    "build",
    "command",
    "bind",
    "at",
    "cores",
    "fail_on",
    "llm",
    "network",
    "memory",
)


@dataclass(frozen=True)
class BatchEntry:
    name: str
    slug: str  # names its files
    directory: Path
    inputs: tuple[str, ...] = ()
    build: tuple[str, ...] = ()  # a shell's commands
    command: tuple[str, ...] = ()
    run_options: tuple[str, ...] = ()  # empty if nothing is to be run
    launcher: str | None = None
    binds: tuple[str, ...] = ()
    at: str | None = None
    cores: int | None = None
    gates: tuple[str, ...] | None = None
    llm: str | None = None
    network: str | None = None
    memory: str | None = None
    is_study: bool = False  # its runs are chosen as they are made
    fault: str | None = None  # what is wrong with its table; the others go on


def read_manifest(path: Path) -> list[BatchEntry]:
    text = files.decode(files.read_bytes(path), path).replace("\xa0", " ")
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    if str(document.pop("version", VERSION)) != str(VERSION):
        raise InputError(f"{path}: only version {VERSION} of batch files is known to this scalejudge")
    tables = document.pop("experiment", None)
    if isinstance(tables, dict) and all(isinstance(table, dict) for table in tables.values()):
        tables = [{"name": name, **table} for name, table in tables.items()]
    if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{path}: holds no experiment; begin each with a line [[experiment]]")
    defaults = _with_known_keys(document, str(path))
    starts = [
        text.count("\n", 0, found.end()) + 1 for found in re.finditer(r"(?m)^[ \t]*\[\[ *experiment", text)
    ]
    entries: dict[str, BatchEntry] = {}
    for number, table in enumerate(tables):
        where = f"{path}:{starts[number]}" if len(starts) == len(tables) else str(path)
        name = str(table.get("name") or f"experiment {number + 1}")
        if any(entry.name == name for entry in entries.values()):
            raise InputError(f"{where}: the name {name!r} is used twice")
        letters = re.sub("[\u0300-\u036f]", "", decomposed := unicodedata.normalize("NFKD", name))
        slug = re.sub(r"[^a-z0-9_+-]+", "-", letters.lower()).strip("-")[:60]
        while not slug or slug in entries:  # by the name alone, so that reordering moves no runs
            slug = f"{slug or 'experiment'}-{zlib.crc32(decomposed.encode()):08x}"
        try:
            entries[slug] = _entry(name, slug, defaults | _with_known_keys(table, where), path.parent, where)
        except InputError as error:
            entries[slug] = BatchEntry(name, slug, path.parent, fault=str(error))
    return list(entries.values())


def _with_known_keys(table: dict[str, Any], where: str) -> dict[str, Any]:
    known, renamed = (
        (*_KEYS, *_REPEATED_OPTIONS, *_RUN_OPTIONS),
        {key.replace("-", "_"): value for key, value in table.items()},
    )
    for key in renamed:
        if key not in known:
            alike = difflib.get_close_matches(key.lower(), known, 1)
            hint = f"did you mean {alike[0]}?" if alike else f"the keys are {', '.join(known)}"
            raise InputError(f"{where}: unknown key {key!r}; {hint}")
    return renamed


def _items(value: Any) -> tuple[str, ...]:
    """A value, a list of them, or a table as NAME=VALUE."""
    if isinstance(value, dict):
        return tuple(f"{name}={','.join(_items(each))}" for name, each in flatten(value))
    if isinstance(value, list):
        return tuple(item for each in value for item in _items(each))
    return () if value is None or value == "" else (str(value),)


def _entry(name: str, slug: str, table: dict[str, Any], base: Path, where: str) -> BatchEntry:
    def one(key: str) -> str | None:
        return (" " if key in ("sbatch", "mpirun") else ",").join(_items(table.get(key))) or None

    if any("\0" in item for value in table.values() for item in _items(value)):
        raise InputError(f"{where}: a value holds a zero byte")
    command = _items(table.get("command"))
    if isinstance(table.get("command"), str):
        try:
            command = tuple(shlex.split(table["command"]))
        except ValueError as error:
            raise InputError(f"{where}: `command` is not a command line: {error}") from None
    inputs, runs = _items(table.get("inputs")), bool(command or one("plan"))
    if bool(inputs) == runs:
        raise InputError(f"{where}: give either `inputs` to analyse, or a `command` or `plan` to run")
    for key in ("cores", "repeat"):
        if not re.fullmatch(r"[1-9][0-9]{0,8}", one(key) or "1"):
            raise InputError(f"{where}: `{key}` must be a whole number, at least 1")
    options = [f"--{key}={item}" for key in _REPEATED_OPTIONS for item in _items(table.get(key))]
    options += [f"--{key}={one(key)}" for key in _RUN_OPTIONS if one(key)]
    parameters = {item.partition("=")[0].strip() for item in _items(table.get("param"))}
    is_study = runs and bool(one("minutes") or ".." in (one("param") or ""))
    if runs and not (parameters or one("plan") or is_study):
        raise InputError(f'{where}: give the values to run, such as param = {{ n = "100..800" }}')
    for key in ("plan", "repeat") if is_study else ("where",):
        if one(key):
            raise InputError(
                f"{where}: a study, with ranges or `minutes`, takes `where` but no `plan` or `repeat`"
            )
    # From the first command that names a parameter on, the build is made for each value.
    build = _items(table.get("build"))
    sized = (i for i, command in enumerate(build) if names_in(command) & {*parameters, RANKS, *EDGES})
    if runs and (first := next(sized, None)) is not None:
        options.append("--build=" + "\n".join(f"(\n{command}\n)" for command in build[first:]))
        build = build[:first]
    return BatchEntry(
        name,
        slug,
        (base / os.path.expanduser(one("directory") or ".")).absolute(),
        inputs,
        build,
        command,
        tuple(options) if runs else (),
        one("launcher"),
        _items(table.get("bind")),
        one("at"),
        int(one("cores") or 0) or None,
        tuple(parse_gates(one("fail_on"), where=f"{where}: fail_on")) if "fail_on" in table else None,
        one("llm"),
        one("network"),
        one("memory"),
        is_study,
    )
