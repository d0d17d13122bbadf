"""The LogGP costs of MPI calls on a machine: assumed, typed in, or as `scalejudge calibrate` stored them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.support import files, units
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import write_json
from scalejudge.analyzer.support.schemas import NonNegative, Positive, Versioned, checked

FORMAT, VERSION = "scalejudge-network", 1
_FIGURES = {"latency": "1us", "bandwidth": "12.5GBps", "overhead": "0.2us", "block": "1ns"}
_USUAL_OVERHEAD, _SORTED_RANK = 2e-7, 1e-7
# Those that `calibrate` does not time cost what the nearest one does.
_LIKE = {
    "allgatherv": "allgather", "alltoallv": "alltoall", "alltoallw": "alltoall", "exscan": "scan",
    "gatherv": "alltoall", "scatterv": "alltoall", "reduce_scatter": "allreduce",
    "reduce_scatter_block": "allreduce",
}  # fmt: skip
_RETURNS_AT_ONCE = (
    "send",
    "bsend",
    "rsend",
    "isend",
    "issend",
    "ibsend",
    "irsend",
    "irecv",
    "imrecv",
    "start",
)


class Price(NamedTuple):
    """In seconds."""

    step: float  # one of the 1, log2(p) or p that a call takes
    byte: float


@dataclass(frozen=True)
class Network:
    latency: float = 2e-6  # seconds from the start of a small send to the end of its receive
    bandwidth: float = 5e9  # bytes a second
    overhead: float = _USUAL_OVERHEAD  # the seconds of that latency which each end spends itself
    collectives: dict[str, Price] = field(default_factory=dict)
    block: float | None = None  # seconds, where the machine's speed is known too
    source: Literal["assumed", "typed", "measured"] = "assumed"
    ranks: int = 0  # that it was measured on
    hosts: int = 0
    simulated: bool = False

    @property
    def hop(self) -> float:
        """A message's time on the wire."""
        return max(self.latency - 2 * self.overhead, 0.0)

    @property
    def interval_factors(self) -> tuple[float, float]:
        """Factors for an interval's ends. A large machine is seldom much faster, and often far slower."""
        return {"assumed": (0.2, 10.0), "typed": (0.5, 4.0), "measured": (0.6, 3.0)}[self.source]

    @property
    def name(self) -> str:
        origin = {"assumed": "an assumed", "typed": "the given", "measured": "the measured"}[self.source]
        return f"{origin} LogGP network"

    def price(self, call: str) -> Price:
        operation = mpi_costs.operation(call)
        if (
            operation.removesuffix("all").removesuffix("_init") in _RETURNS_AT_ONCE
            or operation == "recv_init"
        ):
            return Price(self.overhead, 1 / self.bandwidth)
        plain = Price(self.latency, 1 / self.bandwidth)
        if operation == "comm_split":  # a step is one rank's colour and key, gathered and sorted
            return Price(_SORTED_RANK, plain.byte)
        return self.collectives.get(_LIKE.get(operation, operation), plain)

    def is_within_a_host_for(self, ranks: float) -> bool:
        """Whether its figures are those of shared memory, though so many ranks may need several hosts."""
        return self.source == "measured" and self.hosts == 1 and not self.simulated and ranks > self.ranks

    def between_hosts(self) -> Network:
        """A network is no faster than shared memory, and that is all that a single host shows of it."""
        usual = Network()
        return Network(
            max(self.latency, usual.latency),
            min(self.bandwidth, usual.bandwidth),
            max(self.overhead, usual.overhead),
            block=self.block,
        )

    def scaled(self, steps: float, transfer: float) -> Network:
        return replace(
            self,
            latency=self.latency * steps,
            overhead=self.overhead * steps,
            bandwidth=self.bandwidth / transfer,
            collectives={name: Price(s * steps, b * transfer) for name, (s, b) in self.collectives.items()},
        )

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"collectives": {name: each._asdict() for name, each in self.collectives.items()}}


def write_network(network: Network, path: Path) -> None:
    write_json(str(path), {"format": FORMAT, "version": VERSION, **network.to_json()})


def read_network(text: str | None) -> Network:
    """From a file, or from figures such as `latency=1us,bandwidth=12.5GBps`."""
    if not text:
        return Network()
    return _typed(text) if "=" in text and not Path(text).is_file() else _stored(Path(text))


def _typed(text: str) -> Network:
    figures: dict[str, float] = {}
    for item in filter(str.strip, text.split(",")):
        name, _, value = (part.strip() for part in item.partition("="))
        if name not in _FIGURES:
            raise InputError(f"--network: {name!r} is not one of {', '.join(_FIGURES)}")
        figure = units.figure(value, units.BYTES_A_SECOND if name == "bandwidth" else units.SECONDS)
        if figure is None:
            raise InputError(f"--network: {name}={value} is not a figure such as {_FIGURES[name]}")
        figures[name] = figure
    if missing := [name for name in ("latency", "bandwidth") if name not in figures]:
        raise InputError(f"--network: give the {missing[0]} too, such as {missing[0]}={_FIGURES[missing[0]]}")
    latency = figures["latency"]
    overhead = figures.get("overhead", min(_USUAL_OVERHEAD, latency / 4))
    return Network(latency, figures["bandwidth"], overhead, {}, figures.get("block"), "typed")


class _StoredPrice(msgspec.Struct):
    step: Positive
    byte: NonNegative


class _StoredNetwork(msgspec.Struct):
    latency: Positive
    bandwidth: Positive
    overhead: NonNegative
    collectives: dict[str, _StoredPrice] = msgspec.field(default_factory=dict)
    block: Positive | None = None
    ranks: NonNegative = 0
    hosts: NonNegative = 0
    simulated: bool = False


def _stored(path: Path) -> Network:
    document = files.parse_json(files.decode(files.read_bytes(path), path), path)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path}: not a network; `scalejudge calibrate` writes one")
    try:
        if (version := checked(document, Versioned).version) > VERSION:
            raise InputError(f"{path}: network format {version:g} needs a newer scalejudge")
        stored = checked(document, _StoredNetwork)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return Network(
        stored.latency,
        stored.bandwidth,
        stored.overhead,
        {name: Price(each.step, each.byte) for name, each in stored.collectives.items()},
        stored.block,
        "measured",
        int(stored.ranks),
        int(stored.hosts),
        stored.simulated,
    )
