"""Finds the rank count at which each obligation breaks, as far as the target."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.data.limits import LARGEST_INT, LIMIT_KINDS, Limit, LimitKind, Obligation
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.program import Program
from scalejudge.analyzer.data.shapes import shape_values
from scalejudge.analyzer.data.target import parse_target
from scalejudge.analyzer.support import settings, units
from scalejudge.analyzer.support.errors import InputError

_USUAL: dict[LimitKind, float] = {
    "integer-overflow": LARGEST_INT,
    "mpi-tag": 32767,  # all that the standard promises
    "memory": 2**31,
    "communicators": 2046,  # MPICH's 2,048 context ids, less the two that MPI starts with
    "peers": 10000,
    "files": 10000,
}
_STEPS_AN_OCTAVE = 8
_FURTHEST = 1e9  # ranks, up to which the page may be asked
_MOST_LATENT = 20
_AGREES = 1.25  # a measured first rank count within this factor of a proved one is the same limit


@dataclass(frozen=True)
class Allowances:
    """Each kind's limit, and the places at which the user accepts that it is passed."""

    limits: Mapping[LimitKind, float] = field(default_factory=lambda: _USUAL)
    accepted: tuple[str, ...] = ()

    @classmethod
    def configured(cls, memory: str | None = None, flags: Iterable[str] = ()) -> Allowances:
        items = [*(settings.setting("limits") or "").split(","), *",".join(flags).split(",")]
        items += [f"memory={size}" for size in filter(None, [settings.setting("memory", memory)])]
        limits = dict(_USUAL)
        for item in filter(str.strip, items):
            name, _, text = (part.strip() for part in item.partition("="))
            kind = next((kind for kind in _USUAL if kind == name.replace("_", "-")), None)
            if kind is None:
                raise InputError(f"the limit {name!r} is not one of {', '.join(_USUAL)}")
            if (value := units.figure(text, units.BYTES if kind == "memory" else {"": 1})) is None:
                example = "4GiB" if kind == "memory" else f"{_USUAL[kind]:.0f}"
                raise InputError(f"the limit {name}={text} is not a figure such as {example}")
            limits[kind] = value
        return cls(limits, tuple(filter(None, map(str.strip, (settings.setting("accept") or "").split(",")))))

    def accepts(self, obligation: Obligation) -> bool:
        """Each entry holds words that must all apply: a kind, a function, a file, or a file and line."""
        place = f"/{obligation.file}:{obligation.line}"

        def applies(word: str) -> bool:
            is_place = place.endswith(f"/{word}") or f"/{obligation.file}".endswith(f"/{word}")
            return is_place or word == obligation.kind or word in obligation.callpath[-2:]

        return any(all(map(applies, entry.split())) for entry in self.accepted)


def _accepted_in_comments(program: Program | None) -> set[tuple[str, int, str]]:
    comments = (comment for module in (program.modules if program else ()) for comment in module.comments)
    return {
        (comment.file, comment.line, kind)
        for comment in comments
        if (words := re.findall(r"[\w-]+", comment.text))[:1] == ["accept"]
        for kind in [kind for kind in LIMIT_KINDS if kind in words] or LIMIT_KINDS
    }


class Limits:
    def __init__(self, at: Mapping[str, float], formulas: Mapping[str, str], allowances: Allowances) -> None:
        self._at, self._allowances = dict(at), allowances
        self._ties = ",".join(f"{name}={text}" for name, text in formulas.items() if name != RANKS)
        self._points: dict[float, dict[str, float]] = {}

    def _columns(self, ranks: Array) -> dict[str, Array]:
        for count in ranks.tolist():
            if count not in self._points:
                self._points[count] = parse_target(self._ties, self._at | {RANKS: count})[0]
        return {name: np.array([self._points[count][name] for count in ranks.tolist()]) for name in self._at}

    def _check(
        self, obligation: Obligation, limit: float, columns: Mapping[str, Array]
    ) -> tuple[Array, Mask]:
        assert obligation.form is not None
        ones = np.ones(len(columns[RANKS]))
        with np.errstate(all="ignore"):
            values = np.round(shape_values(obligation.form, columns) * ones, 3)
            is_broken = (np.abs(values) if obligation.kind == "integer-overflow" else values) > limit
            for condition in obligation.conditions if is_broken.any() else ():
                is_broken &= shape_values(condition, columns) * ones > 0.5
        return values, is_broken

    def _first(self, obligation: Obligation, limit: float) -> int:
        """Of the rank counts up to the target's, at which it is broken."""
        most = max(round(self._at[RANKS]), 1)
        counts = np.unique(np.round(np.geomspace(1, most, 2 + int(np.log2(most) * _STEPS_AN_OCTAVE))))
        while True:
            is_broken = self._check(obligation, limit, self._columns(counts))[1]
            first = int(is_broken.argmax()) if is_broken.any() else len(counts) - 1
            if first == 0 or counts[first] - counts[first - 1] <= max(1, counts[first] * 1e-12):
                return int(counts[first])
            counts = np.unique(np.round(np.linspace(counts[first - 1], counts[first], 33)))

    def judge(self, obligations: Iterable[Obligation], program: Program | None) -> list[Limit]:
        """Those that break, the earliest first; then some that break only on more ranks."""
        if RANKS not in self._at:
            return []
        accepted = _accepted_in_comments(program)
        columns, found = self._columns(np.array([self._at[RANKS], max(_FURTHEST, self._at[RANKS])])), []
        for each in obligations:
            if (
                each.form is None
                or (each.file, each.line, each.kind) in accepted
                or self._allowances.accepts(each)
            ):
                continue
            limit = self._allowances.limits[each.kind] if each.limit is None else each.limit
            values, is_broken = self._check(each, limit, columns)
            is_certain = is_broken[0] and abs(values[0]) * each.doubt > limit
            if is_certain or (is_broken[1] and not is_broken[0]):
                found.append(
                    Limit(each, limit, self._first(each, limit) if is_certain else None, float(values[0]))
                )
        broken = _once_each([each for each in found if each.first_p is not None])
        told = {_subject(each) for each in broken}
        latent = {_subject(each): each for each in sorted(found, key=lambda each: each.value / each.limit)}
        nearest = [
            each for subject, each in reversed(latent.items()) if subject not in told and not each.first_p
        ]
        return broken + nearest[:_MOST_LATENT]


def _subject(limit: Limit) -> tuple[str, str, str]:
    return limit.kind, limit.obligation.file, limit.obligation.function.partition("<")[0]


def _once_each(broken: list[Limit]) -> list[Limit]:
    """A value that has passed its limit spoils those made from it, so each function gives only its first."""

    def earliest(limit: Limit) -> tuple[float, int]:
        assert limit.first_p is not None
        return limit.first_p * (
            _AGREES if limit.obligation.source == "measured" else 1
        ), limit.obligation.line

    kept: dict[tuple[str, str, str], Limit] = {}
    for limit in sorted(broken, key=earliest):
        kept.setdefault(_subject(limit), limit)
    return sorted(kept.values(), key=lambda limit: limit.first_p or 0)
