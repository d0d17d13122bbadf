"""Small inputs, made from formulas, with the names and the known results of the reference data."""

import json
import random
from itertools import product

import numpy as np
from cube_files import write_cube
from darshan_logs import KIB, MIB, Job, blocks

RANKS = (4, 8, 16, 32, 64, 128, 256)


def _text(points, values, parameters="p"):
    """Extra-P's text format. `values` gives a point's repetitions."""
    points = [point if isinstance(point, tuple) else (point,) for point in points]
    lines = [f"PARAMETER {name}" for name in parameters]
    lines += ["POINTS " + " ".join(f"({' '.join(map(str, point))})" for point in points)]
    lines += ["REGION main", "METRIC time"]
    return "\n".join(lines + [f"DATA {' '.join(map(str, values(*point)))}" for point in points]) + "\n"


def measurement_files(folder):
    def with_outlier(p):
        return [(3 + 2 * p) * factor for factor in (1.01, 0.99, 1, 1.005, 30 if p == 64 else 0.995)]

    late = [{"p": p} for p in RANKS[:5]] + [{"p": p, "n": 20} for p in RANKS[:5]]
    texts = {
        "strong.txt": _text(RANKS, lambda p: [2 + 1000 / p]),
        "upturn.txt": _text(RANKS, lambda p: [1000 / p + p / 2]),
        "hidden-term.txt": _text(RANKS, lambda p: [10 * p + p**2 / 100]),
        "fourth-power.txt": _text(RANKS, lambda p: [p**4]),
        "mixed-terms.txt": _text(
            product(RANKS[:5], range(10, 60, 10)), lambda p, n: [n**3 + 50 * n * p], "pn"
        ),
        "outlier.txt": _text(RANKS[:5], with_outlier),
        "nan.txt": _text(RANKS[:5], lambda p: [3 + 2 * p, "nan" if p == 16 else 3 + 2 * p]),
        "as-typed.txt": "\ufeff" + _text(RANKS, lambda p: [3 + 2 * p]).lower().replace("\n", "  # note\r\n"),
        "spreadsheet.csv": "A study\r\n\r\nRegion;p;Time\r\n"
        + "".join(f"main;{p};{3 + 2 * p},5\r\n" for p in RANKS),
        "coupled.txt": _text([(p, 100 * p) for p in RANKS], lambda p, n: [5 + 3 * p], "pn"),
        "exponential.txt": _text(range(4, 28, 4), lambda p: [2**p]),
        "three-points.txt": _text(RANKS[:3], lambda p: [(3 + 2 * p) * (0.98 if p == 8 else 1.02)]),
        "late-parameter.jsonl": "".join(
            json.dumps({"params": point, "callpath": "main", "metric": "time", "value": 1}) + "\n"
            for point in late
        ),
    }
    folder.mkdir(parents=True)
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())


def single_profiles(folder):
    """One run, whose time is stored inclusively, beside tables of what each rank did."""
    paths, metrics = ("main", "main/solve", "main/MPI_Send"), ("time", "visits", "bytes_sent", "PAPI_TOT_INS")
    exclusive = np.random.default_rng(0).integers(1, 1000, (len(paths), len(metrics), 64))
    inclusive = np.array([exclusive.sum(axis=0), *exclusive[1:]])
    regions = {
        path: dict(zip(metrics, exclusive[row], strict=True)) | {"time": inclusive[row, 0]}
        for row, path in enumerate(paths)
    }
    write_cube(folder / "blast.p64.r1", 64, regions, inclusive=["time"])
    for name, table in (("excl.csv", exclusive), ("incl.csv", inclusive)):
        rows = [(row, rank, *table[row, :, rank]) for row, rank in product(range(len(paths)), range(64))]
        lines = (", ".join(map(str, row)) for row in [("Cnode ID", "Thread ID", *metrics), *rows])
        (folder / "blast.p64.r1" / name).write_text("\n".join(lines))


