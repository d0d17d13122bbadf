"""Rules of the source that no linter checks."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FLAG = re.compile(r"_?(is|has|are|can|needs)_\w+|simulated|oversubscribed")
PREDICATES = {"bool", "any", "all", "isinstance", "startswith", "endswith"}


@pytest.fixture(scope="module")
def nodes():
    """Every class and binary operation of the source, with its file."""
    paths = [
        path for folder in ("passes", "instrument", "analyzer") for path in (ROOT / folder).rglob("*.py")
    ]
    assert len(paths) > 100
    trees = {path.relative_to(ROOT): ast.parse(path.read_bytes()) for path in paths}
    return [
        (path, node)
        for path, tree in trees.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef | ast.BinOp)
    ]


def is_sequence_literal(node):
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
    return is_text or isinstance(node, ast.JoinedStr | ast.List | ast.ListComp | ast.Tuple)


def is_truth_value(node):
    """As far as its form or its name tells. `count or 1` is a number."""
    match node:
        case ast.Compare() | ast.UnaryOp(op=ast.Not()):
            return True
        case ast.BoolOp(values=values):
            return any(map(is_truth_value, values))
        case ast.Call(func=function):
            return is_truth_value(function)
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name in PREDICATES or bool(FLAG.fullmatch(name))
    return False


def repeats_by_truth_value(node):
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)):
        return False
    orders = ((node.left, node.right), (node.right, node.left))
    return any(is_sequence_literal(one) and is_truth_value(other) for one, other in orders)


def test_no_two_classes_share_a_name(nodes):
    places = defaultdict(list)
    for path, node in nodes:
        if isinstance(node, ast.ClassDef):
            places[node.name].append(f"{path}:{node.lineno}")
    assert {name: found for name, found in places.items() if len(found) > 1} == {}


def test_no_literal_is_multiplied_by_a_truth_value(nodes):
    found = [
        f"{path}:{node.lineno}"
        for path, node in nodes
        if repeats_by_truth_value(node) and not path.is_relative_to("analyzer/expectation")
    ]
    assert found == [], "write a conditional instead"


@pytest.mark.parametrize(
    ("source", "is_found"),
    [
        ('"s" * (count != 1)', True),
        ("[item] * bool(item)", True),
        ('(not done) * f"{name}"', True),
        ('["-g"] * (self.is_debug and level)', True),
        ('" " * indent', False),
        ("[0] * (len(rows) or 1)", False),
        ("weights * (times > 0)", False),
    ],
)
def test_a_truth_value_is_told_from_a_count(source, is_found):
    assert repeats_by_truth_value(ast.parse(source, mode="eval").body) == is_found
