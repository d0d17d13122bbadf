"""Copies the folders that a build and its runs use, so that they lie to each other as the originals do."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from scalejudge.analyzer.data.binaries import summaries_in
from scalejudge.analyzer.data.languages import is_source
from scalejudge.analyzer.data.program import Program
from scalejudge.analyzer.support import units
from scalejudge.analyzer.support.errors import InputError

LARGEST_TREE, _LARGEST_SCRIPT = 2 << 30, 4 << 20
_MOST_LEVELS_UP = 3
_BUILT = (".o", ".a", ".mod")
_UPWARDS = re.compile(r"(?<![./])\.\.(?:/\.\.)*(?![\w.])")
_ENDS_A_NAME = r"(?![\w.-])"


def source_root(program: Program, start: Path, commands: Sequence[str]) -> Path:
    """The nearest folder around `start`, or around `main`, that holds the most of the program's source.

    A folder that one of the commands goes up to comes first, since they need it.
    """
    files = [Path(name).resolve() for module in program.modules for name in module.checksums]
    files = [file for file in set(files) if file.is_file()]
    around = [start, *start.parents[:_MOST_LEVELS_UP]]
    if program.main and not any(file.is_relative_to(start) for file in files):
        around = [start, *Path(program.main.function.file).resolve().parents[:_MOST_LEVELS_UP]]
    above = sorted({(start / up).resolve() for command in commands for up in _UPWARDS.findall(command)})
    allowed = [each for each in (*above, *around) if each == start or not Path.home().is_relative_to(each)]
    return max(allowed, key=lambda folder: sum(file.is_relative_to(folder) for file in files))


def _is_history(folder: Path) -> bool:
    return folder.name in ("objects", "lfs") and ".git" in folder.parts and (folder.parent / "HEAD").is_file()


def _holds_a_build(folder: Path) -> bool:
    for path in folder.rglob("*"):
        if path.suffix in _BUILT or (path.is_file() and os.access(path, os.X_OK) and summaries_in(path)):
            return True
    return False


class Copy:
    def __init__(self, roots: Sequence[Path], left_out: Sequence[Path], destination: Path) -> None:
        self._left_out = list(left_out)
        self.roots = _outermost(roots)
        self.links_outside: list[Path] = []  # through which a trial would reach what was not copied
        self._paths, self._size = list[Path](), 0
        for root in self.roots:  # which grows by the build folders that links lead to
            self._list(root)
        self._base, self.folder = Path(os.path.commonpath(self.roots)), destination
        # A shell, and so a configured build, may know the working directory by a name with links in it.
        spelled = Path(os.environ.get("PWD", "/"))
        self._by_name = {str(root): root for root in self.roots}
        if spelled.resolve() == Path.cwd() and self.holds(Path.cwd()):
            self._by_name[str(spelled)] = Path.cwd()
        names = "|".join(map(re.escape, sorted(self._by_name, key=len, reverse=True)))
        self._path = re.compile(rf"(?<![\w.-])({names}){_ENDS_A_NAME}")

    def holds(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.roots)) and not any(map(path.is_relative_to, self._inner))

    @property
    def _inner(self) -> list[Path]:
        return [each for each in self._left_out if each not in self.roots]

    def of(self, original: Path) -> Path:
        return self.folder / original.relative_to(self._base)

    def moved(self, text: str) -> str:
        """With the copy's paths for the originals', except in the paths of what was not copied."""

        def replace(found: re.Match[str]) -> str:
            root = self._by_name[found[1]]
            path = str(root) + found.string[found.end() : found.end() + 4096]
            is_kept = any(re.match(re.escape(str(each)) + _ENDS_A_NAME, path) for each in self._inner)
            return found[0] if is_kept else str(self.of(root))

        return self._path.sub(replace, text)

    def _list(self, root: Path) -> None:
        for path in self._walk(root):
            self._paths.append(path)
            self._size += path.lstat().st_size
            if self._size > LARGEST_TREE:
                raise InputError(
                    f"{root}: holds more than {units.size(LARGEST_TREE)}, and is copied for each trial;"
                    " name the folder of the source alone with --source"
                )
            if path.is_symlink() and not self.holds(target := Path(os.path.realpath(path))):
                is_apart = not any(map(target.is_relative_to, self._left_out))
                is_apart &= not any(each.is_relative_to(target) for each in self.roots)
                if is_apart and target.is_dir() and _holds_a_build(target):
                    self.roots.append(target)
                else:
                    self.links_outside.append(path)

    def _walk(self, root: Path) -> Iterator[Path]:
        for folder, folders, files in os.walk(root):
            here = Path(folder)
            skipped = [
                name
                for name in folders
                if _is_history(here / name)
                or here / name in self._left_out
                or (here / name / "pyvenv.cfg").exists()
            ]
            self._left_out += [here / name for name in skipped]
            folders[:] = [name for name in folders if name not in skipped]
            yield from (here / name for name in (*folders, *files))

    def make(self) -> None:
        for root in self.roots:
            self.of(root).mkdir(parents=True, exist_ok=True)
        for path in self._paths:
            if path.is_symlink():
                target = Path(os.path.realpath(path))
                self.of(path).symlink_to(self.of(target) if self.holds(target) else target)
            elif path.is_dir():
                self.of(path).mkdir()
            elif path.is_file():
                self._copy_file(path, self.of(path))
        for objects in (each for each in self._left_out if _is_history(each) and each.name == "objects"):
            # Git reads them where they are, so a build can still stamp its version.
            (self.of(objects) / "info").mkdir(parents=True)
            (self.of(objects) / "info/alternates").write_bytes(bytes(objects) + b"\n")

    def _copy_file(self, path: Path, copy: Path) -> None:
        """A configured build names the tree by its path, and would compile and write there."""
        shutil.copy2(path, copy)
        copy.chmod(copy.stat().st_mode | 0o200)
        if not is_source(path) and path.stat().st_size < _LARGEST_SCRIPT:
            data = path.read_bytes()
            if b"\0" not in data and (moved := os.fsencode(self.moved(os.fsdecode(data)))) != data:
                copy.write_bytes(moved)
                shutil.copystat(path, copy)


def _outermost(folders: Iterable[Path]) -> list[Path]:
    distinct = list(dict.fromkeys(folders))
    return [
        each
        for each in distinct
        if not any(each != other and each.is_relative_to(other) for other in distinct)
    ]
