"""One analysis of a program: interpret it, count the work, and state each region's expectation."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.program import Program
from scalejudge.analyzer.data.regions import Bound, Expectation, Expected, Hole, Region, Source
from scalejudge.analyzer.expectation.binding.bindings import Bindings, CommandLine, Watch
from scalejudge.analyzer.expectation.binding.declarations import Declarations
from scalejudge.analyzer.expectation.binding.readings import Readings, RecordingBindings
from scalejudge.analyzer.expectation.binding.variables import Candidate
from scalejudge.analyzer.expectation.counting.costs import Account, Cost, Costs, Keys
from scalejudge.analyzer.expectation.counting.holes import Holes
from scalejudge.analyzer.expectation.counting.nests import Counter
from scalejudge.analyzer.expectation.interpreting.interpreter import Interpreter
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import Atom, Poly
from scalejudge.analyzer.expectation.symbolic.asymptotics import growth_of
from scalejudge.analyzer.growth.assumptions import Assumption, stated_assumptions
from scalejudge.analyzer.growth.bounds import Growth, tidied
from scalejudge.analyzer.growth.terms import HOLE, format_terms

_PYTHON_FRAMES = 20_000
BASE_REGIONS, PATHS_PER_REGION = 2000, 20  # the most call paths that are listed


@dataclass(frozen=True)
class Request:
    parameters: tuple[str, ...]
    variables: Mapping[str, list[Candidate]] = field(default_factory=dict)  # by parameter
    command: CommandLine | None = None
    varied: frozenset[str] = frozenset()  # parameters that differ between the runs
    compiled_in: frozenset[str] = frozenset()
    voided: frozenset[str] = frozenset()  # parameters whose binding the runs contradict
    explains: bool = False
    threads: str | None = None  # the parameter that is OpenMP's number of threads


@dataclass
class Analysis:
    expectation: Expectation
    regions: dict[Keys, Region]
    accounts: dict[Keys, Account]
    holes: Holes
    watches: dict[str, list[Watch]]
    bound: set[str]  # parameters that reached the program
    rank: Atom
    program: Program
    request: Request
    readings: Readings  # kept only where the request `explains`
    assumes: set[Assumption]  # what every expectation rests on
    unbound_inputs: list[str] = field(default_factory=list)
    withdrawn: set[str] = field(default_factory=set)  # regions whose proof a run contradicted
    unreached: list[Region] = field(default_factory=list)  # those of the runs that it did not come to


@contextmanager
def _tuned_for_analysis() -> Iterator[None]:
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


def analyse(program: Program, request: Request) -> Analysis:
    with _tuned_for_analysis():
        parameters = {name: algebra.symbol(algebra.PARAMETER, name).poly for name in request.parameters}
        declarations, readings = Declarations(program, parameters), Readings()
        bindings = (
            RecordingBindings(parameters, request.command, request.threads, readings)
            if request.explains
            else Bindings(parameters, request.command, request.threads)
        )
        for candidate, value in declarations.values:
            bindings.watch(candidate, Watch(value, is_declared=True))
        watches: dict[str, list[Watch]] = {}
        for name, candidates in request.variables.items():
            watches[name] = [
                Watch(parameters[name], takes_constants=name in request.compiled_in) for _ in candidates
            ]
            for candidate, watch in zip(candidates, watches[name], strict=True):
                bindings.watch(candidate, watch)
        machine = Interpreter(program, bindings, declarations)
        items = machine.calls.run_program()

        bound = {
            RANKS,
            *bindings.read_by_position,
            *filter(None, [request.threads]),
            *(name for name in watches if any(w.bound_at for w in watches[name])),
        }
        fixed = bindings.fixed_inputs(not request.varied <= bound)
        values = {
            **{atom: algebra.symbol(algebra.CONSTANT).poly for atom in fixed},
            **bindings.aliases,
            **bindings.facts,
        }
        holes = Holes()
        costs = Costs(
            Counter(machine.rank, machine.ranks, holes.at),
            holes,
            declarations.costs,
            request.explains,
            BASE_REGIONS + PATHS_PER_REGION * len(program.regions_by_key),
        )
        costs.run(items, values)
        readings.substitute(values)

    regions: dict[Keys, Region] = {}
    for keys in sorted(costs.accounts, key=len):
        regions[keys] = program.region(keys, costs.accounts[keys].kind, regions.get(keys[:-1]))
    expectation = Expectation(request.parameters, _in_tree_order(regions), warnings=declarations.warnings)
    for keys, account in costs.accounts.items():
        _mark_unfinished(keys, account, costs.unfinished)
        expectation.expected[regions[keys].id] = _expected(
            account, holes, machine.assumes, request.parameters
        )
    expectation.holes = _ranked_holes(regions, costs.accounts, holes)
    if costs.left_paths_out:
        expectation.warnings.append("the program has too many call paths to follow; the deepest are left out")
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
        program,
        request,
        readings,
        machine.assumes,
        suggestions,
    )


def _in_tree_order(regions: Mapping[Keys, Region]) -> list[Region]:
    position = {keys: index for index, keys in enumerate(regions)}
    ordered = sorted(regions, key=lambda keys: [position[keys[:depth]] for depth in range(1, len(keys) + 1)])
    return [regions[keys] for keys in ordered]


def _mark_unfinished(keys: Keys, account: Account, unfinished: Mapping[Keys, Poly]) -> None:
    """A call that was not followed may have added to any call path below it."""
    above = [keys[:depth] for depth in range(1, len(keys) + 1)]
    for hole in filter(None, map(unfinished.get, [*above, *((*path, "") for path in above[:-1])])):
        missing = growth_of(hole)
        account.cost, account.bytes = (
            cost.plus(Cost(missing, missing)) for cost in (account.cost, account.bytes)
        )
        account.visits += missing


def _statement(growth: Growth) -> tuple[str | None, Source, Bound]:
    if growth.holes:
        return None, "unknown", "upper"
    return (
        format_terms(growth.upper),
        "declared" if growth.declared else "proved",
        "tight" if growth.is_tight else "upper",
    )


def _expected(
    account: Account, holes: Holes, everywhere: set[Assumption], parameters: Sequence[str]
) -> Expected:
    if not account.visits.upper:
        needed = " and ".join(stated_assumptions(account.cost.total.assumes))
        return Expected(None, None, "unknown", reason=f"only small runs call it: none with {needed}")
    total, per_visit, calls, moved, moved_per_call = map(
        tidied, (*account.cost, account.visits, *account.bytes)
    )
    expr, source, bound = _statement(total)
    each, each_source, each_bound = _statement(per_visit)
    is_mpi = account.kind == "mpi"
    stated = [
        growth for growth in (total, per_visit, *((calls, moved) if is_mpi else ())) if not growth.holes
    ]
    assumes = everywhere.union(*(growth.assumes for growth in stated))
    if is_mpi and not (calls.is_tight and moved.is_tight):
        bound = "upper"
    is_closed = expr is not None and not account.follows_data
    mentioned = account.parameters.union(*(term.bases for term in total.upper))
    together = {tuple(name for name in parameters if name in term.bases) for term in total.upper}

    def amount(growth: Growth) -> str | None:
        return None if not is_mpi or growth.holes else format_terms(growth.upper) if growth.upper else "0"

    return Expected(
        expr=expr,
        per_visit=each,
        source=source,
        bound=bound if expr is not None else each_bound,
        assumes=stated_assumptions(assumes),
        reason="; ".join(list(dict.fromkeys(map(str, holes.among(total.holes))))[:3]) or None,
        per_visit_source=each_source,
        per_visit_bound=each_bound,
        calls=amount(calls),
        bytes=amount(moved),
        bytes_per_call=amount(moved_per_call),
        affected_by=tuple(name for name in parameters if name in mentioned or (is_mpi and name == RANKS))
        if is_closed
        else None,
        interactions=tuple(sorted(names for names in together if len(names) > 1))
        if expr is not None
        else None,
        waits=account.waits,
    )


def _ranked_holes(
    regions: Mapping[Keys, Region], accounts: Mapping[Keys, Account], holes: Holes
) -> list[Hole]:
    """By the fastest growth that waits on each, then by the number of regions."""
    dependents: dict[str, list[str]] = {}
    degree: dict[str, float] = {}
    for keys, account in accounts.items():
        for base in account.cost.total.holes:
            dependents.setdefault(base, []).append(regions[keys].id)
        for term in account.cost.total.upper:
            known = float(sum(e for name, e in term.powers if e > 0 and not name.startswith(HOLE)))
            degree.update((base, max(known, degree.get(base, 0))) for base in term.bases)
    ranked = sorted(
        dependents, key=lambda base: (-degree[base], -len(dependents[base]), int(base[len(HOLE) :]))
    )
    merged: dict[tuple[str, str, str, int, str], dict[str, None]] = {}
    for base in ranked:
        name, site, reason = holes.by_base[base][:3]
        place = name, site.function, site.file, site.line, reason
        merged.setdefault(place, {}).update(dict.fromkeys(dependents[base]))
    return [Hole(*place, tuple(ids)) for place, ids in merged.items()]
