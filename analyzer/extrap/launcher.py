"""`scalejudge-extrap`: Extra-P's own command line or window, with scalejudge among its modelers."""

from __future__ import annotations

import argparse
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import warn, write_text

if TYPE_CHECKING:
    from scalejudge.analyzer.data.report import Report


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scalejudge-extrap",
        description="Runs Extra-P with scalejudge as its modeler. Other options are those of extrap --help.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--expect", metavar="FILE", type=Path, help="compare with `scalejudge expect --json FILE`"
    )
    parser.add_argument("--at", metavar="POINT", help="predict for this point, such as p=4096")
    parser.add_argument(
        "--report", metavar="FILE", help="also write scalejudge's report: .html, or else JSON"
    )
    parser.add_argument("--gui", action="store_true", help="open Extra-P's window; choose the modeler there")
    return parser


def _tell(report: Report, destination: str | None) -> None:
    """Standard output stays Extra-P's, so verdicts go to standard error."""
    from scalejudge.analyzer.extrap.modeler import comments
    from scalejudge.analyzer.report import render_html

    for warning in report.warnings:
        warn(warning)
    for entry in report.regions:
        if entry.verdict != "unchecked" or entry.hazard:
            print("->".join(entry.region.callpath), *comments(report, entry), sep="\n    ", file=sys.stderr)
    if destination:
        write_text(destination, render_html(report) if destination.endswith(".html") else report.json_text())


def _launch(options: argparse.Namespace, words: list[str]) -> None:
    if importlib.util.find_spec("extrap") is None:
        raise InputError(
            "Extra-P is not installed here. It needs NumPy 1.26, so give it an environment of its own, "
            'and install scalejudge there from its source folder: pip install ".[extrap]"'
        )
    from scalejudge.analyzer.extrap import expected, modeler

    claims = expected.read_claims(options.expect) if options.expect else None
    modeler.register(claims, options.at, lambda report: _tell(report, options.report))
    if options.gui:
        from extrap.extrap import extrapgui

        extrapgui.main(args=words)
        return
    from extrap.extrap import extrapcmd
    from extrap.util.exceptions import FileFormatError

    chosen = any(word.partition("=")[0] == "--modeler" for word in words)
    try:
        extrapcmd.main(words if chosen else ["--modeler", modeler.NAME, *words], prog="scalejudge-extrap")
    except FileFormatError as error:
        raise InputError(f"Extra-P cannot read the input: {error}; `scalejudge analyze` may") from None


def main(words: Sequence[str] | None = None) -> int:
    try:
        _launch(*_parser().parse_known_args(words))
    except InputError as error:
        print(f"scalejudge-extrap: error: {error}", file=sys.stderr)
        return 2
    return 0
