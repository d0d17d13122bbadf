"""Moves block counts to where they cost least, without changing their sum.

This is Knuth and Stevenson's placement of counters. Each block is an arc of a flow graph, between the
junction where control enters it and the one where control leaves it. As much flows into a junction as out of
it, so weight can move from the arcs on one side to those on the other. That clears every arc of a spanning
tree, and the tree takes the busiest arcs first.

Visits, trips and entries are arcs too, and the tree takes them last. They are counted anyway, so the weight
that ends there costs nothing. A plain loop nest then counts only its trips.
"""

from __future__ import annotations

from collections.abc import Iterable

from scalejudge.instrument.interface import WITH_NOTHING, WITH_VISITS, Implied
from scalejudge.passes.counted_loops import fixed_trips
from scalejudge.passes.loops import reverse_postorder
from scalejudge.passes.structure import Shape, tests_last

_OUTSIDE = 0  # the junction of callers, and of calls that may not return: the counts are whole there


class _Sets:
    """Disjoint sets of numbers. The least of a set stands for it."""

    def __init__(self, size: int) -> None:
        self._parents = list(range(size))

    def find(self, member: int) -> int:
        parents = self._parents
        while parents[member] != member:
            parents[member] = parents[parents[member]]
            member = parents[member]
        return member

    def join(self, one: int, other: int) -> bool:
        """False if they were in one set already."""
        one, other = self.find(one), self.find(other)
        self._parents[max(one, other)] = min(one, other)
        return one != other


class _FlowGraph:
    """Its arcs are the blocks, then the entries of each loop, the back edges of each, and the visits."""

    def __init__(self, shape: Shape, escaping: set[int]) -> None:
        blocks, loops = shape.function.blocks, shape.forest.loops
        self.entries = range(len(blocks), len(blocks) + len(loops))
        self.back_edges = range(self.entries.stop, self.entries.stop + len(loops))
        self.visits = self.back_edges.stop
        # An arc leads from 2 * arc + 1 to 2 * arc + 2. Ends that meet are one junction.
        junctions = _Sets(2 * self.visits + 3)

        def connect(arc: int, following: int) -> None:
            junctions.join(2 * arc + 2, 2 * following + 1)

        numbers = {loop.header: number for number, loop in enumerate(loops)}
        for block, targets in enumerate(shape.function.successors):
            for target in targets:
                if (number := numbers.get(target)) is not None:
                    target = (self.back_edges if block in loops[number].blocks else self.entries)[number]
                connect(block, target)
            # A program that fails leaves no profile, so nothing flows into such an end.
            if block in escaping or not (targets or blocks[block].instructions[-1].startswith("  unreach")):
                junctions.join(2 * block + 2, _OUTSIDE)
        for header, number in numbers.items():
            connect(self.entries[number], header)
            connect(self.back_edges[number], header)
        connect(self.visits, 0)
        junctions.join(2 * self.visits + 1, _OUTSIDE)
        self.ends = [
            (junctions.find(2 * arc + 1), junctions.find(2 * arc + 2)) for arc in range(self.visits + 1)
        ]


class _SpanningTree:
    def __init__(self, graph: _FlowGraph, preferred: Iterable[int]) -> None:
        self._ends, self._chords = graph.ends, list[int]()
        self._junctions = 2 * len(graph.ends) + 1
        connected, branches = _Sets(self._junctions), dict[int, list[int]]()
        for arc in preferred:
            start, end = graph.ends[arc]
            if connected.join(start, end):
                branches.setdefault(start, []).append(arc)
                branches.setdefault(end, []).append(arc)
            else:
                self._chords.append(arc)
        # Each junction, the one above it and the arc between them, from the outside down.
        self._downwards = [(_OUTSIDE, _OUTSIDE, -1)]
        for junction, _, reached_by in self._downwards:
            for arc in branches.get(junction, ()):
                if arc != reached_by:
                    self._downwards.append((sum(graph.ends[arc]) - junction, junction, arc))
        del self._downwards[0]

    def cleared(self, weights: list[int]) -> list[int]:
        """Weights that are 0 on the tree, and have the same sum on every way from the outside back to it."""
        owed = [0] * self._junctions
        for junction, above, arc in self._downwards:
            owed[junction] = owed[above] + (weights[arc] if self._ends[arc][0] == above else -weights[arc])
        return [w + owed[start] - owed[end] for w, (start, end) in zip(weights, self._ends, strict=True)]

    def cycles(self) -> list[int]:
        """For each arc, a bit for each chord whose cycle it lies on. Arcs that agree run equally often."""
        through, open_at = [0] * len(self._ends), [0] * self._junctions
        for position, arc in enumerate(self._chords):
            through[arc] = 1 << position
            for junction in self._ends[arc]:
                open_at[junction] ^= 1 << position
        for junction, above, arc in reversed(self._downwards):
            through[arc] = open_at[junction]
            open_at[above] ^= open_at[junction]
        return through


