"""The options of every command that starts jobs, and making a campaign's runs by them."""

from __future__ import annotations

import argparse
import math
import os
import select
import shlex
import signal
import stat
import sys
import tempfile
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import warn
from scalejudge.analyzer.support.settings import setting

if TYPE_CHECKING:
    from scalejudge.analyzer.campaign.emulation import Emulator
    from scalejudge.analyzer.campaign.folder import Campaign
    from scalejudge.analyzer.campaign.recipe import Recipe
    from scalejudge.analyzer.campaign.runner import Launcher
    from scalejudge.analyzer.data.failures import FailedRun
    from scalejudge.analyzer.data.jobs import Job
    from scalejudge.analyzer.data.report import Report

# The options that belong to some launchers only.
LAUNCHERS = {
    "mpirun": ("mpirun",),
    "slurm": ("mpirun", "account", "partition", "time", "sbatch", "no_wait"),
    "emulate": ("ranks_per_host",),
    "simgrid": ("cluster",),
}
INTERRUPTED = 130
_PAUSE_BEFORE_INPUT, _PAUSE_IN_INPUT = 2, 30  # seconds


def add_recipe_arguments(parser: argparse.ArgumentParser, builds: bool = True) -> None:
    group = parser.add_argument_group(
        "the program",
        "{n} and {n*p} stand for values, and {px} {py} {pz} {pt} for the edges of a process grid; in"
        " the command,"
        " a deck and the build alike",
    )
    group.add_argument(
        "--deck",
        action="append",
        default=[],
        metavar="TEMPLATE[=NAME]",
        help="an input file to fill in; each run then has a working folder. The NAME - is standard input",
    )
    group.add_argument(
        "--link",
        action="append",
        default=[],
        metavar="PATH",
        help="what else a run needs in its working folder",
    )
    if builds:
        group.add_argument(
            "--build", metavar="COMMAND", help="for sizes that are compiled in, such as 'make N={n}'"
        )
    group.add_argument(
        "command", nargs="*", metavar="-- PROGRAM", help="with its arguments; no shell is involved"
    )


def chosen_recipe(arguments: argparse.Namespace, earlier: Recipe | None = None) -> Recipe:
    """What the options leave out is taken from `earlier`."""
    from scalejudge.analyzer.campaign.recipe import Recipe

    earlier = earlier or Recipe()
    return Recipe(
        tuple(arguments.command or earlier.command),
        tuple(arguments.deck or earlier.decks),
        tuple(arguments.link or earlier.links),
        arguments.build or earlier.build,
    )


def with_standard_input(recipe: Recipe) -> Recipe:
    """mpirun would hand a redirected input to the program, so every run gets it."""
    if recipe.has_input_deck or not (given := _redirected_input()):
        return recipe
    print(f"scalejudge: each run is given this standard input ({len(given):,} bytes)", file=sys.stderr)
    return replace(recipe, redirected=given)


def _redirected_input() -> bytes:
    from scalejudge.analyzer.campaign.recipe import LARGEST_DECK
    from scalejudge.analyzer.support.files import too_large

    mode = os.fstat(0).st_mode if sys.stdin else 0
    given = b""
    if stat.S_ISREG(mode):  # without moving on in it, since a shell may be reading its script there
        given = os.pread(0, LARGEST_DECK + 1, os.lseek(0, 0, os.SEEK_CUR))
    while (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)) and len(given) <= LARGEST_DECK:
        # ssh and CI systems leave a pipe open with nothing in it.
        if not select.select([0], [], [], _PAUSE_IN_INPUT if given else _PAUSE_BEFORE_INPUT)[0]:
            if given:
                raise InputError("standard input is a pipe that does not end; give a file, or < /dev/null")
            warn("standard input is a pipe with nothing in it so far, so the runs are given no input")
            break
        if not (piece := os.read(0, 1 << 16)):
            break
        given += piece
    if len(given) > LARGEST_DECK:
        raise too_large("standard input", LARGEST_DECK)
    return given


