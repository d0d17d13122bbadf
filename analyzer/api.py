"""scalejudge's Python interface. Only the names listed here stay compatible between releases."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from scalejudge.analyzer.checks.common.allowances import Allowances
from scalejudge.analyzer.data.evidence import Evidence
from scalejudge.analyzer.data.examination import Examination
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.failures import FailedRun
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.network import Network, read_network
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.data.program import Program, link
from scalejudge.analyzer.data.region_report import RegionReport
from scalejudge.analyzer.data.regions import Expectation, Expected, Region
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.data.scaling import RealRun
from scalejudge.analyzer.judge import Judge
from scalejudge.analyzer.profiles.load import Inputs, load
from scalejudge.analyzer.report import print_report, render_html
from scalejudge.analyzer.support import settings
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import output_folder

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
_NO_SUMMARY = "the language model was not asked: these profiles hold no summary of the code"


def analyze(
    inputs: Inputs | Experiment,
    at: str | Mapping[str, float | str] | None = None,
    bind: Sequence[str] = (),
    llm: str | Judge | None = None,
    network: str | os.PathLike[str] | None = None,
    efficiency: float | None = None,
    steps: int | None = None,
) -> Report:
    """Does what `scalejudge analyze` does. Bad input raises `InputError`.

    `at` is the point to predict, as `"p=4096,n=1000*p"` or `{"p": 4096, "n": "1000*p"}`.
    `bind` holds bindings of parameters to the source, such as `"n=opts.nx"`.
    `llm` is `"local"`, or the base URL of an OpenAI-style server that is then sent excerpts of the source.
    `network` is a file that `calibrate` wrote, or figures such as `"latency=1us,bandwidth=12.5GBps"`.
    `efficiency` is the least that the scaling curve must hold, and `steps` the length of the real run.
    Limits, accepted places and all that is not given come from the settings, as for the command.
    """
    settings.check()
    experiment = inputs if isinstance(inputs, Experiment) else load(inputs)
    if at is not None and not isinstance(at, str):
        at = ",".join(f"{name}={value}" for name, value in at.items())
    binds = [bind] if isinstance(bind, str) else list(bind)
    judge = Judge.configured(llm) if isinstance(llm, str) else llm
    real = RealRun.configured(*(None if each is None else str(each) for each in (efficiency, steps)))
    return report_on(
        experiment, at, binds, judge, network=read_network(os.fspath(network)) if network else None, real=real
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
    real: RealRun | None = None,
) -> Report:
    """All stages. What is not given comes from the settings, and `deadline` is the proof's. Not public."""
    network = network or read_network(settings.setting("network"))
    allowances, real = allowances or Allowances.configured(), real or RealRun.configured()
    if not experiment.summaries:
        if binds:
            raise InputError("--bind needs profiles of a program that was built with scalejudge's wrappers")
        report = assess(experiment, None, at, network, allowances, real)
        return report.with_warnings(_NO_SUMMARY) if judge else report
    expectation = _expectation(experiment, binds, judge, progress, deadline)
    progress("modelling the runs", 0)
    return assess(experiment, expectation, at, network, allowances, real)


def _expectation(
    experiment: Experiment,
    binds: Sequence[str],
    judge: Judge | None,
    progress: Callable[[str, float], None],
    deadline: float,
) -> Expectation | None:
    from scalejudge.analyzer.expectation import NoProofError, cache, for_experiment, release_memory

    def prove() -> Expectation:
        analysis = for_experiment(experiment, binds, judge is not None, progress, deadline)
        assert analysis is not None
        return (judge.completed(analysis, experiment) if judge else analysis).expectation

    if link(experiment.summaries).main is None or not experiment.is_one_program:
        return None
    try:
        expectation = prove() if judge else cache.remembered(experiment.summaries, binds, experiment, prove)
    except NoProofError as error:
        expectation = Expectation(
            experiment.parameters, warnings=(f"{error}. The report rests on the runs alone",)
        )
    release_memory()
    return expectation


def assess(
    experiment: Experiment,
    expectation: Expectation | None = None,
    at: str | None = None,
    network: Network | None = None,
    allowances: Allowances | None = None,
    real: RealRun | None = None,
) -> Report:
    """The stages after proof: prediction, the checks, and the vetting of runs. Not public."""
    from scalejudge.analyzer.checks.common.reporting import checked
    from scalejudge.analyzer.prediction import cautions, predicting

    predictions = predicting.from_runs(Evidence.of_runs(experiment, expectation), at, network, real)
    report = checked(predictions, allowances or Allowances())
    if predictions.analysis and cautions.can_be_vetted(predictions.analysis.data):
        from scalejudge.analyzer.provenance.vetting import vet

        return report.with_warnings(*vet(experiment).cautions())
    return report


def assess_code(
    expectation: Expectation,
    program: Program | None = None,
    target: tuple[dict[str, float], dict[str, str]] | None = None,
    allowances: Allowances | None = None,
) -> Report:
    """The same with no runs.

    Limits are looked for only with a target, as `parse_target` gives it. Not public.
    """
    from scalejudge.analyzer.checks.common.reporting import checked
    from scalejudge.analyzer.prediction import predicting

    predictions = predicting.from_code(Evidence(expectation, program), *(target or ()))
    return checked(predictions, allowances or Allowances())


def assess_target_runs(
    examination: Examination, failed_runs: Sequence[FailedRun], program: Program, allowances: Allowances
) -> Report:
    """The same with target runs alone. Not public."""
    from scalejudge.analyzer.checks.common.reporting import checked
    from scalejudge.analyzer.prediction import predicting

    evidence = Evidence(Expectation(tuple(examination.at)), program, None, tuple(failed_runs), examination)
    return checked(predicting.from_code(evidence, examination.at, examination.at_formulas), allowances)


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
