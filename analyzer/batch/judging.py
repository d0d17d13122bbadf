"""Analyses one experiment of a batch, in a process of its own, and writes its reports."""

from __future__ import annotations

import glob
import json
import os
import signal
import traceback
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from scalejudge.analyzer import api
from scalejudge.analyzer.batch.manifest import BatchEntry
from scalejudge.analyzer.checks.common.allowances import Allowances
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.network import read_network
from scalejudge.analyzer.data.report import Ending, Report
from scalejudge.analyzer.data.target import completed
from scalejudge.analyzer.judge import Judge
from scalejudge.analyzer.report import gates, junit, markdown, sarif, wording
from scalejudge.analyzer.report.web import scaling
from scalejudge.analyzer.support import units
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.files import write_atomically
from scalejudge.analyzer.support.settings import setting

REPORTS = ("report.html", "report.json", "report.md")
STUDY = "study-report.json"  # what a study found, without the language model


@dataclass(frozen=True)
class Result:
    entry: BatchEntry
    fault: str | None = None  # why there is no report, or why it rests on only some of the runs
    scope: str = ""  # empty where there is no report
    whole_run: str = ""
    findings: tuple[Finding, ...] = ()  # without the notes
    summary: str = ""  # in their place
    warnings: int = 0
    tripped: dict[str, int] = field(default_factory=dict)
    markdown: str = ""
    suite: Element | None = None
    sarif_run: dict[str, Any] | None = None
    log: str | None = None  # the file in its folder that tells more of the fault

    @property
    def status(self) -> str:
        if self.fault:
            return "incomplete" if self.scope else "failed"
        return f"tripped {', '.join(self.tripped)}" if self.tripped else "done"


def judge(
    entry: BatchEntry, folder: Path, fail_on: list[str] | None, source: bool, answer: Connection
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        os.chdir(entry.directory)  # for its own scalejudge.toml and sources
        answer.send(_judged(entry, folder, fail_on, source))
    except InputError as error:
        answer.send(Result(entry, str(error)))
    except Exception as error:
        write_atomically(folder / "error.log", traceback.format_exc().encode(errors="replace"))
        answer.send(
            Result(
                entry,
                f"internal error ({error!r}); please report it with {folder / 'error.log'}",
                log="error.log",
            )
        )


def _expanded(pattern: str) -> list[str]:
    path = os.path.expanduser(pattern)
    return [path] if os.path.exists(path) else sorted(glob.glob(path)) or [path]


def _judged(entry: BatchEntry, folder: Path, fail_on: list[str] | None, source: bool) -> Result:
    if fail_on is None:
        fail_on = gates.chosen_gates(None) if entry.gates is None else list(entry.gates)
    inputs = [path for pattern in entry.inputs for path in _expanded(pattern)] or [str(folder / "runs")]
    experiment = api.load(inputs, entry.cores)
    llm, at = setting("llm", entry.llm), setting("at", entry.at)
    studied = json.loads((folder / STUDY).read_bytes()) if (folder / STUDY).exists() else None
    report = api.report_on(
        experiment,
        completed(at, studied["at"]) if studied else at,
        entry.binds,
        Judge.configured(llm) if llm else None,
        network=read_network(setting("network", entry.network)),
        allowances=Allowances.configured(entry.memory),
    )
    if studied:
        report = replace(report, ending=Ending(**studied["study"])).with_warnings(*studied["warnings"])
    page = scaling.render(report, source, entry.name, index="../index.html")
    texts = (page, report.json_text(), markdown.render(report, source))
    for name, text in zip(REPORTS, texts, strict=True):
        write_atomically(folder / name, text.encode(errors="replace"))
    found = [each for each in report.findings if each.severity != "note"]
    return Result(
        entry,
        scope=wording.target(report),
        whole_run=_whole_run(report),
        findings=tuple(found),
        summary="" if found else wording.all_clear(report),
        warnings=len(report.warnings),
        tripped=gates.tripped(report, fail_on),
        sarif_run=sarif.run_of(report, entry.name),
        markdown="\n\n".join(markdown.findings(report, source, 3)) if found else "",
        suite=junit.suite(entry.name, report, fail_on),
    )


def _whole_run(report: Report) -> str:
    if (whole := report.whole_run) is None:
        return ""
    text = units.amount(whole.prediction.value)
    if report.simulated:
        text += ", simulated"
    return f"{text} or more" if whole.left_out else text
