"""Slurm's commands: what a job script says, sbatch, and squeue. Nothing here needs sacct."""

from __future__ import annotations

import math
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from scalejudge.analyzer.campaign.folder import Campaign
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.profiles.native import SUFFIX
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.mpirun import Mpirun, setting_words, with_threads
from scalejudge.analyzer.support.settings import setting

# Every other state counts as active, so that one unknown here never leads to a second submission.
_ENDED = {
    "BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED",
    "TIMEOUT",
}  # fmt: skip
_TIME_LIMIT = re.compile(r"(\d+-)?\d+(:\d+){0,2}|infinite|unlimited", re.IGNORECASE)
_OWN_OPTIONS = re.compile(r"(--(job-name|output|ntasks|array|wrap|wait)(=|$)|-[JonaW])")
_CLUSTERS = re.compile(r"(?:^| )(?:--clusters?[= ]|-M ?)(\S+)")


class SlurmError(Exception):
    """What sbatch or squeue said when it failed."""


class Entry(NamedTuple):
    """A job as squeue shows it."""

    number: int
    state: str
    reason: str

    @property
    def is_active(self) -> bool:
        return self.state not in _ENDED

    @property
    def is_waiting(self) -> bool:
        return self.is_active and self.state not in ("RUNNING", "COMPLETING", "CONFIGURING")

    @property
    def description(self) -> str:
        has_reason = self.is_waiting and self.reason != "None"
        return f"{self.state.lower()} ({self.reason})" if has_reason else self.state.lower()


def _call(words: Sequence[str]) -> str:
    # SQUEUE_PARTITION and its like would hide jobs, which would then be submitted again.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        done = subprocess.run(
            words, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL, env=environment
        )
    except OSError as error:
        raise SlurmError(f"{words[0]}: {error.strerror}") from None
    if done.returncode != 0:
        said = re.sub(rf"(?m)^{words[0]}: (error|fatal): ", "", done.stderr).strip().splitlines()
        raise SlurmError("; ".join(said[-3:]) or f"{words[0]} ended with status {done.returncode}")
    return done.stdout


def _prefix(identifier: str) -> str:
    return f"sj-{identifier}-"


def parse_queue(listing: str, identifier: str) -> dict[str, Entry]:
    """By run name: its active job, or else its latest."""
    entries: list[tuple[str, Entry]] = []
    for line in listing.splitlines():
        fields = line.strip().split("|", 3)
        if len(fields) == 4 and fields[0].isdecimal() and fields[2].startswith(_prefix(identifier)):
            name = fields[2].removeprefix(_prefix(identifier))
            entries.append((name, Entry(int(fields[0]), fields[1], fields[3])))
    return dict(sorted(entries, key=lambda pair: (pair[1].is_active, pair[1].number)))


def read_queue(identifier: str, options: Sequence[str] = ()) -> dict[str, Entry]:
    """Jobs are found by their names, so there is no list of them that a crash could leave out of date."""
    words = ["squeue", "--noheader", "--all", "--states=all", f"--user={os.getuid()}", "--format=%A|%T|%j|%r"]
    words += [f"--clusters={name}" for name in _CLUSTERS.findall(" ".join(options))[-1:]]
    return parse_queue(_call(words), identifier)


def is_queued(identifier: str) -> bool:
    if shutil.which("squeue") is None:
        return False
    try:
        return any(entry.is_active for entry in read_queue(identifier).values())
    except SlurmError as error:
        raise InputError(f"cannot tell whether this folder's jobs are still queued: {error}") from None


def _directive(word: str) -> str:
    """sbatch reads quotes and backslashes much as a shell does, but no other syntax."""
    if re.fullmatch(r"[\w@%+=:,./-]+", word, re.ASCII):
        return word
    return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'


def _launcher(chosen: str | None) -> Mpirun:
    """Open MPI's mpirun works in any allocation, while srun starts it only where PMIx is set up."""
    if words := setting_words("mpirun", chosen):
        return (
            Mpirun.find(chosen)
            if shutil.which(words[0]) and "srun" not in words[0]
            else Mpirun(tuple(words), False)
        )
    try:
        found = Mpirun.find()
    except InputError:
        return Mpirun(("srun",), False)
    return found if found.is_open_mpi else Mpirun(("srun",), False)


