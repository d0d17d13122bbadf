"""`scalejudge export`: measurements in other tools' formats."""

from __future__ import annotations

import argparse

from scalejudge.analyzer.cli.output import refuse_overwriting, warn


def add_parser(subparsers: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = subparsers.add_parser(
        "export",
        help="write measurements for Extra-P, Cube or a spreadsheet",
        description="Writes the busiest rank's values of anything that `analyze` reads in another format.",
    )
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help="anything that analyze reads")
    parser.add_argument(
        "-o", "--output", metavar="PATH", required=True, help="a file; for cubex, a new folder"
    )
    parser.add_argument(
        "--format",
        choices=("text", "json", "jsonl", "talpas", "extra-p", "csv", "cubex"),
        help="default: by the suffix of the output (.txt, .json, .jsonl, .extra-p, .csv)",
    )
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer import api

    refuse_overwriting(arguments.output, arguments.inputs)
    experiment = api.load(arguments.inputs)
    for warning in experiment.warnings + api.export(experiment, arguments.output, arguments.format):
        warn(warning)
    return 0
