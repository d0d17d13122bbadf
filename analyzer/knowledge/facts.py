"""A stored report, of I/O or of scaling, as short passages that a question can be answered from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from scalejudge.analyzer.data.citations import Passage
from scalejudge.analyzer.support import files, phrases, units
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.units import percent

_SCHEMA = 1
_RANKED = 5


@dataclass(frozen=True)
class Fact(Passage):
    subject: str = ""  # the function, file or finding that a question may name it by
    has_remedy: bool = False


class _Fact(NamedTuple):
    title: str
    text: str
    subject: str = ""
    has_remedy: bool = False


def read_facts(path: Path) -> list[Fact]:
    """The first is the overview."""
    from scalejudge.analyzer.darshan.examination import examine
    from scalejudge.analyzer.profiles.darshan.reading import read_log
    from scalejudge.analyzer.profiles.darshan.recognition import is_log

    wanted = "give the file that `io`, `analyze` or `expect` wrote with --json"
    if is_log(path):
        document: Any = {"schema": _SCHEMA, "logs": [examine(read_log(path)).to_json()]}
    elif path.is_dir() or not (text := files.decode(files.read_bytes(path), path)).lstrip().startswith(
        ("{", "/", "#")
    ):
        raise InputError(f"{path}: is no JSON report; {wanted}")
    else:
        document = files.parse_json(text, path)
    if (
        not isinstance(document, dict)
        or "schema" not in document
        or not document.keys() & {"logs", "regions"}
    ):
        raise InputError(f"{path}: is no I/O or scaling report; {wanted}")
    try:
        if float(document["schema"]) > _SCHEMA:
            raise InputError(f"{path}: was written by a newer scalejudge")
        found = list(_of_logs(document["logs"]) if "logs" in document else _of_scaling(document))
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(f"{path}: the report is damaged ({type(error).__name__}: {error})") from None
    if not found:
        raise InputError(f"{path}: the report holds no logs")
    return [
        Fact(f"fact-{number}", title, text, "the report", subject, has_remedy)
        for number, (title, text, subject, has_remedy) in enumerate(found, 1)
    ]


def _of_logs(logs: list[Any]) -> Iterator[_Fact]:
    for log in logs:
        of = f" in {Path(log['path']).name}" if len(logs) > 1 else ""
        ranking = ", ".join(f"{found['label']} ({percent(found['share'])})" for found in log["findings"])
        verdict = f"The problems, by the I/O time at stake: {ranking}." if ranking else "There is no finding."
        yield _Fact(
            f"Overview{of}",
            " ".join([log["overview"], verdict, *(f"Warning: {w}." for w in log["warnings"])]),
        )
        for found in log["findings"]:
            names = ", ".join(file["name"] for file in found["files"][:3])
            stake = f"At stake: {percent(found['share'])} of the I/O time. Files: {names}."
            yield _Fact(
                f"Finding {found['label']}{of}",
                f"{found['message']} {stake} To fix it: {found['remedy']}",
                found["label"],
                True,
            )
        for module, summary in log["modules"].items():
            yield _Fact(f"Summary of {module}{of}", summary["summary"])


def _has_number(region: dict[str, Any]) -> bool:
    return bool(region["prediction"]) and region["prediction"]["value"] is not None


def _of_scaling(report: dict[str, Any]) -> Iterator[_Fact]:
    regions, metric = report["regions"], report.get("metric", "time")
    at = phrases.point(report["at"]) if report["at"] else ""
    simulated = " (simulated)" if report.get("simulated") else ""

    def name(region: dict[str, Any]) -> str:
        return " > ".join(
            map(phrases.short, region["callpath"][-2 if region["kind"] != "function" else -1 :])
        )

    def predicted(prediction: dict[str, float], unit: str = metric) -> str:
        value, low, high = (
            "unknown" if prediction[end] is None else units.amount(prediction[end], unit)
            for end in ("value", "low", "high")
        )
        return f"{value}{simulated if unit == 'time' else ''} at {at} (90% interval: {low} to {high})"

    alarming = [r for r in regions if r["verdict"] in ("bottleneck", "unexpected-work") or r["hazard"]]
    tally = Counter(region["verdict"] for region in regions if region["verdict"])
    overview = [
        f"The report has {len(regions)} regions" + "".join(f", {n} {v}" for v, n in tally.items()) + "."
    ]
    overview.append(
        f"What will not scale, the dearest first: {', '.join(map(name, alarming[:_RANKED]))}."
        if alarming
        else "No bottleneck, unexpected work or hazard was found."
    )
    yield _Fact("Overview", " ".join(overview))
    if dearest := [region for region in regions[:_RANKED] if _has_number(region)]:
        costs = (f"{name(r)} {units.amount(r['prediction']['value'], metric)}" for r in dearest)
        yield _Fact(
            "The slowest, most expensive regions",
            f"Predicted {metric}{simulated} at {at}: {'; '.join(costs)}.",
        )
    if report.get("measured"):
        values = (
            f"{key} = {', '.join(f'{v:.10g}' for v in each)}" for key, each in report["measured"].items()
        )
        yield _Fact(
            "The runs that were measured", f"{int(report['runs'])} runs{simulated}: {'; '.join(values)}."
        )
    for key, title, unit in (
        ("whole_run", "Time of the whole run", "time"),
        ("peak_memory", "Peak memory of a rank", "memory"),
    ):
        if total := report.get(key):
            best = f" It is fastest at about p={total['best_p']:.10g}." if total["best_p"] else ""
            lacks = f" It leaves out {total['left_out']:g} of the regions." if total.get("left_out") else ""
            yield _Fact(title, f"{predicted(total['prediction'], unit)}, from {total['basis']}.{lacks}{best}")
    yield from (_Fact("Warning", warning) for warning in report["warnings"])
    for region in regions:
        parts = (
            [f"Verdict: {region['verdict']}" + (f" ({region['cause']})" if region["cause"] else "") + "."]
            if region["verdict"]
            else []
        )
        parts += [f"Hazard: {region.get('hazard_reason') or 'it grows with p.'}"] if region["hazard"] else []
        parts += [finding["message"] for finding in region["findings"]]
        if region["prediction"]:
            parts.append(f"Predicted {metric}: {predicted(region['prediction'])}.")
        elif at and region.get("refusal"):
            parts.append(f"There is no prediction, since {region['refusal']}.")
        expected = region["expected"]
        if expected["expr"]:
            parts.append(f"Expected growth: {expected['expr']} ({expected['source']}).")
        elif expected.get("reason"):
            parts.append(f"Its expected growth is unknown: {expected['reason']}.")
        parts += [
            f"Model of {key}: {model['expr']}."
            for key, model in list(region["models"].items())[:5]
            if model["expr"] != "0"
        ]
        parts += [f"To fix it: {region['advice']}"] if region.get("advice") else []
        place = f" at {Path(region['file']).name}:{int(region['line'] or 0)}" if region["file"] else ""
        callers = " > ".join(map(phrases.short, region["callpath"][:-1][-3:]))
        yield _Fact(
            f"{name(region)}{place}",
            " ".join(parts + ([f"Called by {callers}."] if callers else [])),
            phrases.short(region["callpath"][-1]),
            bool(region.get("advice")),
        )
