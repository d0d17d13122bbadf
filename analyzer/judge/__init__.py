"""The judge: a language model that says what a loop is meant to count, where the code does not."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from scalejudge.analyzer.llm.endpoint import Endpoint, positive_setting
from scalejudge.analyzer.support.settings import setting

if TYPE_CHECKING:
    from scalejudge.analyzer.data.experiment import Experiment
    from scalejudge.analyzer.expectation.analysis import Analysis

SAMPLES, MAX_SAMPLES = 3, 32
BUDGET, MIN_BUDGET = 2560, 512  # tokens of one prompt
PROMPTS, CONFIDENCE = 10, 0.9  # with runs; without, every quantity is asked about and every answer is kept


@dataclass(frozen=True)
class Judge:
    endpoint: Endpoint
    samples: int = SAMPLES
    budget: int = BUDGET
    prompts: int | None = None
    confidence: float | None = None
    # The confidence from which counts that disagree are a finding. No model that we measured has one.
    trust: float | None = None

    @classmethod
    def configured(
        cls,
        url: str,
        model: str | None = None,
        timeout: str | None = None,
        samples: str | None = None,
        budget: str | None = None,
        prompts: str | None = None,
        confidence: str | None = None,
        trust: str | None = None,
    ) -> Judge:
        """What is not given comes from the settings."""
        most = _if_given("llm_prompts", prompts, 1, 1e6)
        return cls(
            Endpoint.configured(url, model, timeout),
            int(positive_setting("llm_samples", samples, SAMPLES, 1, MAX_SAMPLES)),
            int(positive_setting("llm_budget", budget, BUDGET, MIN_BUDGET)),
            None if most is None else int(most),
            _if_given("llm_confidence", confidence, 0, 1),
            _if_given("llm_trust", trust, 0, 1),
        )

    def completed(self, analysis: Analysis, experiment: Experiment | None = None) -> Analysis:
        """With what it left unknown filled in. Whatever goes wrong at the server becomes a warning."""
        from scalejudge.analyzer.judge.completion import Completion

        try:
            return replace(analysis, expectation=Completion(self, analysis, experiment).run())
        finally:
            if self.endpoint.server:
                self.endpoint.server.stop()


def _if_given(name: str, flag: str | None, least: float, most: float) -> float | None:
    return None if setting(name, flag) is None else positive_setting(name, flag, least, least, most)
