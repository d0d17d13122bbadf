"""A data set as it is stored: one labelled question a line, in a file for each split."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from scalejudge.analyzer.data.parameters import check_name
from scalejudge.analyzer.judge import BUDGET, orders
from scalejudge.analyzer.judge.choices import MEANINGS, Choice
from scalejudge.analyzer.judge.orders import NoOrderError
from scalejudge.analyzer.judge.prompt import request_for
from scalejudge.analyzer.judge.question import FORMAT, Question, Quoted, Unknown
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Example:
    family: str
    question: Question
    cost: str  # the quantity's order, as measured; in format 1, that of a function's cost
    holes: dict[str, str]  # in format 1: likewise, by label
    proved: str | None = None  # in format 1: the cost, where proof gives it
    is_nested: bool = False  # whether the quantity's first loop lies in another

    @property
    def format(self) -> int:
        return FORMAT if self.question.choices else 1

    def record(self) -> dict[str, Any]:
        fields = {"format": self.format, **asdict(self)}
        if self.format == 1:
            del fields["is_nested"], fields["question"]["choices"]
        return fields

    @property
    def digest(self) -> str:
        """Of what the model reads."""
        return hashlib.sha256(request_for(self.question, BUDGET)[1].user.encode()).hexdigest()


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
            except NoOrderError as error:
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
    proved = record.get("proved")
    return Example(
        _text(record["family"]),
        question,
        orders.read(_text(record["cost"]), question.names),
        {h.label: orders.read(_text(record["holes"][h.label]), question.names) for h in question.holes},
        None if proved is None else orders.canonical(_text(proved)),
        bool(record.get("is_nested")),
    )


def _question(record: Any) -> Question:
    def texts(name: str) -> tuple[str, ...]:
        return tuple(map(_text, record[name]))

    def quoted(name: str) -> tuple[Quoted, ...]:
        return tuple(Quoted(_text(t), int(rank), int(line), _text(at)) for t, rank, line, at in record[name])

    parameters = tuple((_text(name), _text(meaning)) for name, meaning in record["parameters"])
    try:
        for name, _ in parameters:
            check_name(name, "parameters")
    except InputError as error:
        raise ValueError(str(error)) from None
    names = [name for name, _ in parameters]
    choices = [Choice(_text(word), orders.read(text, names)) for word, text in record.get("choices", ())]
    if unknown := [word for word, _ in choices if word not in MEANINGS]:
        raise ValueError(f"{unknown[0]!r} is no order of growth")
    if not isinstance(record["asks_cost"], bool):
        raise TypeError("asks_cost is neither true nor false")
    return Question(
        _text(record["function"]),
        parameters,
        quoted("source"),
        quoted("elsewhere"),
        texts("callers"),
        _text(record["division"]),
        texts("values"),
        texts("loops"),
        texts("calls"),
        tuple(Unknown(*map(_text, hole)) for hole in record["holes"]),
        orders.canonical(_text(record["at_least"])),
        None if record["at_most"] is None else _text(record["at_most"]),
        record["asks_cost"],
        tuple(choices),
    )


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{json.dumps(value)[:40]} stands where text should")
    return value
