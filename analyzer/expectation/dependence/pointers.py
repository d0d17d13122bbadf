"""Inclusion constraints between sets of locations, and their least solution (Andersen's analysis).

A location is a field of an object; all elements of an array are one. It is also the node for what is stored
there.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable

MAX_FIELDS = 400  # past these, an offset comes from walking through bytes


class Site:
    """All that one global, local or allocation stands for."""

    __slots__ = ("fields", "is_flat", "owner", "watchers")

    def __init__(self, owner: object = None, is_flat: bool = False) -> None:
        self.owner, self.is_flat = owner, is_flat
        self.fields: dict[int, int] = {}  # locations by offset
        self.watchers: list[Callable[[int, int], None]] = []  # told of each field, by offset and location


class Pointers:
    def __init__(self) -> None:
        self.targets: list[set[int]] = []
        self.place: dict[int, tuple[Site, int]] = {}  # of each location
        self.copied: set[tuple[int, int]] = set()  # locations from and to which a block copy moves values
        self._successors: list[set[int]] = []
        self._users: dict[int, list[Callable[[Iterable[int]], None]]] = {}
        self._news: dict[int, set[int]] = {}
        self._queue: deque[int] = deque()
        self._new_fields: list[tuple[Site, int, int, int]] = []
        self._shifted: dict[tuple[int, int], int] = {}
        self._loaded: dict[int, int] = {}

    def node(self) -> int:
        self.targets.append(set())
        self._successors.append(set())
        return len(self.targets) - 1

    def location(self, site: Site, offset: int) -> int:
        found = site.fields.get(offset)
        if found is None:
            if offset and (site.is_flat or offset < 0 or len(site.fields) > MAX_FIELDS):
                return self.location(site, 0)
            found = site.fields[offset] = self.node()
            self.place[found] = site, offset
            if site.watchers:
                self._new_fields.append((site, offset, found, len(site.watchers)))
        return found

    def pointer_to(self, site: Site, offset: int = 0) -> int:
        node = self.node()
        self.add(node, {self.location(site, offset)})
        return node

    def add(self, node: int, locations: set[int]) -> None:
        if news := locations - self.targets[node]:
            self.targets[node] |= news
            if node in self._news:
                self._news[node] |= news
            else:
                self._news[node] = news
                self._queue.append(node)

    def flow(self, source: int, to: int) -> None:
        if source != to and to not in self._successors[source]:
            self._successors[source].add(to)
            if self.targets[source]:
                self.add(to, self.targets[source])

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
        buffer = Site()

        def link(first: int, second: int) -> None:
            self.copied.add((first, second))
            self.flow(first, second)

        def read(locations: Iterable[int]) -> None:
            for site, start in map(self.place.__getitem__, locations):

                def gather(offset: int, field: int, start: int = start) -> None:
                    if offset >= start and (length is None or offset < start + length):
                        link(field, self.location(buffer, offset - start))

                self.watch(site, gather)

        def write(locations: Iterable[int]) -> None:
            for site, start in map(self.place.__getitem__, locations):

                def scatter(offset: int, field: int, site: Site = site, start: int = start) -> None:
                    link(field, self.location(site, start + offset))

                self.watch(buffer, scatter)

        self.for_targets(source, read)
        self.for_targets(to, write)

    def watch(self, site: Site, watcher: Callable[[int, int], None]) -> None:
        site.watchers.append(watcher)
        for offset, field in list(site.fields.items()):
            watcher(offset, field)

    def step(self) -> bool:
        """Passes on what one node has gained. False once nothing is left to pass on."""
        if self._new_fields:
            site, offset, field, watching = self._new_fields.pop()
            for watcher in site.watchers[:watching]:
                watcher(offset, field)
        elif self._queue:
            node = self._queue.popleft()
            news = self._news.pop(node)
            for user in list(self._users.get(node, ())):
                user(news)
            for successor in self._successors[node]:
                self.add(successor, news)
        else:
            return False
        return True
