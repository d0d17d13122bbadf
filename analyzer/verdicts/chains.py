"""Finds where ranks take turns, so that the critical path outgrows the busiest rank's work.

A finding needs:

- `chain`: three or more ranks in a row, whose number grows as `p`, `sqrt(p)` or `p**(1/3)` and not as a
  tree's depth, and each of which lengthens the path.
- `waiting`: a path of 1.3 times the busiest rank's blocks, at a ratio that does not shrink with `p`.

The finding stands on the call that gives a rank its turn. Calls that only wait for it point there with
`waits_for`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.critical_path import TRACED, CriticalPath, Measure
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.shapes import process_grid
from scalejudge.analyzer.data.thresholds import NEIGHBOURS_SETTLE
from scalejudge.analyzer.support.phrases import point
from scalejudge.analyzer.verdicts.study import Study

_FEWEST_TURNS = 3
_LONGER = 1.3  # the path in blocks over the busiest rank's own
_MAIN = 0.25  # of the largest delay, that another call path must cause to be named too
_KEEPS_UP = 0.6  # the power of the turns' growth that the path's excess must have at least
_FITS, _TELLS_APART = 0.05, 0.01  # relative residuals
_ODD_SLOPE = 0.02  # a form's score rises by this for each e-fold between its slope and 1
_SHRINKS, _NEARLY = 0.9, 0.8
_WORKS_IN_TURN = 1.15  # the path in blocks over the busiest rank's own, that no mere signalling explains
_WAITS = 0.02  # of a chain's length, that a call must wait to be waiting for it


class Turns(NamedTuple):
    """The ranks in a row grow as a walk from corner to corner of a grid with this many dimensions."""

    dimensions: int
    is_factored: bool  # the grid is the most even one, not a root of p

    @property
    def expr(self) -> str:
        return ("p", "sqrt(p)", "p**(1/3)")[self.dimensions - 1]

    def at(self, ranks: Array) -> Array:
        if self.is_factored:
            return np.array(
                [sum(process_grid(round(p), self.dimensions)) - self.dimensions for p in ranks], float
            )
        return self.dimensions * (ranks ** (1 / self.dimensions) - 1)


_WALKS = (Turns(1, False), Turns(2, True), Turns(2, False), Turns(3, True), Turns(3, False))


@dataclass(frozen=True)
class Chain:
    region: int  # the call at which a rank gets its turn
    measure: Measure
    turns: Turns
    share: float  # of all chains' delay


def _score(form: Array, turns: Array) -> float:
    slope, offset = np.polyfit(form, turns, 1) if np.ptp(form) else (0.0, 0.0)
    if slope <= 0:
        return np.inf
    residual = np.sqrt(np.mean((slope * form + offset - turns) ** 2)) / turns.mean()
    return float(residual + _ODD_SLOPE * abs(np.log(slope)))


def growth_of_turns(ranks: Array, turns: Array) -> Turns | bool:
    """False if they level off or follow a tree's depth; True if they rise and the runs cannot tell how."""
    if len(ranks) < 2 or turns[-1] < _FEWEST_TURNS or turns[-1] <= turns[-2 if len(ranks) < 4 else -3]:
        return False
    if turns[-1] >= max(ranks[-1] - 2, 2 * _FEWEST_TURNS):
        return _WALKS[0]
    if len(ranks) > 2:
        depths = np.ceil(np.log2(ranks)), np.floor(np.log2(ranks))
        tree = min(_score(times * depth, turns) for depth in depths for times in (1, 2))
        score, walk = min((_score(walk.at(ranks), turns), walk) for walk in _WALKS)
        if tree < _FITS and tree < score + _TELLS_APART:
            return False
        if score < _FITS:
            return walk
    if turns[-1] > _up_and_down_a_tree(ranks[-1]):
        return _longest_walk(ranks, turns)
    return bool(turns[-1] > np.ceil(np.log2(ranks[-1])) and (np.diff(turns) >= 0).all())


def _up_and_down_a_tree(ranks: float) -> float:
    return float(2 * np.ceil(np.log2(ranks)) + 1)


def _longest_walk(ranks: Array, turns: Array) -> Turns:
    """The chance order of polls lengthens a row. A short run may leave it unfinished on the most ranks."""
    telling = np.flatnonzero(ranks >= min(NEIGHBOURS_SETTLE, ranks[-1]))[-3:]

    def is_walked(walk: Turns) -> bool:
        parts = turns[telling] / walk.at(ranks[telling])
        return bool(max(parts[-1], parts.prod() ** (1 / len(parts))) >= _NEARLY)

    return next(filter(is_walked, (w for w in _WALKS if w.is_factored or w.dimensions == 1)), _WALKS[-1])


