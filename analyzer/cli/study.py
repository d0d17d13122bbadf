"""scalejudge study"""

from __future__ import annotations

import argparse
import re
import shlex
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scalejudge.analyzer.cli import analyze, launching
from scalejudge.analyzer.cli.run import checked
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import output_folder
from scalejudge.analyzer.support.settings import setting

if TYPE_CHECKING:
    from scalejudge.analyzer.campaign.folder import Campaign
    from scalejudge.analyzer.campaign.ladders import Ladder
    from scalejudge.analyzer.campaign.rounds import Study
    from scalejudge.analyzer.data.experiment import Experiment
    from scalejudge.analyzer.data.report import Report

MINUTES = 10
# Unless --param p says otherwise. Under Slurm each rank is paid for, and an emulated one is cheap.
_MOST_RANKS = {"emulate": 16384, "mpirun": 256, "slurm": 128, "simgrid": 512}
_FEWEST_RANKS, _LINES_OF_A_LOG = 16, 6
_FOR_THE_JUDGE, _FOR_OUTPUT = 0.3, 10  # a part of the time; seconds
_FOR_ITS_ANSWERS = 0.2  # a part of the time that is left for the judge


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "study",
        help="from a binary to an answer: choose the runs, make them, and report",
        description="Plans, runs and analyses in rounds, until the answer at --at is settled or the time is"
        " spent. The same command again resumes.",
    )
    add = parser.add_argument
    add(
        "--param",
        action="append",
        default=[],
        metavar="NAME=LOW..HIGH|V,V,...",
        help="the values that runs may take; those of p, the number of ranks, are chosen if it is left out",
    )
    add("--where", action="append", default=[], metavar="CONDITION", help="such as cube(p), if you know it")
    add("--minutes", metavar="M", help=f"for the whole command (default {MINUTES})")
    add("-o", "--output", type=output_folder, metavar="DIR", help="where profiles go (default study-PROGRAM)")
    analyze.add_analysis_arguments(parser)
    launching.add_recipe_arguments(parser)
    launching.add_target_run_argument(parser)
    launching.add_arguments(parser)
    parser.set_defaults(handler=_study)


