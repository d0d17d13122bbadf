"""scalejudge expect"""

from __future__ import annotations

import argparse
import gc
import sys
from pathlib import Path
from typing import Any

from scalejudge.analyzer.cli.llm import add_llm_arguments, chosen_judge
from scalejudge.analyzer.cli.output import add_output_arguments, emit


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
    add_llm_arguments(parser)
    add_output_arguments(parser)
    parser.set_defaults(handler=_expect)


def _expect(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer.data.binaries import read_program
    from scalejudge.analyzer.expectation import for_program
    from scalejudge.analyzer.expectation.explain import explain
    from scalejudge.analyzer.verdicts.code_alone import expectation_report

    gc.disable()  # the process is short, and all that it builds is in use until the end
    judge = chosen_judge(arguments)
    program = read_program(arguments.binary)
    analysis = for_program(program, arguments.bind, bool(arguments.explain or judge))
    if judge:
        judge.complete(analysis)
    gc.freeze()
    if arguments.explain:
        print(explain(analysis, arguments.explain), file=sys.stderr if arguments.json == "-" else sys.stdout)
        if not (arguments.json or arguments.html):
            for warning in analysis.expectation.warnings:
                print(f"scalejudge: warning: {warning}", file=sys.stderr)
            return 0
    emit(expectation_report(analysis.expectation, program), arguments)
    return 0
