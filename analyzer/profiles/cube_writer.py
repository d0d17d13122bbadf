"""Writes one .cubex profile a run, in folders named the way Extra-P expects."""

from __future__ import annotations

import io
import re
import struct
import tarfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.metrics import role_of
from scalejudge.analyzer.profiles.cube import SUMMARY_LOCATION
from scalejudge.analyzer.profiles.folder_names import folder_name
from scalejudge.analyzer.profiles.table import MAX_DEPTH
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.files import write_atomically

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_cubes(experiment: Experiment, folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: is not an empty folder; old runs there would mix with the new")
    if max(len(region.callpath) for region in experiment.regions) > MAX_DEPTH:
        raise InputError(
            f"{folder}: Cube's readers follow no call path over {MAX_DEPTH} deep; choose csv or json"
        )
    repeats: Counter[tuple[float, ...]] = Counter()
    for column, run in enumerate(experiment.runs):
        repeats[point := tuple(run.point.values())] += 1
        if profile := _profile(experiment, column):
            write_atomically(
                folder / folder_name("run", run.point, repeats[point]) / "profile.cubex", profile
            )


def _add(parent: Element, tag: str, attributes: dict[str, object], **children: object) -> Element:
    element = SubElement(
        parent, tag, {name: _NOT_XML.sub("?", str(value)) for name, value in attributes.items()}
    )
    for name, text in children.items():
        SubElement(element, name).text = _NOT_XML.sub("?", str(text))
    return element


def _call_tree(experiment: Experiment, column: int) -> dict[tuple[str, ...], int | None]:
    """Call paths in depth-first order, with their rows. Cube wants one root."""
    measured = np.any(
        [np.isfinite(metric.maximum[:, column]) for metric in experiment.metrics.values()], axis=0
    )
    top = ("program",) if len({region.callpath[0] for region in experiment.regions}) > 1 else ()
    rows: dict[tuple[str, ...], int | None] = {}
    for row in np.flatnonzero(measured).tolist():
        callpath = top + experiment.regions[row].callpath
        for depth in range(1, len(callpath)):
            rows.setdefault(callpath[:depth], None)
        rows[callpath] = row
    return dict(sorted(rows.items()))


def _profile(experiment: Experiment, column: int) -> bytes | None:
    tree = _call_tree(experiment, column)
    if not tree:
        return None
    cube = Element("cube", version="4.4")
    _add(cube, "attr", {"key": "Creator", "value": "scalejudge"})
    SubElement(SubElement(cube, "doc"), "mirrors")
    metrics, program = SubElement(cube, "metrics"), SubElement(cube, "program")
    members = {}
    index = b"CUBEX.INDEX" + struct.pack(f"<ihbi{len(tree)}i", 1, 0, 1, len(tree), *range(len(tree)))
    for number, (name, metric) in enumerate(experiment.metrics.items()):
        unit = {"time": "sec", "bytes": "bytes"}.get(role_of(name) or "", "occ")
        fields = {
            "disp_name": name,
            "uniq_name": name,
            "dtype": "DOUBLE",
            "uom": unit,
            "url": "",
            "descr": "",
        }
        _add(metrics, "metric", {"id": number, "type": "EXCLUSIVE"}, **fields)
        if np.isfinite(metric.maximum[:, column]).any():
            values = [0.0 if row is None else metric.maximum[row, column] for row in tree.values()]
            members[f"{number}.index"] = index
            members[f"{number}.data"] = b"CUBEX.DATA" + np.nan_to_num(values).astype("<f8").tobytes()

    for number, (callpath, row) in enumerate(tree.items()):
        region = None if row is None else experiment.regions[row]
        place = {
            "id": number,
            "mod": (region and region.file) or "",
            "begin": (region and region.line) or -1,
            "end": -1,
        }
        paradigm, name = "mpi" if region and region.kind == "mpi" else "user", callpath[-1]
        _add(
            program,
            "region",
            place,
            name=name,
            mangled_name=name,
            paradigm=paradigm,
            role="function",
            url="",
            descr="",
        )
    nodes: dict[tuple[str, ...], Element] = {(): program}
    for number, callpath in enumerate(tree):
        nodes[callpath] = _add(nodes[callpath[:-1]], "cnode", {"id": number, "calleeId": number})

    machine = _add(
        SubElement(cube, "system"), "systemtreenode", {"Id": 0}, name="machine", **{"class": "machine"}
    )
    node = _add(machine, "systemtreenode", {"Id": 1}, name="node", **{"class": "node"})
    process = _add(node, "locationgroup", {"Id": 0}, name=SUMMARY_LOCATION, rank=0, type="process")
    _add(process, "location", {"Id": 0}, name="Master thread", rank=0, type="thread")
    text = ElementTree.tostring(cube, encoding="unicode", short_empty_elements=False)
    members["anchor.xml"] = f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'.encode()

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()
