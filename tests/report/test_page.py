"""The HTML report, in a real browser."""

import csv
import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from browser import chromium, opened
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import entry, expectation, experiment, partly_timed
from toolchain import ROOT, SHARED, build, build_text, scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.api import assess
from scalejudge.analyzer.cli.main import main
from scalejudge.analyzer.data.regions import Expected, Judgement
from scalejudge.analyzer.data.shapes import process_grid
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.support import units

MARKUP = "std::map<int, T>::at<\\script><img src=x onerror=alert(1)><!--{{7*7}}&amp;"
REGIONS = {
    "main": {"time": "1e-6*n", "blocks": "100*n"},
    "main/solve": {"time": "1e-3*n**2/p", "blocks": "1000*n**2/p"},
    "main/solve/search": {"time": "1e-6*n*p", "blocks": "100*n*p"},
    "main/solve/pairs": {"time": "1e-10*p**3", "blocks": "p**3"},
    "main/MPI_Allreduce": {"time": "1e-4*log2(p)", "visits": "10", "bytes": "80"},
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def show(browser, tmp_path):
    with ExitStack() as stack:

        def showing(report, **options):
            text = report if isinstance(report, str) else api.render_html(report)
            (tmp_path / "report.html").write_text(text, encoding="utf-8")
            return stack.enter_context(opened(browser, tmp_path / "report.html", **options))

        yield showing


def report_at(at):
    measured = experiment(REGIONS, noise=0.1, repeat=3, memory="1e6*n")
    return assess(measured, expectation(measured, main="n", solve="n**2/p", search="n"), at)


def titles(page):
    return page.locator("article:visible h3").all_inner_texts()


def names(page):
    return page.locator("#tree .link").all_inner_texts()


def cost(page, name):
    return page.evaluate("name => regions.find(region => region.name === name).cost", name)


def test_findings_come_first_with_plots_and_advice(show):
    report = report_at("p=128")
    page = show(report)
    assert titles(page) == ["1. unexpected-work: search"]
    card = page.locator("article:visible")
    for words in (
        "but the code says n",
        "app.c:30",
        units.amount(entry(report, "search").prediction.value),
    ):
        assert words in card.inner_text()
    assert "--explain" in card.inner_text()
    time, blocks = card.locator(".plot").all()
    assert time.locator(".dot").count() == blocks.locator(".dot").count() == 20
    assert time.locator(".band[d^=M]").count() == blocks.locator(".expected[d^=M]").count() == 1
    blocks.locator("select").select_option("n")
    assert blocks.locator("svg").get_attribute("aria-label") == "blocks of search against n"
    page.get_by_role("button", name="1 cheap finding").click()
    assert titles(page)[1] == "2. hazard: pairs"


def test_another_target_gives_what_another_analysis_would(show):
    page = show(report_at("p=128"))
    page.fill("#at-p", "2^16")
    assert titles(page) == ["1. hazard: pairs", "2. unexpected-work: search"]
    pairs = units.amount(entry(report_at("p=65536"), "pairs").prediction.value)
    assert pairs in page.locator("article:visible .cost").first.inner_text()
    assert "--at p=65536,n=160" in page.inner_text("#target-note")
    for p, n in (("65536", "160"), ("1024", "2*p"), ("16", "40")):
        page.fill("#at-p", p), page.fill("#at-n", n)
        for exact in report_at(f"p={p},n={n}").regions:
            shown, (value, low, high) = cost(page, exact.region.name), exact.prediction
            assert shown["value"] == pytest.approx(value, rel=1e-6)
            # Where a cost has fallen this far, it is mostly its uncertain constant. No landmark shows that.
            has_fallen = (p, exact.region.name) == ("65536", "solve")
            assert (shown["low"], shown["high"]) == pytest.approx((low, high), rel=0.3 if has_fallen else 0.1)
    page.locator("input[type=range]").fill("12")
    assert page.input_value("#at-p") == "4096" and "p=4096" in page.inner_text("#shares")
    page.get_by_role("button", name="Reset").click()
    assert page.input_value("#at-p") == "128" and page.inner_text("#target-note") == ""


def test_a_bad_target_is_named_and_changes_nothing(show):
    page = show(report_at("p=128"))
    for text in ("", "0", "1e999", "q", "p", "alert(1)", "2*(", "constructor"):
        page.fill("#at-p", "64"), page.fill("#at-p", text)
        assert page.get_attribute("#at-p", "aria-invalid"), text
        assert "still shows p=64" in page.inner_text("#target-note")


def test_shares_follow_a_weak_scaling_target(show):
    page = show(report_at("p=4096,n=10*p"))
    assert page.input_value("#at-n") == "10*p"
    rows = [row.split("\t") for row in page.locator("#shares tr").all_inner_texts()]
    assert rows[0] == ["Function", "p=4", "p=64", "p=4096"]
    # solve is 0.1*p, search 1e-5*p**2 and pairs 1e-10*p**3
    assert rows[1][0] == "solve" and int(rows[1][3].rstrip("%")) == pytest.approx(70, abs=3)


def test_work_on_one_rank_has_a_share_that_falls(show):
    regions = {"all": {"time": ("1",) * 3}, "root": {"time": ("4", "4/p", "0")}}
    page = show(assess(experiment(regions, p=(4, 8, 16, 32)), None, "p=396"))
    assert page.locator("#shares tr").all_inner_texts()[2] == "root\t50%\t11%\t1.0%"


def test_what_the_runs_never_varied_cannot_be_changed(show):
    points = [{"p": 2.0**k, "n": 100.0 * 2**k, "m": 5.0} for k in range(1, 6)]
    page = show(assess(experiment({"f": {"time": "n"}, "g": {"time": "1"}}, points=points)))
    page.fill("#at-p", "64")
    assert page.is_disabled("#at-m") and page.is_disabled("#at-n") and page.input_value("#at-n") == "6400"
    assert cost(page, "f")["value"] == pytest.approx(6400)


def test_twenty_thousand_regions_are_searched_and_paged(show):
    report = report_at("p=128")
    solve, made = entry(report, "solve"), []
    for number in range(20_000):
        region = replace(
            solve.region, id=f"k{number}", callpath=("main", f"part{number % 4}", f"kernel{number}")
        )
        made.append(replace(solve, region=replace(region, parent=None)))
    table = report.experiment
    rows = [*range(len(table.regions)), *[1] * 20_000]
    table.regions += [each.region for each in made]
    table.metrics = {name: type(metric)(metric.maximum[rows]) for name, metric in table.metrics.items()}
    page = show(replace(report, regions=report.regions + made))
    assert len(names(page)) == 150
    page.click("#more-rows")
    assert len(names(page)) == 300
    page.fill("#search", "KERNEL4321")
    assert names(page) == ["main", "part1", "kernel4321"]
    page.get_by_role("button", name="kernel4321").click()
    assert (
        "main > part1 > kernel4321" in page.inner_text(".details")
        and page.locator(".details svg").count() == 2
    )
    page.fill("#search", "")
    page.select_option("#filter", "hazard"), page.select_option("#order", "cost")
    assert names(page) == ["search", "pairs"]
    page.select_option("#filter", ""), page.select_option("#order", "tree")
    page.get_by_label("Callees of main").click()
    assert names(page) == ["main"]
    page.goto(page.url.partition("#")[0] + "#open=k19999")
    page.locator(".details", has_text="kernel19999").wait_for()
    assert len(names(page)) < 160


def test_the_address_holds_the_target_the_filter_and_the_open_region(show):
    page = show(report_at("p=128"))
    page.fill("#at-p", "4096"), page.fill("#at-n", "10*p"), page.select_option("#filter", "hazard")
    page.get_by_role("button", name="pairs").click()
    page.wait_for_url(re.compile("open="))
    seen = page.inner_text("body")
    page.reload()
    assert page.inner_text("body") == seen and "p=4096, n=40960" in seen
    assert page.locator(".details").is_visible()
    page.goto(page.url.partition("#")[0] + "#at.p=<b>&filter=none&open=gone")
    page.locator("[aria-invalid]").wait_for()
    assert "The page still shows" in page.inner_text("#target-note") and "solve" in names(page)


@pytest.mark.parametrize("width", [1280, 390])
def test_the_rank_count_is_above_the_fold_and_notes_go_last(show, tmp_path, width):
    build(ROOT / "apps/cg.c", tmp_path / "cg", "-DPLANT_FAULT")
    scalejudge(
        "run", "--param", "p=1,2,4", "--param", "n=100", "-o", "runs", "--", "./cg", "{n}", cwd=tmp_path
    )
    report = api.analyze(tmp_path / "runs", "p=4096")
    report.warnings.append("too short to time")
    page = show(report, viewport={"width": width, "height": 800})
    quoted = page.locator("#findings .quoted").first
    assert quoted.inner_text().startswith("MPI_Allgather(")
    assert page.locator("#curve-section strong").bounding_box()["y"] < min(750, quoted.bounding_box()["y"])
    assert page.locator("#notes").bounding_box()["y"] > page.locator("#tree").bounding_box()["y"]
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_names_and_a_models_words_stay_text(show):
    measured = experiment({"main": {"time": "1"}, "main/f": {"time": "p*n", "blocks": "p*n"}})
    name = MARKUP.replace("\\", "/")
    measured.regions[1] = replace(measured.regions[1], callpath=("main", name), file=name)
    guess = Expected(
        "n", "n", "llm", judgement=Judgement("m", name, 2, 3, trusted=True, trusted_per_visit=True)
    )
    page = show(assess(measured, expectation(measured, **{name: guess})))
    assert titles(page) == [f"1. unexpected-work: {name}, if the language model is right"]
    assert f'the counts do not bear it out. It says: "{name}"' in page.inner_text("article")
    page.get_by_role("button", name=name).click()
    assert name in page.inner_text(".details") and name in page.inner_text("#shares")
    assert "(language model)" in page.inner_text("#tree") and page.locator("img").count() == 0


def test_source_is_quoted_only_as_it_was_compiled(show, tmp_path):
    line = "  for (int i = 0; i < p; i++) MPI_Barrier(MPI_COMM_WORLD); /* </script><b>&lt; */"
    head = "#include <mpi.h>\nint main(void) {\n  int p; MPI_Init(0, 0); MPI_Comm_size(MPI_COMM_WORLD, &p);\n"
    binary = build_text(tmp_path, f"{head}{line}\n  return MPI_Finalize();\n}}\n")

    def page(*options):
        assert main(["expect", str(binary), "--html", str(tmp_path / "code.html"), *options]) == 0
        return (tmp_path / "code.html").read_text()

    assert show(page()).locator("article .marked").first.text_content() == line
    assert "i++" not in page("--no-source")
    (tmp_path / "program.c").write_text("secret\n" * 9)
    assert "secret" not in page() and "not found as it was compiled" in show(page()).text_content("article")


def brightness(page, part):
    colour = page.evaluate(f"getComputedStyle(document.body).{part}")
    return sum(map(int, re.findall(r"\d+", colour))) / 3


def test_light_dark_print_and_a_narrow_screen(show):
    page = show(report_at("p=128"), viewport={"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    for scheme, media, is_light in (
        ("light", "screen", True),
        ("dark", "screen", False),
        ("dark", "print", True),
    ):
        page.emulate_media(color_scheme=scheme, media=media)
        contrast = brightness(page, "backgroundColor") - brightness(page, "color")
        assert contrast > 180 if is_light else contrast < -180
    page.set_viewport_size({"width": 700, "height": 900})
    assert page.evaluate("byId('tree').offsetWidth <= document.body.offsetWidth")
    assert page.locator("article svg").first.is_visible() and not page.is_visible("#search")


def test_the_findings_need_no_script(show):
    page = show(report_at("p=128"), java_script_enabled=False)
    assert titles(page) == ["1. unexpected-work: search"] and page.is_visible("#static")


@pytest.mark.parametrize(
    "options",
    [
        {"p": [4]},
        {"size": [0, 1, 2, 3]},
        {"x": [-2, -1, 1, 2], "y": [1, 2]},
        {"p": [1, 2, 4, 8], "cores": 1},
        {"points": [{"p": float(p), "n": float(n)} for p, n in ((2, 9), (3, 2), (5, 30), (8, 7), (13, 4))]},
    ],
)
def test_odd_experiments_draw_without_faults(show, options):
    regions = {"a/b": {"time": "2"}, "a/c": {"time": "0", "visits": "3"}, "d": {"visits": "1"}}
    page = show(assess(experiment(regions, **options)))
    for name in "abcd":
        page.locator("#tree").get_by_role("button", name=name, exact=True).click()
    assert page.locator(".details").count() == 4 and not re.search(
        "NaN|undefined|Infinity", page.inner_text("body")
    )


def test_lulesh_has_one_finding_for_its_longer_time_loop(reference, show):
    folder = reference("data/cube/lulesh")
    page = show(api.analyze(folder, "p=4096"))
    # In the published runs, the time of a reduction grows no faster than its log2(p) rounds.
    waiting = (
        [] if folder.is_relative_to(SHARED) else ["2. bottleneck (waiting): MPI_Allreduce in TimeIncrement"]
    )
    assert titles(page) == ["1. hazard: 9 regions are called more often on more ranks", *waiting]


FORMULAS = st.recursive(
    st.sampled_from(["p", "n", "2", "0.5", "1e-03"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from([" + ", " - ", "*", "/", "**", "**-"]), inner).map("".join),
        st.tuples(st.sampled_from(["", "-", "log2", "sqrt"]), inner).map(
            lambda pair: f"{pair[0]}({pair[1]})"
        ),
    ),
    max_leaves=6,
)


def test_the_page_reads_formulas_as_python_does(show):
    page, point = show(report_at("p=128")), {"p": 3.0, "n": 1.5}

    @settings(max_examples=80)
    @given(FORMULAS)
    def agree(text):
        if abs(value := formula.evaluate(text, point)) < 1e100:
            assert page.evaluate("([t, p]) => formula(t)(p)", [text, point]) == pytest.approx(value)

    agree()


def test_a_refusal_stays_one_at_every_target(show):
    page = show(assess(partly_timed(), None, "p=64,n=100"))
    for ranks in ("64", "1024"):
        page.fill("#at-p", ranks)
        rows = dict(zip(names(page), page.locator("#tree tr.region").all_inner_texts(), strict=True))
        assert rows["untimed"].split("\t")[1:5] == ["unknown", "", "unknown", "1 unknown"]
        assert rows["main"].split("\t")[3:5] == ["25%", "100% + 1 unknown"]
        assert "no prediction: 1 region" in page.inner_text("#share-note")
        assert re.search("at least .*without the regions that have no prediction", page.inner_text("#totals"))


def test_the_page_evaluates_shapes_and_refuses_where_python_does(show):
    def faces(p, n):
        return 1000 * n * n * sum(min(edge - 1, 2) for edge in process_grid(int(p), 3))

    def irregular(p, n):
        return {2: 19, 4: 23, 8: 61, 16: 97}[p] * n + n * n % (p + 6)

    regions = {
        name: {"time": "1e-3*n", "blocks": blocks} for name, blocks in (("halo", faces), ("list", irregular))
    }
    measured = experiment(regions, cores=2, p=(2, 4, 8, 16), n=(16, 24, 32))
    page = show(assess(measured))
    for ranks in (12, 18, 100000):
        page.fill("#at-p", str(ranks))
        exact = assess(measured, None, f"p={ranks}")
        assert cost(page, "halo")["value"] == pytest.approx(entry(exact, "halo").prediction.value)
        assert ("refusal" in cost(page, "list")) == (entry(exact, "list").prediction is None) == (ranks > 18)


@pytest.mark.parametrize("width", [1400, 700])
def test_the_curve_is_the_first_plot_and_can_be_saved(show, width):
    report = report_at("p=4096")
    page = show(report, viewport={"width": width, "height": 900})
    assert page.locator("svg").first.get_attribute("aria-label") == "Time and efficiency against ranks"
    assert f"up to {report.scaling.efficient_up_to} ranks" in page.inner_text("#curve-section")
    assert page.locator("#curve circle").count() == 2 * len(report.scaling.rows) + 2
    saved = {}
    for kind in ("SVG", "CSV"):
        with page.expect_download() as download:
            page.get_by_role("link", name=kind).click()
        saved[kind] = Path(download.value.path()).read_text()
    assert ElementTree.fromstring(saved["SVG"]).tag.endswith("svg")
    rows = list(csv.DictReader(saved["CSV"].splitlines()))
    assert [(int(row["p"]), row["source"]) for row in rows] == [
        (row.ranks, row.source) for row in report.scaling.rows
    ]
    assert float(rows[-1]["time"]) == pytest.approx(report.scaling.rows[-1].time.value, rel=1e-5)
    for selector in ("html", "#tree-section .scrolls"):
        assert page.eval_on_selector(selector, "node => node.scrollWidth <= node.clientWidth")
    page.fill("#at-p", "512")
    assert "does not follow the target" in page.inner_text("#curve-note")


def test_ranks_are_whole_and_may_have_separators(show):
    page = show(report_at("p=128"))
    page.fill("#at-p", "2.5")
    assert "must be whole" in page.inner_text("#target-note")
    page.fill("#at-p", "1,000")
    assert "--at p=1000," in page.inner_text("#target-note")


def test_the_focus_stays_clear_of_the_bar_and_a_link_keeps_open_plots(show, browser):
    page = show(report_at("p=65536"), viewport={"width": 1200, "height": 500})
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.locator("#tree .link").last.focus()
    gap = "document.activeElement.getBoundingClientRect().top - byId('target').getBoundingClientRect().bottom"
    for _ in range(12):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate(gap) >= 0
    page.locator("article:visible summary").nth(1).click()
    page.wait_for_url("**#show=*")
    other = browser.new_page()
    other.goto(page.url)
    assert [each.get_attribute("open") is not None for each in other.locator("#findings details").all()] == [
        False,
        True,
    ]
    other.close()


LIMITED = """#include <mpi.h>
#include <stdlib.h>
static char *volatile kept;
void grid(int n) { for (int i = 0; i < 1; i++) kept = malloc(1000L * n); }
void table(int ranks) { for (int i = 0; i < 1; i++) kept = malloc(10000L * ranks); }
int main(int argc, char **argv) {
  int ranks, n = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  volatile int cells = n * ranks;
  for (int i = 0; i < 2; i++) i ? grid(n) : table(ranks), MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize() + (cells < 0);
}
"""


def test_limits_and_memory_follow_the_target(show, tmp_path):
    binary = build_text(tmp_path, LIMITED, "-O1")
    grid = "--param=p=2,4,8,16", "--param=n=100,200,400"
    scalejudge("run", "--launcher=emulate", *grid, "-o", tmp_path / "runs", "--", binary, "{n}")
    page = show(api.analyze(tmp_path / "runs", "p=4096,n=1e6"))
    card = page.locator("#limits article")
    assert "at 2,148 ranks" in card.inner_text() and "program.c:4" in page.inner_text("#totals")
    page.fill("#at-n", "2e6")
    assert "from about 1,074 ranks on" in card.inner_text()
    page.fill("#at-n", "6e8/p")
    assert "is 600,000,000. That is within the limit" in card.inner_text()
    assert not page.is_visible("#memory-card")
    page.fill("#at-p", "1,000,000")
    assert "program.c:5" in page.inner_text("#totals")
    assert re.search(r"passes 2 GiB.*program\.c:5", page.inner_text("#memory-card"))
    page.get_by_role("button", name="Reset").click()
    assert "at 2,148 ranks" in card.inner_text() and not page.is_visible("#memory-card")


def test_imported_data_says_why_it_has_no_lines(show, tmp_path):
    (tmp_path / "times.csv").write_text("p,time\n1,8\n2,4.2\n4,2.3\n")
    assert "were imported" in show(api.analyze(tmp_path / "times.csv")).inner_text("#no-lines")
