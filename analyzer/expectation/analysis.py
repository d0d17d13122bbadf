"""One analysis of a program, at three levels, each useful where the next one fails.

Points-to and taint analysis find what can reach what. Each function is summarised over the sizes that it is
given. Symbolic execution from `main` then binds those to the parameters.

Each level has a budget of work, past which it gives a coarser result. Work is no exact measure of time or
memory, so those are watched too: late levels hurry, and an analysis that still passes them gives no proof.
"""

from __future__ import annotations

import gc
import math
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.program import Definition, Program
from scalejudge.analyzer.data.regions import Expectation, Expected, Region, region_id
from scalejudge.analyzer.expectation import statements
from scalejudge.analyzer.expectation.binding.bindings import Bindings, CommandLine, Watch
from scalejudge.analyzer.expectation.binding.declarations import Declarations
from scalejudge.analyzer.expectation.binding.observed import Observed
from scalejudge.analyzer.expectation.binding.reach import Reach
from scalejudge.analyzer.expectation.binding.readings import Readings, RecordingBindings
from scalejudge.analyzer.expectation.binding.variables import Candidate
from scalejudge.analyzer.expectation.counting.costs import Account, Cost, Costs, Keys
from scalejudge.analyzer.expectation.counting.elements import Elements
from scalejudge.analyzer.expectation.counting.holes import Holes
from scalejudge.analyzer.expectation.counting.nests import Counter
from scalejudge.analyzer.expectation.counting.obligations import Obligations
from scalejudge.analyzer.expectation.interpreting.interpreter import Interpreter
from scalejudge.analyzer.expectation.summarising.call_paths import call_paths
from scalejudge.analyzer.expectation.summarising.costs import Summaries, SummarisedCost
from scalejudge.analyzer.expectation.summarising.quantities import Quantities
from scalejudge.analyzer.expectation.summarising.whole import Dependence
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import Atom, Poly
from scalejudge.analyzer.expectation.symbolic.asymptotics import growth_of
from scalejudge.analyzer.growth.assumptions import Assumption
from scalejudge.analyzer.growth.terms import format_terms
from scalejudge.analyzer.support import memory
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.watchdog import OverBudgetError, bounded

_PYTHON_FRAMES = 20_000
BASE_REGIONS, PATHS_PER_REGION = 2000, 20  # the most call paths that are counted
MAX_LISTED = 5000  # call paths, with those that were only summarised
UNREACHED = Expected(None, None, "unknown", reason="the analysis did not reach this call path from main")
# What one analysis may take, at the least and for each operation of the program.
_SECONDS, _SECONDS_AN_OPERATION = 120, 0.5e-3
_BYTES, _BYTES_AN_OPERATION = 768 << 20, 3000
_INTERPRETED_BY, _COUNTED_BY = 0.7, 0.85  # parts of its time
Progress = Callable[[str, float], None]  # what is being done, and the share of its budget that is spent


class NoProofError(InputError):
    """The analysis passed its time or memory, or failed."""


@dataclass(frozen=True)
class ProofRequest:
    parameters: tuple[str, ...]
    variables: Mapping[str, list[Candidate]] = field(default_factory=dict)  # by parameter
    command: CommandLine | None = None
    varied: frozenset[str] = frozenset()  # parameters that differ between the runs
    compiled_in: frozenset[str] = frozenset()
    voided: frozenset[str] = frozenset()  # parameters whose binding the runs contradict
    explains: bool = False
    threads: str | None = None  # the parameter that is OpenMP's number of threads
    observed: Observed | None = None
    measured: frozenset[str] | None = None  # the ids of the runs' regions
    work: Mapping[str, float] | None = None  # by name, the runs' share of blocks in and below each function
    progress: Progress = lambda stage, share: None
    deadline: float = math.inf  # by time.monotonic
    executes: bool = True  # without symbolic execution, only the summaries are left


@dataclass(frozen=True)
class Analysis:
    expectation: Expectation
    regions: dict[Keys, Region]
    accounts: dict[Keys, Account]
    holes: Holes
    watches: dict[str, list[Watch]]
    bound: set[str]  # parameters that reached the program
    rank: Atom
    dependence: Dependence
    request: ProofRequest
    readings: Readings  # kept only where the request `explains`
    assumes: set[Assumption]  # what every expectation rests on
    declarations: Declarations
    unbound_inputs: list[str] = field(default_factory=list)
    withdrawn: frozenset[str] = frozenset()  # regions whose proof a run contradicted

    @property
    def program(self) -> Program:
        return self.dependence.program

    def with_warnings(self, *warnings: str) -> Analysis:
        return replace(self, expectation=self.expectation.with_warnings(*warnings))


