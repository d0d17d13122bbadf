"""The summaries of one build, linked by symbol as the linker linked their code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from scalejudge.analyzer.data.regions import Kind, Region, region_id
from scalejudge.analyzer.support.symbols import readable
from scalejudge.passes import fortran, libraries, summary
from scalejudge.passes.loops import find_loops
from scalejudge.passes.operations import CallOp, Operation
from scalejudge.passes.slicing import targets_of

# A symbol, and the number of the module that it is local to (None where every module sees it).
Symbol = tuple[str, int | None]
_BY_POINTER = "*"  # in place of the key of what is called


@dataclass(frozen=True, eq=False)
class Definition:
    function: summary.Function
    module: int

    @cached_property
    def operations(self) -> list[Operation]:
        return [operation for block in self.function.blocks for operation in block.operations]

    @cached_property
    def calls(self) -> list[CallOp]:
        return [operation for operation in self.operations if type(operation) is CallOp]


class Program:
    def __init__(self, summaries: Iterable[str]) -> None:
        self.summaries = tuple(summaries)
        self.modules = list(map(summary.decode, self.summaries))
        self.functions: dict[Symbol, Definition] = {}
        self.globals: dict[Symbol, tuple[summary.Global, int]] = {}
        self._sites: dict[Definition | None, dict[str, list[tuple[str, int, int | None]]]] = {}
        self._hiding: dict[Definition, bool] = {}
        self._aliases: dict[Symbol, Symbol] = {}
        for number, module in enumerate(self.modules):
            for function in module.functions:
                symbol = (function.symbol, number if function.is_local else None)
                self.functions.setdefault(symbol, Definition(function, number))
            for variable in module.globals:
                symbol = (variable.symbol, number if variable.is_local else None)
                # A common block is zero in every file but the one that initialises it.
                if symbol not in self.globals or (self.globals[symbol][0].is_zero and not variable.is_zero):
                    self.globals[symbol] = (variable, number)
        for number, module in enumerate(self.modules):
            for alias, name in module.aliases.items():
                target = self.resolve(name, number)
                self._aliases[alias, target[1]] = target

    def resolve(self, name: str, module: int) -> Symbol:
        """What `name` means inside a module."""
        local = (name, module)
        if local in self.functions or local in self.globals:
            return local
        return self._aliases.get(local) or self._aliases.get((name, None), (name, None))

    @property
    def main(self) -> Definition | None:
        return self.functions.get((fortran.MAIN, None)) or self.functions.get(("main", None))

    @property
    def starters(self) -> list[Definition]:
        """The constructors of globals, and then `main`."""
        constructors = (
            self.functions[self.resolve(name, number)]
            for number, module in enumerate(self.modules)
            for name in module.constructors
        )
        return [*constructors, *filter(None, [self.main])]

    def callee(self, caller: Definition, call: CallOp) -> Definition | None:
        """For a call by name."""
        return self.functions.get(self.resolve(call.symbol, caller.module))

    @cached_property
    def operations(self) -> int:
        """Their number, which the budgets of the analyses follow."""
        return sum(
            len(block.operations) for each in self.functions.values() for block in each.function.blocks
        )

    @cached_property
    def regions_by_key(self) -> dict[str, Definition]:
        return {d.function.key: d for d in self.functions.values() if d.function.role == "region"}

    @cached_property
    def unseen_functions(self) -> dict[str, str]:
        """Names by symbol, of the files that were compiled without counters."""
        listed = (module.build.get("defines_functions", {}) for module in self.modules)
        return {symbol: name for functions in listed for symbol, name in functions.items()}

    @cached_property
    def _members(self) -> dict[str, list[Definition]]:
        members: dict[str, list[Definition]] = {}
        for definition in self.functions.values():
            members.setdefault(definition.function.key, []).append(definition)
        return members

    def definition_at(self, keys: tuple[str, ...]) -> Definition | None:
        """Two files of one name may each have a static function of one name. The caller tells which."""
        found = [each for each in self._members.get(keys[-1], ()) if each.function.role == "region"]
        caller = self.definition_at(keys[:-1]) if found[1:] and keys[1:] else None
        own = (each for each in found if caller and each.module == caller.module)
        return next(own, self.regions_by_key.get(keys[-1]))

    def _with_parts(self, definition: Definition | None) -> list[Definition]:
        """A region and its OpenMP parts. Other files may have a static function with its key."""
        if definition is None:
            return []
        return [each for each in self._members[definition.function.key] if each.module == definition.module]

    def loops_of(self, keys: tuple[str, ...]) -> dict[int, summary.LoopSummary]:
        """A region's loops with those of its OpenMP parts, numbered as in a profile."""
        return {
            function.first_loop + number: loop._replace(
                parent=None if loop.parent is None else function.first_loop + loop.parent
            )
            for function in (member.function for member in self._with_parts(self.definition_at(keys)))
            for number, loop in enumerate(function.loops)
        }

    def first_size(self, member: Definition) -> int:
        """Where the sizes of a region or of one of its OpenMP parts start, among those in a profile."""
        members = (each.function for each in self._with_parts(member))
        return sum(len(each.sizes) for each in members if each.first_loop < member.function.first_loop)

    def is_shared_loop(self, keys: tuple[str, ...], number: int) -> bool:
        """Whether a region's loop lies in one of its OpenMP parts."""
        definition = self.definition_at(keys)
        return definition is not None and number >= len(definition.function.loops)

    def region(self, keys: tuple[str, ...], kind: Kind, parent: Region | None) -> Region:
        """Describes a call path. An MPI or library leaf lies at its caller's first call of it."""
        name, file, line = keys[-1], None, None
        called, hides_loops = self._call_sites(self.definition_at(keys[:-1])) if keys[1:] else {}, True
        sites = tuple(
            called.get(name) or called.get(_BY_POINTER, ()) if kind == "function" else called.get(name, ())
        )
        if kind == "function" and (definition := self.definition_at(keys)):
            hides_loops = name in self._call_sites(definition) or self._hides_loops(definition)
            name, file, line = definition.function.name, definition.function.file, definition.function.line
        elif parent is not None:
            file, line = parent.file, min((line for _, line, _ in sites if line), default=parent.line)
            name = self.unseen_functions.get(name) or readable(name)
        path = (*parent.callpath, name) if parent else (name,)
        return Region(
            region_id(keys), path, kind, file, line, parent.id if parent else None, sites, hides_loops
        )

    def by_keys(self, regions: Iterable[Region]) -> dict[tuple[str, ...], Region]:
        """Of measured call paths, with callers first, those that the summaries can spell."""
        named: dict[str, list[str]] = {}
        for key, definition in self.regions_by_key.items():
            named.setdefault(definition.function.name, []).append(key)
        found: dict[tuple[str, ...], Region] = {}
        spelled: dict[str | None, tuple[str, ...]] = {None: ()}
        for region in (each for each in regions if each.parent in spelled):
            for key in named.get(region.name, [region.name]):
                if region_id(keys := (*spelled[region.parent], key)) == region.id:
                    found[keys], spelled[region.id] = region, keys
        return found

    def foreign_calls(self, key: str) -> list[str]:
        """What a region calls of libraries that the wrapper did not compile, beyond C's, C++'s and MPI's."""
        names = (
            call.symbol
            for member in self._members.get(key, [])
            for call in member.calls
            if call.symbol and not self.callee(member, call)
        )
        return [n for n in dict.fromkeys(names) if not (libraries.is_system(n) or "." in n)]

    def _hides_loops(self, definition: Definition) -> bool:
        """Whether the code that is counted with it, such as a template, has a loop or calls itself."""
        if definition not in self._hiding:
            self._hiding[definition] = True
            callees = {callee for call in definition.calls if (callee := self.callee(definition, call))}
            self._hiding[definition] = definition.function.irreducible or any(
                _has_cycle(callee.function) or self._hides_loops(callee)
                for callee in callees
                if callee.function.role != "region"
            )
        return self._hiding[definition]

    def _call_sites(self, region: Definition | None) -> dict[str, list[tuple[str, int, int | None]]]:
        """A region's calls, by the key of what is called."""
        if region not in self._sites:
            found = self._sites[region] = {}
            for definition in self._with_parts(region):
                function, around = definition.function, _innermost_loops(definition.function)
                for number, block in enumerate(function.blocks):
                    for call in block.calls:
                        called, callee = call.symbol, self.callee(definition, call)
                        names = {libraries.plain_name(called), libraries.costed_name(called, None)}
                        names.add(None if called else _BY_POINTER)
                        for name in filter(None, names | {callee.function.key if callee else None}):
                            found.setdefault(name, []).append((function.file, call.line, around.get(number)))
        return self._sites[region]

    def calls_within(self, name: str, file: str | None) -> Iterator[tuple[str, str, str, int]]:
        """What a region and its helpers call: each symbol, with the user's function, file and line."""
        regions = (
            each
            for each in self.regions_by_key.values()
            if (each.function.name, each.function.file) == (name, file)
        )
        pending: list[tuple[Definition, tuple[str, str, int] | None]] = [(each, None) for each in regions]
        seen = {each for each, _ in pending}
        for definition, outer in pending:
            function = definition.function
            for call in definition.calls:
                place = (
                    outer
                    if outer and function.role == "library"
                    else (function.name, function.file, call.line)
                )
                yield call.symbol, place[0], place[1], place[2]
                if (
                    (callee := self.callee(definition, call))
                    and callee.function.role != "region"
                    and callee not in seen
                ):
                    seen.add(callee)
                    pending.append((callee, place))

    @cached_property
    def mentions_threads(self) -> bool:
        return any(definition.function.role == "part" for definition in self.functions.values())

    def mentions(self, prefix: str | tuple[str, ...]) -> bool:
        """Whether any operation is given a symbol that starts so."""
        operations = (op for definition in self.functions.values() for op in definition.operations)
        given = (o for op in operations for o in (op.arguments if isinstance(op, CallOp) else op.operands))
        return any(isinstance(operand, str) and operand.startswith(prefix) for operand in given)

    @cached_property
    def call_graph(self) -> Any:
        """A networkx graph over definitions, with an edge for each call by name or mention of an address."""
        import networkx

        graph = networkx.DiGraph()
        graph.add_nodes_from(self.functions.values())
        for definition in self.functions.values():
            for operand in (each for operation in definition.operations for each in operation.operands):
                if isinstance(operand, str) and operand[0] == "@":
                    callee = self.functions.get(self.resolve(operand[1:], definition.module))
                    if callee is not None:
                        graph.add_edge(definition, callee)
        return graph


def _has_cycle(function: summary.Function) -> bool:
    forest = find_loops([targets_of(block.end) for block in function.blocks])
    return bool(function.loops or forest.loops or forest.irreducible)


def _innermost_loops(function: summary.Function) -> dict[int, int]:
    """For each block in a loop, that loop's number among the region's."""
    numbers = {loop.header: function.first_loop + number for number, loop in enumerate(function.loops)}
    forest = find_loops([targets_of(block.end) for block in function.blocks]).loops if numbers else ()
    return {block: numbers[loop.header] for loop in forest if loop.header in numbers for block in loop.blocks}


@lru_cache(maxsize=4)
def link(summaries: tuple[str, ...]) -> Program:
    """Raises SummaryError for a damaged summary."""
    return Program(summaries)
