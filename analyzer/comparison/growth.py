"""Finds the regions whose growth has changed.

Refactoring moves work between regions. So a term counts as new only if it outgrows what the region and its
callees had before, and also what other regions have lost.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

from scalejudge.analyzer.comparison.matching import Matching
from scalejudge.analyzer.comparison.new_terms import NewTerms, unknowns_in
from scalejudge.analyzer.comparison.result import Change, Status
from scalejudge.analyzer.comparison.version import QUANTITIES, Basis, GrowthClaim, Quantity, VersionRegion
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.growth.terms import UNKNOWN_TRIPS, Term, format_terms

_NOUNS = {"work": "Work", "messages": "Messages in sequence", "bytes": "Bytes"}
_BASES = {"code": "by the code", "counts": "by the counts"}
_ROUGH_GROWTH = 1.5  # of new over old, across the runs, before a formula that fits only roughly is believed
_OLD_ONLY = 10**6  # added to the number of an unknown trip count that the new version lacks
_Key = tuple[Basis, Quantity]


class GrowthChanges:
    def __init__(self, matching: Matching) -> None:
        self.matching, self.old, self.new = matching, matching.old, matching.new
        self.new_terms = NewTerms(self.old.assumes | self.new.assumes)
        self._align_unknowns()
        self._unknowns = {unknown.symbol: unknown for unknown in self.new.unknown_trips}
        self._lost, self._gained = cache(self._lost), cache(self._gained)  # type: ignore[method-assign]

    def _align_unknowns(self) -> None:
        """Unknown trip counts with the same reason, function and order are taken as equal."""
        renamed = {old: new for new, old in self.matching.renamed().items()}
        unpaired: dict[tuple[str, str], list[str]] = {}
        for unknown in sorted(self.new.unknown_trips, key=lambda unknown: unknown.line):
            unpaired.setdefault((unknown.function, _without_names(unknown.reason)), []).append(unknown.symbol)
        symbols = {}
        for number, unknown in enumerate(
            sorted(self.old.unknown_trips, key=lambda unknown: unknown.line), _OLD_ONLY
        ):
            same = unpaired.get(
                (renamed.get(unknown.function, unknown.function), _without_names(unknown.reason))
            )
            symbols[unknown.symbol] = same.pop(0) if same else f"{UNKNOWN_TRIPS}{number}"
        self._new_unknowns = {symbol for left in unpaired.values() for symbol in left}

        names = {name: ((symbols.get(name, name), 1),) for name in (*self.old.parameters, *symbols)}

        def aligned(terms: tuple[Term, ...]) -> tuple[Term, ...]:
            return tuple(term.substituted(names) for term in terms)

        for node in self.old.nodes if symbols else ():
            node.claims = {
                key: GrowthClaim(aligned(c.terms), aligned(c.sure)) for key, c in node.claims.items()
            }
            node.per_visit = frozenset(aligned(tuple(node.per_visit)))

    def changes(self) -> Iterator[Change]:
        for node in self.new.nodes:
            for quantity in QUANTITIES:
                if change := self._change(node, quantity):
                    yield change
        for node in self.old.nodes:
            if node not in self.matching.after and node.caller in self.matching.after:
                yield from filter(None, (self._removal(node, quantity) for quantity in QUANTITIES))

    def _change(self, node: VersionRegion, quantity: Quantity) -> Change | None:
        by_code, by_counts = (self._compare(node, (basis, quantity)) for basis in ("code", "counts"))
        if self._is_known(node, ("counts", quantity)):
            # Counts overrule a bound and a declaration, but small runs may not show a term that is proved.
            claim = node.claims.get(("code", quantity))
            is_proved = (
                by_code and claim and by_code.status == "regression" and set(by_code.terms) & set(claim.sure)
            )
            return by_code if is_proved else by_counts
        if by_code or self._is_known(node, ("code", quantity)):
            return by_code or self._hidden_edit(node, quantity)
        if quantity == "work" and self.matching.is_changed(node) and not self.new.experiment:
            return self._undecided(node, quantity, "Its code has changed, and it polls MPI or a clock.")
        if quantity == "work" and self.matching.is_changed(node):
            return self._undecided(node, quantity, "Its code has changed, and no formula fits its counts.")
        return None

    def _is_known(self, node: VersionRegion, key: _Key) -> bool:
        before = self.matching.before.get(node)
        if before is None:
            return key in node.claims and any(k[0] == key[0] for old in self.old.nodes for k in old.claims)
        return key in node.claims and key in before.claims

    def _compare(self, node: VersionRegion, key: _Key) -> Change | None:
        if not self._is_known(node, key):
            return None
        before, claim = self.matching.before.get(node), node.claims[key]
        was = before.claims[key].terms if before else ()
        if not (gained := self.new_terms.beyond(was, claim.terms)):
            lost = self.new_terms.beyond(claim.terms, was)
            is_sure = (
                before and set(lost) & set(before.claims[key].sure) and self._is_borne_out(node, before, key)
            )
            return self._fall(node, key, was, claim.terms, lost) if is_sure else None
        anchor = self.matching.anchor(node)
        around = list(self.matching.before[anchor].subtree()) if anchor else self.old.nodes
        fresh = self.new_terms.beyond([*_terms(around, key), *self._lost(key)], gained)
        if not fresh:
            if before is None or not self._is_borne_out(before, node, key):
                return None
            came = not self.new_terms.beyond(self._lost(key), gained)
            remark = ", which other regions had before" if came else ", which is no more than its callees had"
            return self._made("neutral", node, key, was, claim.terms, remark)
        if not self._is_borne_out(before, node, key):
            return None
        return self._rise(node, key, was, fresh, around)

    def _rise(
        self,
        node: VersionRegion,
        key: _Key,
        was: tuple[Term, ...],
        fresh: list[Term],
        around: list[VersionRegion],
    ) -> Change:
        """The region has `fresh` terms, which none of the old regions `around` it had."""
        before, claim = self.matching.before.get(node), node.claims[key]
        if reason := self._obstacle(node, key, fresh, was):
            return self._undecided(node, key[1], reason, was, claim.terms)
        is_sure = bool(self.new_terms.beyond([*was, *self._lost(key)], claim.sure))
        remark = (
            ""
            if is_sure or all(map(unknowns_in, fresh))
            else ". That is an upper bound, which the data may not reach"
        )
        if not is_sure and self.matching.is_changed(node) is False and not self._caller_changed(node):
            return self._undecided(
                node, key[1], "Its upper bound has risen, though its code is the same.", was, claim.terms
            )
        gone = (
            each
            for each in around
            if each not in self.matching.after and self.matching.anchor(each) is before
        )
        old = [*was, *_terms(gone, key)] if before else _terms(around, key)
        return replace(self._made("regression", node, key, old, claim.terms, remark), terms=tuple(fresh))

    def _caller_changed(self, node: VersionRegion) -> bool:
        return any(self.matching.is_changed(caller) for caller in node.callers())

    def _obstacle(self, node: VersionRegion, key: _Key, fresh: list[Term], was: Iterable[Term]) -> str | None:
        """Why terms that look new may not be."""
        is_changed = self.matching.is_changed(node)
        reasons = []
        for term in fresh:
            unknowns = [self._unknowns[symbol] for symbol in sorted(unknowns_in(term))]
            suspect = [
                each
                for each in unknowns
                if each.symbol in self._new_unknowns or (is_changed and each.function == node.region.name)
            ]
            if suspect:
                unknown = suspect[0]
                reasons.append(f"Proof stops at line {unknown.line} in {unknown.function}: {unknown.reason}.")
            elif any(unknowns_in(other) - unknowns_in(term) for other in (*was, *self._lost(key))):
                reasons.append(
                    "The old version had a loop that proof could not bound, which may have cost as much."
                )
            else:
                return None
        if self._unknown_is_gone(key):
            return "The old version had a region of unknown cost, whose work may have moved here."
        return reasons[0]

    def _unknown_is_gone(self, key: _Key) -> bool:
        gone = (old for old in self.old.nodes if old not in self.matching.after)
        return any(key not in old.claims and (old.region.kind == "mpi") == (key[1] != "work") for old in gone)

    def _is_borne_out(self, small: VersionRegion | None, large: VersionRegion, key: _Key) -> bool:
        """Two rough fits may differ in their terms and not in their values, so the values must part too."""
        claims = [node.claims[key] for node in (small, large) if node]
        if not any(claim.model for claim in claims):
            return True
        if small is None:
            return False
        below, above = (claim.model or format_terms(claim.terms) for claim in claims)
        ranges = {name: [v for v in values if v > 0] or [1.0] for name, values in self.new.measured.items()}
        largest = {name: values[-1] for name, values in ranges.items()}

        def ratio(point: dict[str, float]) -> float:
            return formula.evaluate(above, point) / (formula.evaluate(below, point) or math.nan)

        starts = (largest | {name: values[len(values) > 3]} for name, values in ranges.items())
        return any(ratio(largest) > _ROUGH_GROWTH * ratio(start) > 0 for start in starts)

    def _hidden_edit(self, node: VersionRegion, quantity: Quantity) -> Change | None:
        """An unchanged formula says nothing of an edit behind an unknown trip count or a declaration."""
        if quantity != "work" or not self.matching.is_changed(node):
            return None
        symbols = {symbol for term in node.claims["code", quantity].terms for symbol in unknowns_in(term)}
        if own := [
            self._unknowns[s] for s in sorted(symbols) if self._unknowns[s].function == node.region.name
        ]:
            return self._undecided(
                node,
                quantity,
                f"Its code has changed, and proof stops at line {own[0].line}: {own[0].reason}.",
            )
        if node.is_declared:
            return self._undecided(
                node, quantity, "Its code has changed, and its cost is declared, not proved."
            )
        return None

    def _lost(self, key: _Key) -> set[Term]:
        return self._one_sided(self.old.nodes, self.matching.after, key)

    def _gained(self, key: _Key) -> set[Term]:
        return self._one_sided(self.new.nodes, self.matching.before, key)

    def _one_sided(
        self, nodes: list[VersionRegion], partners: dict[VersionRegion, VersionRegion], key: _Key
    ) -> set[Term]:
        return {
            term
            for node in nodes
            for term in self.new_terms.beyond(
                _terms(filter(None, [partners.get(node)]), key), _terms([node], key)
            )
        }

    def _fall(
        self, node: VersionRegion, key: _Key, old: Iterable[Term], new: Iterable[Term], lost: list[Term]
    ) -> Change | None:
        anchor = self.matching.anchor(node)
        stays = anchor and self.matching.after.get(anchor, anchor).subtree()
        others = [*self._gained(key), *_terms(stays or (), key)]
        if any(map(unknowns_in, [*self._gained(key), *new])) or not self.new_terms.beyond(others, lost):
            return None
        return self._made("improvement", node, key, old, new)

    def _removal(self, node: VersionRegion, quantity: Quantity) -> Change | None:
        key: _Key = ("code", quantity)
        gone = [old for old in node.subtree() if old not in self.matching.after and key in old.claims]
        terms = [term for old in gone for term in old.claims[key].sure]
        change = self._fall(node, key, terms, (), terms) if terms else None
        if change:
            change.message = f"It is gone, and with it {_NOUNS[quantity].lower()} that grew as {change.old}."
        return change

    def _text(self, terms: Iterable[Term]) -> str:
        return (
            re.sub(
                rf"{re.escape(UNKNOWN_TRIPS)}\d+",
                UNKNOWN_TRIPS,
                " + ".join(map(str, self.new_terms.needed(terms))),
            )
            or "0"
        )

    def _made(
        self,
        status: Status,
        node: VersionRegion,
        key: _Key,
        old: Iterable[Term],
        new: Iterable[Term],
        remark: str = "",
    ) -> Change:
        was, now, (basis, quantity) = self._text(old), self._text(new), key
        step = f"{was} before, now {now}"
        if node not in self.matching.before:
            step = f"{now} in this new region, where its caller had {was} in all"
        message = f"{_NOUNS[quantity]}: {step} ({_BASES[basis]}){remark}."
        if "?" in now:
            message += " A ? is an unknown trip count, taken to be as it was."
        return Change(status, "growth", node, quantity, was, now, basis, message)

    def _undecided(
        self,
        node: VersionRegion,
        quantity: Quantity,
        reason: str,
        old: Iterable[Term] = (),
        new: Iterable[Term] = (),
    ) -> Change:
        was, now = (self._text(terms) if (terms := list(each)) else "unknown" for each in (old, new))
        return Change("undecided", "growth", node, quantity, was, now, "code", reason)


def _terms(nodes: Iterable[VersionRegion], key: _Key) -> list[Term]:
    return list({term: None for node in nodes if key in node.claims for term in node.claims[key].terms})


def _without_names(reason: str) -> str:
    return re.sub(r"`[^`]*`|\d+", "", reason)
