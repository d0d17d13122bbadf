"""scalejudge check"""

from __future__ import annotations

import argparse
from typing import Any

from scalejudge.analyzer.cli import launching
from scalejudge.analyzer.cli.output import (
    add_limit_arguments,
    add_sarif_argument,
    check_outputs,
    emit,
    exit_status,
)
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.settings import setting

_SECONDS = 22  # after which no further run is started to narrow down a rank count


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "check",
        help="run a few ranks of the target with checks on, and see what breaks",
        description="Runs the first, an inner and the last rank of a job of any size, and plays the others."
        " Reports overflows, lost bits, overrun arrays, crashes and refusals, each with its"
        " first rank count.",
    )
    add = parser.add_argument
    add("--at", metavar="POINT", help="the target, such as p=100000,n=30")
    add("--where", action="append", default=[], metavar="CONDITION", help="such as cube(p), if you know it")
    add("--json", metavar="FILE", help="write the report as JSON; - for standard output, alone")
    add("--no-source", action="store_true", help="quote no source code in any form of the report")
    add("--fail-on", metavar="LIST", help="exit 1 on limit or hazard; comma-separated")
    add_sarif_argument(parser)
    add_limit_arguments(parser)
    add("--ranks-per-host", metavar="N", help="how many ranks share an emulated host (default 128)")
    launching.add_recipe_arguments(parser, builds=False)
    parser.set_defaults(handler=_check, html=None, build=None)


def _check(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer import api
    from scalejudge.analyzer.campaign.constraints import Constraint
    from scalejudge.analyzer.campaign.folder import summaries_of
    from scalejudge.analyzer.campaign.targets.asking import TargetRuns
    from scalejudge.analyzer.checks.common.allowances import Allowances
    from scalejudge.analyzer.data.program import link
    from scalejudge.analyzer.report import gates

    fail_on = gates.chosen_gates(arguments.fail_on, ("limit", "hazard"))
    allowances = Allowances.configured(arguments.memory, arguments.limit)
    recipe = launching.with_standard_input(launching.chosen_recipe(arguments))
    if not recipe.command:
        raise InputError("give the program after --, such as -- ./app {n}")
    check_outputs(arguments, [recipe.command[0], *(deck.template for deck in recipe.templates)])
    at, formulas = _target(setting("at", arguments.at), recipe.names)
    constraints = [Constraint.parse(text, list(at)) for text in arguments.where]
    summaries = summaries_of(recipe.job(at).command)
    launching.interrupt_on_requests_to_end()
    per_host = launching.ranks_per_host(arguments.ranks_per_host)
    examination, failed = TargetRuns(recipe, at, formulas, allowances, per_host, constraints).examine(
        _SECONDS, seeks_deadlock=True
    )
    report = api.assess_target_runs(examination, failed, link(summaries), allowances)
    emit(report, arguments)
    return exit_status(report, fail_on)


def _target(text: str | None, used: set[str]) -> tuple[dict[str, float], dict[str, str]]:
    from scalejudge.analyzer.data.parameters import RANKS
    from scalejudge.analyzer.data.placeholders import EDGES
    from scalejudge.analyzer.data.target import names_in, parse_target

    given = names_in(text)
    if missing := sorted(({RANKS} | used) - {*given, *EDGES}):
        raise InputError(f"--at: give {missing[0]}, such as --at p=100000,n=30")
    return parse_target(text, dict.fromkeys([RANKS, *given], 1.0))
