"""Warnings about the experiment as a whole."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from scalejudge.analyzer.data.places import path
from scalejudge.analyzer.data.region_report import RegionPrediction
from scalejudge.analyzer.data.thresholds import NOTABLE_SHARE
from scalejudge.analyzer.modeling import Samples
from scalejudge.analyzer.prediction.basis import Basis
from scalejudge.analyzer.prediction.blocks import FEWEST_IN_A_RUN
from scalejudge.analyzer.prediction.chains import used_paths
from scalejudge.analyzer.prediction.measurements import Measurements
from scalejudge.analyzer.prediction.time_models import TimeModels
from scalejudge.analyzer.support.phrases import counted, point, some

_NAMED_OUTLIERS = 3


def about_design(data: Measurements) -> Iterator[str]:
    design = data.design
    for leading, other in design.coupled:
        yield (
            f"{leading} and {other} grow together in every run, so their effects cannot be told apart; "
            f"the models put both under {leading}, and hold only while the two keep in step"
        )
    seen = data.named(design.nearest_seen(design.targets[0]))
    for name in (name for name in seen if seen[name] != data.at[name]):
        yield (
            f"the runs imply {name}={seen[name]:.6g}, not {data.at[name]:.6g}; predictions follow the "
            f"expectation in {name} where there is one, and have a wide interval"
        )
    # Emulated runs are made for their counts, so it is no news that their times are not used.
    if crowded := sum(run.oversubscribed and not run.emulated for run in data.experiment.runs):
        action = "times are predicted from counts" if data.counts_only else "only their counts are used"
        yield (
            f"{crowded} of {len(data.oversubscribed)} runs were oversubscribed (more ranks than cores), "
            f"so their times are no evidence about p; {action}"
        )
    if data.host_timed:
        yield (
            "these runs are simulated, with computation timed on a core that all ranks shared; only waiting"
            " that counts explain is reported, and predicted times are likely too high"
        )
    if data.predicted != "time":
        yield f"no metric is named time, so the predictions are of {data.predicted}"


def about_prices(data: Measurements, times: TimeModels) -> Iterator[str]:
    if times.traffic.is_one_hosts:
        yield (
            f"the network was calibrated on {counted(times.traffic.given.ranks, 'rank')} of one host, so its"
            " figures are those of shared memory; more ranks are priced on an assumed network. Calibrate"
            " on several hosts"
        )
    if busy := int((data.lost > 0).sum()):
        timed = int((~data.oversubscribed).sum())
        action = "; that wait is taken off before blocks are priced" if data.counts_only else ""
        yield (
            f"the machine was busy in {busy} of the {timed} timed runs: a rank waited for its core for over a"
            f" fifth of the time, so their times are too long{action}"
        )
    if data.counts_only and "blocks" in data.metrics and not (times.blocks.usual_cost or times.network.block):
        yield (
            f"no run with a core for each rank executed {FEWEST_IN_A_RUN:,.0f} blocks, so the time of a block"
            " is a guess; add a larger size"
        )
    if least := [path(region, 2) for region in data.regions if region.bytes_are_least]:
        yield (
            f"Score-P's bytes are only a lower bound for {some(least)}, where not all ranks seem to take part"
        )


def about_clock(data: Measurements) -> Iterator[str]:
    runs = data.experiment.runs
    for reason, count in Counter(run.path_failure for run in runs if run.path_failure).items():
        yield f"{count} of {len(runs)} runs have no critical path, since {reason}"
    if cut := [path.covered for path in used_paths(runs) if path and path.covered < 1]:
        yield (
            f"in {len(cut)} of {len(runs)} runs the logical clock reached its limit, after"
            f" {min(cut):.0%} of the"
            " blocks or more; the rest is taken to go alike. Make shorter runs, or raise SCALEJUDGE_CLOCK"
        )
    if unmatched := max(run.path.unmatched if run.path else 0 for run in runs):
        yield f"the critical path leaves out up to {unmatched} waits a run, whose other end was not recorded"


def can_be_vetted(data: Measurements) -> bool:
    has_both = {"time", "blocks"} <= data.metrics.keys()
    return bool(data.experiment.runs[0].ranks and has_both and not (data.host_timed or data.counts_only))


def about_outliers(data: Measurements, samples: Samples, entries: list[RegionPrediction]) -> Iterator[str]:
    """Names those of the most expensive regions. `entries` are in the order of the experiment's regions."""
    values, runs = data.metrics[data.predicted].maximum, data.experiment.runs
    found = [(region, values[region, run], runs[run]) for region, run in samples.outliers]
    for region, entry in enumerate(entries):
        model = entry.models.get(data.predicted)
        if model and model.ignored_point is not None:
            run = data.design.point_of_run.tolist().index(model.ignored_point)
            found.append((region, samples.mean[region, model.ignored_point], runs[run]))
    found.sort(key=lambda outlier: -(entries[outlier[0]].share or 0))
    for region, value, where in found[:_NAMED_OUTLIERS]:
        name = path(data.regions[region], 2)
        yield f"{where.origin}: left out the outlier {value:.6g} of {name} at {point(where.point)}"
    if (more := len(found) - _NAMED_OUTLIERS) > 0:
        yield f"left out {counted(more, 'more outlier')}"


def about_models(
    data: Measurements, entries: list[RegionPrediction], bases: Mapping[str, Basis | None]
) -> Iterator[str]:
    """`entries` are sorted, so the most expensive regions are the ones named."""
    misfits, regimes = [], []
    broken: dict[str, list[str]] = {}
    for entry in entries:
        model = entry.models.get(data.predicted)
        notable = len(entries) < 10 or (entry.share or 0) >= NOTABLE_SHARE
        if model and model.misfit and notable:
            misfits.append(f"{entry.region.name} ({model.misfit})")
        if model and model.regime and notable and bases[entry.region.id] is Basis.ALONE:
            regimes.append(f"{entry.region.name} (from {model.regime[0]}={model.regime[1]:.10g})")
        for assumption in entry.expected.assumptions if entry.expected else ():
            if assumption.is_over(data.parameters) and not assumption.holds_at(data.at):
                broken.setdefault(str(assumption), []).append(entry.region.name)
    if misfits:
        yield f"no model fits {some(misfits)}; do not rely on the prediction"
    if regimes:
        yield f"the behaviour changes, so only the larger runs are modelled: {some(regimes)}"
    for text, names in broken.items():
        yield f"the expectation of {some(names)} assumes {text}, which does not hold at {point(data.at)}"
