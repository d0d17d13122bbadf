"""A copy of the source tree, in which changes are built and run. It can be put back as it was first built."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from scalejudge.analyzer.data.binaries import summaries_in
from scalejudge.analyzer.data.languages import is_fortran, is_source
from scalejudge.analyzer.suggest import sandbox
from scalejudge.analyzer.suggest.copying import Copy
from scalejudge.analyzer.suggest.edits import BYTES, CandidatePatch, NoRewriteError, source_of
from scalejudge.analyzer.suggest.syntax import AstNode, Unit
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.phrases import printable
from scalejudge.analyzer.support.processes import PLAIN, Failure, Surroundings, execute, with_wrappers
from scalejudge.instrument.cache import copy_libraries
from scalejudge.instrument.settings import COMMANDS_VARIABLE, FLAGS_VARIABLE, ROOT_VARIABLE

_LARGEST_LOG = 16 << 20
_BUILD_FILES = ("CMakeCache.txt", "config.status", "build.ninja")
_DESTINATION = re.compile(r"(?:(?:^|[\s;&(])(?:-o|-C|-B|--build|cd)\s+|>\s*)([^\s;&|)>]+)")
_MOST_UNITS, _MOST_USERS = 8, 30  # files that are read for a header's function, and for the uses of a name


class StepResult(NamedTuple):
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


@contextmanager
def with_variables(variables: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


class Workspace:
    """Builds and checks run in the copy of `start` if that is in the source or is a build folder.

    Otherwise they run at the source's root.
    """

    def __init__(
        self, source: Path, start: Path, left_out: Sequence[Path], scratch: Path, logs: Path, seconds: float
    ) -> None:
        self.original, self.logs, self.seconds = source, logs, seconds
        self.open = scratch / "open"  # all that a trial may write
        self._built = scratch / "built"
        self.copy = Copy([source, start], left_out, self.open / "copy")
        self.tree, self.running_in = self.copy.of(source), self.copy.of(start)
        is_configured = any((start / name).is_file() for name in _BUILD_FILES)
        self.building_in = self.running_in if is_configured or start.is_relative_to(source) else self.tree
        self.surroundings = PLAIN
        self._compilations: list[Compilation] = []
        self._units: dict[Path, Unit] = {}
        self._began = 0  # the last build, by the file system's clock

    def moved(self, text: str) -> str:
        return self.copy.moved(text)

    def refuse_ways_out(self, commands: Sequence[str], reason: str) -> None:
        """Where no sandbox would stop a write. The wrappers refuse their own outputs outside the copy."""
        ways = [f"the link {link} leads" for link in self.copy.links_outside]
        for found in (found for command in commands for found in _DESTINATION.finditer(self.moved(command))):
            path = os.path.realpath(self.building_in / os.path.expanduser(found[1].strip("'\"")))
            if not Path(path).is_relative_to(self.open) and not path.startswith("/dev/"):
                ways.append(f"`{found[0].strip()}` leads")
        if ways:
            raise InputError(
                f"{ways[0]} outside the copy, so a trial could overwrite your files; and {reason}"
            )

    def shell(self, command: str, log: str, variables: Mapping[str, str]) -> StepResult:
        path, words = self.logs / f"{log}.log", ["sh", "-ec", self.moved(command)]
        own = {**with_wrappers(), "PWD": str(self.building_in), "SCALEJUDGE_DIR": str(self.open / "checks")}
        return StepResult(
            execute(words, own | dict(variables), path, self.seconds, self.building_in, self.surroundings),
            path,
        )

    @contextmanager
    def confined(self, is_offline: bool) -> Iterator[None]:
        """All that is started in the block is in a sandbox, where there is one."""
        if sandbox.why_unavailable():
            with with_variables({ROOT_VARIABLE: str(self.open)}):
                yield
            return
        (temporary := self.open / "tmp").mkdir()
        copy_libraries(self.open / "cache")
        # A launcher's own files must have one path on both sides, and a short one.
        with tempfile.TemporaryDirectory(prefix="scalejudge-") as shared:
            words = sandbox.confinement([self.open, Path(shared)], self.copy.roots, temporary, is_offline)
            self.surroundings, usual = Surroundings(confinement=words), tempfile.tempdir
            tempfile.tempdir = shared
            own = {"TMPDIR": shared, "SCALEJUDGE_CACHE": str(self.open / "cache"), "CCACHE_DISABLE": "1"}
            try:
                with with_variables(own):
                    yield
            finally:
                tempfile.tempdir = usual

    def build(self, command: str, log: str, flags: str = "", is_first: bool = False) -> StepResult:
        listed = self.open / "commands.jsonl"
        listed.unlink(missing_ok=True)  # which a trial may have made a link
        listed.touch()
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
                    f"--build compiled no file of {self.original} with scalejudge's wrappers; name the"
                    " folder that holds the source with --source"
                )
            shutil.copytree(self.copy.folder, self._built, symlinks=True)
        return step

    def as_built(self, command: tuple[str, ...]) -> tuple[str, ...]:
        """With the program that the build has just made, wherever the one that was measured lay."""

        def is_measured(path: Path) -> bool:
            return os.path.isfile(path) and os.access(path, os.X_OK) and bool(summaries_in(path))

        for at, word in enumerate(command):
            path = self.running_in / word
            is_missing = at == 0 and os.sep in word and not path.exists()
            if is_missing or (is_measured(path) and path.stat().st_mtime_ns < self._began):
                made = [
                    each
                    for each in self.copy.folder.rglob("*")
                    if each.lstat().st_mtime_ns >= self._began and is_measured(each)
                ]
                made = [each for each in made if each.name == path.name] or made
                if len(made) != 1:
                    raise InputError(f"--build does not make {word}, which the runs start")
                return (*command[:at], str(made[0]), *command[at + 1 :])
        return command

    def reset(self) -> None:
        shutil.rmtree(self.copy.folder)
        shutil.copytree(self._built, self.copy.folder, symlinks=True)

    def apply(self, candidate: CandidatePatch) -> None:
        for file, (_, after) in candidate.changes.items():
            file.write_bytes(after.encode(BYTES))
        if self.needs_full_build(candidate):
            self._outdate()

    def needs_full_build(self, candidate: CandidatePatch) -> bool:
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
            raise NoRewriteError(f"{name} lies outside {self.original}; name another folder with --source")
        if not (self.original / file.relative_to(self.tree)).is_file():
            raise NoRewriteError(f"{file.relative_to(self.tree)} is made by the build")
        return file

    def mentioning(self, name: str) -> dict[Path, str]:
        """Any source may be in the program, also one that the wrappers did not compile."""
        word = re.compile(rf"\b{re.escape(name)}\b")
        # Fortran's names have no case.
        return {
            file: text
            for file, text in self._sources.items()
            if word.search(text.lower() if is_fortran(file) else text) or word.search(text)
        }

    @cached_property
    def _sources(self) -> dict[Path, str]:
        return {
            path: source_of(path)
            for path in sorted(self.tree.rglob("*"))
            if is_source(path) and path.is_file() and not path.is_symlink()
        }

    @property
    def fortran_files(self) -> list[Path]:
        return list(
            dict.fromkeys(
                each.file for each in self._compilations if is_fortran(each.file) and each.file.is_file()
            )
        )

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

    def function_at(self, file: Path, line: int) -> AstNode:
        own = [each for each in self._compilations if each.file == file]
        for each in own[:1] or (self._naming(file.name) + self._readable())[:_MOST_UNITS]:
            if function := self._unit(each).function_at(file, line):
                return function
        raise NoRewriteError(f"Clang finds no function at {file.name}:{line}")
