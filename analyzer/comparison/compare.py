"""Puts a comparison together."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from scalejudge.analyzer.comparison.blame import Blame
from scalejudge.analyzer.comparison.blind_spots import blind_spots
from scalejudge.analyzer.comparison.costs import CostChanges
from scalejudge.analyzer.comparison.functions import FunctionChanges
from scalejudge.analyzer.comparison.growth import GrowthChanges
from scalejudge.analyzer.comparison.matching import Matching
from scalejudge.analyzer.comparison.result import STATUSES, Comparison
from scalejudge.analyzer.comparison.version import Version
from scalejudge.analyzer.judge import Judge
from scalejudge.analyzer.provenance.facts import differences

_SOONER = 0.9  # a measured limit moves by less from one set of runs to the next


def compare(old: Version, new: Version, judge: Judge | None = None) -> Comparison:
    matching = Matching(old, new)
    growth, costs = GrowthChanges(matching), CostChanges(matching)
    blame = Blame(matching, growth.new_terms)
    changes = blame.fold(list(growth.changes()))
    functions = FunctionChanges(matching)
    by_summary = list(functions.changes(changes))
    decided = {change.node for change in by_summary}
    changes = [c for c in changes if not (c.status == "undecided" and c.node in decided)] + by_summary
    told = {
        (node, change.status) for change in changes for node in (change.node, matching.anchor(change.node))
    }
    changes += [c for c in costs.changes() if c.basis == "time" or (c.node, c.status) not in told]
    changes.sort(key=lambda change: (STATUSES.index(change.status), change.kind != "growth"))
    for change in changes:
        change.lines = blame.lines(change)
    changes = sorted([*changes, *blind_spots(old, new)], key=lambda change: STATUSES.index(change.status))
    warnings = [*_cautions(old, new, matching), *costs.warnings]
    if judge:
        from scalejudge.analyzer.comparison.opinions import add_opinions

        warnings += add_opinions(changes, matching, judge)
    matched = len(matching.before)
    regions = {"matched": matched, "added": len(new.nodes) - matched, "removed": len(old.nodes) - matched}
    shared = set.intersection(*({basis for node in v.nodes for basis, _ in node.claims} for v in (old, new)))
    scope = []
    if shared:
        scope.append(f"growth in {', '.join(new.parameters)} by the {' and the '.join(sorted(shared))}")
    if costs.compared:
        scope.append(f"cost by {', '.join(costs.compared)}")
    if not scope:
        warnings.append("the two sides have nothing that can be compared")
    described = "; ".join(scope) or "nothing"
    return Comparison(
        old.path,
        new.path,
        new.parameters,
        changes,
        matching.renamed(),
        regions,
        described,
        warnings,
        functions.listed(changes),
        list(_changed_limits(old, new, matching.renamed())),
    )


def _changed_limits(old: Version, new: Version, renamed: dict[str, str]) -> Iterator[dict[str, Any]]:
    before = {(each["kind"], "".join(each["callpath"][-1:])): each for each in old.limits}
    for limit in new.limits:
        name = "".join(limit["callpath"][-1:])
        was = before.pop((limit["kind"], renamed.get(name, name)), None)
        if was is None or limit["first_p"] < _SOONER * was["first_p"]:
            yield limit | {"status": "earlier" if was else "new", "old_first_p": was and was["first_p"]}
    yield from (limit | {"status": "gone", "old_first_p": limit["first_p"]} for limit in before.values())


def _cautions(old: Version, new: Version, matching: Matching) -> Iterator[str]:
    yield from (f"{old.path}: {warning}" for warning in old.warnings if warning not in new.warnings)
    yield from new.warnings
    if 2 * len(matching.before) < min(len(old.nodes), len(new.nodes)):
        yield "most regions have no match; are these two versions of one program?"
    if old.experiment and new.experiment:
        for name, was, now in differences(old.experiment, new.experiment):
            yield f"the two sides also differ in {name}: {was} before, now {now}"
