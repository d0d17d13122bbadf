"""Reads the two sides, each from a binary, from measurements, or from a report's JSON."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scalejudge.analyzer import api
from scalejudge.analyzer.checks.common.allowances import Allowances
from scalejudge.analyzer.comparison.version import (
    Basis,
    GrowthClaim,
    Quantity,
    UnknownTripCount,
    Version,
    VersionRegion,
)
from scalejudge.analyzer.data.binaries import read_program
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.data.regions import Region
from scalejudge.analyzer.data.report_json import SCHEMA, limit_json
from scalejudge.analyzer.data.target import parse_target
from scalejudge.analyzer.data.thresholds import MAIN_PART, ROUGH_RESIDUAL
from scalejudge.analyzer.growth import formula, mpi_costs
from scalejudge.analyzer.growth.assumptions import Assumption, parse_assumptions
from scalejudge.analyzer.growth.covering import leading
from scalejudge.analyzer.growth.formula import is_over
from scalejudge.analyzer.growth.terms import Order, Term, parse_terms, terms_in
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.progress import stages
from scalejudge.analyzer.support.settings import setting

if TYPE_CHECKING:
    from scalejudge.analyzer.expectation.analysis import Analysis
    from scalejudge.analyzer.growth.bounds import Growth

_MOST_INPUTS = 4
_OF_A_LIMIT = ("kind", "callpath", "file", "line", "first_p", "message")
_MANY_RANKS = 100_000.0


def read_pair(
    paths: Sequence[Path], binds: Sequence[Sequence[str]], at: str | None
) -> tuple[Version, Version]:
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]}: no such file or folder")
    kinds = [_kind(path) for path in paths]
    if (kinds[0] == "binary") != (kinds[1] == "binary"):
        raise InputError(
            f"only one of {paths[0]} and {paths[1]} is a binary; give two binaries,"
            " two experiments or two reports"
        )
    if kinds[0] == "binary":
        return _binaries(paths, binds, at)
    versions: dict[int, Version] = {}
    for side in sorted((1, 0), key=lambda side: kinds[side] != "report"):  # a report's target is fixed
        path = paths[side]
        if kinds[side] == "report":
            versions[side] = _from_report(files.parse_json(_text(path), path), str(path))
        else:
            versions[side] = _from_experiment(path, binds[side], at, next(iter(versions.values()), None))
    old, new = versions[0], versions[1]
    _check_parameters(old.parameters, new)
    return old, new


def _check_parameters(parameters: Sequence[str], other: Version) -> None:
    if set(parameters) != set(other.parameters):
        raise InputError(
            f"{other.path} has the parameters {', '.join(other.parameters)}, but the other side has"
            f" {', '.join(parameters)}"
        )


def _text(path: Path) -> str:
    return files.decode(files.read_bytes(path), path)


def _kind(path: Path) -> str:
    if not path.is_file():
        return "experiment"
    try:
        with path.open("rb") as file:
            if file.read(4).startswith((b"\x7fELF", b"#!/")):
                return "binary"
        text = _text(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError:
        return "experiment"
    return "report" if re.search(r'"schema"\s*:', text) and '"callpath"' in text else "experiment"


def _binaries(
    paths: Sequence[Path], binds: Sequence[Sequence[str]], at: str | None
) -> tuple[Version, Version]:
    from scalejudge.analyzer.expectation import NoProofError, for_program

    programs = list(map(read_program, paths))

    def analysed(chosen: Sequence[Sequence[str]]) -> list[Version]:
        versions = []
        for path, program, own in zip(paths, programs, chosen, strict=True):
            try:
                with stages() as progress:
                    analysis = for_program(program, own, explains=True, progress=progress)
            except NoProofError as error:
                raise InputError(f"{path}: {error}; compare runs instead") from None
            except InputError as error:
                hint = (
                    "; if the variable was renamed, give its old name with --old-bind"
                    if path is paths[0]
                    else ""
                )
                raise InputError(f"{path}: {error}{hint}") from None
            versions.append(_from_analysis(analysis, str(path)))
            versions[-1].limits = _proved_limits(analysis, at)
            inputs.append([name for name in analysis.unbound_inputs if name.isidentifier() and name != "p"])
        return versions

    inputs: list[list[str]] = []
    old, new = analysed(binds)
    common = [name for name in inputs[0] if name in inputs[1]][:_MOST_INPUTS]
    if common and not any(binds) and not setting("bind"):
        try:
            old, new = analysed([common, common])
        except InputError:
            return old, new
        new.warnings.append(f"without --bind, the parameters are p and the inputs {', '.join(common)}")
    _check_parameters(old.parameters, new)
    return old, new


def _proved_limits(analysis: Analysis, at: str | None) -> list[dict[str, Any]]:
    """A parameter that `at` leaves out is 1, so that only what p does to a value can break it."""
    expectation = analysis.expectation
    given = [
        item for item in (at or "").split(",") if item.partition("=")[0].strip() in expectation.parameters
    ]
    point, formulas = parse_target(
        ",".join(given), dict.fromkeys(expectation.parameters, 1.0) | {RANKS: _MANY_RANKS}
    )
    report = api.assess_code(expectation, analysis.program, (point, formulas), Allowances.configured())
    return list(map(limit_json, report.limits))


def _terms(terms: Order) -> tuple[Term, ...]:
    return tuple(sorted(terms, key=str))


def _from_analysis(analysis: Analysis, path: str) -> Version:
    from scalejudge.analyzer.expectation.counting.costs import What
    from scalejudge.analyzer.growth.bounds import tidied

    def claim(growth: Growth) -> GrowthClaim:
        growth = tidied(growth)
        assumes.update(growth.assumes)
        return GrowthClaim(_terms(growth.upper), _terms(growth.lower))

    assumes: set[Assumption] = set()
    nodes = []
    for keys, region in analysis.regions.items():
        account, node = analysis.accounts[keys], VersionRegion(region)
        if region.kind == "mpi":
            node.claims["code", "messages"] = _with_latency(claim(account.visits), region.name)
            node.claims["code", "bytes"] = claim(account.bytes.total)
        elif not account.waits:
            node.claims["code", "work"] = claim(account.cost.total)
        node.per_visit = account.cost.per_visit.upper
        node.is_proved = not account.cost.per_visit.holes and bool(node.per_visit)
        node.is_declared = any(step.what == What.DECLARED_COST for step in account.steps)
        node.loops = [
            (step.site.line, _terms(step.cost.total.upper))
            for step in account.steps
            if step.trips and step.what != What.VISITED
        ]
        nodes.append(node)
    unknown_trips = [
        UnknownTripCount(base, hole.site.function, hole.site.line, hole.reason)
        for base, hole in analysis.holes.by_base.items()
    ]
    expectation = analysis.expectation
    return Version(
        path, "binary", expectation.parameters, nodes, frozenset(assumes), unknown_trips,
        warnings=list(expectation.warnings), program=analysis.program,
    )  # fmt: skip


def _with_latency(calls: GrowthClaim, name: str) -> GrowthClaim:
    if (latency := mpi_costs.latency(name)) == "1":
        return calls
    (factor,) = parse_terms(latency)
    terms, sure = (tuple(term.times(factor) for term in each) for each in (calls.terms, calls.sure))
    return replace(calls, terms=terms, sure=sure)


def _from_experiment(path: Path, binds: Sequence[str], at: str | None, other: Version | None) -> Version:
    experiment = api.load(path).without_io()
    if other:
        _check_parameters(experiment.parameters, other)
    target = ",".join(f"{name}={value}" for name, value in other.at.items()) if other and other.at else at
    report = api.report_on(experiment, target, binds, None)
    version = _from_report(report.to_json(), str(path), {e.region.id: e.region for e in report.regions})
    version.kind, version.program, version.experiment = "experiment", report.program, experiment
    return version


def _from_report(document: Any, path: str, regions: dict[str, Region] | None = None) -> Version:
    try:
        if float(document["schema"]) > SCHEMA:
            raise InputError(f"{path}: report schema {document['schema']} needs a newer scalejudge")
        parameters = tuple(map(str, document["parameters"]))
        measured = {name: sorted(map(float, v)) for name, v in (document.get("measured") or {}).items()}
        largest = {name: values[-1] for name, values in measured.items()}
        nodes = [_node(entry, parameters, largest, regions or {}) for entry in document["regions"]]
        assumes = {text for entry in document["regions"] for text in entry["expected"].get("assumes") or ()}
        at = {name: float(document["at"][name]) for name in parameters} if document.get("at") else None
        simulated = bool(document.get("simulated"))
        return Version(
            path,
            "report",
            parameters,
            nodes,
            parse_assumptions(assumes),
            at=at,
            measured=measured,
            simulated=simulated,
            limits=[
                each | {name: each[name] for name in _OF_A_LIMIT} for each in document.get("limits") or ()
            ],
        )
    except KeyError as error:
        raise InputError(f"{path}: not a report of `analyze` or `expect` (no field {error})") from None
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
        raise InputError(f"{path}: the report is damaged ({error})") from None


def _node(
    entry: Any, parameters: tuple[str, ...], largest: dict[str, float], known: dict[str, Region]
) -> VersionRegion:
    callpath, file = tuple(map(str, entry["callpath"])), entry.get("file")
    line = int(entry.get("line") or 0) or None
    node = VersionRegion(
        known.get(entry["id"]) or Region(str(entry["id"]), callpath, entry["kind"], file and str(file), line)
    )
    expected = entry["expected"]
    if not expected.get("waits"):
        node.claims |= _claims(entry, parameters, largest)
    name = node.region.name
    node.claims |= {key: _with_latency(c, name) for key, c in node.claims.items() if key[1] == "messages"}
    node.per_visit = frozenset(terms_in(expected.get("per_visit")) or ())
    node.is_proved = bool(node.per_visit) and expected.get("per_visit_source") == "proved"
    if (prediction := entry.get("prediction")) and None not in prediction.values():
        node.outcome = Prediction(*(float(prediction[end]) for end in Prediction._fields))
    return node


def _claims(
    entry: Any, parameters: tuple[str, ...], largest: dict[str, float]
) -> dict[tuple[Basis, Quantity], GrowthClaim]:
    """How each quantity of a region grows, by the code and by the counts."""
    expected, models = entry["expected"], entry.get("models") or {}
    sources: dict[Quantity, tuple[str, str]] = {"work": ("expr", "blocks")}
    if entry["kind"] == "mpi":
        sources = {"messages": ("calls", "visits"), "bytes": ("bytes", "bytes")}
    claims: dict[tuple[Basis, Quantity], GrowthClaim] = {}
    for quantity, (stated, counted) in sources.items():
        text = expected.get(stated)
        if not entry.get("llm") and is_over(text, parameters) and (terms := terms_in(text)) is not None:
            claims["code", quantity] = GrowthClaim(terms, terms if expected.get("bound") == "tight" else ())
        if (model := models.get(counted)) and (claim := _counted(model, parameters, largest)):
            claims["counts", quantity] = claim
    return claims


def _counted(model: Any, parameters: tuple[str, ...], largest: dict[str, float]) -> GrowthClaim | None:
    text = model["expr"]
    if not is_over(text, parameters) or model.get("misfit") or (model.get("residual") or 0) > ROUGH_RESIDUAL:
        return None
    parts = _positive_parts(formula.parse(text))
    if not model.get("exact"):
        least = MAIN_PART * formula.evaluate(text, largest)
        parts = [part for part in parts if formula.evaluate(part, largest) >= least]
    # A shifted factor such as (p - 1) multiplies out into lesser terms too.
    terms = tuple(term for part in parts for term in _terms(leading(terms_in(part) or ())))
    return GrowthClaim(terms, terms, None if model.get("exact") else text)


def _positive_parts(node: ast.expr) -> list[str]:
    match node:
        case ast.BinOp(left, ast.Add(), right):
            return _positive_parts(left) + _positive_parts(right)
        case ast.BinOp(left, ast.Sub(), _):
            return _positive_parts(left)
    text = ast.unparse(node)
    return [] if text.startswith("-") else [text]
