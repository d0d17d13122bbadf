"""A setting is obeyed by every command that it suits, or else it is refused."""

import re

import pytest
from toolchain import ROOT, build_text, scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.support import settings

TAGS = """
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
  int rank, ranks, n = atoi(argv[1]), in;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Sendrecv(&n, 1, MPI_INT, rank, rank, &in, 1, MPI_INT, rank, rank, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank == 0) printf("%d\\n", n * ranks);
  return MPI_Finalize();
}
"""


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return build_text(tmp_path_factory.mktemp("settings"), TAGS)


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return (tmp_path / "scalejudge.toml").write_text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('failon = ["limit"]', "did you mean fail_on"),
        ('[scalejudge]\nfail_on = ["limit"]', "unknown setting 'scalejudge'"),
        ('[bind]\nn = "n"\nfail_on = ["limit"]', "fallen into the table"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(configure, text, cause):
    configure(text)
    with pytest.raises(api.InputError, match=cause):
        api.analyze("runs")
    done = scalejudge("analyze", "runs", check=False)
    assert done.returncode == 2 and cause in done.stderr


def test_a_misspelt_variable_is_refused_and_a_sites_own_is_not(monkeypatch):
    for name in ("ROOT", "HOME", "VERSION", "DIR", "PARAMS", "LLM_KEY", "FAIL_ON"):
        monkeypatch.setenv(f"SCALEJUDGE_{name}", "x")
    settings.check()
    monkeypatch.setenv("SCALEJUDGE_FAILON", "limit")
    with pytest.raises(api.InputError, match="did you mean SCALEJUDGE_FAIL_ON"):
        settings.check()


def test_every_setting_that_the_source_reads_is_known():
    text = "".join(
        path.read_text() for part in ("analyzer", "instrument") for path in (ROOT / part).rglob("*.py")
    )
    read = set(re.findall(r'setting(?:_words)?\(\s*"(\w+)"', text))
    assert len(read) > 20 and read <= set(settings.NAMES)


def test_expect_takes_its_target_and_gate_from_the_settings(configure, binary):
    configure('at = "p=100000,n=100000"\nfail_on = ["limit", "bottleneck"]\naccept = ["mpi-tag"]')
    gated = scalejudge("expect", binary, "--bind", "n", check=False)
    assert gated.returncode == 1 and "integer-overflow" in gated.stdout
    assert "limits in it need --bind" in scalejudge("expect", binary).stderr
    assert scalejudge("expect", binary, "--bind", "n", "--fail-on", "").returncode == 0


def test_the_api_takes_limits_and_the_network_from_the_settings(configure, binary):
    scalejudge("run", "--param", "p=1,2,3,4", "-o", "runs", "--", binary, "1")
    assert [each["kind"] for each in api.analyze("runs", "p=1000000").to_json()["limits"]] == ["mpi-tag"]
    configure('network = "latency=9us,bandwidth=1GBps"\n[limits]\nmpi-tag = 8388607')
    command = scalejudge("analyze", "runs", "--at", "p=1000000", "--json", "-").stdout
    report = api.analyze("runs", "p=1000000")
    assert report.limits == [] and report.json_text() == command
