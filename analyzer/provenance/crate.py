"""Writes an experiment as an RO-Crate: its data, and what it takes to repeat each run."""

from __future__ import annotations

import hashlib
import io
import json
import re
import shlex
import tempfile
import zipfile
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from scalejudge.analyzer.data.experiment import Experiment, Run
from scalejudge.analyzer.profiles import export as tables
from scalejudge.analyzer.provenance import facts
from scalejudge.analyzer.support import phrases
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.files import drafted, write_atomically

METADATA = "ro-crate-metadata.json"
_SPECIFICATION = "https://w3id.org/ro/crate/1.3"
_MEDIA = {".sjprofile": "application/json", ".json": "application/json", ".csv": "text/csv"}
_SECRET = re.compile(r"(?i)\w*(token|secret|passw|credential|api.?key)\w*")


def _link(identifier: str) -> dict[str, str]:
    return {"@id": identifier}


class _Crate:
    def __init__(self, experiment: Experiment, license: str | None) -> None:
        self.experiment, self.license = experiment, license
        self.files: dict[str, bytes] = {}
        self.graph: dict[str, dict[str, Any]] = {}
        self._copies: dict[Path, dict[str, str]] = {}
        command = experiment.runs[0].command
        self.name = PurePath(command[0]).name if command else "a program"
        self._describe()

    def _add(self, identifier: str, kind: str, **properties: Any) -> dict[str, str]:
        given = {name: value for name, value in properties.items() if value not in (None, "", [])}
        self.graph[identifier] = {"@id": identifier, "@type": kind, **given}
        return _link(identifier)

    def _values(self, named: dict[str, Any], kind: str) -> list[dict[str, str]]:
        """Runs share an entity for each setting that they share."""
        links = []
        for name, value in named.items():
            digest = hashlib.sha256(json.dumps([kind, name, value]).encode()).hexdigest()[:12]
            if value not in (None, ""):
                links.append(
                    self._add(f"#{kind}-{digest}", "PropertyValue", name=name, value=value, propertyID=kind)
                )
        return links

    def _file(self, name: str, content: bytes, description: str) -> dict[str, str]:
        self.files[name] = content
        return self._add(
            quote(name, safe="/="), "File", name=PurePath(name).name, description=description,
            contentSize=str(len(content)), sha256=hashlib.sha256(content).hexdigest(),
            encodingFormat=_MEDIA.get(PurePath(name).suffix, "application/octet-stream"),
        )  # fmt: skip

    def _copy(self, source: Path, description: str) -> dict[str, str] | None:
        if source not in self._copies and source.is_file():
            # Score-P's folders hold the parameters, and their files are all named alike.
            name = (
                f"runs/{source.resolve().parent.name}/{source.name}"
                if source.suffix == ".cubex"
                else f"runs/{source.name}"
            )
            while name in self.files:
                name = name.replace("runs/", f"runs/{len(self.files)}-", 1)
            self._copies[source] = self._file(name, source.read_bytes(), description)
        return self._copies.get(source)

    def _program(self) -> dict[str, str]:
        sources = [
            self._add(
                f"#source-{number}", "SoftwareSourceCode", name=name, version=build.get("commit"),
                additionalProperty=self._values(build, "build"),
            )
            for number, (name, build) in enumerate(facts.of_sources(self.experiment), 1)
        ]  # fmt: skip
        return self._add("#program", "SoftwareApplication", name=self.name, isBasedOn=sources)

    def _run(self, number: int, run: Run, program: dict[str, str]) -> dict[str, str]:
        hosts, cpus = (run.ranks.hosts, run.ranks.cpus) if run.ranks else ((), ())
        setup = {
            "MPI library": run.setup.mpi_library,
            "CPU": run.setup.cpu,
            "hosts": ",".join(dict.fromkeys(hosts)),
            "binding": " ".join(cpus).strip(),
            "job": run.setup.job,
            "threads": run.threads if run.ranks else None,
            "oversubscribed": "yes" if run.oversubscribed else "",
            "simulated": (facts.simulated_cluster(run) or "by SimGrid") if run.simulated else "",
            "bind": " ".join(self.experiment.binds),
        }
        settings = [*self._values(setup, "setup"), *self._values(dict(run.setup.environment), "environment")]
        return self._add(
            f"#run-{number}",
            "CreateAction",
            name=f"{'Simulated run' if run.simulated else 'Run'} at {phrases.point(run.point)}",
            description=shlex.join(run.command),
            instrument=program,
            object=self._values(run.point, "parameter"),
            additionalProperty=settings,
            result=self._copy(Path(run.origin), "Measurements, as they were recorded"),
        )

    def _describe(self) -> None:
        experiment, program = self.experiment, self._program()
        runs = [self._run(number, run, program) for number, run in enumerate(experiment.runs, 1)]
        self._copy(Path(experiment.runs[0].origin).with_name("campaign.json"), "The command and the launcher")
        with tempfile.TemporaryDirectory() as scratch:
            tables.export(experiment, table := Path(scratch, "measurements.csv"))
            self._file(table.name, table.read_bytes(), "Every region's values on its busiest rank")
        self._add("#scalejudge", "SoftwareApplication", name="scalejudge", version=version("scalejudge"))
        self._add(
            "#export",
            "CreateAction",
            name="Export",
            instrument=_link("#scalejudge"),
            result=_link(table.name),
        )
        is_address = re.match(r"https?://\S+$", self.license or "")
        terms = (
            self._add(str(self.license), "CreativeWork", name=self.license) if is_address else self.license
        )
        kind = "simulated run" if experiment.runs[0].simulated else "run"
        self._add(
            "./", "Dataset", name=f"Scaling study of {self.name}",
            description=f"{phrases.counted(len(runs), kind)} over {', '.join(experiment.parameters)}.",
            datePublished=datetime.now(UTC).date().isoformat(), license=terms or "No licence was given.",
            hasPart=[_link(entity["@id"]) for entity in self.graph.values() if entity["@type"] == "File"],
            mentions=[*runs, _link("#export")],
        )  # fmt: skip
        self._add(METADATA, "CreativeWork", about=_link("./"), conformsTo=_link(_SPECIFICATION))
        document = {"@context": f"{_SPECIFICATION}/context", "@graph": list(self.graph.values())[::-1]}
        self.files[METADATA] = json.dumps(document, indent=1).encode() + b"\n"


def write_crate(experiment: Experiment, path: Path, license: str | None) -> list[str]:
    """A new folder, or a zip file. Gives warnings."""
    try:
        files = _Crate(experiment, license).files
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
                for name, content in files.items():
                    archive.writestr(name, content)
            write_atomically(path, buffer.getvalue())
        else:
            _write_folder(files, path)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None
    notes = []
    if not experiment.summaries:
        notes.append("these measurements record neither their build nor their machine")
    built = (text for _, build in facts.of_sources(experiment) for text in build.values())
    if found := _SECRET.search(
        " ".join([*built, *(word for run in experiment.runs for word in run.command)])
    ):
        notes.append(
            f"the crate holds the command line and compiler flags, which mention {found[0]}; check them"
        )
    return notes


def _write_folder(files: dict[str, bytes], path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path}: exists already; give a new folder, or a name that ends in .zip")
    with drafted(path) as draft:
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
