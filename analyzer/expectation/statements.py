"""States each call path's expectation, from what the three levels of analysis found."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.regions import (
    Bound,
    BoundedLoop,
    Expected,
    Hole,
    Quantity,
    Region,
    Repeats,
    Source,
)
from scalejudge.analyzer.expectation.counting.costs import Account, Keys
from scalejudge.analyzer.expectation.counting.holes import Holes
from scalejudge.analyzer.expectation.summarising.costs import SummarisedCost
from scalejudge.analyzer.growth.assumptions import Assumption, strongest
from scalejudge.analyzer.growth.bounds import Growth, tidied
from scalejudge.analyzer.growth.terms import UNKNOWN_TRIPS, Term, format_terms
from scalejudge.passes.summary import Name

_NOT_BOUNDED = Growth(upper=frozenset([Term.of(UNKNOWN_TRIPS)]))


def _statement(growth: Growth) -> tuple[str | None, Source, Bound]:
    if growth.holes:
        return None, "unknown", "upper"
    return (
        format_terms(growth.upper),
        "declared" if growth.declared else "proved",
        "tight" if growth.is_tight else "upper",
    )


def expected_of(
    account: Account, holes: Holes, everywhere: set[Assumption], parameters: Sequence[str]
) -> Expected:
    if not account.visits.upper:
        needed = " and ".join(map(str, strongest(account.cost.total.assumes)))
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

    def amount(growth: Growth) -> str | None:
        return None if not is_mpi or growth.holes else format_terms(growth.upper) if growth.upper else "0"

    return Expected(
        expr=expr,
        per_visit=each,
        source=source,
        bound=bound if expr is not None else each_bound,
        assumptions=strongest(assumes),
        reason="; ".join(list(dict.fromkeys(map(str, holes.among(total.holes))))[:3]) or None,
        per_visit_source=each_source,
        per_visit_bound=each_bound,
        calls=amount(calls),
        bytes=amount(moved),
        bytes_per_call=amount(moved_per_call),
        affected_by=None
        if expr is None or account.follows_data
        else _affected_by(account, total, parameters),
        interactions=None if expr is None else _interactions(total, parameters),
        waits=account.waits,
    )


def _affected_by(account: Account, total: Growth, parameters: Sequence[str]) -> tuple[str, ...]:
    mentioned = account.parameters.union(*(term.bases for term in total.upper))
    return tuple(
        name for name in parameters if name in mentioned or (account.kind == "mpi" and name == RANKS)
    )


def _interactions(total: Growth, parameters: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    together = {tuple(name for name in parameters if name in term.bases) for term in total.upper}
    return tuple(sorted(names for names in together if len(names) > 1))


def repeats_of(account: Account) -> tuple[Repeats, ...]:
    """Each holds on its own, also in a region whose whole cost is unknown."""
    if not account.is_complete or account.waits:
        return ()
    found = []
    repeated: list[tuple[int | None, Growth]] = [(None, account.visits), *account.sizes.items()]
    for number, growth in repeated:
        if not growth.holes and (growth.upper or number is not None):
            growth, most = tidied(growth), math.inf if number is None else account.most.get(number, math.inf)
            bound: Bound = "tight" if growth.upper and growth.is_tight else "upper"
            assumes = strongest(growth.assumes)
            found.append(
                Repeats(number, format_terms(growth.upper), bound, assumes, most if most < math.inf else None)
            )
    return tuple(found)


def ranked_holes(
    regions: Mapping[Keys, Region], accounts: Mapping[Keys, Account], holes: Holes
) -> list[Hole]:
    """By the fastest growth that waits on each, then by the number of regions."""
    dependents: dict[str, list[str]] = {}
    degree: dict[str, float] = {}
    for keys, account in accounts.items():
        for base in account.cost.total.holes:
            dependents.setdefault(base, []).append(regions[keys].id)
        for term in account.cost.total.upper:
            known = float(sum(e for name, e in term.powers if e > 0 and not name.startswith(UNKNOWN_TRIPS)))
            degree.update((base, max(known, degree.get(base, 0))) for base in term.bases)
    ranked = sorted(
        dependents, key=lambda base: (-degree[base], -len(dependents[base]), int(base[len(UNKNOWN_TRIPS) :]))
    )
    merged: dict[tuple[str, str, str, int, str], dict[str, None]] = {}
    for base in ranked:
        name, site, reason = holes.by_base[base][:3]
        place = name, site.function, site.file, site.line, reason
        merged.setdefault(place, {}).update(dict.fromkeys(dependents[base]))
    return [Hole(*place, tuple(ids)) for place, ids in merged.items()]


def quantities(
    declared: Mapping[str, Name],
    regions: Mapping[Keys, Region],
    accounts: Mapping[Keys, Account],
    summarised: Mapping[Keys, SummarisedCost],
) -> list[Quantity]:
    """A quantity has a formula if proof bounds every loop that it bounds."""
    users: dict[str, list[str]] = {}
    loops: dict[str, list[BoundedLoop]] = {}
    sizes: dict[str, list[Growth | None]] = {}
    for keys, cost in summarised.items():
        region, account = regions[keys].id, accounts[keys]
        for name in dict.fromkeys(cost.lines.values()):
            users.setdefault(name, []).append(region)
        for number, named in cost.loops.items():
            assert named.name is not None
            loops.setdefault(named.name, []).append(
                BoundedLoop(region, number, float(named.scale), float(named.offset))
            )
            if number in account.sizes or not account.is_complete:  # otherwise it never runs here
                sizes.setdefault(named.name, []).append(
                    account.sizes[number] if account.is_complete else None
                )
    found = []
    for name, ids in users.items():
        known = [size for size in sizes.get(name, ()) if size is not None]
        growth = tidied(sum(known, Growth()))
        is_known = bool(known) and len(known) == len(sizes[name])
        expr, source, _ = _statement(growth if is_known else _NOT_BOUNDED)
        found.append(
            Quantity(name, *declared[name][1:], expr, source, tuple(loops.get(name, ())), tuple(ids))
        )
    return sorted(found, key=lambda quantity: -len(quantity.regions))


def by_quantity(holes: Iterable[Hole], summarised: Iterable[SummarisedCost]) -> list[Hole]:
    """Loops that stop at one size are one hole."""
    names = {place: name for cost in summarised for place, name in cost.lines.items()}
    merged: dict[object, Hole] = {}
    for hole in holes:
        name = names.get((hole.file, hole.line))
        first = merged.setdefault(name or hole, replace(hole, quantity=name))
        merged[name or hole] = replace(first, regions=tuple(dict.fromkeys(first.regions + hole.regions)))
    return list(merged.values())
