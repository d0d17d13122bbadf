"""scalejudge's Python interface. Only the names listed here stay compatible between releases."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.findings import Finding, RegionReport
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.network import Network, read_network
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.data.program import link
from scalejudge.analyzer.data.regions import Expectation, Expected, Region
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.judge import Judge
from scalejudge.analyzer.profiles.load import Inputs, load
from scalejudge.analyzer.report import print_report, render_html
from scalejudge.analyzer.support import settings
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import output_folder
from scalejudge.analyzer.verdicts.limits import Allowances

__all__ = [
    "Expected",
    "Experiment",
    "Finding",
    "InputError",
    "Model",
    "Prediction",
    "Region",
    "RegionReport",
    "Report",
    "analyze",
    "export",
    "load",
    "print_report",
    "render_html",
]


def analyze(
    inputs: Inputs | Experiment,
    at: str | Mapping[str, float | str] | None = None,
    bind: Sequence[str] = (),
    llm: str | Judge | None = None,
    network: str | os.PathLike[str] | None = None,
) -> Report:
    """Does what `scalejudge analyze` does. Bad input raises `InputError`.

    `at` is the point to predict, as `"p=4096,n=1000*p"` or `{"p": 4096, "n": "1000*p"}`.
    `bind` holds bindings of parameters to the source, such as `"n=opts.nx"`.
    `llm` is the base URL of an OpenAI-style server, which is then sent excerpts of the source.
    `network` is a file that `calibrate` wrote, or figures such as `"latency=1us,bandwidth=12.5GBps"`.
    Limits, accepted places and the default network come from the settings, as for the command.
    """
    settings.check()
    experiment = inputs if isinstance(inputs, Experiment) else load(inputs)
    if at is not None and not isinstance(at, str):
        at = ",".join(f"{name}={value}" for name, value in at.items())
    binds = [bind] if isinstance(bind, str) else list(bind)
    judge = Judge.configured(llm) if isinstance(llm, str) else llm
    return report_on(
        experiment, at, binds, judge, network=read_network(os.fspath(network)) if network else None
    )


def report_on(
    experiment: Experiment,
    at: str | None,
    binds: Sequence[str],
    judge: Judge | None,
    progress: Callable[[str, float], None] = lambda stage, share: None,
    network: Network | None = None,
    allowances: Allowances | None = None,
    deadline: float = math.inf,
) -> Report:
    """All stages. What is not given comes from the settings, and `deadline` is the proof's. Not public."""
    network = network or read_network(settings.setting("network"))
    allowances = allowances or Allowances.configured()
    if not experiment.summaries:
        if binds:
            raise InputError("--bind needs profiles of a program that was built with scalejudge's wrappers")
        report = assess(experiment, None, at, network, allowances)
        if judge:
            report.warnings.append(
                "the language model was not asked: these profiles hold no summary of the code"
            )
        return report
    expectation, reason = _expectation(experiment, binds, judge, progress, deadline)
    progress("modelling the runs", 0)
    report = assess(experiment, expectation, at, network, allowances)
    if reason:
        report.warnings.insert(0, f"{reason}. The report rests on the runs alone")
    return report


def _expectation(
    experiment: Experiment,
    binds: Sequence[str],
    judge: Judge | None,
    progress: Callable[[str, float], None],
    deadline: float,
) -> tuple[Expectation | None, str | None]:
    """With the reason why a proof was given up."""
    from scalejudge.analyzer.expectation import NoProofError, cache, for_experiment, release_memory

    def prove() -> Expectation:
        analysis = for_experiment(experiment, binds, judge is not None, progress, deadline)
        assert analysis is not None
        if judge:
            progress("asking the language model", 0)
            judge.complete(analysis, experiment)
        return analysis.expectation

    if link(experiment.summaries).main is None or not experiment.is_one_program:
        return None, None
    expectation, reason = None, None
    try:
        expectation = prove() if judge else cache.remembered(experiment.summaries, binds, experiment, prove)
    except NoProofError as error:
        reason = str(error)
    release_memory()
    return expectation, reason


def assess(
    experiment: Experiment,
    expectation: Expectation | None,
    at: str | None,
    network: Network | None = None,
    allowances: Allowances | None = None,
) -> Report:
    """The stages after proof: verdicts, the vetting of runs, and the models of I/O. Not public."""
    from scalejudge.analyzer.verdicts import assessment

    if not (experiment.io or any(region.kind == "io" for region in experiment.regions)):
        return assessment.assess(experiment, expectation, at, _odd_runs, network, allowances)
    from scalejudge.analyzer.darshan.scaling import add_io, io_report

    if experiment.io is None:
        return io_report(experiment, at)
    return add_io(
        assessment.assess(experiment, expectation, at, _odd_runs, network, allowances), experiment.io
    )


def _odd_runs(experiment: Experiment) -> Iterator[str]:
    from scalejudge.analyzer.provenance.vetting import vet

    return vet(experiment).cautions()


def export(
    experiment: Experiment,
    destination: str | os.PathLike[str],
    format: str | None = None,
    license: str | None = None,
) -> list[str]:
    """Does what `scalejudge export` does, and returns its warnings."""
    from scalejudge.analyzer.profiles import export as writers

    if format == "ro-crate" or (format is None and Path(destination).suffix.lower() == ".zip"):
        from scalejudge.analyzer.provenance.crate import write_crate

        return write_crate(experiment, output_folder(os.fspath(destination)), license)
    if license:
        raise InputError("--license is for --format ro-crate")
    return writers.export(experiment, destination, format)
