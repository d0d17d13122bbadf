"""Gives each size that bounds a loop one name in the whole program: its own, where it has one."""

from __future__ import annotations

import keyword
import re
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from scalejudge.analyzer.expectation.summarising.scales import Scales
from scalejudge.analyzer.expectation.summarising.sizes import SIZE, Form, Size, Sizes, sizes_in
from scalejudge.analyzer.expectation.symbolic.algebra import Atom, Number, Poly
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.growth.terms import RANKS, Term
from scalejudge.passes.operations import AddressOp, CallOp, GlobalAddress
from scalejudge.passes.summary import Name

_MAX_PARTS = 3  # of a product that is spelled out in a name


class Named(NamedTuple):
    """A size as `scale * quantity + offset`. Without a name it is a power of p, or a constant."""

    term: Term
    name: str | None = None
    scale: Number = 1
    offset: Number = 0


class Quantities:
    def __init__(self, scales: Scales, parameters: Iterable[str]) -> None:
        self._scales = scales
        self._taken = {*parameters, *formula.FUNCTIONS, *keyword.kwlist}
        self._names: dict[Hashable, str] = {}
        self.declared: dict[str, Name] = {}

    def own(self, sizes: Sizes, line: int, what: str) -> Named:
        """For trips that nothing in the code bounds."""
        function = sizes.function
        name = Name(f"{short_name(function.name)}_{what}_{line}", function.file, line)
        return self._named((function.file, line, what), name)

    def unspelled(self, size: Poly, sizes: Sizes, line: int) -> Named:
        """For a size that has no name. Loops over it share that of the first."""
        offset, function = size.terms.get((), 0), sizes.function
        name = Name(f"{short_name(function.name)}_trips_{line}", function.file, line)
        return self._named(self._key(size - offset), name)._replace(offset=offset)

    def of(self, size: Poly) -> Named | None:
        """None if the program has no name for it."""
        offset = size.terms.get((), 0)
        if size.constant is not None:
            return Named(Term())
        degree = self._scales.of(size)
        if degree.is_whole and degree.grows and not degree.is_rank:
            return Named(Term.of(RANKS, degree.power, degree.log))
        scale = max(size.terms[monomial] for monomial in size.terms if monomial)
        if scale <= 0:
            return None
        bare = (size - offset) / scale
        spelled = self._spell(bare) or self._held_in(bare, size)
        if spelled is None:
            return None
        scope = short_name(sizes_in(bare)[0].info.owner.function.name)
        return self._named(self._key(bare), spelled, scope)._replace(scale=scale, offset=offset)

    def of_container(self, name: Name) -> Named:
        return self._named(name, name._replace(path=name.path + ".size"))

    def _named(self, key: Hashable, spelled: Name, scope: str = "") -> Named:
        if key not in self._names:
            parts = (
                re.sub(r"\W+", "_", part, flags=re.ASCII).strip("_") or "x"
                for part in spelled.path.split(".")
            )
            first = ".".join(
                f"_{part}" if part[0].isdigit() or keyword.iskeyword(part) else part for part in parts
            )
            if first in self._taken and scope.isidentifier() and "." not in first:
                first = f"{scope}.{first}"
            names = (first if copy == 1 else f"{first}_{copy}" for copy in range(1, 1 << 30))
            name = self._names[key] = next(name for name in names if name not in self._taken)
            self._taken.add(name)
            self.declared[name] = spelled
        return Named(Term.of(self._names[key]), self._names[key])

    def _key(self, value: Poly) -> Hashable:
        return frozenset(
            (frozenset((self._atom_key(atom), exponent) for atom, exponent in monomial), coefficient)
            for monomial, coefficient in value.terms.items()
        )

    def _atom_key(self, atom: Atom) -> Hashable:
        if atom.kind != SIZE:
            return atom.kind, self._key(atom.argument)
        size: Size = atom.info
        sizes = size.owner
        if (
            size.form is Form.CALL
            and isinstance(size.operation, CallOp)
            and not any(sizes.value(part).atoms for part in size.parts)
        ):
            return str(size.operation.target), str(size.parts)
        if size.form is not Form.LOAD:
            return atom
        # One variable is one quantity under any name. A field of several objects is known by its spelling.
        locations, name = sizes.aliasing.locations(sizes.definition, size.parts[0]), size.name
        if name is not None and re.search(r"\.(size|lower)\d$", name.path):
            return name
        if len(locations) == 1 and sizes.aliasing.pointers.merged not in locations:
            return locations, 0 if sizes.is_element(size) else _index(size)
        return (name, 0 if sizes.is_element(size) else _index(size)) if name else atom

    def _spell(self, value: Poly) -> Name | None:
        added, taken = ([m for m, c in value.terms.items() if (c > 0) == side] for side in (True, False))
        if len(added) != 1 or len(taken) > 1 or any(atom.kind != SIZE for atom in value.factors):
            return None
        names = [self._name(atom.info) for monomial in (*added, *taken) for atom, _ in monomial]
        known = [name for name in names if name is not None]
        if len(known) < len(names):
            return None
        if not taken and len(names) == 1 and added[0][0][1] == 1:
            return known[0]
        if taken and len(names) == 2:
            end, start = known
            if end.path == start.path + ".size":
                return end
            if end == start:
                return end._replace(path=end.path + "_length")
            return self._held_in(value, value) or end._replace(
                path=f"{start.path}_to_{end.path.rpartition('.')[2]}"
            )
        if taken or len(names) > _MAX_PARTS or (held := self._held_in(value, value)):
            return None if taken or len(names) > _MAX_PARTS else held
        words = [name.path.rpartition(".")[2] for name in known]
        sides = [
            [word for word, (_, e) in zip(words, added[0], strict=True) if (e > 0) == up]
            for up in (True, False)
        ]
        is_linear = all(abs(float(exponent)) == 1 for _, exponent in added[0])
        return (
            known[0]._replace(path="_per_".join("_by_".join(side) for side in sides if side))
            if is_linear
            else None
        )

    def _name(self, size: Size) -> Name | None:
        sizes, name = size.owner, size.name
        if name is not None:
            is_listed = not sizes.is_element(size) and _is_in_array(size)
            return name._replace(path=f"{name.path}_{_index(size) // 4}") if is_listed else name
        return sizes.spelled.get(sizes.value(size.register)) if size.register else None

    @staticmethod
    def _held_in(*values: Poly) -> Name | None:
        owners = (atom.info.owner for value in values for atom in sizes_in(value))
        return next(
            (owner.spelled[value] for owner in owners for value in values if value in owner.spelled), None
        )


def _index(load: Size) -> int:
    """How far past the first element of its array a load at a constant index lies."""
    operand = load.parts[0]
    address = operand if isinstance(operand, GlobalAddress) else load.owner.defining(operand)
    return address.offset - address.field_offset if isinstance(address, GlobalAddress | AddressOp) else 0


def _is_in_array(load: Size) -> bool:
    return _index(load) > 0 and load.name is not None and not re.search(r"\.(size|lower)\d$", load.name.path)


def short_name(function: str) -> str:
    while (shorter := re.sub(r"<[^<>]*>", "", function)) != function:
        function = shorter
    *scopes, name = function.split("::")
    return scopes[-1] if scopes and name.startswith("operator") else name
