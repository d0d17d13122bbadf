"""scalejudge vet"""

from __future__ import annotations

import argparse
from typing import Any

from scalejudge.analyzer.cli.output import check_outputs, emit_result


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "vet",
        help="find the runs and hosts to distrust",
        description="Flags runs and ranks whose blocks took odd times, and says what goes with that.",
    )
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help="anything that analyze reads")
    parser.add_argument(
        "--json", metavar="FILE", help="write the result as JSON; - for standard output, alone"
    )
    parser.set_defaults(handler=_vet)


def _vet(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer import api
    from scalejudge.analyzer.provenance.vetting import vet
    from scalejudge.analyzer.report.vetting import as_text

    check_outputs(arguments, arguments.inputs)
    vetting = vet(api.load(arguments.inputs))
    emit_result(vetting, as_text(vetting), arguments.json)
    return 0
