"""The options that every command with `--llm` shares."""

from __future__ import annotations

import argparse
import sys

from scalejudge.analyzer.judge import BUDGET, CONFIDENCE, PROMPTS, SAMPLES, Judge
from scalejudge.analyzer.llm.endpoint import TIMEOUT
from scalejudge.analyzer.support.settings import setting


def add_llm_arguments(
    parser: argparse.ArgumentParser,
    purpose: str = "ask a language model where proof stops",
    votes: bool = True,
) -> None:
    group = parser.add_argument_group("language model")
    group.add_argument(
        "--llm", metavar="URL", help=f"{purpose}; an OpenAI-style base URL such as http://127.0.0.1:8000/v1"
    )
    group.add_argument("--llm-model", metavar="NAME", help="which of its models (default: the one it offers)")
    parser.set_defaults(llm_samples=None, llm_prompts=None, llm_confidence=None)
    if votes:
        group.add_argument(
            "--llm-samples",
            metavar="N",
            help=f"answers that vote, where the server gives no probabilities (default {SAMPLES})",
        )
        group.add_argument(
            "--llm-prompts", metavar="N", help=f"the most quantities to ask about (default {PROMPTS})"
        )
        group.add_argument(
            "--llm-confidence", metavar="P", help=f"below which an answer is dropped (default {CONFIDENCE})"
        )
    group.add_argument("--llm-budget", metavar="TOKENS", help=f"the longest prompt (default {BUDGET})")
    group.add_argument(
        "--llm-timeout", metavar="SECONDS", help=f"give up after so long with no answer (default {TIMEOUT})"
    )


def chosen_judge(arguments: argparse.Namespace) -> Judge | None:
    """`--llm ''` overrides a setting."""
    url = setting("llm", arguments.llm)
    if not url:
        return None
    judge = Judge.configured(
        url,
        arguments.llm_model,
        arguments.llm_timeout,
        arguments.llm_samples,
        arguments.llm_budget,
        arguments.llm_prompts,
        arguments.llm_confidence,
    )
    if not judge.endpoint.is_local:
        print(f"scalejudge: excerpts go to the language model at {judge.endpoint.host}", file=sys.stderr)
    return judge
