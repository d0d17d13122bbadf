"""`scalejudge export`: measurements in other tools' formats."""

from __future__ import annotations

import argparse

from scalejudge.analyzer.cli.output import refuse_overwriting
from scalejudge.analyzer.support.output import warn


def add_parser(subparsers: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = subparsers.add_parser(
        "export",
        help="write measurements for Extra-P, Cube or a spreadsheet, or as an RO-Crate",
        description="Writes anything that `analyze` reads in another format, or as an RO-Crate.",
    )
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help="anything that analyze reads")
    parser.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        required=True,
        help="a file, or - with --format; for cubex or ro-crate, a new folder",
    )
    parser.add_argument(
        "--format",
        choices=("text", "json", "jsonl", "talpas", "extra-p", "csv", "cubex", "ro-crate"),
        help="default: by the suffix of the output (.txt, .json, .jsonl, .extra-p, .csv; .zip for ro-crate)",
    )
    parser.add_argument(
        "--license", metavar="URL|TEXT", help="for ro-crate: the terms on which the data may be used"
    )
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer import api

    refuse_overwriting(arguments.output, arguments.inputs)
    experiment = api.load(arguments.inputs)
    for warning in experiment.warnings + api.export(
        experiment, arguments.output, arguments.format, arguments.license
    ):
        warn(warning)
    return 0
