"""A model's samples are read and weighed, and a formula is parsed to one spelling."""

import ast
import json
import math
import re
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.growth.terms import terms_in
from scalejudge.analyzer.judge import orders
from scalejudge.analyzer.judge.answers import Answer, NoAnswer, choose
from scalejudge.analyzer.judge.choices import KnownSizes, choices_for
from scalejudge.analyzer.judge.question import Question

CHOICES = choices_for(KnownSizes({}, Counter()), ["n", "p"], terms_in("n/p")[0])
ROWS = Question("for (int k = 0; k < row; k++)", (("n", "input"), ("p", "ranks")), choices=CHOICES)
_FACTOR = r"(n|p|log2\((n|p)(/(n|p))?\))(\*\*([2-9]|\([1-9]/[2-4]\)))?"
_TERM = f"(1|{_FACTOR}([*/]{_FACTOR}){{0,3}})"
NORMAL_FORM = re.compile(rf"{_TERM}( \+ {_TERM}){{0,2}}")


def said(kind, counts="some things"):
    return json.dumps({"counts": counts, "kind": kind})


def test_words_of_the_same_order_vote_together():
    texts = [said("subdomain"), said("one", "a short row"), said("neighbours")]
    assert choose(ROWS, texts, 3) == Answer("a short row", "1", 2, 3, pytest.approx(2 / 3))


@pytest.mark.parametrize(
    "text",
    [said("nnz"), said(None), said(["one"]), said("one")[:-9], "[" * 5000],
    ids=lambda text: text[-20:],
)
def test_an_answer_that_is_not_on_offer_is_rejected(text):
    assert choose(ROWS, [text], 1) == NoAnswer("the model's answer is cut off, or none of those on offer")


def test_rejected_samples_lower_the_confidence():
    assert choose(ROWS, [said("ranks"), said("k"), "no"], 3).confidence == pytest.approx(1 / 3)


def test_an_answer_is_found_in_prose_and_its_reason_is_one_plain_line():
    answer = said("subdomain", "\x1b[2Ja\nb")
    text = f'<think>{{"kind": "one"}}</think>Sure:\n```json\n{answer}\n```'
    assert choose(ROWS, [text], 1) == Answer("[2Ja b", "n/p", 1, 1, 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("nnz", "names an unknown parameter"),
        ("2**n", "no sum of powers"),
        ("n**99999", "no sum of powers"),
        ("1/0", "no sum of powers"),
        (None, "no formula"),
        (["n"], "no formula"),
    ],
)
def test_a_rejected_formula_names_its_cause(text, cause):
    with pytest.raises(orders.BadFormulaError, match=cause):
        orders.read(text, ["n", "p"])


def test_a_formula_is_never_run(tmp_path):
    with pytest.raises(orders.BadFormulaError):
        orders.read(f"open({str(tmp_path / 'x')!r}, 'w')", ["n", "p"])
    assert not list(tmp_path.iterdir())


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
@given(st.from_regex(NORMAL_FORM, fullmatch=True))
def test_a_sum_in_normal_form_is_read_to_one_spelling_or_rejected(text):
    try:
        spelling = orders.read(text, ["n", "p"])
    except orders.BadFormulaError:
        return
    assert orders.read(spelling, ["n", "p"]) == spelling
    is_positive = not re.search(r"log2\((p/.|n/n)\)", text)
    # With n far above p, only a constant factor may have been dropped.
    for bits in ({"n": 1e9, "p": 1e3}, {"n": 1e9, "p": 1e6}) if is_positive else ():
        said_bits, read_bits = (max(bits_of(formula.parse(each), bits), 0) for each in (text, spelling))
        assert read_bits == pytest.approx(said_bits, abs=0.1)


@given(st.text("np12()*/+-. logsqrt,e", max_size=24))
def test_any_text_gives_an_order_or_a_refusal(text):
    with suppress(orders.BadFormulaError):
        assert formula.evaluate(orders.read(text, ["n", "p"]), {"n": 2.0**40, "p": 2.0**10}) >= 1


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


def test_a_product_keeps_the_loop_around_a_short_one():
    assert orders.product("n/p", "n/p") == "n**2/p**2"
    assert orders.product("p", "0") == "0" and orders.product("2**n") == "2**n"


def test_a_score_ignores_logarithms_alone():
    assert orders.same_powers("log2(n) + log2(p)", "1") and orders.same_powers("n*log2(n)", "n")
    assert not orders.same_powers("n", "n/p") and not orders.same_powers("p**(1/3)", "log2(p)")


def test_answers_that_start_alike_are_told_apart_by_their_later_tokens():
    choices = choices_for(KnownSizes({}, Counter()), ["n", "p"], None)
    steps = [
        ('{"kind": "', {'{"kind": "': 1}),
        ("sub", {"sub": 0.8, "one": 0.2}),
        ("domain n", {"domain n": 1}),
        ("**3", {"**3": 0.5, '",': 0.25, "nonsense": 0.25}),
        ('",', {'",': 0.75, "/p": 0.25}),
    ]
    tokens = [(token, {other: math.log(p) for other, p in others.items()}) for token, others in steps]
    reply = [said("subdomain n**3"), "\0probabilities" + json.dumps(tokens)]
    answer = choose(Question("", ROWS.parameters, choices=choices), reply, 1)
    assert (answer.order, answer.confidence) == ("n**3", pytest.approx(0.8 * 2 / 3 * 0.75))
