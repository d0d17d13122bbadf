"""A compiler command line, sorted by which step each argument belongs to."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from scalejudge.instrument import foreign_flags as foreign


class Role(Enum):
    COMMON = auto()  # every step
    PREPROCESS = auto()  # the step that reads source
    DEPENDENCY = auto()  # the same, but it names files after the output
    LINK = auto()
    OUTPUT = auto()
    LANGUAGE = auto()
    STAGE = auto()  # -c or -S
    NO_CODE = auto()  # the command produces no machine code
    GCC_ONLY = auto()  # tuning or diagnostics that Clang rejects; never a change of meaning
    SITE_ONLY = auto()  # the same, of another compiler
    WRAPPER = auto()  # for MPI's wrapper, not for its compiler
    SITE_BUILDS = auto()  # code for an accelerator, or for coverage: only the site's compiler can build it
    OURS = auto()  # Flang lacks it, and a pass does it
    INPUT = auto()


# (role, whether the value is the next argument, pattern). The first match wins.
_TABLE = [
    (Role.INPUT, False, r"-|[^-].*|"),
    (Role.COMMON, False, r"-O.*|-g(?!pu=|en).*|-W(?![lp],).*"),
    (Role.OUTPUT, True, r"-o|--output"),
    (Role.COMMON, False, r"-f(PIC|pic|PIE|pie|openmp)|-pthread|-pipe|-m(arch|tune|cpu)=.*"),
    (Role.STAGE, False, r"-c|-S"),
    (Role.PREPROCESS, False, r"-[IDUJ].+|-std=(c|gnu).*"),
    (Role.LINK, False, r"-[lL](?!ink_mpi=).+|-Wl,.*"),
    (Role.WRAPPER, False, foreign.FOR_MPIS_WRAPPER),
    (Role.SITE_BUILDS, False, f"{foreign.ACCELERATOR}|{foreign.PROFILING}"),
    (Role.SITE_BUILDS, True, r"-Xopenmp-target(=.*)?"),
    (Role.SITE_ONLY, True, foreign.VENDORS_WITH_A_VALUE),
    (Role.SITE_ONLY, False, foreign.VENDORS),
    (Role.OUTPUT, False, r"-o(?!bj|pt-).+|--output=.+"),
    (Role.LANGUAGE, True, r"-x"),
    (Role.LANGUAGE, False, r"-x(c|c\+\+|none|cuda|hip|f77|f95|assembler.*|.*-header|.*cpp-output)"),
    (Role.NO_CODE, False, r"-E|-MM?|-fsyntax-only|-###|--analyze|--precompile|--?(version|help)|-dump\w+"),
    (Role.NO_CODE, False, r"--?print-.*"),
    (Role.DEPENDENCY, True, r"-M[FTQJ]"),
    (Role.DEPENDENCY, False, r"-MM?D|-M[PGV]|-M[FTQJ].+"),
    (
        Role.PREPROCESS,
        True,
        r"-[IDU]|-i(nclude(-pch)?|macros|system|quote|dirafter|prefix|withprefix.*|sysroot)",
    ),
    (Role.PREPROCESS, True, r"-Xpreprocessor|-J|-module-dir"),
    (
        Role.PREPROCESS,
        False,
        r"-(no)?cpp|-i(nclude|system|quote|dirafter).+|-Wp,.*|-nostdinc.*|-H|--?std=.*",
    ),
    (Role.LINK, True, r"-[lLuTez]|-Xlinker|-rpath"),
    (Role.LINK, False, r"-shared(-.*)?|-static(-.*)?|-rdynamic|-(no-)?pie|-fuse-ld=.*|-[rs]"),
    (Role.LINK, False, r"-no(stdlib.*|startfiles|defaultlibs)"),
    (Role.GCC_ONLY, True, r"--param"),
    (Role.GCC_ONLY, False, foreign.GCC_ONLY),
    (Role.COMMON, True, r"-Xclang|-mllvm|-Xassembler|-target|-arch|--sysroot|-B|--config|-Xflang|-mmlir"),
    (Role.COMMON, False, r"-.+"),
]
_DIALECTS = {  # by suffix, and by the name that -x takes
    **dict.fromkeys(
        [
            ".c",
            ".i",
            ".ii",
            ".cc",
            ".cp",
            ".cxx",
            ".cpp",
            ".CPP",
            ".c++",
            ".C",
            "c",
            "c++",
            "cpp-output",
            "c++-cpp-output",
        ],
        "c",
    ),
    **dict.fromkeys(
        [
            ".f",
            ".for",
            ".ftn",
            ".fpp",
            ".f77",
            ".f90",
            ".f95",
            ".f03",
            ".f08",
            "f77",
            "f95",
            "f77-cpp-input",
            "f95-cpp-input",
        ],
        "fortran",
    ),
    **dict.fromkeys([".F", ".FOR", ".FTN", ".FPP", ".F77", ".F90", ".F95", ".F03", ".F08"], "fortran"),
    **dict.fromkeys([".cu", ".hip", ".cuf", ".CUF", "cuda", "hip", "cu"], "device"),
}
MAX_RESPONSE_DEPTH = 16


class Argument(NamedTuple):
    role: Role
    words: tuple[str, ...]
    language: str | None = None  # of an input, where -x named it
    typed: tuple[str, ...] | None = None  # where `words` are another spelling

    @property
    def value(self) -> str:
        return self.words[1] if len(self.words) > 1 else re.sub(r"^(--output=|-.)", "", self.words[0])

    @property
    def dialect(self) -> str | None:
        """Of a source file: "c" (C++ too), "fortran" or "device"."""
        return (
            _DIALECTS.get(self.language or os.path.splitext(self.words[0])[1])
            if self.role is Role.INPUT
            else None
        )

    @property
    def is_source(self) -> bool:
        return self.dialect is not None


def spelled_out(arguments: Iterable[Argument], as_typed: bool = False) -> list[str]:
    """A language holds until the next, and Clang warns of one that no input follows."""
    words, language = [], None
    for argument in arguments:
        is_file = argument.role is Role.INPUT or any(w.endswith(".o") for w in argument.words[:1])
        if is_file and argument.language != language:
            words += ["-x", (language := argument.language) or "none"]
        words += (as_typed and argument.typed) or argument.words
    return words


class Command(NamedTuple):
    arguments: list[Argument]

    def having(self, *roles: Role) -> list[Argument]:
        return [argument for argument in self.arguments if argument.role in roles]

    def words(self, *roles: Role) -> list[str]:
        return [word for argument in self.having(*roles) for word in argument.words]


def _expand_response_files(words: list[str], depth: int = 0) -> Iterator[str]:
    for word in words:
        if word.startswith("@") and depth < MAX_RESPONSE_DEPTH and os.path.isfile(word[1:]):
            with open(word[1:], encoding="utf-8-sig", errors="surrogateescape") as file:
                text = file.read()
            try:
                yield from _expand_response_files(shlex.split(text), depth + 1)
            except ValueError:
                yield word  # Clang says what is wrong with it
        else:
            yield word


def _classify(word: str, is_fortran: bool) -> tuple[Role, bool]:
    if is_fortran and word == foreign.ZEROES_LOCALS:
        return Role.OURS, False
    if is_fortran and re.fullmatch(f"{foreign.NOT_FOR_FLANG}|{foreign.PROFILING}", word):
        return Role.GCC_ONLY, False
    return next(
        (role, separate) for role, separate, pattern in _TABLE if re.fullmatch(pattern, word, re.DOTALL)
    )


def _is_value(argument: Argument, before: Argument) -> bool:
    """Of a flag that the table lacks, as in `-qoption link`: it follows that flag, and is no file."""
    word = argument.words[0]
    return (
        argument.role is Role.INPUT
        and before.role in (Role.COMMON, Role.SITE_ONLY)
        and len(before.words) == 1
        and not before.words[0].startswith(("-O", "-g", "-W", "-f", "-m", "-p"))
        and not (argument.language or word in ("-", "") or os.path.splitext(word)[1] or os.path.exists(word))
    )


def parse_command(words: list[str], is_fortran: bool = False) -> Command:
    arguments: list[Argument] = []
    language = None
    remaining = _expand_response_files(words)
    for typed in remaining:
        word = foreign.respelled(typed, is_fortran)
        role, separate = _classify(word, is_fortran)
        value = tuple(islice(remaining, separate))
        if separate and not value:
            role = Role.NO_CODE  # Clang says what is missing
        argument = Argument(
            role,
            (word, *value),
            language if role is Role.INPUT else None,
            None if word == typed else (typed, *value),
        )
        if role is Role.LANGUAGE:
            language = None if argument.value == "none" else argument.value
        elif arguments and _is_value(argument, arguments[-1]):
            arguments[-1] = Argument(arguments[-1].role, (*arguments[-1].words, word))
        else:
            arguments.append(argument)
    return Command(arguments)
