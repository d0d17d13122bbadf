"""One run that is to be made, and the name that its profile gets."""

from __future__ import annotations

from dataclasses import dataclass

from scalejudge.analyzer.data.parameters import RANKS, THREADS
from scalejudge.analyzer.support.processes import PLAIN, Surroundings


def plain(value: float) -> str:
    """1e6 reaches the program as 1000000, which atoi reads rightly."""
    return str(round(value)) if abs(value - round(value)) < 1e-9 * min(abs(value), 1e3) else repr(value)


@dataclass(frozen=True)
class Job:
    point: dict[str, float]
    repetition: int
    command: tuple[str, ...]
    build: str | None = None  # the shell's command that makes its program
    surroundings: Surroundings = PLAIN

    @property
    def ranks(self) -> int:
        return int(self.point[RANKS])

    @property
    def threads(self) -> int | None:
        return int(self.point[THREADS]) if THREADS in self.point else None

    @property
    def sorted_point(self) -> dict[str, float]:
        return dict(sorted(self.point.items(), key=_ranks_first))

    @property
    def name(self) -> str:
        values = (f"{name}={plain(value)}" for name, value in self.sorted_point.items())
        return ".".join([*values, f"r{self.repetition}"])

    @property
    def parameters(self) -> str:
        return ",".join(f"{name}={plain(value)}" for name, value in self.point.items())


def _ranks_first(item: tuple[str, float]) -> tuple[bool, str]:
    return item[0] != RANKS, item[0]
