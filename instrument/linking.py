"""Links a program or a shared library with the runtime."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress

from scalejudge.instrument.checking import kept
from scalejudge.instrument.flags import Argument, Role
from scalejudge.instrument.invocation import CompilerInvocation, CompilerResult, attempt, run, warn
from scalejudge.instrument.runtime_objects import SOURCES, is_runtime, runtime_for
from scalejudge.instrument.toolchain import find_clang, find_mpi

# A program and its libraries each hold a copy of the runtime. They share the first one by these names.
_EXPORTS = SOURCES / "exports.list"
_FORTRAN_MPI = re.compile(r"(-l|/lib)(mpi_mpifh|mpi_usempi|mpifort|mpichfort|mpichf90|fmpich)")
_MPI_LIBRARY = re.compile(
    r"(-l|(.*/)?lib)(mpi|mpich|fmpich|simgrid)(fort|cxx|f90|_[a-z0-9_]+)?(\.a|\.so[.\d]*)?"
)
_VERSION_SCRIPT = re.compile(r"(--?version-script[=,](?:-Wl,)?)([^,]+)")


def link(call: CompilerInvocation, arguments: list[Argument], scratch: str) -> int:
    # libtool and CMake repeat what they saw on an earlier link line.
    arguments = [argument for argument in arguments if not is_runtime(argument.words[0])]
    if "-r" in call.command.words(Role.LINK):
        return run(call.as_given(arguments, links=True))
    record = [] if call.mpi.is_simulated else _record_of(call, arguments, scratch)
    return linked(call, [*record, *arguments], scratch).finish()


def _record_of(call: CompilerInvocation, arguments: list[Argument], scratch: str) -> list[Argument]:
    """An object that holds what a checked program must be linked with, beside its own modules."""

    def has_kept_ir(argument: Argument) -> bool:
        if argument.role is not Role.INPUT or not argument.words[0].endswith(".o"):
            return False
        with suppress(OSError), open(argument.words[0], "rb") as file:
            return kept.MARKER.encode() in file.read()
        return False

    rest = (each for each in arguments if each.role is not Role.OUTPUT and not has_kept_ir(each))
    listed = [(each.role.name, each.words) for each in rest]
    facts = {"language": call.language, "folder": os.getcwd(), "arguments": listed}
    lines = kept.assembly(kept.record("link", facts))
    # --gc-sections drops the record unless it keeps another section of this object, if only an empty one.
    text = "\n".join([*lines, '.section .init_array,"aw"', '.section .note.GNU-stack,""', ""])
    # libtool would repeat a name that ends in .o on later links, when the file is gone.
    path = os.path.join(scratch, "link.record")
    done = attempt([find_clang(), "-c", "-x", "assembler", "-", "-o", path], text.encode)
    return [] if done.status else [Argument(Role.LINK, (path,))]


def linked(call: CompilerInvocation, arguments: list[Argument], scratch: str) -> CompilerResult:
    words = call.command.words(Role.LINK)
    is_library, mpi = "-shared" in words, call.mpi
    if is_library:
        arguments = _exporting_the_runtime(arguments, scratch)
    has_fortran = call.language == "fortran" or any(_FORTRAN_MPI.search(a.words[-1]) for a in arguments)
    first, before_mpi, last = _runtime(call, is_library, has_fortran, scratch)
    # The user's arguments may name the MPI library, and a linker drops one that nothing has needed yet.
    is_mpi = [_MPI_LIBRARY.fullmatch("".join(argument.words)) is not None for argument in arguments]
    at = [*is_mpi, True].index(True)
    arguments = [first, *arguments[:at], before_mpi, *arguments[at:], last]
    flags = tuple(f for f in mpi.link_flags if not (is_library and mpi.is_simulated and f == "-Wl,-z,defs"))
    if call.language == "fortran":
        arguments = [_for_flang(a) for a in arguments if a.role not in (Role.PREPROCESS, Role.DEPENDENCY)]
        return _link_with_llvm(call, arguments, _for_flang(Argument(Role.LINK, flags)).words)
    if call.command.having(Role.SITE_BUILDS):
        return _link_as_the_site(call, arguments)
    result = _link_with_llvm(call, arguments, flags)
    # Only the site's compiler knows its own flags, its support libraries and its form of LTO.
    if result.status and not (retried := _link_as_the_site(call, arguments)).status:
        warn(f"{mpi.wrapper} did the linking, since Clang could not: {result.cause}")
        return retried
    return result


def _link_as_the_site(call: CompilerInvocation, arguments: list[Argument]) -> CompilerResult:
    return call.run_site([*call.site_command(arguments), *_clangs_openmp(call)])


def _link_with_llvm(
    call: CompilerInvocation, arguments: list[Argument], flags: tuple[str, ...]
) -> CompilerResult:
    command = [*call.as_given(arguments, links=True), *flags]
    result = attempt(command)
    # The objects hold machine code too, so they link without LLVM's plug-in.
    if result.status and any(word.startswith("-flto") for word in command):
        command.append("-fno-lto")
        result = attempt(command)
    # conda's linker looks in its own system root only, and misses what the site's MPI library needs.
    if result.status and re.search(rb"needed by \S*libmpi\S*, not found", result.diagnostics):
        result = attempt([*command, "-Wl,--allow-shlib-undefined"])
        return result._replace(diagnostics=re.sub(rb".*needed by .*, not found.*\n", b"", result.diagnostics))
    return result


def _for_flang(argument: Argument) -> Argument:
    """Flang 19 has no -Xlinker."""
    words = iter(argument.words)
    return argument._replace(words=tuple("-Wl," + next(words, "") if w == "-Xlinker" else w for w in words))


def _runtime(call: CompilerInvocation, is_library: bool, has_fortran: bool, scratch: str) -> list[Argument]:
    """What goes before the user's arguments, before MPI's library, and at the end."""
    mpi, scorep = find_mpi("c") if call.language == "fortran" else call.mpi, None
    if mpi.is_simulated and is_library:
        # It uses the program's runtime, which says that ranks would share it.
        return [Argument(Role.LINK, ())] * 3
    if call.backend == "scorep":
        from scalejudge.instrument.scorep import find_scorep

        scorep = find_scorep(mpi)
    first, before_mpi = runtime_for(mpi, scorep, has_fortran, not is_library, scratch)
    if has_fortran:
        from scalejudge.instrument.fortran_module import module_objects

        first += module_objects()
    last = ["-ldl", "-lpthread"]
    exports = ["-Xlinker", f"--dynamic-list={_EXPORTS}"]
    if mpi.is_simulated:  # SimGrid loads a copy of the program for each rank
        last += ["-shared", "-Wl,-Bsymbolic"]
    elif is_library:  # the call tree points into a library's data, which must outlive dlclose
        is_symbolic = any("-Bsymbolic" in word for word in call.command.words(Role.LINK))
        last += ["-Wl,-z,nodelete", *exports * is_symbolic]
    else:
        last += exports
    if scorep:
        first, last = [*first, *scorep.link_flags], [*scorep.libraries, *last]
    return [Argument(Role.LINK, tuple(words)) for words in (first, before_mpi, last)]


def _exporting_the_runtime(arguments: list[Argument], scratch: str) -> list[Argument]:
    """A version script would give a library a runtime of its own, whose counts nothing writes."""
    names = re.sub(r"/\*.*?\*/|[{}]", "", _EXPORTS.read_text(), flags=re.DOTALL).strip().removesuffix(";")

    def extended(path: str) -> str:
        try:
            with open(path, errors="surrogateescape") as file:
                script = re.sub(r"/\*.*?\*/|#[^\n]*", "", file.read(), flags=re.DOTALL)
        except OSError:
            return path  # the linker says what is wrong
        copy = os.path.join(scratch, f"{len(os.listdir(scratch))}.version-script")
        with open(copy, "w", errors="surrogateescape") as file:
            file.write(re.sub(r"\{\s*(global\s*:)?", lambda _: f"{{ global: {names} ", script, count=1))
        return copy

    changed, is_next = [], False
    for argument in arguments:
        *flag, value = argument.words
        if argument.role is Role.LINK and is_next:
            prefix = "" if flag else "-Wl,"
            value = prefix + extended(value.removeprefix(prefix))
        elif argument.role is Role.LINK:
            value = _VERSION_SCRIPT.sub(lambda found: found[1] + extended(found[2]), value)
        is_next = value.endswith("-version-script") and argument.role is Role.LINK
        changed.append(argument if value == argument.words[-1] else Argument(argument.role, (*flag, value)))
    return changed


def _clangs_openmp(call: CompilerInvocation) -> list[str]:
    """Objects from Clang need its OpenMP library, which also serves GCC's."""
    if "-fopenmp" not in call.command.words(Role.COMMON):
        return []
    asked = subprocess.run([find_clang(), "-print-resource-dir"], capture_output=True, text=True)
    directory = os.path.normpath(os.path.join(asked.stdout.strip(), "..", ".."))
    return [f"-L{directory}", f"-Wl,-rpath,{directory}", "-lomp"]
