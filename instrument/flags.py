"""A compiler command line, sorted by which step each argument belongs to."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple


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
    INPUT = auto()


_GCC_ONLY = """
tree-(?!(no-)?(slp-)?vectorize$).* opt-info.* ipa-.* graphite.* loop-(?!interchange$).* dump-.*
vect-cost-model.* simd-cost-model.* sched-.* schedule-insns2? selective-scheduling2? modulo-sched.* gcse.*
prefetch-loop-arrays peel-loops unroll-all-loops unswitch-loops split-(loops|paths|ivs-in-unroller) tracer
web rename-registers expensive-optimizations inline-(limit.*|functions-called-once|small-functions)
partial-inlining variable-expansion-in-unroller predictive-commoning ivopts lifetime-dse.*
aggressive-loop-optimizations strength-reduce rerun-cse-after-loop reorder-(blocks.*|functions) crossjumping
conserve-stack var-tracking.* devirtualize.* analyzer.* diagnostics-(show-caret|plain-output|urls.*)
(concepts-diagnostics-depth|lto-partition)=.* use-linker-plugin
"""

# (role, whether the value is the next argument, pattern). The first match wins.
_TABLE = [
    (Role.OUTPUT, True, r"-o|--output"),
    (Role.OUTPUT, False, r"-o(?!bj|pt-).+|--output=.+"),
    (Role.LANGUAGE, True, r"-x"),
    (Role.LANGUAGE, False, r"-x(c|c\+\+|none|assembler.*|.*-header|.*cpp-output)"),
    (Role.STAGE, False, r"-c|-S"),
    (Role.NO_CODE, False, r"-E|-MM?|-fsyntax-only|-###|--analyze|--precompile|--?(version|help)|-dump\w+"),
    (Role.NO_CODE, False, r"--?print-.*"),
    (Role.DEPENDENCY, True, r"-M[FTQJ]"),
    (Role.DEPENDENCY, False, r"-MM?D|-M[PGV]|-M[FTQJ].+"),
    (
        Role.PREPROCESS,
        True,
        r"-[IDU]|-i(nclude(-pch)?|macros|system|quote|dirafter|prefix|withprefix.*|sysroot)",
    ),
    (Role.PREPROCESS, True, r"-Xpreprocessor"),
    (Role.PREPROCESS, False, r"-[IDU].+|-i(nclude|system|quote|dirafter).+|-Wp,.*|-nostdinc.*|-H|--?std=.*"),
    (Role.LINK, True, r"-[lLuTez]|-Xlinker|-rpath"),
    (Role.LINK, False, r"-[lL].+|-Wl,.*|-shared(-.*)?|-static(-.*)?|-rdynamic|-(no-)?pie|-fuse-ld=.*|-[rs]"),
    (Role.LINK, False, r"-no(stdlib.*|startfiles|defaultlibs)"),
    (Role.GCC_ONLY, True, r"--param"),
    (Role.GCC_ONLY, False, rf"--param=.*|-f(no-)?({'|'.join(_GCC_ONLY.split())})"),
    (Role.COMMON, True, r"-Xclang|-mllvm|-Xassembler|-target|-arch|--sysroot|-B|--config|-Xopenmp-target"),
    (Role.COMMON, False, r"-.+"),
]
_SOURCE_LANGUAGES = {
    ".c": "c", ".i": "cpp-output", ".ii": "c++-cpp-output",
    **dict.fromkeys((".cc", ".cp", ".cxx", ".cpp", ".CPP", ".c++", ".C"), "c++"),
}  # fmt: skip
MAX_RESPONSE_DEPTH = 16


class Argument(NamedTuple):
    role: Role
    words: tuple[str, ...]
    language: str | None = None  # of an input, where -x named it

    @property
    def value(self) -> str:
        return self.words[1] if len(self.words) > 1 else re.sub(r"^(--output=|-.)", "", self.words[0])

    @property
    def is_source(self) -> bool:
        """C or C++ to instrument."""
        if self.role is not Role.INPUT:
            return False
        if self.language:
            return self.language in _SOURCE_LANGUAGES.values()
        return os.path.splitext(self.words[0])[1] in _SOURCE_LANGUAGES

    @property
    def spelled_out(self) -> tuple[str, ...]:
        return ("-x", self.language, *self.words, "-x", "none") if self.language else self.words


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


def parse_command(words: list[str]) -> Command:
    arguments, language = [], None
    remaining = _expand_response_files(words)
    for word in remaining:
        role, separate = next(
            (
                (role, separate)
                for role, separate, pattern in _TABLE
                if re.fullmatch(pattern, word, re.DOTALL)
            ),
            (Role.INPUT, False),
        )
        value = next(remaining, None) if separate else None
        if separate and value is None:
            role = Role.NO_CODE  # Clang says what is missing
        if re.fullmatch(r"-O([4-9]|\d\d+)", word):
            word = "-O3"  # as GCC reads it
        argument = Argument(role, (word,) if value is None else (word, value))
        if role is Role.LANGUAGE:
            language = None if argument.value == "none" else argument.value
        else:
            arguments.append(argument._replace(language=language) if role is Role.INPUT else argument)
    return Command(arguments)
