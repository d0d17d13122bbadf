"""A team's own sources as examples: plain text for next-token training, and loops with their directives."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from scalejudge.analyzer.data.languages import is_fortran, is_source
from scalejudge.analyzer.llm.prompts import estimate_tokens, inert_lines
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError

FORMAT = 1
SPLITS = ("train", "test")
_LARGEST, _FEWEST_WORDS, _TOKENS, _LINES_BEFORE, _TEST_SHARE = 1 << 20, 15, 600, 6, 10
_LOOP_DIRECTIVE = re.compile(r"(#pragma omp (parallel )?for|!\$omp (parallel )?do)\b.*", re.I)
_DIRECTIVE = re.compile(r"\s*(#\s*pragma\s+omp|[!c*]\$omp)", re.I)
_QUESTION = "Give the OpenMP directive for the last loop nest, and nothing else."


@dataclass(frozen=True)
class Sample:
    file: str
    text: str  # to be predicted
    loop: str | None = None  # if given, `text` is its directive

    @property
    def messages(self) -> list[dict[str, str]]:
        return [{"role": "user", "content": f"{self.loop}\n\n{_QUESTION}"}] if self.loop else []


def _digest(text: str) -> str:
    return hashlib.sha256("".join(text.split()).encode()).hexdigest()


def _pieces(lines: list[str]) -> Iterator[str]:
    piece, size = list[str](), 0
    for line in (line[: 4 * _TOKENS] for line in lines):
        if piece and size + estimate_tokens(line) > _TOKENS:
            yield "\n".join(piece)
            piece, size = [], 0
        piece.append(line)
        size += estimate_tokens(line) + 1
    yield "\n".join(piece)


def _loop_length(lines: list[str], is_fortran: bool) -> int | None:
    depth = 0
    for count, line in enumerate(lines, 1):
        code = re.split("!" if is_fortran else "//", line)[0].strip().lower()
        if is_fortran:
            depth += bool(re.match(r"(\w+\s*:\s*)?do\b", code)) - bool(re.match(r"end\s*do\b", code))
        else:
            depth += sum(map(code.count, "{(")) - sum(map(code.count, "})"))
        if depth <= 0 and (is_fortran or code.endswith((";", "}"))):
            return count
    return None


def loops_in(text: str, is_fortran: bool) -> Iterator[tuple[str, str]]:
    """Each loop after a few lines that lead to it, and its directive. The question holds no directive."""
    joint = r"&[ \t]*\n\s*!\$omp&?|\n[!c*]\$omp[&+]" if is_fortran else r"\\\n"
    lines = [line for line in re.sub(joint, " ", text, flags=re.I).split("\n") if line.strip()]
    for at, line in enumerate(lines):
        directive = re.sub(r"^[cC*]\$", "!$", " ".join(re.split(r"//|/\*", line)[0].split())).replace(
            "# ", "#"
        )
        if not _LOOP_DIRECTIVE.fullmatch(directive):
            continue
        before, after = (
            [each for each in part if not _DIRECTIVE.match(each) and not each.lstrip().startswith("#")]
            for part in (lines[max(at - _LINES_BEFORE, 0) : at], lines[at + 1 : at + 100])
        )
        if (
            after
            and re.match(r"\s*(for|do)\b", after[0], re.I)
            and (length := _loop_length(after, is_fortran))
        ):
            question = "\n".join(before + after[:length])
            if estimate_tokens(question) <= _TOKENS:
                yield question, directive


def clauses_of(directive: str) -> frozenset[str]:
    """What decides a directive's result: not its order, its schedule, or what is shared anyway."""
    found = set()
    for name, inside in re.findall(r"(\w+)\s*(?:\(([^()]*(?:\([^()]*\)[^()]*)*)\))?", directive.lower()):
        if name not in ("pragma", "schedule", "shared", "default", "num_threads", "if", "proc_bind"):
            operation, _, names = "".join(inside.split()).rpartition(":")
            found |= {f"{name} {operation} {each}" for each in names.split(",")}
    return frozenset(found)


class Corpus:
    def __init__(self) -> None:
        self.left_out = Counter[str]()  # files, by cause
        self._files: dict[str, tuple[Path, str]] = {}  # by digest

    def add(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"--corpus {folder}: no such folder")
        for here, folders, names in os.walk(folder):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for path in (Path(here, name) for name in sorted(names)):
                if is_source(path) and path.is_file() and (cause := self._add(path, folder)):
                    self.left_out[cause] += 1

    def _add(self, path: Path, folder: Path) -> str | None:
        if path.stat().st_size > _LARGEST:
            return "they are larger than 1 MiB"
        text = inert_lines(path.read_text("utf-8-sig", "replace"))
        if "\0" in text:
            return "they are no UTF-8 text"
        if len(re.findall(r"\w+", text)) < _FEWEST_WORDS:
            return "they are all but empty"
        if _digest(text) in self._files:
            return "they repeat another"
        self._files[_digest(text)] = path.relative_to(folder), text
        return None

    def splits(self) -> dict[str, list[Sample]]:
        """A tenth of the files is for the test, of those with directives too. Nothing in it is trained on."""
        made = [
            [Sample(str(path), directive, loop) for loop, directive in loops_in(text, is_fortran(path))]
            + [Sample(str(path), piece) for piece in _pieces(text.split("\n")) if piece.strip()]
            for _, (path, text) in sorted(self._files.items())
        ]
        chosen: dict[str, list[Sample]] = {split: [] for split in SPLITS}
        for has_loops in (True, False):
            alike = [samples for samples in made if bool(samples[0].loop) == has_loops]
            for at, samples in enumerate(alike):
                chosen["test" if at % _TEST_SHARE == 1 else "train"] += samples
        seen: set[str] = set()
        for split in reversed(SPLITS):
            distinct = {_digest(each.loop or each.text): each for each in chosen[split]}
            chosen[split] = [each for digest, each in distinct.items() if digest not in seen]
            seen |= distinct.keys()
        return chosen


def path_of(folder: Path, split: str) -> Path:
    return folder / f"corpus-{split}.jsonl"


def write_samples(path: Path, samples: list[Sample]) -> None:
    lines = (json.dumps({"format": FORMAT, **asdict(each)}) + "\n" for each in samples)
    files.write_atomically(path, "".join(lines).encode())


def read_samples(path: Path) -> list[Sample]:
    """None, if the data set has no corpus."""
    samples = []
    for number, line in enumerate(
        files.decode(files.read_bytes(path), path).split("\n") if path.exists() else (), 1
    ):
        match files.parse_json(line, path, number) if line.strip() else None:
            case None:
                pass
            case {"format": float(version)} if version > FORMAT:
                raise InputError(
                    f"{path}:{number}: its format is {version:g}, and this scalejudge reads up to {FORMAT}"
                )
            case {"file": str(file), "text": str(text), "loop": str() | None as loop} if text.strip():
                samples.append(Sample(file, text, loop))
            case _:
                raise InputError(f"{path}:{number}: not a sample, which has a file, a text and a loop")
    return samples