class Chains:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.paths = [run.path for run in study.experiment.runs]
        self.is_known = np.isfinite(self.series(lambda path: 0.0))
        self.unsure: list[int] = []  # regions whose turns rise in a way that the runs do not settle
        self.found = self._find() if self.is_usable and study.ranks else []

    @property
    def is_usable(self) -> bool:
        """Runs on few ranks alone say nothing of the path on many."""
        ranks, points = self.study.ranks, self.study.design.points
        is_last = points[:, ranks.index] == ranks.values[-1] if ranks else True
        return bool((self.is_known & is_last).any())

    def series(self, read: Callable[[CriticalPath], float]) -> Array:
        """By point."""
        values = np.array([[read(path) if path else np.nan for path in self.paths]])
        by_point: Array = self.study.at_points(values)[0]
        return by_point

    @cached_property
    def last(self) -> int:
        return self.study.last_point(self.is_known)

    @cached_property
    def last_path(self) -> CriticalPath:
        at = zip(self.paths, self.study.design.point_of_run, strict=True)
        return next(path for path, where in at if path and where == self.last)

    @cached_property
    def _line(self) -> list[int]:
        """For each rank count above one, the run of the last one's size, or else the largest."""
        study = self.study
        assert study.ranks is not None
        ranks = study.design.points[:, study.ranks.index]
        sizes = np.delete(study.design.points, study.ranks.index, axis=1)
        is_alike = (sizes == sizes[self.last]).all(axis=1)
        at_each = (
            self.is_known & (ranks == count) for count in np.unique(ranks[self.is_known & (ranks > 1)])
        )
        return [study.last_point(at & is_alike if (at & is_alike).any() else at) for at in at_each]

    def _find(self) -> list[Chain]:
        found: list[Chain] = []
        for measure in reversed(TRACED):
            waits = self.last_path.waits[measure]
            delays = {
                index: waits[region.id].delay
                for index, region in enumerate(self.study.regions)
                if region.id in waits and waits[region.id].delay > 0
            }
            own = {index: self._chain_through([index], measure) for index in delays}
            chosen = {index: turns for index, turns in own.items() if isinstance(turns, Turns)}
            # A wavefront may get its turns from several calls, of which none shows the whole row.
            if not chosen and delays:
                main = [index for index in delays if delays[index] >= _MAIN * max(delays.values())]
                joint = self._chain_through(main, measure)
                chosen = dict.fromkeys(main, joint) if isinstance(joint, Turns) else {}
                self.unsure += [max(delays, key=delays.__getitem__)] * (joint is True)
            most = max((delays[index] for index in chosen), default=0)
            kept = [index for index in chosen if delays[index] >= _MAIN * most]
            for index in kept:
                share = delays[index] / sum(delays[other] for other in kept)
                found.append(Chain(index, measure, chosen[index], share))
            if found:  # in blocks, the calls that wait for a chain of messages would seem links of it
                break
        self.unsure = [] if found else self.unsure[:1]
        return found

    def _turns(self, regions: list[int], measure: Measure) -> Array:
        ids = [self.study.regions[region].id for region in regions]
        return self.series(lambda path: max(path.wait(measure, each).turns for each in ids))

    def _chain_through(self, regions: list[int], measure: Measure) -> Turns | bool:
        study, line = self.study, self._line
        assert study.ranks is not None
        if len(line) < 2 or not self._may_be_chain(regions, measure):
            return False
        ranks, everywhere = study.design.points[:, study.ranks.index], self._turns(regions, measure)
        at_each = [everywhere[self.is_known & (ranks == ranks[point])] for point in line]
        turns = np.array([each.min() for each in at_each])
        if not any(np.ptp(each) for each in at_each) and not self._polls(regions):
            return self._adds_up(regions, measure, turns) and growth_of_turns(ranks[line], turns)
        # The order of events was chance, so only a long row or a real loss of work tells.
        most, last = ranks[line[-1]], turns[-1]
        if last < _FEWEST_TURNS or last <= turns[max(len(turns) - 3, 0)]:
            return False
        is_long = last > _up_and_down_a_tree(most) or last >= max(most - 2, 2 * _FEWEST_TURNS)
        if is_long and self._adds_up(regions, measure, turns):
            return _longest_walk(ranks[line], turns)
        own = [study.regions[region].id for region in regions]
        blocks = self.last_path.lengths["blocks"]
        delay = sum(self.last_path.wait("blocks", each).delay for each in own)
        if min(blocks.excess, delay) > (_WORKS_IN_TURN - 1) * blocks.busiest and last > np.log2(most):
            return _longest_walk(ranks[line], turns)
        return bool(is_long or (last > np.log2(most) and most < 2 * NEIGHBOURS_SETTLE))

    def _polls(self, regions: list[int]) -> bool:
        return any(self.study.polls[region] for region in regions)

    def _adds_up(self, regions: list[int], measure: Measure, turns: Array) -> bool:
        """A path may wander between neighbours at no cost. In a chain, each further rank adds to it."""
        line, ids = self._line, [self.study.regions[region].id for region in regions]
        before = max((len(line) - 1) // 2 - (len(line) == 4), 0)
        wanted = (max(turns[-1], 1) / max(turns[before], 1)) ** _KEEPS_UP
        scale = self.series(lambda path: path.lengths[measure].busiest) if measure == "blocks" else 1.0
        gains = (
            self.series(lambda path: path.lengths[measure].excess),
            self.series(lambda path: sum(path.wait(measure, each).delay for each in ids)),
        )
        relatives = ((gain / scale)[line] for gain in gains)
        return any(each[-1] > max(wanted * each[before], each[-2], 0) for each in relatives)

    def _may_be_chain(self, regions: list[int], measure: Measure) -> bool:
        path = self.last_path
        turns = max(path.wait(measure, self.study.regions[region].id).turns for region in regions)
        length = path.lengths[measure]
        return turns >= _FEWEST_TURNS and (measure != "blocks" or length.path > _LONGER * length.busiest)

    def _lengths(self) -> tuple[str, dict[str, float]]:
        blocks, rounds = (self.last_path.lengths[measure] for measure in TRACED)
        ratio = blocks.path / max(blocks.busiest, 1)
        told = f"the critical path has {ratio:.3g} times the busiest rank's blocks"
        if rounds.excess > 0:
            told += (
                f", and {rounds.excess:,.0f} more message{'s' * (rounds.excess != 1)} in a row than"
                " any rank's own"
            )
        evidence = {"path_blocks": blocks.path, "busiest_blocks": blocks.busiest}
        return told, evidence | {"path_rounds": rounds.path, "busiest_rounds": rounds.busiest}

    @property
    def _where(self) -> str:
        return point(self.study.named(self.study.design.points[self.last]))

    def finding(self, chain: Chain) -> Finding:
        turns = float(self._turns([each.region for each in self.found], chain.measure)[self.last])
        told, evidence = self._lengths()
        return Finding(
            "bottleneck",
            f"Ranks take turns here, and the row of them grows as {chain.turns.expr}. At"
            f" {self._where}, {told}.",
            "chain",
            "The runs' own messages were replayed, in blocks and messages and with no clock."
            + " It polls, so their order and its length vary from run to run." * self._polls([chain.region]),
            {"growth": chain.turns.expr, "turns": turns, **evidence},
        )

    def waits_for(self, region: int) -> tuple[Chain, float] | None:
        """The chain that a call only waits for, and the part of that chain's length which it waits."""
        if not self.found or any(chain.region == region for chain in self.found):
            return None
        chain, path = max(self.found, key=lambda chain: chain.share), self.last_path
        identifier = self.study.regions[region].id
        parts = (
            path.wait(each, identifier).waited / path.lengths[each].excess
            for each in TRACED
            if path.lengths[each].excess > 0
        )
        part = max(parts, default=0.0)
        return (chain, min(part, 1.0)) if part >= _WAITS else None

    def uneven_phases(self) -> dict[int, Finding]:
        """Ranks that are busiest at different times all wait, though their totals may be even."""
        if self.found or not self.is_usable or not self.study.ranks or len(self._line) < 2:
            return {}
        ratios = self.series(
            lambda path: path.lengths["blocks"].path / max(path.lengths["blocks"].busiest, 1)
        )
        before, last = ratios[self._line[-2:]]
        if last < _LONGER or last - 1 < _SHRINKS * (before - 1):
            return {}
        delays = [self.last_path.wait("blocks", region.id).delay for region in self.study.regions]
        told, evidence = self._lengths()
        finding = Finding(
            "bottleneck",
            f"Different ranks are busiest at different times, and the others wait. At {self._where}, {told}.",
            "waiting",
            "The runs' own messages were replayed in blocks, which are all taken to cost the same.",
            evidence,
        )
        return {int(np.argmax(delays)): finding}
