"""scalejudge plan"""

from __future__ import annotations

import argparse
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scalejudge.analyzer.cli import launching
from scalejudge.analyzer.cli.output import refuse_overwriting
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import warn, write_text
from scalejudge.analyzer.support.settings import setting

if TYPE_CHECKING:
    from scalejudge.analyzer.campaign.plan_file import Plan
    from scalejudge.analyzer.campaign.recipe import Recipe
    from scalejudge.analyzer.data.experiment import Experiment
    from scalejudge.analyzer.data.report import Report


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "plan",
        help="choose the cheapest runs that settle the models",
        description="Chooses runs from the allowed values, going by the code and by any earlier runs."
        " With --runs alone, chooses those that settle the inconclusive regions. It runs nothing.",
    )
    add = parser.add_argument
    add("--param", action="append", default=[], metavar="NAME=V,V,...|LOW..HIGH", help="the allowed values")
    add("--where", action="append", default=[], metavar="CONDITION", help="such as cube(p), or 'n %% p == 0'")
    add("--budget", metavar="CORE_HOURS", help="the most that the plan's runs may cost")
    add("--runs", action="append", default=[], metavar="INPUT", help="earlier runs, as `analyze` reads them")
    add("--at", metavar="POINT", help="with --runs: the point that is to be predicted, as for `analyze`")
    add("--bind", action="append", default=[], metavar="NAME[=SOURCE_NAME]", help="a parameter's variable")
    add("--cores", type=int, metavar="N", help="the most ranks that get a core each; more give only counts")
    add("--launcher", help="the one that will make the runs; emulated runs give only counts")
    add(
        "--linear",
        metavar="NAME",
        help="a parameter that repeats the same work, if the code does not show it",
    )
    add("--keep", action="append", default=[], metavar="NAME", help="vary it, though it seems to do nothing")
    add("--pilot", action="store_true", help="only small runs, from which a second plan learns")
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="where to write the plan, for `run --plan`; - is standard output",
    )
    launching.add_recipe_arguments(parser)
    parser.set_defaults(handler=_plan)


def _read_code(
    summaries: tuple[str, ...], binds: list[str], parameters: tuple[str, ...]
) -> tuple[Report | None, frozenset[str]]:
    """What the source says, and the parameters that have a variable there."""
    from scalejudge.analyzer.api import assess_code
    from scalejudge.analyzer.data.program import link
    from scalejudge.analyzer.expectation.analysis import NoProofError, ProofRequest
    from scalejudge.analyzer.expectation.options import analyse_with_binds, parse_binds
    from scalejudge.analyzer.expectation.summarising.whole import Dependence
    from scalejudge.analyzer.support.progress import stages

    if not summaries or link(summaries).main is None:
        return None, frozenset()
    try:
        with stages() as progress:
            request = ProofRequest(parameters, progress=progress)
            analysis = analyse_with_binds(
                Dependence(link(summaries)), request, parse_binds(binds, parameters)
            )
    except NoProofError as error:
        warn(str(error))
        return None, frozenset()
    # A variable that was read, yet did not bind, holds something else than its parameter.
    located = frozenset(
        name
        for name, watches in analysis.watches.items()
        if name in analysis.bound or not any(watch.seen for watch in watches)
    )
    if analysis.expectation.holes and (
        unbound := [name for name in parameters if name not in analysis.bound]
    ):
        known = (
            f"; the inputs are {', '.join(analysis.unbound_inputs[:12])}" if analysis.unbound_inputs else ""
        )
        warn(f"no variable is bound to {', '.join(unbound)}, and --bind may make the plan cheaper{known}")
    return assess_code(analysis.expectation), located


def _summaries(
    recipe: Recipe, values: dict[str, list[float]] | None, earlier: Experiment | None
) -> tuple[str, ...]:
    from scalejudge.analyzer.campaign.folder import summaries_of
    from scalejudge.analyzer.data.placeholders import names_in

    # One size's program says nothing of a size that is compiled in.
    if recipe.build or any(map(names_in, recipe.command[:1])):
        return ()
    if earlier:
        return earlier.summaries
    if recipe.command and values:
        return summaries_of(recipe.job({name: each[0] for name, each in values.items()}).command)
    return ()


