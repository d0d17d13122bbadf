"""The options that every command with `--llm` shares."""

from __future__ import annotations

import argparse
import sys

from scalejudge.analyzer.judge import BUDGET, CONFIDENCE, PROMPTS, SAMPLES, Judge
from scalejudge.analyzer.llm.endpoint import TIMEOUT
from scalejudge.analyzer.llm.local import MODEL
from scalejudge.analyzer.support.settings import setting


def add_llm_arguments(
    parser: argparse.ArgumentParser,
    purpose: str = "ask a language model where proof stops",
    votes: bool = True,
) -> None:
    group = parser.add_argument_group("language model")
    group.add_argument(
        "--llm",
        metavar="local|URL",
        help=f"{purpose}. `local` starts one on this machine; a URL is an OpenAI-style"
        " base such as http://127.0.0.1:8000/v1",
    )
    group.add_argument(
        "--llm-model",
        metavar="NAME",
        help=f"which model (default: the one that the URL offers; for local, {MODEL})",
    )
    parser.set_defaults(llm_samples=None, llm_prompts=None, llm_confidence=None, llm_trust=None)
    if votes:
        group.add_argument(
            "--llm-samples",
            metavar="N",
            help=f"answers that vote, where the server gives no probabilities (default {SAMPLES})",
        )
        group.add_argument(
            "--llm-prompts",
            metavar="N",
            help=f"the most quantities to ask about (default {PROMPTS}; all without runs)",
        )
        group.add_argument(
            "--llm-confidence",
            metavar="P",
            help=f"below which an answer is dropped (default {CONFIDENCE}; 0 without runs)",
        )
        group.add_argument(
            "--llm-trust",
            metavar="P",
            help="the confidence from which counts that disagree are a finding, as"
            " `judge eval` gives it (default: never)",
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
        arguments.llm_trust,
    )
    if not judge.endpoint.is_local:
        print(f"scalejudge: excerpts go to the language model at {judge.endpoint.host}", file=sys.stderr)
    return judge
