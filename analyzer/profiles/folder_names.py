"""Parameters in the names of run folders, such as `lulesh.p27.size30.r1`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np

from scalejudge.analyzer.data.metrics import names_ranks, names_size

_NUMBER = r"\d+(?:[.,]\d+)?(?:e[-+]?\d+)?"
_REPETITION = re.compile(r"(?:[._,-]|(?<=\d))(?:r|rep|run)=?\d+$")
_SCOREP_DEFAULT = re.compile(r"scorep-(\d{8}_|measurement-tmp|failed).*|scorep_.*_(sum|trace)(_\d+)?")


def parse_names(names: Sequence[str]) -> list[dict[str, float]]:
    """All names are needed at once: `x10` at the front is a parameter, and `lulesh2.0` is not."""
    stems = ["" if _SCOREP_DEFAULT.fullmatch(name) else _REPETITION.sub("", name) for name in names]
    fronts = [re.match(r"(?:[^.]|(?<=\d)\.(?=\d))*(?=\.)|[A-Za-z]*[\d.]*", stem) for stem in stems]
    prefixes = [front[0] if front else "" for front in fronts]
    varies = len({prefix for prefix in prefixes if prefix}) > 1
    points = []
    for stem, prefix in zip(stems, prefixes, strict=True):
        if "=" in stem:
            pairs = re.findall(rf"([A-Za-z][A-Za-z0-9]*)=({_NUMBER})", stem)
            pairs = (
                _pairs(
                    re.sub(
                        rf"[A-Za-z][A-Za-z0-9]*={_NUMBER}",
                        ".",
                        stem[len(prefix) :] if "=" not in prefix else "",
                    )
                )
                + pairs
            )
        else:
            leading = _pairs(prefix)
            telling = varies or prefix == stem
            kept = [
                (n, v)
                for n, v in leading
                if telling or (len(n) == 1 and n != "v") or names_ranks(n) or names_size(n)
            ]
            pairs = kept + _pairs(stem[len(prefix) :])
        points.append({name: float(value.replace(",", ".")) for name, value in pairs})
    return points


def _pairs(text: str) -> list[tuple[str, str]]:
    return re.findall(rf"([A-Za-z]+)[_-]?({_NUMBER})", text)


def folder_name(prefix: str, point: Mapping[str, float], repetition: int) -> str:
    """Extra-P takes the first ".r" for the start of the repetition's number, so no name may start so."""
    joint = "" if all(name.isalpha() for name in point) else "="
    names = sorted(point, key=lambda name: name.startswith("r"))
    parts = [f"{name}{joint}{np.format_float_positional(point[name], trim='-')}" for name in names]
    parts[0] = re.sub("^r", "R", parts[0])
    return prefix + "".join(part if part[0] == "r" else f".{part}" for part in parts) + f".r{repetition}"


def misread_by_extrap(parameters: Sequence[str]) -> list[str]:
    """Warnings about the names that `folder_name` gives."""
    notes = [
        f"Extra-P ends a name at its first digit, so it cannot read {name} from the folders' names; rename it"
        for name in parameters
        if re.search(r"\d", name)
    ]
    if all(name.startswith("r") for name in parameters):
        notes.append(f"the folders' names spell {parameters[0]} with a capital, since Extra-P stops at '.r'")
    return notes
