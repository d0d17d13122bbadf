"""Each function's own cost, once and over its own inputs, and that cost on each call path."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.expectation.dependence import standard
from scalejudge.analyzer.expectation.summarising.quantities import Named, Quantities
from scalejudge.analyzer.expectation.summarising.sizes import AllSizes, Form, Sizes, Trips, sizes_in
from scalejudge.analyzer.expectation.summarising.trips import trips_of, without_counters
from scalejudge.analyzer.expectation.symbolic.algebra import Atom, Poly
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.growth.covering import leading
from scalejudge.analyzer.growth.terms import UNIT, Order, Term, format_terms
from scalejudge.passes import fortran
from scalejudge.passes.operations import CallOp
from scalejudge.passes.summary import Name

_OVER_A_RANGE = frozenset(
    {"fill", "copy", "accumulate", "transform", "for_each", "count", "count_if", "reverse", "iota", "equal"}
    | {"min_element", "max_element", "inner_product", "partial_sum", "all_of", "any_of", "none_of"}
    | standard.REORDERS
    | standard.SEARCHES
)
_AMORTISED = frozenset({"push_back", "emplace_back", "reserve", "pop_back"})
_MERGED = "a call through merged memory"  # a node of the call graph


class Factor(NamedTuple):
    """A loop, or a call of a library template that loops."""

    sizes: Sizes
    line: int
    trips: Trips
    outer: int | None  # the position of the loop around it, among its region's factors
    number: int | None = None  # of a loop, as profiles count them
    sorts: bool = False
    container: Name | None = None  # the trips are the logarithm of this one's size


class SummarisedCost(NamedTuple):
    """One visit's cost on one call path."""

    order: Order
    loops: dict[int, Named]  # by number, those whose counted trips tell a quantity
    lines: dict[tuple[str, int], str]  # the quantity behind each loop or call, by its file and line
    is_constant: bool  # for certain
    nests: list[tuple[int, Term]]  # each factor's line, and its product with those around it
    unnamed: list[str]  # the quantities that stand for trips which no size bounds


Arguments = tuple[tuple[Atom, Poly], ...]


