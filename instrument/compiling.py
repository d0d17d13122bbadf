"""Compiles one source file: to IR, then with counters; or, failing that, as the site would."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from scalejudge.instrument.flags import Argument, Command, Role, spelled_out
from scalejudge.instrument.foreign_flags import PROFILING
from scalejudge.instrument.invocation import CompilerInvocation, CompilerResult, attempt, warn
from scalejudge.instrument.settings import COMMANDS_VARIABLE
from scalejudge.instrument.toolchain import check_version

if TYPE_CHECKING:
    from scalejudge.instrument.rewrite import Rewriting

_CLANG_TO_IR = ["-g", "-fno-lto", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm"]
_FLANG_TO_IR = ["-g", "-fno-lto", "-mllvm", "-opt-bisect-limit=0", "-S", "-emit-llvm"]
_FOR_FLANGS_BACK_END = (
    r"-[OmR].*|-f(no-)?(pi[ce]|PI[CE]|lto.*|veclib.*|omit-frame-pointer)|-emit-llvm|--?target.*"
)
_ONLY_FOR_FLANG = r"-J.*|-module-dir|-(no)?cpp|-f(default-|fixed-|free-form|convert=|implicit-none).*"
_FIRST_CLANG_WITH_FAT_OBJECTS = 18
_COPIES_GLOBALS = re.compile(
    r"-flto|-emit-llvm|-fsanitize|-fembed-bitcode"
)  # these need the summary in the IR


def compile_source(call: CompilerInvocation, source: Argument, output: str, target: str, scratch: str) -> int:
    """`target` is what a dependency file calls the result."""
    if call.language == "fortran" and source.dialect == "c":  # as gfortran does
        kept = [a for a in call.command.arguments if not re.fullmatch(_ONLY_FOR_FLANG, a.words[0])]
        call = CompilerInvocation("c", Command(kept))
    return _Compilation(call, source, output, target, scratch).run()


class _Compilation:
    def __init__(
        self, call: CompilerInvocation, source: Argument, output: str, target: str, scratch: str
    ) -> None:
        self._call, self._command, self._source = call, call.command, source
        self._output, self._target, self._scratch = output, target, scratch
        self._stage = call.stage or "-c"
        self._is_fortran = call.language == "fortran"
        self._plain, self._counted = (os.path.join(scratch, name) for name in ("plain.ll", "counted.ll"))
        self._header_flags: list[str] = []
        self._text = sys.stdin.buffer.read() if source.words in (("-",), ("/dev/stdin",)) else None

    def run(self) -> int:
        if reason := self._why_not_for_llvm():
            return self._leave_unseen(self._without_counters(), reason)
        if listed := os.environ.get(COMMANDS_VARIABLE):
            self._list_command(listed)
        read = self._to_ir()
        if read.status and self._is_fortran and "requires an explicit interface" in " ".join(read.errors):
            read = self._with_explicit_interfaces(read)
        if read.status:
            plain, errors = self._without_counters(), read.errors
            if plain.status:
                return read.finish()
            # Clang makes errors of some things that the site's compiler lets pass.
            only_warnings = errors and all(re.search(r"\[-W[^]]+\]$", line) for line in errors)
            if not only_warnings or self._to_ir("-Wno-everything", "-Wno-error").status:
                return self._leave_unseen(
                    plain, f"{'Flang' if self._is_fortran else 'Clang'} rejects it: {read.cause}"
                )
            read = plain
        self._refuse_other_versions()
        try:
            built = self._from_ir()
        except Exception as error:  # a fault of ours must not break the user's build
            reason = f"a fault in scalejudge: {type(error).__name__}: {error}".partition("\n")[0][:200]
            return self._leave_unseen(self._without_counters(), reason)
        if not built.status:
            read.finish()
            return built.finish()
        plain = self._without_counters()
        return (
            plain.finish()
            if plain.status
            else self._leave_unseen(plain, f"it fails with them: {built.cause}")
        )

    def _with_explicit_interfaces(self, failed: CompilerResult) -> CompilerResult:
        """Unlike gfortran, Flang needs them to pass a VOLATILE or ASYNCHRONOUS buffer with mpif.h."""
        from scalejudge.instrument.fortran_module import explicit_header_flags

        self._header_flags = explicit_header_flags(self._call.mpi)
        if not (retried := self._to_ir()).status:
            return retried
        self._header_flags = []
        return failed

    @cached_property
    def _version(self) -> int | None:
        """Of the compiler that wrote the IR. Asking the compiler would cost another process."""
        with open(self._plain, "rb") as file:
            found = re.search(rb'producer: "[^"]*?(?:clang|flang(?:-new)?) version (\d+)', file.read())
        return int(found[1]) if found else None

    def _refuse_other_versions(self) -> None:
        if self._version is not None:
            check_version(self._call.compiler()[0], self._version, self._is_fortran)

    def _list_command(self, path: str) -> None:
        import json

        words = [*self._command.words(Role.COMMON, Role.PREPROCESS), *self._call.mpi.compile_flags]
        command = [*self._call.compiler(), *words, *spelled_out([self._source])]
        with open(path, "a") as file:
            file.write(json.dumps([os.getcwd(), self._source.words[0], command]) + "\n")

    def _why_not_for_llvm(self) -> str | None:
        if self._source.dialect == "device":
            return "it is CUDA or HIP"
        if flags := self._command.words(Role.SITE_BUILDS):
            purpose = "coverage or a profile" if re.fullmatch(PROFILING, flags[0]) else "an accelerator"
            return f"it is built for {purpose} ({flags[0]})"
        if self._source.dialect == "fortran" and not self._is_fortran:
            return "Fortran is measured by scalejudge-mpifort only"
        return None

    def _dependency_flags(self) -> list[str]:
        """The compiler names the rule and its file after the output, which here is a scratch file."""
        flags = self._command.words(Role.DEPENDENCY)
        passed_on = any(re.match(r"-Wp,-MM?D,", word) for word in self._command.words(Role.PREPROCESS))
        if passed_on or {"-MD", "-MMD"} & set(flags):
            if not any(flag.startswith(("-MT", "-MQ")) for flag in flags):
                flags += ["-MQ", self._target]
            if not passed_on and not any(flag.startswith("-MF") for flag in flags):
                flags += ["-MF", os.path.splitext(self._target)[0] + ".d"]
        return flags

    def _front_end(self, *flags: str) -> list[str]:
        call = self._call
        words = [*self._command.words(Role.COMMON, Role.PREPROCESS), *call.mpi.compile_flags]
        dependencies = [] if self._is_fortran else self._dependency_flags()
        return [
            *call.compiler(),
            *self._header_flags,
            *call.module_flags(),
            *words,
            *dependencies,
            *flags,
            *spelled_out([self._source]),
        ]

    def _while_reading(self) -> bytes | None:
        """Loading the passes takes about as long as the compiler takes for a small file."""
        with suppress(Exception):  # it fails again where it is reported
            import scalejudge.instrument.rewrite  # noqa: F401
        return self._text

    def _to_ir(self, *flags: str) -> CompilerResult:
        command = self._front_end(*flags, *(_FLANG_TO_IR if self._is_fortran else _CLANG_TO_IR))
        status, diagnostics = attempt([*command, "-o", self._plain], self._while_reading)
        if self._is_fortran and not status:
            self._write_fortran_dependencies()
        return CompilerResult(
            status, re.sub(rb"(?m)^BISECT: .*\n", b"", diagnostics) if self._is_fortran else diagnostics
        )

    def _write_fortran_dependencies(self) -> None:
        """Flang has no -MD. A rule that names the source alone keeps a makefile working."""
        flags = self._dependency_flags()
        if "-MF" in flags:
            rule = ": ".join(name.replace(" ", "\\ ") for name in (self._target, self._source.words[0]))
            with open(flags[flags.index("-MF") + 1], "w", errors="surrogateescape") as file:
                print(rule, file=file)

    @cached_property
    def _rewriting(self) -> Rewriting:
        from scalejudge.instrument.rewrite import Rewriting

        with open(self._plain, encoding="utf-8", errors="surrogateescape") as file:
            return Rewriting(file.read(), self._source.words[0], self._call)

    def _lto_flags(self, words: list[str]) -> list[str]:
        """The site's `ar` and `gcc-ar` cannot index LLVM's bitcode, so objects always hold machine code."""
        chosen = [word for word in words if word.startswith(("-flto", "-fno-lto"))]
        if chosen[-1:] in ([], ["-fno-lto"]) or "-emit-llvm" in words:
            return []
        has_fat_objects = not self._is_fortran and (self._version or 0) >= _FIRST_CLANG_WITH_FAT_OBJECTS
        return ["-ffat-lto-objects" if has_fat_objects else "-fno-lto"]

    def _from_ir(self) -> CompilerResult:
        common = self._command.having(Role.COMMON)
        if self._is_fortran:
            common = [
                argument for argument in common if re.fullmatch(_FOR_FLANGS_BACK_END, argument.words[0])
            ]
        words = [word for argument in common for word in argument.words]
        if self._call.mpi.is_simulated:
            words.append("-fPIC")
        command = [*self._call.compiler(), *words, *self._lto_flags(words), self._stage, "-o", self._output]
        is_plain_object = self._stage == "-c" and not any(map(_COPIES_GLOBALS.match, words))
        is_file = self._output != "-" and (os.path.isfile(self._output) or not os.path.exists(self._output))
        if is_plain_object and is_file and (built := self._with_late_summary(command)):
            return built
        return self._back_end(command, False)

    def _with_late_summary(self, command: list[str]) -> CompilerResult | None:
        """The summary is made while the compiler optimises. None if the object cannot take it afterwards."""
        from scalejudge.instrument.object_sections import insert

        texts: list[str] = []
        is_whole = False
        try:
            built = self._back_end(
                command, True, lambda: texts.extend((self._rewriting.summary(), self._rewriting.kept()))
            )
            is_whole = bool(built.status) or insert(*texts, path=self._output)
        finally:
            if not is_whole:
                with suppress(FileNotFoundError):
                    os.unlink(self._output)
        return built if is_whole else None

    def _back_end(
        self, command: list[str], is_summary_late: bool, meanwhile: Callable[[], object] = tuple
    ) -> CompilerResult:
        def counted() -> bytes:
            return self._rewriting.with_counters(is_summary_late).encode(errors="surrogateescape")

        if not self._is_fortran:
            return attempt([*command, "-x", "ir", "-"], counted, meanwhile=meanwhile)
        with open(self._counted, "wb") as file:
            file.write(counted())
        return attempt([*command, self._counted], meanwhile=meanwhile)

    def _without_counters(self) -> CompilerResult:
        """Fortran stays with Flang, since no two compilers share modules or a run-time library."""
        ending = [self._stage, "-o", self._output]
        if self._is_fortran:
            return attempt(self._front_end("-fno-lto", *ending), lambda: self._text)
        kept = self._command.having(
            Role.COMMON, Role.PREPROCESS, Role.GCC_ONLY, Role.SITE_ONLY, Role.WRAPPER, Role.SITE_BUILDS
        )
        # Clang's linker plug-in could not read another compiler's LTO objects.
        kept = [argument for argument in kept if not argument.words[0].startswith("-flto")]
        command = self._call.site_command([*kept, self._source])
        return self._call.run_site([*command, *self._dependency_flags(), *ending], self._text)

    def _leave_unseen(self, compiled: CompilerResult, reason: str) -> int:
        if not compiled.finish():
            warn(f"{self._source.words[0]} is compiled without counters: {reason}")
            if self._stage == "-c":
                from scalejudge.instrument.unseen import record_as_unseen

                record_as_unseen(self._output, self._source.words[0], reason, self._scratch)
        return compiled.status
