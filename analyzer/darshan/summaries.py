"""Each module's data in a few figures, and in sentences that a reader or a language model can use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from scalejudge.analyzer.darshan.balance import TargetLoad
from scalejudge.analyzer.data.io_report import Summary
from scalejudge.analyzer.profiles.darshan.usage import DIRECTIONS, Layer, Usage
from scalejudge.analyzer.support.units import duration, percent, size, whole


def summaries(usage: Usage) -> Iterator[Summary]:
    log = usage.log
    for module in ("POSIX", "MPI-IO", "STDIO"):
        if module in log.modules:
            yield _interface(Layer(log, module))
    if log.layouts:
        yield _lustre(usage)
    if log.modules.keys() & {"H5F", "H5D"}:
        yield _hdf5(Layer(log, "H5F"), Layer(log, "H5D"))
    if traced := [Layer(log, module) for module in ("DXT_POSIX", "DXT_MPIIO") if module in log.modules]:
        yield _traces(traced)


def _transfers(summary: Summary, layer: Layer) -> None:
    for way in DIRECTIONS:
        requests, moved, seconds = layer.requests(way).sum(), layer.bytes(way).sum(), layer.seconds(way).sum()
        figures = {
            f"{way.verb}s": requests,
            f"bytes_{way.done.lower()}": moved,
            f"{way.verb}_seconds": seconds,
        }
        told = f"{whole(requests, way.verb)} moved {size(moved)} in {duration(seconds)}"
        summary.say(
            f"{told}, {size(moved / requests)} on average." if requests else f"No {way.verb}s.", **figures
        )


def _interface(layer: Layer) -> Summary:
    summary, files, shared = Summary(layer.module), layer.has.sum(), (layer.openers > 1).sum()
    calls, seconds = layer.record_metadata.sum(), layer["F_META_TIME"].sum()
    summary.say(
        f"{whole(int(files), 'file')}, {shared} of them opened by several ranks.",
        files=files,
        shared_files=shared,
    )
    _transfers(summary, layer)
    summary.say(
        f"{whole(calls, 'metadata call')} took {duration(seconds)}.",
        metadata_calls=calls,
        metadata_seconds=seconds,
    )
    requests = sum(layer.requests(way).sum() for way in DIRECTIONS)
    if requests and layer.module == "POSIX":
        forward, adjacent = (
            layer[f"{kind}_READS"].sum() + layer[f"{kind}_WRITES"].sum() for kind in ("SEQ", "CONSEC")
        )
        told = f"{percent(forward / requests)} of the requests go forward in their file"
        summary.say(
            f"{told}, and {percent(adjacent / requests)} without a gap.",
            sequential=forward,
            consecutive=adjacent,
        )
    if requests and layer.module == "MPI-IO":
        collective = sum(
            layer[f"{kind}_{way.name}S"].sum() for kind in ("COLL", "SPLIT") for way in DIRECTIONS
        )
        summary.say(f"{percent(collective / requests)} of the calls are collective.", collective=collective)
    sizes = Counter[float]()
    for each, counts in layer.common_sizes():
        values, positions = np.unique(each, return_inverse=True)
        sizes.update(dict(zip(values.tolist(), np.bincount(positions, counts).tolist(), strict=True)))
    for common, count in (+sizes).most_common(1):
        summary.say(
            f"The commonest request is {size(common)} ({whole(count)} times).", commonest_bytes=common
        )
    return summary


def _lustre(usage: Usage) -> Summary:
    log, summary, load = usage.log, Summary("Lustre"), TargetLoad(usage)
    used = f"{whole(len(load.moved), 'OST')}" + (f" of {log.targets}" if log.targets else "")
    summary.say(
        f"{whole(len(log.layouts), 'file')} with a known layout; data moves on {used}.",
        files=len(log.layouts), osts_used=len(load.moved), osts=log.targets,
    )  # fmt: skip
    extents = log.layouts[max(log.layouts, key=load.file_bytes.__getitem__)]
    for widest in sorted(extents, key=lambda extent: len(extent.targets))[-1:]:
        summary.say(
            f"The busiest file has a stripe count of {len(widest.targets)} and a stripe size of "
            f"{size(widest.stripe_size)}.",
            stripe_count=len(widest.targets), stripe_size=widest.stripe_size,
        )  # fmt: skip
    if total := sum(load.moved.values()):
        most = max(load.moved.values())
        summary.say(
            f"The busiest OST carries {percent(most / total)} of the bytes.", busiest_ost_bytes=round(most)
        )
    return summary


def _hdf5(files: Layer, datasets: Layer) -> Summary:
    summary, parallel = Summary("HDF5"), (files["USE_MPIIO"] > 0).sum()
    summary.say(
        f"{whole(int(files.has.sum()), 'file')}, {parallel} of them through MPI-IO; "
        f"{whole(files['OPENS'].sum(), 'open')}.",
        files=files.has.sum(), parallel_files=parallel, opens=files["OPENS"].sum(),
    )  # fmt: skip
    if count := int(datasets.has.sum()):
        collective = (datasets["USE_MPIIO_COLLECTIVE"] > 0).sum()
        chunked = (sum(datasets[f"CHUNK_SIZE_D{n}"] for n in range(1, 6)) > np.zeros(1)).sum()
        summary.say(
            f"{whole(count, 'dataset')}: {collective} with collective transfers, {chunked} chunked.",
            datasets=count, collective_datasets=collective, chunked_datasets=chunked,
        )  # fmt: skip
        _transfers(summary, datasets)
    return summary


def _traces(layers: list[Layer]) -> Summary:
    summary = Summary("DXT")
    for layer in layers:
        records, name = layer.records, layer.module.removeprefix("DXT_")
        requests = sum(layer.requests(way).sum() for way in DIRECTIONS)
        longest = np.maximum(records["F_MAX_READ_TIME"], records["F_MAX_WRITE_TIME"])
        ranks = whole(len(np.unique(records.ranks)), "rank")
        told = f"The {name} trace holds {whole(requests, 'request')}, from {ranks}."
        summary.say(told, **{f"{name.lower()}_requests": requests})
        if requests:
            at = int(longest.argmax())
            told = f"The longest takes {duration(longest[at])}, on rank {records.ranks[at]}"
            mean = layer.record_seconds.sum() / requests
            summary.say(
                f"{told}; the mean is {duration(mean)}.", **{f"{name.lower()}_longest_seconds": longest[at]}
            )
    return summary
