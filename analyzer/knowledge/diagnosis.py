"""A language model's diagnosis of a log: one for each module, then merged two at a time.

The model writes only sentences. The findings and their order are kept here, so a merge can lose none.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from scalejudge.analyzer.data.citations import CitedStatement, Passage
from scalejudge.analyzer.data.io_report import Diagnosis, IoFinding, Summary, family
from scalejudge.analyzer.judge import Judge
from scalejudge.analyzer.knowledge import grounding
from scalejudge.analyzer.knowledge.grounding import UngroundedError
from scalejudge.analyzer.llm.client import ChatRequest, Client, ServerError, json_object
from scalejudge.analyzer.llm.prompts import estimate_tokens, inert, object_schema
from scalejudge.analyzer.support.phrases import one_line
from scalejudge.analyzer.support.units import percent

if TYPE_CHECKING:
    from scalejudge.analyzer.data.io_report import LogReport
    from scalejudge.analyzer.knowledge.index import Index

_DIAGNOSE = (
    "Diagnose the I/O of an HPC job from one module of its Darshan log. For each finding, say in a sentence "
    f"or two why it costs time and what to do. Then sum up the module in overall. {grounding.RULES}"
)
_MERGE = (
    "Merge two diagnoses of one HPC job's I/O into a short account that starts with what costs most, and "
    f"says where one problem causes another. {grounding.RULES}"
)
# What is searched for, where a label's own words would mislead.
_TOPICS = {
    "no-collective-reads": "collective buffering",
    "no-collective-writes": "collective buffering",
    "server-imbalance": "stripe count",
    "rank-imbalance": "uneven I/O among ranks",
}
_OVERALL = "overall"
_FINDINGS_AT_ONCE = 3
_FRAME_TOKENS = 60


def _evidence(finding: IoFinding) -> str:
    return f"{finding.label} ({percent(finding.share)} of the I/O time): {finding.message}"


def _findings_by_module(report: LogReport) -> list[tuple[Summary, list[IoFinding]]]:
    """In batches that one request can take. A finding whose module has no summary goes with the first."""
    subjects: list[tuple[Summary, list[IoFinding]]] = []
    homes = {summary.module for summary in report.modules}
    for position, summary in enumerate(report.modules):
        own = [
            found
            for found in report.findings
            if family(found.module) == summary.module or (family(found.module) not in homes and not position)
        ]
        subjects += [
            (summary, own[at:][:_FINDINGS_AT_ONCE]) for at in range(0, len(own) or 1, _FINDINGS_AT_ONCE)
        ]
    return subjects


class Diagnostician:
    def __init__(self, judge: Judge, notes: Index) -> None:
        self._judge, self._notes, self._client = judge, notes, Client(judge.endpoint)
        self._rejections = Counter[str]()
        self._faults = Counter[str]()

    def diagnose(self, report: LogReport) -> None:
        if not report.modules:
            return
        self._rejections.clear()
        self._faults.clear()
        parts = self._by_module(report)
        while len(parts) > 1:
            parts = self._merged(parts)
        (diagnosis,) = parts
        if diagnosis.overall.by_model or any(point.by_model for point in diagnosis.points.values()):
            report.diagnosis = diagnosis
        if self._faults:
            causes = "; ".join(cause for cause, _ in self._faults.most_common(2))
            report.warnings.append(f"--llm: {self._judge.endpoint.url} failed: {causes}. The findings stand")
        if self._rejections:
            causes = "; ".join(f"one {cause}" for cause, _ in self._rejections.most_common(3))
            report.warnings.append(
                f"--llm: {self._rejections.total()} of the model's statements were rejected: {causes}"
            )

    def _ask(self, requests: Sequence[ChatRequest]) -> list[dict[str, Any] | None]:
        """None where the server failed."""
        replies = self._client.ask(requests)
        self._faults.update(str(reply) for reply in replies if isinstance(reply, ServerError))
        return [None if isinstance(reply, ServerError) else json_object(reply[0]) or {} for reply in replies]

    def _accepted(
        self, reply: dict[str, Any] | None, key: str, facts: str, offered: Sequence[Passage]
    ) -> CitedStatement | None:
        try:
            return None if reply is None else grounding.read_statement(reply.get(key), facts, offered)
        except UngroundedError as error:
            self._rejections[str(error)] += 1
            return None

    def _request(
        self, system: str, facts: str, passages: Sequence[Passage], keys: Sequence[str]
    ) -> tuple[list[Passage], ChatRequest]:
        offered = grounding.fitting(
            passages, self._judge.budget - estimate_tokens(system + facts) - _FRAME_TOKENS
        )
        prompt = "\n".join(["notes:", *map(grounding.quoted, offered), facts])
        schema = object_schema(dict.fromkeys(keys, grounding.statement_schema(offered)))
        return offered, ChatRequest(system, prompt, schema, 1, grounding.LENGTH * len(keys))

    def _about_module(
        self, report: LogReport, summary: Summary, findings: list[IoFinding]
    ) -> tuple[str, list[Passage], ChatRequest]:
        """The facts, the notes that fit beside them, and the request that holds both."""
        told = " ".join(summary.sentences)
        # The label finds the note on its kind, and the evidence one on the case at hand.
        queries = [_TOPICS.get(found.label) or found.label.replace("-", " ") for found in findings]
        queries += [found.message for found in findings] or [f"{summary.module}. {told}"]
        passages = dict.fromkeys(passage for query in queries for passage in self._notes.search(query, 1))
        lines = [f"{_evidence(finding)} Remedy: {finding.remedy}" for finding in findings]
        lines = [report.overview, f"{summary.module}: {told}", *(lines or ["No finding in this module."])]
        facts = "\n".join(["facts:", *(f"|{inert(line, 700)}" for line in lines)])
        keys = [*(finding.label for finding in findings), _OVERALL]
        return facts, *self._request(_DIAGNOSE, facts, list(passages), keys)

    def _by_module(self, report: LogReport) -> list[Diagnosis]:
        subjects = _findings_by_module(report)
        asked = [self._about_module(report, summary, findings) for summary, findings in subjects]
        replies, parts = self._ask([request for *_, request in asked]), []
        for (summary, findings), (facts, offered, _), reply in zip(subjects, asked, replies, strict=True):
            points = {
                found.label: self._accepted(reply, found.label, facts, offered)
                or CitedStatement(found.message)
                for found in findings
            }
            overall = self._accepted(reply, _OVERALL, facts, offered)
            overall = overall or CitedStatement(f"{summary.module}: {' '.join(summary.sentences[:3])}")
            model = one_line(self._client.model or "", 200)
            parts.append(Diagnosis(model, overall, points, tuple(offered), tuple(findings)))
        return parts

    def _merged(self, parts: list[Diagnosis]) -> list[Diagnosis]:
        pairs, asked = list(zip(parts[::2], parts[1::2], strict=False)), []
        for pair in pairs:
            lines = []
            for name, part in zip(("first", "second"), pair, strict=True):
                told = [part.overall.cited, *map(_evidence, part.findings[:_FINDINGS_AT_ONCE])]
                lines += [f"{name} diagnosis:", *(f"|{inert(line, 500)}" for line in told)]
            cited = [
                passage for part in pair for passage in part.offered if passage.id in part.overall.sources
            ]
            facts = "\n".join(lines)
            asked.append((facts, *self._request(_MERGE, facts, list(dict.fromkeys(cited))[:2], [_OVERALL])))
        replies, merged = self._ask([request for *_, request in asked]), []
        for (left, right), (facts, offered, _), reply in zip(pairs, asked, replies, strict=True):
            findings = tuple(sorted(left.findings + right.findings, key=lambda finding: -finding.share))
            merged.append(
                Diagnosis(
                    left.model,
                    self._accepted(reply, _OVERALL, facts, offered) or _joined(left.overall, right.overall),
                    left.points | right.points,
                    tuple(dict.fromkeys(left.offered + right.offered)),
                    findings,
                )
            )
        return merged + parts[2 * len(pairs) :]


def _joined(left: CitedStatement, right: CitedStatement) -> CitedStatement:
    """In place of a merge that was rejected. The model's words and ours are not mixed."""
    kept = [statement for statement in (left, right) if statement.by_model] or [left, right]
    sources = dict.fromkeys(source for statement in kept for source in statement.sources)
    return CitedStatement(" ".join(dict.fromkeys(s.text for s in kept)), tuple(sources), kept[0].by_model)
