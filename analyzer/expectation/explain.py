"""The derivation of a function's expectation, loop by loop."""

from __future__ import annotations

import linecache
import os
import re
from collections.abc import Iterator

from scalejudge.analyzer.expectation.analysis import Analysis
from scalejudge.analyzer.expectation.counting.costs import Keys, Step, What
from scalejudge.analyzer.growth.bounds import Growth, tidied
from scalejudge.analyzer.growth.terms import format_terms
from scalejudge.analyzer.support.errors import InputError

_COUNTED: dict[str, str] = {
    What.VISITED: "times",
    What.CALLED: "times",
    What.RECURSION: "levels",
    What.DECLARED_COST: "visits",
}


def _formula(growth: Growth) -> str:
    growth = tidied(growth)
    if not growth.upper:
        return "none"
    return ("" if growth.is_tight or growth.holes else "at most ") + format_terms(growth.upper)


def _step_lines(step: Step) -> Iterator[str]:
    indent, site = "  " * (step.depth + 1), step.site
    source = "".join(filter(str.isprintable, linecache.getline(site.file, site.line).strip()))
    yield f"{indent}{os.path.basename(site.file)}:{site.line}  {source[:100]}".rstrip()
    what = step.what + (f" inside {site.inside}" if site.inside else "")
    count = f": {_formula(step.trips)} {_COUNTED.get(step.what, 'trips')}" if step.trips else ""
    total, per_visit = map(_formula, step.cost)
    yield f"{indent}  {what}{count}; costs {per_visit} a visit, {total} in all"


def _region_lines(analysis: Analysis, keys: Keys) -> Iterator[str]:
    region, account = analysis.regions[keys], analysis.accounts[keys]
    expected = analysis.expectation.expected[region.id]
    status = expected.source + (", upper bound" if expected.expr and expected.bound == "upper" else "")
    yield f"{'/'.join(region.callpath)}: {_formula(account.cost.total)}  ({status})"
    yield from (
        line for lines in dict.fromkeys(tuple(_step_lines(step)) for step in account.steps) for line in lines
    )
    if account.kind == "mpi":
        yield f"  calls {_formula(account.visits)}; bytes {_formula(account.bytes.total)}"
    if expected.symbolic:
        yield f"  one visit, in the program's own sizes: {expected.symbolic}"
    if expected.assumes:
        yield f"  assumes {' and '.join(expected.assumes)}"
    growths = [
        account.cost.total,
        *(growth for step in account.steps for growth in (step.trips, *step.cost) if growth),
    ]
    for base in sorted(
        {base for growth in growths for base in growth.holes}, key=lambda base: (len(base), base)
    ):
        yield f"  {base} is the hole at {analysis.holes.by_base[base]}"


def explain(analysis: Analysis, function: str) -> str:
    """`function` is a name, or the end of a call path such as solve/dot."""

    def matches(path: tuple[str, ...]) -> bool:
        joined = "/" + "/".join(path)
        return any(
            form.endswith((f"/{function}", f"::{function}"))
            for form in (joined, re.sub(r"<[^/]*>", "", joined))
        )

    by_id = {region.id: keys for keys, region in analysis.regions.items()}
    found = [by_id[region.id] for region in analysis.expectation.regions if matches(region.callpath)]
    if not found:
        import difflib

        close = difflib.get_close_matches(function, {region.name for region in analysis.regions.values()})
        hint = f"; did you mean {' or '.join(close)}?" if close else ""
        raise InputError(f"--explain {function}: main reaches no region of that name{hint}")
    return "\n\n".join("\n".join(_region_lines(analysis, keys)) for keys in found)
