"""What the code and any earlier runs tell of the parameters: which matter, which meet, which is linear."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Indices, Mask
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.metrics import COUNTS, is_count, rank_parameter
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import UNIT, PmnfFactor, without_shapes
from scalejudge.analyzer.data.region_report import RegionReport
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.growth.terms import Term, terms_in
from scalejudge.analyzer.modeling import ExperimentDesign, summarise

Group = frozenset[str]
_SAME_TIME = 1.5  # small runs differ by this factor for no reason


@dataclass(frozen=True)
class ParameterStructure:
    unread: frozenset[str]  # the code shows that these change no count
    idle: frozenset[str]  # these changed neither counts nor time in the runs so far
    groups: frozenset[Group]  # parameters that share a term, or may
    linear: str | None  # repeats the same work, as a number of iterations does
    unknown: tuple[str, ...]  # regions whose terms are not known, so that their parameters may all meet


def _formulas(entry: RegionReport) -> list[str]:
    expected = entry.expected
    return [text for text in (expected.expr, expected.calls, expected.bytes) if text] if expected else []


def _terms(entry: RegionReport) -> list[Term]:
    return [term for text in _formulas(entry) for term in terms_in(text) or ()]


def _counts(entry: RegionReport) -> list[Model]:
    return [model for name, model in entry.models.items() if name in COUNTS]


def _groups_of(model: Model) -> Iterator[Group]:
    for term in model.varying_terms:
        yield frozenset(name for name, factor in zip(model.parameters, term, strict=True) if factor != UNIT)


def _is_steady(times: Array, sweeps: list[Indices]) -> bool:
    ratios = [times[sweep[-1]] / times[sweep[0]] for sweep in sweeps if times[sweep].all()]
    return bool(ratios) and bool(1 / _SAME_TIME < np.median(ratios) < _SAME_TIME)


class _Measured:
    """Which parameters were seen to change which region's counts."""

    def __init__(self, experiment: Experiment) -> None:
        self.design = design = ExperimentDesign(experiment.parameters, experiment.points())
        self.row = {region.id: row for row, region in enumerate(experiment.regions)}
        counts = [
            summarise(design, np.nan_to_num(metric.maximum)).mean
            for name, metric in experiment.metrics.items()
            if is_count(name)
        ]
        has_blocks = any(name in experiment.metrics for name in ("blocks", "basic_blocks"))
        times = summarise(design, np.array([[run.wall_time or np.nan for run in experiment.runs]])).mean
        self.changes: dict[str, Mask] = {}  # by region; only for parameters that were varied on their own
        self.idle: set[str] = set()
        for axis in design.axes if has_blocks and not design.coupled else ():
            sweeps = [sweep[sweep >= 0] for sweep in design.sweeps(axis.index) if (sweep >= 0).sum() > 1]
            if not sweeps:
                continue
            changed = [np.ptp(values[:, sweep], axis=1) > 0 for values in counts for sweep in sweeps]
            self.changes[axis.name] = np.asarray(np.any(changed, axis=0))
            if _is_steady(times[0], sweeps) and not self.changes[axis.name].any() and not axis.is_ranks:
                self.idle.add(axis.name)

    def affecting(self, region: str) -> Group:
        if (row := self.row.get(region)) is None:
            return frozenset(self.design.parameters)
        return frozenset(
            name for name in self.design.parameters if name not in self.changes or self.changes[name][row]
        )

    def crossed(self, names: Group) -> bool:
        """Whether the runs would have shown a product of any two of these."""
        design = self.design
        levels = [level[:, None] == np.unique(level) for level in design.levels]
        additive: Array = np.hstack(levels).astype(float)
        indices = [design.parameters.index(name) for name in names]
        products = [design.logs[:, a] * design.logs[:, b] for a, b in combinations(indices, 2)]
        rank = np.linalg.matrix_rank
        return bool(rank(np.column_stack([additive, *products])) == rank(additive) + len(products))


