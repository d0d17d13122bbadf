"""Programs that state their own growth in `// expect` lines, or `! expect` in Fortran."""

import json
import re
from pathlib import Path

import pytest
from toolchain import SHARED, build, expectations

from scalejudge.analyzer.growth import formula

PROGRAMS = sorted((Path(__file__).parent / "programs").iterdir())
# The IR is read before it is optimised, so the level changes little of it.
BUILDS = [(path, "-O2") for path in PROGRAMS] + [
    (path, "-O0") for path in PROGRAMS if path.stem in ("flow", "kernels")
]


def statement(expected):
    if expected is None or expected.expr is None:
        return "absent" if expected is None else "unknown"
    assert expected.source == "proved"
    traffic = f" calls {expected.calls} bytes {expected.bytes}" if expected.calls else ""
    return expected.expr + " upper" * (expected.bound == "upper") + traffic


@pytest.mark.parametrize(("source", "level"), BUILDS, ids=lambda each: Path(each).name)
def test_stated_growth(source, level, tmp_path):
    text = source.read_text()
    found = expectations(
        build(source, tmp_path / "program", level, "-fopenmp"), *re.findall(r"// bind (\S+)", text) or ["n"]
    )
    stated = dict(re.findall(r"(?://|!) expect (\S+): (.*)", text))
    assert len(stated) > 5
    assert {path: statement(found.get(path)) for path in stated} == stated
    assert all(source.name in found[path].reason for path in stated if stated[path] == "unknown")


@pytest.mark.skipif(
    not (SHARED / "cases/growth").is_dir(), reason="the reference cases are not beside the checkout"
)
def test_reference_kernels(tmp_path):
    found = expectations(build(SHARED / "cases/growth/kernels.c", tmp_path / "kernels", "-O2"), "n")
    for path, truth in json.loads((SHARED / "cases/growth/expected.json").read_text()).items():
        expected = found[path.removeprefix("main/")]
        if truth is None:
            assert (expected.expr, expected.source) == (None, "unknown")
            continue
        assert (expected.source, expected.bound) == ("proved", "tight"), path
        for point in ({"n": 1e3, "p": 7}, {"n": 3e5, "p": 900}):
            assert formula.evaluate(expected.expr, point) == pytest.approx(formula.evaluate(truth, point)), (
                path
            )
