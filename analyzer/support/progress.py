"""Progress on standard error."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def counting(what: str, total: int) -> Iterator[Callable[[], None]]:
    console = Console(stderr=True)
    columns = TextColumn(what), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not (console.is_terminal and total)
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda: bar.advance(task)


def stages(quiet_seconds: float = 3.0) -> Callable[[str, float], None]:
    """Plain lines, which suit a log too. Work that is done within the quiet time prints none."""
    started = last = time.monotonic()

    def tell(stage: str, share: float) -> None:
        nonlocal last
        if (now := time.monotonic()) - last >= quiet_seconds:
            last, part = now, f", {min(share, 1):.0%}" if share else ""
            print(f"scalejudge: {stage}{part} ({now - started:.0f} s)", file=sys.stderr, flush=True)

    return tell
