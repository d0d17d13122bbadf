"""Turns a run of calibrate.c into a network."""

from __future__ import annotations

import math
import re
from pathlib import Path

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.network import Network, Price
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.support.errors import InputError

SOURCE = Path(__file__).with_name("calibrate.c")
_FIGURE = re.compile(r"scalejudge-figure (\w+) (\d+) (\d\.\d+e[-+]\d+)$", re.MULTILINE)
_FIGURES = 20
_TICK = 1e-9  # a call that seems to take no time was quicker than the clock


def network_of(output: str, experiment: Experiment, counts_blocks: bool) -> Network:
    """`counts_blocks` if the run was simulated with a fixed time for each block."""
    (run,), found = experiment.runs, _FIGURE.findall(output)
    assert run.ranks is not None
    ranks = len(run.ranks.hosts)
    if run.oversubscribed:
        raise InputError(f"{ranks} ranks shared fewer cores, so their times are no network's; lower --ranks")
    if len(found) != _FIGURES:
        raise InputError(
            f"the run printed {len(found)} of its {_FIGURES} figures; does the launcher hide output?"
        )
    times: dict[str, list[tuple[int, float]]] = {}
    for name, size, seconds in found:
        times.setdefault(name, []).append((int(size), max(float(seconds), _TICK)))

    def price(name: str, steps: float) -> Price:
        (few, short), (many, long) = times[name][0], times[name][-1]
        byte = max(long - short, 0) / max(many - few, 1)
        return Price(max(short - few * byte, short / 2) / steps, byte)

    message, steps = price("message", 1), {"log2(p)": math.log2(ranks), "p": ranks}
    collectives = {
        name: price(name, steps[mpi_costs.latency(name)]) for name in times if mpi_costs.is_collective(name)
    }
    loop = next(row for row, region in enumerate(experiment.regions) if region.name == "plain_blocks")
    block = experiment.metrics["time"].maximum[loop, 0] / experiment.metrics["blocks"].maximum[loop, 0]
    return Network(
        message.step,
        1 / max(message.byte, 1e-15),
        min(times["overhead"][0][1], message.step / 2),
        collectives,
        float(block) if counts_blocks else None,
        "measured",
        ranks,
        len(set(run.ranks.hosts)),
        run.simulated,
    )
