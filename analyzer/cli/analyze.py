"""`scalejudge analyze`: models, verdicts and a report from measurements."""

from __future__ import annotations

import argparse
import atexit
import gc
import math
from typing import TYPE_CHECKING

from scalejudge.analyzer.cli.llm import add_llm_arguments, chosen_judge
from scalejudge.analyzer.cli.output import (
    add_ci_arguments,
    add_limit_arguments,
    add_output_arguments,
    check_outputs,
    emit,
    exit_status,
)
from scalejudge.analyzer.support.output import write_text
from scalejudge.analyzer.support.settings import setting

if TYPE_CHECKING:
    from scalejudge.analyzer.data.experiment import Experiment
    from scalejudge.analyzer.data.report import Report
    from scalejudge.analyzer.judge import Judge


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
        help="a folder of runs, profiles, Score-P folders, Caliper or Extra-P files, or CSV",
    )
    parser.add_argument(
        "--cores",
        metavar="N",
        type=int,
        help="cores on a host, for imported data: times of runs with more ranks a host are not trusted",
    )
    add_analysis_arguments(parser)
    parser.set_defaults(handler=run)


def add_analysis_arguments(parser: argparse.ArgumentParser) -> None:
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
        "--network",
        metavar="FILE|FIGURES",
        help="LogGP parameters: what `calibrate` wrote, or such as latency=1us,bandwidth=12.5GBps"
        " (default: assumed ones)",
    )
    _add_curve_arguments(parser)
    add_limit_arguments(parser)
    add_llm_arguments(parser)
    add_output_arguments(parser)
    add_ci_arguments(parser)


def _add_curve_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the scaling curve").add_argument
    add("--efficiency", metavar="SHARE", help="the least parallel efficiency that you accept (default 0.75)")
    add("--steps", metavar="N", help="the number of steps in the real run (default: as many as in the runs)")
    add("--main-loop", metavar="FILE:LINE", help="the loop over those steps (default: it is looked for)")
    add(
        "--known-time",
        metavar="p=RANKS,time=TIME",
        help="of the real run on its own machine, such as p=128,time=95s; it prices the computation",
    )
    add(
        "--scaling",
        metavar="strong|weak",
        help="which of the two it is (default: as the work or the time falls)",
    )


class ConfiguredAnalysis:
    """Reads its options at once, so that a mistake in them costs no run."""

    def __init__(self, arguments: argparse.Namespace, inputs: list[str]) -> None:
        from scalejudge.analyzer.checks.common.allowances import Allowances
        from scalejudge.analyzer.data.network import read_network
        from scalejudge.analyzer.data.scaling import RealRun
        from scalejudge.analyzer.report import gates

        # A proof and a large report are many small objects, and few are garbage before the process ends.
        gc.disable()
        atexit.register(gc.freeze)
        check_outputs(arguments, inputs)
        self._arguments = arguments
        self._gates = gates.chosen_gates(arguments.fail_on)
        self.judge = chosen_judge(arguments)
        self._network = read_network(setting("network", arguments.network))
        self._real = RealRun.configured(
            arguments.efficiency,
            arguments.steps,
            arguments.main_loop,
            arguments.known_time,
            arguments.scaling,
        )
        self.allowances = Allowances.configured(arguments.memory, arguments.limit)

    def report(
        self, experiment: Experiment, at: str | None, judge: Judge | None, deadline: float = math.inf
    ) -> Report:
        from scalejudge.analyzer import api
        from scalejudge.analyzer.support.progress import stages

        binds = self._arguments.bind
        with stages() as progress:
            return api.report_on(
                experiment, at, binds, judge, progress, self._network, self.allowances, deadline, self._real
            )

    def conclude(self, report: Report, name: str) -> int:
        """Writes every form that was asked for, and gives the exit status."""
        from scalejudge.analyzer.report import junit, markdown

        arguments = self._arguments
        emit(report, arguments)
        if arguments.markdown:
            write_text(arguments.markdown, markdown.render(report, not arguments.no_source))
        if arguments.junit:
            write_text(arguments.junit, junit.render([junit.suite(name, report, self._gates)]))
        return exit_status(report, self._gates)


def run(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer import api

    analysis = ConfiguredAnalysis(arguments, arguments.inputs)
    experiment = api.load(arguments.inputs, arguments.cores)
    report = analysis.report(experiment, setting("at", arguments.at), analysis.judge)
    return analysis.conclude(report, arguments.inputs[0])
