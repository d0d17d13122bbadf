"""Turns the addresses of a checked program's call stacks into lines of its own source."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from scalejudge.analyzer.data.regions import Site
from scalejudge.analyzer.support.errors import InputError
from scalejudge.instrument.checking.insertion import CountedBlock

# The optimiser leaves some instructions without a line. They take that of the code just before them.
_BYTES_BACK = range(0, 96, 12)


class Frames:
    def __init__(self, program: Path, blocks: Sequence[CountedBlock]) -> None:
        self._program = program
        self._functions = {(block.file, line): block.function for block in blocks for line in block.lines}
        self._sites: dict[str, list[Site]] = {}  # by frame; several where functions were inlined

    def learn(self, frames: Iterable[str]) -> None:
        """With one call of addr2line for each file, since it takes long to start."""
        addresses: dict[str, list[str]] = {}
        for frame in set(frames) - self._sites.keys():
            self._sites[frame] = []
            file, _, address = frame.rpartition("+")
            if not file or Path(file).parent == self._program.parent:
                addresses.setdefault(file, []).append(address)
        for file, listed in addresses.items():
            places = _places(file or str(self._program), [int(each, 16) for each in listed])
            for address, found in zip(listed, places, strict=True):
                self._sites[f"{file}+{address}"] = [
                    Site(self._functions[place], *place) for place in found if place in self._functions
                ]

    def stack(self, frames: Sequence[str]) -> tuple[Site, ...]:
        """From `main` down, without the frames of libraries."""
        sites = [site for frame in frames for site in self._sites[frame]]
        # Flang starts a Fortran program from another `main`.
        top = next((at for at, site in enumerate(sites) if site.function == "main"), len(sites))
        return tuple(sites[: top + 1][::-1])


def _places(file: str, addresses: list[int]) -> Iterator[list[tuple[str, int]]]:
    """For each address its files and lines, the innermost first."""
    asked = "\n".join(f"{max(address - back, 0):x}" for address in addresses for back in _BYTES_BACK)
    try:
        done = subprocess.run(
            ["addr2line", "--addresses", "--inlines", "-e", file], input=asked.encode(), capture_output=True
        )
    except FileNotFoundError:
        raise InputError("addr2line is not on PATH; it comes with binutils") from None
    answers = re.split(r"(?m)^0x\w+\n", os.fsdecode(done.stdout))[1:]
    for number in range(len(addresses)):
        own = answers[number * len(_BYTES_BACK) :][: len(_BYTES_BACK)]
        # "??" is code without debug data, for which no neighbour can stand.
        answer = next((each for each in own if re.match(r"\?\?|.*:[1-9]", each)), "")
        yield [(os.path.normpath(path), int(line)) for path, line in re.findall(r"(?m)^(.*):(\d+)", answer)]
