"""The product as a user gets it: a wheel, installed away from the checkout."""

import shutil
import sys

import pytest
from darshan_logs import MIB, Job, blocks
from toolchain import BIN, ROOT, run

from scalejudge.analyzer.cli.main import COMMANDS

PACKAGES = ("analyzer", "apps", "instrument", "passes")
IMPORTS_ALL = """
import importlib, pathlib, sys
for name in sys.argv[1:]:
    try:
        assert "site-packages" in importlib.import_module(name).__file__, name
    except ModuleNotFoundError as error:  # an extra that is not installed
        assert not error.name.startswith("scalejudge"), name
"""


@pytest.fixture(scope="module")
def tracked():
    names = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout.splitlines()
    return [name for name in names if (ROOT / name).is_file()]


@pytest.fixture(scope="module")
def installed(tmp_path_factory, tracked):
    folder = tmp_path_factory.mktemp("wheel")
    for name in tracked:
        (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / "source" / name)
    run(sys.executable, "-m", "build", "--wheel", "-o", folder, folder / "source")
    shutil.rmtree(folder / "source")
    run(sys.executable, "-m", "venv", "--without-pip", folder / "env")
    run(BIN / "pip", "--python", folder / "env/bin/python", "install", "--no-deps", *folder.glob("*.whl"))
    # The dependencies are borrowed; a path added so does not bring the editable install along.
    (packages,) = (folder / "env/lib").glob("*/site-packages")
    (packages / "borrowed.pth").write_text(
        "\n".join(path for path in sys.path if path.endswith("site-packages"))
    )
    return folder / "env"


def test_it_holds_every_file_and_every_module_imports(installed, tracked, tmp_path):
    own = [name for name in tracked if name.startswith(tuple(f"{each}/" for each in PACKAGES))]
    (root,) = installed.glob("lib/*/site-packages/scalejudge")
    assert [name for name in own if not (root / name).is_file()] == []
    paths = (name.removesuffix(".py").removesuffix("/__init__") for name in own if name.endswith(".py"))
    modules = [f"scalejudge.{path.replace('/', '.')}" for path in paths if not path.endswith("__main__")]
    run(installed / "bin/python", "-c", IMPORTS_ALL, *modules, cwd=tmp_path)


def test_every_command_runs(installed, tmp_path):
    shutil.copy(ROOT / "tests/suggest/programs/faults.c", tmp_path / "app.c")
    Job(4).each("WRITE", "/scratch/out", lambda rank: blocks(4, MIB)).save(tmp_path / "job.txt")
    (tmp_path / "all.toml").write_text('[[experiment]]\nname = "app"\ninputs = ["runs"]\n')
    build = "scalejudge-mpicc app.c -o app"
    lines = [
        "doctor",
        "demo --help",  # the README's test runs it
        "expect app --bind n",
        "run --param p=1,2,3 --param n=10,20 -o runs -- ./app {n}",
        "study --param p=1 --param n=10 -o studied -- ./app {n}",
        "check --at p=1000,n=10 -- ./app {n}",
        "analyze runs --at p=100 --json report.json --html report.html",
        "plan --runs runs --param n=10..80",
        "diff app app --bind n",
        "export runs -o runs.csv",
        "vet runs",
        "transfer runs",
        "calibrate --ranks 2 -o network.json",
        "batch all.toml -o reports",
        "io job.txt --json io.json",
        "ask io.json 'What is slow?'",
        "judge dataset --corpus . -o examples",
        f"suggest runs --build '{build}' --check true --no-openmp --most-ranks 1 -o patches",
    ]
    assert {line.split()[0] for line in lines} == {module.__name__.rpartition(".")[2] for module in COMMANDS}
    path = f'PATH="{installed}/bin:$PATH"; '
    run("sh", "-c", path + build, cwd=tmp_path)
    for line in lines:
        run("sh", "-c", f"{path}scalejudge {line}", cwd=tmp_path)
    assert "How many ranks to ask for" in (tmp_path / "report.html").read_text()
    assert list(installed.glob("lib/*/site-packages/scalejudge/apps/cg.c"))
