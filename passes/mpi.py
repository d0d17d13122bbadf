"""The MPI calls that are leaf regions, and which arguments give their bytes.

instrument/runtime/mpi_calls.h measures the same calls by the same rules.
"""

from __future__ import annotations

import re
from typing import Literal, NamedTuple


class MpiCall(NamedTuple):
    """Positions of arguments. Bytes are elements x datatype, times the peers that `spread` names."""

    elements: int | None = None
    datatype: int | None = None
    communicator: int | None = None
    # "once"; "each" peer; each peer at the "root" only; "listed" in an array of counts; "listed at root";
    # "at most": a receive, whose message may be shorter; "started": those of persistent requests;
    # "element": one; "unknown": by neighbours or a list of datatypes, which are not followed
    spread: Literal[
        "once",
        "each",
        "root",
        "listed",
        "listed at root",
        "at most",
        "started",
        "element",
        "unknown",
    ] = "once"
    writes: tuple[int, ...] = ()  # buffers that it fills with other ranks' data
    root: int | None = None
    makes: int | None = None  # where it leaves a new communicator, window or file
    own: tuple[int, int] | None = None  # the elements and datatype of a rank that is not the root
    is_persistent: bool = False  # it moves these bytes whenever its request is started
    is_large: bool = False  # its counts have 64 bits


def _names(text: str, call: MpiCall) -> dict[str, MpiCall]:
    return dict.fromkeys(text.split(), call)


_COLLECTIVES = {
    "Barrier": MpiCall(communicator=0),
    "Bcast": MpiCall(1, 2, 4, writes=(0,), root=3),
    "Reduce": MpiCall(2, 3, 6, writes=(1,), root=5),
    **_names("Allreduce Scan Exscan", MpiCall(2, 3, 5, writes=(1,))),
    "Gather": MpiCall(4, 5, 7, "root", (3,), root=6, own=(1, 2)),
    "Scatter": MpiCall(1, 2, 7, "root", (3,), root=6, own=(4, 5)),
    **_names("Allgather Alltoall", MpiCall(4, 5, 6, "each", (3,))),
    "Reduce_scatter_block": MpiCall(2, 3, 5, "each", (1,)),
    "Gatherv": MpiCall(4, 6, 8, "listed at root", (3,), root=7, own=(1, 2)),
    "Scatterv": MpiCall(1, 3, 8, "listed at root", (4,), root=7, own=(5, 6)),
    "Allgatherv": MpiCall(4, 6, 7, "listed", (3,)),
    "Alltoallv": MpiCall(5, 7, 8, "listed", (4,)),
    "Reduce_scatter": MpiCall(2, 3, 5, "listed", (1,)),
    **_names("Neighbor_allgather Neighbor_alltoall", MpiCall(4, 5, 6, "unknown", (3,))),
    "Neighbor_allgatherv": MpiCall(None, 6, 7, "unknown", (3,)),
    "Neighbor_alltoallv": MpiCall(None, 7, 8, "unknown", (4,)),
    **_names("Alltoallw Neighbor_alltoallw", MpiCall(None, None, 8, "unknown", (4,))),
}
_POINT_TO_POINT = {
    **_names("Send Ssend Bsend Rsend Isend Issend Ibsend Irsend", MpiCall(1, 2, 5)),
    **_names("Send_init Ssend_init Bsend_init Rsend_init", MpiCall(1, 2, 5, is_persistent=True)),
    "Recv": MpiCall(1, 2, 5, "at most", (0,)),
    "Mrecv": MpiCall(1, 2, None, "at most", (0,)),
    "Irecv": MpiCall(1, 2, 5, writes=(0,)),
    "Imrecv": MpiCall(1, 2, writes=(0,)),
    "Recv_init": MpiCall(1, 2, 5, writes=(0,), is_persistent=True),
    "Sendrecv": MpiCall(1, 2, 10, writes=(5,)),
    "Sendrecv_replace": MpiCall(1, 2, 7, writes=(0,)),
    **_names("Start Startall", MpiCall(spread="started")),
    **_names("Wait Waitall Waitany Waitsome Probe Mprobe", MpiCall()),
    **_names("Test Testall Testany Testsome Iprobe Improbe", MpiCall()),
}
_NEW_COMMUNICATORS = {
    "Comm_dup": 1, "Comm_dup_with_info": 2, "Comm_idup": 1,
    "Comm_split": 3, "Comm_split_type": 4, "Comm_create": 2,
    "Comm_create_group": 3, "Cart_create": 5, "Cart_sub": 2, "Graph_create": 5, "Dist_graph_create": 8,
    "Dist_graph_create_adjacent": 9, "Intercomm_create": 5, "Intercomm_merge": 2,
}  # fmt: skip
# A window or a file stands for the communicator that it was made on.
_ONE_SIDED = {
    **_names("Put Rput Accumulate Raccumulate", MpiCall(1, 2)),
    **_names("Get Rget", MpiCall(1, 2, writes=(0,))),
    **_names("Get_accumulate Rget_accumulate", MpiCall(4, 5, writes=(3,))),
    "Fetch_and_op": MpiCall(None, 2, None, "element", (1,)),
    "Compare_and_swap": MpiCall(None, 3, None, "element", (2,)),
    "Win_create": MpiCall(communicator=4, makes=5),
    "Win_create_dynamic": MpiCall(communicator=1, makes=2),
    **_names("Win_allocate Win_allocate_shared", MpiCall(communicator=3, makes=5)),
    "Win_fence": MpiCall(communicator=1),
    **_names("Win_free Win_start Win_complete Win_post Win_wait Win_test Win_lock Win_unlock", MpiCall()),
    **_names("Win_lock_all Win_unlock_all Win_flush Win_flush_all", MpiCall()),
    **_names("Win_flush_local Win_flush_local_all", MpiCall()),
}


