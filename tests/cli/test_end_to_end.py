"""From a build to a report, and what bad input gets on the way."""

import json
import re
import shutil

import pytest
from toolchain import ROOT, build, mpirun, run, scalejudge

from scalejudge.instrument.toolchain import find_mpi_wrapper


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    build(ROOT / "apps/stencil.c", folder / "app", "-O2", "-DPLANT_FAULT")
    scalejudge(
        "run",
        "--param",
        "p=1,2,4,8",
        "--param",
        "n=6,9,12,16",
        "-o",
        "runs",
        "--",
        "./app",
        "{n}",
        cwd=folder,
    )
    return folder


@pytest.fixture
def runs(study, tmp_path):
    return shutil.copytree(study / "runs", tmp_path / "runs")


def refusal(*words, **options):
    done = scalejudge(*words, check=False, **options)
    assert (done.returncode, done.stdout) == (2, "") and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def test_the_report_finds_the_planted_fault(study):
    done = scalejudge(
        "analyze", "runs", "--at", "p=4096", "--json", "-", "--fail-on", "hazard", cwd=study, check=False
    )
    report = json.loads(done.stdout)
    regions = {"/".join(region["callpath"][1:]): region for region in report["regions"]}
    assert done.returncode == 1 and report["at"] == {"p": 4096, "n": 16}
    assert {path for path, region in regions.items() if region["hazard"]} == {
        "global_norm",
        "global_norm/MPI_Recv",
    }
    assert regions["global_norm/MPI_Recv"]["expected"]["calls"] == "p"
    sweep = regions["sweep"]
    assert (sweep["expected"]["expr"], sweep["expected"]["source"]) == ("n**3", "proved")
    assert "n**3" in sweep["models"]["blocks"]["expr"] and "p" not in sweep["models"]["blocks"]["expr"]
    assert "static double sweep" in (ROOT / "apps/stencil.c").read_text().splitlines()[sweep["line"] - 1]
    assert not any("unexpected-work" in (region["verdict"] or "") for region in regions.values())


def test_ids_survive_a_rebuild_with_moved_lines(study, tmp_path):
    (tmp_path / "stencil.c").write_text("\n\n" + (ROOT / "apps/stencil.c").read_text())
    rebuilt = build(tmp_path / "stencil.c", tmp_path / "app", "-O0", "-DPLANT_FAULT")
    reports = [
        scalejudge(*words, "--json", "-")
        for words in (["expect", rebuilt, "--bind", "n"], ["analyze", study / "runs"])
    ]
    static, measured = (
        {r["id"]: r["callpath"] for r in json.loads(done.stdout)["regions"]} for done in reports
    )
    assert static == measured


def test_a_users_own_job_gives_the_same_profile(study, runs):
    (runs / "p=2.n=9.r1.sjprofile").unlink()
    mpirun(study / "app", 9, ranks=2, env={"SCALEJUDGE_PARAMS": "n=9", "SCALEJUDGE_DIR": str(runs)})
    mixed, whole = (
        json.loads(scalejudge("analyze", folder, "--json", "-").stdout) for folder in (runs, study / "runs")
    )
    assert {r["id"]: r["models"].get("blocks") for r in mixed["regions"]} == {
        r["id"]: r["models"].get("blocks") for r in whole["regions"]
    }


def test_no_profiles(tmp_path):
    assert str(tmp_path) in refusal("analyze", tmp_path)
    assert "missing" in refusal("analyze", tmp_path / "missing")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: "", "empty"),
        (lambda text: text.replace('"visits":[', '"visits":[-1,', 1), "damaged"),
        (lambda text: re.sub(r"(SUMMARY:\d+):e", r"\1:f", text), "damaged summary"),
        (lambda text: text.replace('"version":1', '"version":99'), "newer"),
        (lambda text: text.replace("n=9", "n=nine"), "'nine'"),
    ],
)
def test_a_damaged_profile_is_refused_alone_and_skipped_among_many(runs, damage, cause):
    victim = runs / "p=2.n=9.r1.sjprofile"
    victim.write_text(damage(victim.read_text()))
    message = refusal("analyze", victim)
    assert victim.name in message and cause in message
    report = json.loads(scalejudge("analyze", runs, "--json", "-").stdout)
    assert any(victim.name in warning and cause in warning for warning in report["warnings"])
    assert report["regions"]


def test_profiles_of_different_builds(runs, tmp_path):
    healthy = build(ROOT / "apps/stencil.c", tmp_path / "healthy", "-O2")
    mpirun(healthy, 9, env={"SCALEJUDGE_PARAMS": "n=9", "SCALEJUDGE_DIR": str(tmp_path / "other")})
    (odd,) = (tmp_path / "other").iterdir()
    message = refusal("analyze", runs, odd)
    assert odd.name in message and "different builds" in message and "stencil.c" in message


def test_a_binary_built_without_the_wrapper(tmp_path):
    from scalejudge.instrument.toolchain import find_clang

    compilers = {"OMPI_CC": find_clang(), "MPICH_CC": find_clang()}
    run(find_mpi_wrapper("c"), ROOT / "apps/cg.c", "-o", tmp_path / "plain", "-lm", env=compilers)
    (tmp_path / "job.sh").write_text("#!/bin/sh\nexec ./plain\n")
    (tmp_path / "job.sh").chmod(0o755)
    for words in (
        ["expect", "plain"],
        ["run", "-o", "runs", "--", "./plain"],
        ["run", "-o", "runs", "--", "./job.sh"],
    ):
        message = refusal(*words, cwd=tmp_path)
        assert words[-1].removeprefix("./") in message and "without the wrapper" in message


def test_an_unknown_parameter(study):
    assert "'m'" in refusal("analyze", "runs", "--at", "m=5", cwd=study)
    assert "'m'" in refusal("analyze", "runs", "--bind", "m=n", cwd=study)
    assert "'m'" in refusal("run", "--param", "n=5", "-o", "never", "--", "./app", "{m}", cwd=study)
    assert "with one of: n" in refusal(
        "run", "--param", "m=5", "--bind", "m", "-o", "never", "--", "./app", "{m}", cwd=study
    )
    assert not (study / "never").exists()


def test_doctor(tmp_path):
    assert "Ready" in scalejudge("doctor").stdout
    bare = scalejudge(
        "doctor", env={"PATH": str(tmp_path), "SCALEJUDGE_CLANG": "", "SCALEJUDGE_MPI": ""}, check=False
    )
    assert (
        bare.returncode == 2 and "apt-get install clang-19" in bare.stdout and "libopenmpi-dev" in bare.stdout
    )
