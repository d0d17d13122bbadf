"""scalejudge transfer"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scalejudge.analyzer.cli.output import emit_result, refuse_overwriting
from scalejudge.analyzer.support import phrases
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import write_text
from scalejudge.analyzer.support.settings import setting

if TYPE_CHECKING:
    from scalejudge.analyzer.transfer.composition import TimeComposition


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "transfer",
        help="predict another machine from one to three runs there",
        description="Carries a study over to another machine. Without NEW, names the runs to make there.",
    )
    add = parser.add_argument
    add("study", metavar="STUDY", help="the runs on the first machine, as `analyze` reads them")
    add("new", nargs="*", metavar="NEW", help="a few runs of the same code on the other machine")
    add("--at", metavar="POINT", help="predict for this point too, such as p=4096 (default: the largest run)")
    add("--json", metavar="FILE", help="write the predictions as JSON; - for standard output, alone")
    add("--plan", metavar="FILE", help="without NEW: write the runs to make, for `run --plan`")
    parser.set_defaults(handler=_transfer)


def _transfer(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer import api
    from scalejudge.analyzer.transfer.composition import TimeComposition
    from scalejudge.analyzer.transfer.forecast import forecast

    if arguments.plan if arguments.new else arguments.json:
        raise InputError("--json needs the runs on the new machine, and --plan is for choosing them")
    for output in filter(None, (arguments.json, arguments.plan)):
        refuse_overwriting(output, [arguments.study, *arguments.new])
    study, runs = api.load(arguments.study).without_io(), api.load(arguments.new) if arguments.new else None
    composition = TimeComposition(study, api.analyze(study, setting("at", arguments.at)))
    if runs is None:
        _propose(composition, arguments)
        return 0
    result = forecast(composition, runs)
    emit_result(result, result.text(), arguments.json)
    return 0


def _propose(composition: TimeComposition, arguments: argparse.Namespace) -> None:
    from scalejudge.analyzer.campaign.folder import recorded_recipe
    from scalejudge.analyzer.campaign.plan_file import Plan, PlannedRun

    runs = [
        PlannedRun(composition.named(point), 1, what) for point, what in composition.telling_points().items()
    ]
    if arguments.plan != "-":
        print("Make these runs on the new machine, then give their folder too:")
        for run in runs:
            print(phrases.printable(f"  {phrases.point(run.point)}  for {run.purpose}"))
    if arguments.plan:
        recipe = recorded_recipe(Path(arguments.study))
        write_text(arguments.plan, Plan(runs, recipe, composition.experiment.binds).text())
