"""Starts one job under SimGrid's SMPI, which runs all ranks in one process and simulates the network."""

from __future__ import annotations

import os
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scalejudge.analyzer.campaign.cluster import Cluster
from scalejudge.analyzer.data import binaries
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.processes import Failure, execute


def simulated_program(command: Sequence[str]) -> int | None:
    """The position of the program that was linked with SimGrid, which may come after env or numactl."""
    for position, program in enumerate(map(shutil.which, command)):
        if program and any(name.startswith("libsimgrid") for name in binaries.dependencies(Path(program))[0]):
            return position
    return None


@dataclass(frozen=True)
class Simgrid:
    smpirun: str
    cluster: Cluster

    @classmethod
    def find(cls, cluster: Cluster, command: Sequence[str]) -> Simgrid:
        if (smpirun := shutil.which("smpirun")) is None:
            raise InputError("smpirun was not found. Install SimGrid with: apt-get install libsimgrid-dev")
        if simulated_program(command) is None:
            raise InputError(
                f"{command[0]}: not built for SimGrid; build it with SCALEJUDGE_MPI=simgrid, and name the"
                " program itself, not a script that starts it"
            )
        return cls(smpirun, cluster)

    def run(
        self,
        job: Job,
        variables: dict[str, str],
        log: Path,
        timeout: float | None,
        folder: Path | None = None,
    ) -> Failure | None:
        position = simulated_program(job.command) or 0
        program, *arguments = job.command[position:]
        with tempfile.TemporaryDirectory(prefix="scalejudge-") as scratch:
            platform, hosts, start = (Path(scratch, name) for name in ("platform.xml", "hosts", "start"))
            platform.write_text(self.cluster.platform, encoding="utf-8")
            hosts.write_text("\n".join(self.cluster.slots[: job.ranks]) + "\n", encoding="utf-8")
            # smpirun splits the program's arguments at blanks and expands their wildcards, so they join
            # the simulator's command line behind it.
            start.write_bytes(os.fsencode(f'exec "$@" {shlex.join(["--", *arguments])}\n'))
            options = ["-np", job.ranks, "-platform", platform, "-hostfile", hosts, "-wrapper", f"sh {start}"]
            options += [f"--cfg={name}:{value}" for name, value in self.cluster.settings.items()]
            if self.cluster.counts_blocks:
                options += ["--cfg=smpi/simulate-computation:no"]
                variables = variables | {"SCALEJUDGE_FLOPS_A_BLOCK": "1"}
            options += ["--log=xbt_cfg.thres:warning", "--log=smpi_coll.thres:warning"]
            program = os.path.abspath(shutil.which(program) or program)
            words = [*job.command[:position], self.smpirun, *map(str, options), program]
            # Each rank loads its own copy of the program, and a killed simulator leaves those behind.
            variables = {**variables, "OMP_NUM_THREADS": "1", "TMPDIR": scratch}
            return execute(words, variables, log, timeout, folder, job.surroundings)