def _busiest_first(shape: Shape, graph: _FlowGraph) -> list[int]:
    """By the depth in loops, and then as if each way out of a branch were as likely as the others."""
    successors, loops = shape.function.successors, shape.forest.loops
    depths, shares = [0] * len(graph.ends), [0.0] * len(graph.ends)
    shares[0], innermost = 1.0, {}
    for loop in loops:
        for block in loop.blocks:
            depths[block] += 1
            innermost[block] = loop
    for block in reverse_postorder(successors):
        for target in successors[block]:
            if target in innermost and innermost[target].header == target:
                shares[target] = 1.0
            else:
                shares[target] += shares[block] / len(successors[block])
    for loop, entries, back_edges in zip(loops, graph.entries, graph.back_edges, strict=True):
        depths[entries], depths[back_edges] = depths[loop.header] - 1, depths[loop.header]
        shares[back_edges] = float("inf")  # there is no block to add its weight in
    return sorted(range(len(graph.ends)), key=lambda arc: (-depths[arc], -shares[arc]))


class Weights:
    """`escaping` are the blocks with a call that may not return. At such a call the counts must be whole."""

    def __init__(self, shape: Shape, weights: list[int], escaping: set[int]) -> None:
        function, loops, graph = shape.function, shape.forest.loops, _FlowGraph(shape, escaping)
        has_node = shape.role in ("region", "part")
        trips = [
            loop.header if tests_last(loop, function.successors, shape) else back_edges
            for loop, back_edges in zip(loops, graph.back_edges, strict=True)
        ]
        # Where no call escapes, entries gather in a local, and their weight is added after the nest.
        stays = [has_node and escaping.isdisjoint(loop.blocks) for loop in loops]
        counted = dict.fromkeys(arc for arc, is_local in zip(graph.entries, stays, strict=True) if is_local)
        counted |= dict.fromkeys(trips if has_node else ())
        counted |= dict.fromkeys([graph.visits] if shape.role == "region" else ())
        others = [arc for arc in _busiest_first(shape, graph) if arc not in counted]
        tree = _SpanningTree(graph, [*others, *counted])
        moved = tree.cleared(weights + [0] * (len(graph.ends) - len(weights)))

        self.per_visit = moved[graph.visits] if graph.visits in counted else 0
        self.loops = [Implied(0, WITH_NOTHING)] * len(loops)
        cycles = tree.cycles() if loops and has_node else []
        for number, loop in enumerate(loops if has_node else ()):
            outer = graph.visits if loop.parent is None else trips[loop.parent]
            entered_with = WITH_NOTHING
            if outer in counted and cycles[outer] == cycles[graph.entries[number]]:
                entered_with = WITH_VISITS if loop.parent is None else shape.first_loop + loop.parent
            fixed = fixed_trips(function, loop) if stays[number] else None
            self.loops[number] = Implied(moved[trips[number]], entered_with, fixed or 0)
        self.at_block = [0 if block in counted else moved[block] for block in range(len(weights))]
        self.at_block[0] += moved[graph.visits] - self.per_visit
        self.per_entry = [moved[arc] if arc in counted else 0 for arc in graph.entries]
        self.on_entering = [0 if arc in counted else moved[arc] for arc in graph.entries]