def _study(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer.campaign.constraints import Constraint
    from scalejudge.analyzer.campaign.folder import Campaign, holding
    from scalejudge.analyzer.campaign.rounds import Study
    from scalejudge.analyzer.campaign.targets.asking import TargetRuns
    from scalejudge.analyzer.data.parameters import parse_value
    from scalejudge.analyzer.data.target import completed, parse_target

    started = time.monotonic()
    seconds = 60 * parse_value(setting("minutes", arguments.minutes) or str(MINUTES), "the time", "--minutes")
    launch = launching.Launch(arguments, is_for_study=True)
    has_target_runs = launching.makes_target_runs(arguments, launch)
    recipe = launching.with_standard_input(launching.chosen_recipe(arguments))
    analysis = analyze.ConfiguredAnalysis(
        arguments, [*recipe.command[:1], *(deck.template for deck in recipe.templates)]
    )
    ladders = _ladders(arguments, "emulate" if launch.emulates else launch.name)
    values = {name: [rung[0] for rung in ladder] for name, ladder in ladders.items()}
    smallest = recipe.job({name: listed[0] for name, listed in values.items()})
    program = re.sub(r"\{.*?\}", "", Path(recipe.command[0]).name) if recipe.command else ""
    folder = arguments.output or Path(f"study-{program}")
    campaign = checked(Campaign(folder, recipe, [smallest], tuple(arguments.bind)), values, launch.console)
    constraints = [Constraint.parse(text, list(ladders)) for text in arguments.where]

    # A size that --at leaves out is the largest allowed, whether or not there was time to run it.
    at = completed(setting("at", arguments.at), {name: listed[-1] for name, listed in values.items()})

    def analyse(experiment: Experiment, deadline: float) -> Report:
        return analysis.report(experiment, at, None, deadline)

    if analysis.judge and (server := analysis.judge.endpoint.server):
        paused = time.monotonic()
        server.fetch_model()
        started += time.monotonic() - paused
    launching.interrupt_on_requests_to_end()
    try:
        with holding(campaign.folder, "study"):
            own = seconds * (1 - _FOR_THE_JUDGE if analysis.judge else 1) - min(_FOR_OUTPUT, seconds / 20)
            target, formulas = (
                parse_target(at, {name: listed[-1] for name, listed in values.items()}) if at else (None, {})
            )
            checks = None
            if target and has_target_runs:
                checks = TargetRuns(
                    recipe, target, formulas, analysis.allowances, launch.ranks_per_host, constraints
                )
            study = Study(
                campaign, ladders, constraints, launch, own, launch.console.print, started, target, checks
            )
            if (report := study.run(analyse)) is None:
                return _without_a_run(study, campaign)
            if analysis.judge:  # once, since its answers choose no run
                report = _judged(report, analysis, at, study, started + seconds)
    except KeyboardInterrupt:
        print("scalejudge: interrupted. Finished runs are kept; the same command resumes.", file=sys.stderr)
        return launching.INTERRUPTED
    again = ["scalejudge", "analyze", str(folder), *(["--at", at] if at else [])]
    launch.console.print(f"To analyse these runs again: {shlex.join(again)}\n")
    status = analysis.conclude(report, str(folder))
    return 3 if report.failed_runs else status


def _judged(
    report: Report, analysis: analyze.ConfiguredAnalysis, at: str | None, study: Study, deadline: float
) -> Report:
    from scalejudge.analyzer.support.watchdog import OverBudgetError, bounded

    assert report.experiment is not None and analysis.judge is not None
    left = deadline - time.monotonic()
    # The answers that came in time must still be compared with the counts.
    endpoint = replace(analysis.judge.endpoint, deadline=deadline - left * _FOR_ITS_ANSWERS)
    try:
        with bounded(left):
            judged = analysis.report(report.experiment, at, replace(analysis.judge, endpoint=endpoint))
    except OverBudgetError:
        return report.with_warnings(
            "the time was up before the language model had answered; `analyze --llm` goes on"
        )
    return study.concluded(judged, report.ending)


def _ladders(arguments: argparse.Namespace, launcher: str) -> dict[str, Ladder]:
    from scalejudge.analyzer.campaign.ladders import ladders
    from scalejudge.analyzer.data.parameters import RANKS
    from scalejudge.analyzer.data.target import parse_target

    found = ladders(arguments.param, arguments.where, _MOST_RANKS[launcher])
    largest = {name: ladder[-1][0] for name, ladder in found.items()}
    target, _ = parse_target(setting("at", arguments.at), largest)  # a mistake shows before any run
    most = max(min(int(target[RANKS]), _MOST_RANKS[launcher]), _FEWEST_RANKS)
    return ladders(arguments.param, arguments.where, most)


def _without_a_run(study: Study, campaign: Campaign) -> int:
    from scalejudge.analyzer.campaign.folder import NO_PROFILE
    from scalejudge.analyzer.campaign.runner import unmeasured
    from scalejudge.analyzer.support.phrases import one_line

    if not study.trials.failures:
        if any(campaign.logs.glob("*.sbatch")):
            print("scalejudge: no job has ended yet; the same command reattaches", file=sys.stderr)
            return 3
        raise InputError("--where: no combination of the values meets it")
    name, first = next(iter(study.trials.failures.items()))
    if all(failure.cause == NO_PROFILE for failure in study.trials.failures.values()):
        raise unmeasured(campaign, campaign.recipe.job(first.point))
    log = campaign.logs / f"{name}.log"
    said = log.read_bytes()[:4096].decode(errors="replace").splitlines() if log.exists() else []
    lines = [one_line(line, 200) for line in said if line.strip("- ")][:_LINES_OF_A_LOG]
    print(
        f"scalejudge: all {len(study.trials.failures)} runs failed. The first was {first.line}",
        *(f"  {line}" for line in lines),
        sep="\n",
        file=sys.stderr,
    )
    return 3
