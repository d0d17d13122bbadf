"""scalejudge-mpicc and scalejudge-mpicxx: compile through IR with counters, and link the runtime."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
from typing import NoReturn

from scalejudge.instrument.flags import Argument, Command, Role, parse_command
from scalejudge.instrument.settings import SetupError, setting
from scalejudge.instrument.toolchain import Language, clang_command, find_mpi

# Makefiles written for GCC name warnings that Clang lacks, and each step ignores the other steps' flags.
_TOLERANT = ["-Qunused-arguments", "-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument"]
_EMIT_IR = ["-g", "-fno-lto", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm"]
_DEBUG_LEVEL = re.compile(r"-g(\d|gdb\d?|dwarf(-\d)?|line-tables-only|lldb|full|mlt)?")


def mpicc() -> NoReturn:
    sys.exit(main("c", sys.argv[1:]))


def mpicxx() -> NoReturn:
    sys.exit(main("c++", sys.argv[1:]))


def main(language: Language, words: list[str]) -> int:
    try:
        return Wrapper(language, parse_command(words)).run()
    except (SetupError, OSError) as error:
        print(f"scalejudge: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _warn(message: str) -> None:
    print(f"scalejudge: warning: {message}", file=sys.stderr)


def _status(command: list[str]) -> int:
    status = subprocess.run(command, close_fds=False).returncode
    return 128 - status if status < 0 else status


def _with_suffix(path: str, suffix: str) -> str:
    return os.path.splitext(path)[0] + suffix


class Wrapper:
    def __init__(self, language: Language, command: Command) -> None:
        backend = setting("backend") or "builtin"
        if backend != "builtin":
            raise SetupError(f"SCALEJUDGE_BACKEND is {backend!r}, but this version has only 'builtin'")
        self._language, self._command = language, command
        self._clang = [*clang_command(language), *_TOLERANT]
        self._mpi = find_mpi(language)
        self._stage = min(command.words(Role.STAGE), default=None)  # -S wins over -c
        self._output = next((argument.value for argument in reversed(command.having(Role.OUTPUT))), None)

    def run(self) -> int:
        command = self._command
        if query := next(
            filter(
                re.compile(r"--?show(me.*)?|-(compile|link)[-_]info").fullmatch, command.words(Role.COMMON)
            ),
            None,
        ):
            return self._show(query)
        if dropped := command.having(Role.GCC_ONLY):
            _warn("ignoring GCC-only " + ", ".join(" ".join(argument.words) for argument in dropped))
        inputs = command.having(Role.INPUT)
        links = self._stage is None and bool(
            inputs or any(w.startswith("-l") for w in command.words(Role.LINK))
        )
        only_headers = bool(inputs) and all(
            re.search(r"\.(h|hh|hpp|hxx)$|-header$", a.language or a.words[0]) for a in inputs
        )
        misused = self._stage and self._output and len(inputs) > 1
        if command.having(Role.NO_CODE) or only_headers or misused or not (inputs or links):
            return _status(self._as_given(command.arguments))
        import tempfile

        with tempfile.TemporaryDirectory(prefix="scalejudge-") as scratch:
            return self._link(scratch) if links else self._compile_only(scratch)

    def _show(self, query: str) -> int:
        """Build systems ask the wrapper for MPI's flags; the MPI underneath knows them."""
        if query.lstrip("-") not in ("show", "showme"):
            return _status([self._mpi.wrapper, query])
        others = [argument for argument in self._command.arguments if argument.words != (query,)]
        words = [word for argument in others for word in argument.spelled_out]
        link_flags = [] if self._stage else self._mpi.link_flags
        print(shlex.join([*clang_command(self._language), *words, *self._mpi.compile_flags, *link_flags]))
        return 0

    def _as_given(self, arguments: list[Argument]) -> list[str]:
        kept = (argument for argument in arguments if argument.role is not Role.GCC_ONLY)
        return [*self._clang, *(w for a in kept for w in a.spelled_out), *self._mpi.compile_flags]

    def _compile_only(self, scratch: str) -> int:
        assert self._stage is not None
        command, status = self._command, 0
        suffixes = (
            {"-c": ".bc", "-S": ".ll"}
            if "-emit-llvm" in command.words(Role.COMMON)
            else {"-c": ".o", "-S": ".s"}
        )
        for source in command.having(Role.INPUT):
            if source.is_source:
                output = self._output or _with_suffix(
                    os.path.basename(source.words[0]), suffixes[self._stage]
                )
                status = self._compile(source, output, output, scratch) or status
        others = Command([argument for argument in command.arguments if not argument.is_source])
        return (_status(self._as_given(others.arguments)) if others.having(Role.INPUT) else 0) or status

    def _link(self, scratch: str) -> int:
        from scalejudge.instrument.runtime_cache import EXPORTS, runtime_object

        arguments, status = [], 0
        for number, argument in enumerate(self._command.arguments):
            if argument.is_source:
                target = self._output or _with_suffix(os.path.basename(argument.words[0]), ".o")
                compiled = os.path.join(scratch, f"{number}-{os.path.basename(argument.words[0])}.o")
                status = self._compile(argument, compiled, target, scratch) or status
                argument = Argument(Role.INPUT, (compiled,))
            arguments.append(argument)
        if status:
            return status
        link_words = self._command.words(Role.LINK)
        if "-r" in link_words:
            return _status(self._as_given(arguments))
        # The call tree points into a library's data, which must outlive dlclose.
        sharing = (
            ["-Wl,-z,nodelete"] if "-shared" in link_words else ["-Xlinker", f"--dynamic-list={EXPORTS}"]
        )
        if self._mpi.is_simulated:  # SimGrid loads a copy of the program for each rank
            sharing = ["-shared", "-Wl,-Bsymbolic"]
        runtime = str(runtime_object(find_mpi("c"), scratch))
        # Ahead of the user's arguments, which may name the MPI library before it is needed.
        command = self._as_given([Argument(Role.INPUT, (runtime,)), *arguments])
        return _status([*command, *sharing, *self._mpi.link_flags, "-ldl", "-pthread"])

    def _dependency_flags(self, target: str) -> list[str]:
        """Clang names the rule and its file after the output, which here is a scratch file."""
        flags = self._command.words(Role.DEPENDENCY)
        passed_on = any(re.match(r"-Wp,-MM?D,", word) for word in self._command.words(Role.PREPROCESS))
        if passed_on or {"-MD", "-MMD"} & set(flags):
            if not any(flag.startswith(("-MT", "-MQ")) for flag in flags):
                flags += ["-MQ", target]
            if not passed_on and not any(flag.startswith("-MF") for flag in flags):
                flags += ["-MF", _with_suffix(target, ".d")]
        return flags

    def _compile(self, source: Argument, output: str, target: str, scratch: str) -> int:
        command = self._command
        common, stage = command.words(Role.COMMON), self._stage or "-c"
        plain, counted = os.path.join(scratch, "plain.ll"), os.path.join(scratch, "counted.ll")
        front_end = [*command.words(Role.COMMON, Role.PREPROCESS), *self._mpi.compile_flags]
        front_end += self._dependency_flags(target)
        if status := _status([*self._clang, *front_end, *_EMIT_IR, *source.spelled_out, "-o", plain]):
            return status
        with open(plain, encoding="utf-8", errors="surrogateescape") as file:
            ir = file.read()
        if [word for word in common if _DEBUG_LEVEL.fullmatch(word)][-1:] in ([], ["-g0"]):
            ir = ir.replace("emissionKind: FullDebug", "emissionKind: NoDebug")
        with open(counted, "w", encoding="utf-8", errors="surrogateescape") as file:
            file.write(self._with_counters(ir, source.words[0]))
        return _status(
            [
                *self._clang,
                *common,
                *["-fPIC"] * self._mpi.is_simulated,
                stage,
                "-x",
                "ir",
                counted,
                "-o",
                output,
            ]
        )

    def _with_counters(self, ir: str, source: str) -> str:
        from scalejudge.instrument.rewrite import instrument

        system = [
            argument.words[-1].removeprefix("-isystem")
            for argument in self._command.having(Role.PREPROCESS)
            if argument.words[0].startswith("-isystem")
        ]
        # Only MPI's own headers: its folder may be a prefix that holds the user's as well.
        system += [os.path.join(directory, "openmpi") for directory in self._mpi.include_directories]
        try:
            return instrument(ir, source, self._command, system, self._mpi.is_simulated)
        except Exception as error:  # a fault of ours must not break the user's build
            _warn(f"{source} is compiled without counters: {type(error).__name__}: {error}")
            return ir
