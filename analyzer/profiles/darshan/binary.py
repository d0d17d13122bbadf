"""Reads a binary log through PyDarshan's C library.

That library reports damage by printing, or by crashing, and its Python layer takes an error for the end of
the data. So it is called directly, in a process of its own, and whatever it prints refuses the log.
"""

from __future__ import annotations

import faulthandler
import multiprocessing
import os
import signal
import struct
import tempfile
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from scalejudge.analyzer.profiles.darshan.log import (
    COUNTED,
    TRACED,
    Array,
    Log,
    LustreExtent,
    Records,
    counter_name,
)
from scalejudge.analyzer.profiles.darshan.recognition import byte_order
from scalejudge.analyzer.profiles.darshan.traces import CHUNK, Traces
from scalejudge.analyzer.support import extras
from scalejudge.analyzer.support.errors import InputError

HEADER_BYTES = 1328
_SECONDS, _SECONDS_PER_MIB = 60, 30
_PRINTED = 2  # standard error, which in the child is a file
_STRUCTURES = {
    "POSIX": "darshan_posix_file",
    "MPI-IO": "darshan_mpiio_file",
    "STDIO": "darshan_stdio_file",
    "H5F": "darshan_hdf5_file",
    "H5D": "darshan_hdf5_dataset",
}


def read_binary(path: Path, header: bytes, shown: str) -> Log:
    size = path.stat().st_size
    _check_header(header, size, shown)
    extras.require("io", f"{shown}: a binary Darshan log")
    from darshan.backend import cffi_backend

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryFile() as printed, receiver:
        child = context.Process(target=_extract, args=(cffi_backend, path, sender, printed.fileno()))
        child.start()
        sender.close()
        try:
            is_done = receiver.poll(_SECONDS + _SECONDS_PER_MIB * size / 2**20)
            result = receiver.recv() if is_done else "reading it does not end"
        except EOFError:
            result = "the Darshan library crashed on it"
        finally:
            child.kill()
            child.join()
        printed.seek(0)
        said = printed.read(4096).decode(errors="replace").splitlines()
    complaint = next((line for line in said if not line.lower().startswith(("warning", "# warning"))), "")
    if complaint or not isinstance(result, Log):
        cause = complaint.removeprefix("Error: ").rstrip(".") or result
        raise InputError(f"{shown}: the log is damaged, or newer than PyDarshan ({cause})")
    result.path = shown
    return result


def _check_header(header: bytes, size: int, shown: str) -> None:
    """It maps every region of the file, and so tells how long the file must be."""
    version = header[:8].partition(b"\0")[0].decode(errors="replace")
    if not version.startswith("3."):
        raise InputError(f"{shown}: is of Darshan's format {version!r}, and only 3.x is read")
    start, regions = (32, 65) if version >= "3.41" else (24, 17)
    needed = start + 16 * regions
    if len(header) >= needed:
        places = struct.unpack_from(f"{byte_order(header)}{2 * regions}Q", header, start)
        needed = max(
            needed, places[0], *(at + n for at, n in zip(places[::2], places[1::2], strict=True) if n)
        )
    if size < needed:
        raise InputError(f"{shown}: the log is cut off or damaged: it has {size} bytes, and needs {needed}")


def _extract(backend: Any, path: Path, sender: Connection, printed: int) -> None:
    faulthandler.disable()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.dup2(printed, 1)
    os.dup2(printed, _PRINTED)
    try:
        sender.send(_BinaryLogReader(backend, path).read())
    except Exception as error:  # any value in a damaged log can be wrong
        sender.send(str(error) or type(error).__name__)


