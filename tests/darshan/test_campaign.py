"""Logs of a scaling campaign get models, and what will not scale reaches the main report."""

import json

import pytest
from browser import chromium, opened
from darshan_logs import KIB, MIB, Job, blocks
from toolchain import build_text, scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.support.errors import InputError


def job_at(p, n, command=None):
    job = Job(p, command or f"/bin/app {n}")
    job.through_mpi(
        "WRITE", "/s/field.h5", lambda rank: blocks(n, 4 * MIB, rank * n * 4 * MIB), aggregators=p
    )
    job.move("WRITE", "/s/gathered.dat", 0, blocks(p * n, MIB))
    job.each("WRITE", "/s/restart.{rank:04}", lambda rank: blocks(n, MIB))
    job.each("READ", "/s/table.bin", lambda rank: blocks(8, MIB))
    job.each("WRITE", "/s/sliced.bin", lambda rank: blocks(16, 4 * MIB // p, rank * 4 * MIB // p, 4 * MIB))
    return job.move("WRITE", "<STDOUT>", 0, blocks(4 * p, 40), module="STDIO")


def campaign(folder, name="{p}-{n}.darshan.txt", ranks=(2, 4, 8, 16), job=job_at):
    for p in ranks:
        for n in (1, 2, 4, 8):
            job(p, n).save(folder / name.format(p=p, n=n))
    return folder


def by_file(report):
    return {entry.region.name: entry for entry in report.regions if entry.region.kind == "io"}


def test_counts_get_exact_models_and_each_fault_is_found_with_cause_io(tmp_path):
    files = by_file(api.analyze(campaign(tmp_path), at="p=4096"))
    assert files["gathered.dat"].models["operations"].expr == "n*p" and files["gathered.dat"].hazard
    assert files["restart.#"].models["total_metadata_calls"].expr == "p"
    assert files["field.h5"].models["bytes"].value({"p": 4096, "n": 100}) == pytest.approx(400 * MIB)
    causes = {name: [found.evidence["metric"] for found in entry.findings] for name, entry in files.items()}
    assert causes == {
        "gathered.dat": ["bytes"],
        "restart.#": ["files"],
        "table.bin": ["total_bytes"],
        "sliced.bin": ["total_operations"],
        "field.h5": [],
        "<STDOUT>": [],
    }
    assert all(
        (entry.verdict, entry.cause) == ("bottleneck", "io") for entry in files.values() if entry.findings
    )
    assert files["gathered.dat"].prediction.value == pytest.approx(4096 * 8 * (2e-4 + MIB / 5e8), rel=0.02)


def test_time_that_outgrows_the_counts_is_a_bottleneck(tmp_path):
    def contended(p, n):
        return Job(p, f"app {n}").each("WRITE", "/s/out", lambda r: blocks(9 * n, MIB, r << 30), slowness=p)

    (entry,) = by_file(api.analyze(campaign(tmp_path, job=contended))).values()
    assert entry.cause == "io" and "7.94 times as long" in entry.findings[0].message


def test_two_rank_counts_decide_nothing(tmp_path):
    files = by_file(api.analyze(campaign(tmp_path, ranks=(2, 4)), at="p=4096"))
    assert {entry.verdict for entry in files.values()} == {"inconclusive"}


def test_parameters_come_from_names_where_command_lines_do_not_tell(tmp_path):
    def job(p, n):
        return job_at(p, n, f"app -o out{p} {n}")

    with pytest.raises(InputError, match=r"name them like p=4\.n=100"):
        api.load(campaign(tmp_path, job=job))
    (tmp_path / "named").mkdir()
    assert api.load(campaign(tmp_path / "named", "size={n}.on{p}.darshan.txt", job=job)).parameters == (
        "p",
        "size",
    )


def test_logs_beside_profiles_join_the_main_report(tmp_path):
    source = """#include <mpi.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int i = 0, n = atoi(argv[1]); i < 1000 * n; i++) rand();
    return MPI_Finalize();
}
"""
    runs = tmp_path / "runs"
    scalejudge(
        "run",
        "--param",
        "p=1,2,4",
        "--param",
        "n=1,2,4",
        "-o",
        runs,
        "--",
        build_text(tmp_path, source),
        "{n}",
    )
    (runs / "darshan").mkdir()
    campaign(runs / "darshan", ranks=(1, 2, 4))
    (runs / "darshan" / "cut.darshan").write_text(job_at(2, 1).text()[: 3 * KIB])
    options = "--at", "p=4096", "--json", "-", "--html", tmp_path / "r.html", "--fail-on", "bottleneck"
    done = scalejudge("analyze", runs, *options, check=False)
    regions = {region["callpath"][-1]: region for region in json.loads(done.stdout)["regions"]}
    assert done.returncode == 1 and "4 of 13 Darshan logs are left out" in done.stderr
    assert regions["main"]["expected"]["expr"] == "n" and regions["gathered.dat"]["cause"] == "io"
    assert "collective" in regions["gathered.dat"]["advice"]
    assert "No regression" in scalejudge("diff", runs, runs).stdout
    assert "gathered.dat" not in scalejudge("plan", "--runs", runs).stdout
    with chromium() as browser, opened(browser, tmp_path / "r.html") as page:
        card = page.locator("article", has_text="gathered.dat")
        assert "bottleneck (io)" in card.inner_text() and card.locator(".dot").count() > 3


def test_a_page_of_several_logs_opens_with_an_overview(tmp_path):
    for name, size in (("small", 1000), ("large", 1 << 24)):
        job = Job(2).each(
            "WRITE", "/scratch/out", lambda rank, size=size: blocks(5000, size, rank * size, 2 * size)
        )
        (tmp_path / name).write_text(job.text())
    scalejudge("io", "small", "large", "--html", "io.html", cwd=tmp_path)
    with (
        chromium() as browser,
        opened(browser, tmp_path / "io.html", viewport={"width": 390, "height": 700}) as page,
    ):
        small, large = page.locator("#overview tbody tr").all_inner_texts()
        assert "9.54 MiB" in small and "misaligned-writes" in small and "misaligned" not in large
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.locator("#overview a").last.click()
        assert page.inner_text(":target h2").endswith("large")


def test_appending_is_not_moving_the_same_data(tmp_path):
    def appending(p, n):
        return Job(p, f"./app {n}").each("WRITE", "/scratch/all.dat", lambda rank: blocks(2, MIB))

    campaign(tmp_path, job=appending)
    entry = by_file(api.analyze(api.load(tmp_path), "p=4096"))["all.dat"]
    assert not entry.findings
