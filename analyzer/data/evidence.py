"""All that is known of a program before anything is predicted."""

from __future__ import annotations

from dataclasses import dataclass

from scalejudge.analyzer.data.examination import Examination
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.failures import FailedRun
from scalejudge.analyzer.data.program import Program, link
from scalejudge.analyzer.data.regions import Expectation


@dataclass(frozen=True)
class Evidence:
    expectation: Expectation  # what the code says; empty where there is no summary or no proof
    program: Program | None = None
    experiment: Experiment | None = None  # the runs that ended
    failed_runs: tuple[FailedRun, ...] = ()
    examination: Examination | None = None  # the target runs

    @staticmethod
    def of_runs(experiment: Experiment, expectation: Expectation | None = None) -> Evidence:
        return Evidence(
            expectation or Expectation(experiment.parameters),
            link(experiment.summaries) if experiment.summaries else None,
            experiment,
            tuple(experiment.failed_runs),
            experiment.examination,
        )
