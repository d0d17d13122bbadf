"""Goes through the limits, findings and hot loops: exact rewrites first, then the model's."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.languages import is_fortran
from scalejudge.analyzer.suggest import arrays, collectives, fortran, fortran_rewrites, threads, widening
from scalejudge.analyzer.suggest.edits import CandidatePatch, Edit, NoRewriteError
from scalejudge.analyzer.suggest.observation import HOT_LOOP, Observation, key
from scalejudge.analyzer.suggest.rewriting import Complaint, Rewriter, candidate_of
from scalejudge.analyzer.suggest.trial import Passed, PatchTrials, RejectedError
from scalejudge.analyzer.support.files import write_atomically
from scalejudge.analyzer.support.phrases import one_line, point, short

_OVERFLOW, _MOST_WIDENINGS = "integer-overflow", 6


@dataclass
class SearchResult:
    target: Finding
    tried: list[str] = field(default_factory=list)  # each with why it failed
    patch: Path | None = None
    description: list[str] = field(default_factory=list)


@dataclass
class PatchSearch:
    trials: PatchTrials
    before: Observation
    folder: Path
    rewriter: Rewriter | None
    tries: int  # of the model, for each target
    tell: Callable[[str], None]

    def __post_init__(self) -> None:
        self._workspace, self._count = self.trials.workspace, 0
        self._kept: list[tuple[SearchResult, CandidatePatch, Passed]] = []

    def run(self, with_threads: bool) -> Iterator[SearchResult]:
        unique = {(key(each), each.site.file, each.site.line): each for each in self.before.targets}
        for target in unique.values():
            yield self._by_earlier_patch(target) or self._mend([target])
        for nest in self.before.hot_loops() if with_threads else ():
            yield self._mend(nest)

    def _by_earlier_patch(self, target: Finding) -> SearchResult | None:
        for outcome, _, passed in self._kept:
            if not passed.after.counts[key(target)]:
                return SearchResult(target, patch=outcome.patch)
        return None

    def _mend(self, targets: Sequence[Finding]) -> SearchResult:
        outcome = SearchResult(targets[0])
        for target in targets:
            outcome.target = target
            where = f"line {target.site.line}: " if len(targets) > 1 else ""
            try:
                if target.rule == _OVERFLOW:
                    self._widen(outcome)
                else:
                    self._attempt(outcome, self._exact(target), where)
                if outcome.patch:
                    return outcome
            except NoRewriteError as error:
                outcome.tried.append(f"{where}no exact rewrite, since {error}")
        outcome.target = targets[0]
        try:
            self._ask(outcome)
        except NoRewriteError as error:
            outcome.tried.append(f"no rewrite by the model, since {error}")
        return outcome

    def _widen(self, outcome: SearchResult) -> None:
        """One overflow hides those after it, so each that a trial brings to light joins the rewrite."""
        places = [(self._workspace.located(outcome.target.site.file), outcome.target.site.line)]
        for _ in range(_MOST_WIDENINGS):
            if is_fortran(path := places[0][0]):
                candidate = fortran_rewrites.widened(
                    fortran.File(path),
                    [at for file, at in places if file == path],
                    self._workspace.mentioning,
                )
            else:
                functions = [(self._workspace.function_at(*place), place[1]) for place in places]
                candidate = widening.widened(
                    functions, self._workspace.units_naming, self._workspace.mentioning
                )
            rejection = self._attempt(outcome, candidate)
            left = [
                (self._workspace.located(each.site.file), each.site.line)
                for each in (rejection.left if rejection else ())
                if each.rule == _OVERFLOW
            ]
            if not (
                new := sorted({(file, candidate.line_before(file, at)) for file, at in left} - set(places))
            ):
                return
            places += new

    def _exact(self, target: Finding) -> CandidatePatch:
        path, kind = self._workspace.located(target.site.file), target.rule
        if target.severity == "breaks" and kind not in ("array-bound", "peers"):
            raise NoRewriteError("there is none for this kind of limit")
        if is_fortran(path):
            file, procedure = self._procedure(path, target)
            if kind == HOT_LOOP:
                raise NoRewriteError("Flang has no race detector")
            if kind == "array-bound" and target.breach:
                return fortran_rewrites.sized(file, procedure, target.breach.obligation)
            others = [fortran.File(each) for each in self._workspace.fortran_files if each != path]
            return fortran_rewrites.collected(file, procedure, others)
        function = self._workspace.function_at(path, target.site.line)
        if kind == "array-bound" and target.breach:
            return arrays.sized(function, target.breach.obligation, self._workspace.mentioning)
        if kind == HOT_LOOP:
            return threads.threaded(function, target.site.line)
        return collectives.collected(function, self._workspace.units_naming)

    def _procedure(self, path: Path, target: Finding) -> tuple[fortran.File, fortran.Procedure]:
        file = fortran.File(path)
        if (procedure := file.procedure_at(target.site.line)) is None:
            raise NoRewriteError(f"no procedure was found at {path.name}:{target.site.line}")
        return file, procedure

    def _place(self, target: Finding) -> Edit:
        path = self._workspace.located(target.site.file)
        if not is_fortran(path):
            function = self._workspace.function_at(path, target.site.line)
            return function.replaced(function.text)
        file, procedure = self._procedure(path, target)
        begin, end = procedure.statements[0].begin, procedure.statements[-1].end
        return Edit(path, begin, end, file.source[begin:end])

    def _ask(self, outcome: SearchResult) -> None:
        if self.rewriter is None:
            return
        target, complaints = outcome.target, list[Complaint]()
        place, growth = self._place(target), self.before.growth_of(target.site.function)
        for _ in range(self.tries):
            answer = self.rewriter.ask(target, place, growth, complaints)
            try:
                if answer and answer in (each.answer for each in complaints):
                    raise NoRewriteError("it repeats an earlier answer")
                if (rejection := self._attempt(outcome, candidate_of(answer, place))) is None:
                    return
                cause = f"{rejection}\n{rejection.complaint}".strip()
            except NoRewriteError as error:
                cause = str(error)
                outcome.tried.append(f"The language model's rewrite: {cause}")
            cause = re.sub(r"[;(] ?see [^)]*", "", cause).replace(f"{self._workspace.tree}/", "")
            complaints.append(Complaint(answer, cause))

    def _attempt(
        self, outcome: SearchResult, candidate: CandidatePatch, where: str = ""
    ) -> RejectedError | None:
        self._count += 1
        self.tell(f"trial {self._count}, for {outcome.target.title}: {candidate.title}")
        try:
            passed = self.trials.attempt(candidate, outcome.target, f"trial-{self._count}")
        except RejectedError as error:
            with suppress(OSError):
                diff = self._workspace.logs / f"trial-{self._count}-rejected.diff"
                diff.write_bytes(candidate.diff(self._workspace.tree))
            outcome.tried.append(f"{where}{candidate.title}: {error}")
            return error
        self._keep(outcome, candidate, passed)
        return None

    def _keep(self, outcome: SearchResult, candidate: CandidatePatch, passed: Passed) -> None:
        target, after = outcome.target, passed.after
        compared = ", ".join(map(str, passed.compared_on))
        gates = (
            f"It builds and passes the check. Its output is as before with {compared} ranks."
            f" {len(after.experiment.runs)} runs show no new finding"
        )
        lines = [
            f"{candidate.title}.",
            f"Before: {target.message} {target.certainty}",
            f"After: on two threads a run is {passed.speedup:.2f} times as fast, and ThreadSanitizer finds no"
            " race. Build with -fopenmp."
            if passed.speedup
            else "After: the finding is gone.",
            f"Growth before: {self.before.growth_of(target.site.function)}",
            f"Growth after: {after.growth_of(target.site.function)}",
            f"{gates} at {point(after.report.at or {})}.",
        ]
        if self._workspace.needs_full_build(candidate):
            lines.append("It changes a header, so build everything anew.")
        if candidate.is_from_model:
            lines.append("A language model wrote this; read it before you apply it.")
        name = re.sub(r"\W+", "-", f"{key(target)[0]} {short(target.site.function)}", flags=re.A).strip("-")[
            :60
        ]
        outcome.patch = self.folder / f"{len(self._kept) + 1:02d}-{name}.patch"
        outcome.description = [one_line(line, 1000) for line in lines]
        head = "".join(f"# {line}\n" for line in [one_line(target.title, 200), *outcome.description])
        write_atomically(outcome.patch, head.encode(errors="replace") + candidate.diff(self._workspace.tree))
        self._kept.append((outcome, candidate, passed))
