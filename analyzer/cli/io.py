"""`scalejudge io`: what is wrong with the I/O in Darshan logs."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from scalejudge.analyzer.cli.ask import add_notes_argument, chosen_notes
from scalejudge.analyzer.cli.llm import add_llm_arguments, chosen_judge
from scalejudge.analyzer.cli.output import check_outputs, destinations, warn, write_json, write_text
from scalejudge.analyzer.support.errors import InputError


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
    from scalejudge.analyzer.darshan import findings, reading, recognition, report
    from scalejudge.analyzer.report.wording import printable

    paths, judge = recognition.named_logs(arguments.logs), chosen_judge(arguments)
    check_outputs(arguments, list(map(str, paths)))
    if arguments.notes and not judge:
        raise InputError("--notes is for the language model's diagnosis, so it needs --llm")
    reports, refused = [], []
    for path in paths:
        try:
            reports.append(report.examine(reading.read_log(path)))
        except InputError as error:
            print(f"scalejudge: error: {printable(str(error))}", file=sys.stderr)
            refused.append((str(path), str(error)))
    if not reports:
        return 2
    if judge:
        from scalejudge.analyzer.darshan.diagnosis import Diagnostician

        diagnostician = Diagnostician(judge, chosen_notes(arguments))
        for each in reports:
            diagnostician.diagnose(each)
    for each in reports:
        for warning in each.warnings:
            warn(f"{each.path}: {warning}")
    if "-" not in destinations(arguments):
        from scalejudge.analyzer.darshan.terminal import print_logs

        print_logs(reports)
    if arguments.json:
        document = {"schema": report.SCHEMA, "logs": [each.to_json() for each in reports]}
        document["refused"] = [{"path": path, "cause": cause} for path, cause in refused]
        write_json(arguments.json, document)
    if arguments.html:
        from scalejudge.analyzer.report.web import render_page

        context = {"reports": reports, "refused": refused, "percent": findings.percent}
        write_text(arguments.html, render_page("scalejudge.analyzer.darshan", "page.html", (), **context))
    return 2 if refused else 0
