"""scalejudge run"""

from __future__ import annotations

import argparse
import os
import shlex
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.settings import setting

if TYPE_CHECKING:
    from rich.console import Console

    from scalejudge.analyzer.campaign.folder import Campaign
    from scalejudge.analyzer.campaign.runner import Launcher

# The options that belong to some launchers only.
LAUNCHERS = {
    "mpirun": ("mpirun",),
    "slurm": ("mpirun", "account", "partition", "time", "sbatch", "no_wait"),
    "simgrid": ("cluster",),
}


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "run",
        help="run a program over a grid of parameters, or as a plan says",
        description="Runs every combination of the parameters, or a plan. The same command again resumes.",
    )
    parser.add_argument(
        "--param", action="append", default=[], metavar="NAME=V,V,...", help="p is the number of ranks"
    )
    parser.add_argument("--repeat", type=int, metavar="R", help="runs of each combination (default 1)")
    parser.add_argument(
        "--plan", type=Path, metavar="FILE", help="make the runs that `scalejudge plan` chose"
    )
    parser.add_argument(
        "--bind",
        action="append",
        default=[],
        metavar="NAME[=SOURCE_NAME]",
        help="the variable that holds a parameter; `analyze` finds it in the profiles",
    )
    parser.add_argument("--launcher", help="how jobs start: mpirun (default), slurm or simgrid")
    parser.add_argument("--mpirun", metavar="COMMAND", help="the mpirun or srun to use, with any options")
    parser.add_argument("--timeout", metavar="SECONDS", help="end a run that takes longer")
    parser.add_argument(
        "--dry-run", action="store_true", help="print the commands or job scripts; run nothing"
    )
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="where profiles go")
    parser.add_argument("command", nargs="*", metavar="-- PROGRAM", help="{n} and {n*p} stand for values")
    slurm = parser.add_argument_group("with --launcher slurm")
    slurm.add_argument("--account", help="the account to charge")
    slurm.add_argument("--partition", help="the partition to run in")
    slurm.add_argument("--time", metavar="LIMIT", help="each job's time limit: minutes, or HH:MM:SS")
    slurm.add_argument(
        "--sbatch", metavar="OPTIONS", help="more options, such as --sbatch='--exclusive -C skx'"
    )
    slurm.add_argument("--no-wait", action="store_true", help="submit, and return at once")
    parser.add_argument_group("with --launcher simgrid").add_argument(
        "--cluster",
        metavar="FIGURES|FILE",
        help="such as latency=1us,bandwidth=12.5GBps,cores=1 (the default), or a SimGrid platform file",
    )
    parser.set_defaults(handler=_run)


def _launcher_name(arguments: argparse.Namespace) -> str:
    name = setting("launcher", arguments.launcher) or "mpirun"
    if name not in LAUNCHERS:
        raise InputError(f"--launcher {name}: choose one of {', '.join(LAUNCHERS)}")
    for other, options in LAUNCHERS.items():
        for option in options:
            if getattr(arguments, option) and option not in LAUNCHERS[name]:
                raise InputError(f"--{option.replace('_', '-')} is for --launcher {other}, not {name}")
    return name


def _campaign(arguments: argparse.Namespace, console: Console) -> Campaign:
    from scalejudge.analyzer.campaign.folder import Campaign, summaries_of
    from scalejudge.analyzer.campaign.grid import jobs_of, parse_grid, unused_parameters
    from scalejudge.analyzer.campaign.plan_file import Plan, read_plan

    if arguments.plan and (arguments.param or arguments.repeat is not None):
        raise InputError("--plan names every run; leave out --param and --repeat")
    if arguments.repeat is not None and arguments.repeat < 1:
        raise InputError(f"--repeat {arguments.repeat}: must be at least 1")
    plan = read_plan(arguments.plan) if arguments.plan else Plan([])
    command, binds = tuple(arguments.command or plan.command), arguments.bind or plan.binds
    if not command:
        raise InputError("name the program after --, such as: -- ./app {n}")
    if arguments.plan:
        jobs = plan.jobs(command)
    else:
        jobs = jobs_of(parse_grid(arguments.param), arguments.repeat or 1, command)
    if jobs and binds and (summaries := summaries_of(jobs[0].command)):
        from scalejudge.analyzer.expectation import check_binds

        check_binds(summaries, binds, tuple(jobs[0].point))
    values = {name: sorted({job.point[name] for job in jobs}) for job in jobs[:1] for name in job.point}
    for name in unused_parameters(values, command):
        console.print(
            f"scalejudge: warning: the command has no {{{name}}}, so every value of {name} runs alike"
        )
    return Campaign(arguments.output, command, jobs, tuple("".join(bind.split()) for bind in binds))


