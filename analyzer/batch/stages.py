"""Takes every experiment through its build, its runs and its analysis. A failure ends only its own."""

from __future__ import annotations

import multiprocessing
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from scalejudge.analyzer.batch.judging import REPORTS, STUDY, Result, judge
from scalejudge.analyzer.batch.manifest import BatchEntry
from scalejudge.analyzer.profiles.native import SUFFIX
from scalejudge.analyzer.support.processes import process_group, signal_group, with_wrappers
from scalejudge.analyzer.support.settings import setting

_MAIN = "import sys; from scalejudge.analyzer.cli.main import main; sys.exit(main())"


class Batch:
    def __init__(
        self, output: Path, jobs: int, fail_on: list[str] | None, source: bool, tell: Callable[[str], None]
    ) -> None:
        self.output, self.jobs, self.fail_on, self.source = output.absolute(), jobs, fail_on, source
        self._tell, self._outcomes = tell, dict[str, Result]()
        self._gaps: dict[str, str] = {}  # of those that are analysed all the same
        self._stoppers: set[Callable[[], None]] = set()  # one for each child that is running
        self._stopping = threading.Event()

    def run(self, entries: list[BatchEntry]) -> list[Result]:
        """Runs on this machine go one at a time, and beside no build or analysis, since they are timed."""
        self._in_parallel(self._prepare, _by_directory(entries), self.jobs)
        to_run = [entry for entry in self._sound(entries) if entry.run_options]
        queued = [entry for entry in to_run if setting("launcher", entry.launcher) == "slurm"]
        groups = [*([entry] for entry in queued), [entry for entry in to_run if entry not in queued]]
        self._in_parallel(self._measure, groups, len(groups))
        self._in_parallel(self._analyse, [[entry] for entry in self._sound(entries)], self.jobs)
        return [self._outcomes[entry.slug] for entry in entries]

    def _sound(self, entries: list[BatchEntry]) -> list[BatchEntry]:
        return [entry for entry in entries if entry.slug not in self._outcomes]

    def _in_parallel(
        self, stage: Callable[[BatchEntry], None], groups: list[list[BatchEntry]], jobs: int
    ) -> None:
        """The entries of one group go in turn."""

        def in_turn(group: list[BatchEntry]) -> None:
            for entry in group:
                if not self._stopping.is_set():
                    stage(entry)

        with ThreadPoolExecutor(jobs) as pool:
            try:
                list(pool.map(in_turn, groups))
            except BaseException:
                self._stop()
                raise

    def _stop(self) -> None:
        self._stopping.set()
        for stop in list(self._stoppers):
            stop()

    @contextmanager
    def _stoppable(self, stop: Callable[[], None]) -> Iterator[None]:
        self._stoppers.add(stop)
        try:
            yield
        finally:
            self._stoppers.discard(stop)

    def _conclude(self, outcome: Result) -> None:
        if self._stopping.is_set():  # the interrupt is what ended it
            return
        self._outcomes[outcome.entry.slug] = outcome
        fault = f": {outcome.fault}" if outcome.fault else ""
        self._tell(f"{outcome.entry.name}: {outcome.status}{fault}")

    def _prepare(self, entry: BatchEntry) -> None:
        folder = self.output / entry.slug
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name in (*REPORTS, STUDY, "build.log"):  # an old report must not pass for this batch's
                (folder / name).unlink(missing_ok=True)
        except OSError as error:
            return self._conclude(Result(entry, f"{error.filename}: {error.strerror}"))
        if fault := entry.fault or (not entry.directory.is_dir() and f"{entry.directory}: no such folder"):
            return self._conclude(Result(entry, fault))
        for command in entry.build:
            self._tell(f"{entry.name}: {command}")
            if status := self._execute(entry, ["sh", "-ec", command], folder / "build.log"):
                cause = f"its build ended with status {status}; see {folder / 'build.log'}"
                return self._conclude(Result(entry, cause, log="build.log"))
        return None

    def _measure(self, entry: BatchEntry) -> None:
        folder = self.output / entry.slug
        log, options = folder / "run.log", [*entry.run_options, *(f"--bind={bind}" for bind in entry.binds)]
        if entry.is_study:
            given = {"at": entry.at, "network": entry.network, "memory": entry.memory, "json": folder / STUDY}
            options += [f"--{name}={value}" for name, value in given.items() if value]
        words = [
            "study" if entry.is_study else "run",
            *options,
            "-o",
            str(folder / "runs"),
            "--",
            *entry.command,
        ]
        self._tell(f"{entry.name}: running; its progress is in {log}")
        log.unlink(missing_ok=True)
        status = self._execute(entry, [sys.executable, "-P", "-c", _MAIN, *words], log)
        if status == 2:
            cause = log.read_text(errors="replace").rpartition("error: ")[2].strip()
            self._conclude(Result(entry, cause, log=log.name))
        elif status == 1 and entry.is_study and (folder / STUDY).exists():
            pass  # a gate from the settings, which the analysis applies again
        elif status and any((folder / "runs").glob("*" + SUFFIX)):
            self._gaps[entry.slug] = f"some runs failed; see {log}"
        elif status:
            self._conclude(Result(entry, f"every run failed; see {log}", log=log.name))

    def _execute(self, entry: BatchEntry, words: Sequence[str], log: Path) -> int:
        with (
            open(log, "ab") as output,
            process_group(words, with_wrappers(), output, entry.directory) as process,
            self._stoppable(lambda: signal_group(process)),
        ):
            return process.wait()

    def _analyse(self, entry: BatchEntry) -> None:
        context = multiprocessing.get_context("spawn")
        answers, answer = context.Pipe(duplex=False)
        arguments = (entry, self.output / entry.slug, self.fail_on, self.source, answer)
        (process := context.Process(target=judge, args=arguments)).start()
        answer.close()
        with self._stoppable(process.terminate):
            try:
                outcome: Result | None = answers.recv()
            except EOFError:
                outcome = None
            process.join()
        hint = "; did memory run out?" if process.exitcode == -signal.SIGKILL else ""
        outcome = outcome or Result(entry, f"its analysis ended with status {process.exitcode}{hint}")
        if not outcome.fault and entry.slug in self._gaps:
            outcome = replace(outcome, fault=self._gaps[entry.slug], log="run.log")
        self._conclude(outcome)


def _by_directory(entries: list[BatchEntry]) -> list[list[BatchEntry]]:
    """Builds in one folder would trample on each other, so they go in turn."""
    groups: dict[Path, list[BatchEntry]] = {}
    for entry in entries:
        groups.setdefault(entry.directory.resolve(), []).append(entry)
    return list(groups.values())
