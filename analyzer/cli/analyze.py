"""`scalejudge analyze`: models, verdicts and a report from measurements."""

from __future__ import annotations

import argparse
import gc
import sys

from scalejudge.analyzer.cli.llm import add_llm_arguments, chosen_judge
from scalejudge.analyzer.cli.output import (
    add_ci_arguments,
    add_limit_arguments,
    add_output_arguments,
    check_outputs,
    emit,
)
from scalejudge.analyzer.support.output import write_text
from scalejudge.analyzer.support.phrases import counted
from scalejudge.analyzer.support.settings import setting


def add_parser(subparsers: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = subparsers.add_parser(
        "analyze",
        help="find what stops the code from scaling, from its runs",
        description="Models every call path, predicts it at a larger scale, and gives a verdict on it.",
    )
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        nargs="+",
        help="a folder of runs, profiles, Score-P folders, Extra-P files or CSV; the format is detected",
    )
    parser.add_argument(
        "--at",
        metavar="POINT",
        help="predict for this point, such as p=4096,n=1000*p (default: the largest run)",
    )
    parser.add_argument(
        "--bind",
        metavar="NAME[=SOURCE_NAME]",
        action="append",
        default=[],
        help="the variable in the source that a parameter stands for, such as n=opts.nx",
    )
    parser.add_argument(
        "--cores",
        metavar="N",
        type=int,
        help="cores on a host, for imported data: times of runs with more ranks a host are not trusted",
    )
    parser.add_argument(
        "--network",
        metavar="FILE|FIGURES",
        help="what `calibrate` wrote, or such as latency=1us,bandwidth=12.5GBps (default: an assumed one)",
    )
    add_limit_arguments(parser)
    add_llm_arguments(parser)
    add_output_arguments(parser)
    add_ci_arguments(parser)
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer import api
    from scalejudge.analyzer.data.network import read_network
    from scalejudge.analyzer.report import gates, markdown
    from scalejudge.analyzer.support.progress import stages
    from scalejudge.analyzer.verdicts.limits import Allowances

    gc.set_threshold(2_000_000)  # a large report is many small objects, and none is garbage
    check_outputs(arguments, arguments.inputs)
    fail_on = gates.chosen_gates(arguments.fail_on)
    judge = chosen_judge(arguments)
    network = read_network(setting("network", arguments.network))
    allowances = Allowances.configured(arguments.memory, arguments.limit)
    experiment = api.load(arguments.inputs, arguments.cores)
    report = api.report_on(
        experiment, setting("at", arguments.at), arguments.bind, judge, stages(), network, allowances
    )
    emit(report, arguments)
    if arguments.markdown:
        write_text(arguments.markdown, markdown.render(report))
    if arguments.junit:
        write_text(arguments.junit, gates.junit([gates.suite(arguments.inputs[0], report, fail_on)]))
    tripped = gates.tripped(report, fail_on)
    for gate, count in tripped.items():
        print(
            f"--fail-on {gate}: {counted(count, 'limit' if gate == 'limit' else 'region')}", file=sys.stderr
        )
    return 1 if tripped else 0