class _BinaryLogReader:
    def __init__(self, backend: Any, path: Path) -> None:
        self._backend, self._ffi, self._library = backend, backend.ffi, backend.libdutil
        self._handle = self._library.darshan_log_open(os.fsencode(path))
        if not self._handle:
            raise ValueError("its header cannot be read")
        self._log, self._names = self._job(), self._name_records()

    def _text(self, characters: Any) -> str:
        return str(self._ffi.string(characters).decode(errors="replace"))

    def _job(self) -> Log:
        ffi, library = self._ffi, self._library
        job, command, seconds = ffi.new("struct darshan_job *"), ffi.new("char[]", 8192), ffi.new("double *")
        if library.darshan_log_get_job(self._handle, job) < 0:
            raise ValueError("its job record cannot be read")
        library.darshan_log_get_exe(self._handle, command)
        library.darshan_log_get_job_runtime(self._handle, job[0], seconds)
        return Log("", job.nprocs, seconds[0], self._text(command).strip(), str(job.jobid))

    def _name_records(self) -> dict[int, str]:
        records, count = self._ffi.new("struct darshan_name_record **"), self._ffi.new("int *")
        self._library.darshan_log_get_name_records(self._handle, records, count)
        return {records[0][at].id: self._text(records[0][at].name) for at in range(count[0])}

    def read(self) -> Log:
        log = self._log
        for module, about in self._backend.log_get_modules({"handle": self._handle, "modules": None}).items():
            if about["partial_flag"]:
                log.partial.append(module)
            try:
                if about["len"]:
                    self._module(module, about["idx"])
            except ValueError:
                # A newer Darshan's traces or layouts are no reason to do without its counters.
                if module in COUNTED or b"module version number" not in os.pread(_PRINTED, 4096, 0):
                    raise
                os.ftruncate(_PRINTED, os.lseek(_PRINTED, 0, os.SEEK_SET))
                log.unread.append(module)
                log.warnings.append(f"its {module} data are newer than PyDarshan, and are not read")
        return log

    def _module(self, module: str, index: int) -> None:
        if module in COUNTED:
            self._log.modules[module] = self._counted(module, index)
        elif module in TRACED:
            self._log.modules[module] = self._traced(index)
        elif module == "LUSTRE":
            self._layouts(index)
        else:
            self._log.unread.append(module)

    def _records(self, index: int, structure: str) -> Iterator[tuple[int, Any]]:
        """Each with its file. One is in memory at a time."""
        pointer = self._ffi.typeof(f"struct {structure} *")
        while True:
            holder = self._ffi.new("void **")
            status = self._library.darshan_log_get_record(self._handle, index, holder)
            if status < 0:
                raise ValueError("a record cannot be read")
            if status == 0:
                return
            record = self._ffi.cast(pointer, holder[0])
            identity = record.base_rec.id
            yield self._log.file(str(identity), self._names.get(identity) or f"record {identity}"), record
            self._library.darshan_free(holder[0])

    def _counted(self, module: str, index: int) -> Records:
        files, ranks, whole, real = [], [], bytearray(), bytearray()
        for file, record in self._records(index, _STRUCTURES[module]):
            files.append(file)
            ranks.append(record.base_rec.rank)
            whole += self._ffi.buffer(record.counters)
            real += self._ffi.buffer(record.fcounters)
        counters: dict[str, Array] = {}
        for names, values in (
            (self._backend.counter_names(module), np.frombuffer(whole, np.int64)),
            (self._backend.fcounter_names(module), np.frombuffer(real, np.float64)),
        ):
            columns = values.reshape(len(files), len(names)).T
            counters |= {counter_name(name): c.astype(float) for name, c in zip(names, columns, strict=True)}
        return Records(np.array(files, np.int64), np.array(ranks, np.int64), counters)

    def _traced(self, index: int) -> Records:
        ffi, traces = self._ffi, Traces()
        fields = {"names": ["offset", "size", "start", "end"], "formats": ["i8", "i8", "f8", "f8"]}
        segment = np.dtype({**fields, "itemsize": ffi.sizeof("struct segment_info")})  # type: ignore[call-overload]
        for file, record in self._records(index, "dxt_file_record"):
            count = record.write_count + record.read_count
            requests = np.frombuffer(
                ffi.buffer(ffi.cast("char *", record + 1), count * segment.itemsize), segment
            )
            for kind, own in (
                ("WRITE", requests[: record.write_count]),
                ("READ", requests[record.write_count :]),
            ):
                for part in (own[start : start + CHUNK] for start in range(0, len(own), CHUNK)):
                    offsets, sizes = part["offset"].astype(float), part["size"].astype(float)
                    traces.add(file, record.base_rec.rank, kind, offsets, sizes, part["end"] - part["start"])
        return traces.records()

    def _layouts(self, index: int) -> None:
        names = self._backend.counter_names("LUSTRE_COMP")
        for file, record in self._records(index, "darshan_lustre_record"):
            targets, extents = (
                self._ffi.unpack(record.ost_ids, record.num_stripes) if record.num_stripes else [],
                [],
            )
            for at in range(record.num_comps):
                part = dict(zip(map(counter_name, names), record.comps[at].counters, strict=True))
                count = max(part["COMP_STRIPE_COUNT"], 0)
                own, targets = tuple(targets[:count]), targets[count:]
                extents.append(
                    LustreExtent(part["COMP_EXT_START"], part["COMP_EXT_END"], part["COMP_STRIPE_SIZE"], own)
                )
            self._log.layouts[file] = tuple(extents)
