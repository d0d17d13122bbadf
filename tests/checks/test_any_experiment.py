"""Random experiments, with gaps, zeros and expectations that do not fit, all give a sound report."""

import json
import math
import re

import numpy as np
import pytest
from synthetic import assuming, expectation, experiment

from scalejudge.analyzer import api
from scalejudge.analyzer.api import assess
from scalejudge.analyzer.data.findings import VERDICTS
from scalejudge.analyzer.data.regions import Expected

TRUTHS = ["0", "1", "n", "p", "n*p", "1000/p", "n**3", "log2(p)", "p - 1", "2**(p/4)", "n*n/p + p"]
CLAIMS = ["1", "n", "n/p*log2(n/p)", "p + n**2", "2**n", "sqrt(p)*n", "0", "q", None]
PATHS = ["main", "main/a", "main/a/MPI_Wait", "main/a/MPI_Isend", "main/MPI_Allreduce", "main/MPI_Test"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(40))
def test_the_report_keeps_its_contract(seed):
    random = np.random.default_rng(seed)
    by_rank = random.random() < 0.5

    def pick(options):
        return options[random.integers(len(options))]

    def truth():
        if random.random() < 0.15:
            return lambda p, n: pick([0, math.nan, 1, 5, 100])
        text = pick(TRUTHS)
        return (text, f"({text})/{pick([1, 2, 3])}", "0") if by_rank else text

    def claim():
        bound, assumes = pick(["tight", "upper"]), pick([(), assuming("p <= n")])
        return Expected(
            pick(CLAIMS), pick(CLAIMS), "proved", bound, assumes, calls=pick(CLAIMS), bytes=pick(CLAIMS)
        )

    metrics = [name for name in ("time", "blocks", "visits", "bytes", "energy") if random.random() < 0.7]
    measured = experiment(
        {path: {name: truth() for name in metrics or ["time"]} for path in PATHS},
        repeat=pick([1, 2, 3]),
        noise=pick([0, 0.3]),
        cores=pick([None, 2, 0.5]),
        p=sorted(random.choice([1, 2, 4, 8, 27, 64], random.integers(1, 6), replace=False)),
        n=sorted(random.choice([1, 3, 10, 20, 1e6], random.integers(1, 5), replace=False)),
    )
    code = expectation(measured, **{path.split("/")[-1]: claim() for path in PATHS})
    report = assess(measured, pick([code, None]), pick([None, "p=4096", "p=1,n=1", "p=1e6,n=1e9"]))

    regions = json.loads(json.dumps(report.to_json(), allow_nan=False))["regions"]
    predictions = [region["prediction"] for region in regions if region["prediction"]]
    assert predictions == sorted(predictions, key=lambda prediction: -prediction["value"])
    assert all(
        0 <= prediction["low"] <= prediction["value"] <= prediction["high"] for prediction in predictions
    )
    for region in regions:
        found = [finding["verdict"] for finding in region["findings"]]
        settled = "confirmed" if len(region["views"]) > 1 else "unchecked"
        assert region["verdict"] == min([*found, settled], key=VERDICTS.index)
        assert (region["cause"] is not None) == (region["verdict"] == "bottleneck")
    data = re.search(r'<script id="data" [^>]*>(.*?)</script>', api.render_html(report), re.S)[1]
    shown = [(each["name"], each.get("verdict")) for each in json.loads(data)["regions"]]
    assert shown[: len(regions)] == [(region["callpath"][-1], region["verdict"]) for region in regions]
