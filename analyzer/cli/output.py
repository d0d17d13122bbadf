"""The output options that every reporting command shares."""

from __future__ import annotations

import argparse
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import warn, write_json, write_text

if TYPE_CHECKING:
    from scalejudge.analyzer.data.report import Report
    from scalejudge.analyzer.provenance.vetting import Vetting
    from scalejudge.analyzer.transfer.forecast import Forecast

_FORMS = ("json", "html", "markdown", "junit", "sarif")
_PRECIOUS_NAME = r"(?i)(\.(sjprofile|cubex|darshan|c|cc|cpp|cxx|h|hpp|f|f90)|(^|/)campaign\.json)$"
_PRECIOUS_START = rb'\x7fELF|\{"format":"scalejudge-profile"|# darshan log'
_REPORT = rb'(?i)"\$?schema"|"scalejudge-|<!doctype|<\?xml'
_KEPT = "holds measurements or code, and is not overwritten; was the output's name left out?"


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", metavar="FILE", help="write the report as JSON; - for standard output, alone"
    )
    parser.add_argument("--html", metavar="FILE", help="write the report as one HTML page")
    parser.add_argument(
        "--no-source", action="store_true", help="quote no source code in any form of the report"
    )


def add_limit_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--memory", metavar="SIZE", help="what a rank may allocate (default 2GiB)")
    parser.add_argument(
        "--limit",
        action="append",
        default=[],
        metavar="KIND=VALUE",
        help="another limit, such as mpi-tag=8388607 or peers=2000",
    )


def add_ci_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for CI")
    group.add_argument(
        "--fail-on",
        metavar="LIST",
        help="exit 1 on any of these verdicts, or on hazard or limit; comma-separated",
    )
    group.add_argument("--markdown", metavar="FILE", help="write a summary for a merge request")
    group.add_argument("--junit", metavar="FILE", help="write JUnit XML, in which what trips the gate fails")
    add_sarif_argument(group)


def add_sarif_argument(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--sarif", metavar="FILE", help="write the findings as SARIF, for a merge request")


def destinations(arguments: argparse.Namespace) -> list[str]:
    return [name for form in _FORMS if (name := getattr(arguments, form, None))]


def check_outputs(arguments: argparse.Namespace, inputs: list[str]) -> None:
    for name in (named := destinations(arguments)):
        if named.count(name) > 1:
            raise InputError(
                f"only one form of the report can go to {'standard output' if name == '-' else name}"
            )
        refuse_overwriting(name, inputs)
        # With its name forgotten, an option takes the first of the shell's matches.
        is_like_input = any(
            Path(other).suffix == Path(name).suffix and Path(other).is_file() for other in inputs
        )
        if is_like_input and (start := _start_of(Path(name))) and not re.search(_REPORT, start):
            raise InputError(f"{name}: {_KEPT}")


def refuse_overwriting(output: str, inputs: list[str]) -> None:
    """In Extra-P, `--json FILE` names the input."""
    if Path(output).resolve() in [Path(name).resolve() for name in inputs]:
        raise InputError(f"{output}: is also an input; choose another name for the output")
    start = _start_of(Path(output))
    if start and (re.search(_PRECIOUS_NAME, output) or re.match(_PRECIOUS_START, start)):
        raise InputError(f"{output}: {_KEPT}")


def _start_of(path: Path) -> bytes:
    with suppress(OSError), open(path if path.is_file() else os.devnull, "rb") as file:
        return file.read(4096)
    return b""


def emit(report: Report, arguments: argparse.Namespace) -> None:
    """The report goes wherever the options say, and then its warnings to standard error."""
    from scalejudge.analyzer.report import print_report, render_html

    check_outputs(arguments, [])
    if "-" not in destinations(arguments):
        print_report(report, not arguments.no_source)
        sys.stdout.flush()
    for warning in report.warnings:
        warn(warning)
    if arguments.json:
        write_text(arguments.json, report.json_text())
    if arguments.html:
        write_text(arguments.html, render_html(report, not arguments.no_source))
    if arguments.sarif:
        from scalejudge.analyzer.report import sarif

        write_text(arguments.sarif, sarif.render([sarif.run_of(report)]))


def exit_status(report: Report, chosen: list[str]) -> int:
    """It says which of the chosen gates tripped."""
    from scalejudge.analyzer.report import gates

    tripped = gates.tripped(report, chosen)
    for line in gates.told(tripped):
        print(line, file=sys.stderr)
    return 1 if tripped else 0


def emit_result(result: Vetting | Forecast, text: str, destination: str | None) -> None:
    """As `emit`, for a result that has only text and JSON."""
    for warning in result.warnings:
        warn(warning)
    if destination != "-":
        write_text("-", text)
    if destination:
        write_json(destination, result.to_json())
