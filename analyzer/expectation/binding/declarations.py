"""What users state where proof stops: in `scalejudge:` comments, and in scalejudge.toml."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from scalejudge.analyzer.data.program import Definition, Program
from scalejudge.analyzer.expectation.binding import variables
from scalejudge.analyzer.expectation.binding.bindings import Watch
from scalejudge.analyzer.expectation.binding.variables import Candidate
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import Poly
from scalejudge.analyzer.expectation.symbolic.asymptotics import NotSupportedError, growth_of
from scalejudge.analyzer.expectation.symbolic.formulas import as_polynomial
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.support import settings
from scalejudge.analyzer.support.errors import InputError
from scalejudge.passes.summary import Comment

TABLES = ("trips", "cost", "values")
CONSTANT = "constant"
_COMMENT = re.compile(r"(?P<kind>trips|cost)\b\s*[=:]?\s*(?P<formula>.+)|(?P<name>[^=]+)=(?P<value>.+)")
# An OpenMP loop is placed at its pragma, and a function at its name, a few lines from where a comment ends.
_NEAR_LINES = 3


class _Statement(NamedTuple):
    kind: str  # one of TABLES
    subject: str
    formula: str
    where: str
    comment: Comment | None = None


class Declarations:
    def __init__(self, program: Program, parameters: Mapping[str, Poly]) -> None:
        self._program, self._parameters = program, parameters
        self._trips: dict[tuple[Definition, int], Poly] = {}
        self.costs: dict[str, Poly] = {}  # by region key
        self.values: list[tuple[Candidate, Watch]] = []
        self.warnings: list[str] = []
        self._where: dict[object, str] = {}  # of each loop, function or variable, its declaration
        self._used: set[str] = set()
        for comment in dict.fromkeys(comment for module in program.modules for comment in module.comments):
            if comment.text.split()[:1] == ["accept"]:  # of a limit
                continue
            try:
                self._add(_from_comment(comment))
            except InputError as error:  # it is compiled in, so refusing it would cost a rebuild
                self.warnings.append(f"{error}; this declaration is ignored")
        for statement in _from_settings():
            self._add(statement)

    def trips(self, definition: Definition, loop: int) -> Poly | None:
        self._used.add(self._where.get((definition, loop), ""))
        return self._trips.get((definition, loop))

    def cost(self, key: str) -> Poly | None:
        self._used.add(self._where.get(key, ""))
        return self.costs.get(key)

    def __bool__(self) -> bool:
        return bool(self._where)

    def unused(self) -> Iterator[str]:
        used = self._used | {self._where[id(watch)] for _, watch in self.values if watch.bound_at}
        for where in dict.fromkeys(self._where.values()):
            if where not in used:
                yield f"{where}: the analysis does not get there from main; this declaration has no effect"

    def _add(self, statement: _Statement) -> None:
        try:
            missing = sorted(formula.names(statement.formula) - self._parameters.keys() - {CONSTANT})
            value = None if missing else as_polynomial(statement.formula, self._parameters)
            if value is not None and not growth_of(value).upper:
                raise InputError(f"{statement.formula.strip()!r} is not positive")
        except InputError as error:
            raise InputError(f"{statement.where}: {error}") from None
        except NotSupportedError:
            raise InputError(
                f"{statement.where}: {statement.formula.strip()!r} is not a sum of powers and logarithms"
            ) from None
        if value is None:
            problem = f"{missing[0]} is not a parameter here (those are {', '.join(self._parameters)})"
        else:
            # A declaration states growth, so it must not decide a comparison with a particular number.
            value = value * algebra.symbol(algebra.CONSTANT, "declared").poly
            add = {"trips": self._add_trips, "cost": self._add_cost, "values": self._add_value}[
                statement.kind
            ]
            problem = add(statement, value)
        if problem:
            self.warnings.append(f"{statement.where}: {problem}; this declaration is ignored")

    def _add_trips(self, statement: _Statement, value: Poly) -> str:
        file, _, number = statement.subject.rpartition(":")
        if not number.strip().isdigit():
            raise InputError(f'{statement.where}: name a loop by its file and line, such as "cg.c:41"')
        line, file = int(number), file.strip().replace("\\", "/").removeprefix("./")
        found = [
            (line - loop.line, definition, index)
            for definition in self._program.functions.values()
            if f"/{definition.function.file}".endswith(f"/{file}")
            for index, loop in enumerate(definition.function.loops)
            if 0 <= line - loop.line <= (_NEAR_LINES if definition.function.role == "part" else 0)
        ]
        nearest = min((distance for distance, _, _ in found), default=None)
        # Of several loops on one line, the last; in every instance of a template.
        for definition, index in {d: index for distance, d, index in found if distance == nearest}.items():
            self._trips[definition, index] = value
            self._where[definition, index] = statement.where
        return "" if found else f"no loop starts at {os.path.basename(file)}:{line}"

    def _functions_at(self, comment: Comment) -> list[Definition]:
        """Those that start just below a comment, or else the one that holds it."""
        in_file = [d for d in variables.user_functions(self._program) if d.function.file == comment.file]
        lines = {definition.function.line for definition in in_file}
        below = [line for line in lines if 0 <= line - comment.line <= 1]
        chosen = min(below) if below else max((line for line in lines if line < comment.line), default=None)
        return [definition for definition in in_file if definition.function.line == chosen]

    def _add_cost(self, statement: _Statement, value: Poly) -> str:
        if statement.comment:
            found = self._functions_at(statement.comment)
        else:
            found = [
                d for d in variables.user_functions(self._program) if variables.is_named(d, statement.subject)
            ]
        regions = [definition for definition in found if definition.function.role == "region"]
        self.costs.update((definition.function.key, value) for definition in regions)
        self._where.update((definition.function.key, statement.where) for definition in regions)
        return "" if regions else "it names no function that holds a loop or an MPI call"

    def _add_value(self, statement: _Statement, value: Poly) -> str:
        function, name, path, _ = variables.split_reference(statement.subject, statement.where)
        if statement.comment and function is None:
            found = variables.in_functions(
                self._with_parts(self._functions_at(statement.comment)), name, path
            )
            here = [
                candidate for candidate in found if candidate.where.endswith(f":{statement.comment.line}")
            ]
            found = here or found or variables.among_globals(self._program, name, path)
        else:
            found = variables.find_variables(self._program, statement.subject, statement.where)
            if function is not None:
                named = [
                    d for d in variables.user_functions(self._program) if variables.is_named(d, function)
                ]
                found = found or variables.in_functions(self._with_parts(named), name, path)
        for candidate in found:
            self.values.append((candidate, watch := Watch(value, is_declared=True)))
            self._where[id(watch)] = statement.where
        return "" if found else f"no variable is called {statement.subject.strip()}"

    def _with_parts(self, definitions: list[Definition]) -> list[Definition]:
        keys = {definition.function.key for definition in definitions}
        return [
            definition for definition in self._program.functions.values() if definition.function.key in keys
        ]


def _from_comment(comment: Comment) -> _Statement:
    where = f"{comment.file}:{comment.line}"
    found = _COMMENT.fullmatch(comment.text)
    if not found:
        raise InputError(
            f"{where}: {comment.text!r} is not `trips FORMULA`, `cost FORMULA` or `NAME = FORMULA`"
        )
    if found["kind"]:
        return _Statement(found["kind"], where, found["formula"], where, comment)
    return _Statement("values", found["name"], found["value"], where, comment)


def _from_settings() -> Iterator[_Statement]:
    for kind in TABLES:
        path, table = settings.table(kind)
        for subject, text in settings.flatten(table):
            where = f"{path}: [{kind}] {subject}"
            if isinstance(text, bool) or not isinstance(text, str | int | float):
                raise InputError(f'{where}: give a formula in quotes, such as "n/p"')
            yield _Statement(kind, subject, str(text), where)
