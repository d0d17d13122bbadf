"""scalejudge diff"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

from scalejudge.analyzer.cli.llm import add_llm_arguments, chosen_judge
from scalejudge.analyzer.cli.output import check_outputs, destinations
from scalejudge.analyzer.support.output import warn, write_json, write_text
from scalejudge.analyzer.support.phrases import counted
from scalejudge.analyzer.support.settings import setting


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "diff",
        help="tell whether a change hurt scaling, even with no run",
        description="Compares two binaries, two experiments or two JSON reports, across renames.",
    )
    add = parser.add_argument
    add("old", type=Path, metavar="OLD")
    add("new", type=Path, metavar="NEW")
    add("--bind", action="append", default=[], metavar="NAME[=SOURCE_NAME]", help="a parameter's variable")
    add("--old-bind", action="append", default=[], metavar="NAME=SOURCE_NAME", help="its other name in OLD")
    add(
        "--at",
        metavar="POINT",
        help="where to compare limits (default p=100000), and predictions if no run is in common",
    )
    add("--fail-on", metavar="LIST", help="exit 1 on a change that is: regression, undecided, limit")
    add("--json", metavar="FILE", help="write the changes as JSON; - for standard output, alone")
    add("--markdown", metavar="FILE", help="write a summary for a merge request")
    add_llm_arguments(parser, "ask a language model about the changes that proof cannot settle")
    parser.set_defaults(handler=_diff)


def _diff(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer.comparison import forms
    from scalejudge.analyzer.comparison.compare import compare
    from scalejudge.analyzer.comparison.reading import read_pair
    from scalejudge.analyzer.comparison.result import GATES
    from scalejudge.analyzer.report import gates

    paths = [arguments.old, arguments.new]
    check_outputs(arguments, list(map(str, paths)))
    fail_on = gates.chosen_gates(arguments.fail_on, GATES)
    judge = chosen_judge(arguments)
    own = {bind.partition("=")[0].strip() for bind in arguments.old_bind}
    old_binds = [*arguments.old_bind, *(b for b in arguments.bind if b.partition("=")[0].strip() not in own)]
    comparison = compare(*read_pair(paths, [old_binds, arguments.bind], setting("at", arguments.at)), judge)
    for warning in comparison.warnings:
        warn(warning)
    if "-" not in destinations(arguments):
        write_text("-", forms.as_text(comparison))
    if arguments.json:
        write_json(arguments.json, comparison.to_json())
    if arguments.markdown:
        write_text(arguments.markdown, forms.as_markdown(comparison))
    tripped = [gate for gate in fail_on if comparison.count(gate)]
    for gate in tripped:
        print(f"--fail-on {gate}: {comparison.count(gate)} found", file=sys.stderr)
    if fail_on and not tripped and (undecided := comparison.count("undecided")):
        warn(
            f"the gate passes {counted(undecided, 'change')} that cannot be decided; see --fail-on undecided"
        )
    return 1 if tripped else 0
