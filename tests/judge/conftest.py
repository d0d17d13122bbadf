from pathlib import Path

import pytest
from toolchain import build, scalejudge


@pytest.fixture(scope="package")
def sparse(tmp_path_factory):
    """Proof leaves two holes in it: the length of a row, and the iterations."""
    return build(Path(__file__).with_name("sparse.c"), tmp_path_factory.mktemp("sparse") / "sparse", "-O1")


@pytest.fixture(scope="package")
def sparse_runs(sparse):
    runs = sparse.with_name("runs")
    grid = "--param", "p=1,2,4", "--param", "n=1009,2003,4001,8009", "--repeat", "1"
    scalejudge("run", *grid, "-o", runs, "--", sparse, "{n}")
    return runs
