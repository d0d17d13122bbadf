"""Passages that can be cited, and statements that cite them."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Passage:
    id: str
    title: str
    text: str
    source: str = ""

    def to_json(self) -> dict[str, str]:
        return {"id": self.id, "title": self.title, "text": self.text, "source": self.source}

    @property
    def reference(self) -> str:
        return f"{self.title} ({self.source})" if self.source else self.title


@dataclass(frozen=True)
class CitedStatement:
    text: str
    sources: tuple[str, ...] = ()  # ids of passages
    by_model: bool = False

    @property
    def cited(self) -> str:
        return " ".join([self.text, *(f"[{id_}]" for id_ in self.sources if f"[{id_}]" not in self.text)])