@dataclass(frozen=True)
class Slurm:
    options: tuple[str, ...]  # for sbatch, the same in every job
    launcher: Mpirun

    @classmethod
    def configure(cls, flags: dict[str, str | None], timeout: float | None) -> Slurm:
        """`flags` holds account, partition, time, sbatch and mpirun; settings fill in the gaps."""
        named = {name: setting(name, flags[name]) for name in ("account", "partition", "time")}
        if not named["time"] and timeout:
            named["time"] = str(math.ceil(timeout / 60))
        if named["time"] and not _TIME_LIMIT.fullmatch(named["time"]):
            raise InputError(f"--time {named['time']}: write minutes, HH:MM:SS or DAYS-HH:MM:SS")
        further = setting_words("sbatch", flags["sbatch"])
        if own := next(filter(_OWN_OPTIONS.match, further), None):
            raise InputError(f"--sbatch {own}: scalejudge names, sizes and follows each job itself")
        if further and not further[0].startswith("-"):
            raise InputError(f"--sbatch {further[0]}: give options of sbatch, such as --sbatch=--exclusive")
        options = [f"--{name}={value}" for name, value in named.items() if value]
        threads = with_threads({})["OMP_NUM_THREADS"]
        options += [f"--cpus-per-task={threads}"] if threads.isdecimal() and int(threads) > 1 else []
        if broken := next((word for word in options + further if not word.isprintable()), None):
            raise InputError(f"{broken!r}: an option of sbatch cannot hold a line break or control character")
        return cls((*options, *further), _launcher(flags["mpirun"]))

    def _job_options(self, campaign: Campaign, job: Job, identifier: str) -> list[str]:
        log = os.path.abspath(campaign.log(job))
        if "\\" in log or not log.isprintable():
            raise InputError(f"{log!r}: Slurm cannot write to a path with a backslash or control character")
        return [
            f"--job-name={_prefix(identifier)}{job.name}",
            f"--ntasks={job.ranks}",
            f"--output={log.replace('%', '%%')}",
            "--dependency=singleton",  # with the script's first test, a job submitted twice runs once
            *self.options,
            *([f"--cpus-per-task={job.threads}"] if job.threads else []),
        ]

    def script(self, campaign: Campaign, job: Job, identifier: str) -> str:
        """It files its own profile, so that nothing needs to be running when the job ends."""
        variables = with_threads(campaign.variables(job, campaign.logs / f".running-{identifier}-{job.name}"))
        directives = ""
        for word in self._job_options(campaign, job, identifier):
            directives += ("\n#SBATCH " if word.startswith("-") else " ") + _directive(word)
        exports = "\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items())
        placed = campaign.placed(job)
        command = shlex.join(self.launcher.words(placed, variables))
        if given := placed.surroundings.standard_input:
            command += f" <{shlex.quote(str(given))}"
        return f"""#!/bin/sh{directives}

profile={shlex.quote(os.path.abspath(campaign.profile(job)))}
outcome={shlex.quote(os.path.abspath(outcome_file(campaign, job)))}
[ -e "$profile" ] && exit 0
cd {shlex.quote(os.path.abspath(campaign.working_folder(job) or os.curdir))} || exit
{exports}
# srun takes neither of these from the job.
export SLURM_EXPORT_ENV=ALL
[ -z "$SLURM_CPUS_PER_TASK" ] || export SRUN_CPUS_PER_TASK="$SLURM_CPUS_PER_TASK"
rm -rf "$SCALEJUDGE_DIR" && mkdir -p "$SCALEJUDGE_DIR" || exit

{command}

status=$?
set -- "$SCALEJUDGE_DIR"/*{SUFFIX}
[ -e "$1" ] || set --
[ $status = 0 ] && [ $# = 1 ] && {{ mv "$1" "$profile" || exit; }}
rm -rf "$SCALEJUDGE_DIR"
echo "$status $#" >"$outcome"
[ -e "$profile" ]
"""

    def submit(self, campaign: Campaign, job: Job, identifier: str) -> int:
        """The job's number."""
        campaign.prepare(job)
        path = campaign.logs / f"{job.name}.sbatch"
        path.write_bytes(os.fsencode(self.script(campaign, job, identifier)))
        outcome_file(campaign, job).unlink(missing_ok=True)
        # SBATCH_* variables would overrule the script's directives, but not the command line.
        options = self._job_options(campaign, job, identifier)
        answer = _call(["sbatch", "--parsable", *options, os.path.abspath(path)])
        if not (numbers := re.findall(r"(?m)^(\d+)(?:;\S+)?$", answer)):
            raise SlurmError(f"sbatch gave no job number, but {answer.strip()!r}")
        return int(numbers[-1])


def outcome_file(campaign: Campaign, job: Job) -> Path:
    """A script that reaches its end leaves the program's exit status and the number of profiles there."""
    return campaign.logs / f"{job.name}.outcome"
