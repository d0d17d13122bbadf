"""Inclusion constraints between sets of locations, and their least solution (Andersen's analysis).

A location is a field of an object; all elements of an array are one. It is also the node for what is stored
there.

The solution can grow as the square of the program, as where many arrays pass through one buffer. So a
solver is given bounds. The objects in a set that passes them are merged into one location, which stands for
any byte of any of them, and all that they point to joins them. That is sound, and it makes the work linear.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

ANYWHERE = -1  # as an offset: some field, or any


class Bounds(NamedTuple):
    targets: float  # of one pointer
    fields: int  # of one object. Past these, offsets mostly come from walking through bytes
    work: float  # a unit is one target of one pointer, or about 100 bytes


class TooMuchWorkError(Exception):
    """The solver needs tighter bounds."""


_EDGE, _NODE = 2, 5  # their work


class AllocationSite:
    """All that one global, local or allocation stands for."""

    __slots__ = ("anywhere", "fields", "is_flat", "is_merged", "may_merge", "owner", "watchers")

    def __init__(self, owner: object = None, is_flat: bool = False, may_merge: bool = True) -> None:
        self.owner, self.is_flat, self.may_merge, self.is_merged = owner, is_flat, may_merge, False
        self.fields: dict[int, int] = {}  # locations by offset
        self.anywhere: int | None = None  # the node for what was copied into it at no known offset
        self.watchers: list[Callable[[int, int], None]] = []  # told of each field, by offset and location


class Pointers:
    def __init__(self, bounds: Bounds, on_merge: Callable[[AllocationSite], None]) -> None:
        self.targets: list[set[int]] = []
        self.place: dict[int, tuple[AllocationSite, int]] = {}  # of each location
        self.copied: set[tuple[int, int]] = set()  # nodes from and to which a block copy moves values
        self.work, self._bounds, self._on_merge = 0, bounds, on_merge
        self._successors: list[set[int]] = []
        self._users: dict[int, list[Callable[[Iterable[int]], None]]] = {}
        self._news: dict[int, set[int]] = {}
        self._queue: deque[int] = deque()
        self._new_fields: list[tuple[AllocationSite, int, int, int]] = []
        self._shifted: dict[tuple[int, int], int] = {}
        self._loaded: dict[int, int] = {}
        self._to_merge: list[AllocationSite] = []
        self._replaced: set[int] = set()  # the locations of merged objects
        self.merged_objects, self.is_finished = 0, False
        self.merged_site = AllocationSite(is_flat=True, may_merge=False)
        self.merged = self.location(self.merged_site, 0)
        self._saturated = {self.merged}  # nodes that had too many targets, and now merge each new one

    def _charge(self, work: int) -> None:
        self.work += work
        if self.work > self._bounds.work:
            raise TooMuchWorkError

    def node(self) -> int:
        self._charge(_NODE)
        self.targets.append(set())
        self._successors.append(set())
        return len(self.targets) - 1

    def location(self, site: AllocationSite, offset: int) -> int:
        if site.is_merged:
            return self.merged
        found = site.fields.get(offset)
        if found is None:
            if offset and (site.is_flat or offset < 0):
                return self.location(site, 0)
            if len(site.fields) > self._bounds.fields and site.may_merge:
                self._to_merge.append(site)
                return self.merged
            found = site.fields[offset] = self.node()
            self.place[found] = site, offset
            if site.anywhere is not None:
                self._link(site.anywhere, found)
            self._tell_watchers(site, ANYWHERE if site.is_flat else offset, found)
        return found

    def _tell_watchers(self, site: AllocationSite, offset: int, node: int) -> None:
        if site.watchers:
            self._new_fields.append((site, offset, node, len(site.watchers)))

    def _anywhere_in(self, site: AllocationSite) -> int:
        if site.is_flat or site.is_merged:
            return self.location(site, 0)
        if site.anywhere is None:
            site.anywhere = self.node()
            for field in site.fields.values():
                self._link(site.anywhere, field)
            self._tell_watchers(site, ANYWHERE, site.anywhere)
        return site.anywhere

    def pointer_to(self, site: AllocationSite, offset: int = 0) -> int:
        node = self.node()
        self.add(node, {self.location(site, offset)})
        return node

    def add(self, node: int, locations: set[int]) -> None:
        known = self.targets[node]
        news = locations - known
        if news and (node in self._saturated or len(known) + len(news) > self._bounds.targets):
            news = self._saturate(node, news)
        elif news and not self._replaced.isdisjoint(news):
            news = self._as_merged(news) - known
        if news:
            known |= news
            self._charge(len(news))
            if node in self._news:
                self._news[node] |= news
            else:
                self._news[node] = news
                self._queue.append(node)

    def _saturate(self, node: int, news: set[int]) -> set[int]:
        """What the node gains in their place."""
        known = self.targets[node]
        sites = {at: self.place[at][0] for at in (news if node in self._saturated else news | known)}
        self._saturated.add(node)
        self._to_merge += [site for site in sites.values() if site.may_merge and not site.is_merged]
        return {self.merged if site.may_merge else at for at, site in sites.items()} - known

    def flow(self, source: int, to: int) -> None:
        if source != to and to not in self._successors[source]:
            self._successors[source].add(to)
            self._charge(_EDGE)
            if self.targets[source]:
                self.add(to, self.targets[source])

    def _link(self, source: int, to: int) -> None:
        self.copied.add((source, to))
        self._charge(_EDGE)
        self.flow(source, to)

    def for_targets(self, node: int, user: Callable[[Iterable[int]], None]) -> None:
        self._users.setdefault(node, []).append(user)
        if known := self.targets[node].difference(self._news.get(node, ())):
            user(known)

    def shifted(self, base: int, offset: int) -> int:
        if (base, offset) not in self._shifted:
            result = self._shifted[base, offset] = self.node()

            def shift(locations: Iterable[int]) -> None:
                places = map(self.place.__getitem__, locations)
                self.add(result, {self.location(site, start + offset) for site, start in places})

            self.for_targets(base, shift)
        return self._shifted[base, offset]

    def loaded(self, address: int) -> int:
        if address not in self._loaded:
            result = self._loaded[address] = self.node()

            def load(locations: Iterable[int]) -> None:
                for location in locations:
                    self.flow(location, result)

            self.for_targets(address, load)
        return self._loaded[address]

    def store(self, address: int, value: int) -> None:
        def store(locations: Iterable[int]) -> None:
            for location in locations:
                self.flow(value, location)

        self.for_targets(address, store)

    def copy(self, to: int, source: int, length: int | None) -> None:
        """Through a buffer, so that the work is the sum of both sides' targets and not their product."""
        buffer = AllocationSite()

        def read(locations: Iterable[int]) -> None:
            for site, start in map(self.place.__getitem__, locations):

                def gather(offset: int, field: int, start: int = start) -> None:
                    if offset == ANYWHERE:
                        self._link(field, self._anywhere_in(buffer))
                    elif offset >= start and (length is None or offset < start + length):
                        self._link(field, self.location(buffer, offset - start))

                self.watch(site, gather)

        def write(locations: Iterable[int]) -> None:
            for site, start in map(self.place.__getitem__, locations):

                def scatter(offset: int, field: int, site: AllocationSite = site, start: int = start) -> None:
                    self._link(
                        field,
                        self._anywhere_in(site)
                        if offset == ANYWHERE
                        else self.location(site, start + offset),
                    )

                self.watch(buffer, scatter)

        self.for_targets(source, read)
        self.for_targets(to, write)

    def watch(self, site: AllocationSite, watcher: Callable[[int, int], None]) -> None:
        self._charge(_EDGE)
        if site.is_merged:
            watcher(ANYWHERE, self.merged)
            return
        site.watchers.append(watcher)
        known = [(ANYWHERE if site.is_flat else offset, field) for offset, field in site.fields.items()]
        for offset, field in known if site.anywhere is None else [*known, (ANYWHERE, site.anywhere)]:
            watcher(offset, field)

    def step(self) -> bool:
        """Passes on what one node has gained. False once nothing is left to pass on."""
        if self._to_merge:
            self._merge(self._to_merge.pop())
        elif self._new_fields:
            site, offset, field, watching = self._new_fields.pop()
            for watcher in site.watchers[:watching]:
                watcher(offset, field)
        elif self._queue:
            node = self._queue.popleft()
            news = self._as_merged(self._news.pop(node))
            for user in list(self._users.get(node, ())):
                user(news)
            for successor in self._successors[node]:
                self.add(successor, news)
        else:
            return False
        return True

    def _as_merged(self, locations: set[int]) -> set[int]:
        return (
            locations if self._replaced.isdisjoint(locations) else locations - self._replaced | {self.merged}
        )

    def _merge(self, site: AllocationSite) -> None:
        if site.is_merged:
            return
        site.is_merged = True
        self.merged_objects += 1
        self._replaced.update(site.fields.values())
        # What was stated of its fields stays, and now holds of the merged location too.
        for node in [*site.fields.values(), *([] if site.anywhere is None else [site.anywhere])]:
            self._link(node, self.merged)
            self.flow(self.merged, node)
        for watcher in site.watchers:
            watcher(ANYWHERE, self.merged)
        site.watchers = []
        self._on_merge(site)

    def finish(self) -> None:
        """Leaves only the solution, in which no merged object has a location of its own."""
        self.is_finished = True
        del self._successors, self._users, self._shifted, self._loaded
        if not self._replaced:
            return
        self.targets = list(map(self._as_merged, self.targets))
        self.place = {
            location: place for location, place in self.place.items() if location not in self._replaced
        }
        moved = ((self.merged if node in self._replaced else node for node in pair) for pair in self.copied)
        self.copied = {(source, to) for source, to in moved if source != to}
