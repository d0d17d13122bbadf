"""scalejudge run"""

from __future__ import annotations

import argparse
import signal
import sys
from pathlib import Path
from typing import Any

from scalejudge.analyzer.errors import InputError


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "run",
        help="run a program over a grid of parameters",
        description="Runs every combination of the parameters. The same command again resumes.",
    )
    parser.add_argument(
        "--param", action="append", default=[], metavar="NAME=V,V,...", help="p is the number of ranks"
    )
    parser.add_argument(
        "--repeat", type=int, default=1, metavar="R", help="runs of each combination (default 1)"
    )
    parser.add_argument(
        "--bind",
        action="append",
        default=[],
        metavar="NAME[=SOURCE_NAME]",
        help="the variable that holds a parameter; `analyze` finds it in the profiles",
    )
    parser.add_argument("--launcher", help="how jobs start: mpirun")
    parser.add_argument("--mpirun", metavar="COMMAND", help="the mpirun to use, with any options")
    parser.add_argument("--timeout", metavar="SECONDS", help="end a run that takes longer")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="where profiles go")
    parser.add_argument("command", nargs="+", metavar="-- PROGRAM", help="{n} and {n*p} stand for values")
    parser.set_defaults(handler=_run)


def _run(arguments: argparse.Namespace) -> int:
    from rich.console import Console

    from scalejudge.analyzer.campaign.grid import jobs_of, parse_grid, unused_parameters
    from scalejudge.analyzer.campaign.mpirun import Mpirun
    from scalejudge.analyzer.campaign.runner import Campaign, summaries_of
    from scalejudge.analyzer.parameters import parse_value
    from scalejudge.analyzer.settings import setting

    if (launcher := setting("launcher", arguments.launcher) or "mpirun") != "mpirun":
        raise InputError(f"--launcher {launcher}: this version starts jobs with mpirun only")
    if arguments.repeat < 1:
        raise InputError(f"--repeat {arguments.repeat}: must be at least 1")
    timeout = setting("timeout", arguments.timeout)
    grid = parse_grid(arguments.param)
    jobs = jobs_of(grid, arguments.repeat, arguments.command)
    if arguments.bind and (summaries := summaries_of(jobs[0].command)):
        from scalejudge.analyzer.expectation import check_binds

        check_binds(summaries, arguments.bind, tuple(grid))
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    for name in unused_parameters(grid, arguments.command):
        console.print(
            f"scalejudge: warning: the command has no {{{name}}}, so every value of {name} runs alike"
        )
    campaign = Campaign(
        arguments.output,
        tuple(arguments.command),
        jobs,
        Mpirun.find(arguments.mpirun),
        tuple("".join(bind.split()) for bind in arguments.bind),
        parse_value(timeout, "the time limit", "--timeout") if timeout else None,
    )
    for request in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(request) is signal.SIG_DFL:
            signal.signal(request, signal.default_int_handler)
    try:
        failures = campaign.run(console)
    except KeyboardInterrupt:
        print("scalejudge: interrupted. Finished runs are kept; the same command resumes.", file=sys.stderr)
        return 130
    if failures:
        console.print(
            f"scalejudge: {len(failures)} of {len(jobs)} runs failed; the same command retries them:"
        )
        console.print("\n".join(f"  {failure}" for failure in failures))
    if len(failures) < len(jobs):
        console.print(f"Next: scalejudge analyze {arguments.output}")
    return 3 if failures else 0
