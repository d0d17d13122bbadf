"""`scalejudge io`: what is wrong with the I/O in Darshan logs."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from scalejudge.analyzer.cli.ask import add_notes_argument, chosen_notes
from scalejudge.analyzer.cli.llm import add_llm_arguments, chosen_judge
from scalejudge.analyzer.cli.output import check_outputs, destinations
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import warn, write_json, write_text


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "io",
        help="diagnose a job's I/O from its Darshan log",
        description="Finds what costs I/O time, with the evidence, the files and a remedy.",
    )
    parser.add_argument(
        "logs", metavar="LOG", nargs="+", help="a binary log, darshan-parser's text, or a folder"
    )
    parser.add_argument(
        "--json", metavar="FILE", help="write the report as JSON; - for standard output, alone"
    )
    parser.add_argument("--html", metavar="FILE", help="write the report as one HTML page")
    add_llm_arguments(parser, "add a language model's diagnosis, with citations", votes=False)
    add_notes_argument(parser)
    parser.set_defaults(handler=_io, trailing="logs")


def _io(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer.darshan import examination
    from scalejudge.analyzer.data.io_report import SCHEMA
    from scalejudge.analyzer.profiles.darshan import reading, recognition
    from scalejudge.analyzer.support.phrases import printable

    paths, judge = recognition.named_logs(arguments.logs), chosen_judge(arguments)
    check_outputs(arguments, list(map(str, paths)))
    if arguments.notes and not judge:
        raise InputError("--notes is for the language model's diagnosis, so it needs --llm")
    reports, refused = [], []
    for path in paths:
        try:
            reports.append(examination.examine(reading.read_log(path)))
        except InputError as error:
            print(f"scalejudge: error: {printable(str(error))}", file=sys.stderr)
            refused.append((str(path), str(error)))
    if not reports:
        return 2
    if judge:
        from scalejudge.analyzer.knowledge.diagnosis import Diagnostician

        diagnostician = Diagnostician(judge, chosen_notes(arguments))
        for each in reports:
            diagnostician.diagnose(each)
    for each in reports:
        for warning in each.warnings:
            warn(f"{each.path}: {warning}")
    if "-" not in destinations(arguments):
        from scalejudge.analyzer.report.io_terminal import print_logs

        print_logs(reports)
    if arguments.json:
        document = {"schema": SCHEMA, "logs": [each.to_json() for each in reports]}
        document["refused"] = [{"path": path, "cause": cause} for path, cause in refused]
        write_json(arguments.json, document)
    if arguments.html:
        from scalejudge.analyzer.report.web.io import render

        write_text(arguments.html, render(reports, refused))
    return 2 if refused else 0
