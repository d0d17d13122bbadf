"""Everything that is said about one Darshan log, and its JSON."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from scalejudge.analyzer.data.citations import CitedStatement, Passage


class FileAtStake(NamedTuple):
    name: str
    share: float  # of the job's I/O time


@dataclass(frozen=True)
class IoFinding:
    label: str
    module: str
    message: str
    evidence: dict[str, Any]
    remedy: str
    share: float  # of the job's I/O time; findings overlap, so shares do not add up
    files: tuple[FileAtStake, ...]  # those with the most at stake
    file_count: int


@dataclass
class Summary:
    module: str
    figures: dict[str, Any] = field(default_factory=dict)
    sentences: list[str] = field(default_factory=list)

    def say(self, sentence: str, **figures: float | None) -> None:
        self.sentences.append(sentence)
        self.figures |= {
            name: value if value is None else round(float(value), 6) if value % 1 else int(value)
            for name, value in figures.items()
        }


def family(module: str) -> str:
    """The summary that a module's data goes into."""
    return (
        "DXT"
        if module.startswith("DXT")
        else "HDF5"
        if module.startswith("H5")
        else module.replace("LUSTRE", "Lustre")
    )


@dataclass(frozen=True)
class Diagnosis:
    model: str
    overall: CitedStatement
    points: dict[
        str, CitedStatement
    ]  # by label: the model's words, or the finding's own where those were rejected
    offered: tuple[Passage, ...]
    findings: tuple[IoFinding, ...]

    @property
    def notes(self) -> dict[str, Passage]:
        """Those that are cited."""
        cited = " ".join(statement.cited for statement in (self.overall, *self.points.values()))
        return {passage.id: passage for passage in self.offered if f"[{passage.id}]" in cited}

    @property
    def account(self) -> str:
        return self.overall.cited if self.overall.by_model else "No overall account of its was accepted."

    def to_json(self) -> dict[str, Any]:
        def plain(statement: CitedStatement) -> dict[str, Any]:
            return {
                "text": statement.text,
                "sources": list(statement.sources),
                "by_model": statement.by_model,
            }

        return {
            "model": self.model,
            "overall": plain(self.overall),
            "findings": [
                {"label": found.label, **plain(self.points[found.label])} for found in self.findings
            ],
            "notes": [note.to_json() for note in self.notes.values()],
        }


SCHEMA = 1


@dataclass
class LogReport:
    path: str
    job: dict[str, Any]
    overview: str
    modules: list[Summary]
    findings: list[IoFinding]  # the most at stake first
    partial: bool
    warnings: list[str] = field(default_factory=list)
    diagnosis: Diagnosis | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "warnings": self.warnings,
            "partial": self.partial,
            "overview": self.overview,
            "job": self.job,
            "findings": [asdict(f) | {"files": [file._asdict() for file in f.files]} for f in self.findings],
            "modules": {s.module: {"summary": " ".join(s.sentences), **s.figures} for s in self.modules},
            "diagnosis": self.diagnosis and self.diagnosis.to_json(),
        }
