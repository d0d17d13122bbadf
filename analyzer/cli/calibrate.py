"""scalejudge calibrate"""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Any

from scalejudge.analyzer.cli import launching
from scalejudge.analyzer.cli.doctor import compile_with_wrapper
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import warn

_USUAL_RANKS = 32


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "calibrate",
        help="time this machine's network, for analyze --network",
        description="Times point-to-point and collective calls in one run of under a minute.",
    )
    parser.add_argument(
        "--ranks",
        type=int,
        metavar="N",
        help=(
            f"spread them over several hosts (default {_USUAL_RANKS}; with mpirun, at most this host's cores)"
        ),
    )
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("network.json"), metavar="FILE", help="default network.json"
    )
    launching.add_arguments(parser)
    parser.set_defaults(handler=_calibrate)


def _calibrate(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer.campaign import calibration
    from scalejudge.analyzer.campaign.folder import Campaign
    from scalejudge.analyzer.campaign.recipe import Recipe
    from scalejudge.analyzer.data.campaign_record import read_record
    from scalejudge.analyzer.data.jobs import Job
    from scalejudge.analyzer.data.network import write_network
    from scalejudge.analyzer.profiles.native import read_profiles
    from scalejudge.analyzer.support import units

    launch, output = launching.Launch(arguments), arguments.output
    if launch.emulates:
        raise InputError("--launcher emulate: the emulator has no network to measure")
    cores = len(os.sched_getaffinity(0)) if launch.name == "mpirun" else _USUAL_RANKS
    ranks = max(min(cores, _USUAL_RANKS), 2) if arguments.ranks is None else arguments.ranks
    if ranks < 2:
        raise InputError(f"--ranks {ranks}: a network needs two ranks at least")
    try:  # beside the output, since the compute nodes must see it
        folder = Path(tempfile.mkdtemp(prefix=f"{output.name}.run-", dir=output.parent)).absolute()
    except OSError as error:
        raise InputError(f"{output.parent}: cannot write there: {error.strerror}") from None
    keeps_folder = False
    try:
        if launch.name == "simgrid":
            os.environ["SCALEJUDGE_MPI"] = "simgrid"
        os.environ["SCALEJUDGE_BACKEND"] = "builtin"
        compile_with_wrapper("c", "-O2", str(calibration.SOURCE), "-o", str(folder / "calibrate"))
        job = Job({"p": ranks}, 1, (str(folder / "calibrate"),))
        campaign = Campaign(folder, Recipe(job.command), [job])
        if (ended := launch.make(campaign)).status:
            keeps_folder = True  # for its log
            return ended.status
        cluster = (read_record(folder) or {}).get("cluster")
        network = calibration.network_of(
            campaign.log(job).read_text(errors="replace"),
            read_profiles([campaign.profile(job)]),
            bool(cluster) and "compute=timed" not in str(cluster),
        )
    finally:
        if not keeps_folder:
            shutil.rmtree(folder, ignore_errors=True)
    write_network(network, output)
    if network.hosts == 1:
        warn("all ranks ran on one host, so this is its shared memory, which is faster than any network")
    if str(output) == "-":
        return 0
    print(
        f"{ranks} ranks on {units.whole(network.hosts, 'host')}: latency {units.duration(network.latency)},"
        f" bandwidth {network.bandwidth / 1e9:.3g} GB/s,"
        f" {units.duration(network.collectives['allreduce'].step)}"
        " for each level of MPI_Allreduce\nNext: scalejudge analyze RUNS --network"
        f" {shlex.quote(str(output))}"
    )
    return 0
