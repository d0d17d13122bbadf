"""Keeps each proof on disk, so that the next command on the same program and runs need not make it again."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.limits import Obligation
from scalejudge.analyzer.data.regions import (
    BoundedLoop,
    Expectation,
    Expected,
    Hole,
    KnownSize,
    OverRanks,
    Quantity,
    Region,
    Repeats,
)
from scalejudge.analyzer.expectation.binding.declarations import TABLES
from scalejudge.analyzer.growth.assumptions import Assumption, Side
from scalejudge.analyzer.growth.terms import Exponent, Powers, Term
from scalejudge.analyzer.support import files, settings
from scalejudge.analyzer.support.errors import InputError

_KEPT = 64
_ANALYZER = Path(__file__).parent.parent


def remembered(
    summaries: Sequence[str],
    binds: Sequence[str],
    experiment: Experiment | None,
    prove: Callable[[], Expectation],
) -> Expectation:
    """A cache that cannot be read or written only costs time."""
    digest = hashlib.sha256()
    for part in (*_prover(), *summaries, *_choices(binds), *(_runs(experiment) if experiment else ())):
        digest.update(part if isinstance(part, bytes) else ascii(part).encode())
    path = settings.cache_folder("proofs") / f"{digest.hexdigest()}.json"
    with contextlib.suppress(OSError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
        return _expectation(json.loads(path.read_bytes()))
    if (expectation := prove()).is_hurried:
        return expectation
    with contextlib.suppress(OSError, InputError):
        files.write_atomically(path, json.dumps(expectation, default=_plain).encode())
        for old in sorted(path.parent.glob("*.json"), key=lambda file: file.stat().st_mtime)[:-_KEPT]:
            old.unlink()
    return expectation


def _prover() -> Iterator[bytes]:
    """Our own source stands for the version, so that no proof outlives a correction."""
    folders = [*(_ANALYZER / name for name in ("expectation", "growth", "data")), _ANALYZER.parent / "passes"]
    return (file.read_bytes() for folder in folders for file in sorted(folder.rglob("*.py")))


def _choices(binds: Sequence[str]) -> list[object]:
    return [list(binds), settings.setting("bind"), *map(settings.table, TABLES)]


def _runs(experiment: Experiment) -> Iterator[object]:
    yield experiment.parameters, experiment.binds, experiment.thread_parameter
    yield [region.id for region in experiment.regions]
    yield [(run.origin, run.point, run.command, run.threads, run.probes) for run in experiment.runs]
    yield experiment.metrics["blocks"].maximum.tobytes()
    yield from (counts.tobytes() for loop in experiment.loops for counts in (loop.trips, loop.entries))
    yield from (table.tobytes() for each in experiment.sizes.values() for table in (each.mean, each.maximum))


def _tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _tuples(field) for name, field in value.items()}
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _plain(value: Any) -> Any:
    """JSON has no exact fractions. `asdict` would copy the whole expectation first."""
    if isinstance(value, Fraction):
        return f"{value.numerator}/{value.denominator}"
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _exponent(stored: int | str) -> Exponent:
    return Fraction(stored) if isinstance(stored, str) else stored


def _powers(stored: Any) -> Powers:
    return tuple((base, _exponent(exponent)) for base, exponent in stored)


def _side(stored: Any) -> Side:
    return tuple(
        (factor, Term(_powers(powers), tuple((_powers(of), _exponent(exponent)) for of, exponent in logs)))
        for factor, (powers, logs) in stored
    )


def _assumptions(stored: Any) -> tuple[Assumption, ...]:
    return tuple(
        Assumption(_side(each["smaller"]), _side(each["larger"]), each["is_strict"]) for each in stored
    )


def _repeats(stored: Any) -> Repeats:
    repeats = Repeats(*stored)
    return repeats._replace(assumptions=_assumptions(repeats.assumptions))


def _expected(fields: Any) -> Expected:
    sizes = tuple(KnownSize(*size) for size in fields["sizes"])
    return Expected(**fields | {"assumptions": _assumptions(fields["assumptions"]), "sizes": sizes})


def _expectation(document: Any) -> Expectation:
    stored = _tuples(document)
    return Expectation(
        stored["parameters"],
        tuple(Region(**fields) for fields in stored["regions"]),
        {region: _expected(fields) for region, fields in stored["expected"].items()},
        tuple(Hole(**fields) for fields in stored["holes"]),
        stored["warnings"],
        tuple(OverRanks(**fields) for fields in stored["over_ranks"]),
        tuple(
            Quantity(**fields | {"loops": tuple(BoundedLoop(*loop) for loop in fields["loops"])})
            for fields in stored["quantities"]
        ),
        {region: tuple(map(_repeats, listed)) for region, listed in stored["repeats"].items()},
        tuple(Obligation(**fields) for fields in stored["obligations"]),
    )
