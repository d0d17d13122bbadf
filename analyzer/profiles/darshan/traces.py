"""Reduces a DXT trace to the counters that the POSIX module keeps, so that no request stays in memory."""

from __future__ import annotations

from collections import Counter

import numpy as np

from scalejudge.analyzer.profiles.darshan.log import BINS, Array, Records

CHUNK = 1 << 16  # requests that are looked at at once
_EDGES = np.array(list(BINS.values()))
_MIB = 1 << 20


class Traces:
    def __init__(self) -> None:
        self._rows: dict[tuple[int, int], Counter[str]] = {}
        self._ends: dict[tuple[int, int, str], float] = {}

    def add(self, file: int, rank: int, kind: str, offsets: Array, sizes: Array, seconds: Array) -> None:
        """The next requests of one rank, in their order. `kind` is READ or WRITE."""
        if not len(sizes):
            return
        row: dict[str, float] = self._rows.setdefault((file, rank), Counter(OPENS=1))  # type: ignore[assignment]
        ends, done = offsets + sizes, "READ" if kind == "READ" else "WRITTEN"
        before = np.concatenate([[self._ends.get((file, rank, kind), 1)], ends[:-1]])
        self._ends[file, rank, kind] = ends[-1]
        row[f"{kind}S"] += len(sizes)
        row[f"BYTES_{done}"] += sizes.sum()
        row[f"SEQ_{kind}S"] += (offsets >= before).sum()
        row[f"CONSEC_{kind}S"] += (offsets == before).sum()
        row[f"F_{kind}_TIME"] += seconds.clip(0).sum()
        row[f"F_MAX_{kind}_TIME"] = max(row[f"F_MAX_{kind}_TIME"], seconds.max())
        row[f"MAX_BYTE_{done}"] = max(row[f"MAX_BYTE_{done}"], ends.max() - 1)
        row["ACCESS1_ACCESS"] = _MIB  # the one size that the bins do not tell from small ones
        row["ACCESS1_COUNT"] += (sizes == _MIB).sum()
        for name, count in zip(
            BINS, np.bincount(_EDGES.searchsorted(sizes), minlength=len(BINS)), strict=True
        ):
            if count:
                row[f"SIZE_{kind}_{name}"] += count

    def records(self) -> Records:
        rows = self._rows.values()
        files, ranks = np.array(list(self._rows), np.int64).reshape(-1, 2).T
        names = {name for row in rows for name in row}
        return Records(files, ranks, {name: np.array([row[name] for row in rows], float) for name in names})
