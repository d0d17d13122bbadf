"""Expected complexity, proved from the summaries of a program."""

from __future__ import annotations

import gc
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.program import Definition, Program, link
from scalejudge.analyzer.data.regions import Expectation, Hole, Quantity
from scalejudge.analyzer.expectation import runs
from scalejudge.analyzer.expectation.analysis import (
    UNREACHED,
    Analysis,
    NoProofError,
    Progress,
    ProofRequest,
    analyse,
    within_budget,
)
from scalejudge.analyzer.expectation.binding.observed import observe
from scalejudge.analyzer.expectation.deriving.statements import with_derived
from scalejudge.analyzer.expectation.options import (
    analyse_with_binds,
    locate,
    parse_binds,
    suggestions,
)
from scalejudge.analyzer.expectation.summarising.costs import Summaries, SummarisedCost
from scalejudge.analyzer.expectation.summarising.quantities import Quantities
from scalejudge.analyzer.expectation.summarising.whole import Dependence
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.support import frames, memory

_WORTH_COLLECTING = 1 << 30  # bytes

__all__ = ["NoProofError", "check_binds", "for_experiment", "for_program", "function_costs", "release_memory"]


@frames.in_one_piece
def for_program(
    program: Program,
    binds: Sequence[str] = (),
    explains: bool = False,
    progress: Progress = ProofRequest.progress,
) -> Analysis:
    """From the code alone: the parameters are p and those that are bound."""
    sources = parse_binds(binds)
    request = ProofRequest((RANKS, *sources), explains=explains, progress=progress)
    analysis = with_derived(analyse_with_binds(Dependence(program), request, sources), None)
    if not sources and analysis.unbound_inputs and analysis.expectation.holes:
        return analysis.with_warnings(
            f"no parameter but p is bound. {suggestions(program, analysis, 'n', 'n')}"
        )
    return analysis


def function_costs(
    program: Program, parameters: tuple[str, ...]
) -> Callable[[Definition], SummarisedCost | None]:
    """Gives a function's own cost over quantities, or None if nothing calls it."""
    dependence = Dependence(program)
    with within_budget(program):
        summaries = Summaries(dependence.sizes, Quantities(dependence.scales, parameters))

    def cost(definition: Definition) -> SummarisedCost | None:
        with within_budget(program):
            return summaries.cost(definition, ()) if definition in summaries.aliasing.instances else None

    return cost


def release_memory() -> None:
    """Of the analyses that are no longer in use. They are full of cycles, and the collector was off."""
    algebra.forget_memos()
    # A command that has turned the collector off soon ends, and collecting takes a second for each 400 MB.
    if gc.isenabled() or memory.resident() > min(_WORTH_COLLECTING, memory.available() / 4):
        gc.collect()


def check_binds(summaries: tuple[str, ...], binds: Sequence[str], parameters: tuple[str, ...]) -> None:
    """Raises InputError for a binding that cannot work, before any core-hours are spent."""
    program, sources = link(summaries), parse_binds(binds, parameters)
    found = [locate(program, name, source, True) for name, listed in sources.items() for source in listed]
    if not all(found) and program.main is not None:
        analyse_with_binds(Dependence(program), ProofRequest(parameters), sources)  # raises, with suggestions


@frames.in_one_piece
def for_experiment(
    experiment: Experiment,
    binds: Sequence[str] = (),
    explains: bool = False,
    progress: Progress = ProofRequest.progress,
    deadline: float = math.inf,
) -> Analysis | None:
    """The runs say what the inputs were, and can void a binding; no formula comes from their counts."""
    program = link(experiment.summaries)
    if program.main is None:
        return None
    sources = parse_binds((), experiment.parameters)  # the settings', which later ones override
    for options in filter(None, (experiment.binds, binds)):
        sources |= parse_binds(options, experiment.parameters)
    request = ProofRequest(
        experiment.parameters,
        command=runs.command_line(experiment),
        varied=frozenset(
            name for name in experiment.parameters if len({run.point[name] for run in experiment.runs}) > 1
        ),
        explains=explains,
        threads=experiment.thread_parameter,
        observed=observe(experiment.runs, experiment.parameters),
        measured=frozenset(region.id for region in experiment.regions),
        work=_work_below(experiment),
        progress=progress,
        deadline=deadline,
    )
    analysis = with_derived(_proved(Dependence(program), request, sources, experiment), experiment)
    return replace(analysis, expectation=_over_measured_regions(analysis.expectation, experiment))


def _proved(
    dependence: Dependence, request: ProofRequest, sources: dict[str, list[str]], experiment: Experiment
) -> Analysis:
    """If symbolic execution takes too much, the summaries and the recorded sizes are still worth having."""
    try:
        return runs.without_contradicted(*_checked(dependence, request, sources, experiment))
    except NoProofError as error:
        if not (experiment.sizes and dependence.knows_pointers):
            raise
        warning = str(error)
    release_memory()
    analysis = analyse(dependence, replace(request, executes=False))
    return replace(analysis, expectation=replace(analysis.expectation, warnings=(warning,)))


def _checked(
    dependence: Dependence, request: ProofRequest, sources: dict[str, list[str]], experiment: Experiment
) -> tuple[Analysis, list[runs.Check]]:
    """A parameter's own name gives way to what the runs recorded. A binding that the user gave does not."""
    program, warnings = dependence.program, dict[str, str]()
    for is_last in (False, False, False, True):
        analysis = analyse_with_binds(dependence, request, sources)
        checks = list(runs.check_trips(analysis, experiment))
        mismatched = runs.mismatched_parameters(checks)
        overruled = {
            name
            for name in sources.keys() & analysis.bound - request.voided
            if request.observed and not any(watch.bound_at for watch in analysis.watches.get(name, ()))
        }
        if is_last or not (mismatched or overruled):
            break
        warnings |= mismatched
        doubted = overruled | mismatched.keys() & (request.voided | sources.keys())
        observed = request.observed and request.observed.without(doubted)
        request = replace(request, command=None, voided=request.voided.union(mismatched), observed=observed)
    unbound = [
        f"the binding of {name} to {', '.join(sources.get(name, [name]))} does not match the runs,"
        f" so nothing is proved from it: {example}. {suggestions(program, analysis, name, name)}"
        for name, example in warnings.items()
        if name not in analysis.bound
    ]
    return analysis.with_warnings(*unbound), checks


def _work_below(experiment: Experiment) -> dict[str, float]:
    blocks = np.nansum(experiment.metrics["blocks"].maximum, axis=1)
    below: dict[str, float] = {}
    for region, share in zip(experiment.regions, (blocks / max(blocks.sum(), 1)).tolist(), strict=True):
        below.update((name, below.get(name, 0) + share) for name in set(region.callpath))
    return below


def _over_measured_regions(expectation: Expectation, experiment: Experiment) -> Expectation:
    """With an entry for each region of the runs, and first the unknowns on which most work depends."""
    blocks = np.nansum(experiment.metrics["blocks"].maximum, axis=1)
    work = dict(zip((region.id for region in experiment.regions), blocks.tolist(), strict=True))

    def most_work_first(unknown: Hole | Quantity) -> float:
        return -float(sum(work.get(region, 0) for region in unknown.regions))

    unreached = {region: UNREACHED for region in work if region not in expectation.expected}
    return replace(
        expectation,
        expected={**expectation.expected, **unreached},
        holes=tuple(sorted(expectation.holes, key=most_work_first)),
        quantities=tuple(sorted(expectation.quantities, key=most_work_first)),
    )
