"""How the time of an MPI operation grows: calls x latency term + bytes.

Bytes are what the busiest rank moves, so a gather's already hold the factor p. The terms are those of
the tree and pairwise algorithms that MPI libraries choose at scale.
"""

from __future__ import annotations

from typing import Literal

from scalejudge.passes.mpi import MPI_CALLS, without_large_counts

Latency = Literal["1", "log2(p)", "p"]

_TREE = {
    "allgather", "allgatherv", "allreduce", "barrier", "bcast", "exscan", "gather", "reduce",
    "reduce_scatter", "reduce_scatter_block", "scan", "scatter",
    *(name[4:].lower() for name, call in MPI_CALLS.items() if call.makes is not None and not call.is_large),
    "win_fence", "win_free", "file_close", "file_set_view", "file_set_size", "file_sync", "file_preallocate",
    *(name[4:].lower() for name in MPI_CALLS if name.startswith("MPI_File") and "_all" in name),
}  # fmt: skip
_PAIRWISE = {"alltoall", "alltoallv", "alltoallw", "gatherv", "scatterv"}
_GATHERS_KEYS = "every rank receives and sorts the colours and keys of all"
_IN_TURN = "the ranks take their places in the file one after another"
# Open MPI and MPICH both need work in proportion to p for these, though no argument has that length.
LINEAR = {
    "comm_split": _GATHERS_KEYS,
    **{f"file_{verb}_ordered{form}": _IN_TURN for verb in ("read", "write") for form in ("", "_begin")},
}
_COMPLETION = {"wait", "waitall", "waitany", "waitsome", "test", "testall", "testany", "testsome"}


def operation(name: str) -> str:
    """`MPI_Allreduce`, `MPI_Iallreduce` and `MPI_Allreduce_init` are all `allreduce`."""
    bare = without_large_counts(name.lower()).removeprefix("mpi_")
    if bare.removesuffix("_init") in _TREE | _PAIRWISE:
        return bare.removesuffix("_init")
    return bare[1:] if bare.startswith("i") and bare[1:] in _TREE | _PAIRWISE else bare


def latency(name: str) -> Latency:
    """The messages that one call waits for, one after another."""
    bare = operation(name)
    return "p" if bare in _PAIRWISE or bare in LINEAR else "log2(p)" if bare in _TREE else "1"


def completes_requests(name: str) -> bool:
    """Such a call moves no bytes of its own: its time is that of the non-blocking calls before it."""
    return operation(name) in _COMPLETION


def starts_messages(name: str) -> bool:
    """Point-to-point ones, which a later call completes."""
    return is_point_to_point(name) and operation(name).startswith(("i", "start"))


def is_collective(name: str) -> bool:
    return latency(name) != "1"


def is_point_to_point(name: str) -> bool:
    bare = operation(name)
    return (
        bare in _COMPLETION
        or any(word in bare for word in ("send", "recv", "probe"))
        or bare.startswith("start")
    )


def is_named_after(function: str, call: str) -> bool:
    """As `hypre_MPI_Send` is after `MPI_Send`. Its caller is then the code to look at."""
    return call.lower() in function.lower()
