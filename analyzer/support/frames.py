"""Spares a deeply recursive computation a system call at each of its calls.

CPython keeps frames in pieces of 16 KiB, and unmaps a piece as soon as it is empty. A loop that runs just
below the end of one piece maps the next again and again, which took a tenth of a large proof's time.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_WORDS = 1 << 17  # a frame of this size gets a piece twice as large, and later frames fill the rest


def in_one_piece(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    def below_a_large_frame(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> _Result:
        return function(*arguments, **options)

    below_a_large_frame.__code__ = below_a_large_frame.__code__.replace(co_stacksize=_WORDS)
    return wraps(function)(below_a_large_frame)
