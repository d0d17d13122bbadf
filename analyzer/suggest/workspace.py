"""A copy of the source tree, in which changes are built and run. It can be put back as it was first built."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from scalejudge.analyzer.data.binaries import summaries_in
from scalejudge.analyzer.data.languages import is_fortran, is_source
from scalejudge.analyzer.suggest.edits import BYTES, Candidate, NoRewriteError
from scalejudge.analyzer.suggest.syntax import Node, Unit
from scalejudge.analyzer.support import units
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.phrases import printable
from scalejudge.analyzer.support.processes import Failure, execute, with_wrappers
from scalejudge.instrument.settings import COMMANDS_VARIABLE, FLAGS_VARIABLE

LARGEST_TREE, _LARGEST_SCRIPT, _LARGEST_LOG = 2 << 30, 4 << 20, 16 << 20
_MOST_UNITS, _MOST_USERS = 8, 30  # files that are read for a header's function, and for the uses of a name


class Step(NamedTuple):
    failure: Failure | str | None
    log: Path

    @property
    def output(self) -> str:
        with open(self.log, "rb") as file:
            return file.read(_LARGEST_LOG).decode(errors="replace")

    @property
    def complaint(self) -> str:
        """The errors if it names any, or else its last lines."""
        lines = [printable(line)[:200] for line in self.output.splitlines() if line.strip("- ")]
        errors = [line for line in lines if re.search(r"\berror\b", line, re.I)]
        return "\n".join(errors[:4] or lines[:3] + lines[3:][-3:])


class Compilation(NamedTuple):
    directory: Path
    file: Path
    command: list[str]


class Workspace:
    def __init__(self, original: Path, scratch: Path, logs: Path, seconds: float) -> None:
        self.original, self.scratch, self.logs, self.seconds = original, scratch, logs, seconds
        self.tree, self._built = scratch / "tree", scratch / "built"
        self._compilations: list[Compilation] = []
        self._units: dict[Path, Unit] = {}
        names = {
            str(original),
            *[os.environ["PWD"]] * (Path(os.environ.get("PWD", "/")).resolve() == original),
        }
        self._path = re.compile(rf"(?<![\w.-])({'|'.join(map(re.escape, names))})(?![\w.-])")
        self._left_out: list[Path] = []
        self._began = 0  # the last build, by the file system's clock

    def moved(self, text: str) -> str:
        """With the copy's path for the tree's, except in the paths of what was not copied."""

        def replace(found: re.Match[str]) -> str:
            rest = str(self.original) + found.string[found.end() :]
            is_kept = any(re.match(rf"{re.escape(str(each))}(?![\w.-])", rest) for each in self._left_out)
            return found[0] if is_kept else str(self.tree)

        return self._path.sub(replace, text)

    def _walk(self, left_out: Sequence[Path]) -> Iterator[Path]:
        for folder, folders, files in os.walk(self.original):
            here = Path(folder)
            skipped = [
                name
                for name in folders
                if name == ".git" or here / name in left_out or (here / name / "pyvenv.cfg").exists()
            ]
            self._left_out += [here / name for name in skipped]
            folders[:] = [name for name in folders if name not in skipped]
            yield from (here / name for name in (*folders, *files))

    def copy(self, left_out: Sequence[Path]) -> None:
        paths, size = [], 0
        for path in self._walk(left_out):
            paths.append(path)
            if (size := size + path.lstat().st_size) > LARGEST_TREE:
                raise InputError(
                    f"{self.original}: holds more than {units.size(LARGEST_TREE)}, and is copied for each"
                    " trial; start from the folder of the source alone"
                )
        self.tree.mkdir()
        for path in paths:
            copy = self.tree / path.relative_to(self.original)
            if path.is_symlink():
                target = path.resolve()
                copy.symlink_to(self.moved(str(target)) if target.is_relative_to(self.original) else target)
            elif path.is_dir():
                copy.mkdir()
            elif path.is_file():
                self._copy_file(path, copy)

    def _copy_file(self, path: Path, copy: Path) -> None:
        """A configured build names the tree by its path, and would compile and write there."""
        shutil.copy2(path, copy)
        copy.chmod(copy.stat().st_mode | 0o200)
        if not is_source(path) and path.stat().st_size < _LARGEST_SCRIPT:
            data = path.read_bytes()
            if b"\0" not in data and (moved := os.fsencode(self.moved(os.fsdecode(data)))) != data:
                copy.write_bytes(moved)
                shutil.copystat(path, copy)

    def shell(self, command: str, log: str, variables: Mapping[str, str]) -> Step:
        path, words = self.logs / f"{log}.log", ["sh", "-ec", self.moved(command)]
        own = {**with_wrappers(), "PWD": str(self.tree), "SCALEJUDGE_DIR": str(self.scratch / "checks")}
        return Step(execute(words, {**own, **variables}, path, self.seconds, self.tree), path)

    def build(self, command: str, log: str, flags: str = "", is_first: bool = False) -> Step:
        listed = self.scratch / "commands.jsonl"
        listed.write_bytes(b"")
        self._began = listed.stat().st_mtime_ns
        if is_first or flags:
            self._outdate()
        added = f"{os.environ.get(FLAGS_VARIABLE, '')} {flags}"
        step = self.shell(command, log, {COMMANDS_VARIABLE: str(listed), FLAGS_VARIABLE: added})
        if is_first and not step.failure:
            self._compilations = [
                Compilation(Path(directory), Path(directory, file).resolve(), words)
                for directory, file, words in map(json.loads, listed.read_text().splitlines())
            ]
            if not any(each.file.is_relative_to(self.tree) for each in self._compilations):
                raise InputError(
                    f"--build compiled no file of {self.original} with scalejudge's wrappers; start from the"
                    " folder that holds the source"
                )
            shutil.copytree(self.tree, self._built, symlinks=True)
        return step

    def as_built(self, command: tuple[str, ...]) -> tuple[str, ...]:
        """With the program that the build has just made, wherever the one that was measured lay."""

        def is_measured(path: Path) -> bool:
            return os.path.isfile(path) and os.access(path, os.X_OK) and bool(summaries_in(path))

        for at, word in enumerate(command):
            path = self.tree / word
            is_missing = at == 0 and os.sep in word and not path.exists()
            if is_missing or (is_measured(path) and path.stat().st_mtime_ns < self._began):
                made = [
                    each
                    for each in self.tree.rglob("*")
                    if each.lstat().st_mtime_ns >= self._began and is_measured(each)
                ]
                made = [each for each in made if each.name == path.name] or made
                if len(made) != 1:
                    raise InputError(f"--build does not make {word}, which the runs start")
                return (*command[:at], str(made[0]), *command[at + 1 :])
        return command

    def reset(self) -> None:
        shutil.rmtree(self.tree)
        shutil.copytree(self._built, self.tree, symlinks=True)

    def apply(self, candidate: Candidate) -> None:
        for file, (_, after) in candidate.changes.items():
            file.write_bytes(after.encode(BYTES))
        if self.needs_full_build(candidate):
            self._outdate()

    def needs_full_build(self, candidate: Candidate) -> bool:
        """Many makefiles do not know which objects a header goes into."""
        return not candidate.changes.keys() <= {each.file for each in self._compilations}

    def _outdate(self) -> None:
        for path in self.tree.rglob("*"):
            if is_source(path) and not path.is_symlink():
                os.utime(path)

    def located(self, name: str) -> Path:
        """A report names a file as its compiler did."""
        near = [
            each.directory for each in self._compilations if each.file == (each.directory / name).resolve()
        ]
        folders = dict.fromkeys([*near, *(each.directory for each in self._compilations)])
        file = next((path for folder in folders if (path := (folder / name).resolve()).is_file()), None)
        if file is None or not file.is_relative_to(self.tree):
            raise NoRewriteError(f"{name} lies outside the source tree")
        if not (self.original / file.relative_to(self.tree)).is_file():
            raise NoRewriteError(f"{file.relative_to(self.tree)} is made by the build")
        return file

    def _naming(self, name: str) -> list[Compilation]:
        word = re.compile(rb"\b%b\b" % re.escape(os.fsencode(name)))
        return [each for each in self._readable() if word.search(each.file.read_bytes())]

    def _readable(self) -> list[Compilation]:
        distinct = {each.file: each for each in self._compilations}
        return [each for file, each in distinct.items() if file.is_file() and not is_fortran(file)]

    def _unit(self, compilation: Compilation) -> Unit:
        if compilation.file not in self._units:
            self._units[compilation.file] = Unit(compilation.command, compilation.directory, self.tree)
        return self._units[compilation.file]

    def units_naming(self, name: str) -> list[Unit]:
        if len(found := self._naming(name)) > _MOST_USERS:
            raise NoRewriteError(f"`{name}` would change too, and {len(found)} files name it")
        return list(map(self._unit, found))

    def function_at(self, file: Path, line: int) -> Node:
        own = [each for each in self._compilations if each.file == file]
        for each in own[:1] or (self._naming(file.name) + self._readable())[:_MOST_UNITS]:
            if function := self._unit(each).function_at(file, line):
                return function
        raise NoRewriteError(f"Clang finds no function at {file.name}:{line}")
