"""Which runs to distrust, which recorded setting or host goes with that, and how much repetitions vary.

- Runs. A run's profile is the time of a block in each large function, and in the whole run. What the
  parameters explain, such as a cache, is taken out by the median of its point, or without repetitions by a
  median polish. Runs are joined in a graph where their profiles are close, and one that is not joined to
  the usual runs is odd. It must differ by 25%, or by more where the usual runs vary much. A quick run is
  odd only if a setting goes with it.
- Ranks of one run that execute about as many blocks are joined in the same way. A host is called slow if
  its ranks are odd in three quarters of the runs that it shares with other hosts, and in two at least.
  Among fewer than four ranks on one host, a rank is odd only if its run was also 12% slower than like runs.
- A setting goes with odd runs if three quarters of them have it, and three quarters of the runs that have
  it are odd. The candidates are the host, job, CPU, MPI library, binding and recorded variables. It is a
  lead, not a proof.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from scalejudge.analyzer.data.experiment import Experiment, Run
from scalejudge.analyzer.data.metrics import roles
from scalejudge.analyzer.provenance import facts, similarity
from scalejudge.analyzer.support import phrases, units
from scalejudge.analyzer.support.errors import InputError

SCHEMA = 1
_MOST = 0.75  # of the odd ones that must have a trait, and of those with it that must be odd
_ENOUGH_RANKS, _HELD_UP = 4, 1.12
_Trait = tuple[str, str]


@dataclass(frozen=True)
class RunVerdict:
    run: str
    point: dict[str, float]
    status: str  # usual, odd or unjudged
    slowdown: float | None  # of a block, against the usual runs
    reason: str | None  # why it is odd or unjudged
    goes_with: list[str]
    odd_ranks: list[dict[str, Any]]


@dataclass(frozen=True)
class Variation:
    point: dict[str, float]
    runs: int
    median: float
    variation: float | None  # standard deviation over mean
    without_odd: float | None


@dataclass(frozen=True)
class Vetting:
    runs: list[RunVerdict]
    hosts: list[str]  # a sentence on each odd one
    configurations: list[Variation]
    resolution: float  # the factor within which runs count as alike
    simulated: bool
    warnings: list[str]

    @property
    def odd(self) -> list[RunVerdict]:
        return [verdict for verdict in self.runs if verdict.status == "odd"]

    def to_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **asdict(self)}

    def cautions(self) -> Iterator[str]:
        """For the report of `analyze`."""
        yield from self.hosts[:3]
        if self.odd:
            names = phrases.some([verdict.run for verdict in self.odd], 2)
            yield (
                f"{len(self.odd)} of {len(self.runs)} runs took odd times for their blocks, and were not"
                f" dropped for that: {names}; `scalejudge vet` says more"
            )


def _traits_of_odd_runs(runs: list[Run], graph: similarity.RunGraph) -> dict[int, list[str]]:
    """For each odd run, what sets it apart from the usual ones."""
    traits = _traits(runs)
    odd = {index for group in graph.groups for index in group}
    usual = [index for index in np.flatnonzero(graph.is_judged).tolist() if index not in odd]
    of_all = _telling(sorted(odd), usual, traits)
    return {
        index: [
            text
            for trait, text in (_telling(group, usual, traits) | of_all).items()
            if trait in traits[index]
        ]
        for group in graph.groups
        for index in group
    }


def _about_slow_ranks(slow: list[dict[str, Any]]) -> str:
    where = phrases.some(list(dict.fromkeys(rank["host"] for rank in slow)))
    return (
        f"Rank {phrases.some([str(rank['rank']) for rank in slow])}, on {where}: up to"
        f" {max(rank['slowdown'] for rank in slow):.3g} times as long a block as the other ranks."
    )


def vet(experiment: Experiment) -> Vetting:
    if "time" not in roles(experiment.metrics):
        raise InputError(f"{experiment.runs[0].origin}: holds no metric named time, so no run can be judged")
    runs, graph = experiment.runs, similarity.run_graph(experiment)
    ranks = list(map(similarity.rank_slowdowns, runs))
    goes_with = _traits_of_odd_runs(runs, graph)
    # Nothing disturbs a run into being quick, so that is luck unless a setting goes with it.
    odd = {index for index in goes_with if graph.slowdown[index] > 0 or goes_with[index]}
    unit = "Its blocks take" if "blocks" in roles(experiment.metrics) else "It takes"
    verdicts = []
    for index, run in enumerate(runs):
        factor = math.exp(graph.slowdown[index]) if graph.is_judged[index] else None
        slow = [] if _had_a_quick_rank(run, factor) else _odd_ranks(run, ranks[index])
        reasons = [f"{unit} {factor:.3g} times as long as in like runs."] if index in odd else []
        if slow:
            reasons.append(_about_slow_ranks(slow))
        status = "odd" if reasons else "usual" if factor else "unjudged"
        reason = " ".join(reasons) or (None if factor else _why_unjudged(run))
        verdicts.append(
            RunVerdict(run.origin, run.point, status, factor, reason, goes_with.get(index, []), slow)
        )
    variations = list(_variations(experiment, verdicts))
    return Vetting(
        verdicts,
        list(_slow_hosts(runs, ranks)),
        variations,
        math.exp(graph.reach),
        runs[0].simulated,
        experiment.warnings,
    )


def _why_unjudged(run: Run) -> str:
    if run.oversubscribed:
        return "there were more ranks than cores"
    if similarity.is_short(run):
        return f"under {units.amount(similarity.SHORTEST)} is too short"
    return "there are too few like runs; repeat them"


def _had_a_quick_rank(run: Run, factor: float | None) -> bool:
    """A few ranks cannot show which of them is usual. If the run took its usual time, none was slow."""
    hosts = run.ranks.hosts if run.ranks else ()
    return len(hosts) < _ENOUGH_RANKS and len(set(hosts)) == 1 and factor is not None and factor < _HELD_UP


def _odd_ranks(run: Run, slowdowns: Any) -> list[dict[str, Any]]:
    hosts = run.ranks.hosts if run.ranks else ()
    return [
        {"rank": rank, "host": hosts[rank], "slowdown": math.exp(slowdowns[rank])}
        for rank in np.flatnonzero(np.nan_to_num(slowdowns) > 0).tolist()
    ]


def _traits(runs: list[Run]) -> list[set[_Trait]]:
    tables = list(map(facts.of_run, runs))
    names = {name for table in tables for name in table}
    jobs = [run.setup.job for run in runs]
    return [
        {(name, table.get(name, "unset")) for name in names}
        | {("host", host) for host in (run.ranks.hosts if run.ranks else ())}
        | ({("job", run.setup.job)} if run.setup.job and jobs.count(run.setup.job) > 1 else set())
        for run, table in zip(runs, tables, strict=True)
    ]


def _telling(odd: list[int], usual: list[int], traits: list[set[_Trait]]) -> dict[_Trait, str]:
    """Traits that most of the odd runs have, and few others. Of many hosts, chance alone would offer some."""
    found = {}
    candidates = sorted({trait for index in odd for trait in traits[index]})
    for trait in candidates:
        among, outside = (sum(trait in traits[index] for index in each) for each in (odd, usual))
        if (
            usual
            and among >= _MOST * len(odd)
            and among >= _MOST * (among + outside)
            and outside < len(usual)
        ):
            name = f"{trait[0]} {trait[1]}" if trait[0] in ("host", "job") else f"{trait[0]} = {trait[1]}"
            found[trait] = f"{name} ({among} of {len(odd)} such runs, {outside} of {len(usual)} usual ones)"
    hosts = [trait for trait in found if trait[0] == "host"]
    return {trait: text for trait, text in found.items() if trait[0] != "host" or len(hosts) <= 2}


def _slow_hosts(runs: list[Run], ranks: list[Any]) -> Iterator[str]:
    """Only runs that span hosts compare them."""
    by_host: dict[str, list[float]] = {}  # a value a run
    for run, slowdowns in zip(runs, ranks, strict=True):
        of_run: dict[str, list[float]] = {}
        for host, slowdown in zip(run.ranks.hosts if run.ranks else (), slowdowns.tolist(), strict=False):
            if math.isfinite(slowdown):
                of_run.setdefault(host, []).append(slowdown)
        for host in sorted(of_run) if len(of_run) > 1 else ():
            by_host.setdefault(host, []).append(statistics.median(of_run[host]))
    for host, values in by_host.items():
        slow = [value for value in values if value > 0]
        if len(slow) >= max(_MOST * len(values), 2):
            yield (
                f"Host {host} is slow: its ranks take {math.exp(np.median(slow)):.3g} times as long a block"
                f" as others, in {len(slow)} of its {len(values)} runs."
            )


def _variations(experiment: Experiment, verdicts: list[RunVerdict]) -> Iterator[Variation]:
    totals = np.nansum(experiment.metrics[roles(experiment.metrics)["time"]].maximum, axis=0).tolist()
    by_point: dict[tuple[float, ...], list[tuple[float, RunVerdict]]] = {}
    for point, run, total, verdict in zip(
        experiment.points().tolist(), experiment.runs, totals, verdicts, strict=True
    ):
        by_point.setdefault(tuple(point), []).append((run.wall_time or total, verdict))

    def spread(times: list[float]) -> float | None:
        return (
            float(np.std(times, ddof=1) / np.mean(times)) if len(times) > 1 and np.mean(times) > 0 else None
        )

    for members in by_point.values():
        times = [time for time, _ in members]
        kept = [time for time, verdict in members if verdict.status != "odd"]
        yield Variation(members[0][1].point, len(times), float(np.median(times)), spread(times), spread(kept))
