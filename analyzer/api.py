"""scalejudge's Python interface. Only the names listed here stay compatible between releases."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.regions import Expected, Region
from scalejudge.analyzer.judge import Judge
from scalejudge.analyzer.modeling import Model, Prediction
from scalejudge.analyzer.profiles.load import Inputs, load
from scalejudge.analyzer.report import Finding, RegionReport, Report, print_report, render_html
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.verdicts import assess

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
) -> Report:
    """Does what `scalejudge analyze` does. Bad input raises `InputError`.

    `at` is the point to predict, as `"p=4096,n=1000*p"` or `{"p": 4096, "n": "1000*p"}`.
    `bind` holds bindings of parameters to the source, such as `"n=opts.nx"`.
    `llm` is the base URL of an OpenAI-style server, which is then sent excerpts of the source.
    """
    experiment = inputs if isinstance(inputs, Experiment) else load(inputs)
    if at is not None and not isinstance(at, str):
        at = ",".join(f"{name}={value}" for name, value in at.items())
    binds = [bind] if isinstance(bind, str) else list(bind)
    judge = Judge.configured(llm) if isinstance(llm, str) else llm
    if not experiment.summaries:
        if binds:
            raise InputError("--bind needs profiles of a program that was built with scalejudge's wrappers")
        report = assess(experiment, None, at)
        if judge:
            report.warnings.append(
                "the language model was not asked: these profiles hold no summary of the code"
            )
        return report
    from scalejudge.analyzer.expectation import for_experiment  # brings in sympy

    analysis = for_experiment(experiment, binds, explains=judge is not None)
    if analysis and judge:
        judge.complete(analysis, analysis.unreached)
    return assess(experiment, analysis.expectation if analysis else None, at)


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

        return write_crate(experiment, Path(destination), license)
    if license:
        raise InputError("--license is for --format ro-crate")
    return writers.export(experiment, destination, format)
