"""What is known about functions whose code is not compiled by the wrapper."""

from __future__ import annotations

import re
from functools import cache

from scalejudge.passes import fortran
from scalejudge.passes.mpi import c_name
from scalejudge.passes.text import IrFunction

_BLAS = re.compile(r"(cblas_)?i?[sdcz]{1,2}(axpy|copy|dot[uc]?|nrm2|scal|swap|asum|amax|rot|gemv|ger|symv"
                   r"|trsv|trmv|gemm|symm|syrk|syr2k|trsm|trmm)(_|_sub)?")  # fmt: skip
_MEMORY_CALL = re.compile(r"(?:llvm\.|__)?(memcpy|memmove|memset)(?:\..*|_chk)?")
_STANDARD_CXX = re.compile(r"_Z(?:Z?N?[KVRO]*(?:S[tabsiod]|9__gnu_cxx|10__cxxabiv1)|n[wa]|d[la])")
# Below this, a copy of fixed size is an assignment, not a cost worth a region.
SMALL_COPY_BYTES = 4096


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_MATH = """
acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 expm1 fabs fdim
floor fma fmax fmin fmod hypot ldexp lgamma llrint llround log log10 log1p log2 lrint lround
nearbyint pow remainder rint round sin sinh sqrt tan tanh tgamma trunc
"""
MATH = frozenset(name + suffix for name in _MATH.split() for suffix in ("", "f", "l"))
CLOCKS = _names("""
MPI_Wtime clock clock_gettime getrusage gettimeofday omp_get_wtime time times
_ZNSt6chrono3_V212steady_clock3nowEv _ZNSt6chrono3_V212system_clock3nowEv
""")
# These change nothing that the program can read back through their arguments.
READ_ONLY = MATH | _names("""
abs labs llabs atof atoi atol atoll close ctime dprintf drand48 fclose feof ferror fflush fgetc fileno fopen
fprintf fputc fputs free fseek ftell fwrite getc getchar getenv getpid isalnum isalpha isdigit isspace
localtime lrand48 lseek memchr memcmp open perror printf putc putchar puts rand random remove rewind
sched_yield setbuf setvbuf sleep srand srand48 srandom strcasecmp strchr strcmp strcspn strerror strlen
strncasecmp strncmp strnlen strrchr strspn strstr sysconf tolower toupper unlink usleep vfprintf vprintf
write __ctype_b_loc __errno_location __fprintf_chk __printf_chk
""")
# These write text, and nothing else, through their first argument.
WRITE_TEXT = _names("""
fgets gethostname snprintf sprintf strcat strcpy strftime strncat strncpy strtok vsnprintf vsprintf
__snprintf_chk __sprintf_chk
""")
_OTHER_LIBC = _names("""
aligned_alloc atexit bsearch calloc fread fscanf getline getopt getopt_long malloc memalign nanosleep
posix_memalign qsort rand_r read realloc scanf sscanf stat strdup strtod strtof strtol strtoll strtoul
strtoull frexp frexpf frexpl modf modff modfl sincos sincosf sincosl remquo
""")
PARSER = re.compile(r"(__isoc23_)?(ato(i|l|ll|f)|strto(l|ll|ul|ull|d|f|ld|imax))")
SCANNER = re.compile(r"(__isoc\d\d_)?([sf]?)scanf")
EXTRACTOR = re.compile(r"_ZN(Si|St3__113basic_istream.*E)rsER([ilxjmysdf])")
# A program's own functions may start with omp_ too.
OPENMP = re.compile(
    r"omp_((get|set)_(num_\w+|max_\w+|thread_\w+|dynamic|nested|schedule|level|active_level|wtime|wtick|team_\w+"
    r"|ancestor_thread_num|default_\w+|proc_bind|place_\w+|initial_device|device_num|cancellation)"
    r"|in_(parallel|final)_?|(init|destroy|set|unset|test)_(nest_)?lock\w*|is_initial_device)_?"
)
_RUNTIME_PREFIXES = (
    "llvm.", "MPI_", "PMPI_", "pmpi_", "smpi_", "__kmpc_", "__cxa_", "__isoc", "__atomic_",
    "pthread_", "__dynamic_cast", "__muldc3", "__divdc3", "__mulsc3", "__divsc3", fortran.RUNTIME_PREFIX,
)  # fmt: skip

FAILURES = frozenset({"abort", "MPI_Abort", "llvm.trap", "__assert_fail", "scalejudge.failure"})
EXITS = frozenset({"exit", "_exit", "_Exit", "quick_exit"})


STANDARD_THREAD_START = "_ZNSt6thread15_M_start_threadESt10unique_ptr"
STANDARD_THREAD_BODY = re.compile(r"_ZNSt6thread11_State_implI.*E6_M_runEv")
# SimGrid's header puts `smpi_` before these.
_SIMULATED = _names(
    "clock_gettime exit getopt getopt_long getopt_long_only getpid gettimeofday nanosleep sleep usleep"
)


@cache
def plain_name(symbol: str) -> str:
    """The C name of a Fortran routine, or of a function that SimGrid stands in for."""
    if symbol.startswith("smpi_") and symbol[5:] in _SIMULATED:
        return symbol[5:]
    if OPENMP.fullmatch(symbol):
        return symbol.removesuffix("_")
    return fortran.STOPS.get(symbol) or c_name(symbol) or symbol


def starts_thread(function: IrFunction) -> bool:
    """Whether it hands the current call path to a new thread, or takes that over."""
    starts = any((call.callee or "").startswith(STANDARD_THREAD_START) for call in function.calls)
    return starts or STANDARD_THREAD_BODY.fullmatch(function.name) is not None


def reads_numbers(symbol: str) -> bool:
    return any(pattern.fullmatch(symbol) for pattern in (PARSER, SCANNER, EXTRACTOR))


def blas_routine(symbol: str) -> tuple[str, bool] | None:
    """The routine without its precision, and whether this is the C interface."""
    found = _BLAS.fullmatch(symbol)
    return (found[2], bool(found[1])) if found else None


@cache
def memory_routine(symbol: str) -> str | None:
    found = _MEMORY_CALL.fullmatch(symbol)
    return found[1] if found else None


@cache
def costed_name(symbol: str, constant_bytes: int | None) -> str | None:
    """The name of the `library` region that a call opens, if any."""
    if routine := memory_routine(symbol):
        return routine if constant_bytes is None or constant_bytes >= SMALL_COPY_BYTES else None
    return symbol if symbol == "qsort" or blas_routine(symbol) else fortran.array_routine(symbol)


def is_standard_cxx(symbol: str) -> bool:
    return _STANDARD_CXX.match(symbol) is not None


@cache
def is_system(symbol: str) -> bool:
    """Part of the C, C++, MPI or OpenMP libraries, so it holds no region and sees no global by name."""
    symbol = plain_name(symbol)
    return (
        symbol in READ_ONLY
        or symbol in WRITE_TEXT
        or symbol in _OTHER_LIBC
        or symbol in CLOCKS
        or symbol in FAILURES
        or symbol in EXITS
        or symbol.startswith(_RUNTIME_PREFIXES)
        or OPENMP.fullmatch(symbol) is not None
        or fortran.COMPARES_HANDLES.fullmatch(symbol) is not None
        or is_standard_cxx(symbol)
        or costed_name(symbol, None) is not None
    )
