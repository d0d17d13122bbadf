"""One call of a wrapper: its command, the tools that it stands for, and how they are started."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

from scalejudge.instrument.flags import Argument, Command, Role, spelled_out
from scalejudge.instrument.settings import SetupError, setting
from scalejudge.instrument.toolchain import Language, Mpi, compiler_command, find_mpi

BACKENDS = ("builtin", "scorep")
# Makefiles written for GCC name warnings that Clang lacks, and each step ignores the other steps' flags.
_TOLERANT = ["-Qunused-arguments", "-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument"]
_NOT_FOR_LLVM = (Role.GCC_ONLY, Role.SITE_ONLY, Role.WRAPPER, Role.OURS)
_LONGEST_COMMAND = 100_000
_IN_SITE_COMPILER = "SCALEJUDGE_IN_SITE_COMPILER"


class CompilerResult(NamedTuple):
    """Diagnostics are held back, since only those of the attempt that counts are shown."""

    status: int
    diagnostics: bytes

    @property
    def has_unknown_flag(self) -> bool:
        return re.search(rb"error: .{0,9}un(known|supported) (argument|option)", self.diagnostics) is not None

    @property
    def errors(self) -> list[str]:
        text = re.sub(rb"\x1b\[[\d;]*m", b"", self.diagnostics).decode(errors="replace")
        marks = ("error: ", "undefined reference", "cannot find")
        return [
            line
            for line in text.splitlines()
            if any(m in line for m in marks) and "too many errors" not in line
        ]

    @property
    def cause(self) -> str:
        return self.errors[0].split("error: ", 1)[-1] if self.errors else f"status {self.status}"

    def finish(self) -> int:
        sys.stderr.buffer.write(self.diagnostics)
        sys.stderr.flush()
        return self.status


def warn(message: str) -> None:
    print(f"scalejudge: warning: {message}", file=sys.stderr, flush=True)


def _as_in_a_shell(status: int) -> int:
    return 128 - status if status < 0 else status


@contextmanager
def _short_enough(command: list[str]) -> Iterator[list[str]]:
    """Response files are read here, so a command may have grown past what the system takes."""
    if sum(map(len, command)) < _LONGEST_COMMAND:
        yield command
        return
    import tempfile

    with tempfile.NamedTemporaryFile("w", errors="surrogateescape", prefix="scalejudge-") as file:
        file.write("\n".join('"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"' for word in command[2:]))
        file.flush()
        yield [*command[:2], f"@{file.name}"]


def run(command: list[str]) -> int:
    with _short_enough(command) as words:
        return _as_in_a_shell(subprocess.run(words, close_fds=False).returncode)


def attempt(
    command: list[str],
    feed: Callable[[], bytes | None] | None = None,
    variables: dict[str, str] | None = None,
    meanwhile: Callable[[], object] = tuple,
) -> CompilerResult:
    """`feed` runs while the program starts, and gives its standard input. `meanwhile` runs after that."""
    stdin, environment = subprocess.PIPE if feed else None, variables and {**os.environ, **variables}
    with (
        _short_enough(command) as words,
        subprocess.Popen(
            words, stdin=stdin, stderr=subprocess.PIPE, close_fds=False, env=environment
        ) as child,
    ):
        try:
            if feed and child.stdin:
                # A compiler reads all of its input before it says much, or ends without reading it.
                given = feed()
                with suppress(BrokenPipeError), child.stdin:
                    child.stdin.write(given or b"")
            meanwhile()
        except BaseException:
            child.kill()
            raise
        diagnostics = child.stderr.read() if child.stderr else b""
    return CompilerResult(_as_in_a_shell(child.returncode), diagnostics)


class CompilerInvocation:
    def __init__(self, language: Language, command: Command) -> None:
        self.language, self.command = language, command
        self.backend = setting("backend") or "builtin"
        if self.backend not in BACKENDS:
            raise SetupError(f"SCALEJUDGE_BACKEND is {self.backend!r}; choose {' or '.join(BACKENDS)}")
        self.stage = min(command.words(Role.STAGE), default=None)  # -S wins over -c
        self.output = next((argument.value for argument in reversed(command.having(Role.OUTPUT))), None)

    @cached_property
    def mpi(self) -> Mpi:
        return find_mpi(self.language, self.command.words(Role.WRAPPER))

    def compiler(self, tolerant: bool = True) -> list[str]:
        command = compiler_command(self.language)
        if not tolerant:
            return command
        if sys.stderr.isatty() and os.environ.get("TERM", "dumb") != "dumb":
            command = [*command, "-fcolor-diagnostics"]
        return command if self.language == "fortran" else [*command, *_TOLERANT]

    def module_flags(self) -> list[str]:
        """Ahead of the user's, which may name the folder of an `mpi.mod` that Flang cannot read."""
        if self.language != "fortran":
            return []
        from scalejudge.instrument.fortran_module import module_flags

        return module_flags(self.mpi)

    def as_given(self, arguments: list[Argument], links: bool = False) -> list[str]:
        words = spelled_out(argument for argument in arguments if argument.role not in _NOT_FOR_LLVM)
        if links or not any(argument.role is Role.INPUT for argument in arguments):
            return [*self.compiler(), *words]
        return [*self.compiler(), *self.module_flags(), *words, *self.mpi.compile_flags]

    def site_command(self, arguments: Iterable[Argument]) -> list[str]:
        return [self.mpi.wrapper, *spelled_out(arguments, as_typed=True)]

    def run_site(self, command: list[str], given: bytes | None = None) -> CompilerResult:
        """The MPI wrapper with its own compiler, unless a setting such as OMPI_CC leads back here."""
        if os.environ.get(_IN_SITE_COMPILER):
            return CompilerResult(
                1, f"scalejudge: error: {self.mpi.wrapper} calls scalejudge again\n".encode()
            )
        return attempt(command, None if given is None else lambda: given, {_IN_SITE_COMPILER: "1"})
