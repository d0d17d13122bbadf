"""Makes the checked program from what the build kept. No source is read, and the build is left as it is."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from scalejudge.instrument import fortran_habits, mpi_f08_calls
from scalejudge.instrument.cache import cache_directory, fingerprint
from scalejudge.instrument.checking import kept
from scalejudge.instrument.checking.insertion import CountedBlock, HurriedLoop, InsertChecks
from scalejudge.instrument.checking.library import SOURCES, checking_library
from scalejudge.instrument.flags import Argument, Command, Role
from scalejudge.instrument.fortran_module import routine_names
from scalejudge.instrument.invocation import CompilerInvocation, attempt
from scalejudge.instrument.linking import linked
from scalejudge.instrument.settings import SetupError
from scalejudge.instrument.toolchain import find_clang

_COMPILE = ("-c", "-O1", "-fPIC", "-Wno-override-module", "-Qunused-arguments", "-x", "ir", "-")
_SANITIZE = (
    "-fsanitize=address",
    "-fsanitize-recover=address",
    "-fno-sanitize-address-use-after-scope",
    "-fsanitize-address-use-after-return=never",
    "-fsanitize-address-outline-instrumentation",
)
_ALLOCATORS = re.compile(r"^WRAP\([^,]+, (\w+)", re.MULTILINE)
# They would strip it, write beside the user's build, or take a module twice.
_NOT_FOR_A_CHECKED_LINK = re.compile(
    r"-s|-f(no-)?(lto|sanitize).*"
    r"|(-Wl,|-Xlinker )(-s|-S|--strip-\w+|--?Map.*|--dependency-file.*|--no-undefined|-z,defs)"
)
_WHOLE_ARCHIVE = re.compile(r"--whole-archive")
_MOST_PROGRAMS = 12  # in the cache


class CheckedProgram(NamedTuple):
    path: Path
    library: Path  # to be preloaded
    blocks: dict[str, list[CountedBlock]]  # by module
    has_sanitizer: bool
    unchecked: list[str]  # the sources that could not be given checks, each with the cause


def section_of(binary: Path) -> bytes:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with suppress(ELFError, OSError), open(binary, "rb") as file:
        section = ELFFile(file).get_section_by_name(kept.SECTION)
        return bytes(section.data()) if section else b""
    return b""


def checked_program(
    binary: Path, libraries: Sequence[Path], scratch: str, workers: int, deadline: float
) -> CheckedProgram:
    """`libraries` are those of its own that the wrapper built. Raises SetupError with the reason."""
    sanitizer, library = sanitizer_runtime(), checking_library(scratch)
    sections = {path: section_of(path) for path in (*libraries, binary)}
    try:
        modules = {path: kept.records(section, "module") for path, section in sections.items()}
        # The wrapper puts its record first, so no source can bring a link command of its own.
        links = {path: kept.records(section, "link")[:1] for path, section in sections.items()}
    except ValueError as error:
        raise SetupError(f"{binary}: {error}") from None
    if not links[binary]:
        raise SetupError(
            f"{binary} holds nothing to make a checked program from. It was stripped, or linked without the"
            " wrapper or by an earlier scalejudge; build it again"
        )
    tools = fingerprint((os.path.realpath(find_clang()), sanitizer), sorted(SOURCES.glob("*.py")))
    names = {each: _digest(tools.encode() + each) for records in modules.values() for each in records}
    with _folder_for(binary, scratch) as folder:
        lacking = sorted((each for each in names if not (folder / f"{names[each]}.json").exists()), key=len)
        _compile_all(
            {folder / names[each]: each for each in lacking[::-1]}, bool(sanitizer), workers, deadline
        )
        made = folder / _digest(
            repr((sorted(names.values()), links.values(), library, _stamps(sections))).encode()
        )
        if not (made / binary.name).exists():
            made.mkdir(exist_ok=True)
            for path in filter(links.__getitem__, sections):
                objects = [folder / f"{names[each]}.o" for each in modules[path]]
                ours = [str(library), *(sanitizer if path == binary else ())]
                _link(
                    kept.decoded(links[path][0])[0],
                    path,
                    [*map(str, objects), *ours],
                    made,
                    libraries,
                    scratch,
                )
        for old in (
            each for each in folder.iterdir() if each != made and each.stem not in (*names.values(), "lock")
        ):
            shutil.rmtree(old) if old.is_dir() else old.unlink()
        tables = {name: json.loads((folder / f"{name}.json").read_bytes()) for name in names.values()}
    blocks = {
        name: [
            CountedBlock(function, file, lines, loop and HurriedLoop(*loop))
            for function, file, lines, loop in table["blocks"]
        ]
        for name, table in tables.items()
    }
    unchecked = [table["unchecked"] for table in tables.values() if table["unchecked"]]
    return CheckedProgram(made / binary.name, library, blocks, bool(sanitizer), unchecked)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


def _stamps(paths: dict[Path, bytes]) -> list[int]:
    """A new link may have taken other objects that have no IR."""
    return [path.stat().st_mtime_ns for path in paths]


@contextmanager
def _folder_for(binary: Path, scratch: str) -> Iterator[Path]:
    """One for each program, so that after an edit only that file is compiled again."""
    folder = cache_directory().absolute() / "checked" / _digest(os.fsencode(binary.resolve()))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        for old in sorted(folder.parent.iterdir(), key=os.path.getmtime)[:-_MOST_PROGRAMS]:
            shutil.rmtree(old, ignore_errors=True)
    except OSError:
        (folder := Path(scratch, "checked")).mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


def sanitizer_runtime() -> list[str]:
    """The linker's arguments for it, which Flang does not know. None where it is not installed."""
    asked = [find_clang(), "-###", "-fsanitize=address", "-static-libsan", "-x", "c", os.devnull]
    words = shlex.split(
        subprocess.run(asked, capture_output=True, text=True).stderr.strip().rpartition("\n")[2]
    )
    archives = [word for word in words if re.search(r"clang_rt\.asan[^/]*\.a$", word)]
    if not archives or not all(map(os.path.isfile, archives)):
        return []
    return [",".join(["-Wl,--whole-archive", *archives, "--no-whole-archive"]), "-lrt", "-lm", "-lresolv"]