def _check(arguments: argparse.Namespace) -> None:
    if not arguments.param and not arguments.runs:
        raise InputError("give the allowed values with --param, earlier runs with --runs, or both")
    if arguments.cores is not None and arguments.cores < 1:
        raise InputError(f"--cores must be at least 1, not {arguments.cores}")
    if arguments.launcher:
        launching.check_launcher(arguments.launcher)
    if arguments.output:
        refuse_overwriting(arguments.output, [*arguments.runs, *arguments.command[:1]])


def _plan(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer import api
    from scalejudge.analyzer.campaign.constraints import Constraint, parse_values
    from scalejudge.analyzer.campaign.folder import recorded_recipe
    from scalejudge.analyzer.campaign.planner import Planner, PlanRequest
    from scalejudge.analyzer.data.parameters import parse_value

    _check(arguments)
    budget = parse_value(arguments.budget, "the budget", "--budget") if arguments.budget else None
    recipe = launching.chosen_recipe(
        arguments, recorded_recipe(Path(arguments.runs[0])) if arguments.runs else None
    )
    binds, runs, measured = arguments.bind, None, {}
    if arguments.runs:
        experiment = api.load(arguments.runs).without_io()
        runs = experiment, api.analyze(experiment, setting("at", arguments.at), binds)
        measured, binds = runs[1].measured, binds or list(experiment.binds)
        if (experiment.points() <= 0).any():
            raise InputError(f"{arguments.runs[0]}: a plan needs parameters whose values are all positive")
    values = parse_values(arguments.param, arguments.where, measured) if arguments.param else None
    parameters = tuple(measured or values or ())
    for name in filter(None, [arguments.linear, *arguments.keep]):
        if name not in parameters:
            raise InputError(f"{name!r} is not a parameter (those are {', '.join(parameters)})")
    code, located = _read_code(_summaries(recipe, values, runs[0] if runs else None), binds, parameters)
    constraints = [Constraint.parse(text, parameters) for text in arguments.where]
    # Emulated ranks take turns on one core.
    cores = 1 if setting("launcher", arguments.launcher) == "emulate" else arguments.cores
    request = PlanRequest(
        parameters, values, constraints, code, located, runs, budget, cores, arguments.linear,
        frozenset(arguments.keep), arguments.pilot,
    )  # fmt: skip
    plan = replace(Planner(request).plan(), recipe=recipe, binds=tuple(binds))
    plan.jobs()  # raises for a placeholder without a value, now and not on the cluster
    if arguments.output:
        write_text(arguments.output, plan.text())
    if arguments.output != "-":
        _show(plan, arguments)
    return 0


def _show(plan: Plan, arguments: argparse.Namespace) -> None:
    from scalejudge.analyzer.data.jobs import plain
    from scalejudge.analyzer.support.phrases import counted, printable
    from scalejudge.analyzer.support.units import number

    timed = plan.core_hours is not None
    rows = [[*plan.runs[0].point, "core-hours", "for"]] if plan.runs else []
    rows += [[*map(plain, run.point.values()), number(run.core_hours or 0), run.purpose] for run in plan.runs]
    if not timed:
        rows = [[*values, purpose] for *values, _, purpose in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for *figures, purpose in rows:
        print(printable("  ".join([*map(str.rjust, figures, widths), purpose])))
    if plan.runs:
        cost = f", about {number(plan.core_hours or 0)} core-hours without start-up" if timed else ""
        print(f"\n{counted(len(plan.runs), 'run')}{cost}.")
    print("\n".join(f"- {printable(note)}" for note in plan.notes), flush=True)
    if plan.runs and arguments.output:
        folder = (
            arguments.runs[0]
            if arguments.runs and Path(arguments.runs[0], "campaign.json").exists()
            else "runs"
        )
        launcher = ["--launcher", arguments.launcher] if arguments.launcher else []
        words = shlex.join(["scalejudge", "run", *launcher, "--plan", arguments.output, "-o", folder])
        print(f"Next: {words}{'' if plan.recipe.command else ' -- PROGRAM'}", file=sys.stderr)
    elif plan.runs:
        print("Give -o FILE to keep this plan for `scalejudge run --plan FILE`.", file=sys.stderr)
