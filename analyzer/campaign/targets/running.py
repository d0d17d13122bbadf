"""Makes one run of the checked program, in a scratch folder and with limits on time, memory and files."""

from __future__ import annotations

import os
import resource
import shutil
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.campaign.emulation import Emulator
from scalejudge.analyzer.campaign.recipe import Recipe
from scalejudge.analyzer.campaign.targets.confined import confined_checked_program
from scalejudge.analyzer.campaign.targets.frames import Frames
from scalejudge.analyzer.campaign.targets.outcome import LAST, OUT_OF_STEP, Event, Outcome
from scalejudge.analyzer.data import binaries
from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.shapes import process_grid
from scalejudge.analyzer.support import machine, memory
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.phrases import one_line
from scalejudge.analyzer.support.processes import Surroundings
from scalejudge.analyzer.support.settings import setup_errors
from scalejudge.instrument.checking.building import checked_program

_USUAL_STACK, _STACK_ROOM = 8 << 20, 8  # the second as in values.c
_MOST_WRITTEN, _PART_OF_MEMORY = 1 << 30, 0.5
_FOLDERS_ABOVE, _MOST_LINKS = 2, 5000
_LINES_OF_A_MESSAGE, _LONGEST_MESSAGE = 3, 300
_PATIENCE, _START = 6, 30  # times a run's processor seconds, and seconds more, before it is taken to hang
_UNEQUAL_REDUCTIONS = "reductions whose ranks give different amounts"  # as in played_data.c
_SANITIZER = (
    "halt_on_error=0:detect_leaks=0:symbolize=0:malloc_context_size=0:quarantine_size_mb=0:"
    "max_malloc_fill_size=0:allocator_may_return_null=1:verify_asan_link_order=0:detect_odr_violation=0:"
    "alloc_dealloc_mismatch=0:detect_container_overflow=0:handle_segv=0:handle_sigbus=0:handle_sigfpe=0:"
    "use_sigaltstack=0:print_summary=0:print_legend=0:log_path=/dev/null"
)


class Limits(NamedTuple):
    """Those of the rules, at which a check fires."""

    heap: float
    tag: float
    communicators: float
    objects: float


class Effort(NamedTuple):
    seconds: float  # of the processor, for all ranks together
    steps: float = 1e300  # the collectives after which a rank has gone far enough


