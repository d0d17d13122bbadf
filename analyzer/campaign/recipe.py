"""How a run is made from its parameters: its command line, its input decks, and its build."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.placeholders import EDGES, fill, names_in
from scalejudge.analyzer.data.shapes import process_grid
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError

_DARSHAN_LOG = re.compile(r"\b(DARSHAN_LOGFILE=[^\s'\"]+?)((?:\.darshan)?)(?=$|[\s'\"])")
LARGEST_DECK = 16 << 20
STANDARD_INPUT = "-"  # as the name of a deck


class Deck(NamedTuple):
    template: str
    name: str  # in the run's working folder
    text: str


@dataclass(frozen=True)
class Recipe:
    command: tuple[str, ...] = ()
    decks: tuple[str, ...] = ()  # each TEMPLATE[=NAME]
    links: tuple[str, ...] = ()  # what else a run needs in its working folder
    build: str | None = None  # a shell's command
    redirected: bytes = b""  # our own standard input, which every run is given as it is

    @cached_property
    def templates(self) -> list[Deck]:
        found = list(map(_read_deck, self.decks))
        names = [deck.name for deck in found]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"--deck: two templates would both be written as {twice[0]}")
        for link in (link for link in self.links if not os.path.exists(link)):
            raise InputError(f"--link {link}: no such file or folder")
        return found

    @cached_property
    def names(self) -> set[str]:
        texts = [*self.command, self.build or "", *(deck.text for deck in self.templates)]
        return set().union(*map(names_in, texts))

    @property
    def has_working_folders(self) -> bool:
        return bool(self.links) or any(deck.name != STANDARD_INPUT for deck in self.templates)

    @property
    def has_input_deck(self) -> bool:
        return any(deck.name == STANDARD_INPUT for deck in self.templates)

    def standard_input(self, point: Mapping[str, float]) -> bytes:
        return (
            os.fsencode(self.filled_decks(point)[STANDARD_INPUT]) if self.has_input_deck else self.redirected
        )

    def values(self, point: Mapping[str, float]) -> dict[str, float]:
        """With the edges of the most even process grid, which has a dimension for each edge that is used."""
        edges = [name for name in EDGES if name in self.names and name not in point]
        grid = process_grid(int(point[RANKS]), len(edges)) if edges else ()
        return {**point, **dict(zip(edges, grid, strict=True))}

    def job(self, point: dict[str, float], repetition: int = 1) -> Job:
        """Raises InputError for a placeholder without a value, now and not on the cluster."""
        values = self.values(point)
        self.filled_decks(point)
        words = tuple(fill(word, values, "the command") for word in self.command)
        if repetition > 1:  # Darshan writes no log where one of that name exists
            words = tuple(_DARSHAN_LOG.sub(rf"\1.r{repetition}\2", word) for word in words)
        return Job(point, repetition, words, self.build and fill(self.build, values, "--build"))

    def filled_decks(self, point: Mapping[str, float]) -> dict[str, str]:
        values = self.values(point)
        return {deck.name: fill(deck.text, values, deck.template, True) for deck in self.templates}

    def prepare(self, job: Job, folder: Path) -> None:
        """Makes a run's working folder anew: its decks, and links to what its command names."""
        decks = self.filled_decks(job.point)
        try:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            for name in decks.keys() - {STANDARD_INPUT}:
                (folder / name).write_bytes(os.fsencode(decks[name]))
            for name, target in self._linked(job):
                if not os.path.lexists(folder / name):
                    (folder / name).symlink_to(os.path.abspath(target))
        except OSError as error:
            raise InputError(f"{error.filename}: cannot write there: {error.strerror}") from None

    def _linked(self, job: Job) -> Iterator[tuple[str, str]]:
        for link in self.links:
            yield os.path.basename(os.path.abspath(link)), link
        # Links and not absolute paths, since Fortran programs keep a file's name in a short buffer.
        for word in (part for whole in job.command for part in (whole, whole.partition("=")[2])):
            if not os.path.isabs(word) and os.path.exists(word) and Path(word).parts[:1] not in [(), ("..",)]:
                yield Path(word).parts[0], Path(word).parts[0]


def _read_deck(option: str) -> Deck:
    template, _, name = (
        (option, "", "") if os.path.exists(option) or "=" not in option else option.rpartition("=")
    )
    name = name or re.sub(r"(?<=.)\.(template|tmpl)$", "", Path(template).name)
    if name in ("", ".", "..") or os.sep in name:
        raise InputError(
            f"--deck {option}: give a template, and after = the plain name that the program opens"
        )
    path = Path(template)
    if path.is_file() and path.stat().st_size > LARGEST_DECK:
        raise files.too_large(path, LARGEST_DECK)
    data = files.read_bytes(path)
    if b"\0" in data:
        raise InputError(
            f"{path}: holds a zero byte, so it is not plain text; if it is UTF-16, save it as UTF-8"
        )
    return Deck(template, name, os.fsdecode(data))  # the program gets every other byte as it was saved
