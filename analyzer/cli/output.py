"""The output options that every reporting command shares."""

from __future__ import annotations

import argparse
import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from scalejudge.analyzer.errors import InputError

if TYPE_CHECKING:
    from scalejudge.analyzer.report import Report


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", metavar="FILE", help="write the report as JSON; - for standard output, alone"
    )
    parser.add_argument("--html", metavar="FILE", help="write the report as one HTML page")


def warn(message: str) -> None:
    print("warning:", re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", message), file=sys.stderr)


def refuse_overwriting(output: str, inputs: list[str]) -> None:
    """In Extra-P, `--json FILE` names the input."""
    if Path(output).resolve() in [Path(name).resolve() for name in inputs]:
        raise InputError(f"{output}: is also an input; choose another name for the output")


def emit(report: Report, arguments: argparse.Namespace) -> None:
    """Warnings go to standard error, then the report to wherever the options say."""
    from scalejudge.analyzer.report import print_report, render_html

    if arguments.json == arguments.html == "-":
        raise InputError("only one of --json and --html can go to standard output")
    for warning in report.warnings:
        warn(warning)
    if "-" not in (arguments.json, arguments.html):
        print_report(report)
    if arguments.json:
        write_text(arguments.json, json_text(report))
    if arguments.html:
        write_text(arguments.html, render_html(report))


def json_text(report: Report) -> str:
    """One region a line: quick to write, and still fit for grep and diff."""
    document = report.to_json()
    encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode
    regions = ",\n  ".join(map(encode, document.pop("regions")))
    fields = "".join(f" {encode(name)}: {encode(value)},\n" for name, value in document.items())
    return f'{{\n{fields} "regions": [\n  {regions}\n ]\n}}\n'


def write_text(destination: str, text: str) -> None:
    from scalejudge.analyzer.profiles.files import write_atomically

    if destination == "-":
        sys.stdout.write(text)
    else:
        write_atomically(Path(destination), text.encode(errors="replace"))
