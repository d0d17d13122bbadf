"""Turns what the analysis knows of a quantity into a question."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from textwrap import dedent

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.regions import KnownSize, Quantity
from scalejudge.analyzer.expectation.analysis import Analysis
from scalejudge.analyzer.expectation.summarising.quantities import short_name
from scalejudge.analyzer.growth.terms import Term, terms_in
from scalejudge.analyzer.judge import orders
from scalejudge.analyzer.judge.choices import OfferedOrder, choices_for, known_sizes, share_of
from scalejudge.analyzer.judge.counted_share import counted_share
from scalejudge.analyzer.judge.excerpts import FileLine, code_of, variables_in
from scalejudge.analyzer.judge.open_loops import OpenLoop, OpenLoops
from scalejudge.analyzer.judge.orders import BadFormulaError
from scalejudge.analyzer.judge.provenance import Found, Provenance
from scalejudge.analyzer.judge.question import Question, Quoted
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.settings import setting
from scalejudge.passes.summary import Function

# What a prompt shows at most. On a processor, each line costs the model a second.
_MOST_FOUND, _MOST_MACROS, _MOST_VALUES, _BODY_LINES, _MOST_CALLERS, _MOST_CALLS = 5, 2, 3, 2, 3, 3


def _name_of(function: Function | None) -> str:
    name = short_name(function.name) if function else ""
    return "" if name.startswith(("_Z", "_Q")) else name


class Describer:
    def __init__(self, analysis: Analysis, found: OpenLoops, experiment: Experiment | None) -> None:
        self._analysis, self._paths, self._experiment = analysis, found.paths, experiment
        self._excerpts, self.sources = found.excerpts, found.excerpts.sources
        self._known = known_sizes(analysis.expectation, self._name_in_source)
        ran = {keys[-1] for keys in self._paths.found}
        self._provenance = Provenance(analysis.dependence, self._excerpts, self._value, ran)

    def question(self, subject: OpenLoop) -> Question:
        """Without a source if the file cannot be quoted."""
        excerpts = self._excerpts
        loop = subject.line if subject.factors[0].number is None else excerpts.loop(subject.line)
        nest = self._nest(subject, loop) if excerpts.text(loop) else []
        shown, elsewhere = set(nest), list[Quoted]()
        for what, lines, hops, abridged in islice(self._found(subject, shown), _MOST_FOUND) if nest else ():
            new = self._quoted(lines, 1 + hops, what)
            elsewhere += [each._replace(text=abridged) for each in new[-1:]] if abridged else new
        macros = list(islice(excerpts.macros([loop, *sorted(shown - set(nest))]), _MOST_MACROS))
        return Question(
            self._asked_about(subject, loop),
            self._parameters,
            tuple(self._quoted(nest, 0, "the loop")),
            (*(Quoted(text, 2, place="macros:") for text in macros), *elsewhere),
            self._division,
            self._values([loop, *sorted(shown)]),
            self._choices,
            tuple(self._structure(subject)),
        )

    def source_of(self, loop: OpenLoop) -> frozenset[int]:
        """Equal for two loops unless callers hand them different data."""
        return frozenset(
            call
            for factor in loop.factors
            for call in self._provenance.callers(factor, loop.keys, _MOST_FOUND)
        )

    def _asked_about(self, subject: OpenLoop, loop: FileLine) -> str:
        headers, statement = self._excerpts.headers(loop), self._excerpts.statement(loop).strip(" {")
        if subject.call is not None:
            return f"the longest {subject.call.name}"
        if subject.header is not None:
            return headers[min(subject.header, len(headers) - 1)]
        is_in_a_call = all(factor.number is None for factor in subject.factors)
        return statement.rpartition(headers[-1])[2].strip(" {}") or statement if is_in_a_call else statement

    def _name_in_source(self, size: Quantity | KnownSize) -> str | None:
        """None for a name that we made up, and for an object that stands in for one of its fields."""
        name = re.sub(r"(?<=[a-z])_\d+$", "", size.name).removesuffix(".size").rpartition(".")[2]
        text = self._excerpts.statement(FileLine(self.sources.readable_as(size.file) or "", size.line))
        if ".size" in size.name:
            return f"{name}.size()" if re.search(rf"\b{re.escape(name)}\b", text) else None
        is_number = re.search(rf"(?<![\w*&])(?<![*&] ){re.escape(name)}\b(?!\.|->)", code_of(text))
        return name if is_number and len(name) > 1 and name.isidentifier() else None

    def _nest(self, subject: OpenLoop, loop: FileLine) -> list[FileLine]:
        """With the loops around it as the summary has them, and the test that it stands under."""
        excerpts, path = self._excerpts, subject.path
        outer = [path.factors[at] for at in path.nest(subject.factors[0].outer)[-2:]]
        lines = [excerpts.loop(FileLine(each.sizes.function.file, each.line)) for each in outer]
        lines += [FileLine(loop.file, each.line) for each in subject.factors[1:_MOST_CALLS] if subject.call]
        lines += [*excerpts.guard(loop), *excerpts.comment_above(loop), loop]
        return sorted({*lines, *excerpts.body(loop)[:_BODY_LINES], *excerpts.exits(loop)})

    def _found(self, subject: OpenLoop, shown: set[FileLine]) -> Iterator[Found]:
        """Only what is new. `shown` gains it."""
        for factor in subject.factors:
            for found in self._provenance.trace(factor, subject.keys):
                if found.lines[-1] not in shown:
                    yield found._replace(lines=[line for line in found.lines if line not in shown])
                    shown.update(found.lines)

    def _structure(self, subject: OpenLoop) -> Iterator[str]:
        regions = self._analysis.program.regions_by_key
        functions = (regions[key].function for key in subject.keys if key in regions)
        yield f"call path: {' > '.join(list(filter(None, map(_name_of, functions)))[-_MOST_CALLERS:])}"
        path, inside, beside = subject.path, list[str](), list[str]()
        for leaf in (each for each in self._paths.leaves.get(path.region.id, ()) if each.kind == "mpi"):
            is_inside = any({*subject.positions} & {*path.nest(site)} for site in path.sites_of(leaf))
            (inside if is_inside else beside).append(leaf.name)
        if inside or beside:
            yield (
                f"MPI calls {'in' if inside else 'near'} the loop:"
                f" {', '.join((inside or beside)[:_MOST_CALLS])}"
            )

    def _quoted(self, lines: list[FileLine], rank: int, what: str) -> list[Quoted]:
        texts = dedent("\n".join(map(self._excerpts.statement, lines))).split("\n")
        name = _name_of(self.sources.function_at(*lines[-1])) if lines else ""
        return [Quoted(text, rank, place=f"{what}{name and ' in '}{name}:") for text in texts if text.strip()]

    @cached_property
    def _parameters(self) -> tuple[tuple[str, str], ...]:
        names = sorted(self._analysis.request.parameters)
        return tuple((name, "ranks" if name == RANKS else "input") for name in names)

    @cached_property
    def _share(self) -> Term | None:
        if not (stated := setting("llm_share")):
            return share_of(
                self._known,
                self._analysis.request.parameters,
                counted_share(self._experiment) if self._experiment else None,
            )
        try:
            terms = terms_in(orders.read(stated, self._analysis.request.parameters)) or ()
        except BadFormulaError as error:
            raise InputError(f"the setting llm_share {error}; write one such as n**3/p") from None
        return share_of(self._known._replace(names={term: [] for term in terms}), ())

    @cached_property
    def _choices(self) -> tuple[OfferedOrder, ...]:
        return choices_for(self._known, [name for name, _ in self._parameters], self._share)

    @property
    def _division(self) -> str:
        if self._share is None:
            return ""
        whole = " of a fixed whole" if self._share.power_of(RANKS) < 0 else ", whatever the number of ranks"
        return f"a rank holds {self._share} items{whole}"

    def _value(self, scope: Function | None, name: str, is_field: bool) -> str | None:
        return self._analysis.readings.growth(scope.name if scope else "", name, is_field)

    def _values(self, lines: list[FileLine]) -> tuple[str, ...]:
        found = (
            (name, self._value(self.sources.function_at(*line), name, is_field))
            for line in lines
            for name, is_field in variables_in(self._excerpts.text(line))
        )
        known = dict.fromkeys(f"{name} = {value}" for name, value in found if value and value != name)
        return tuple(islice(known, _MOST_VALUES))
