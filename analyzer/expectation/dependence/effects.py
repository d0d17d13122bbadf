"""What code without a summary does to memory, for the analyses that do not follow values."""

from __future__ import annotations

import re
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from scalejudge.analyzer.expectation.dependence.standard import STRINGS, TEXT_TO_NUMBER, standard
from scalejudge.passes import fortran, libraries
from scalejudge.passes.mpi import MPI_CALLS, c_name, last_outputs, without_large_counts
from scalejudge.passes.summary import Function

ALLOCATORS = re.compile(
    r"malloc|calloc|realloc|aligned_alloc|memalign|valloc|strdup|_Zn[wa]m.*|__cxa_allocate_exception"
)
HARMLESS = re.compile(
    r"_Zd[la]Pv.*|__cxa_(atexit|guard_abort|thread_atexit)|llvm\.(?!va_)|__kmpc_|pthread_(?!create|once)"
    rf"|scalejudge\.|{fortran.COMPARES_HANDLES.pattern}"
)
FORTRAN_HARMLESS = re.compile(
    r"io(Output(?!Derived)|Set|Enable|End|Begin(?!Internal))|Program(Start|End)|CharacterCompare|Flush"
    r"|(Allocatable|Pointer)(Deallocate|CheckLength)|Destroy|IsContiguous|PointerIsAssociated"
    r"|(LenTrim|Index|Scan|Verify)\d|Size"
)
# After one of these, a thread sees what others have written. Sleeping is no guarantee, but is used so.
SYNCHRONISES = re.compile(
    r"pthread_(\w*join\w*|(mutex|rwlock|spin)_(try|timed|rd|wr)*lock|cond_\w*wait|barrier_wait)|sem_\w*wait"
    r"|_ZNSt18condition_variable4wait.*|__kmpc_flush|omp_(set|test)_(nest_)?lock|(u|nano)?sleep|sched_yield"
)
# The functions and buffers that MPI keeps, to use them in later calls.
_MPI_KEEPS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("Op_create", "Win_create", "Get_address", "Address", "Comm_create_errhandler"), (0,)),
    **dict.fromkeys(
        ("Keyval_create", "Comm_create_keyval", "Type_create_keyval", "Win_create_keyval"), (0, 1)
    ),
    "Win_attach": (1,),
    "Grequest_start": (0, 1, 2),
}
# The outputs of MPI calls that move no data.
_MPI_QUERIES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("Init", "Finalize", "Abort", "Wtime", "Wtick", "Pcontrol", "Free_mem"), ()),
    **dict.fromkeys(("Comm_set_errhandler", "Comm_f2c", "Comm_c2f"), ()),
    **dict.fromkeys(("Comm_free", "Type_commit", "Type_free", "Op_free", "Request_free", "Group_free"), (0,)),
    **dict.fromkeys(("Initialized", "Finalized"), (0,)),
    **dict.fromkeys(("Comm_size", "Comm_rank", "Type_size", "Get_address", "Comm_group"), (1,)),
    **dict.fromkeys(("Dims_create", "Cart_rank", "Get_count", "Type_contiguous", "Op_create"), (2,)),
    **dict.fromkeys(("Init_thread", "Cart_coords", "Type_create_resized", "Group_incl", "Group_excl"), (3,)),
    **dict.fromkeys(("Type_vector", "Type_create_hvector", "Type_create_struct", "Type_indexed"), (4,)),
    "Type_create_subarray": (6,),
    "Cart_shift": (3, 4),
    "Cart_get": (2, 3, 4),
    "Get_processor_name": (0, 1),
}


class Source(Enum):
    """Where the numbers that a call writes or returns come from."""

    DATA = "data"
    INPUT = "input"
    RANKS = "the size of a communicator"
    RANK = "a rank"
    RECEIVED = "another rank"
    ARGUMENTS = "its arguments alone"


class Effect(NamedTuple):
    """Numbers are positions of arguments."""

    sets: tuple[int, ...] = ()  # one number or handle there
    fills: tuple[int, ...] = ()  # all from there to the end of the object
    changes: tuple[int, ...] = ()  # all that can be reached from there
    source: Source = Source.DATA
    allocates: int | None = None  # where the address goes; -1 for the result
    size: tuple[int, ...] = ()  # the factors of an allocation's size
    copies: tuple[int, int, int | None] | None = None  # to, from and the length
    calls: tuple[int, int, int] | None = None  # the function, its first argument, and the parameter for that
    callbacks: tuple[int, ...] = ()  # functions that it calls any number of times, on its other arguments
    keeps: tuple[int, ...] = ()  # functions that MPI's later calls may call, and buffers that they may write
    starts_thread: bool = False
    synchronises: bool = False
    is_container: bool = False  # a member of a map or a set
    is_opaque: bool = False  # it may also change any global


def is_modelled(function: Function) -> bool:
    described = standard(function)
    return function.role == "library" and bool(
        STRINGS.match(function.symbol) or (described and described.is_container)
    )


def effect_of_model(function: Function) -> Effect:
    described = standard(function)
    if described and described.is_container:
        reads = function.symbol.startswith("_ZNK") or described.name in ("find", "begin", "end")
        return Effect(fills=() if reads else (0,), is_container=True)
    return effect_of(function.symbol, len(function.parameters))


