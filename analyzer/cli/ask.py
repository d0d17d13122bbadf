"""`scalejudge ask`: follow-up questions on a report."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scalejudge.analyzer.cli.llm import add_llm_arguments, chosen_judge
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import warn
from scalejudge.analyzer.support.settings import setting

if TYPE_CHECKING:
    from scalejudge.analyzer.knowledge.conversation import Reply
    from scalejudge.analyzer.knowledge.index import Index


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "ask",
        help="ask follow-up questions about a report",
        description="Answers from the report's facts and the notes; without --llm, by quoting them.",
    )
    parser.add_argument("report", type=Path, help="the JSON of `io`, `analyze` or `expect`, or a Darshan log")
    parser.add_argument("question", nargs="*", help="without one, questions are read a line at a time")
    parser.add_argument("--json", action="store_true", help="print each answer as a line of JSON")
    add_llm_arguments(parser, "let a language model word the answers", votes=False)
    add_notes_argument(parser)
    parser.set_defaults(handler=_ask, trailing="question")


def add_notes_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--notes",
        metavar="PATH",
        action="append",
        help="also cite your own documents (Markdown, text, HTML, PDF): a file or a folder; may be repeated",
    )


def chosen_notes(arguments: argparse.Namespace) -> Index:
    from scalejudge.analyzer.knowledge.index import open_notes

    return open_notes(arguments.notes or list(filter(None, (setting("notes") or "").split(os.pathsep))), warn)


def _questions(arguments: argparse.Namespace) -> Iterator[str]:
    if arguments.question:
        yield " ".join(arguments.question)
        return
    if is_interactive := sys.stdin.isatty():
        print("Ask about the report; Ctrl-D ends.", file=sys.stderr)
        with suppress(ImportError):
            import readline  # noqa: F401 (gives input() its line editing)
    prompt = "? " if is_interactive and sys.stdout.isatty() else ""
    with suppress(EOFError):
        while (line := input(prompt).strip()) not in ("exit", "quit"):
            yield from filter(None, [line])


def _ask(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer.knowledge.conversation import Conversation
    from scalejudge.analyzer.knowledge.facts import read_facts

    if arguments.question and not "".join(arguments.question).strip():
        raise InputError("the question is empty")
    judge, facts = chosen_judge(arguments), read_facts(arguments.report)
    conversation = Conversation(facts, chosen_notes(arguments), judge)
    for question in _questions(arguments):
        reply = conversation.ask(question.encode(errors="replace").decode())
        if reply.warning:
            warn(reply.warning)
        if arguments.json:
            answer = {"schema": 1, "question": question, "answer": reply.statement and reply.statement.text}
            print(
                json.dumps(
                    answer
                    | {
                        "warning": reply.warning,
                        "passages": [passage.to_json() for passage in reply.passages],
                    }
                )
            )
        else:
            _print(reply)
        sys.stdout.flush()
    return 0


def _print(reply: Reply) -> None:
    from scalejudge.analyzer.report.console import labelled, plain, printing

    with printing() as console:
        if reply.statement:
            console.print(plain(f"The model says: {reply.statement.cited}", "bold"))
        elif not reply.passages:
            console.print(plain("Unknown: neither the report nor the notes say anything on that."))
        for passage in reply.passages:
            console.print(plain(f"[{passage.id}] {passage.reference}", "cyan"))
            console.print(labelled([("", passage.text)], indent=1))
        console.print()
