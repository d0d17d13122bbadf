"""Expected complexity, proved from the summaries of a program."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.program import Program, link
from scalejudge.analyzer.data.regions import Expected
from scalejudge.analyzer.expectation.analysis import Analysis, Request
from scalejudge.analyzer.expectation.binding.options import (
    analyse_with_binds,
    locate,
    parse_binds,
    suggestions,
)

if TYPE_CHECKING:
    from scalejudge.analyzer.data.experiment import Experiment

__all__ = ["check_binds", "for_experiment", "for_program"]


def for_program(program: Program, binds: Sequence[str] = (), explains: bool = False) -> Analysis:
    """From the code alone: the parameters are p and those that are bound."""
    sources = parse_binds(binds)
    request = Request((RANKS, *sources), explains=explains)
    analysis = analyse_with_binds(program, request, sources)
    if not sources and analysis.unbound_inputs and analysis.expectation.holes:
        analysis.expectation.warnings.append(
            f"no parameter but p is bound. {suggestions(program, analysis, 'n', 'n')}"
        )
    return analysis


def check_binds(summaries: tuple[str, ...], binds: Sequence[str], parameters: tuple[str, ...]) -> None:
    """Raises InputError for a binding that cannot work, before any core-hours are spent."""
    program, sources = link(summaries), parse_binds(binds, parameters)
    found = [locate(program, name, source, True) for name, listed in sources.items() for source in listed]
    if not all(found) and program.main is not None:
        analyse_with_binds(program, Request(parameters), sources)  # raises, with suggestions


def for_experiment(
    experiment: Experiment, binds: Sequence[str] = (), explains: bool = False
) -> Analysis | None:
    """The runs say which parameters there are and can void a binding; no formula comes from them."""
    from scalejudge.analyzer.expectation.binding import runs

    program = link(experiment.summaries)
    if program.main is None:
        return None
    sources = parse_binds((), experiment.parameters)  # the settings', which later ones override
    for options in filter(None, (experiment.binds, binds)):
        sources |= parse_binds(options, experiment.parameters)
    varied = frozenset(
        name for name in experiment.parameters if len({run.point[name] for run in experiment.runs}) > 1
    )
    request = Request(
        experiment.parameters,
        command=runs.command_line(experiment),
        varied=varied,
        explains=explains,
        threads=experiment.thread_parameter,
    )
    analysis = analyse_with_binds(program, request, sources)
    checks = list(runs.check_trips(analysis, experiment, program.is_shared_loop))
    if mismatched := runs.mismatched_parameters(checks):
        request = replace(request, command=None, voided=frozenset(mismatched))
        analysis = analyse_with_binds(program, request, sources)
        analysis.expectation.warnings += [
            f"the binding of {name} to {', '.join(sources.get(name, [name]))} does not match the runs,"
            f" so nothing is proved from it: {example}. {suggestions(program, analysis, name, name)}"
            for name, example in mismatched.items()
        ]
        checks = list(runs.check_trips(analysis, experiment, program.is_shared_loop))
    proved = dict(analysis.expectation.expected)
    runs.void_contradicted(analysis.expectation, checks)
    analysis.withdrawn = {id_ for id_, old in proved.items() if analysis.expectation.expected[id_] is not old}
    analysis.unreached = [region for region in experiment.regions if region.id not in proved]
    unknown = Expected(None, None, "unknown", reason="the analysis did not reach this call path from main")
    analysis.expectation.expected.update((region.id, unknown) for region in analysis.unreached)
    return analysis
