"""Where in the source each region is called, and from inside which loops."""

from __future__ import annotations

from functools import cached_property

from scalejudge.analyzer.data.experiment import Experiment, LoopCounts
from scalejudge.analyzer.data.regions import Site
from scalejudge.analyzer.growth import mpi_costs


class CallTree:
    """Regions go by their position in the experiment."""

    def __init__(self, experiment: Experiment) -> None:
        self._regions = experiment.regions
        position = {region.id: index for index, region in enumerate(self._regions)}
        self.parents = [position.get(region.parent or "") for region in self._regions]
        self.children: dict[int | None, list[int]] = {}
        for index, parent in enumerate(self.parents):
            self.children.setdefault(parent, []).append(index)
        self.loops: dict[int, dict[int, LoopCounts]] = {}
        for loop in experiment.loops:
            self.loops.setdefault(loop.region, {})[loop.number] = loop

    def wraps_mpi(self, region: int) -> bool:
        """Whether it only passes a call on, so that its caller is the code to look at."""
        here, children = self._regions[region], self.children.get(region, [])
        calls = [self._regions[child] for child in children if self._regions[child].kind == "mpi"]
        if here.kind != "function" or not here.sites or len(calls) != 1:
            return False
        is_named_so = mpi_costs.is_named_after(here.name, calls[0].name)
        return is_named_so or (len(children) == len(calls[0].sites) == 1 and region not in self.loops)

    def outermost_wrapper(self, region: int) -> int:
        """The region itself, if it has none."""
        parent = self.parents[region]
        is_wrapped = parent is not None and self._regions[region].kind == "mpi" and self.wraps_mpi(parent)
        return parent if parent is not None and is_wrapped else region

    def own_sites(self, region: int) -> list[Site]:
        here = self._regions[region]
        return [Site(here.callpath[-2], file, line) for file, line, _ in here.sites if line]

    def call_sites(self, region: int) -> list[Site]:
        """Those of its wrapper first."""
        wrapper = self.outermost_wrapper(region)
        return [*(self.own_sites(wrapper) if wrapper != region else ()), *self.own_sites(region)]

    def loops_around(self, region: int) -> set[int]:
        """Those of its caller in which it is called, at any depth."""
        parent = self.parents[region]
        loops, found = self.loops.get(-1 if parent is None else parent, {}), set()
        for _, _, number in self._regions[region].sites:
            while number is not None and number in loops:
                found.add(number)
                number = loops[number].parent
        return found

    def is_collective(self, region: int, loop: int) -> bool:
        """Whether a collective is called within the loop, so that all ranks make its trips together."""
        return (region, loop) in self._collective_loops

    @cached_property
    def _collective_loops(self) -> set[tuple[int | None, int]]:
        holds = [here.kind == "mpi" and mpi_costs.is_collective(here.name) for here in self._regions]
        found: set[tuple[int | None, int]] = set()
        for region, parent in reversed(list(enumerate(self.parents))):
            if holds[region] and parent is not None:
                holds[parent] = True
                found.update((parent, loop) for loop in self.loops_around(region))
        return found
