"""Compares what the code says, what the counters counted and what the clock measured."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scalejudge.analyzer.data.experiment import Experiment
    from scalejudge.analyzer.data.regions import Expectation
    from scalejudge.analyzer.report import Report

__all__ = ["assess"]


def assess(experiment: Experiment, expectation: Expectation | None = None, at: str | None = None) -> Report:
    """Models, predictions and verdicts for every region. `at` is text such as `p=4096,n=1000*p`."""
    from scalejudge.analyzer.verdicts.assessment import Assessment

    if not (experiment.io or any(region.kind == "io" for region in experiment.regions)):
        return Assessment(experiment, expectation, at).report()
    from scalejudge.analyzer.darshan.scaling import add_io, io_report

    if experiment.io is None:
        return io_report(experiment, at)
    return add_io(Assessment(experiment, expectation, at).report(), experiment.io)
