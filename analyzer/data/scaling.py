"""The scaling curve: the whole run against the number of ranks, and what the user says of the real run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.data.regions import Site
from scalejudge.analyzer.support import units
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.settings import setting

ScalingKind = Literal["strong", "weak"]
RowSource = Literal["measured", "emulated", "predicted"]
Phase = Literal["setup", "step", "end"]
PHASES: tuple[Phase, ...] = ("setup", "step", "end")
_USUAL_THRESHOLD = 0.75
_SECONDS = units.SECONDS | {"": 1.0, "min": 60.0, "h": 3600.0}


class KnownTime(NamedTuple):
    """Of the real run, on the machine that it is meant for."""

    ranks: int
    seconds: float


@dataclass(frozen=True)
class RealRun:
    threshold: float = _USUAL_THRESHOLD  # the least efficiency that is worth the core-hours
    steps: int | None = None
    main_loop: tuple[str, int] | None = None  # the end of a file's name, and a line
    known_time: KnownTime | None = None
    kind: ScalingKind | None = None

    @staticmethod
    def configured(
        efficiency: str | None = None,
        steps: str | None = None,
        main_loop: str | None = None,
        known_time: str | None = None,
        scaling: str | None = None,
    ) -> RealRun:
        """From the options' texts. What is not given comes from the settings."""
        return RealRun(
            _threshold(setting("efficiency", efficiency)),
            _whole(text, "--steps") if (text := setting("steps", steps)) else None,
            _place(setting("main_loop", main_loop)),
            _known_time(setting("known_time", known_time)),
            _kind(setting("scaling", scaling)),
        )


def _threshold(text: str | None) -> float:
    if not text:
        return _USUAL_THRESHOLD
    share = units.figure(f"0{text.strip()}", {"": 1.0, "%": 0.01})
    if share is None or share > 1:
        raise InputError(f"--efficiency {text}: give a share above 0 and up to 1, such as 0.75 or 75%")
    return share


def _whole(text: str, option: str) -> int:
    number = units.figure(units.without_separators(text), {"": 1.0})
    if number is None or not number.is_integer():
        raise InputError(f"{option} {text}: give a whole number of at least 1")
    return int(number)


def _place(text: str | None) -> tuple[str, int] | None:
    if not text:
        return None
    file, _, line = text.strip().rpartition(":")
    if not file or not line.isdecimal():
        raise InputError(f"--main-loop {text}: give its file and line, such as hydro.f90:48")
    return file, int(line)


def _known_time(text: str | None) -> KnownTime | None:
    if not text:
        return None
    items = (item.partition("=") for item in units.without_separators(text).split(","))
    given = {name.strip(): value for name, _, value in items}
    seconds = units.figure(given.get("time", ""), _SECONDS)
    if given.keys() != {"p", "time"} or seconds is None:
        raise InputError(f"--known-time {text}: give the ranks and the time, such as p=128,time=95s")
    return KnownTime(_whole(given["p"], "--known-time: p ="), seconds)


def _kind(text: str | None) -> ScalingKind | None:
    kinds: dict[str | None, ScalingKind | None] = {None: None, "": None, "strong": "strong", "weak": "weak"}
    if text not in kinds:
        raise InputError(f"--scaling {text}: give strong or weak")
    return kinds[text]


class Factors(NamedTuple):
    """POP's. Their product is the efficiency, times the first three of the first row."""

    load_balance: float
    serialisation: float
    transfer: float
    computation: float


@dataclass(frozen=True)
class ScalingRow:
    ranks: int
    time: Prediction
    source: RowSource
    speedup: float  # the first row counts as its number of ranks
    efficiency: float
    core_hours: float
    factors: Factors | None


class Culprit(NamedTuple):
    name: str
    site: Site
    share: float  # of the time that the factor loses


class Loss(NamedTuple):
    factor: str  # a field of Factors
    value: float
    culprits: tuple[Culprit, ...]


@dataclass(frozen=True)
class Scaling:
    kind: ScalingKind
    threshold: float
    rows: tuple[ScalingRow, ...]
    efficient_up_to: int
    efficient_range: tuple[int, int]  # the same, with the times at the ends of their intervals
    efficient_at_worst: int  # the same, if also the undecided regions grow as fast as they may
    losses_at: int  # the first rank count past the efficient ones, or else the last
    losses: tuple[Loss, ...] = ()
    is_kind_guessed: bool = False  # from the times alone
    undecided: int = 0  # regions that enter as they have gone so far; the intervals hold all that they may do
    left_out: int = 0  # regions of which nothing can be said, so that the predicted times are lower bounds


class PhaseTime(NamedTuple):
    phase: Phase
    time: Prediction
    culprits: tuple[Culprit, ...]  # its most expensive regions


@dataclass(frozen=True)
class MainLoop:
    site: Site
    trips: tuple[float, float]  # the fewest and the most, in the runs
    steps: int | None = None  # of the real run
    real_trips: float | None = None  # that those take
    phases: tuple[PhaseTime, ...] = ()  # at the target