def _entries(code: Report | None, of_runs: Report | None) -> list[RegionReport]:
    """The regions that ran, and those that only the code has."""
    entries = list(of_runs.regions) if of_runs else []
    if code is None:
        return entries
    seen = {entry.region.id for entry in entries}
    # With runs at hand, a call path with a hole that none of them took is likely never taken.
    with_holes = set() if of_runs else {region for hole in code.holes for region in hole.regions}
    unseen = (entry for entry in code.regions if entry.region.id not in seen)
    return entries + [entry for entry in unseen if _formulas(entry) or entry.region.id in with_holes]


def _read_parameters(entries: list[RegionReport], parameters: tuple[str, ...]) -> set[str]:
    """Those that can affect some region."""
    affecting = [entry.expected.affected_by if entry.expected else None for entry in entries]
    if not entries or None in affecting:
        return set(parameters)
    return {name for names in affecting for name in names or ()}


def _groups(
    entries: list[RegionReport], everything: Group, measured: _Measured | None
) -> tuple[set[Group], list[str]]:
    """The parameters that share a term, or may; and the regions whose terms are not known."""
    groups: set[Group] = set() if entries else {everything}
    unknown = []
    for entry in entries:
        counts = _counts(entry)
        groups |= {frozenset(term.bases) & everything for term in _terms(entry)}
        groups |= {group for model in counts if model.exact for group in _groups_of(model)}
        if entry.expected and entry.expected.expr and entry.verdict != "unexpected-work":
            continue
        suspects = measured.affecting(entry.region.id) if measured else everything
        if not (measured and counts and all(model.exact for model in counts) and measured.crossed(suspects)):
            groups.add(suspects)
            if len(suspects) > 1:
                unknown.append(entry.region.name)
    return groups, unknown


def find_structure(
    parameters: tuple[str, ...],
    code: Report | None,
    located: Collection[str] = (),
    runs: tuple[Experiment, Report] | None = None,
) -> ParameterStructure:
    """`located` holds the parameters that have a variable in the source."""
    measured, entries = _Measured(runs[0]) if runs else None, _entries(code, runs[1] if runs else None)
    groups, unknown = _groups(entries, frozenset(parameters), measured)
    read = _read_parameters(entries, parameters)
    ranks = rank_parameter(parameters)
    # A thread count reaches the OpenMP runtime, where no analysis follows it.
    unread = {name for name in located if name not in read and name != ranks and "thread" not in name.lower()}
    idle = (measured.idle if measured else set()) - unread
    linear = next((name for name in parameters if name != ranks and _repeats_work(name, entries)), None)
    kept = frozenset(group - unread - idle for group in groups)
    return ParameterStructure(frozenset(unread), frozenset(idle), kept, linear, tuple(dict.fromkeys(unknown)))


def _is_linear(model: Model, name: str) -> bool:
    factors = {term[model.parameters.index(name)] for term in without_shapes(model.terms)}
    return factors <= {UNIT, *(PmnfFactor(1, 0, shift) for shift in (-1, 0, 1))}


def _repeats_work(name: str, entries: list[RegionReport]) -> bool:
    """All is at most linear in it, it multiplies some region's visits, and no message grows with it."""
    multiplies_visits = False
    for entry in entries:
        expected, counts = entry.expected, _counts(entry)
        if expected and expected.expr:
            if any(term.along({name: 1}) not in ((0, 0), (1, 0)) for term in _terms(entry)):
                return False
            if name in formula.names(expected.bytes_per_call or "1"):
                return False
            multiplies_visits |= name in formula.names(expected.expr) - formula.names(
                expected.per_visit or name
            )
        elif counts:
            if not all(_is_linear(model, name) for model in counts):
                return False
            using = {key for key, m in entry.models.items() if any(name in group for group in _groups_of(m))}
            if "bytes" in using and "visits" not in using:
                return False
            multiplies_visits |= "visits" in using
        elif expected and name in formula.names(expected.bytes_per_call or "1"):
            return False
    return multiplies_visits
