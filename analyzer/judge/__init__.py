"""The judge: a language model that goes on where proof stops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scalejudge.analyzer.llm.endpoint import Endpoint, positive_setting

if TYPE_CHECKING:
    from scalejudge.analyzer.data.regions import Region
    from scalejudge.analyzer.expectation.analysis import Analysis

SAMPLES, MAX_SAMPLES = 3, 32
BUDGET, MIN_BUDGET = 2048, 512  # tokens of one prompt


@dataclass(frozen=True)
class Judge:
    endpoint: Endpoint
    samples: int = SAMPLES
    budget: int = BUDGET

    @classmethod
    def configured(
        cls,
        url: str,
        model: str | None = None,
        timeout: str | None = None,
        samples: str | None = None,
        budget: str | None = None,
    ) -> Judge:
        """What is not given comes from the settings."""
        return cls(
            Endpoint.configured(url, model, timeout),
            int(positive_setting("llm_samples", samples, SAMPLES, 1, MAX_SAMPLES)),
            int(positive_setting("llm_budget", budget, BUDGET, MIN_BUDGET)),
        )

    def complete(self, analysis: Analysis, unreached: Sequence[Region] = ()) -> None:
        """Fills in what the analysis left unknown. Whatever goes wrong at the server becomes a warning."""
        from scalejudge.analyzer.judge.completion import Completion

        Completion(self, analysis).run(unreached)
