"""Ends a computation that passes its time or memory, wherever in its code it is."""

from __future__ import annotations

import ctypes
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from scalejudge.analyzer.support import memory, units

_LOOK_SECONDS = 0.1


class OverBudgetError(Exception):
    """The message says what ran out."""


@contextmanager
def bounded(seconds: float, more_bytes: float = float("inf")) -> Iterator[None]:
    """Raises OverBudgetError. What the block was changing may be half done, and must be thrown away."""

    # Of this block alone, so that blocks may nest; and no Exception, so that no handler inside takes it.
    class Stop(BaseException):
        pass

    worker, has_ended, reasons = threading.get_ident(), threading.Event(), []
    deadline, most_bytes = time.monotonic() + seconds, memory.resident() + more_bytes

    def watch() -> None:
        while not has_ended.wait(_LOOK_SECONDS):
            if time.monotonic() > deadline:
                reasons.append(f"it would take more than {units.duration(max(seconds, 0))}")
            elif memory.resident() > most_bytes:
                reasons.append(f"it would take more than {units.size(more_bytes)} of memory")
            if reasons:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(worker), ctypes.py_object(Stop))
                return

    watcher = threading.Thread(target=watch, daemon=True)
    try:
        watcher.start()
        try:
            yield
        finally:
            has_ended.set()
            watcher.join()
    except Stop:
        raise OverBudgetError(reasons[0]) from None
