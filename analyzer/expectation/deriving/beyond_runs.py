"""What the code says of a size beyond the runs, where its recorded values cannot."""

from __future__ import annotations

from typing import NamedTuple

from scalejudge.analyzer.expectation.summarising.scales import CONSTANT, Scale, Scales
from scalejudge.analyzer.expectation.summarising.sizes import Form, Trips, sizes_in

_LEAST_CHUNK = 16  # a smaller divisor would have shown its steps in the runs


class BeyondRuns(NamedTuple):
    scale: Scale = CONSTANT  # how it grows with a communicator
    may_start_to_grow: bool = False  # it is the larger of two values, or a number of large chunks
    may_stop_growing: bool = False  # it is the smaller of two values

    @staticmethod
    def of(trips: Trips, scales: Scales) -> BeyondRuns:
        if trips.size is None:
            return BeyondRuns()
        scale, forms = scales.of(trips.size), {atom.info.form for atom in sizes_in(trips.size)}
        counts_chunks = any(
            monomial and 0 < c * _LEAST_CHUNK <= 1 for monomial, c in trips.size.terms.items()
        )
        return BeyondRuns(
            scale._replace(power=0, log=1) if trips.is_geometric and scale.grows else scale,
            counts_chunks or Form.LARGEST in forms,
            Form.LEAST in forms,
        )