def block_counts(folder):
    """On a host with two cores: beyond that, ranks take turns, and some take far longer than others."""
    for p, n in product((1, 2, 4, 8, 16), (100, 200, 400, 800)):
        turns = np.linspace(1, max(p / 2, 1), p)
        work = {"linear": 50 * n * p, "quadratic": 30 * n**2, "per_rank": 20 * n * p}
        regions = {path: {"time": 1e-5, "visits": 1, "blocks": 10} for path in ("main", "main/step")}
        for name, count in work.items():
            regions[f"main/step/{name}"] = {"time": 1e-8 * count * turns, "visits": 10, "blocks": count}
        regions["main/step/MPI_Allreduce"] = {"time": 1e-4 * turns[::-1] ** 2, "visits": 10}
        write_cube(folder / f"demo.p{p}.n{n}.r1", p, regions)


def longer_time_loop(folder):
    """As in LULESH, a larger mesh takes more steps, and ranks reach each step's reduction further apart."""
    noise = np.random.default_rng(0)
    for edge, size in product(range(3, 8), (25, 30, 35, 40)):
        p, steps = edge**3, 10 * edge * size
        regions = {"main": {"time": 1e-3, "visits": 1}}
        for number in range(1, 8):
            time = 1e-7 / number**2 * steps * size**3 * noise.uniform(0.98, 1.02)
            regions[f"main/kernel{number}"] = {"time": time, "visits": steps}
        regions["main/TimeIncrement"] = {"time": 1e-7 * steps, "visits": steps}
        waiting = (0.1 + 1.2e-6 * steps * p) * np.linspace(0, 1, p)
        regions["main/TimeIncrement/MPI_Allreduce"] = {"time": 1e-6 * steps + waiting, "visits": steps}
        write_cube(folder / f"lulesh.p{p}.size{size}.r1", p, regions, ranks_a_host=16)


def labelled_logs(folder):
    """The patterns of IO500's IOR runs: each rank writes, and then reads the same."""
    shuffled = random.Random(0).sample(blocks(256, MIB), 256)
    patterns = {
        "easy-1m": ("/scratch/file.{rank}", lambda rank: blocks(256, MIB)),
        "easy-4k": ("/scratch/file.{rank}", lambda rank: blocks(8192, 4 * KIB)),
        "hard": ("/scratch/file", lambda rank: blocks(2000, 47008, rank * 47008, 4 * 47008)),
        "random-1m": ("/scratch/file.{rank}", lambda rank: shuffled),
    }
    folder.mkdir(parents=True)
    for name, (file, requests) in patterns.items():
        job = Job(4).each("WRITE", file, requests).each("READ", file, requests)
        (folder / f"ior-{name}.txt").write_text(job.text())


def public_logs(folder):
    """What a site's folder holds beside sound logs: an empty one, incomplete ones, and a damaged one."""
    imbalanced = Job(8).through_mpi("WRITE", "/scratch/out", lambda rank: blocks(64, 4 * MIB, rank << 28), 1)
    imbalanced.move("WRITE", "/scratch/root", 0, blocks(1024, 4 * MIB))
    imbalanced.layouts["/scratch/out"], imbalanced.partial = [0], ("POSIX",)
    streams = Job(1).move("WRITE", "/scratch/log", 0, blocks(3, 20), module="STDIO")
    streams.partial = ("STDIO",)
    sound = Job(2).each("WRITE", "/scratch/out.{rank}", lambda rank: blocks(4, MIB))
    jobs = {"empty_log": Job(4), "imbalanced-io": imbalanced, "partial_data_stdio": streams, "sound": sound}
    folder.mkdir(parents=True)
    for name, job in jobs.items():
        (folder / f"{name}.darshan").write_text(job.text())
    (folder / "unreadable.darshan").write_bytes(b"3.41\0\0\0\0")


WRITERS = {
    "cases/measurements": measurement_files,
    "data/cube/single": single_profiles,
    "data/cube/scorep-blocks": block_counts,
    "data/cube/lulesh": longer_time_loop,
    "data/darshan/labelled": labelled_logs,
    "data/darshan/public": public_logs,
}
