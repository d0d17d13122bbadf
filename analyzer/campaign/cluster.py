"""The cluster that SimGrid simulates: a default one, a few figures, or the user's own platform file."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

from scalejudge.analyzer.support import files, units
from scalejudge.analyzer.support.errors import InputError

DEFAULT = {"latency": "1us", "bandwidth": "12.5GBps", "cores": "1", "speed": "1", "compute": "counted"}
_HEADER = '<?xml version="1.0"?>\n<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">\n'
# Left alone, SimGrid makes every collective a loop over ranks. These are the trees that MPI libraries use.
_ALGORITHMS = {
    "smpi/allreduce": "rab_rdb", "smpi/reduce": "binomial", "smpi/bcast": "binomial_tree",
    "smpi/gather": "ompi_binomial", "smpi/scatter": "ompi_binomial", "smpi/allgather": "bruck",
    "smpi/barrier": "ompi_bruck",
}  # fmt: skip
# SimGrid's own corrections are for TCP on Ethernet. Here the figures hold as given, messages below 64 KiB
# leave at once, and each costs both ends 0.2 us.
_NETWORK = {
    "smpi/lat-factor": "0:1", "smpi/bw-factor": "0:1", "network/weight-S": "0",
    "smpi/async-small-thresh": "65536", "smpi/os": "0:2e-7:0", "smpi/ois": "0:2e-7:0", "smpi/or": "0:2e-7:0",
    "smpi/test": "1e-6", "smpi/iprobe": "1e-6",
}  # fmt: skip


@dataclass(frozen=True)
class Cluster:
    name: str  # tells one cluster from another
    platform: str  # SimGrid's XML
    slots: tuple[str, ...]  # the host of each rank
    settings: dict[str, str]  # for --cfg
    counts_blocks: bool = True  # computation takes a fixed time a block, not its time on this machine


def describe(text: str | None, ranks: int) -> Cluster:
    """`text` is a platform file, or figures such as `latency=2us,cores=32`. It must hold this many ranks."""
    file, _, rest = (text or "").rpartition(",")
    if file and Path(file).is_file() and rest.startswith("compute="):
        return replace(_from_file(Path(file), ranks), counts_blocks=_counts_blocks(rest.partition("=")[2]))
    if text and ("=" not in text or Path(text).is_file()):
        return _from_file(Path(text), ranks)
    figures = dict(DEFAULT)
    for item in filter(str.strip, (text or "").split(",")):
        name, _, value = (part.strip() for part in item.partition("="))
        if name not in DEFAULT:
            raise InputError(f"--cluster: {name!r} is not one of {', '.join(DEFAULT)}")
        figures[name] = value
    latency = _quantity(figures, "latency", units.SECONDS)
    bandwidth = _quantity(figures, "bandwidth", units.BYTES_A_SECOND)
    cores, speed = (_quantity(figures, name, {"": 1}) for name in ("cores", "speed"))
    if not cores.is_integer():
        raise InputError(f"--cluster: cores={figures['cores']} must be whole")
    slots = tuple(f"node{rank // int(cores)}" for rank in range(ranks))
    # A message crosses two links: its sender's and its receiver's.
    platform = (
        f'{_HEADER}<platform version="4.1">\n<cluster id="c" prefix="node" suffix="" speed="{speed:g}Gf"'
        f' radical="0-{(ranks - 1) // int(cores)}" core="{cores:.0f}" bw="{bandwidth:g}Bps"'
        f' lat="{latency / 2:g}s" loopback_bw="{4 * bandwidth:g}Bps" loopback_lat="{latency / 4:g}s"/>\n'
        "</platform>\n"
    )
    name = f"latency={latency * 1e6:g}us,bandwidth={bandwidth / 1e9:g}GBps,cores={cores:.0f},speed={speed:g}"
    settings = {"smpi/host-speed": "1Gf", **_ALGORITHMS, **_NETWORK}
    return Cluster(name, platform, slots, settings, _counts_blocks(figures["compute"]))


def _counts_blocks(compute: str) -> bool:
    if compute not in ("counted", "timed"):
        raise InputError(f"--cluster: compute={compute} is neither counted nor timed")
    return compute == "counted"


def _quantity(figures: dict[str, str], name: str, known: dict[str, float]) -> float:
    if (value := units.figure(figures[name], known)) is None:
        raise InputError(f"--cluster: {name}={figures[name]} is not a figure such as {DEFAULT[name]}")
    return value


def _from_file(path: Path, ranks: int) -> Cluster:
    text = re.sub(r"^\s*<\?xml[^>]*>", "", files.decode(files.read_bytes(path), path))
    try:
        root = ElementTree.fromstring(text)
        machines = [element for element in root.iter() if element.tag in ("host", "cluster", "cabinet")]
        slots = tuple(islice((slot for machine in machines for slot in _slots(machine)), ranks))
    except ElementTree.ParseError as error:
        raise InputError(f"{path}:{error.position[0]}: not a SimGrid platform ({error.msg})") from None
    except (KeyError, ValueError) as error:
        raise InputError(f"{path}: a host or cluster has a missing or bad attribute ({error})") from None
    if root.tag != "platform" or len(slots) < ranks:
        raise InputError(f"{path}: the platform has {len(slots)} cores, too few for {ranks} ranks")
    own = {setting.get("id") for setting in root.iterfind("config/prop")}
    defaults = {"smpi/host-speed": "1Gf"}
    defaults |= {} if "smpi/coll-selector" in own else _ALGORITHMS
    platform = _HEADER + ElementTree.tostring(root, encoding="unicode") + "\n"
    name = "platform " + hashlib.sha256("".join(platform.split()).encode()).hexdigest()[:12]
    return Cluster(name, platform, slots, {key: value for key, value in defaults.items() if key not in own})


def _slots(machine: ElementTree.Element) -> Iterator[str]:
    for host in _hosts(machine):
        for _ in range(int(machine.get("core", "1"))):
            yield host


def _hosts(machine: ElementTree.Element) -> Iterator[str]:
    if machine.tag == "host":
        yield machine.attrib["id"]
        return
    for span in machine.attrib["radical"].split(","):
        first, _, last = span.partition("-")
        for number in range(int(first), int(last or first) + 1):
            yield f"{machine.get('prefix', '')}{number}{machine.get('suffix', '')}"
