"""The time of MPI calls, from their number and their bytes on a network (LogGP)."""

from __future__ import annotations

import math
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
_ROOMY = 100.0  # times the bytes sent, that receives must post before they are taken to move more
_CHANGE = 0.5, 2.0  # another rank is last each time, so even the quickest one's time holds wait states


class Traffic:
    def __init__(self, data: Measurements, network: Network) -> None:
        self.data, self.given = data, network
        self.is_one_hosts = network.is_within_a_host_for(data.target_ranks)
        self.network = network.between_hosts() if self.is_one_hosts else _refined(network, data)

    def _steps(self, region: int) -> Polynomial:
        """Those of one call, on its own communicator."""
        data, members = self.data, self.data.members.get(region)
        latency, dimensions = mpi_costs.latency(data.regions[region].name), len(data.parameters)
        if data.design.ranks is None:
            return {(UNIT,) * dimensions: 1.0}
        world = single(dimensions, data.design.ranks, _LATENCY_FACTORS[latency])
        if members is None or latency == "1":
            return {world: 1.0}
        if latency == "p":
            return members.terms
        # The logarithm of a power of p, through its value on the most ranks that ran.
        largest = data.design.points[data.last]
        height = math.log2(max(float(data.design.evaluate(members.terms)[data.last]), 2))
        if members.rises and largest[data.design.ranks] > 1:
            return {world: height / math.log2(largest[data.design.ranks])}
        return {(UNIT,) * dimensions: height}

    def messages(self, region: int, stepping: int | None = None) -> Polynomial:
        """Its calls, times the steps that one call of `stepping` takes; by default, its own."""
        calls = self.data.model("visits", region)
        if calls is None:
            return {}
        return multiply(calls.terms, self._steps(region if stepping is None else stepping)) or calls.terms

    def carrier(self, region: int) -> int | None:
        """Whose bytes shape a call's measured time. For a wait, those of the nearest non-blocking calls."""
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

    @cached_property
    def _overlapped(self) -> set[int]:
        """The messages that a function starts travel side by side, so only the call that moves most pays."""
        data, by_caller = self.data, dict[int | None, list[tuple[float, int]]]()
        for index, region in enumerate(data.regions):
            if (
                region.kind == "mpi"
                and mpi_costs.starts_messages(region.name)
                and (moved := data.model("bytes", index))
            ):
                caller = data.tree.parents[data.tree.outermost_wrapper(index)]
                # A receive's buffer may be far larger than its message.
                is_send = "send" in region.name.lower()
                by_caller.setdefault(caller, []).append((moved.far.value * (_ROOMY if is_send else 1), index))
        return {index for calls in by_caller.values() for _, index in sorted(calls)[:-1]}

    def charged_bytes(self, region: int) -> Model | None:
        """Bytes are charged once: to the call that names them, and not to the wait that completes it."""
        return None if region in self._overlapped else self.data.model("bytes", region)

    def is_bound_by_bytes(self, region: int) -> bool:
        """Whether they could take longer than its steps, at the top of their interval."""
        moved, price = self.charged_bytes(region), self.network.price(self.data.regions[region].name)
        steps = self.data.design.evaluate(self.messages(region))[self.data.design.size + 1]
        return moved is not None and bool(moved.predictions[0].high * price.byte > steps * price.step)

    def time(self, region: int, is_in_chain: bool = False) -> Model:
        """A chain's own length holds its messages' time on the wire."""
        data, price = self.data, self.network.price(self.data.regions[region].name)
        if is_in_chain and mpi_costs.is_point_to_point(data.regions[region].name):
            price = price._replace(step=self.network.overhead)
        calls, messages, moved = (
            data.model("visits", region),
            self.messages(region),
            self.charged_bytes(region),
        )
        if moved and data.regions[region].bytes_are_least:
            # At most, its communicator has one rank, and nothing should have been divided among the world.
            highs = (each._replace(high=each.high * data.target_ranks) for each in moved.predictions[:1])
            moved = replace(moved, predictions=(*highs, *moved.predictions[1:]))
        parts = [(price.byte, moved)] if moved and price.byte else []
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
        if region in data.members:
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
