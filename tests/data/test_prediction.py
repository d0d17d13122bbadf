import math

import numpy as np

from scalejudge.analyzer.data.prediction import Prediction, Refusal, add_up, finite, ranked, shares
from scalejudge.analyzer.data.shapes import shape_values

SMALL, LARGE, ZERO = Prediction(1, 0.5, 2), Prediction(3, 2, 5), Prediction(0, 0, 0)
REFUSED = Refusal("two rank counts show no slope")


def test_a_sum_names_what_it_leaves_out():
    total = add_up([SMALL, REFUSED, LARGE.scaled(2)])
    assert (total.known, total.left_out, total.whole) == ((7, 4.5, 12), (REFUSED,), REFUSED)
    assert add_up([SMALL, LARGE]).whole == (4, 2.5, 7)


def test_a_sum_of_refusals_is_no_zero_but_a_sum_of_nothing_is():
    assert add_up([REFUSED, REFUSED.scaled(2)]).known is None
    assert add_up([]).whole == ZERO


def test_a_refusal_has_no_share():
    assert shares([SMALL, REFUSED, LARGE, ZERO]) == [0.25, None, 0.75, 0]
    assert shares([ZERO, REFUSED]) == [None, None]


def test_a_refusal_is_not_ranked_as_zero():
    assert ranked([REFUSED, ZERO, SMALL, LARGE], lambda outcome: outcome) == [LARGE, SMALL, ZERO, REFUSED]


def test_what_is_no_number_is_refused():
    assert finite(SMALL) is SMALL
    assert all(isinstance(finite(Prediction(value, 0, value)), Refusal) for value in (math.inf, math.nan))


def test_a_shape_that_names_no_parameter_has_a_value_in_every_row():
    assert shape_values("min(27, 30)", {"p": np.array([1.0, 8.0])}).tolist() == [27, 27]
