"""The MPI calls that are leaf regions, and which arguments give their bytes.

instrument/runtime/mpi_calls.c measures the same calls by the same rules.
"""

from __future__ import annotations

from typing import Literal, NamedTuple


class MpiCall(NamedTuple):
    """Positions of arguments. Bytes are elements x datatype, times the peers that `spread` names."""

    elements: int | None = None
    datatype: int | None = None
    communicator: int | None = None
    # "once"; "each" peer; each peer at the "root" only; "listed" in an array of counts;
    # "listed at root"; "at most": a receive, whose message may be shorter
    spread: Literal["once", "each", "root", "listed", "listed at root", "at most"] = "once"
    writes: tuple[int, ...] = ()  # buffers that it fills with other ranks' data
    root: int | None = None


_SEND = MpiCall(1, 2, 5)
_COLLECTIVES = {
    "Barrier": MpiCall(communicator=0),
    "Bcast": MpiCall(1, 2, 4, writes=(0,), root=3),
    "Reduce": MpiCall(2, 3, 6, writes=(1,), root=5),
    "Allreduce": MpiCall(2, 3, 5, writes=(1,)),
    "Scan": MpiCall(2, 3, 5, writes=(1,)),
    "Exscan": MpiCall(2, 3, 5, writes=(1,)),
    "Gather": MpiCall(4, 5, 7, "root", (3,), root=6),
    "Scatter": MpiCall(1, 2, 7, "root", (3,), root=6),
    "Allgather": MpiCall(4, 5, 6, "each", (3,)),
    "Alltoall": MpiCall(4, 5, 6, "each", (3,)),
    "Reduce_scatter_block": MpiCall(2, 3, 5, "each", (1,)),
    "Gatherv": MpiCall(4, 6, 8, "listed at root", (3,), root=7),
    "Scatterv": MpiCall(1, 3, 8, "listed at root", (4,), root=7),
    "Allgatherv": MpiCall(4, 6, 7, "listed", (3,)),
    "Alltoallv": MpiCall(5, 7, 8, "listed", (4,)),
    "Reduce_scatter": MpiCall(2, 3, 5, "listed", (1,)),
}
_CALLS = {
    **dict.fromkeys(("Send", "Ssend", "Bsend", "Rsend", "Isend", "Issend", "Ibsend", "Irsend"), _SEND),
    "Recv": MpiCall(1, 2, 5, "at most", (0,)),
    "Irecv": MpiCall(1, 2, 5, writes=(0,)),
    "Sendrecv": MpiCall(1, 2, 10, writes=(5,)),
    "Sendrecv_replace": MpiCall(1, 2, 7, writes=(0,)),
    **_COLLECTIVES,
    **{"I" + name.lower(): call for name, call in _COLLECTIVES.items()},
    **dict.fromkeys(("Wait", "Waitall", "Waitany", "Waitsome", "Probe", "Start", "Startall"), MpiCall()),
    **dict.fromkeys(("Test", "Testall", "Testany", "Testsome", "Iprobe"), MpiCall()),
    **dict.fromkeys(("Comm_dup", "Comm_split", "Comm_create", "Cart_create"), MpiCall(communicator=0)),
}
MPI_CALLS = {f"MPI_{name}": call for name, call in _CALLS.items()}
