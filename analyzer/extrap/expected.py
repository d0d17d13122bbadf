"""Attaches what `scalejudge expect --json` wrote to call paths that another tool measured."""

from __future__ import annotations

from dataclasses import fields
from pathlib import Path
from typing import Any

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.regions import Expectation, Expected
from scalejudge.analyzer.data.report_json import SCHEMA
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.growth.assumptions import parse_assumptions, strongest
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.phrases import short

Claims = dict[tuple[str, ...], Expected]


def _comparable(callpath: tuple[str, ...]) -> tuple[str, ...]:
    """From `main` on and without argument lists: Score-P adds those, and a root for the program."""
    names = tuple(map(short, callpath))
    return names[names.index("main") :] if "main" in names else names


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def read_claims(path: Path) -> Claims:
    text = files.decode(files.read_bytes(path), path)
    files.check_nesting(text, path)
    document = files.parse_json(text, path)
    known = {field.name for field in fields(Expected)}
    claims = {}
    try:
        if document["schema"] > SCHEMA:
            raise InputError(f"{path}: report schema {document['schema']:g} needs a newer scalejudge")
        for region in document["regions"]:
            given = {name: _frozen(value) for name, value in region["expected"].items() if name in known}
            given["assumptions"] = strongest(parse_assumptions(region["expected"].get("assumes", ())))
            expected = Expected(**{"expr": None, "per_visit": None, "source": "declared", **given})
            formulas = (
                expected.expr,
                expected.per_visit,
                expected.calls,
                expected.bytes,
                expected.bytes_per_call,
            )
            for text in filter(None, (*formulas, *region["expected"].get("assumes", ()))):
                formula.parse(text)
            claims[_comparable(tuple(region["callpath"]))] = expected
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: not a report from `scalejudge expect --json` ({error})") from None
    return claims


def attach(claims: Claims, experiment: Experiment) -> Expectation:
    matched, warnings = {}, []
    for region in experiment.regions:
        expected = claims.get(_comparable(region.callpath))
        if expected is None:
            continue
        used = formula.names(expected.expr or expected.per_visit or "1")
        if missing := sorted(used - set(experiment.parameters)):
            known = ", ".join(experiment.parameters)
            warnings.append(f"expectations in {missing[0]} are not used: the runs have only {known}")
        else:
            matched[region.id] = expected
    if not matched:
        warnings.append("no measured call path matches an expectation")
    regions = tuple(region for region in experiment.regions if region.id in matched)
    return Expectation(experiment.parameters, regions, matched, warnings=tuple(warnings))
