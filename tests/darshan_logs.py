"""Writes Darshan logs of made-up jobs, counting their requests by the rules of Darshan's runtime."""

import struct
import zlib
from collections import Counter, defaultdict

import numpy as np

KIB, MIB = 1 << 10, 1 << 20
BINS = dict(
    zip(
        ["0_100", "100_1K", "1K_10K", "10K_100K", "100K_1M", "1M_4M", "4M_10M", "10M_100M", "100M_1G"],
        [100, KIB, 10 * KIB, 100 * KIB, MIB, 4 * MIB, 10 * MIB, 100 * MIB, 1024 * MIB],
        strict=True,
    )
)
DONE = {"READ": "READ", "WRITE": "WRITTEN"}


def blocks(count, size, start=0, step=None):
    return [(start + at * (step or size), size) for at in range(count)]


class Job:
    """A request takes 0.2 ms and moves 500 MB a second; an open takes 1 ms."""

    def __init__(self, ranks, command="./app", run_time=100.0):
        self.ranks, self.command, self.run_time = ranks, command, run_time
        self.rows = defaultdict(lambda: defaultdict(Counter))  # by module and file, then by rank
        self.layouts, self.partial = {}, ()

    def open(self, name, rank, times=1, module="POSIX"):
        row = self.rows[module, name][rank]
        row["COLL_OPENS" if module == "MPI-IO" else "OPENS"] += times
        row["F_META_TIME"] += 1e-3 * times
        return row

    def move(self, way, name, rank, requests, module="POSIX", calls="", slowness=1):
        row, last = self.open(name, rank, module=module), 0
        for offset, size in requests:
            row[f"{calls}{way}S"] += 1
            row[f"BYTES_{DONE[way]}"] += size
            row[f"F_{way}_TIME"] += (2e-4 + size / 5e8) * slowness
            row[
                f"SIZE_{way}_{'AGG_' * bool(calls)}{next(b for b, edge in BINS.items() if size <= edge)}"
            ] += 1
            row[size] += 1
            row[f"MAX_BYTE_{DONE[way]}"] = max(row[f"MAX_BYTE_{DONE[way]}"], offset + size - 1)
            row[f"SEQ_{way}S"] += offset > last
            row[f"CONSEC_{way}S"] += offset == last + 1
            row["FILE_NOT_ALIGNED"] += offset % MIB != 0
            last = offset + size - 1
        return self

    def each(self, way, name, requests_of, **options):
        for rank in range(self.ranks):
            self.move(way, name.format(rank=rank), rank, requests_of(rank), **options)
        return self

    def through_mpi(self, way, name, requests_of, aggregators=0):
        """Collective if there are aggregators, which then make requests of 4 MiB."""
        self.each(way, name, requests_of, module="MPI-IO", calls="COLL_" if aggregators else "INDEP_")
        if not aggregators:
            return self.each(way, name, requests_of)
        count = sum(size for rank in range(self.ranks) for _, size in requests_of(rank)) // (
            4 * MIB * aggregators
        )
        return self.each(
            way, name, lambda rank: blocks(count * (rank < aggregators), 4 * MIB, rank * count * 4 * MIB)
        )

    def _records(self, by_rank):
        if len(by_rank) < self.ranks or self.ranks == 1:
            return by_rank.items()
        total = Counter()
        for row in by_rank.values():
            for key, value in row.items():
                total[key] = max(total[key], value) if str(key).startswith("MAX") else total[key] + value
        seconds = {
            r: row["F_READ_TIME"] + row["F_WRITE_TIME"] + row["F_META_TIME"] for r, row in by_rank.items()
        }
        for which, rank in (
            ("FASTEST", min(seconds, key=seconds.get)),
            ("SLOWEST", max(seconds, key=seconds.get)),
        ):
            total[f"{which}_RANK"], total[f"F_{which}_RANK_TIME"] = rank, seconds[rank]
            total[f"{which}_RANK_BYTES"] = by_rank[rank]["BYTES_READ"] + by_rank[rank]["BYTES_WRITTEN"]
        return [(-1, total)]

    def _section(self, module):
        records = [
            (name, *each)
            for (m, name), rows in self.rows.items()
            if m == module
            for each in self._records(rows)
        ]
        counters = sorted({key for *_, row in records for key in row if isinstance(key, str)})
        for name, rank, row in records:
            common = sorted(((n, size) for size, n in row.items() if isinstance(size, int)), reverse=True)
            values = {key: row[key] for key in counters} | {"FILE_ALIGNMENT": MIB}
            for place, (count, size) in enumerate([*common, *[(0, 0)] * 4][:4], 1):
                values |= {f"ACCESS{place}_ACCESS": size, f"ACCESS{place}_COUNT": count}
            for key, value in (values | {"F_VARIANCE_RANK_BYTES": 0.0}).items():
                yield _line(module, rank, name, f"{module.replace('-', '')}_{key}", value)

    def _lustre(self):
        for name, targets in self.layouts.items():
            values = {"OSTS": 8, "STRIPE_SIZE": MIB, "STRIPE_WIDTH": len(targets)}
            for key, value in (values | {f"OST_ID_{at}": t for at, t in enumerate(targets)}).items():
                yield _line("LUSTRE", -1, name, f"LUSTRE_{key}", value)

    def text(self):
        sections = {module: list(self._section(module)) for module in ("POSIX", "MPI-IO")}
        sections |= {"LUSTRE": list(self._lustre()), "STDIO": list(self._section("STDIO"))}
        sections = {module: lines for module, lines in sections.items() if lines}
        lines = [
            "# darshan log version: 3.41",
            f"# exe: {self.command}",
            "# jobid: 7",
            f"# nprocs: {self.ranks}",
        ]
        lines += [
            f"# run time: {self.run_time:.4f}",
            "",
            "# log file regions",
            "# record table: 9 bytes (compressed)",
        ]
        lines += [f"# {module} module: 99 bytes (compressed), ver=4" for module in sections]
        lines += ["", "# mounted file systems (mount point and fs type)"]
        for module, records in sections.items():
            warning = [f"# *WARNING*: The {module} module contains incomplete data!"] * (
                module in self.partial
            )
            lines += ["", f"# {module} module data", *warning, *records]
        return "\n".join(lines) + "\n"

    def save(self, path):
        path.write_text(self.text())
        return path


