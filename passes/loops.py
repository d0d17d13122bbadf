"""Natural loops of a control-flow graph, given as each block's successors. Block 0 is the entry."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

Graph = Sequence[Sequence[int]]


class NaturalLoop(NamedTuple):
    header: int
    blocks: frozenset[int]
    latches: tuple[int, ...]
    parent: int | None  # position in the same list

    def exits(self, successors: list[list[int]]) -> list[int]:
        """The blocks outside it that it leads to."""
        return sorted({target for number in self.blocks for target in successors[number]} - self.blocks)


class LoopForest(NamedTuple):
    loops: tuple[NaturalLoop, ...]  # outer before inner, otherwise in source order
    irreducible: bool  # some cycle can be entered at two places, and is in no loop


def predecessors_of(successors: Graph) -> list[list[int]]:
    predecessors: list[list[int]] = [[] for _ in successors]
    for block, targets in enumerate(successors):
        for target in targets:
            predecessors[target].append(block)
    return predecessors


def reverse_postorder(successors: Graph | Mapping[int, Sequence[int]], entry: int = 0) -> list[int]:
    """Reachable blocks, each before its successors but for back edges, and close to source order."""
    seen, order = {entry}, []
    stack = [(entry, sorted(successors[entry]))]
    while stack:
        block, pending = stack[-1]
        if not pending:
            order.append(block)
            stack.pop()
        elif (target := pending.pop()) not in seen:
            seen.add(target)
            stack.append((target, sorted(successors[target])))
    return order[::-1]


def reachable_blocks(successors: Graph, start: int, avoiding: Collection[int]) -> set[int]:
    seen, pending = {start}, [start]
    while pending:
        for target in successors[pending.pop()]:
            if target not in seen and target not in avoiding:
                seen.add(target)
                pending.append(target)
    return seen


def components(successors: Graph) -> list[int]:
    """For each node, the first node of its strongly connected component, by Kosaraju's two passes."""
    count = len(successors)
    predecessors, found = predecessors_of(successors), dict[int, int]()
    for node in reverse_postorder([*successors, range(count)], count)[1:]:
        if node not in found:
            found.update(dict.fromkeys(reachable_blocks(predecessors, node, found), node))
    return [found[node] for node in range(count)]


def immediate_dominators(successors: Graph, entry: int = 0) -> dict[int, int]:
    """By iteration to a fixed point. networkx has this too, but importing it slows every compile."""
    order = reverse_postorder(successors, entry)
    position = {block: index for index, block in enumerate(order)}
    predecessors = predecessors_of(successors)
    dominator = {entry: entry}
    changed = True
    while changed:
        changed = False
        for block in order[1:]:
            common, *others = [source for source in predecessors[block] if source in dominator]
            for other in others:
                while common != other:
                    if position[common] > position[other]:
                        common = dominator[common]
                    else:
                        other = dominator[other]
            if dominator.get(block) != common:
                dominator[block] = common
                changed = True
    return dominator


def find_loops(successors: Graph) -> LoopForest:
    position = {block: index for index, block in enumerate(reverse_postorder(successors))}
    retreating = [
        (block, target)
        for block in position
        for target in successors[block]
        if position[target] <= position[block]
    ]
    if not retreating:
        return LoopForest((), False)
    dominator = immediate_dominators(successors)
    latches: dict[int, set[int]] = {}
    irreducible = False
    for latch, header in retreating:
        ancestor = latch
        while position[ancestor] > position[header]:
            ancestor = dominator[ancestor]
        if ancestor == header:
            latches.setdefault(header, set()).add(latch)
        else:
            irreducible = True

    predecessors = predecessors_of(successors)
    loops: list[NaturalLoop] = []
    innermost: dict[int, int] = {}
    for header in sorted(latches, key=position.__getitem__):
        body, pending = {header}, list(latches[header])
        while pending:
            block = pending.pop()
            if block not in body and block in position:
                body.add(block)
                pending += predecessors[block]
        loops.append(
            NaturalLoop(header, frozenset(body), tuple(sorted(latches[header])), innermost.get(header))
        )
        innermost.update(dict.fromkeys(body, len(loops) - 1))
    return LoopForest(tuple(loops), irreducible)
