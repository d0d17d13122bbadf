"""Scores the proofs of programs whose source states its order in a comment, such as `// O(n^2)`.

    python benchmarks/stated_orders.py BINARY...

Each is built with scalejudge-mpicc. Its `main` reads one variable for each argument of the function under
test, named `a0`, `a1` and so on, and calls that function once. Every such variable is a parameter of its own.
An order's degree is the one that it has when they all grow alike.
"""

import re
import sys
from collections import Counter
from pathlib import Path

from scalejudge.analyzer.data.binaries import read_program
from scalejudge.analyzer.expectation import for_program
from scalejudge.analyzer.growth.terms import parse_terms


def stated_degree(source):
    found = re.search(r"//.*O\(n(?:\^(\d+))?\)", Path(source).read_text())
    return int(found[1] or 1)


def degree(expr):
    return max(sum(power for _, power in term.powers if power > 0) for term in parse_terms(expr))


def score(binary):
    program = read_program(Path(binary))
    binds = [each.name for each in program.main.function.variables if re.fullmatch(r"a\d+", each.name)]
    found = for_program(program, binds).expectation
    (region,) = (each for each in found.regions if each.kind == "function" and len(each.callpath) == 2)
    expected, stated = found.expected[region.id], stated_degree(region.file)
    if expected.expr is None:
        return "unknown", stated, expected.reason
    if degree(expected.expr) == stated:
        return "right", stated, expected.expr
    is_above = degree(expected.expr) > stated and expected.bound == "upper"
    return "a true upper bound" if is_above else "WRONG", stated, expected.expr


def main(binaries):
    outcomes = Counter()
    for binary in binaries:
        outcome, stated, said = score(binary)
        outcomes[outcome] += 1
        print(f"{Path(binary).name}: degree {stated}, {outcome}: {said}")
    print(dict(outcomes))
    return int("WRONG" in outcomes)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
