"""What to do about each finding, for the layers and the file system that the job used."""

from __future__ import annotations

import posixpath
import shlex

from scalejudge.analyzer.darshan.findings import Stake
from scalejudge.analyzer.profiles.darshan.usage import Direction, Layer
from scalejudge.analyzer.support.units import MIB, size


def _is_hdf5(stake: Stake) -> bool:
    return bool(Layer(stake.usage.log, "H5F").has[stake.worst]) or stake.name.endswith((".h5", ".hdf5"))


def _is_shared(stake: Stake) -> bool:
    return bool(max(stake.usage.posix.sharers[stake.worst], stake.usage.mpi.sharers[stake.worst]) >= 1.5)


def _is_collective(stake: Stake) -> bool:
    return bool(stake.usage.collective()[stake.worst] >= 0.5)


def collective(stake: Stake, verb: str) -> str:
    in_hdf5 = "H5Pset_dxpl_mpio(dxpl, H5FD_MPIO_COLLECTIVE)"
    call = in_hdf5 if _is_hdf5(stake) else f"MPI_File_{verb}_at_all"
    return f"Let all ranks {verb} together, with {call} and the MPI-IO hint romio_cb_{verb}=enable."


def stripe(stake: Stake, count: int) -> str:
    folder = shlex.quote(posixpath.dirname(stake.name) if stake.name.startswith("/") else "DIRECTORY")
    return f"Stripe its folder before the file is made: lfs setstripe -c {count} {folder}"


def larger_requests(stake: Stake, way: Direction) -> str:
    if stake.usage.lengths[stake.worst] < MIB and not stake.usage.mpi.has[stake.worst]:
        return "The files themselves are small. Pack them into one, or keep them on the node's own storage."
    if _is_collective(stake):
        return (
            f"The calls are collective, yet reach the file system in small pieces. {way.verb.capitalize()} "
            f"more in each, in one contiguous range, and set the hints romio_cb_{way.verb}=enable, "
            f"romio_ds_{way.verb}=disable and cb_buffer_size=16777216."
        )
    metadata = " For HDF5's own metadata, add H5Pset_coll_metadata_write and H5Pset_all_coll_metadata_ops."
    if _is_shared(stake):
        return collective(stake, way.verb) + (metadata if _is_hdf5(stake) else "")
    action = (
        "Read blocks of 1 MiB or more, and take the pieces from"
        if way.verb == "read"
        else "Write 1 MiB or more at once, by collecting the pieces in"
    )
    return f"{action} a buffer in memory."


def alignment(stake: Stake, way: Direction, boundary: int) -> str:
    if _is_hdf5(stake):
        call = f"H5Pset_alignment(fapl, {boundary // 2}, {boundary})"
        return f"Create the file with {call}, and make chunks a multiple of {size(boundary)}."
    if stake.usage.mpi.has[stake.worst]:
        hints = f"striping_unit={boundary} and romio_cb_{way.verb}=enable"
        return (
            f"Use collective calls with the MPI-IO hints {hints}, so that requests are cut at the boundaries."
        )
    return f"Pad the header and each rank's block to a multiple of {size(boundary)}."


def order(stake: Stake, way: Direction) -> str:
    own = f"Sort the {way.verb}s by offset, and merge neighbours."
    if _is_shared(stake):
        return (
            f"{own} Or describe each rank's pieces with MPI_File_set_view, and call MPI_File_{way.verb}_all."
        )
    return f"{own} If the file fits in memory, read it whole." if way.verb == "read" else own


def metadata(stake: Stake, commonest: str) -> str:
    if commonest == "seeks":
        return "Use pread and pwrite in place of a seek before each request, and make the requests larger."
    if commonest == "stats":
        return "Call stat once for a file, on one rank, and keep or broadcast what it finds."
    if _is_hdf5(stake):
        return "Keep files open, and use H5Pset_all_coll_metadata_ops and H5Pset_coll_metadata_write."
    return (
        "Keep files open between uses, and put many small files into one. Let one rank read what all need,"
        " and keep scratch files on the node's own storage."
    )
