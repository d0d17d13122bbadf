"""scalejudge-mpicc, -mpicxx and -mpifort: decide what a command asks for, and hand it on."""

from __future__ import annotations

import gc
import os
import re
import shlex
import sys
from typing import NoReturn

from scalejudge.instrument.flags import Argument, Command, Role, parse_command, spelled_out
from scalejudge.instrument.invocation import CompilerInvocation, attempt, run, warn
from scalejudge.instrument.settings import FLAGS_VARIABLE, ROOT_VARIABLE, SetupError
from scalejudge.instrument.toolchain import Language

_QUERY = re.compile(r"--?show(me.*)?|-(compile|link)[-_]info")
_HEADER = re.compile(r"\.(h|hh|hpp|hxx)$|-header$")


def mpicc() -> NoReturn:
    _exit_with("c")


def mpicxx() -> NoReturn:
    _exit_with("c++")


def mpifort() -> NoReturn:
    _exit_with("fortran")


def _exit_with(language: Language) -> NoReturn:
    """The passes build many small objects and free few, so collecting them would only cost time."""
    gc.disable()
    status = main(language, sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def main(language: Language, words: list[str]) -> int:
    words = [*words, *os.environ.get(FLAGS_VARIABLE, "").split()]
    try:
        return _dispatch(CompilerInvocation(language, parse_command(words, language == "fortran")))
    except (SetupError, OSError) as error:
        print(f"scalejudge: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _dispatch(call: CompilerInvocation) -> int:
    command = call.command
    if root := os.environ.get(ROOT_VARIABLE):
        _refuse_output_outside(call.output or ".", root)
    if query := next(filter(_QUERY.fullmatch, command.words(Role.COMMON)), None):
        return _show(call, query)
    if call.language == "fortran":
        from scalejudge.instrument.flang_flags import without_unknown_flags

        call.command = command = without_unknown_flags(command)
    _warn_of_dropped_flags(command)
    has_inputs = command.having(Role.INPUT) or any(word.startswith("-l") for word in command.words(Role.LINK))
    links = call.stage is None and bool(has_inputs)
    if _has_nothing_to_instrument(call, links):
        return _pass_on(call)
    import tempfile

    with tempfile.TemporaryDirectory(prefix="scalejudge-") as scratch:
        return _build(call, scratch) if links else _compile_only(call, scratch)


def _warn_of_dropped_flags(command: Command) -> None:
    for role, owner in ((Role.GCC_ONLY, "GCC-only"), (Role.SITE_ONLY, "another compiler's")):
        if (dropped := command.having(role)) and not command.having(Role.SITE_BUILDS):
            warn(f"ignoring {owner} " + ", ".join(" ".join(argument.words) for argument in dropped))


def _has_nothing_to_instrument(call: CompilerInvocation, links: bool) -> bool:
    inputs = call.command.having(Role.INPUT)
    if call.command.having(Role.NO_CODE) or not (inputs or links):
        return True
    only_headers = bool(inputs) and all(_HEADER.search(each.language or each.words[0]) for each in inputs)
    is_misused = bool(call.stage and call.output) and len(inputs) > 1  # the compiler will say so
    return only_headers or is_misused


def _refuse_output_outside(output: str, root: str) -> None:
    path = os.path.realpath(output)
    if output not in ("-", os.devnull) and os.path.commonpath([path, root]) != root:
        raise SetupError(f"{path} lies outside the copy that `suggest` builds, and is not overwritten")


def _pass_on(call: CompilerInvocation) -> int:
    """A probe, or a step that makes no code. What the site's compiler will build, it may preprocess too."""
    command, inputs = call.command, call.command.having(Role.INPUT)
    if command.having(Role.SITE_BUILDS) or any(argument.dialect == "device" for argument in inputs):
        return call.run_site(call.site_command(command.arguments)).finish()
    if not inputs or call.language == "fortran":
        return run(call.as_given(command.arguments))
    tried = attempt(call.as_given(command.arguments))
    # Only these failures have printed nothing yet.
    may_retry = tried.has_unknown_flag or {"-M", "-MM"} & set(command.words(Role.NO_CODE))
    if (
        tried.status
        and may_retry
        and not (site := call.run_site(call.site_command(command.arguments))).status
    ):
        return site.finish()
    return tried.finish()


def _show(call: CompilerInvocation, query: str) -> int:
    """Build systems ask the wrapper for MPI's flags; the MPI underneath knows them."""
    others = [argument for argument in call.command.arguments if argument.words != (query,)]
    if query.lstrip("-") not in ("show", "showme"):
        return run([call.mpi.wrapper, query])
    words = spelled_out(argument for argument in others if argument.role is not Role.WRAPPER)
    link_flags = [] if call.stage else call.mpi.link_flags
    print(shlex.join([*call.compiler(tolerant=False), *words, *call.mpi.compile_flags, *link_flags]))
    return 0


def _stem(source: Argument) -> str:
    return os.path.splitext(os.path.basename(source.words[0]))[0]


def _compile_only(call: CompilerInvocation, scratch: str) -> int:
    from scalejudge.instrument.compiling import compile_source

    command, status = call.command, 0
    as_ir = "-emit-llvm" in command.words(Role.COMMON)
    suffix = ((".o", ".bc"), (".s", ".ll"))[call.stage == "-S"][as_ir]
    for source in command.having(Role.INPUT):
        if source.is_source:
            output = call.output or _stem(source) + suffix
            status = compile_source(call, source, output, output, scratch) or status
    others = [argument for argument in command.arguments if not argument.is_source]
    has_inputs = any(argument.role is Role.INPUT for argument in others)
    return (run(call.as_given(others)) if has_inputs else 0) or status


def _build(call: CompilerInvocation, scratch: str) -> int:
    from scalejudge.instrument.compiling import compile_source
    from scalejudge.instrument.linking import link

    arguments, status = [], 0
    for number, argument in enumerate(call.command.arguments):
        if argument.is_source:
            compiled = os.path.join(scratch, f"{number}-{_stem(argument)}.o")
            target = call.output or _stem(argument) + ".o"
            status = compile_source(call, argument, compiled, target, scratch) or status
            argument = Argument(Role.INPUT, (compiled,))
        arguments.append(argument)
    return status or link(call, arguments, scratch)
