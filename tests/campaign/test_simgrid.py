"""--launcher simgrid, with the real SimGrid. Computation is counted, so these times repeat exactly."""

import json

import pytest
from cluster import needs
from hypothesis import given
from hypothesis import strategies as st
from synthetic import entry
from toolchain import BIN, ROOT, run, scalejudge
from troubled import AWKWARD, PROGRAM, arguments

from scalejudge.analyzer import api
from scalejudge.analyzer.campaign.cluster import describe
from scalejudge.analyzer.cli.main import main
from scalejudge.analyzer.report import markdown

RUN = ["run", "--launcher", "simgrid"]
PLATFORM = """<?xml version="1.0"?>
<platform version="4.1">
<cluster id="c" prefix="n" suffix="" radical="0-3" speed="2Gf" bw="1GBps" lat="5us"/>
</platform>
"""


def built(source, folder, *flags):
    needs("smpirun")
    words = [BIN / "scalejudge-mpicc", "-O1", *flags, source, "-o", folder / "program", "-lm"]
    run(*words, env={"SCALEJUDGE_MPI": "simgrid"})
    return folder / "program"


def studied(folder, app, *command, flags=("-DPLANT_FAULT",)):
    binary = built(ROOT / "apps" / app, folder, *flags)
    scalejudge(*RUN, "--param", "p=16,32,64,256", "-o", folder / "runs", "--", binary, *command)
    return api.analyze(folder / "runs", "p=4096")


def test_a_serial_gather_is_blamed_for_the_waiting(tmp_path):
    report = studied(tmp_path, "stencil.c", "6")
    (finding,) = entry(report, "MPI_Bcast").findings
    assert (finding.verdict, finding.cause, finding.culprit.name) == ("bottleneck", "waiting", "MPI_Recv")
    assert entry(report, "MPI_Recv").hazard
    assert report.to_json()["simulated"] is True
    assert ", simulated, at p=4096" in markdown.render(report) and "simulated by SimGrid" in api.render_html(
        report
    )


def test_an_imbalance_is_blamed_and_a_healthy_allreduce_confirmed(tmp_path):
    report = studied(tmp_path, "advect.c", "16", "64", "5")
    (finding,) = entry(report, "MPI_Scatter").findings
    assert (finding.verdict, finding.cause, finding.culprit.name) == (
        "bottleneck",
        "waiting",
        "tabulate_wind",
    )
    report = studied(tmp_path / "runs", "advect.c", "16", "64", "5", flags=())
    assert {each.verdict for each in report.regions} == {"confirmed"}
    reduction = entry(report, "MPI_Allreduce")
    assert reduction.views == ("expected", "blocks", "time") and reduction.expected.expr == "log2(p)"
    assert reduction.models["time"].value({"p": 2**16}) == pytest.approx(
        2 * reduction.models["time"].value({"p": 2**8}), rel=0.02
    )


def test_three_runs_predict_another_cluster(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = ["--", built(ROOT / "apps/cg.c", tmp_path, "-DPLANT_FAULT"), "{n}"]
    second = "--cluster=speed=3,latency=4us,bandwidth=2.5GBps"
    scalejudge(*RUN, "--param=p=2,4,16", "--param=n=100,800,6400", "-o", "first", *command)
    assert main(["transfer", "first", "--plan", "plan.json"]) == 0
    scalejudge(*RUN, second, "--plan", "plan.json", "-o", "three")
    scalejudge(*RUN, second, "--param=p=8", "--param=n=3000", "-o", "held-out", *command)
    capsys.readouterr()
    assert main(["transfer", "first", "three", "--at", "p=8,n=3000", "--json", "-"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert document["whole_run"]["prediction"]["value"] == pytest.approx(
        api.load("held-out").runs[0].wall_time, rel=0.1
    )
    assert document["simulated"] and document["factors"]["computation"]["value"] == pytest.approx(
        1 / 3, rel=0.05
    )


def test_arguments_clusters_and_mistakes(tmp_path):
    (tmp_path / "program.c").write_text(PROGRAM)
    (tmp_path / "platform.xml").write_text(PLATFORM)
    command = ["-o", "runs", "--", built(tmp_path / "program.c", tmp_path), "3", *AWKWARD]
    scalejudge(*RUN, "--param=p=4", "--cluster=platform.xml,compute=timed", *command, cwd=tmp_path)
    assert arguments(tmp_path) == AWKWARD and not (tmp_path / "x").exists()
    (measured,) = api.load(tmp_path / "runs").runs
    assert measured.ranks.hosts == ("n0", "n1", "n2", "n3") and measured.wall_time > 3 * 2 * 10e-6
    for options, cause in [
        ([*RUN, "--param=p=4"], "differ in their cluster"),
        ([*RUN, "--param=p=5", "--cluster=platform.xml"], "too few for 5 ranks"),
        (["run"], "run it with --launcher simgrid"),
    ]:
        done = scalejudge(*options, *command, cwd=tmp_path, check=False)
        assert done.returncode == 2 and cause in done.stderr


FIGURES = st.sampled_from(["latency", "bandwidth", "cores", "speed", "compute", "x"])
VALUES = st.sampled_from(["2us", "1e-6s", "100Gbps", "0", "-1", "4", "2.5", "timed", "", '"/><', "1e999"])


@given(st.lists(st.tuples(FIGURES, VALUES).map("=".join), max_size=3).map(",".join))
def test_any_figures_give_a_cluster_or_a_cause(text):
    try:
        cluster = describe(text, 5)
    except api.InputError as error:
        assert str(error).startswith("--cluster: ")
    else:
        assert len(cluster.slots) == 5 and describe(cluster.name, 5).platform == cluster.platform


def test_a_study_goes_to_many_simulated_ranks(tmp_path):
    binary = built(ROOT / "apps/stencil.c", tmp_path, "-DPLANT_FAULT")
    words = ["study", *RUN[1:], "--param", "n=4..8", "--at", "p=4096", "--minutes", "1", "--json", "-"]
    report = json.loads(scalejudge(*words, "--", binary, "{n}", cwd=tmp_path).stdout)
    assert report["simulated"] and max(report["measured"]["p"]) >= 64
    assert "MPI_Recv" in [region["callpath"][-1] for region in report["regions"] if region["hazard"]]


def test_the_simulator_changes_no_result_and_its_loops_are_no_bottleneck(tmp_path):
    binary = built(ROOT / "tests/campaign/awkward_collectives.c", tmp_path)
    words = ["run", "--launcher", "simgrid", "--repeat", "1"]
    scalejudge(*words, "--param", "p=7", "-o", tmp_path / "checked", "--", binary, "check")
    scalejudge(*words, "--param", "p=4,8,16,32,64", "-o", tmp_path / "runs", "--", binary)
    assert not any(each.findings for each in api.analyze(api.load(tmp_path / "runs")).regions)
