"""The time of MPI calls, from their number and their bytes on a network (LogGP)."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.model import Model, weighted_sum
from scalejudge.analyzer.data.network import Network
from scalejudge.analyzer.data.normal_form import UNIT, PmnfFactor, Polynomial, multiply, single
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.prediction.measurements import Measurements

_LATENCY_FACTORS = {"1": UNIT, "log2(p)": PmnfFactor(0, 1), "p": PmnfFactor(1)}
# No rank leaves these before all have entered, so the quickest rank's time is the transfer.
_SYNCHRONISING = ("allreduce", "barrier", "allgather", "allgatherv", "alltoall", "alltoallv")
_MOSTLY = 4.0  # times the other part, that steps or bytes must cost for a call to tell about them
_FEWEST_CALLS = 10
_CHANGE = 0.5, 2.0  # another rank is last each time, so even the quickest one's time holds wait states


class Traffic:
    def __init__(self, data: Measurements, network: Network) -> None:
        self.data, self.network = data, _refined(network, data)

    def messages(self, region: int) -> Polynomial:
        data = self.data
        calls = data.model("visits", region)
        if calls is None or data.design.ranks is None:
            return calls.terms if calls else {}
        # A wait for a non-blocking collective takes that collective's steps.
        carrier = self.carrier(region)
        factor = _LATENCY_FACTORS[
            mpi_costs.latency(data.regions[region if carrier is None else carrier].name)
        ]
        latency = {single(len(data.parameters), data.design.ranks, factor): 1.0}
        return multiply(calls.terms, latency) or calls.terms

    def carrier(self, region: int) -> int | None:
        """Whose bytes a call moves. A wait moves those of the nearest non-blocking calls in the tree."""
        data = self.data
        if data.model("bytes", region):
            return region
        above = data.tree.parents[region] if mpi_costs.completes_requests(data.regions[region].name) else None
        while above is not None and above not in self._posted:
            above = data.tree.parents[above]
        return None if above is None else self._posted[above]

    def is_simulators_own(self, region: int) -> bool:
        """SimGrid has no tree for scans and non-blocking collectives: every rank messages every other."""
        data, carrier = self.data, self.carrier(region)
        if data.regions[region].kind != "mpi" or not any(run.simulated for run in data.experiment.runs):
            return False
        calls, parent = [region], data.tree.parents[region]
        if mpi_costs.completes_requests(data.regions[region].name) and parent is not None:
            near = [*data.tree.children[parent], *filter(None, [carrier])]
            calls = [call for call in near if data.regions[call].name.startswith("MPI_I")]
        names = (data.regions[call].name for call in calls)
        return any(
            mpi_costs.latency(n) == "log2(p)" and re.match("MPI_(I(?!nter)|Scan|Exscan)", n) for n in names
        )

    @cached_property
    def _posted(self) -> dict[int, int]:
        """For each region, the non-blocking call below it that moves most."""
        data, found = self.data, dict[int, int]()
        calls = [
            (model.far.value, index)
            for index, region in enumerate(data.regions)
            if region.name.startswith("MPI_I") and (model := data.model("bytes", index))
        ]
        for _, index in sorted(calls, reverse=True):
            above = data.tree.parents[index]
            while above is not None and above not in found:
                found[above], above = index, data.tree.parents[above]
        return found

    def bytes(self, region: int) -> list[Model]:
        carrier = self.carrier(region)
        return [] if carrier is None else list(filter(None, [self.data.model("bytes", carrier)]))

    def time(self, region: int, is_in_chain: bool = False) -> Model:
        """A chain's own length holds its messages' time on the wire."""
        data, price = self.data, self.network.price(self.data.regions[region].name)
        if is_in_chain and mpi_costs.is_point_to_point(data.regions[region].name):
            price = price._replace(step=self.network.overhead)
        calls, messages = data.model("visits", region), self.messages(region)
        parts = [(price.byte, model) for model in self.bytes(region) if price.byte]
        if calls:
            factors = data.design.evaluate(messages) / np.maximum(data.design.evaluate(calls.terms), 1e-300)
            far, *targets = np.maximum(factors[data.design.size :], 0).tolist()
            predictions = tuple(each.scaled(by) for each, by in zip(calls.predictions, targets, strict=True))
            steps = replace(calls, terms=messages, far=calls.far.scaled(far))
            parts.append((price.step, replace(steps, predictions=predictions)))
        return weighted_sum(data.parameters, parts, *self.network.interval_factors)


def _refined(network: Network, data: Measurements) -> Network:
    """A measured network, by the program's own collectives where they ran undisturbed across hosts."""
    runs, least = data.experiment.runs, data.metrics["time"].minimum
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
    for region, here in enumerate(data.regions):
        if here.kind != "mpi" or here.name.removeprefix("MPI_").lower() not in _SYNCHRONISING:
            continue
        price, calls = network.price(here.name), data.metrics["visits"].maximum[region]
        stepping = calls * steps[mpi_costs.latency(here.name)] * price.step
        moving = data.metrics["bytes"].maximum[region] * price.byte
        ratios, tells = least[region] / (stepping + moving), usable & (calls >= _FEWEST_CALLS)
        by_steps += ratios[tells & (stepping > _MOSTLY * moving)].tolist()
        by_bytes += ratios[tells & (moving > _MOSTLY * stepping)].tolist()
    # Waiting only ever adds, so the lower ratios are the truer ones.
    return network.scaled(
        *(float(np.clip(np.quantile(each or [1], 0.25), *_CHANGE)) for each in (by_steps, by_bytes))
    )