def first_inner_and_last(ranks: int) -> tuple[int, ...]:
    """The inner one is at the centre of the most even grid, and so on no face of most others."""
    centre, stride = 0, 1
    for edge in process_grid(ranks, 3):
        centre, stride = centre + edge // 2 * stride, stride * edge
    return tuple(sorted({0, centre if centre < ranks - 1 else ranks // 2, ranks - 1}))


class CheckedRuns:
    def __init__(
        self,
        recipe: Recipe,
        point: dict[str, float],
        limits: Limits,
        ranks_per_host: int,
        scratch: str,
        deadline: float,
        surroundings: Surroundings,
    ) -> None:
        """Makes the checked program, for the command at `point`. Raises InputError where there is none."""
        self._recipe, self._limits, self._scratch = recipe, limits, os.path.realpath(scratch)
        command = recipe.job(point).command
        programs = ((at, Path(path)) for at, word in enumerate(command) if (path := shutil.which(word)))
        measured = ((at, path, loaded) for at, path in programs if (loaded := binaries.load(path)).summaries)
        if (found := next(measured, None)) is None:
            raise InputError(f"the command names no program that the wrapper built, only {command[0]}")
        self._position, _, loaded = found
        if "{" in recipe.command[self._position]:
            raise InputError("each size has a program of its own")
        self._surroundings = surroundings._replace(most_written=_MOST_WRITTEN)
        self.hurried, self.with_neighbours = frozenset[int](), False
        self._emulator = Emulator.find(command, ranks_per_host, scratch)
        binary = loaded.program
        libraries = [path for path in loaded.with_summary if path != binary]
        with setup_errors():
            self.program = (
                confined_checked_program(surroundings.confinement, [binary, *libraries], scratch)
                if surroundings.confinement
                else checked_program(binary, libraries, scratch, machine.cores(), deadline)
            )
        self._starts = dict(
            zip(self.program.blocks, np.cumsum([0, *map(len, self.program.blocks.values())]), strict=False)
        )
        self.blocks = [block for blocks in self.program.blocks.values() for block in blocks]
        self._frames = Frames(self.program.path, self.blocks)

    def varied(self, hurried: Collection[int] = (), with_neighbours: bool = False) -> CheckedRuns:
        """`hurried` are the flags of loops that are cut short, after which nothing is certain."""
        runs = copy(self)
        runs.hurried, runs.with_neighbours = frozenset(hurried), with_neighbours
        return runs

    def play(self, point: dict[str, float], effort: Effort) -> Outcome:
        """Runs a few of the ranks. Which are their neighbours shows only in a run."""
        alone = self.run(point, first_inner_and_last(round(point[RANKS])), effort)
        return self.run(point, alone.with_peers, effort) if self.with_neighbours else alone

    def run(self, point: dict[str, float], present: Sequence[int], effort: Effort) -> Outcome:
        job = self._recipe.job(point)
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as name:
            folder = Path(name)
            working = folder / "working"
            if self._recipe.has_working_folders:
                self._recipe.prepare(job, working)
                words = [
                    os.path.abspath(w) if w.startswith("../") and os.path.exists(w) else w
                    for w in job.command
                ]
            else:
                working, words = _mirrored(Path.cwd(), working), list(job.command)
            words[self._position] = str(self.program.path)
            (given := folder / "input").write_bytes(self._recipe.standard_input(point))
            job = replace(
                job, command=tuple(words), surroundings=self._surroundings._replace(standard_input=given)
            )
            stack = _stack_limit()
            limited = f"ulimit -s {_STACK_ROOM * stack >> 10} 2>&-; "
            variables = self._variables(folder, present, effort, stack)
            variables |= {"OMP_NUM_THREADS": str(job.threads)} if job.threads else {}
            started, timeout = time.monotonic(), _PATIENCE * effort.seconds + _START
            failure, report = self._emulator.start(
                job, variables, folder / "log", timeout, working, [self.program.library], limited
            )
            outcome = self._read(
                folder,
                report,
                Outcome(point, tuple(present), self.blocks, seconds=time.monotonic() - started),
            )
        lacking = [
            f"the emulator {'lacks' if kind == 'lacks' else 'ran out of'} {rest[0]}"
            for kind, *rest in report
            if kind in ("lacks", "exhausted")
        ]
        if len(present) < job.ranks and ["lacks", _UNEQUAL_REDUCTIONS] in report:
            lacking.insert(0, OUT_OF_STEP)
        if failure and (failure.kind in ("timeout", "memory") or not (report or outcome.events[0].text)):
            lacking.append(failure.cause if failure.kind == "memory" else f"it {failure.cause}")
        return replace(outcome, is_hurried=bool(self.hurried), failure=next(iter(lacking), None))

    def _variables(self, folder: Path, present: Sequence[int], effort: Effort, stack: int) -> dict[str, str]:
        own, most_heap = self._limits, _PART_OF_MEMORY * memory.available() / len(present)
        # In the order of checking.h.
        limits = (
            own.heap,
            stack,
            own.tag,
            own.communicators,
            own.objects,
            own.objects,
            most_heap,
            effort.steps,
            effort.seconds / len(present),
        )
        return {
            "SCALEJUDGE_EMULATOR_PRESENT": " ".join(map(str, present)),
            "SCALEJUDGE_CHECK_FOLDER": str(folder),
            "SCALEJUDGE_CHECK_LIMITS": " ".join(f"{each:.17g}" for each in limits),
            "SCALEJUDGE_CHECK_HURRIED": " ".join(
                f"{name}:{flag - start}"
                for name, start in self._starts.items()
                for flag in self.hurried
                if 0 <= flag - start < len(self.program.blocks[name])
            ),
            "ASAN_OPTIONS": _SANITIZER,
            "UCX_MEM_EVENTS": "no",  # its hooks and the sanitizer's crash each other
            "TMPDIR": str(folder),
        }

    def _read(self, folder: Path, of_emulator: list[list[str]], outcome: Outcome) -> Outcome:
        text = os.fsdecode((folder / "report").read_bytes()) if (folder / "report").exists() else ""
        lines = [line.split("\t") for line in text.split("\n")]
        told = [fields for kind, *fields in lines if kind == "event" and len(fields) >= 8]
        self._frames.learn(frame for fields in told for frame in fields[8:])
        events = [
            Event(
                kind,
                int(rank),
                made_up == "1" or bool(self.hurried),
                int(steps),
                float(value),
                float(limit),
                said,
                self._frames.stack(frames),
                float(seconds),
            )
            for rank, made_up, steps, seconds, kind, value, limit, said, *frames in told
        ]
        statuses = {int(fields[0]): int(fields[1]) for kind, *fields in of_emulator if kind == "ended"}
        modules = [fields for kind, *fields in lines if kind == "counters"]
        peers: dict[int, list[int]] = {}
        for rank, peer in (fields for kind, *fields in of_emulator if kind == "peer"):
            peers.setdefault(int(rank), []).append(int(peer))
        if not of_emulator and not any(event.kind in LAST for event in events):  # it ended before MPI_Init
            events.append(Event("stop", -1, False, 0, 0, 0, _last_words(folder / "log"), ()))
        counts = {
            rank: self._counts(path, modules)
            for rank in outcome.present
            if (path := folder / f"{rank}.counts").exists()
        }
        return replace(
            outcome, events=list(_with_endings(events, statuses, folder)), counts=counts, peers=peers
        )

    def _counts(self, path: Path, modules: list[list[str]]) -> Array:
        words, counts = np.fromfile(path, np.int64), np.zeros(len(self.blocks))
        for name, offset, count in modules:
            own = words[int(offset) // 8 :][: int(count)]
            counts[self._starts[name] :][: len(own)] = own
        return counts


def _with_endings(events: list[Event], statuses: Mapping[int, int], folder: Path) -> Iterator[Event]:
    """An exit is the program's `end` if it follows MPI_Finalize and has status 0, and otherwise a `stop`."""
    finalized: dict[int, Event] = {}
    for event in events:
        if event.kind == "finalize":
            finalized[event.rank] = event
        elif event.kind == "exit":
            is_end = event.rank in finalized and not statuses.get(event.rank)
            stack = event.stack or (finalized[event.rank].stack if event.rank in finalized else ())
            said = _last_words(folder / f"{event.rank}.output")
            yield replace(event, kind="end" if is_end else "stop", stack=stack, text=said)
        elif event.kind == "signal":
            yield replace(event, text=f"{event.text}\n{_last_words(folder / f'{event.rank}.output', 1)}")
        else:
            yield event
    # Fortran's and C's quickest exits run no handler.
    for rank in statuses.keys() - {each.rank for each in events if each.kind in (*LAST, "exit", "limit")}:
        last = next((each for each in reversed(events) if each.rank == rank), None)
        if rank in finalized and last and not statuses[rank]:
            yield replace(last, kind="end")


def _last_words(path: Path, count: int = _LINES_OF_A_MESSAGE) -> str:
    if not path.exists():
        return ""
    with open(path, "rb") as file:
        file.seek(max(path.stat().st_size - 4096, 0))
        lines = [
            line for line in file.read().decode(errors="replace").splitlines() if any(map(str.isalnum, line))
        ]
    own = [line for line in lines if not line.startswith(("scalejudge:", "IEEE arithmetic", "=="))]
    return "\n".join(one_line(line, _LONGEST_MESSAGE) for line in own[-count:])


def _stack_limit() -> int:
    """The user's, or the usual one where there is none."""
    soft = resource.getrlimit(resource.RLIMIT_STACK)[0]
    return soft if 0 < soft < 1 << 30 else _USUAL_STACK


def _mirrored(real: Path, root: Path) -> Path:
    """A folder of links to what lies in `real`, within such folders for the ones above it."""
    above = list(islice(real.parents, _FOLDERS_ABOVE))
    top = above[-1] if above else real
    (mirror := root / real.relative_to(top)).mkdir(parents=True)
    for folder in (real, *above):
        entries = (
            islice(folder.iterdir(), None if folder == real else _MOST_LINKS)
            if os.access(folder, os.R_OK)
            else ()
        )
        for entry in entries:
            if not (link := root / entry.relative_to(top)).exists():
                link.symlink_to(entry)
    return mirror