def _compile_all(records: dict[Path, bytes], sanitizes: bool, workers: int, deadline: float) -> None:
    pool = ProcessPoolExecutor(max(min(workers, len(records)), 1))
    try:
        for compiling in [pool.submit(_compile, each, stem, sanitizes) for stem, each in records.items()]:
            compiling.result(min(deadline - time.monotonic(), 1e6))
    except TimeoutError:
        raise SetupError(
            "the time was up while the checked program was made; the same command goes on"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _compile(record: bytes, stem: Path, sanitizes: bool) -> None:
    """A fault in the checks costs only this module's."""
    facts, ir = kept.decoded(record)
    is_fortran = facts["language"] == "fortran"
    command = [find_clang(), *_COMPILE, "-o", f"{stem}.o"]
    ir = mpi_f08_calls.with_direct_calls(ir) if is_fortran else ir

    def compiled(text: str, *flags: str) -> str | None:
        if is_fortran:
            text = mpi_f08_calls.with_sections(text)
            text = fortran_habits.with_zeroed_locals(text) if facts["zeroes_locals"] else text
            text = fortran_habits.with_error_codes(text, routine_names() if "mpi_" in text else ())
        result = attempt([*command, *flags], lambda: text.encode(errors="surrogateescape"))
        return result.cause if result.status else None

    try:
        checks = InsertChecks(ir, stem.name, is_fortran)
        cause, blocks = compiled(checks.apply(), *_SANITIZE * sanitizes), checks.blocks
    except (ValueError, LookupError, RecursionError) as error:
        cause = f"{type(error).__name__}: {error}"
    if cause and (plain := compiled(ir)):
        raise SetupError(f"{find_clang()} cannot compile what the build kept of {facts['source']}: {plain}")
    table = {"blocks": [] if cause else blocks, "unchecked": cause and f"{facts['source']} ({cause})"}
    stem.with_suffix(".part").write_text(json.dumps(table))
    stem.with_suffix(".part").replace(stem.with_suffix(".json"))


def _link(
    facts: dict[str, Any],
    original: Path,
    ours: list[str],
    folder: Path,
    libraries: Sequence[Path],
    scratch: str,
) -> None:
    """Ours come first, so the linker takes no member of the user's archives that it has already."""
    partial, origin = folder / "partial", str(original.resolve().parent)
    wraps = [f"-Wl,--wrap={name}" for name in _ALLOCATORS.findall((SOURCES / "values.c").read_text())]
    first = ("-Wl,--export-dynamic", f"-Wl,-rpath,{folder}", *wraps)
    arguments = [Argument(Role.LINK, first), *(Argument(Role.LINK, (word,)) for word in ours)]
    checked = {path.resolve(): folder / path.name for path in libraries if (folder / path.name).exists()}
    with chdir(facts["folder"] if os.path.isdir(facts["folder"]) else origin):
        for role, words in facts["arguments"]:
            words = [re.sub(r"\$ORIGIN|\$\{ORIGIN\}", lambda _: origin, word) for word in words]
            words = [_WHOLE_ARCHIVE.sub("--no-whole-archive", word) for word in words]
            if role == Role.INPUT.name:
                # An archive that `make clean` has removed is not missed if the wrapper built it.
                words = [
                    str(checked.get(Path(word).resolve(), word)) for word in words if os.path.exists(word)
                ]
            if words and not _NOT_FOR_A_CHECKED_LINK.fullmatch(" ".join(words)):
                arguments.append(Argument(Role[role], tuple(words)))
        arguments.append(Argument(Role.OUTPUT, ("-o", str(partial))))
        while True:
            call = CompilerInvocation(facts["language"], Command(arguments))
            call.backend = "builtin"
            if not (result := linked(call, arguments, scratch)).status:
                break
            gone = re.findall(r"cannot find (-l[^:\s]+)", " ".join(result.errors))
            if (others := [each for each in arguments if "".join(each.words) not in gone]) == arguments:
                raise SetupError(f"the checked form of {original} cannot be linked: {result.cause}")
            arguments = others
    partial.replace(folder / original.name)