@lru_cache(maxsize=4096)
def effect_of(symbol: str, count: int) -> Effect:
    every = tuple(range(count))
    if symbol.startswith("MPI_") or c_name(symbol):
        return _mpi(symbol, count)._replace(keeps=_kept_by_mpi(c_name(symbol) or symbol))
    if SYNCHRONISES.fullmatch(symbol):
        return Effect(sets=every[1:2] if "join" in symbol else (), synchronises=True)
    if symbol.startswith(libraries.STANDARD_THREAD_START):
        return Effect(changes=every, starts_thread=True, is_opaque=True)
    if symbol.startswith(fortran.RUNTIME_PREFIX):
        return _fortran(symbol, count)
    if routine := libraries.memory_routine(symbol):
        return Effect(fills=(0,), source=Source.ARGUMENTS, copies=None if routine == "memset" else (0, 1, 2))
    if ALLOCATORS.fullmatch(symbol):
        sizes = {"calloc": (0, 1), "realloc": (1,), "aligned_alloc": (1,), "memalign": (1,), "strdup": ()}
        return Effect(allocates=-1, size=sizes.get(symbol, (0,)))
    if libraries.PARSER.fullmatch(symbol) or TEXT_TO_NUMBER.match(symbol):
        return Effect(sets=every[1:2], source=Source.INPUT)
    if libraries.reads_numbers(symbol):
        return Effect(sets=every[1:], source=Source.INPUT)
    if symbol.startswith(("strcmp", "strncmp", "strcasecmp", "strncasecmp", "getopt", "getenv")):
        return Effect(changes=every[3:], source=Source.INPUT)
    if symbol in libraries.WRITE_TEXT or symbol in libraries.CLOCKS:
        return Effect(sets=every[:1])
    if symbol in _NAMED:
        return _NAMED[symbol]
    if symbol.startswith(("__kmpc_for_static_init", "__kmpc_dispatch_next")):
        return Effect(sets=every[2:7], source=Source.ARGUMENTS)
    if symbol in libraries.READ_ONLY or HARMLESS.match(symbol) or libraries.OPENMP.fullmatch(symbol):
        return Effect()
    if libraries.blas_routine(symbol) or symbol in libraries.EXITS or symbol in libraries.FAILURES:
        return Effect()  # reals are never followed
    if STRINGS.match(symbol):
        return Effect(sets=every[: not symbol.startswith("_ZNK")], source=Source.INPUT)
    return Effect(changes=every, synchronises=True, is_opaque=not libraries.is_system(symbol))


_NAMED = {
    "posix_memalign": Effect(sets=(0,), allocates=0, size=(2,)),
    "qsort": Effect(fills=(0,), source=Source.ARGUMENTS, callbacks=(3,)),
    "bsearch": Effect(callbacks=(4,)),
    "fread": Effect(fills=(0,), source=Source.INPUT),
    "read": Effect(fills=(1,), source=Source.INPUT),
    "pthread_create": Effect(sets=(0,), calls=(2, 3, 0), starts_thread=True),
    **dict.fromkeys(("__kmpc_fork_call", "__kmpc_fork_teams"), Effect(calls=(2, 3, 2))),
    "__kmpc_fork_call_if": Effect(calls=(2, 4, 2)),
    "__kmpc_omp_task_alloc": Effect(calls=(5, 6, 0), is_opaque=True),
}


def _mpi(symbol: str, count: int) -> Effect:
    name = c_name(symbol) or symbol
    status = (count - 1,) if name != symbol and count else ()
    own = count - len(status)
    if described := MPI_CALLS.get(name):
        outputs = range(own - len(last_outputs(name)), own)
        handle = () if described.makes is None else (described.makes,)
        made = None if status else described.makes  # a handle may be a pointer in C
        return Effect((*outputs, *handle, *status), described.writes, source=Source.RECEIVED, allocates=made)
    if name == "MPI_Alloc_mem":
        return Effect(sets=(2, *status), allocates=2, size=(0,))
    if (queried := _MPI_QUERIES.get(name[4:])) is None:
        return Effect(fills=tuple(range(count)), source=Source.RECEIVED)
    if name[4:] in ("Comm_size", "Dims_create", "Cart_get"):
        return Effect((*queried, *status), source=Source.RANKS)
    is_rank = name[4:] in ("Comm_rank", "Cart_rank", "Cart_coords", "Cart_shift")
    source = Source.RANK if is_rank else Source.RECEIVED if name == "MPI_Get_count" else Source.ARGUMENTS
    return Effect((*queried, *status), source=source)


def _kept_by_mpi(name: str) -> tuple[int, ...]:
    if (described := MPI_CALLS.get(name)) and described.is_persistent:
        return described.writes
    return _MPI_KEEPS.get(without_large_counts(name).removeprefix("MPI_"), ())


def _fortran(symbol: str, count: int) -> Effect:
    name = symbol[len(fortran.RUNTIME_PREFIX) + 1 :]
    if FORTRAN_HARMLESS.match(name) or name == "ArgumentCount":
        return Effect(source=Source.INPUT if name.startswith(("Character", "Argument")) else Source.DATA)
    if re.fullmatch(r"ioInput(Integer|Real\d+|Logical|Ascii)", name):
        return Effect(sets=(1,), source=Source.INPUT)
    if name.startswith(("ioInput", "GetCommand", "GetEnv")):
        return Effect(changes=tuple(range(1, count)), source=Source.INPUT)
    if name.startswith("ioBeginInternal"):
        return Effect(sets=(0,) * name.endswith("Output"))
    if re.fullmatch(r"(Allocatable|Pointer)(Allocate|SetBounds)", name):
        return Effect(sets=(0,), source=Source.ARGUMENTS, allocates=0 if name.endswith("Allocate") else None)
    if name in ("MoveAlloc", "PointerAssociate"):
        return Effect(changes=(0, 1), source=Source.ARGUMENTS, copies=(0, 1, None))
    if fortran.array_routine(symbol):
        gives_array = not fortran.RETURNS_A_NUMBER.search(symbol) or "loc" in name
        return Effect(changes=(0,), allocates=0) if gives_array else Effect()
    return Effect(changes=tuple(range(count)))