def _line(module, rank, name, counter, value):
    number = f"{value:.6f}" if "_F_" in counter else int(value)
    return f"{module}\t{rank}\t{zlib.crc32(name.encode())}\t{counter}\t{number}\t{name}\t/scratch\tlustre"


def write_trace(path, ranks, offsets, size, version=1):
    """A binary log with only a DXT trace: every rank writes at these offsets of a file of its own."""
    requests = np.zeros(len(offsets), "i8,i8,f8,f8")
    requests["f0"], requests["f1"], requests["f3"] = offsets, size, 1e-3
    job = zlib.compress(struct.pack("<7q1024s", 0, 0, 0, 10**4, 0, ranks, 7, b"") + b"./traced\0")
    names = zlib.compress(
        b"".join(struct.pack("<Q", rank + 1) + b"/out.%d\0" % rank for rank in range(ranks))
    )
    body = zlib.compress(requests.tobytes(), 1)
    trace = b"".join(
        zlib.compress(struct.pack("<Qqq64sqq", rank + 1, rank, 0, b"node", len(offsets), 0)) + body
        for rank in range(ranks)
    )
    places, versions, start = [0] * 130, [0] * 64, 1328 + len(job)
    places[:2], places[22:24], versions[10] = (start, len(names)), (start + len(names), len(trace)), version
    path.write_bytes(
        struct.pack("<8sqB7xQ130Q64I", b"3.41", 6567223, 0, 0, *places, *versions) + job + names + trace
    )
    return path
