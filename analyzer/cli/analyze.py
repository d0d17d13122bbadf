"""`scalejudge analyze`: models, verdicts and a report from measurements."""

from __future__ import annotations

import argparse
import gc
import sys
from typing import TYPE_CHECKING

from scalejudge.analyzer.cli.llm import add_llm_arguments, chosen_judge
from scalejudge.analyzer.cli.output import add_output_arguments, emit, refuse_overwriting
from scalejudge.analyzer.errors import InputError
from scalejudge.analyzer.settings import setting

if TYPE_CHECKING:
    from scalejudge.analyzer.report import Report


def add_parser(subparsers: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = subparsers.add_parser(
        "analyze",
        help="find what stops the code from scaling, from its runs",
        description="Models every call path, predicts it at a larger scale, and gives a verdict on it.",
    )
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        nargs="+",
        help="a folder of runs, profiles, Score-P folders, Extra-P files or CSV; the format is detected",
    )
    parser.add_argument(
        "--at",
        metavar="POINT",
        help="predict for this point, such as p=4096,n=1000*p (default: the largest run)",
    )
    parser.add_argument(
        "--bind",
        metavar="NAME[=SOURCE_NAME]",
        action="append",
        default=[],
        help="the variable in the source that a parameter stands for, such as n=opts.nx",
    )
    parser.add_argument(
        "--fail-on",
        metavar="LIST",
        help="exit 1 if a region has one of these verdicts, or hazard; comma-separated",
    )
    parser.add_argument(
        "--cores",
        metavar="N",
        type=int,
        help="cores on a host, for imported data: times of runs with more ranks a host are not trusted",
    )
    add_llm_arguments(parser)
    add_output_arguments(parser)
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer import api

    gc.set_threshold(100_000)  # a large report is many small objects, and none is garbage
    for output in filter(None, (arguments.json, arguments.html)):
        refuse_overwriting(output, arguments.inputs)
    gates = _gates(setting("fail_on", arguments.fail_on))
    judge = chosen_judge(arguments)
    experiment = api.load(arguments.inputs, arguments.cores)
    report = api.analyze(experiment, at=setting("at", arguments.at), bind=arguments.bind, llm=judge)
    emit(report, arguments)
    tripped = {gate: count for gate in gates if (count := _regions_with(report, gate))}
    for gate, count in tripped.items():
        print(f"--fail-on {gate}: {count} region{'s' * (count != 1)}", file=sys.stderr)
    return 1 if tripped else 0


def _gates(text: str | None) -> list[str]:
    from scalejudge.analyzer.report import VERDICTS

    known = (*VERDICTS, "hazard")
    gates = [gate.strip().lower() for gate in (text or "").split(",") if gate.strip()]
    for gate in gates:
        if gate not in known:
            raise InputError(f"--fail-on: {gate!r} is not one of {', '.join(known)}")
    return gates


def _regions_with(report: Report, gate: str) -> int:
    """A finding trips its gate even where a graver one is the verdict."""
    return sum(
        entry.hazard if gate == "hazard" else gate in (entry.verdict, *(f.verdict for f in entry.findings))
        for entry in report.regions
    )
