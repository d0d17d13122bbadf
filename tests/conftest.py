import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from reference_inputs import WRITERS
from toolchain import SHARED, build, scalejudge

from scalejudge.instrument.cache import copy_libraries

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Open MPI otherwise spends most of a small run looking for networks and devices.
ONE_HOST = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^openib,ofi,uct",
    "OMPI_MCA_mtl": "^ofi,psm,psm2",
    "HWLOC_COMPONENTS": "-gl,-opencl,-pci,-linuxio",
    "HWLOC_PLUGINS_PATH": os.devnull,
    "PMIX_MCA_gds": "hash",
    # The other workers need the core on which a rank would spin.
    "OMPI_MCA_mpi_yield_when_idle": "1",
}


# Only `scripts/test --all` runs these. They start first, the longest in front, so that the workers end
# together.
SLOW = (
    "suggest/test_suggest",
    "llm/",
    "cli/test_manual",
    "checks/test_chains",
    "report/test_page",
    "training/",
    "targets/test_faults",
    "checks/test_limits",
    "checks/test_predictions",
    "knowledge/",
    "expectation/test_random_",
    "instrument/test_build_systems",
    "targets/test_check",
    "instrument/test_same_behaviour",
    "campaign/test_simgrid",
    "campaign/test_slurm",
    "instrument/test_command_lines",
    "cli/test_wheel",
    "emulator/test_like_real_mpi",
    "campaign/test_recipes",
    "instrument/test_fortran",
    "judge/test_faults",
    "campaign/test_failures",
    "campaign/test_calibrate",
    "batch/",
    "darshan/",
    "profiles/darshan/",
    "bridge/",
    "judge/test_prompts",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    def place(item):
        path = str(item.path.relative_to(Path(__file__).parent))
        return next((at for at, start in enumerate(SLOW) if path.startswith(start)), len(SLOW))

    items.sort(key=place)
    for item in items:
        if place(item) < len(SLOW):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def own_settings(tmp_path_factory):
    """The developer's settings must not reach the tests, nor the tests their cache."""
    # The workers share one cache, so that the runtime and the emulator are compiled once.
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as temporary:
        # Open MPI's jobs share a folder in TMPDIR. One fails to start if another makes or removes it just
        # then.
        patch.setenv("TMPDIR", temporary)
        for name in set(os.environ) - {
            "SCALEJUDGE_CLANG",
            "SCALEJUDGE_FLANG",
            "SCALEJUDGE_MPI",
            "SCALEJUDGE_MPIRUN",
        }:
            if name.startswith("SCALEJUDGE_"):
                patch.delenv(name)
        # Target runs would add seconds to every study. The tests of them ask for them.
        own = {"SCALEJUDGE_CACHE": str(shared / "cache"), "SCALEJUDGE_TARGET_RUNS": "off"}
        for name, value in (own | ONE_HOST).items():
            patch.setenv(name, value)
        yield


@pytest.fixture
def no_cached_answers(tmp_path, monkeypatch):
    copy_libraries(tmp_path / "cache")
    monkeypatch.setenv("SCALEJUDGE_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def sparse(tmp_path_factory):
    """Proof leaves two holes in it: the length of a row, and the iterations."""
    return build(
        Path(__file__).parent / "judge/sparse.c", tmp_path_factory.mktemp("sparse") / "sparse", "-O1"
    )


@pytest.fixture(scope="session")
def sparse_runs(sparse):
    runs = sparse.with_name("runs")
    grid = "--param", "p=1,2,4", "--param", "n=1009,2003,4001,8009", "--repeat", "1"
    scalejudge("run", *grid, "-o", runs, "--", sparse, "{n}")
    return runs


@pytest.fixture(scope="session")
def sparse_on_many_ranks(sparse):
    """As labels need them."""
    runs = sparse.with_name("many")
    grid = "--param", "p=27,72", "--param", "n=101,401", "--repeat", "1", "--launcher", "emulate"
    scalejudge("run", *grid, "-o", runs, "--", sparse, "{n}")
    return runs


@pytest.fixture(scope="session", params=["own", *["shared"] * (SHARED / "data").is_dir()])
def reference(request, tmp_path_factory):
    """Gives a folder of inputs by name: our own small ones, and again the reference data if it is there."""
    root = SHARED if request.param == "shared" else tmp_path_factory.mktemp("reference")

    def folder(name):
        if request.param == "own" and not (root / name).exists():
            WRITERS[name](root / name)
        return root / name

    return folder
