"""Turns the addresses of a checked program's call stacks into lines of its own source."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from scalejudge.analyzer.data.regions import Site
from scalejudge.analyzer.support.errors import InputError
from scalejudge.instrument.checking.insertion import CountedBlock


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
            command = ["addr2line", "--addresses", "--inlines", "-e", file or str(self._program)]
            try:
                done = subprocess.run(command, input="\n".join(listed).encode(), capture_output=True)
            except FileNotFoundError:
                raise InputError("addr2line is not on PATH; it comes with binutils") from None
            for address, places in zip(
                listed, re.split(r"(?m)^0x\w+\n", os.fsdecode(done.stdout))[1:], strict=False
            ):
                for path, line in re.findall(r"(?m)^(.*):(\d+)", places):
                    if function := self._functions.get(place := (os.path.normpath(path), int(line))):
                        self._sites[f"{file}+{address}"].append(Site(function, *place))

    def stack(self, frames: Sequence[str]) -> tuple[Site, ...]:
        """From `main` down, without the frames of libraries."""
        sites = [site for frame in frames for site in self._sites[frame]]
        # Flang starts a Fortran program from another `main`.
        top = next((at for at, site in enumerate(sites) if site.function == "main"), len(sites))
        return tuple(sites[: top + 1][::-1])
