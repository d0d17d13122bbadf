"""The judge: a language model that goes on where proof stops."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from scalejudge.analyzer.llm.endpoint import Endpoint, positive_setting

if TYPE_CHECKING:
    from scalejudge.analyzer.data.experiment import Experiment
    from scalejudge.analyzer.expectation.analysis import Analysis

SAMPLES, MAX_SAMPLES = 3, 32
BUDGET, MIN_BUDGET = 2048, 512  # tokens of one prompt
PROMPTS = 10
CONFIDENCE = 0.9  # docs/evaluation.md says how this was chosen


@dataclass(frozen=True)
class Judge:
    endpoint: Endpoint
    samples: int = SAMPLES
    budget: int = BUDGET
    prompts: int = PROMPTS
    confidence: float = CONFIDENCE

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
    ) -> Judge:
        """What is not given comes from the settings."""
        return cls(
            Endpoint.configured(url, model, timeout),
            int(positive_setting("llm_samples", samples, SAMPLES, 1, MAX_SAMPLES)),
            int(positive_setting("llm_budget", budget, BUDGET, MIN_BUDGET)),
            int(positive_setting("llm_prompts", prompts, PROMPTS, 1)),
            positive_setting("llm_confidence", confidence, CONFIDENCE, 0, 1),
        )

    def completed(self, analysis: Analysis, experiment: Experiment | None = None) -> Analysis:
        """With what it left unknown filled in. Whatever goes wrong at the server becomes a warning."""
        from scalejudge.analyzer.judge.completion import Completion

        return replace(analysis, expectation=Completion(self, analysis, experiment).run())