def _run(arguments: argparse.Namespace) -> int:
    from rich.console import Console

    from scalejudge.analyzer.campaign.simgrid import simulated_program
    from scalejudge.analyzer.data.parameters import parse_value

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    launcher, limit = _launcher_name(arguments), setting("timeout", arguments.timeout)
    timeout = parse_value(limit, "the time limit", "--timeout") if limit else None
    campaign = _campaign(arguments, console)
    if not campaign.jobs:
        console.print(f"{arguments.plan} holds no run, so there is nothing to do")
        return 0
    if launcher != "simgrid" and simulated_program(campaign.jobs[0].command) is not None:
        raise InputError(f"{campaign.template[0]}: built for SimGrid; run it with --launcher simgrid")
    for request in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(request) is signal.SIG_DFL:
            signal.signal(request, signal.default_int_handler)
    if launcher == "slurm":
        return _under_slurm(campaign, arguments, timeout, console)
    return _here(campaign, launcher, arguments, timeout, console)


def _here(
    campaign: Campaign, name: str, arguments: argparse.Namespace, timeout: float | None, console: Console
) -> int:
    from scalejudge.analyzer.campaign import cluster, slurm
    from scalejudge.analyzer.campaign.folder import summaries_of
    from scalejudge.analyzer.campaign.runner import run_here
    from scalejudge.analyzer.campaign.simgrid import Simgrid
    from scalejudge.analyzer.support.mpirun import Mpirun

    launcher: Launcher
    simulated = None
    if name == "simgrid":
        described = cluster.describe(
            setting("cluster", arguments.cluster), max(j.ranks for j in campaign.jobs)
        )
        summaries_of(campaign.jobs[0].command)  # names a missing program as such
        launcher, simulated = (
            Simgrid.find(described, campaign.jobs[0].command),
            described.name + ",compute=timed" * (not described.counts_blocks),
        )
        console.print(f"Times are simulated by SimGrid, on the cluster {simulated}")
    else:
        launcher = Mpirun.find(arguments.mpirun)
    if arguments.dry_run:
        for job in (job for job in campaign.jobs if not campaign.is_done(job)):
            words = launcher.words(job, ()) if isinstance(launcher, Mpirun) else job.command
            print(f"# {job.name}\n{shlex.join(words)}")
        return 0
    try:
        with campaign.claim(name, slurm.is_queued, simulated):
            return _conclude(campaign, run_here(campaign, launcher, timeout, console), console)
    except KeyboardInterrupt:
        print("scalejudge: interrupted. Finished runs are kept; the same command resumes.", file=sys.stderr)
        return 130


def _under_slurm(
    campaign: Campaign, arguments: argparse.Namespace, timeout: float | None, console: Console
) -> int:
    from scalejudge.analyzer.campaign.slurm import Slurm, is_queued
    from scalejudge.analyzer.campaign.submission import Submission
    from scalejudge.analyzer.data.campaign_record import read_record

    slurm = Slurm.configure(vars(arguments), timeout)
    if arguments.dry_run:
        identifier = str((read_record(campaign.folder) or {}).get("id", ""))
        pending = [job for job in campaign.jobs if not campaign.is_done(job)]
        scripts = [
            slurm.script(campaign, job, identifier if identifier.isalnum() else "new") for job in pending
        ]
        sys.stdout.buffer.write(os.fsencode("\n".join(scripts)))
        console.print(f"{len(pending)} of {len(campaign.jobs)} runs are still to make; nothing was submitted")
        return 0
    with campaign.claim("slurm", is_queued) as identifier:
        submission = Submission(campaign, slurm, identifier, console)
        try:
            failures = submission.run(wait=not arguments.no_wait)
        except KeyboardInterrupt:
            failures = None
    if failures is None or submission.queued:
        numbers = " ".join(str(number) for _, number in submission.queued.values())
        console.print(
            f"{'scalejudge: interrupted. ' * (failures is None)}Submitted jobs go on, and file their own"
            " profiles; the same command reattaches." + (f"\nTo end them: scancel {numbers}" * bool(numbers))
        )
    return 130 if failures is None else _conclude(campaign, failures, console, not submission.queued)


def _conclude(campaign: Campaign, failures: list[str], console: Console, has_ended: bool = True) -> int:
    if failures:
        console.print(
            f"scalejudge: {len(failures)} of {len(campaign.jobs)} runs failed; the same command retries them:"
        )
        console.print("\n".join(f"  {failure}" for failure in failures))
    if has_ended and len(failures) < len(campaign.jobs):
        console.print(f"Next: scalejudge analyze {shlex.quote(str(campaign.folder))}")
    return 3 if failures else 0
