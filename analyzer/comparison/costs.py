"""Finds significant changes in cost: from the runs where both sides have them, or else from predictions.

A region that only one version has is counted with its nearest caller that both have.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from scalejudge.analyzer.comparison.matching import Matching
from scalejudge.analyzer.comparison.result import Change, Status
from scalejudge.analyzer.comparison.version import Version, VersionRegion
from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.data.metrics import roles
from scalejudge.analyzer.data.prediction import Outcome, Refusal, add_up
from scalejudge.analyzer.data.thresholds import FALSE_DISCOVERY_RATE
from scalejudge.analyzer.prediction.trend import adjusted
from scalejudge.analyzer.support import phrases, units

_LEAST = {"time": 1.1, "blocks": 1.5, "bytes": 1.5, "visits": 1.5}  # mere rewording moves blocks by a third
_MATERIAL = {"time": 0.02, "blocks": 0.05, "bytes": 0.05, "visits": 0.05}  # of the whole run
_NOUNS = {"time": "time", "blocks": "blocks", "bytes": "bytes", "visits": "MPI calls"}
_TOLERATED = 1.05  # the null hypothesis for times
_FEWEST_FREEDOM = 2
_Point = tuple[float, ...]


@dataclass(frozen=True)
class _MetricTable:
    """One metric of one version: matched regions by runs, at each point."""

    by_point: dict[_Point, Array]

    def means(self, points: list[_Point]) -> Array:
        return np.column_stack([np.median(self.by_point[point], axis=1) for point in points])


class CostChanges:
    def __init__(self, matching: Matching) -> None:
        self.matching, self.old, self.new = matching, matching.old, matching.new
        self.nodes = [node for node in self.new.nodes if node in matching.before]
        self._row = {node: row for row, node in enumerate(self.nodes)}
        self._row |= {matching.before[node]: row for node, row in list(self._row.items())}
        self.warnings: list[str] = []
        self.compared: list[str] = []

    def changes(self) -> list[Change]:
        if self.old.simulated != self.new.simulated:
            self.warnings.append("only one side is simulated, so times are not compared")
        if not self.nodes or not (self.old.at and self.new.at):
            return []
        found: dict[VersionRegion, Change] = {}
        for metric in _LEAST if self.old.experiment and self.new.experiment else ():
            for change in self._measured(metric):
                found.setdefault(change.node, change)
        if not self.compared:
            return list(self._predicted())
        if "time" not in self.compared and self.old.simulated == self.new.simulated:
            self.warnings.append(
                "too few runs at the same points had a core for each rank, so times are not compared"
            )
        return list(found.values())

    def _owner(self, node: VersionRegion) -> int | None:
        anchor = self.matching.anchor(node)
        return self._row[anchor] if anchor else None

    def _table(self, version: Version, metric: str) -> _MetricTable:
        experiment = version.experiment
        assert experiment is not None
        name = roles(experiment.metrics).get(metric)
        if name is None:
            return _MetricTable({})
        rows = {region.id: row for row, region in enumerate(experiment.regions)}
        values, sums = (
            np.nan_to_num(experiment.metrics[name].maximum),
            np.zeros((len(self.nodes), len(experiment.runs))),
        )
        for node in version.nodes:
            if (owner := self._owner(node)) is not None and (metric != "visits" or node.region.kind == "mpi"):
                sums[owner] += values[rows[node.region.id]]
        columns: dict[_Point, list[int]] = {}
        for column, run in enumerate(experiment.runs):
            if metric != "time" or not run.oversubscribed:
                columns.setdefault(tuple(run.point[name] for name in self.new.parameters), []).append(column)
        return _MetricTable({point: sums[:, each] for point, each in columns.items()})

    def _measured(self, metric: str) -> Iterator[Change]:
        if metric == "time" and self.old.simulated != self.new.simulated:
            return
        tables = self._table(self.old, metric), self._table(self.new, metric)
        if not (points := sorted(tables[0].by_point.keys() & tables[1].by_point.keys())):
            return
        old, new = (table.means(points) for table in tables)
        low = high = ratio = (new.sum(axis=1) + 1e-300) / (old.sum(axis=1) + 1e-300)
        is_sure, drift = np.ones(len(ratio), bool), 1.0
        if metric == "time":
            if (tested := self._test(tables, points, old, new)) is None:
                return
            ratio, low, high, is_sure, drift = tested
        self.compared.append(metric)
        total_old, total_new = drift * old.sum(), new.sum()
        material = np.abs(new.sum(axis=1) - drift * old.sum(axis=1)) >= _MATERIAL[metric] * total_old
        notable = is_sure & material & (np.maximum(ratio, 1 / ratio) >= _LEAST[metric]) & (total_old > 0)
        for row in np.flatnonzero(notable).tolist():
            rose = ratio[row] > 1
            overall = (total_new / total_old - 1) * (1 if rose else -1)
            status: Status = (
                "neutral" if overall < _MATERIAL[metric] / 2 else "regression" if rose else "improvement"
            )
            noun = "simulated time" if metric == "time" and self.new.simulated else _NOUNS[metric]
            was, now = (units.amount(float(each[row].mean()), metric) for each in (old, new))
            factor = f"{ratio[row]:.3g} times the {noun}" if old[row].any() else f"New {noun}"
            spread = f" (90%: {low[row]:.3g} to {high[row]:.3g})" if metric == "time" else ""
            over = phrases.counted(len(points), "common point")
            message = f"{factor}{spread}, over {over}: {was} before, now {now}, on average."
            if status == "neutral":
                message += " Other regions make up for it."
            known = float(ratio[row]) if old[row].any() else None
            yield Change(
                status,
                "cost",
                self.nodes[row],
                metric,
                was,
                now,
                "time" if metric == "time" else "counts",
                message,
                ratio=known,
            )

    def _test(
        self, tables: tuple[_MetricTable, _MetricTable], points: list[_Point], old: Array, new: Array
    ) -> tuple[Array, Array, Array, Mask, float] | None:
        """Ratios with their intervals, which of them are significant, and the machine's drift."""
        from scipy.special import stdtr, stdtrit

        floor = 1e-4 * (old.sum(axis=0) + new.sum(axis=0)) + 1e-300
        logs = np.log((new + floor) / (old + floor))
        effect = logs.mean(axis=1)
        runs = [np.log(table.by_point[p] + floor[i]) for table in tables for i, p in enumerate(points)]
        within = sum(each.shape[1] - 1 for each in runs)
        if len(points) > _FEWEST_FREEDOM:  # the scatter between points holds the noise of the runs too
            freedom, variance = len(points) - 1, logs.var(axis=1, ddof=1) / len(points)
        elif within >= _FEWEST_FREEDOM:
            squares = np.sum([each.var(axis=1) * each.shape[1] for each in runs], axis=0)
            freedom, variance = (
                within,
                squares / within * sum(1.5 / e.shape[1] for e in runs) / len(points) ** 2,
            )
        else:
            return None
        drift = self._drift(effect, old.sum(axis=1))
        effect, error = effect - drift, np.sqrt(variance) + 1e-9
        matters = np.maximum(old, new).sum(axis=1) >= _MATERIAL["time"] * old.sum()
        rates = np.ones(len(effect))
        rates[matters] = adjusted(2 * stdtr(freedom, (np.log(_TOLERATED) - np.abs(effect)) / error)[matters])
        margin = stdtrit(freedom, 0.95) * error
        ratio, low, high = np.exp(np.clip([effect, effect - margin, effect + margin], -50, 50))
        return ratio, low, high, rates <= FALSE_DISCOVERY_RATE, float(np.exp(drift))

    def _drift(self, effect: Array, times: Array) -> float:
        """Files that compiled to the same code, on the same counts, show how much the machine has changed."""
        programs = self.old.program, self.new.program
        if not (programs[0] and programs[1]):
            return 0.0
        builds = [
            {(m.build.get("digest"), str(m.build.get("flags"))) for m in p.modules} for p in programs if p
        ]
        same = {
            d.function.file
            for d in programs[1].regions_by_key.values()
            if ((build := programs[1].modules[d.module].build).get("digest"), str(build.get("flags")))
            in builds[0]
        }
        rows = [
            row
            for row, node in enumerate(self.nodes)
            if node.region.kind == "function"
            and node.region.file in same
            and times[row] >= 0.01 * times.sum()
            if node.claims == self.matching.before[node].claims
        ]
        if len(rows) < 2 and builds[0] != builds[1]:
            return 0.0
        drift = float(np.median(effect[rows])) if rows else 0.0
        if abs(drift) > 0.05:
            self.warnings.append(
                f"unchanged code takes {np.exp(drift):.3g} times as long in {self.new.path}, so the"
                " machine or its load differed; ratios of times leave that out"
            )
        return drift

    def _outcomes(self, version: Version) -> list[list[Outcome]]:
        """For each matched region: its own, and those of the regions that are counted with it."""
        outcomes: list[list[Outcome]] = [[] for _ in self.nodes]
        for node in version.nodes:
            if (owner := self._owner(node)) is not None:
                outcomes[owner].append(node.outcome)
        return outcomes

    def _predicted(self) -> Iterator[Change]:
        if self.old.simulated != self.new.simulated:
            return
        if self.old.at != self.new.at:
            self.warnings.append(
                "the two sides predict for different points, so costs are not compared; use one --at"
            )
            return
        self.compared.append("predictions")
        before_all, after_all = (
            [add_up(outcomes).whole for outcomes in self._outcomes(version)]
            for version in (self.old, self.new)
        )
        known = {
            node: pair
            for node, *pair in zip(self.nodes, before_all, after_all, strict=True)
            if not any(isinstance(outcome, Refusal) for outcome in pair)
        }
        if unknown := [node.region.name for node in self.nodes if node not in known]:
            self.warnings.append(
                f"a side has no prediction for {phrases.some(unknown)}, so that is not compared"
            )
        old, new = np.array(list(known.values())).reshape(-1, 2, 3).swapaxes(0, 1)
        yield from self._apart(list(known), old, new)

    def _apart(self, nodes: list[VersionRegion], old: Array, new: Array) -> Iterator[Change]:
        """The regions whose intervals do not overlap. A row holds a prediction's value, low and high."""
        total, overall = old[:, 0].sum(), new[:, 0].sum() - old[:, 0].sum()
        for node, before, after in zip(nodes, old.tolist(), new.tolist(), strict=True):
            rose, fell = after[1] > _LEAST["time"] * before[2], before[1] > _LEAST["time"] * after[2]
            if (rose or fell) and abs(after[0] - before[0]) >= _MATERIAL["time"] * total:
                is_net = overall * (1 if rose else -1) >= _MATERIAL["time"] / 2 * total
                status: Status = "neutral" if not is_net else "regression" if rose else "improvement"
                was, now = units.amount(before[0]), units.amount(after[0])
                at = phrases.point(self.new.at or {})
                message = (
                    f"Predicted {'simulated time' if self.new.simulated else 'time'} at {at}:"
                    f" {was} before, now {now}. The 90% intervals lie apart."
                )
                ratio = after[0] / before[0] if before[0] else None
                yield Change(status, "cost", node, "time", was, now, "predictions", message, ratio=ratio)
