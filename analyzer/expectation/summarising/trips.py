"""What bounds each loop of a function, over the function's own inputs."""

from __future__ import annotations

from collections.abc import Iterator

from scalejudge.analyzer.expectation.summarising.sizes import SIZE, Form, Size, Sizes, Trips, sizes_in
from scalejudge.analyzer.expectation.symbolic import algebra, sums
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, ZERO, Atom, Poly
from scalejudge.analyzer.expectation.symbolic.recurrences import Carried, solve_recurrences
from scalejudge.passes.loops import NaturalLoop
from scalejudge.passes.operations import BinaryOp, BranchOp, Operand, StoreOp


def trips_of(sizes: Sizes, loop: NaturalLoop) -> Trips:
    if loop.header not in sizes.trips:
        sizes.trips[loop.header] = _by_exits(sizes, loop)
    return sizes.trips[loop.header]


def _by_exits(sizes: Sizes, loop: NaturalLoop) -> Trips:
    exits = [block for block in sorted(loop.blocks) if not loop.blocks.issuperset(sizes.successors[block])]
    tests = [(block, slack) for block in exits for slack in _slacks(sizes, loop, block)]
    found = [(block, trips) for block, slack in tests if slack and (trips := _solve(sizes, loop, *slack))]
    if not found:
        return Trips(None)
    block, trips = min(found, key=lambda pair: pair[1].size is not None and pair[1].size.constant is None)
    is_always_tested = all(_dominates(sizes, block, latch) for latch in loop.latches)
    return trips._replace(
        is_exact=trips.is_exact and len(tests) == 1, is_certain=trips.is_certain and is_always_tested
    )


def _dominates(sizes: Sizes, above: int, block: int) -> bool:
    while block not in (above, 0):
        block = sizes.dominators[block]
    return block == above


def _slacks(sizes: Sizes, loop: NaturalLoop, block: int) -> list[tuple[Poly, bool] | None]:
    """For each test that must pass to stay: what it keeps positive, or with True only keeps from zero."""
    end = sizes.function.blocks[block].end
    return (
        list(_conditions(sizes, end.condition, end.then in loop.blocks, 0))
        if isinstance(end, BranchOp)
        else [None]
    )


def _conditions(
    sizes: Sizes, operand: Operand, holds: bool, depth: int
) -> Iterator[tuple[Poly, bool] | None]:
    if isinstance(operand, str) and operand in sizes.phis and depth < 4:
        # `a && b` is false from a's block, and b from its own.
        incoming, block = sizes.phis[operand]
        if block not in sizes.headers and sum(value != int(not holds) for _, value in incoming) == 1:
            for source, value in incoming:
                end = sizes.function.blocks[source].end
                if value != int(not holds):
                    yield from _conditions(sizes, value, holds, depth + 1)
                elif isinstance(end, BranchOp):
                    yield from _conditions(sizes, end.condition, end.then != block, depth + 1)
            return
    test = sizes.defining(operand)
    if not isinstance(test, BinaryOp):
        yield None
    elif test.opcode == ("mul" if holds else "either") and test.type in ("u1", ""):
        yield from (found for side in test.operands for found in _conditions(sizes, side, holds, depth + 1))
    elif test.opcode == "ne" and test.type == "u1" and test.right in (0, 1):
        yield from _conditions(sizes, test.left, holds != bool(test.right), depth + 1)
    elif test.opcode in ("lt", "le", "flt", "fle"):
        gap = sizes.value(test.right) - sizes.value(test.left)
        yield (gap + int(test.opcode == "le") if holds else -gap + int(test.opcode == "lt")), False
    elif test.opcode == ("ne" if holds else "eq"):
        yield sizes.value(test.right) - sizes.value(test.left), True
    else:
        yield None


def start_and_next(sizes: Sizes, loop: NaturalLoop, counter: Atom) -> tuple[Poly, Poly] | None:
    """Of a value that the loop carries in a register, or in one variable in memory."""
    size: Size = counter.info
    if size.form is Form.COUNTER and size.block == loop.header:
        incoming = sizes.phis[size.register][0]
        starts, nexts = (
            {sizes.value(v) for at, v in incoming if (at in loop.blocks) == back} for back in (0, 1)
        )
    elif size.form is Form.LOAD and not sizes.is_element(size):
        address = sizes.value(size.parts[0])
        nexts = {value for block in loop.blocks for value in _stored_at(sizes, block, address)}
        earlier = _stored_at(sizes, sizes.dominators[loop.header], address)
        starts = set(earlier[-1:]) or {sizes.value(None)}
    else:
        return None
    return (starts.pop(), nexts.pop()) if len(starts) == 1 == len(nexts) else None


