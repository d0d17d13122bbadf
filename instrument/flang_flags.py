"""Asks Flang which flags it lacks. No compiler can stand in for it, so those that only tune are dropped."""

from __future__ import annotations

import os
import re

from scalejudge.instrument.flags import Command, Role
from scalejudge.instrument.foreign_flags import FORTRAN_MEANING
from scalejudge.instrument.invocation import attempt
from scalejudge.instrument.toolchain import find_flang

_ALWAYS_KNOWN = r"-O[0-3]?|-g|-w|-f(PIC|pic|openmp|free-form|fixed-form)|-pthread"


def without_unknown_flags(command: Command) -> Command:
    unchecked = [
        argument
        for argument in command.having(Role.COMMON)
        if not re.fullmatch(f"{_ALWAYS_KNOWN}|{FORTRAN_MEANING}", argument.words[0])
    ]
    if not unchecked or not command.having(Role.INPUT):
        return command
    # An unknown flag ends the check before the others' values are looked at.
    unknown: set[str] = set()
    while asked := [
        word for argument in unchecked if argument.words[0] not in unknown for word in argument.words
    ]:
        errors = attempt([find_flang(), "-###", *asked, "-c", "-x", "f95", os.devnull]).errors
        named = {"".join(reversed(re.findall(r"'([^']*)'", line.partition(";")[0])[:2])) for line in errors}
        named |= {name for line in errors for name in re.findall(r"'(-[^']*)'", line)[:1]}
        if not (found := named & set(asked) - unknown):
            break
        unknown |= found
    return Command(
        [
            a._replace(role=Role.GCC_ONLY) if a in unchecked and a.words[0] in unknown else a
            for a in command.arguments
        ]
    )
