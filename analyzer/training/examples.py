"""A data set as it is stored: one labelled question a line, in a file for each split."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scalejudge.analyzer.data.parameters import check_name
from scalejudge.analyzer.judge import BUDGET, orders
from scalejudge.analyzer.judge.choices import MEANINGS, OfferedOrder
from scalejudge.analyzer.judge.orders import BadFormulaError
from scalejudge.analyzer.judge.prompt import request_for
from scalejudge.analyzer.judge.question import FORMAT, Question, Quoted
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError

SPLITS = ("train", "validation", "test")
_RENAMED = {"halo": "face"}  # the words of format 2


@dataclass(frozen=True)
class FunctionFacts:
    """What an example of format 1 holds about a whole function. Later formats store these fields empty."""

    callers: tuple[str, ...] = ()
    loops: tuple[str, ...] = ()
    calls: tuple[str, ...] = ()
    unknowns: tuple[tuple[str, str, str], ...] = ()  # each trip count's label, what it is, and why it is open
    at_least: str = "1"
    at_most: str | None = None
    asks_cost: bool = False
    measured: tuple[tuple[str, str], ...] = ()  # each unknown's order, by its label
    proved: str | None = None  # the function's cost, where proof gives it


@dataclass(frozen=True)
class Example:
    family: str  # the code that it comes from
    question: Question
    cost: str  # the quantity's order, as measured; in format 1, that of a function's cost
    is_nested: bool = False  # whether the quantity's first loop lies in another
    function: FunctionFacts = FunctionFacts()

    @property
    def format(self) -> int:
        return FORMAT if self.question.choices else 1

    def record(self) -> dict[str, Any]:
        question, function = self.question, self.function
        asked = {
            "function": question.loop,
            "parameters": question.parameters,
            "source": question.source,
            "elsewhere": question.elsewhere,
            "callers": function.callers,
            "division": question.division,
            "values": question.values,
            "loops": function.loops,
            "calls": function.calls,
            "holes": function.unknowns,
            "at_least": function.at_least,
            "at_most": function.at_most,
            "asks_cost": function.asks_cost,
        }
        record = {
            "format": self.format,
            "family": self.family,
            "question": asked,
            "cost": self.cost,
            "holes": dict(function.measured),
            "proved": function.proved,
        }
        if self.format > 1:
            asked["choices"], record["is_nested"] = question.choices, self.is_nested
            asked["structure"] = question.structure
        return record

    @property
    def digest(self) -> str:
        """Of what the model reads."""
        return hashlib.sha256(request_for(self.question, BUDGET).user.encode()).hexdigest()


def require_current(examples: Iterable[Example], purpose: str) -> None:
    """A model is only ever asked about a loop, so an example about a function has no prompt."""
    if any(example.format == 1 for example in examples):
        raise InputError(
            f"{purpose} needs examples about loops, and this data set has some of format 1;"
            " make it again with `scalejudge judge dataset --from RUNS`"
        )


def write_examples(path: Path, examples: Iterable[Example]) -> None:
    lines = (json.dumps(example.record()) + "\n" for example in examples)
    files.write_atomically(path, "".join(lines).encode())


def read_split(location: Path, split: str) -> list[Example]:
    """`location` is a data set's folder, or one file of it."""
    path = location / f"{split}.jsonl" if location.is_dir() else location
    if not path.exists():
        raise InputError(f"{path}: no such file; `scalejudge judge dataset` makes one")
    examples = []
    for number, line in enumerate(files.decode(files.read_bytes(path), path).split("\n"), 1):
        if line.strip() and not line.lstrip().startswith(("#", "//")):
            try:
                examples.append(_example(files.parse_json(line, path, number)))
            except BadFormulaError as error:
                raise InputError(f"{path}:{number}: a label {error}") from None
            except KeyError as error:
                raise InputError(f"{path}:{number}: the field {error} is missing") from None
            except (TypeError, ValueError, OverflowError) as error:
                raise InputError(f"{path}:{number}: not an example ({error})") from None
    return examples


def _example(record: Any) -> Example:
    if not isinstance(record, dict):
        raise TypeError("no JSON object")
    if not 1 <= int(record["format"]) <= FORMAT:
        raise ValueError(f"its format is {int(record['format'])}, and this scalejudge reads up to {FORMAT}")
    question = _question(record["question"])
    return Example(
        _text(record["family"]),
        question,
        orders.read(_text(record["cost"]), question.names),
        bool(record.get("is_nested")),
        _function_facts(record, question.names),
    )


def _function_facts(record: Any, names: list[str]) -> FunctionFacts:
    asked, proved = record["question"], record.get("proved")
    if not isinstance(asked["asks_cost"], bool):
        raise TypeError("asks_cost is neither true nor false")
    unknowns = tuple((_text(label), _text(what), _text(why)) for label, what, why in asked["holes"])
    return FunctionFacts(
        _texts(asked["callers"]),
        _texts(asked["loops"]),
        _texts(asked["calls"]),
        unknowns,
        orders.canonical(_text(asked["at_least"])),
        None if asked["at_most"] is None else _text(asked["at_most"]),
        asked["asks_cost"],
        tuple((label, orders.read(_text(record["holes"][label]), names)) for label, _, _ in unknowns),
        None if proved is None else orders.canonical(_text(proved)),
    )


def _question(record: Any) -> Question:
    def quoted(name: str) -> tuple[Quoted, ...]:
        return tuple(Quoted(_text(t), int(rank), int(line), _text(at)) for t, rank, line, at in record[name])

    parameters = tuple((_text(name), _text(meaning)) for name, meaning in record["parameters"])
    try:
        for name, _ in parameters:
            check_name(name, "parameters")
    except InputError as error:
        raise ValueError(str(error)) from None
    names = [name for name, _ in parameters]
    choices = [
        OfferedOrder(_RENAMED.get(_text(answer), answer), orders.read(text, names), *_texts(sizes))
        for answer, text, *sizes in record.get("choices", ())
    ]
    if unknown := [each.word for each in choices if each.word not in MEANINGS]:
        raise ValueError(f"{unknown[0]!r} is no order of growth")
    return Question(
        _text(record["function"]),
        parameters,
        quoted("source"),
        quoted("elsewhere"),
        _text(record["division"]),
        _texts(record["values"]),
        tuple(choices),
        _texts(record.get("structure", ())),
    )


def _texts(values: Any) -> tuple[str, ...]:
    return tuple(map(_text, values))


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{json.dumps(value)[:40]} stands where text should")
    return value
