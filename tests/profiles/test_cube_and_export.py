import csv
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import experiment
from toolchain import build_text, scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.cli.main import main
from scalejudge.analyzer.profiles.folder_names import parse_names

FORMATS = ("text", "json", "jsonl", "talpas", "extra-p", "csv", "cubex")
REGIONS = {"main": {"time": "0.1*n/p", "blocks": "3*n"}, "main/MPI_Send": {"time": "1e-7*p", "blocks": "0"}}


def summary(measured):
    """The mean and spread of each series at each point."""
    groups = {}
    for name, metric in measured.metrics.items():
        for region, row in zip(measured.regions, metric.maximum, strict=True):
            for run, value in zip(measured.runs, row, strict=True):
                if value == value:
                    groups.setdefault(
                        (region.callpath, region.kind, name, tuple(run.point.items())), []
                    ).append(value)
    return {
        key: pytest.approx([len(values), np.mean(values), np.std(values)]) for key, values in groups.items()
    }


@pytest.mark.parametrize("format", FORMATS)
def test_what_is_exported_reads_back(tmp_path, format):
    measured = experiment(REGIONS, repeat=3, noise=0.1, p=(2, 4), n=(0.5, 1e7))
    assert api.export(measured, tmp_path / "out", format) == []
    assert {key: value.expected for key, value in summary(api.load(tmp_path / "out")).items()} == summary(
        measured
    )


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.text("=+-@'\";,<>&#:() f\u00e9", min_size=1, max_size=8), st.sampled_from(FORMATS))
def test_odd_names_stay_as_they_are(tmp_path_factory, name, format):
    name = (
        " ".join(f"{name}x".replace("->", "").split()).replace(" # ", "").replace(": ", "").replace("= ", "")
    )
    path = tmp_path_factory.mktemp("names") / "out"
    api.export(experiment({name: {"time": "p"}}, p=(2, 4)), path, format)
    assert [region.name for region in api.load(path).regions] == [name]


def test_csv_keeps_formulas_as_text_and_oversubscription(tmp_path):
    measured = experiment({"=cmd()": {"time": "p"}}, cores=2, p=(2, 4))
    assert api.export(measured, tmp_path / "out.csv") == []
    with open(tmp_path / "out.csv") as file:
        assert [row["region"] for row in csv.DictReader(file)] == ["'=cmd()"] * 2
    assert [run.oversubscribed for run in api.load(tmp_path / "out.csv").runs] == [False, True]
    assert "oversubscribed" in api.export(measured, tmp_path / "out.txt")[0]


def test_export_never_overwrites_its_input_or_mixes_runs(tmp_path, capsys):
    source = tmp_path / "in.csv"
    source.write_text("p,time\n2,1\n")
    assert main(["export", str(source), "-o", str(source)]) == 2
    assert main(["export", str(source), "-o", str(tmp_path), "--format", "cubex"]) == 2
    assert main(["export", str(source), "-o", str(tmp_path / "out.xyz")]) == 2
    assert "choose a --format" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize(
    ("name", "point"),
    [
        ("mm.n10.ranks20.r1", {"n": 10, "ranks": 20}),
        ("x10.y20", {"x": 10, "y": 20}),
        ("lulesh2.0.x10.r1", {"x": 10}),
        ("mm_x=10_r1", {"x": 10}),
        ("mm.a1.5b2,5c3.r2", {"a": 1.5, "b": 2.5, "c": 3}),
        ("amg2013-v2.p8.n1e6", {"p": 8, "n": 1e6}),
        ("run_p8_size100_rep3", {"p": 8, "size": 100}),
        ("bt-mz_sum.p2.r1", {"p": 2}),
        ("app.p8.n2=5", {"p": 8, "n2": 5}),
        ("scorep-20240101_1200_123456", {}),
        ("scorep_bt_4x2_sum", {}),
    ],
)
def test_folder_names(name, point):
    assert parse_names([name]) == [point]


def test_a_front_that_varies_is_a_parameter():
    assert parse_names(["grid10.p2", "grid20.p2"]) == [{"grid": 10, "p": 2}, {"grid": 20, "p": 2}]


def test_a_call_path_that_some_runs_lack_keeps_its_time(tmp_path):
    regions = {"main": {"time": "5"}, "main/late": {"time": lambda p: 2 * p if p > 2 else np.nan}}
    api.export(experiment(regions, p=(2, 4, 8, 16, 32)), tmp_path / "runs", "cubex")
    report = api.analyze(tmp_path / "runs")
    assert [region.models["time"].expr for region in report.regions] == ["2*p", "5"]


def test_one_damaged_profile_costs_only_its_run(tmp_path):
    api.export(experiment(REGIONS, p=(2, 4, 8), n=(1,)), tmp_path / "runs", "cubex")
    damaged = tmp_path / "runs/run.p4.n1.r1/profile.cubex"
    damaged.write_bytes(damaged.read_bytes()[:3000])
    measured = api.load(tmp_path / "runs")
    assert [run.point["p"] for run in measured.runs] == [2, 8]
    assert str(damaged) in measured.warnings[0]
    with pytest.raises(api.InputError, match="not a readable Cube profile"):
        api.load(damaged)


def test_folders_must_name_the_same_parameters(tmp_path):
    api.export(experiment(REGIONS, p=(2, 4, 8), n=(1,)), tmp_path / "runs", "cubex")
    (tmp_path / "runs/run.p4.n1.r1").rename(tmp_path / "runs/run.p4.r1")
    with pytest.raises(api.InputError, match=r"run\.p4\.r1: its name gives the parameters \(p\)"):
        api.load(tmp_path / "runs")


def test_default_folder_names_take_p_from_the_profile(reference, tmp_path):
    for ranks in (2, 8):
        shutil.copytree(
            reference("data/cube/scorep-blocks") / f"demo.p{ranks}.n100.r1",
            tmp_path / f"scorep-20240101_1200_{ranks}77",
        )
    measured = api.load(tmp_path)
    assert [run.point for run in measured.runs] == [{"p": 2}, {"p": 8}]
    assert "rename the folders" in measured.warnings[0]


OVERLOADS = """
#include <mpi.h>
volatile int sink;
void inner(int n) { for (int i = 0; i < n; i++) sink = i; }
void work(int n) { inner(n); }
void work(double n) { inner(10 * n); }
void brief() { for (int i = 0; i < 3; i++) sink = i; }
int main() {
  MPI_Init(0, 0);
  work(100), work(100.0), brief();
  return MPI_Finalize();
}
"""


def test_an_export_keeps_overloads_apart_and_gives_an_untimed_region_no_time(tmp_path):
    scalejudge("run", "-o", "runs", "--", build_text(tmp_path, OVERLOADS, name="app.cpp"), cwd=tmp_path)
    printed = scalejudge("export", "runs", "--format", "csv", "-o", "-", cwd=tmp_path).stdout
    rows = [(row["region"], row["metric"]) for row in csv.DictReader(printed.splitlines())]
    assert len(rows) == len(set(rows)) and not (tmp_path / "-").exists()
    assert {("main->work (app.cpp:5)->inner", "time"), ("main->work (app.cpp:6)->inner", "time")} < set(rows)
    assert ("main->brief", "blocks") in rows and ("main->brief", "time") not in rows
    scalejudge("export", "runs", "--format", "cubex", "-o", "cubes", cwd=tmp_path)
    assert len(api.load(tmp_path / "cubes").regions) == len(api.load(tmp_path / "runs").regions)
    refused = scalejudge("export", "runs", "--format", "cubex", "-o", "-", cwd=tmp_path, check=False)
    assert refused.returncode == 2 and "is a folder" in refused.stderr
