"""Makes the checked program inside a sandbox.

Code that a model wrote may have changed the link command that the binary keeps, so that is never run outside.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from math import inf
from pathlib import Path

import msgspec

from scalejudge.analyzer.support import machine
from scalejudge.analyzer.support.errors import InputError
from scalejudge.instrument.checking.building import CheckedProgram, checked_program


def confined_checked_program(
    confinement: Sequence[str], binaries: Sequence[Path], scratch: str
) -> CheckedProgram:
    """The program comes first, and then its libraries. The folder above `scratch` serves as the cache."""
    command = [*confinement, sys.executable, "-P", "-m", __name__, scratch, *map(str, binaries)]
    variables = os.environ | {"SCALEJUDGE_CACHE": str(Path(scratch).with_name("checked-programs"))}
    done = subprocess.run(command, env=variables, capture_output=True, stdin=subprocess.DEVNULL)
    try:
        return msgspec.json.decode(done.stdout, type=CheckedProgram, dec_hook=lambda _, text: Path(text))
    except msgspec.DecodeError:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"the checked program could not be made: {cause}") from None


if __name__ == "__main__":
    binary, *libraries = map(Path, sys.argv[2:])
    made = checked_program(binary, libraries, sys.argv[1], machine.cores(), inf)
    sys.stdout.buffer.write(msgspec.json.encode(made, enc_hook=str))
