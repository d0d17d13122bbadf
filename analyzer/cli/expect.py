"""scalejudge expect"""

from __future__ import annotations

import argparse
import gc
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scalejudge.analyzer.cli.llm import add_llm_arguments, chosen_judge
from scalejudge.analyzer.cli.output import (
    add_limit_arguments,
    add_output_arguments,
    add_sarif_argument,
    destinations,
    emit,
    exit_status,
)
from scalejudge.analyzer.data.regions import Expectation
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import warn
from scalejudge.analyzer.support.settings import setting


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "expect",
        help="prove each call path's growth from the code, with no run",
        description="Proves how each call path grows, from a program built with the wrapper.",
    )
    parser.add_argument("binary", type=Path, metavar="BINARY")
    parser.add_argument(
        "--bind",
        action="append",
        default=[],
        metavar="NAME[=SOURCE_NAME]",
        help="a parameter, and the [function:]name[.field] that holds it",
    )
    parser.add_argument("--explain", metavar="FUNCTION", help="print the derivation, loop by loop")
    parser.add_argument(
        "--at", metavar="POINT", help="list the limits that break by this point, such as p=4096,n=1e6"
    )
    parser.add_argument("--fail-on", metavar="LIST", help="exit 1 on: limit, hazard")
    add_limit_arguments(parser)
    add_llm_arguments(parser)
    add_output_arguments(parser)
    add_sarif_argument(parser)
    parser.set_defaults(handler=_expect)


def _expect(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer import api
    from scalejudge.analyzer.checks.common.allowances import Allowances
    from scalejudge.analyzer.data.binaries import about_missing, load, read_program
    from scalejudge.analyzer.expectation import for_program
    from scalejudge.analyzer.expectation.cache import remembered
    from scalejudge.analyzer.expectation.explain import explain
    from scalejudge.analyzer.report import gates
    from scalejudge.analyzer.support.progress import stages

    gc.disable()  # the process is short, and all that it builds is in use until the end
    judge = chosen_judge(arguments)
    fail_on, at = gates.chosen_gates(arguments.fail_on, ("limit", "hazard")), setting("at", arguments.at)
    if "limit" in fail_on and not at:
        if arguments.fail_on:
            raise InputError("--fail-on limit needs --at, such as --at p=100000")
        warn("the setting `fail_on` names limit, but without --at no limit is looked for")
    allowances = Allowances.configured(arguments.memory, arguments.limit)
    program = read_program(arguments.binary)

    def prove() -> Expectation:
        with stages() as progress:
            analysis = for_program(program, arguments.bind, bool(arguments.explain or judge), progress)
            if judge:
                analysis = judge.completed(analysis)
        if arguments.explain:
            stream = sys.stderr if arguments.json == "-" else sys.stdout
            print(explain(analysis, arguments.explain), file=stream)
        return analysis.expectation

    is_plain = not (judge or arguments.explain)
    expectation = remembered(program.summaries, arguments.bind, None, prove) if is_plain else prove()
    gc.freeze()
    warnings = list(expectation.warnings)
    if missing := load(arguments.binary).missing:
        warnings.append(about_missing(missing))
    if arguments.explain and not destinations(arguments):
        for warning in warnings:
            warn(warning)
        return 0
    if at and not arguments.at:
        at, cautions = _part_that_applies(at, expectation.parameters, "limit" in fail_on)
        warnings += cautions
    target = _target(at, expectation.parameters) if at else None
    report = api.assess_code(expectation, program, target, allowances).with_warnings(*warnings)
    emit(report, arguments)
    return exit_status(report, fail_on)


def _part_that_applies(at: str, parameters: Sequence[str], is_gated: bool) -> tuple[str | None, list[str]]:
    """With warnings. The setting serves runs too, which may have other parameters than are bound here."""
    items, warnings = {item.partition("=")[0].strip(): item for item in at.split(",")}, []
    unbound, unset = items.keys() - set(parameters), set(parameters) - items.keys()
    if unbound:
        warnings.append(f"the setting `at` names {min(unbound)}, but limits in it need --bind")
    if unset and not is_gated:
        return None, [*warnings, f"no limits are listed, since the setting `at` does not give {min(unset)}"]
    return ",".join(item for name, item in items.items() if name not in unbound), warnings


def _target(at: str, parameters: Sequence[str]) -> tuple[dict[str, float], dict[str, str]]:
    from scalejudge.analyzer.data.target import parse_target

    target = parse_target(at, dict.fromkeys(parameters, 1.0))
    given = {item.partition("=")[0].strip() for item in at.split(",")}
    if missing := [name for name in parameters if name not in given]:
        raise InputError(f"--at: give {missing[0]} too, since no run says how large it is")
    return target