class Summaries:
    def __init__(self, sizes: AllSizes, quantities: Quantities) -> None:
        self._sizes, self.aliasing, self.quantities = sizes, sizes.aliasing, quantities
        self._factors: dict[Definition, list[Factor]] = {}
        self._callees: dict[Definition, dict[Definition, list[tuple[Definition, CallOp]]]] = {}
        self._loops_inside: dict[Definition, bool] = {}
        self._costs: dict[tuple[Definition, Arguments], SummarisedCost] = {}
        self._passed: dict[tuple[Definition, Definition, Arguments], Arguments] = {}
        self._uncertain: set[Definition] = set()
        # By region: what each call reaches, or None for a pointer that may lead anywhere, and its factor.
        self._calls: dict[Definition, list[tuple[Definition | None, int | None]]] = {}

    def callees(self, region: Definition) -> Mapping[Definition, list[tuple[Definition, CallOp]]]:
        """The regions that it calls, each with those calls, also from its parts and from templates."""
        if region not in self._callees:
            found: dict[Definition, list[tuple[Definition, CallOp]]] = {}
            for caller in self.members(region):
                for call in caller.calls:
                    for callee in self.aliasing.callees(caller, call):
                        if callee.function.role == "region":
                            found.setdefault(callee, []).append((caller, call))
            self._callees[region] = found
        return self._callees[region]

    def members(self, region: Definition) -> list[Definition]:
        """It, and all that runs as part of it."""
        found = {region: None}
        pending = [region]
        while pending:
            for callee in self.aliasing.all_callees(pending.pop()):
                if callee.function.role != "region" and callee not in found:
                    found[callee] = None
                    pending.append(callee)
        return list(found)

    def arguments(self, caller: Definition, given: Arguments, callee: Definition) -> Arguments:
        """The callee's sizes that are the same at each of the caller's calls, in the caller's terms."""
        key = caller, callee, given
        if key not in self._passed:
            if (caller, callee, ()) not in self._passed:
                self._passed[caller, callee, ()] = tuple(self._at_every_call(caller, callee))
            values = dict(given)
            self._passed[key] = tuple(
                (atom, value.substitute(values)) for atom, value in self._passed[caller, callee, ()]
            )
        return self._passed[key]

    def _at_every_call(self, caller: Definition, callee: Definition) -> Iterator[tuple[Atom, Poly]]:
        own, calls = self._sizes[callee], self.callees(caller).get(callee, [])
        parameters = callee.function.parameters if callee not in self.callees(callee) else ()
        for position, register in enumerate(parameters):
            atom = own.value(register).atom
            values = {self._argument(owner, call, callee, position) for owner, call in calls}
            if atom is not None and len(values) == 1 and (value := values.pop()) is not None:
                yield atom, value

    def _argument(self, caller: Definition, call: CallOp, callee: Definition, position: int) -> Poly | None:
        passed = self.aliasing.passed(caller, call, callee)
        if position >= len(passed) or caller.function.role == "library":
            return None
        value = self._sizes[caller].value(passed[position])
        return None if any(atom.info.form is Form.COUNTER for atom in sizes_in(value)) else value

    def cost(self, region: Definition, arguments: Arguments) -> SummarisedCost:
        factors = self.factors_of(region)
        used = frozenset().union(*(factor.trips.size.atoms for factor in factors if factor.trips.size))
        arguments = tuple(pair for pair in arguments if pair[0] in used)
        if (region, arguments) not in self._costs:
            products: list[Term] = []
            given = dict(arguments)
            cost = SummarisedCost(frozenset(), {}, {}, False, [], [])
            for factor in factors:
                term = self._term(factor, given, cost)
                products.append(term if factor.outer is None else term.times(products[factor.outer]))
                cost.nests.append((factor.line, products[-1]))
            is_constant = region not in self._uncertain and all(
                factor.trips.is_certain and factor.trips.size and factor.trips.size.constant is not None
                for factor in factors
            )
            order = leading([UNIT, *products])
            if len(format_terms(order)) > formula.MAX_LENGTH // 2:  # nobody would read it
                whole = self.quantities.own(self._sizes[region], region.function.line, "work")
                order = frozenset([whole.term])
                cost.unnamed.append(str(whole.name))
                cost.lines[region.function.file, region.function.line] = str(whole.name)
            self._costs[region, arguments] = cost._replace(order=order, is_constant=is_constant)
        return self._costs[region, arguments]

    def _term(self, factor: Factor, arguments: Mapping[Atom, Poly], into: SummarisedCost) -> Term:
        sizes, line, trips = factor[:3]
        size = trips.size and without_counters(trips.size)
        is_measure = trips.is_exact and not trips.is_geometric and size == trips.size
        named: Named | None = None
        if factor.container is not None:
            named = self.quantities.of_container(factor.container)
        elif size is not None and (not size.atoms or trips.is_exact or trips.is_geometric):
            named = self.quantities.of(size.substitute(arguments)) or self.quantities.of(size)
            if named is None and is_measure:
                named = self.quantities.unspelled(size, sizes, line)
                into.unnamed.append(str(named.name))
        if named is None:
            named, is_measure, trips = self.quantities.own(sizes, line, "trips"), True, Trips(None)
            into.unnamed.append(str(named.name))
        if named.name is not None:
            into.lines[sizes.function.file, line] = named.name
            if is_measure and factor.number is not None:
                into.loops[factor.number] = named
        logarithm = Term((), tuple((((base, 1),), 1) for base, exponent in named.term.powers if exponent > 0))
        return (
            logarithm if trips.is_geometric else named.term.times(logarithm) if factor.sorts else named.term
        )

    def factors_of(self, region: Definition) -> list[Factor]:
        if region not in self._factors:
            # One visit holds all the calls that a recursion makes.
            calls = Factor(self._sizes[region], region.function.line, Trips(None), None)
            self._factors[region] = [calls] if region in self._recursive else []
            self._collect(region, region, 0 if region in self._recursive else None, {region})
        return self._factors[region]

    def loops_around(self, caller: Definition, callee: Definition) -> set[int | None]:
        """For each of the caller's calls that leads to the callee, the innermost of its factors around it."""
        self.factors_of(caller)

        def leads_there(called: Definition) -> bool:
            return called is callee or (called.function.role != "region" and callee in self.callees(called))

        calls = self._calls.get(caller, ())
        known = {outer for called, outer in calls if called and leads_there(called)}
        return known or {outer for called, outer in calls if called is None}

    @cached_property
    def _recursive(self) -> set[Definition]:
        import networkx

        graph = networkx.DiGraph(
            (caller, callee) for callee, calls in self.aliasing.calls_of.items() for caller, _ in calls
        )
        for caller, instances in self.aliasing.instances.items():
            if any(each.open_calls for each in instances):
                graph.add_edge(caller, _MERGED)
        graph.add_edges_from((_MERGED, callee) for callee in self.aliasing.escaped)
        cycles = (part for part in networkx.strongly_connected_components(graph) if len(part) > 1)
        return set(networkx.nodes_with_selfloops(graph)).union(*cycles)

    def _collect(
        self, region: Definition, member: Definition, outer: int | None, active: set[Definition]
    ) -> None:
        factors, sizes, function = self._factors[region], self._sizes[member], member.function
        numbers = {loop.header: number for number, loop in enumerate(function.loops)}
        around: dict[int, int] = {}
        if function.irreducible:
            factors.append(Factor(sizes, function.line, Trips(None), outer))
        for loop in sizes.loops:
            number = numbers.get(loop.header)
            line = function.line if number is None else function.loops[number].line
            counted = None if number is None else function.first_loop + number
            factors.append(
                Factor(sizes, line, trips_of(sizes, loop), around.get(loop.header, outer), counted)
            )
            around.update(dict.fromkeys(loop.blocks, len(factors) - 1))
        if len(sizes.loops) < len(function.loops) and function.catches:
            self._uncertain.add(region)
        for number, block in enumerate(function.blocks):
            for call in block.calls:
                if not call.symbol:
                    self._calls.setdefault(region, []).append((None, around.get(number, outer)))
                for callee in self._called(region, member, call):
                    inside = around.get(number, outer)
                    if callee.function.role == "part" and callee not in active:
                        self._uncertain.add(region)  # every thread runs it
                        self._collect(region, callee, inside, active | {callee})
                        continue
                    if callee.function.role == "library":
                        for factor in self._template(sizes, call, callee, inside):
                            factors.append(factor)
                            inside = len(factors) - 1
                    # A library may call back any number of times.
                    if not self.aliasing.externals(member, call):
                        self._calls.setdefault(region, []).append((callee, inside))

    def _called(self, region: Definition, member: Definition, call: CallOp) -> list[Definition]:
        named = self.aliasing.program.callee(member, call)
        callees = [named] if named else self.aliasing.callees(member, call)
        if (not callees and not self.aliasing.externals(member, call)) or self.aliasing.is_open(member, call):
            self._uncertain.add(region)
        return callees

    def _template(
        self, sizes: Sizes, call: CallOp, callee: Definition, outer: int | None
    ) -> Iterator[Factor]:
        if standard.STRINGS.match(callee.function.symbol) or not self._has_loop(callee):
            return
        described, line = standard.standard(callee.function), call.line
        owner, name = described[:2] if described else ("", "")
        first, second, *_ = (*map(sizes.value, call.arguments[:2]), None, None)
        length = Trips(second - first if first and second else None, is_exact=True)
        if reduction := fortran.REDUCTION.fullmatch(callee.function.symbol):
            yield Factor(sizes, line, Trips(sizes.elements(call, int(reduction[1])), is_exact=True), outer)
        elif owner in standard.TREES and name not in ("new", "delete", "clear", "operator="):
            label = (
                Name(f"container_{line}", sizes.function.file, line)
                if call.name is None
                else sizes.names[call.name]
            )
            yield Factor(sizes, line, Trips(None, True), outer, container=label)
        elif (owner in standard.TABLES and name not in ("new", "delete", "clear")) or name in _AMORTISED:
            return
        elif owner == "vector" and name in ("new", "resize", "assign") and not self._is_pointer(sizes, call):
            yield Factor(sizes, line, Trips(second, is_exact=True), outer)
        elif not owner and (name in _OVER_A_RANGE or name in standard.SORTS or name in standard.BISECTIONS):
            trips = length._replace(is_geometric=name in standard.BISECTIONS)
            yield Factor(sizes, line, trips, outer, sorts=name in standard.SORTS)
        else:
            yield Factor(sizes, line, Trips(None), outer)

    def _is_pointer(self, sizes: Sizes, call: CallOp) -> bool:
        locations = (
            self.aliasing.locations(sizes.definition, call.arguments[1])
            if len(call.arguments) > 1
            else frozenset()
        )
        return any(self.aliasing.pointers.place[at][0] is not self.aliasing.outside for at in locations)

    def _has_loop(self, definition: Definition) -> bool:
        """Recursion counts as one."""
        if definition not in self._loops_inside:
            self._loops_inside[definition] = True
            program = self.aliasing.program
            callees = (program.callee(definition, call) for call in definition.calls)
            self._loops_inside[definition] = bool(self._sizes[definition].loops) or any(
                self._has_loop(callee)
                for callee in callees
                if callee
                and callee.function.role == "library"
                and not standard.STRINGS.match(callee.function.symbol)
            )
        return self._loops_inside[definition]
