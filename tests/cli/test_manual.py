"""The commands of the README and the tutorial run as they are written, and the manual's links hold."""

import json
import re
import shutil

import pytest
from toolchain import BIN, ROOT, run

PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "apps/README.md", *sorted(ROOT.glob("docs/*.md"))]


def followed(page, folder):
    """The output of each block of commands."""
    shutil.copytree(ROOT / "apps", folder / "apps")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.S)
    return [run("sh", "-ec", f'PATH="$0:$PATH"\n{block}', BIN, cwd=folder).stdout for block in blocks]


def test_the_readme_finds_the_planted_fault(tmp_path, monkeypatch):
    monkeypatch.delenv("SCALEJUDGE_TARGET_RUNS")
    monkeypatch.setenv("SCALEJUDGE_MINUTES", "1.5")  # it would climb for as long as it may
    screen, checked = followed("README.md", tmp_path)
    first = "\n".join(screen.splitlines()[:48])
    assert "Weak scaling" in first
    assert "past 2 GiB. It begins at 16,760 ranks" in " ".join(checked.split())
    # On a busy machine, so short a study ends its search between two rank counts.
    assert "takes the rank to 11.9 GiB, past 2 GiB" in " ".join(first.split())
    assert "hazard: MPI_Allgather in exchange_halo" in first and "apps/cg.c:39" in first
    assert "MPI_Allgather" in (tmp_path / "report.html").read_text()


def test_the_readmes_scripts_find_nothing_in_a_healthy_program(tmp_path):
    """`scripts/test` is what runs this test."""
    (block,) = re.findall(r"```console\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    demo, tests, activation = (line[2:].partition("#")[0].strip() for line in block.splitlines())
    assert tests in (ROOT / ".ci/run").read_text()
    report = json.loads(run(ROOT / demo, "--healthy", "--json", "-", cwd=tmp_path).stdout)
    assert report["at"] == {"p": 100000, "n": 16000} and report["limits"] == []
    assert [region["callpath"] for region in report["regions"] if region["hazard"]] == []
    assert not {"unexpected-work", "unchecked"} & {region["verdict"] for region in report["regions"]}
    assert "Ready" in run("bash", "-ec", f"{activation}; scalejudge doctor", cwd=ROOT).stdout


def test_the_tutorial_tells_what_happens(tmp_path):
    expected, studied, gated, strong, compared = followed("docs/tutorial.md", tmp_path)
    assert re.search(r"loop +p +global_norm", expected) and re.search(r"sweep +n\*\*3 +proved", expected)
    shown = re.search(r"```text\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)[1]
    for line in re.findall(r"(?m)^ +(?:where|code) +(\S+)", shown):
        assert line in studied
    assert "the gate tripped" in gated and "global_norm" in (tmp_path / "summary.md").read_text()
    assert re.search(r"Strong scaling holds 75% efficiency up to \d+ ranks", strong)
    assert re.search(r"Transfer .* MPI_Recv at stencil.c", strong) and "5,000 steps" in " ".join(
        strong.split()
    )
    assert "improvement" in compared


def test_the_worked_example_quotes_the_check_as_it_is():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text(), re.S)
    assert blocks and all(block in (ROOT / "analyzer/checks/output.py").read_text() for block in blocks)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
