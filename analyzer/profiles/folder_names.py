"""Reads parameters from the names of run folders, such as `lulesh.p27.size30.r1`."""

from __future__ import annotations

import re
from collections.abc import Sequence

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