@contextmanager
def tuned_for_analysis() -> Iterator[None]:
    """Calls nest as deeply as the program's, and nothing made here is garbage before the end."""
    limit, collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, _PYTHON_FRAMES))
    gc.disable()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if collecting:
            gc.enable()


@contextmanager
def within_budget(program: Program, deadline: float = math.inf) -> Iterator[float]:
    """Gives the seconds that it allows. Raises NoProofError."""
    seconds = min(_SECONDS + _SECONDS_AN_OPERATION * program.operations, deadline - time.monotonic())
    more_bytes = min(_BYTES + _BYTES_AN_OPERATION * program.operations, memory.available() / 2)
    try:
        with tuned_for_analysis(), bounded(seconds, more_bytes):
            yield seconds
    except OverBudgetError as error:
        raise NoProofError(f"nothing is proved from the code, since {error}") from None
    except (MemoryError, RecursionError) as error:
        lacking = "memory" if isinstance(error, MemoryError) else "stack"
        raise NoProofError(f"nothing is proved from the code, since it ran out of {lacking}") from None
    except InputError:
        raise
    except Exception as error:  # a fault of the prover must not cost what the runs can tell
        place = traceback.extract_tb(error.__traceback__)[-1]
        fault = f"{error!r} at {Path(place.filename).name}:{place.lineno}"
        raise NoProofError(f"nothing is proved from the code, for a fault in scalejudge ({fault})") from error


def analyse(dependence: Dependence, request: ProofRequest) -> Analysis:
    program, started = dependence.program, time.monotonic()
    with within_budget(program, request.deadline) as seconds:
        parameters = {name: algebra.symbol(algebra.PARAMETER, name).poly for name in request.parameters}
        declarations, readings = Declarations(program, parameters), Readings()
        bindings = (
            RecordingBindings(parameters, request.command, request.threads, readings)
            if request.explains
            else Bindings(parameters, request.command, request.threads)
        )
        watches = _watch(bindings, declarations, request)
        request.progress("finding what reaches what", 0)
        progress = partial(request.progress, "following the code from main")
        machine = Interpreter(dependence, bindings, declarations, request.observed, progress, request.work)
        machine.budget.ends_at = started + (_INTERPRETED_BY * seconds if request.executes else 0)
        items = machine.calls.run_program()
        bound = {
            RANKS,
            *bindings.read_by_position,
            *machine.probing.bound,
            *filter(None, [request.threads]),
            *(name for name in watches if any(w.bound_at for w in watches[name])),
        }
        values = bindings.outcome(not request.varied <= bound)
        holes = Holes()
        costs = Costs(
            Counter(machine.rank, machine.ranks, holes.at, Elements(values, machine.solved)),
            holes,
            declarations.costs,
            request.explains,
            BASE_REGIONS + PATHS_PER_REGION * len(program.regions_by_key),
        )
        costs.run(items, values, partial(request.progress, "summing loops"), started + _COUNTED_BY * seconds)
        readings.substitute(values)
        request.progress("summarising functions", 0)
        is_hurried = machine.budget.ran_out_of_time or costs.ran_out_of_time
        obligations = Obligations(
            machine.conditions, values, machine.rank, machine.assumes, partial(_was_run, request)
        ).found()
        stated, regions = _state(dependence, request, costs, holes, machine.assumes)
        warnings = (*declarations.warnings, *_cautions(is_hurried, dependence, costs, request))
        expectation = replace(
            stated, warnings=warnings, obligations=tuple(obligations), is_hurried=is_hurried
        )
    names = [atom.info.name for atom in bindings.inputs if atom.info.name and atom not in values]
    suggestions = [
        name for name in dict.fromkeys(sorted(names, key=lambda name: ":" in name)) if name != "argc"
    ]
    return Analysis(
        expectation,
        regions,
        costs.accounts,
        holes,
        watches,
        bound,
        machine.rank,
        dependence,
        request,
        readings,
        machine.assumes,
        declarations,
        suggestions,
    )


def _cautions(is_hurried: bool, dependence: Dependence, costs: Costs, request: ProofRequest) -> Iterator[str]:
    if is_hurried:
        yield "time ran short for the proofs, so less is proved than could be"
    if dependence.is_coarse:
        yield (
            "the program's pointers are too entangled to follow one by one, so the objects that they mix"
            " were taken as one; nothing is proved from the values in those"
        )
    if costs.left_paths_out and request.measured is None:
        yield "the program has too many call paths to follow; the deepest are left out"