def add_arguments(parser: argparse.ArgumentParser, may_detach: bool = False) -> None:
    parser.add_argument("--launcher", help="how jobs start: mpirun (default), emulate, slurm or simgrid")
    parser.add_argument("--mpirun", metavar="COMMAND", help="the mpirun or srun to use, with any options")
    parser.add_argument("--timeout", metavar="SECONDS", help="end a run that takes longer")
    slurm = parser.add_argument_group("with --launcher slurm")
    slurm.add_argument("--account", help="the account to charge")
    slurm.add_argument("--partition", help="the partition to run in")
    slurm.add_argument("--time", metavar="LIMIT", help="each job's time limit: minutes, or HH:MM:SS")
    slurm.add_argument(
        "--sbatch", metavar="OPTIONS", help="more options, such as --sbatch='--exclusive -C skx'"
    )
    if may_detach:
        slurm.add_argument("--no-wait", action="store_true", help="submit, and return at once")
    parser.add_argument_group("in emulated runs").add_argument(
        "--ranks-per-host", metavar="N", help="how many ranks share an emulated host (default 128)"
    )
    parser.add_argument_group("with --launcher simgrid").add_argument(
        "--cluster",
        metavar="FIGURES|FILE",
        help="such as latency=1us,bandwidth=12.5GBps,cores=1 (the default), or a SimGrid platform file",
    )
    parser.set_defaults(no_wait=False)


def add_target_run_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target-runs", metavar="on|off", help="whether to run a few ranks of --at, with checks (default on)"
    )


def makes_target_runs(arguments: argparse.Namespace, launch: Launch) -> bool:
    """Only for a target that names its ranks."""
    from scalejudge.analyzer.data.target import names_in

    if (chosen := setting("target_runs", arguments.target_runs) or "on") not in ("on", "off"):
        raise InputError(f"--target-runs {chosen}: give on or off")
    return chosen == "on" and "p" in names_in(setting("at", arguments.at)) and launch.name != "simgrid"


def interrupt_on_requests_to_end() -> None:
    """So that they too end the running job, and keep what is finished."""
    for request in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(request) is signal.SIG_DFL:
            signal.signal(request, signal.default_int_handler)


def check_launcher(name: str) -> None:
    if name not in LAUNCHERS:
        raise InputError(f"--launcher {name}: choose one of {', '.join(LAUNCHERS)}")


def ranks_per_host(chosen: str | None) -> int:
    from scalejudge.analyzer.data.thresholds import RANKS_PER_HOST

    text = setting("ranks_per_host", chosen) or str(RANKS_PER_HOST)
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise InputError(f"--ranks-per-host {text}: give a whole number of at least 1")
    return int(text)


class Ended(NamedTuple):
    failures: dict[str, FailedRun] | None  # by the job's name; None if interrupted
    is_queued: bool = False  # jobs are still in Slurm's hands

    @property
    def status(self) -> int:
        return INTERRUPTED if self.failures is None else 3 if self.failures else 0


