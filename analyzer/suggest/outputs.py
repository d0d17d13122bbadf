"""Compares what two versions of a program print and write.

Times and dates differ from run to run. So the unchanged program runs more than once, and only what it repeats
is asked of the changed one. Ranks print in any order, so lines are compared as sorted columns of numbers.
"""

from __future__ import annotations

import hashlib
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

_NUMBER = re.compile(r"[ \t]*(0x[0-9a-f]+|[-+]?(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?)")
_LARGEST = 16 << 20
_ROUNDING, _NEXT_TO_ZERO = 1e-6, 1e-10  # a sum of reals in another order may differ by so much
PRINTED = "what it prints"

Shape = tuple[str, str]  # where a line is, and its text with # for each number
Output = dict[Shape, list[list[str]]]  # the numbers of each such line
Stamps = dict[Path, tuple[int, int]]


def stamps(folder: Path) -> Stamps:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {path: (status.st_size, status.st_mtime_ns) for path in paths if (status := path.lstat())}


def read_output(files: Mapping[str, Path]) -> Output:
    output: Output = {}
    for name, path in files.items():
        if path.is_symlink() or not path.is_file():
            continue
        with open(path, "rb") as file:
            data = file.read(_LARGEST)
        if b"\0" in data:
            output[name, "a size of # bytes"] = [[str(path.stat().st_size)]]
            output[name, "the checksum #"] = [[f"0x{hashlib.sha256(data).hexdigest()[:16]}"]]
            continue
        for line in data.decode(errors="replace").splitlines():
            shape = " ".join(_NUMBER.sub("#", line).split())
            output.setdefault((name, shape), []).append(_NUMBER.findall(line))
    return output


def difference(before: Sequence[Output], after: Output) -> str | None:
    """The first way in which `after` departs from all that the runs `before` agree on."""
    shapes = dict.fromkeys(shape for each in before for shape in each)
    steady = [shape for shape in shapes if len({len(each.get(shape, ())) for each in before}) == 1]
    for shape in steady:
        where, text = shape
        if (count := len(after.get(shape, ()))) != len(before[0][shape]):
            return f"in {where}, {count} lines read `{text}`, and {len(before[0][shape])} did"
        for *earlier, now in zip(*(_columns(each[shape]) for each in (*before, after)), strict=False):
            if all(column == earlier[0] for column in earlier):
                for old, new in zip(earlier[0], now, strict=True):
                    if not _is_close(old, new):
                        return f"in {where}, `{text}` has {new} for {old}"
    unsteady = {where for where, _ in shapes.keys() - set(steady)}
    added = (shape for shape in after if shape not in shapes and shape[0] not in unsteady)
    return next((f"in {where}, `{text}` is new" for where, text in added), None)


def _columns(rows: list[list[str]]) -> Iterator[list[str]]:
    return (sorted(column, key=_value) for column in zip(*rows, strict=False))


def _value(text: str) -> float:
    return float(int(text, 16)) if text.startswith("0x") else float(re.sub("[dD]", "e", text))


def _is_close(old: str, new: str) -> bool:
    if old == new or not (real := re.fullmatch(r"[-+]?\d*\.(\d*)(?:[eEdD]([-+]?\d+))?", old)):
        return old == new
    last_digit = 10.0 ** max(min(int(real[2] or 0) - len(real[1]), 300), -300)
    # A step in the last of a few digits is no rounding.
    by_printing = 1.5 * last_digit if abs(_value(old)) >= 1000 * last_digit else 0.0
    return math.isclose(_value(old), _value(new), rel_tol=_ROUNDING, abs_tol=max(by_printing, _NEXT_TO_ZERO))
