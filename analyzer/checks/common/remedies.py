"""What to try against a finding: the usual remedy for its kind, not a diagnosis of the code."""

from __future__ import annotations

from scalejudge.analyzer.data.region_report import RegionPrediction
from scalejudge.analyzer.growth import mpi_costs

_GATHER = (
    "One rank holds everyone's data. Reduce it on the way, write it with MPI-IO, or gather by node first."
)
_BY_OPERATION = {
    "allgather": "Each rank receives everyone's data. If it needs only neighbours', exchange with those.",
    "alltoall": "If most pairs exchange nothing, use a neighbourhood collective or a sparse exchange. "
    "Otherwise gather by node first, or exchange within rows and columns of a grid of ranks.",
    "gather": _GATHER,
    "comm_split": "If each rank can work out its group, use MPI_Comm_create_group or MPI_Cart_sub.",
    **dict.fromkeys(
        ("file_write_ordered", "file_read_ordered"),
        "Find each rank's offset with MPI_Exscan, and use the _at_all form.",
    ),
    "scatter": "One rank holds everyone's data. Let each rank read or generate its own part.",
}
_WITHIN_GROUPS = (
    "It already runs within groups of ranks. Use fewer ranks with more threads each, so that the groups are"
    " smaller, or overlap it with work."
)
POINT_TO_POINT = (
    "If this is a loop over ranks, replace it with a collective such as MPI_Reduce, MPI_Gather or MPI_Bcast, "
    "which takes log2(p) steps."
)
ITERATIONS = (
    "Find what makes it go on: a solver may need a better preconditioner or coarse grid, and a search or"
    " a migration may pass through ever more ranks."
)
BY_CAUSE = {
    "waiting": "The time is lost before this call. Compare the ranks' times in the work that precedes it; "
    "if those are even, look at system noise and binding, or overlap the call with other work.",
    "chain": "Let no rank wait for its predecessor: work first and combine with MPI_Scan or a reduction, "
    "post receives before large sends, or keep a pipeline full with more and smaller pieces.",
    "communication": "Send fewer, larger messages, overlap them with work, and check the ranks' placement.",
    "memory": "Block the loop so that its data stays in cache, or run fewer ranks on a node and compare.",
    "io": "Gather small requests into large ones, and use collective I/O.",
    "unknown": "Profile this region with hardware counters at the smallest and the largest run, and compare.",
}


def against_hazard(entry: RegionPrediction) -> str:
    if entry.region.kind != "mpi":
        if entry.repeated_as:
            return "A call costs no more on more ranks, so look at the loop that makes the calls."
        return (
            "Look for a loop over all ranks, or over data that grows with them; give each rank only its part."
        )
    operation = mpi_costs.operation(entry.region.name)
    cause = entry.causes[0] if entry.causes else None
    if cause and cause.kind == "iterations":
        return ITERATIONS
    if operation.startswith("alltoall") and cause and cause.kind == "all-to-all" and cause.expr != "p":
        return _WITHIN_GROUPS
    if known := _BY_OPERATION.get(operation) or _BY_OPERATION.get(operation[:-1]):  # the v and w forms
        return known
    if mpi_costs.latency(entry.region.name) == "1":
        return POINT_TO_POINT
    if entry.repeated_as:
        return "It is called more often on more ranks. Combine the calls into one."
    return "Its message grows with the number of ranks. Send only what the receivers need."