def _stored_at(sizes: Sizes, block: int, address: Poly) -> list[Poly]:
    stores = (each for each in sizes.function.blocks[block].operations if isinstance(each, StoreOp))
    return [sizes.value(store.value) for store in stores if sizes.value(store.address) == address]


def _varies(sizes: Sizes, loop: NaturalLoop, atom: Atom, depth: int = 0) -> bool:
    size: Size = atom.info
    if (
        size.form is Form.PARAMETER
        or size.owner is not sizes
        or (size.block not in loop.blocks and size.register)
    ):
        return False
    if size.form in (Form.COUNTER, Form.EITHER, Form.OTHER) or depth > 4:
        return size.form is not Form.OTHER or size.register[:1] != "@"
    return any(
        _varies(sizes, loop, inner, depth + 1) for part in sizes.parts_of(size) for inner in sizes_in(part)
    )


def _solve(sizes: Sizes, loop: NaturalLoop, slack: Poly, is_unequal: bool) -> Trips | None:
    """With the solver of recurrences that symbolic execution uses."""
    steps = {atom: step for atom in sizes_in(slack) if (step := start_and_next(sizes, loop, atom))}
    involved = {atom for value in (slack, *(step[1] for step in steps.values())) for atom in sizes_in(value)}
    if not steps or any(_varies(sizes, loop, atom) for atom in involved - steps.keys()):
        return None
    start, trip = algebra.now(), algebra.symbol(algebra.COUNTER)
    carried = {atom: algebra.symbol(algebra.CARRIED) for atom in steps}
    renamed = {atom: symbol.poly for atom, symbol in carried.items()}
    forms = solve_recurrences(
        {
            carried[atom]: Carried(first, following.substitute(renamed))
            for atom, (first, following) in steps.items()
        },
        trip,
        start,
    )
    on_trip = slack.substitute(renamed).substitute(forms)
    if is_unequal and on_trip.has(algebra.EXP):  # what is halved ends below 1
        on_trip = sums.slack_of_unequal(on_trip, trip, must_end=True) or on_trip
    bound = None if on_trip.has(algebra.CARRIED) else sums.solve(on_trip, trip, must_end=True)
    if bound is None or not (bound.is_upper or is_unequal):
        return None
    if on_trip.has(algebra.EXP):
        return Trips(_without_logarithm(bound.at), True, True)
    is_in_registers = all(atom.info.form is not Form.LOAD for atom in sizes_in(slack))
    has_constant_step = on_trip.collect({trip}).get(((trip, 1),), on_trip).constant is not None
    return Trips(bound.at, False, True, is_in_registers and has_constant_step)


def _without_logarithm(trips: Poly) -> Poly | None:
    """What they are the logarithm of. A start that is divided out only lessens them."""
    logarithms = [atom for atom in trips.factors if atom.kind == algebra.LOG]
    if len(logarithms) != 1:
        return None if trips.atoms else ONE
    (logarithm,) = logarithms
    argument = logarithm.argument
    argument = argument if trips.terms.get(((logarithm, 1),), 0) > 0 else algebra.power(argument, -1)
    rising = {tuple(pair for pair in monomial if pair[1] > 0): c for monomial, c in argument.terms.items()}
    return Poly(rising)


def without_counters(value: Poly, depth: int = 0) -> Poly:
    """The largest that a value gets, as the counters of the loops around it run through their ranges."""
    counters = [atom for atom in value.factors if atom.kind == SIZE and atom.info.form is Form.COUNTER]
    for atom in sorted(counters) if depth < 4 else ():
        size: Size = atom.info
        loop = size.owner.headers[size.block]
        step, trips = start_and_next(size.owner, loop, atom), trips_of(size.owner, loop)
        slope = value.collect({atom}).get(((atom, 1),), ZERO).constant
        rise = (step[1] - atom.poly).constant if step else None
        if step and slope and rise and trips.size is not None and not trips.is_geometric:
            extreme = step[0] + trips.size * rise if slope * rise > 0 else step[0]
            return without_counters(value.substitute({atom: extreme}), depth + 1)
    return value
