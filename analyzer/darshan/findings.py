"""What a fault puts at stake, and the test of whether that matters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from scalejudge.analyzer.data.io_report import FileAtStake, IoFinding
from scalejudge.analyzer.profiles.darshan.log import Array
from scalejudge.analyzer.profiles.darshan.usage import Usage
from scalejudge.analyzer.support.units import MIB

_FILES_NAMED = 10
_LEAST_SHARE, _LEAST_BYTE_SHARE = 0.01, 0.1


@dataclass(frozen=True)
class Stake:
    """By file: the seconds, summed over ranks, and the bytes that a fault touches."""

    usage: Usage
    seconds: Array
    moved: Array

    @property
    def shares(self) -> Array:
        """Of the bytes, in a log without times."""
        usage = self.usage
        if usage.total_seconds:
            return self.seconds / usage.total_seconds
        return self.moved / max(usage.total_bytes, 1)

    @property
    def worst(self) -> int:
        return int(np.lexsort((self.moved, self.shares))[-1])

    @property
    def name(self) -> str:
        return self.usage.log.names[self.worst]

    @property
    def holds_up_the_run(self) -> bool:
        log, concerned = self.usage.log, self.seconds > 0
        # Ranks wait side by side. Files of single ranks are taken to lie with as many ranks as they can.
        seconds = self.seconds.sum() / np.clip(self._ranks(concerned), 1, log.ranks)
        return bool(seconds >= self.usage.notable_seconds)

    def _ranks(self, concerned: Any) -> int:
        usage = self.usage
        layers = (usage.posix, usage.mpi, usage.stdio)
        ranks = np.unique(
            np.concatenate([each.records.ranks[concerned[each.records.files]] for each in layers])
        )
        return usage.log.ranks if (ranks < 0).any() else len(ranks)

    def matters(self, least_bytes: float = MIB) -> bool:
        """Much of the job's I/O, and much in itself: a few bytes of logging may be all the I/O there is."""
        moved = self.moved.sum()
        share, has_the_bytes = self.shares.sum(), moved >= _LEAST_BYTE_SHARE * self.usage.total_bytes
        is_much = share >= _LEAST_SHARE or (has_the_bytes and share >= _LEAST_SHARE / 10)
        return bool(is_much and (moved >= least_bytes or self.holds_up_the_run))

    def finding(self, label: str, module: str, message: str, remedy: str, **evidence: Any) -> IoFinding:
        shares, names = self.shares, self.usage.log.names
        concerned = np.flatnonzero((self.seconds > 0) | (self.moved > 0))
        ranked = sorted(concerned.tolist(), key=lambda file: (-shares[file], -self.moved[file], names[file]))
        files = tuple(
            FileAtStake(names[file], round(float(shares[file]), 4)) for file in ranked[:_FILES_NAMED]
        )
        plain = {name: _plain(value) for name, value in evidence.items()}
        return IoFinding(
            label, module, message, plain, remedy, round(min(float(shares.sum()), 1.0), 4), files, len(ranked)
        )


def _plain(value: Any) -> Any:
    if isinstance(value, bool | str | list) or value is None:
        return value
    return round(value) if abs(value) >= 1000 or value == round(value) else float(f"{value:.4g}")
