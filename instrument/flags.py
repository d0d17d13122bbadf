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
    OFFLOAD = auto()  # code for an accelerator, which only the site's compiler can build
    INPUT = auto()


_GCC_ONLY = """
tree-(?!(no-)?(slp-)?vectorize$).* opt-info.* ipa-.* graphite.* loop-(?!interchange$).* dump-.*
vect-cost-model.* simd-cost-model.* sched-.* schedule-insns2? selective-scheduling2? modulo-sched.* gcse.*
prefetch-loop-arrays peel-loops unroll-all-loops unswitch-loops split-(loops|paths|ivs-in-unroller) tracer
web rename-registers expensive-optimizations inline-(limit.*|functions-called-once|small-functions)
partial-inlining variable-expansion-in-unroller predictive-commoning ivopts lifetime-dse.*
aggressive-loop-optimizations strength-reduce rerun-cse-after-loop reorder-(blocks.*|functions) crossjumping
conserve-stack var-tracking.* devirtualize.* analyzer.* diagnostics-(show-caret|plain-output|urls.*)
(concepts-diagnostics-depth|lto-partition|lto-compression-level)=.* use-linker-plugin fat-lto-objects
whole-program profile-correction stack-reuse=.* cse-.* caller-saves code-hoisting if-conversion2? ira-.*
move-loop-.* peephole2? store-merging thread-jumps toplevel-reorder version-loops-for-strides
sched-pressure live-range-shrinkage branch-probabilities hoist-adjacent-loads isolate-erroneous-.*
canonical-system-headers pretty-templates track-macro-expansion.* callgraph-info.* mem-report
"""
_GCC_ONLY_MACHINE = """
prefer-avx128 avx256-split-unaligned-.* accumulate-outgoing-args inline-all-stringops align-stringops
tune-ctrl=.* stringop-strategy=.* veclibabi=.* branch-cost=.* ieee-fp
"""
# Flang has few of the flags that Clang shares with GCC, and needs no leave for long lines or Cray pointers.
_NOT_FOR_FLANG = """
-W(?![lpa],).* -pedantic.* --?std=(f.*|legacy|gnu) -pipe -m64 -m(sse|avx|fma|fpmath|prefer-vector).*
-f(no-)?(free-line-length-.*|backtrace|check.*|bounds-check|fpe-(trap|summary)=.*|recursive|range-check)
-f(no-)?(allow-(argument-mismatch|invalid-boz)|cray-pointer|dollar-ok|max-(errors|stack-var-size)=.*)
-f(no-)?(unroll-loops|tree-.*|inline.*|stack-protector.*|(function|data)-sections|diagnostics-.*|strict-aliasing)
-f(no-)?(frontend-.*|aggressive-function-elimination|protect-parens|math-errno|trapping-math|openmp-simd)
-f(no-)?(visibility.*|exceptions|(file|debug)-prefix-map=.*|stack-clash-protection|cf-protection.*|align-.*)
-fno-second-underscore
"""

# (role, whether the value is the next argument, pattern). The first match wins.
_TABLE = [
    (Role.INPUT, False, r"-|[^-].*|"),
    (Role.COMMON, False, r"-O.*|-g(?!pu=|en).*|-W(?![lp],).*"),
    (Role.OUTPUT, True, r"-o|--output"),
    (Role.OUTPUT, False, r"-o(?!bj|pt-).+|--output=.+"),
    (Role.LANGUAGE, True, r"-x"),
    (Role.LANGUAGE, False, r"-x(c|c\+\+|none|cuda|hip|f77|f95|assembler.*|.*-header|.*cpp-output)"),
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
    (Role.PREPROCESS, True, r"-Xpreprocessor|-J|-module-dir"),
    (
        Role.PREPROCESS,
        False,
        r"-[IDUJ].+|-(no)?cpp|-i(nclude|system|quote|dirafter).+|-Wp,.*|-nostdinc.*|-H|--?std=.*",
    ),
    (Role.LINK, True, r"-[lLuTez]|-Xlinker|-rpath"),
    (Role.LINK, False, r"-[lL].+|-Wl,.*|-shared(-.*)?|-static(-.*)?|-rdynamic|-(no-)?pie|-fuse-ld=.*|-[rs]"),
    (Role.LINK, False, r"-no(stdlib.*|startfiles|defaultlibs)"),
    (Role.COMMON, False, r"-f(PIC|pic|PIE|pie|openmp)|-pthread|-pipe|-m(arch|tune|cpu)=.*"),
    (
        Role.OFFLOAD,
        False,
        r"-f(openmp-targets=.*|offload(?!=disable).*|openacc|sycl.*|gpu-rdc)|-(acc|cuda|mp=gpu)",
    ),
    (Role.OFFLOAD, False, r"--(offload-arch|cuda-gpu-arch|amdgpu-target)=.*|--hip-link|-gpu=.*"),
    (Role.OFFLOAD, True, r"-Xopenmp-target(=.*)?"),
    (Role.GCC_ONLY, True, r"--param"),
    (Role.GCC_ONLY, False, rf"-m(no-)?({'|'.join(_GCC_ONLY_MACHINE.split())})"),
    (Role.GCC_ONLY, False, rf"--param=.*|-f(no-)?({'|'.join(_GCC_ONLY.split())})"),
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


def _classify(word: str, is_fortran: bool) -> tuple[Role, bool]:
    if is_fortran and re.fullmatch("|".join(_NOT_FOR_FLANG.split()), word):
        return Role.GCC_ONLY, False
    return next(
        (role, separate) for role, separate, pattern in _TABLE if re.fullmatch(pattern, word, re.DOTALL)
    )


def _respelled(word: str, is_fortran: bool) -> str:
    """What GCC means by it, in a form that LLVM's drivers take."""
    if word.startswith("-O") and word[2:].isdecimal() and int(word[2:]) > 3:
        return "-O3"
    if word.startswith("-flto=") and word[6:].isdecimal():
        return "-flto"
    if is_fortran and word.startswith(("-ggdb", "-isystem")):
        return "-g" if word[1] == "g" else "-I" + word.removeprefix("-isystem")
    return word


def parse_command(words: list[str], is_fortran: bool = False) -> Command:
    arguments, language = [], None
    remaining = _expand_response_files(words)
    for word in remaining:
        word = _respelled(word, is_fortran)
        role, separate = _classify(word, is_fortran)
        value = next(remaining, None) if separate else None
        if separate and value is None:
            role = Role.NO_CODE  # Clang says what is missing
        argument = Argument(role, (word,) if value is None else (word, value))
        if role is Role.LANGUAGE:
            language = None if argument.value == "none" else argument.value
        else:
            arguments.append(argument._replace(language=language) if role is Role.INPUT else argument)
    return Command(arguments)
