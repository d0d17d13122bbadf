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
        found = list(_of_logs(document["logs"]) if "logs" in document else _ScalingFacts(document))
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


def _name(region: dict[str, Any]) -> str:
    """A call to a library is named with its caller."""
    shown = 1 if region["kind"] == "function" else 2
    return " > ".join(map(phrases.short, region["callpath"][-shown:]))


class _ScalingFacts:
    def __init__(self, report: dict[str, Any]) -> None:
        self._report, self._regions = report, report["regions"]
        self._metric = report.get("metric", "time")
        self._at = phrases.point(report["at"]) if report["at"] else ""
        self._simulated = " (simulated)" if report.get("simulated") else ""

    def __iter__(self) -> Iterator[_Fact]:
        yield self._overview()
        yield from self._most_expensive()
        yield from self._runs()
        yield from self._total("whole_run", "Time of the whole run", "time")
        yield from self._total("peak_memory", "Peak memory of a rank", "memory")
        yield from (_Fact("Warning", warning) for warning in self._report["warnings"])
        yield from map(self._of_region, self._regions)

    def _predicted(self, prediction: dict[str, float], unit: str) -> str:
        value, low, high = (
            "unknown" if prediction[end] is None else units.amount(prediction[end], unit)
            for end in ("value", "low", "high")
        )
        simulated = self._simulated if unit == "time" else ""
        return f"{value}{simulated} at {self._at} (90% interval: {low} to {high})"

    def _overview(self) -> _Fact:
        regions = self._regions
        alarming = [r for r in regions if r["verdict"] in ("bottleneck", "unexpected-work") or r["hazard"]]
        tally = Counter(region["verdict"] for region in regions if region["verdict"])
        verdicts = "".join(f", {count} {verdict}" for verdict, count in tally.items())
        ranking = "No bottleneck, unexpected work or hazard was found."
        if alarming:
            names = ", ".join(map(_name, alarming[:_RANKED]))
            ranking = f"What will not scale, the most expensive first: {names}."
        return _Fact("Overview", f"The report has {len(regions)} regions{verdicts}. {ranking}")

    def _most_expensive(self) -> Iterator[_Fact]:
        costs = [
            f"{_name(region)} {units.amount(region['prediction']['value'], self._metric)}"
            for region in self._regions[:_RANKED]
            if _has_number(region)
        ]
        if costs:
            yield _Fact(
                "The slowest, most expensive regions",
                f"Predicted {self._metric}{self._simulated} at {self._at}: {'; '.join(costs)}.",
            )

    def _runs(self) -> Iterator[_Fact]:
        if measured := self._report.get("measured"):
            values = (f"{key} = {', '.join(f'{v:.10g}' for v in each)}" for key, each in measured.items())
            runs = int(self._report["runs"])
            yield _Fact("The runs that were measured", f"{runs} runs{self._simulated}: {'; '.join(values)}.")

    def _total(self, key: str, title: str, unit: str) -> Iterator[_Fact]:
        if total := self._report.get(key):
            best = f" It is fastest at about p={total['best_p']:.10g}." if total["best_p"] else ""
            lacks = f" It leaves out {total['left_out']:g} of the regions." if total.get("left_out") else ""
            predicted = self._predicted(total["prediction"], unit)
            yield _Fact(title, f"{predicted}, from {total['basis']}.{lacks}{best}")

    def _of_region(self, region: dict[str, Any]) -> _Fact:
        parts = list(_verdicts(region))
        if region["prediction"]:
            parts.append(f"Predicted {self._metric}: {self._predicted(region['prediction'], self._metric)}.")
        elif self._at and region.get("refusal"):
            parts.append(f"There is no prediction, since {region['refusal']}.")
        parts += _growth(region)
        if region.get("advice"):
            parts.append(f"To fix it: {region['advice']}")
        if callers := " > ".join(map(phrases.short, region["callpath"][:-1][-3:])):
            parts.append(f"Called by {callers}.")
        place = f" at {Path(region['file']).name}:{int(region['line'] or 0)}" if region["file"] else ""
        subject = phrases.short(region["callpath"][-1])
        return _Fact(f"{_name(region)}{place}", " ".join(parts), subject, bool(region.get("advice")))


def _verdicts(region: dict[str, Any]) -> Iterator[str]:
    if region["verdict"]:
        cause = f" ({region['cause']})" if region["cause"] else ""
        yield f"Verdict: {region['verdict']}{cause}."
    if region["hazard"]:
        yield f"Hazard: {region.get('hazard_reason') or 'it grows with p.'}"
    yield from (finding["message"] for finding in region["findings"])


def _growth(region: dict[str, Any]) -> Iterator[str]:
    expected = region["expected"]
    if expected["expr"]:
        yield f"Expected growth: {expected['expr']} ({expected['source']})."
    elif expected.get("reason"):
        yield f"Its expected growth is unknown: {expected['reason']}."
    for key, model in list(region["models"].items())[:5]:
        if model["expr"] != "0":
            yield f"Model of {key}: {model['expr']}."
