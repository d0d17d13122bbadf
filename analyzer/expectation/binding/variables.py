"""Finds the source variable that `[function:]name[.field]` means."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from scalejudge.analyzer.data.program import Definition, Program, Symbol
from scalejudge.analyzer.support.errors import InputError
from scalejudge.passes import fortran
from scalejudge.passes.summary import Field, Variable

Owner = tuple[Definition, int] | Symbol  # a function's variable by position, or a global
_REFERENCE = re.compile(
    r"(?:(?P<function>.*[^:]):(?!:))?(?P<name>[\w:$]+)(?P<path>(?:\.\w+|\[\d+\])*)(?:@(?P<line>\d+))?"
)


class Candidate(NamedTuple):
    owner: Owner
    field: Field
    spelling: str  # how to name this one alone
    where: str


def is_named(definition: Definition, name: str) -> bool:
    """By its qualified name, or by the end of it; template arguments may be left out."""
    full = definition.function.name
    return any(f"::{form}".endswith(f"::{name}") for form in (full, re.sub(r"<.*>", "", full)))


def user_functions(program: Program) -> list[Definition]:
    return [d for d in program.functions.values() if d.function.role in ("region", "helper")]


def _fields(variable: Variable, path: str) -> Iterator[Field]:
    return (field for field in variable.fields if field.path == path)


def in_functions(definitions: Iterable[Definition], name: str, path: str) -> list[Candidate]:
    return [
        Candidate(
            (definition, index),
            field,
            f"{definition.function.name}:{name}{path}@{variable.line}",
            f"{definition.function.file}:{variable.line}",
        )
        for definition in definitions
        for index, variable in enumerate(definition.function.variables)
        if variable.name == name
        for field in _fields(variable, path)
    ]


def among_globals(program: Program, name: str, path: str, source: str | None = None) -> list[Candidate]:
    found = []
    for symbol, (described, module) in program.globals.items():
        variable, file = described.variable, program.modules[module].source
        if variable and f"::{variable.name}".endswith(f"::{name}") and source in (None, file):
            spelling, where = f"{file}:{variable.name}{path}", f"{file}:{variable.line}"
            found += [Candidate(symbol, field, spelling, where) for field in _fields(variable, path)]
    return found


def split_reference(text: str, where: str) -> tuple[str | None, str, str, str | None]:
    found = _REFERENCE.fullmatch(re.sub(r"\s+", "", text).replace("->", ".").replace("%", "."))
    if not found:
        raise InputError(f"{where}: {text!r} is not a source name such as n, opts.nx or setup:size")
    return found["function"], found["name"], found["path"], found["line"]


def find_variables(program: Program, text: str, where: str) -> list[Candidate]:
    """Without a function: in `main`, and failing that among globals. A file's name picks among statics."""
    function, name, path, line = split_reference(text, where)
    if function is None:
        found = in_functions(filter(None, [program.main]), name, path) or among_globals(program, name, path)
    else:
        found = in_functions((d for d in user_functions(program) if is_named(d, function)), name, path)
        found = (
            found
            or among_globals(program, name, path, function)
            or among_globals(program, f"{function}::{name}", path)
        )
    if not found and text != text.lower() and (fortran.MAIN, None) in program.functions:
        return find_variables(program, text.lower(), where)
    return [candidate for candidate in found if line is None or candidate.where.endswith(f":{line}")]


def similar_names(program: Program, text: str, where: str) -> list[str]:
    """Variables and fields of that name elsewhere."""
    _, name, path, _ = split_reference(text, where)
    last = path.rpartition(".")[2] or name
    spellings = [
        f"{'' if definition is program.main else definition.function.name + ':'}{variable.name}{field.path}"
        for definition in sorted(user_functions(program), key=lambda d: d is not program.main)
        for variable in definition.function.variables
        for field in variable.fields
        if (variable.name + field.path).rpartition(".")[2] == last
    ]
    return list(dict.fromkeys(spellings))
