"""A model's text is parsed, checked against proof, and voted on."""

import ast
import json
import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.judge import orders
from scalejudge.analyzer.judge.answers import Answer, NoAnswer, vote
from scalejudge.analyzer.judge.prompt import formula_pattern
from scalejudge.analyzer.judge.question import Question, Unknown

ROWS = Question(
    "multiply",
    (("n", "input"), ("p", "ranks")),
    holes=(Unknown("?1", "trips at line 4", ""),),
    at_least="n/p",
    at_most="?1*n/p",
)


def said(hole, cost, reason="because"):
    return json.dumps({"reason": reason, "holes": {"?1": hole}, "cost": cost})


def test_the_majority_wins_whatever_its_spelling():
    texts = [said("n", "n**2/p"), said("27", "O(3*n/p + 1)", "short rows"), said("1", "n/p")]
    assert vote(ROWS, texts) == Answer("short rows", {"?1": "1"}, "n/p", votes=2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (said("nnz", "n/p"), "names an unknown parameter"),
        (said("1", "1"), "contradicts what is proved"),
        (said("1", "n**2"), "contradicts what is proved"),
        (said("2**n", "n/p"), "no sum of powers"),
        (said("n**99999", "n/p"), "no sum of powers"),
        (said("1/0", "n/p"), "no sum of powers"),
        (said(None, "n/p"), "no formula"),
        (said(["n"], "n/p"), "no formula"),
        (said("1", "n/p")[:-9], "cut off"),
        ("[" * 5000, "cut off"),
    ],
)
def test_rejections_name_their_cause(text, cause):
    refusal = vote(ROWS, [text])
    assert isinstance(refusal, NoAnswer) and cause in refusal.cause


def test_an_answer_is_never_run(tmp_path):
    code = f"open({str(tmp_path / 'x')!r}, 'w')"
    assert isinstance(vote(ROWS, [said(code, code)]), NoAnswer)
    assert not list(tmp_path.iterdir())


def test_rejected_samples_count_against_the_majority():
    assert isinstance(vote(ROWS, [said("1", "n/p"), said("k", "n/p"), "no"]), NoAnswer)
    assert vote(ROWS, [said("1", "n/p"), said("p", "n"), said("n", "n**2/p")]) == NoAnswer(
        "the model's samples disagree"
    )


def test_an_answer_is_found_in_prose_and_its_reason_is_one_plain_line():
    answer = said("1", "n/p", "\x1b[2Ja\nb")
    text = f'<think>{{"cost": "1"}}</think>Sure:\n```json\n{answer}\n```'
    assert vote(ROWS, [text]) == Answer("[2Ja b", {"?1": "1"}, "n/p")


def bits_of(node, bits):
    """log2 of a formula's largest term, for parameters too large for a float. It uses no order of growth."""
    match node:
        case ast.Name(name):
            return bits[name]
        case ast.Constant(1):
            return 0
        case ast.Call(ast.Name("log2"), [argument]):
            return math.log2(max(bits_of(argument, bits), 1))
        case ast.BinOp(left, ast.Pow(), right):
            return bits_of(left, bits) * formula.evaluate(ast.unparse(right), {})
    left, right = bits_of(node.left, bits), bits_of(node.right, bits)
    return {ast.Add: max(left, right), ast.Mult: left + right, ast.Div: left - right}[type(node.op)]


@settings(max_examples=200)
@given(st.from_regex(re.compile(formula_pattern(["n", "p"])), fullmatch=True))
def test_what_the_schema_allows_is_read_to_one_spelling_or_rejected(text):
    try:
        spelling = orders.read(text, ["n", "p"])
    except orders.NoOrderError:
        return
    assert orders.read(spelling, ["n", "p"]) == spelling
    is_positive = not re.search(r"log2\((p/.|n/n)\)", text)
    # With n far above p, only a constant factor may have been dropped.
    for bits in ({"n": 1e9, "p": 1e3}, {"n": 1e9, "p": 1e6}) if is_positive else ():
        said_bits, read_bits = (max(bits_of(formula.parse(each), bits), 0) for each in (text, spelling))
        assert read_bits == pytest.approx(said_bits, abs=0.1)


@given(st.text("np12()*/+-. logsqrt,e", max_size=24))
def test_any_text_gives_an_answer_or_a_refusal(text):
    result = vote(ROWS, [said(text, text)])
    if not isinstance(result, NoAnswer):
        assert formula.evaluate(result.cost, {"n": 2.0**40, "p": 2.0**10}) >= 2.0**30


@pytest.mark.parametrize(
    ("small", "large", "is_within"),
    [
        ("1", "n/p", True),
        ("n", "n**2/p", True),
        ("n*p", "n**2 + p**2", True),
        ("n*log2(n)/p", "n*log2(n/p)/p", True),
        ("p", "n/p", False),
        ("log2(p)", "n/p", False),
        ("n*p", "n + p", False),
        ("n**(11/12)*p**(1/2)", "n + p**4", False),
    ],
)
def test_an_answer_may_take_for_granted_that_problems_outgrow_the_ranks(small, large, is_within):
    assert orders.is_within(small, large) == is_within


def test_a_filled_hole_keeps_the_loop_around_it():
    assert orders.filled("?1*p", {"?1": "n/p**2"}) == "n/p + p"
    assert orders.filled("?1*n/p", {"?1": "n/p"}) == "n**2/p**2"
    assert orders.filled("?1*?2", {"?1": "n"}) is None
