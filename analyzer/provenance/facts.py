"""The recorded settings of a build and of a run, by name."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from scalejudge.analyzer.data.campaign_record import read_record
from scalejudge.analyzer.data.experiment import Experiment, Run
from scalejudge.analyzer.data.program import link
from scalejudge.analyzer.support.errors import InputError

_LISTED = 3


def _words(value: Any) -> str:
    return shlex.join(map(str, value)) if isinstance(value, list) else str(value or "")


def _joined(values: Iterable[str]) -> str:
    distinct = sorted(set(filter(None, values)))
    rest = f" and {len(distinct) - _LISTED} more" if len(distinct) > _LISTED else ""
    return "; ".join(distinct[:_LISTED]) + rest


def of_sources(experiment: Experiment) -> list[tuple[str, dict[str, str]]]:
    """Each source file, with its compiler, flags, defines and commit."""
    modules = link(experiment.summaries).modules if experiment.summaries else []
    names = ("compiler", "flags", "defines", "commit")
    return [
        (m.source, {name: text for name in names if (text := _words(m.build.get(name)))}) for m in modules
    ]


def _binding(run: Run) -> str:
    """Alike for runs of any size: how many processors a rank may use."""

    def size(cpus: str) -> int:
        spans = [span.partition("-") for span in cpus.split(",")]
        return sum(
            int(last or first) - int(first) + 1
            for first, _, last in spans
            if f"{first}{last}".isdecimal() and first
        )

    sizes = {size(cpus) for cpus in (run.ranks.cpus if run.ranks else ())} - {0}
    return f"{' or '.join(map(str, sorted(sizes)))} processors a rank" if sizes else ""


def of_run(run: Run) -> dict[str, str]:
    """Those that may bear on its speed. What is unknown is left out."""
    facts = {"MPI library": run.setup.mpi_library, "CPU": run.setup.cpu, "binding": _binding(run)}
    return {name: value for name, value in facts.items() if value} | dict(run.setup.environment)


def simulated_cluster(run: Run) -> str | None:
    try:
        record = read_record(Path(run.origin).parent) if run.simulated else None
    except InputError:
        return None
    return str(record["cluster"]) if record and record["cluster"] else None


def _of_experiment(experiment: Experiment) -> dict[str, str]:
    tables = [*(facts for _, facts in of_sources(experiment)), *map(of_run, experiment.runs)]
    tables.append({"simulated cluster": simulated_cluster(experiment.runs[0]) or ""})
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: _joined(table.get(name, "") for table in tables) for name in names}


def differences(old: Experiment, new: Experiment) -> Iterator[tuple[str, str, str]]:
    """What else than the source differs between two experiments: a name, and both values."""
    before, after = _of_experiment(old), _of_experiment(new)
    for name in (name for name in before | after if name not in ("commit", "defines")):
        if before.get(name, "") != after.get(name, ""):
            yield name, before.get(name) or "unset", after.get(name) or "unset"
