"""Refines a measured network by the program's own collectives, where they ran undisturbed across hosts."""

from __future__ import annotations

import numpy as np

from scalejudge.analyzer.data.network import Network
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.verdicts.study import Study

# No rank leaves these before all have entered, so the quickest rank's time is the transfer.
_SYNCHRONISING = ("allreduce", "barrier", "allgather", "allgatherv", "alltoall", "alltoallv")
_MOSTLY = 4.0  # times the other part, that steps or bytes must cost for a call to tell about them
_FEWEST_CALLS = 10
_CHANGE = 0.5, 2.0  # ranks arrive last in turns, so even the quickest one's time holds some waiting


def refined(network: Network, study: Study) -> Network:
    runs, least = study.experiment.runs, study.metrics["time"].minimum
    usable = np.array(
        [
            not run.oversubscribed and run.simulated == network.simulated and len(set(run.ranks.hosts)) > 1
            if run.ranks
            else False
            for run in runs
        ]
    )
    if network.source != "measured" or least is None or not usable.any():
        return network
    ranks = np.array([len(run.ranks.hosts) if run.ranks else 1 for run in runs], dtype=float)
    steps = {"log2(p)": np.log2(ranks), "p": ranks}
    by_steps: list[float] = []
    by_bytes: list[float] = []
    for region, here in enumerate(study.regions):
        if here.kind != "mpi" or here.name.removeprefix("MPI_").lower() not in _SYNCHRONISING:
            continue
        price, calls = network.price(here.name), study.metrics["visits"].maximum[region]
        stepping = calls * steps[mpi_costs.latency(here.name)] * price.step
        moving = study.metrics["bytes"].maximum[region] * price.byte
        ratios, tells = least[region] / (stepping + moving), usable & (calls >= _FEWEST_CALLS)
        by_steps += ratios[tells & (stepping > _MOSTLY * moving)].tolist()
        by_bytes += ratios[tells & (moving > _MOSTLY * stepping)].tolist()
    # Waiting only ever adds, so the lower ratios are the truer ones.
    return network.scaled(
        *(float(np.clip(np.quantile(each or [1], 0.25), *_CHANGE)) for each in (by_steps, by_bytes))
    )
