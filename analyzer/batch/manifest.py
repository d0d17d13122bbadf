"""Reads a batch file: TOML with a table for each experiment, and defaults above them."""

from __future__ import annotations

import difflib
import os
import re
import shlex
import tomllib
import unicodedata
import zlib
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.placeholders import EDGES, names_in
from scalejudge.analyzer.report.gates import parse_gates
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.settings import flatten

VERSION = 1
_Keys = dict[str, Any]  # of one experiment
_RUN_OPTIONS = (
    "repeat", "plan", "launcher", "mpirun", "timeout", "account", "partition", "time", "sbatch", "cluster",
    "minutes", "ranks_per_host",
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
    tables = _tables(document.pop("experiment", []), path)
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
        slug = _slug(name, entries)
        try:
            entries[slug] = _entry(name, slug, defaults | _with_known_keys(table, where), path.parent, where)
        except InputError as error:
            entries[slug] = BatchEntry(name, slug, path.parent, fault=str(error))
    return list(entries.values())


def _tables(experiments: object, path: Path) -> list[_Keys]:
    """They are written as [[experiment]], or as [experiment.NAME]."""
    try:
        tables: list[_Keys] | dict[str, _Keys] = msgspec.convert(experiments, list[_Keys] | dict[str, _Keys])
    except msgspec.ValidationError:
        tables = []
    if not tables:
        raise InputError(f"{path}: holds no experiment; begin each with a line [[experiment]]")
    return [{"name": name, **table} for name, table in tables.items()] if isinstance(tables, dict) else tables


def _slug(name: str, taken: Container[str]) -> str:
    decomposed = unicodedata.normalize("NFKD", name)
    letters = re.sub("[\u0300-\u036f]", "", decomposed)
    slug = re.sub(r"[^a-z0-9_+-]+", "-", letters.lower()).strip("-")[:60]
    while not slug or slug in taken:  # by the name alone, so that reordering moves no runs
        slug = f"{slug or 'experiment'}-{zlib.crc32(decomposed.encode()):08x}"
    return slug


def _with_known_keys(table: _Keys, where: str) -> _Keys:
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


def _text(table: _Keys, key: str) -> str | None:
    """A key's items as the value of one option."""
    return (" " if key in ("sbatch", "mpirun") else ",").join(_items(table.get(key))) or None


def _command(value: Any, where: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(value)) if isinstance(value, str) else _items(value)
    except ValueError as error:
        raise InputError(f"{where}: `command` is not a command line: {error}") from None


def _is_study(table: _Keys) -> bool:
    return bool(_text(table, "minutes")) or ".." in (_text(table, "param") or "")


def _check(table: _Keys, runs: bool, where: str) -> None:
    """That the keys go together. `runs` tells whether the table has something to run."""
    if bool(_items(table.get("inputs"))) == runs:
        raise InputError(f"{where}: give either `inputs` to analyse, or a `command` or `plan` to run")
    for key in ("cores", "repeat"):
        if not re.fullmatch(r"[1-9][0-9]{0,8}", _text(table, key) or "1"):
            raise InputError(f"{where}: `{key}` must be a whole number, at least 1")
    is_study = runs and _is_study(table)
    if runs and not (_text(table, "param") or _text(table, "plan") or is_study):
        raise InputError(f'{where}: give the values to run, such as param = {{ n = "100..800" }}')
    if any(_text(table, key) for key in (("plan", "repeat") if is_study else ("where",))):
        raise InputError(
            f"{where}: a study, with ranges or `minutes`, takes `where` but no `plan` or `repeat`"
        )


def _split_build(table: _Keys) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The commands that run once; and, from the first that names a parameter, those run for each value."""
    names = {RANKS, *EDGES, *(item.partition("=")[0].strip() for item in _items(table.get("param")))}
    build = _items(table.get("build"))
    first = next((index for index, command in enumerate(build) if names_in(command) & names), len(build))
    return build[:first], build[first:]


def _run_options(table: _Keys, build_for_each: tuple[str, ...]) -> tuple[str, ...]:
    options = [f"--{key}={item}" for key in _REPEATED_OPTIONS for item in _items(table.get(key))]
    options += [f"--{key.replace('_', '-')}={text}" for key in _RUN_OPTIONS if (text := _text(table, key))]
    if build_for_each:
        options.append("--build=" + "\n".join(f"(\n{command}\n)" for command in build_for_each))
    return tuple(options)


def _entry(name: str, slug: str, table: _Keys, base: Path, where: str) -> BatchEntry:
    if any("\0" in item for value in table.values() for item in _items(value)):
        raise InputError(f"{where}: a value holds a zero byte")
    command = _command(table.get("command"), where)
    runs = bool(command or _text(table, "plan"))
    _check(table, runs, where)
    build, build_for_each = _split_build(table) if runs else (_items(table.get("build")), ())
    gates = None
    if "fail_on" in table:
        gates = tuple(parse_gates(_text(table, "fail_on"), where=f"{where}: fail_on"))
    return BatchEntry(
        name,
        slug,
        directory=(base / os.path.expanduser(_text(table, "directory") or ".")).absolute(),
        inputs=_items(table.get("inputs")),
        build=build,
        command=command,
        run_options=_run_options(table, build_for_each) if runs else (),
        launcher=_text(table, "launcher"),
        binds=_items(table.get("bind")),
        at=_text(table, "at"),
        cores=int(_text(table, "cores") or 0) or None,
        gates=gates,
        llm=_text(table, "llm"),
        network=_text(table, "network"),
        memory=_text(table, "memory"),
        is_study=runs and _is_study(table),
    )