def _transfers(verb: str) -> dict[str, MpiCall]:
    def at(buffer: int) -> MpiCall:
        return MpiCall(buffer + 1, buffer + 2, 0, writes=(buffer,) if verb == "read" else ())

    buffers = {"": 1, "_all": 1, "_shared": 1, "_at": 2, "_at_all": 2}
    calls = {f"File_{i}{verb}{form}": at(buffer) for form, buffer in buffers.items() for i in ("", "i")}
    for form, buffer in (("_all", 1), ("_ordered", 1), ("_at_all", 2)):
        calls[f"File_{verb}{form}_begin"], calls[f"File_{verb}{form}_end"] = at(buffer), MpiCall()
    return {**calls, f"File_{verb}_ordered": at(1)}


_CALLS = {
    **_POINT_TO_POINT,
    **_COLLECTIVES,
    **{"I" + name.lower(): call for name, call in _COLLECTIVES.items()},
    **{name: MpiCall(communicator=0, makes=position) for name, position in _NEW_COMMUNICATORS.items()},
    **_ONE_SIDED,
    "File_open": MpiCall(communicator=0, makes=4),
    "File_close": MpiCall(),
    **_names("File_set_view File_sync File_set_size File_preallocate", MpiCall(communicator=0)),
    **_transfers("read"),
    **_transfers("write"),
}
_SINCE_MPI_4 = {
    **{f"{name}_init": call._replace(is_persistent=True) for name, call in _COLLECTIVES.items()},
    "Isendrecv": _CALLS["Sendrecv"],
    "Isendrecv_replace": _CALLS["Sendrecv_replace"],
    "Comm_idup_with_info": MpiCall(communicator=0, makes=2),
    "Psend_init": MpiCall(None, 3, 6, "unknown", is_persistent=True),
    "Precv_init": MpiCall(None, 3, 6, "unknown", (0,), is_persistent=True),
}
_HAS_LARGE_FORM = re.compile(r"(?!P(send|recv)|Fetch|Compare).*")
_LARGE = {
    f"{name}_c": call._replace(is_large=True)
    for name, call in (_CALLS | _SINCE_MPI_4).items()
    if (call.datatype is not None and _HAS_LARGE_FORM.match(name))
    or re.search(r"toallw|Win_(create$|allocate)", name)
}
# What every MPI has, in C and in Fortran.
WRAPPED = (
    *(f"MPI_{name}" for name in _CALLS),
    "MPI_Init",
    "MPI_Init_thread",
    "MPI_Request_free",
    "MPI_Finalize",
)
MPI_CALLS = {f"MPI_{name}": call for name, call in (_CALLS | _SINCE_MPI_4 | _LARGE).items()}
_BLOCKING_FORMS = {f"MPI_I{name.lower()}": f"MPI_{name}" for name in _COLLECTIVES}


def blocking_form(name: str) -> str:
    """`MPI_Allreduce` for `MPI_Iallreduce`; any other call's own name."""
    return _BLOCKING_FORMS.get(name, name)


def without_large_counts(name: str) -> str:
    """`MPI_Send` for `MPI_Send_c`."""
    return name.removesuffix("_c")


# A call's last arguments: request, flag, status; capitals are arrays of indices and statuses.
_OUTPUTS = {
    "Recv": "s",
    "Sendrecv": "s",
    "Sendrecv_replace": "s",
    "Probe": "s",
    "Iprobe": "fs",
    "Improbe": "frs",
    "Mprobe": "rs",
    "Mrecv": "rs",
    "Wait": "rs",
    "Waitall": "rS",
    "Waitany": "rfs",
    "Waitsome": "rfIS",
    "Win_test": "f",
    "Test": "rfs",
    "Testall": "rfS",
    "Testany": "rffs",
    "Testsome": "rfIS",
}
_GIVES_REQUEST = re.compile(r"I(?!nter)|R(put|get|accumulate)|File_i|Comm_idup|.*_init$")
_GIVES_STATUS = re.compile(r"File_(read|write)(?!.*_begin$)")


def last_outputs(name: str) -> str:
    bare = without_large_counts(name).removeprefix("MPI_")
    if listed := _OUTPUTS.get(bare):
        return listed
    if _GIVES_REQUEST.match(bare):
        return "r"
    return "s" if _GIVES_STATUS.match(bare) else ""


def c_name(symbol: str) -> str | None:
    """`MPI_Send` for Fortran's `mpi_send_`."""
    is_fortran = symbol.startswith("mpi_") and symbol.endswith("_")
    return "MPI_" + symbol[4:-1].capitalize() if is_fortran else None
