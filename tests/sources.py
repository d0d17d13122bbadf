"""Source files for the tests of the rewrites."""

from pathlib import Path

from scalejudge.analyzer.data.limits import Obligation
from scalejudge.analyzer.suggest.syntax import Unit
from scalejudge.instrument.toolchain import compiler_command, find_mpi

PROGRAMS = Path(__file__).parent / "suggest" / "programs"


def placed(folder, name, mark, text=None):
    text = text or (PROGRAMS / name.replace("roots.cpp", "roots.c")).read_text()
    (folder / name).write_text(text)
    return folder / name, text[: text.index(mark)].count("\n") + 1


def unit_of(path):
    language = "c" if path.suffix == ".c" else "c++"
    command = [*compiler_command(language), *find_mpi(language).compile_flags, str(path)]
    return Unit(command, path.parent, path.parent)


def function_at(path, line):
    return unit_of(path).function_at(path, line)


def bound(line, expr, limit):
    return Obligation("array-bound", (), "", line, "", expr, limit=limit)


def nowhere(name):
    """The other files that use a name, in a program of one file."""
    return {}
