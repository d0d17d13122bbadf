"""The cores and the processes that this machine offers. Its memory is in `memory`."""

from __future__ import annotations

import os
import resource
from contextlib import suppress
from pathlib import Path

from scalejudge.analyzer.support.memory import control_groups

_PART_OF_PROCESSES = 0.8
# In a batch job, mpirun also has the other nodes.
_ALLOCATED_CORES = ("SLURM_NTASKS", "PBS_NP", "LSB_DJOB_NUMPROC")


def cores() -> int:
    allocated = (int(text) for name in _ALLOCATED_CORES if (text := os.environ.get(name, "")).isdecimal())
    return max([len(os.sched_getaffinity(0)), *allocated])


def spare_processes() -> int:
    """How many may be started, with room left for all else. A thread counts as one."""
    in_use = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
    limits = [int(Path("/proc/sys/kernel", name).read_text()) for name in ("pid_max", "threads-max")]
    if (users := resource.getrlimit(resource.RLIMIT_NPROC)[0]) != resource.RLIM_INFINITY:
        limits.append(users)
    spare = [limit - in_use for limit in limits]
    for group in control_groups():
        with suppress(OSError, ValueError):  # it has no controller, or says `max`
            spare.append(int((group / "pids.max").read_text()) - int((group / "pids.current").read_text()))
    return max(int(_PART_OF_PROCESSES * min(spare)), 0)
