"""scalejudge run"""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scalejudge.analyzer.cli import launching
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import output_folder

if TYPE_CHECKING:
    from rich.console import Console

    from scalejudge.analyzer.campaign.folder import Campaign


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
    parser.add_argument(
        "--dry-run", action="store_true", help="print the commands or job scripts; run nothing"
    )
    parser.add_argument(
        "-o", "--output", required=True, type=output_folder, metavar="DIR", help="where profiles go"
    )
    launching.add_recipe_arguments(parser)
    launching.add_arguments(parser, may_detach=True)
    parser.set_defaults(handler=_run)


def _campaign(arguments: argparse.Namespace, console: Console) -> Campaign:
    from scalejudge.analyzer.campaign.folder import Campaign
    from scalejudge.analyzer.campaign.grid import jobs_of, parse_grid
    from scalejudge.analyzer.campaign.plan_file import Plan, read_plan

    if arguments.plan and (arguments.param or arguments.repeat is not None):
        raise InputError("--plan names every run; leave out --param and --repeat")
    if arguments.repeat is not None and arguments.repeat < 1:
        raise InputError(f"--repeat {arguments.repeat}: must be at least 1")
    plan = read_plan(arguments.plan) if arguments.plan else Plan([])
    recipe = launching.with_standard_input(launching.chosen_recipe(arguments, plan.recipe))
    if arguments.plan:
        jobs = replace(plan, recipe=recipe).jobs()
    else:
        jobs = jobs_of(parse_grid(arguments.param), arguments.repeat or 1, recipe)
    values = {name: sorted({job.point[name] for job in jobs}) for job in jobs[:1] for name in job.point}
    return checked(
        Campaign(arguments.output, recipe, jobs, tuple(arguments.bind or plan.binds)), values, console
    )


def checked(campaign: Campaign, values: Mapping[str, Sequence[float]], console: Console) -> Campaign:
    """Refuses what cannot work, before any core-hours are spent."""
    from scalejudge.analyzer.campaign.grid import unused_parameters

    recipe, binds = campaign.recipe, campaign.binds
    if not recipe.command:
        raise InputError("name the program after --, such as: -- ./app {n}")
    builds = list(campaign.builds().values()) if binds and not recipe.build else []
    if len(builds) == 1 and builds[0]:
        from scalejudge.analyzer.expectation import check_binds

        check_binds(builds[0], binds, tuple(values))
    for name in unused_parameters(values, recipe):
        console.print(
            f"scalejudge: warning: the command has no {{{name}}}, so every value of {name} runs alike"
        )
    return replace(campaign, binds=tuple("".join(bind.split()) for bind in binds))


def _run(arguments: argparse.Namespace) -> int:
    launch = launching.Launch(arguments)
    campaign = _campaign(arguments, launch.console)
    if not campaign.jobs:
        launch.console.print(f"{arguments.plan} holds no run, so there is nothing to do")
        return 0
    if arguments.dry_run:
        launch.show(campaign)
        return 0
    ended = launch.make(campaign)
    if ended.failures is not None and not ended.is_queued and len(ended.failures) < len(campaign.jobs):
        launch.console.print(f"Next: scalejudge analyze {shlex.quote(str(campaign.folder))}")
    return ended.status