def _was_run(request: ProofRequest, callers: tuple[Definition, ...]) -> bool:
    keys = dict.fromkeys(each.function.key for each in callers if each.function.role == "region")
    return region_id(keys) in (request.measured or ())


def _watch(bindings: Bindings, declarations: Declarations, request: ProofRequest) -> dict[str, list[Watch]]:
    for candidate, watch in declarations.values:
        bindings.watch(candidate, watch)
    watches: dict[str, list[Watch]] = {}
    for name, candidates in request.variables.items():
        watches[name] = [
            Watch(bindings.parameters[name], takes_constants=name in request.compiled_in) for _ in candidates
        ]
        for candidate, watch in zip(candidates, watches[name], strict=True):
            bindings.watch(candidate, watch)
    return watches


def _summarise(
    summaries: Summaries, request: ProofRequest, costs: Costs
) -> tuple[dict[Keys, SummarisedCost], set[Keys]]:
    """Each call path's summarised cost, and the paths that only the summaries reach. Those get an account."""
    accounts = costs.accounts

    def is_wanted(keys: Keys) -> bool:
        if keys in accounts or request.measured is not None:
            return keys in accounts or region_id(keys) in (request.measured or ())
        is_open = any(_holes_above(keys, costs.unfinished))
        costs.left_paths_out |= is_open and len(accounts) >= MAX_LISTED
        return is_open and len(accounts) < MAX_LISTED

    summarised, unreached = {}, set()
    for keys, kind, cost in call_paths(summaries, is_wanted):
        if keys not in accounts:
            accounts[keys] = Account(kind)
            unreached.add(keys)
        if cost is not None:
            summarised[keys] = cost
    return summarised, unreached


def _state(
    dependence: Dependence, request: ProofRequest, costs: Costs, holes: Holes, assumes: set[Assumption]
) -> tuple[Expectation, dict[Keys, Region]]:
    program, accounts = dependence.program, costs.accounts
    summaries = Summaries(dependence.sizes, Quantities(dependence.scales, request.parameters))
    summarised, unreached = _summarise(summaries, request, costs)
    regions: dict[Keys, Region] = {}
    for keys in sorted(accounts, key=len):
        regions[keys] = program.region(keys, accounts[keys].kind, regions.get(keys[:-1]))
    reach = Reach(dependence, request.parameters, request.observed, request.variables)
    by_region, repeats = {}, {}
    for keys, account in accounts.items():
        cost = summarised.get(keys)
        is_constant = cost is not None and cost.is_constant
        _mark_unfinished(account, _holes_above(keys, costs.unfinished))
        if is_constant and (account.cost.per_visit.holes or not account.visits.upper):
            account.cost = account.cost._replace(per_visit=growth_of(algebra.ONE))
        expected = statements.expected_of(account, holes, assumes, request.parameters)
        if keys in unreached and account.is_complete:
            expected = (
                replace(UNREACHED, per_visit="1", per_visit_source="proved") if is_constant else UNREACHED
            )
        by_region[regions[keys].id] = replace(
            expected,
            symbolic=cost and format_terms(cost.order),
            affected_by=reach.parameters_of(keys) if expected.affected_by is None else expected.affected_by,
        )
        if found := statements.repeats_of(account):
            repeats[regions[keys].id] = found
    expectation = Expectation(
        request.parameters,
        tuple(_in_tree_order(regions)),
        by_region,
        over_ranks=tuple(dependence.over_ranks),
        quantities=tuple(statements.quantities(summaries.quantities.declared, regions, accounts, summarised)),
        holes=tuple(
            statements.by_quantity(statements.ranked_holes(regions, accounts, holes), summarised.values())
        ),
        repeats=repeats,
    )
    return expectation, regions


def _in_tree_order(regions: Mapping[Keys, Region]) -> list[Region]:
    position = {keys: index for index, keys in enumerate(regions)}
    ordered = sorted(regions, key=lambda keys: [position[keys[:depth]] for depth in range(1, len(keys) + 1)])
    return [regions[keys] for keys in ordered]


def _holes_above(keys: Keys, unfinished: Mapping[Keys, Poly]) -> Iterator[Poly]:
    """A call that was not followed may have added to any call path below it."""
    above = [keys[:depth] for depth in range(1, len(keys) + 1)] if unfinished else []
    return filter(None, map(unfinished.get, [*above, *((*path, "") for path in above[:-1])]))


def _mark_unfinished(account: Account, holes: Iterable[Poly]) -> None:
    for missing in map(growth_of, holes):
        account.cost, account.bytes = (
            cost.plus(Cost(missing, missing)) for cost in (account.cost, account.bytes)
        )
        account.visits += missing
        account.is_complete = False
