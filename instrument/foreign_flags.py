"""The flags of other compilers and of MPI's wrappers, as patterns, and what LLVM's drivers call them."""

from __future__ import annotations

import re

_GCC_TUNING = """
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
_GCC_MACHINE = """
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

# Intel's, NVHPC's and Cray's tuning and reports. -qmkl only names libraries, which the site then links.
_VENDORS = r"""
-a?x[A-Z].* -q(no-)?(opt-.*|override-limits|mkl.*) -mkl.* -(no-)?(ipo?\d*|prec-(div|sqrt)|ansi-alias|ftz|fma)
-fp-(model|speculation)=.* -fimf-.* -diag-.* -w[de]\d.* -(no)?traceback -unroll.* -inline-.* -(no-)?vec(-.*)?
-opt-report.* -fno-alias -(shared|static)-intel -fpe\d -fast(sse)? -tp=.* -K(no)?ieee -(no-)?heap-arrays.*
-M(?!(M?[DM]?|[PGV]|[FTQJ].*|cuda.*|preprocess|[ri]8|free|fixed|save|backslash|byteswapio)$).*
-dynamic -craype-.* -check -warn -debug
"""
_VENDORS_WITH_A_VALUE = "-fp-model -fp-speculation -diag-(dis|en)able -tp"
# These choose what the wrapper adds to a command, so `-show` is asked with them.
_FOR_MPIS_WRAPPER = (
    "-(cc|cxx|CC|fc|f77|f90|config|profile)=.* -static[-_]mpi -(mt|check)_mpi -link_mpi=.* -nostrip"
)
_ACCELERATOR = """
-f(openmp-targets=.*|offload(?!=disable).*|openacc|sycl.*|gpu-rdc)
--(offload-arch|cuda-gpu-arch|amdgpu-target)=.*
-(acc|stdpar|cuda|cudalib|Mcuda(lib)?)(=.*)? -(ta|gpu)=.* -(mp|target)=gpu.* -hacc --hip-link
"""
# Their files are in a format of the compiler's own, and would count our counters.
_PROFILING = "--?coverage -f(test-coverage|profile-(arcs|generate.*|use.*))"
# To drop one of these would change what a Fortran program means, so Flang is left to refuse it.
_FORTRAN_MEANING = """
-f(dec.*|real-.*|integer-.*|default-.*|second-underscore|f2c|pack-.*|d-lines-as-code|record-marker=.*|short-enums)
-f(coarray=(?!none).*|no-(sign-zero|realloc-lhs|pad-source|automatic|underscoring)|convert=.*|module-private)
-finit-(real=(?!-?s?nan|-?inf).*|integer=(?!-).*|logical=.*|character=.*) -assume -convert -names -save
"""


def _any_of(patterns: str) -> str:
    return "|".join(patterns.split())


GCC_ONLY = rf"--param=.*|-f(no-)?({_any_of(_GCC_TUNING)})|-m(no-)?({_any_of(_GCC_MACHINE)})"
NOT_FOR_FLANG, FORTRAN_MEANING = _any_of(_NOT_FOR_FLANG), _any_of(_FORTRAN_MEANING)
VENDORS, VENDORS_WITH_A_VALUE = _any_of(_VENDORS), _any_of(_VENDORS_WITH_A_VALUE)
FOR_MPIS_WRAPPER, ACCELERATOR, PROFILING = map(_any_of, (_FOR_MPIS_WRAPPER, _ACCELERATOR, _PROFILING))
ZEROES_LOCALS = "-finit-local-zero"

_SPELLINGS = {
    **dict.fromkeys(("-qopenmp", "-fiopenmp", "-openmp", "-mp", "-mp=multicore", "-homp"), "-fopenmp"),
    **dict.fromkeys(("-xHost", "-xHOST", "-xhost"), "-march=native"),
    "-qopenmp-simd": "-fopenmp-simd",
    "-xCORE-AVX2": "-march=haswell",
    "-xCORE-AVX512": "-march=skylake-avx512",
}
_FORTRAN_SPELLINGS = {
    **dict.fromkeys(("-fpp", "-Mpreprocess"), "-cpp"),
    **dict.fromkeys(("-r8", "-Mr8"), "-fdefault-real-8"),
    **dict.fromkeys(("-i8", "-Mi8"), "-fdefault-integer-8"),
    **dict.fromkeys(("-free", "-Mfree"), "-ffree-form"),
    **dict.fromkeys(("-fixed", "-Mfixed"), "-ffixed-form"),
    **dict.fromkeys(("-Os", "-Oz"), "-O2"),
    **dict.fromkeys(("-finit-real=zero", "-finit-integer=0", "-finit-logical=false", "-zero"), ZEROES_LOCALS),
    "-Og": "-O1",
    "-module": "-module-dir",
    "-extend-source": "-ffixed-line-length=132",
}


def respelled(word: str, is_fortran: bool) -> str:
    """What another compiler means by it, in a form that LLVM's drivers take."""
    if word.startswith("-O") and word[2:].isdecimal() and int(word[2:]) > 3:
        return "-O3"
    if word.startswith("-flto=") and re.fullmatch(r"\d+|auto|jobserver", word[6:]):
        return "-flto"
    if is_fortran and word.startswith(("-ggdb", "-isystem")):
        return "-g" if word[1] == "g" else "-I" + word.removeprefix("-isystem")
    return (is_fortran and _FORTRAN_SPELLINGS.get(word)) or _SPELLINGS.get(word, word)
