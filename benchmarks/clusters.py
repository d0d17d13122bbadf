"""Predicts published times from clusters four times beyond the last run, beside Amdahl's law, a line and
Extra-P.

    python benchmarks/clusters.py FOLDER [FOLDER]...

Each CSV file has the columns p and time, and perhaps region. A file with several regions gives their sum, and
each one that ever takes 1% of it. Every start of a series with three rank counts or more is one case, if the
series also has a run on four times the last of them. Amdahl's law and the line, which is one in log-log, go
through the last two of those. A refusal is a miss.

Files whose names agree up to the second hyphen, as app-512-here.csv and app-512-there.csv do, are one
problem on several machines. `transfer` is given all of one, and the first one to three runs of another.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
import peer

from scalejudge.analyzer import api
from scalejudge.analyzer.data.experiment import Metric, Run
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.transfer.composition import TimeComposition
from scalejudge.analyzer.transfer.forecast import forecast

BEYOND, CLOSE, LEAST_SHARE = 4, 0.25, 0.01


def series_in(path):
    """Pairs of a kind and a series, which is the ranks and the time of each run."""
    experiment = api.load(path)
    ranks, times = experiment.points()[:, 0], experiment.metrics["time"].maximum
    total = np.nansum(times, axis=0)
    yield "whole runs", (ranks, total)
    if len(times) > 1:
        yield from (("regions", (ranks, each)) for each in times if each.max() >= LEAST_SHARE * total.max())


def experiment_of(ranks, times):
    runs = [Run("run", {"p": float(p)}) for p in ranks]
    return api.Experiment(("p",), runs, [api.Region("0", ("r0",))], {"time": Metric(times[None])})


def extrap(experiment, target):
    with tempfile.TemporaryDirectory() as folder:
        api.export(experiment, f"{folder}/a.txt")
        return formula.evaluate(peer.models(Path(folder, "a.txt"), 1)[0], {"p": target})


def cases(ranks, times, with_peer):
    """Rows of the truth, our value, low and high, and the three others' values."""
    counts = np.unique(ranks)
    mean = {p: times[ranks == p].mean() for p in counts}
    for before, last in itertools.pairwise(counts[1:]):
        if (target := BEYOND * last) not in mean:
            continue
        experiment = experiment_of(ranks[ranks <= last], times[ranks <= last])
        ours = api.analyze(experiment, {"p": target}).regions[0].prediction or (np.nan,) * 3
        shared = (mean[before] - mean[last]) / (1 / before - 1 / last)
        slope = np.log(mean[last] / mean[before]) / np.log(last / before)
        yield (
            mean[target],
            *ours,
            mean[last] + shared * (1 / target - 1 / last),
            mean[last] * BEYOND**slope,
            extrap(experiment, target) if with_peer else np.nan,
        )


def transfers(first, second):
    """Rows of the truth, our value, low and high, at the second machine's runs that were not given."""
    (ranks, times), study = second, experiment_of(*first)
    counts = np.unique(ranks)
    for target in counts[1:]:
        composition = TimeComposition(study, api.analyze(study, {"p": target}))
        for last in counts[counts < target][:3]:
            given = experiment_of(ranks[ranks <= last], times[ranks <= last])
            yield times[ranks == target].mean(), *forecast(composition, given).target.after


def errors(values, truth):
    error = np.nan_to_num(np.abs(values / truth - 1), nan=np.inf)
    return f"{np.median(error):.1%}, {np.mean(error <= CLOSE):.0%}"


def row(name, table):
    truth, value, low, high, *others = np.array(table).T
    inside = np.mean((low <= truth) & (truth <= high))
    cells = [name, len(truth), errors(value, truth), f"{inside:.0%}", f"{np.nanmedian(high / low):.2f}"]
    cells += [errors(each, truth) if np.isfinite(each).any() else "" for each in others]
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--alone", action="store_true", help="leave Extra-P out")
    arguments = parser.parse_args()
    print("An error is given as its median, and the share of the cases within 25%.\n")
    print("| series | cases | our error | inside | high/low | Amdahl's law | line | Extra-P |")
    print("|---|---|---|---|---|---|---|---|")
    for folder in arguments.folders:
        tables, machines = {}, {}
        for path in sorted(folder.glob("*.csv")):
            for kind, series in series_in(path):
                tables.setdefault(kind, []).extend(cases(*series, not arguments.alone))
                if kind == "whole runs":
                    machines.setdefault(tuple(path.stem.split("-")[:2]), []).append(series)
        pairs = (pair for each in machines.values() for pair in itertools.permutations(each, 2))
        tables["transfer"] = [case for pair in pairs for case in transfers(*pair)]
        for kind, table in tables.items():
            if table:
                row(f"{folder.name}: {kind}", table)


if __name__ == "__main__":
    main()