class Launch:
    def __init__(self, arguments: argparse.Namespace, is_for_study: bool = False) -> None:
        """A study that names no launcher emulates the runs that have more ranks than there are cores."""
        from rich.console import Console

        from scalejudge.analyzer.campaign.building import Builder
        from scalejudge.analyzer.campaign.switching import Switching
        from scalejudge.analyzer.data.parameters import parse_value
        from scalejudge.analyzer.support import machine

        self._arguments = arguments
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.name = name = setting("launcher", arguments.launcher) or "mpirun"
        check_launcher(name)
        is_chosen = setting("launcher", arguments.launcher) or setting("mpirun", arguments.mpirun)
        self.emulates = name == "emulate" or (is_for_study and not is_chosen)
        allowed = (*LAUNCHERS[name], *(LAUNCHERS["emulate"] if self.emulates else ()))
        for other, options in LAUNCHERS.items():
            for option in options:
                if getattr(arguments, option) and option not in allowed:
                    raise InputError(f"--{option.replace('_', '-')} is for --launcher {other}, not {name}")
        limit = setting("timeout", arguments.timeout)
        self.timeout = parse_value(limit, "the time limit", "--timeout") if limit else None
        self._has_named_cluster = False
        self._builder = Builder(self.console.print)
        self.ranks_per_host = ranks_per_host(arguments.ranks_per_host)
        self._switching = None
        if is_for_study and self.emulates:
            cores = 0 if name == "emulate" else machine.cores()
            self._switching = Switching(self._emulator, cores, self.console.print)

    @property
    def notes(self) -> list[str]:
        """For a study's report."""
        reason = self._switching and self._switching.gave_up
        return [f"the larger runs could not be emulated, since {reason}"] if reason else []

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="scalejudge-")

    def _emulator(self, job: Job) -> Emulator:
        from scalejudge.analyzer.campaign.emulation import Emulator

        return Emulator.find(job.command, self.ranks_per_host, self._scratch.name)

    def make(self, campaign: Campaign) -> Ended:
        interrupt_on_requests_to_end()
        runnable, unbuilt = self._builder.built(campaign)
        ended = Ended({})
        if runnable.jobs:
            self._check(runnable)
            if self.name == "slurm":
                ended = self._under_slurm(runnable, 0 if self._arguments.no_wait else math.inf, self.timeout)
            else:
                ended = self._here(runnable)
        if ended.failures is not None and (failures := unbuilt | ended.failures):
            count = f"{len(failures)} of {len(campaign.jobs)}"
            self.console.print(f"scalejudge: {count} runs failed; the same command retries them:")
            self.console.print("\n".join(f"  {failure.line}" for failure in failures.values()))
            return ended._replace(failures=failures)
        return ended

    def attempt(self, campaign: Campaign, timeout: float, patience: float) -> dict[str, FailedRun]:
        """For a study: the failed jobs, by name. Slurm's jobs are left in the queue after `patience`."""
        from scalejudge.analyzer.campaign import runner, slurm

        campaign = replace(campaign, surroundings=campaign.surroundings._replace(guards_machine=True))
        campaign, failures = self._builder.built(campaign, None if math.isinf(patience) else patience)
        if not campaign.jobs:
            return failures
        self._check(campaign)
        if self.name == "slurm":
            if (ended := self._under_slurm(campaign, patience, timeout)).failures is None:
                raise KeyboardInterrupt
            return failures | (ended.failures or {})
        launcher, cluster = (None, self._emulated_cluster) if self._switching else self._launcher(campaign)
        with campaign.claim(self.name, slurm.is_queued, cluster):
            for job in (job for job in campaign.jobs if not campaign.is_done(job)):
                if self._switching and (failed := self._switching.run(campaign, job, timeout)):
                    failures[job.name] = failed
                elif launcher and (failure := runner.run_job(campaign, launcher, job, timeout)):
                    failures[job.name] = campaign.failure(job, failure)
        return failures

    def deadlock_at_target(self, campaign: Campaign, report: Report, timeout: float) -> FailedRun | None:
        """Not where each size has a build of its own, since the last one built may be of any."""
        if self._switching is None or campaign.recipe.build:
            return None
        return self._switching.deadlock_at_target(campaign, report, timeout)

    def show(self, campaign: Campaign) -> None:
        """Prints the commands or job scripts of the runs that are still to make."""
        from scalejudge.analyzer.campaign.slurm import Slurm
        from scalejudge.analyzer.data.campaign_record import read_record
        from scalejudge.analyzer.support.mpirun import Mpirun

        self._check(campaign)
        pending = [job for job in campaign.jobs if not campaign.is_done(job)]
        for build in dict.fromkeys(job.build for job in pending if job.build):
            self.console.print(f"Would build: {build}")
        if self.name != "slurm":
            launcher = Mpirun.find(self._arguments.mpirun) if self.name == "mpirun" else None
            for job in pending:
                words = launcher.words(job, ()) if launcher else job.command
                print(f"# {job.name}\n{shlex.join(words)}")
            return
        slurm = Slurm.configure(vars(self._arguments), self.timeout)
        identifier = str((read_record(campaign.folder) or {}).get("id", ""))
        scripts = [
            slurm.script(campaign, job, identifier if identifier.isalnum() else "new") for job in pending
        ]
        sys.stdout.buffer.write(os.fsencode("\n".join(scripts)))
        self.console.print(
            f"{len(pending)} of {len(campaign.jobs)} runs are still to make; nothing was submitted"
        )

    def _check(self, campaign: Campaign) -> None:
        from scalejudge.analyzer.campaign.simgrid import simulated_program

        if self.name != "simgrid" and simulated_program(campaign.jobs[0].command) is not None:
            raise InputError(
                f"{campaign.jobs[0].command[0]}: built for SimGrid; run it with --launcher simgrid"
            )

    @property
    def _emulated_cluster(self) -> str | None:
        """The default goes unnamed, so that a study resumes a folder whose runs were all real."""
        from scalejudge.analyzer.data.thresholds import RANKS_PER_HOST

        return None if self.ranks_per_host == RANKS_PER_HOST else f"ranks-per-host={self.ranks_per_host}"

    def _launcher(self, campaign: Campaign) -> tuple[Launcher, str | None]:
        """With the name of the cluster, if that is simulated or emulated."""
        from scalejudge.analyzer.campaign import cluster
        from scalejudge.analyzer.campaign.folder import summaries_of
        from scalejudge.analyzer.campaign.simgrid import Simgrid
        from scalejudge.analyzer.support.mpirun import Mpirun

        if self.name == "emulate":
            return self._emulator(campaign.jobs[0]), self._emulated_cluster
        if self.name != "simgrid":
            return Mpirun.find(self._arguments.mpirun), None
        ranks = max(job.ranks for job in campaign.jobs)
        described = cluster.describe(setting("cluster", self._arguments.cluster), ranks)
        summaries_of(campaign.jobs[0].command)  # names a missing program as such
        launcher = Simgrid.find(described, campaign.jobs[0].command)
        name = described.name if described.counts_blocks else f"{described.name},compute=timed"
        if not self._has_named_cluster:
            self.console.print(f"Times are simulated by SimGrid, on the cluster {name}")
        self._has_named_cluster = True
        return launcher, name

    def _here(self, campaign: Campaign) -> Ended:
        from scalejudge.analyzer.campaign import slurm
        from scalejudge.analyzer.campaign.runner import run_here
        from scalejudge.analyzer.data.failures import add_failures

        launcher, simulated = self._launcher(campaign)
        try:
            with campaign.claim(self.name, slurm.is_queued, simulated):
                failures = run_here(campaign, launcher, self.timeout, self.console)
                add_failures(campaign.folder, [each for each in failures.values() if each.kind == "deadlock"])
                return Ended(failures)
        except KeyboardInterrupt:
            print(
                "scalejudge: interrupted. Finished runs are kept; the same command resumes.", file=sys.stderr
            )
            return Ended(None)

    def _under_slurm(self, campaign: Campaign, patience: float, timeout: float | None) -> Ended:
        from scalejudge.analyzer.campaign.slurm import Slurm, is_queued
        from scalejudge.analyzer.campaign.submission import Submission

        slurm = Slurm.configure(vars(self._arguments), timeout)
        with campaign.claim("slurm", is_queued) as identifier:
            submission = Submission(campaign, slurm, identifier, self.console)
            try:
                failures = submission.run(patience)
            except KeyboardInterrupt:
                failures = None
        if failures is None or submission.queued:
            numbers = " ".join(str(number) for _, number in submission.queued.values())
            opening = "scalejudge: interrupted. " if failures is None else ""
            self.console.print(
                f"{opening}Submitted jobs go on, and file their own profiles; the same command reattaches."
            )
            if numbers:
                self.console.print(f"To end them: scancel {numbers}")
        return Ended(failures, bool(submission.queued))
