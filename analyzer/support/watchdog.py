"""Ends a computation that passes its time or memory, wherever in its code it is."""

from __future__ import annotations

import _thread
import ctypes
import time
from collections.abc import Iterator
from contextlib import contextmanager

from scalejudge.analyzer.support import memory, units

_LOOK_SECONDS, _UNWINDING_SECONDS = 0.1, 0.5


class OverBudgetError(Exception):
    """The message says what ran out."""


def _raise_in(thread: int, error: type[BaseException]) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(error))


def _meet_pending_error() -> None:
    """Python raises it on entering any function.

    It must not be withdrawn instead. Python 3.11 would go on looking for it, for ever under a tracer.
    """


@contextmanager
def bounded(seconds: float, more_bytes: float = float("inf")) -> Iterator[None]:
    """Raises OverBudgetError. What the block was changing may be half done, and must be thrown away."""

    # Of this block alone, so that blocks may nest; and no Exception, so that no handler inside takes it.
    class Stop(BaseException):
        pass

    worker, is_running, reason = _thread.get_ident(), True, ""
    deadline, most_bytes = time.monotonic() + seconds, memory.resident() + more_bytes
    firing = _thread.allocate_lock()

    def watch() -> None:
        nonlocal reason
        while is_running:
            time.sleep(_UNWINDING_SECONDS if reason else _LOOK_SECONDS)
            if time.monotonic() > deadline:
                reason = reason or f"it would take more than {units.duration(max(seconds, 0))}"
            elif memory.resident() > most_bytes:
                reason = reason or f"it would take more than {units.size(more_bytes)} of memory"
            # Python drops an error that arrives in a finaliser, and may hand it to a thread that is just
            # starting. So it is raised until the block ends.
            with firing:
                if reason and is_running:
                    _raise_in(worker, Stop)

    try:
        try:
            # `threading` starts and joins in Python, where an outer block's error could leave a lock held.
            _thread.start_new_thread(watch, ())
            yield
        finally:
            is_running = False
            with firing:
                _meet_pending_error()
    except Stop:
        raise OverBudgetError(reason) from None
