"""Progress on standard error."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

_LONGEST_PAUSE = 15.0  # seconds


@contextmanager
def counting(what: str, total: int) -> Iterator[Callable[[], None]]:
    console = Console(stderr=True)
    columns = TextColumn(what), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not (console.is_terminal and total)
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda: bar.advance(task)


@contextmanager
def stages(quiet_seconds: float = 3.0) -> Iterator[Callable[[str, float], None]]:
    """Tells the current stage in plain lines, which suit a log too. Short work prints none."""
    started, has_ended, current = time.monotonic(), threading.Event(), ["starting"]

    def note(stage: str, share: float) -> None:
        current[0] = f"{stage}, {min(share, 1):.0%}" if share else stage

    # From a thread, so that a stage that is stuck in one step is told too.
    def tell() -> None:
        while not has_ended.wait(min(quiet_seconds + (time.monotonic() - started) / 10, _LONGEST_PAUSE)):
            print(
                f"scalejudge: {current[0]} ({time.monotonic() - started:.0f} s)", file=sys.stderr, flush=True
            )

    (teller := threading.Thread(target=tell, daemon=True)).start()
    try:
        yield note
    finally:
        has_ended.set()
        teller.join()
