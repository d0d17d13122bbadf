"""What Score-P and Extra-P mean by their files and folders."""

import numpy as np
import pytest
from cube_files import write_cube
from toolchain import by_path

from scalejudge.analyzer import api
from scalejudge.analyzer.data.experiment import Experiment, Metric, Run
from scalejudge.analyzer.data.regions import Region
from scalejudge.analyzer.profiles.export import export
from scalejudge.analyzer.profiles.folder_names import folder_name, misread_by_extrap, parse_names
from scalejudge.analyzer.profiles.load import load
from scalejudge.analyzer.support.errors import InputError


def test_a_non_blocking_reductions_bytes_go_back_to_it(tmp_path):
    for p in (4, 8, 16, 32, 64):
        regions = {
            "main": {"time": 1, "visits": 1},
            "main/MPI_Iallreduce": {"time": 0.01, "visits": 5000},
            "main/MPI_Waitall": {"time": 0.04 * np.log2(p), "visits": 5000, "bytes_sent": 40_000 * p},
        }
        write_cube(tmp_path / f"run.p{p}.r1", p, regions)
    moved = by_path(experiment := load(tmp_path), "bytes", column=-1)
    assert (moved["main/MPI_Iallreduce"], moved["main/MPI_Waitall"]) == (40_000, 0)
    assert not any(entry.hazard or entry.findings for entry in api.analyze(experiment).regions)


@pytest.mark.parametrize("point", [{"p": 2, "rows": 10}, {"rows": 10, "p": 2}, {"ranks": 2, "rows": 10}])
def test_only_the_repetition_follows_a_dot_with_r(point):
    name = folder_name("run", point, 3)
    assert name.index(".r") == len(name) - 3
    assert {key.lower(): value for key, value in parse_names([name])[0].items()} == point
    assert bool(misread_by_extrap(list(point))) == ("p" not in point)


def test_a_call_path_too_deep_for_cube_is_refused_there_alone(tmp_path):
    regions = [Region(str(depth), tuple(f"f{n}" for n in range(depth))) for depth in range(1, 1200)]
    deep = Experiment(("p",), [Run("run", {"p": 1.0})], regions, {"time": Metric(np.ones((len(regions), 1)))})
    with pytest.raises(InputError, match="over 400 deep"):
        export(deep, tmp_path / "cubes", "cubex")
    assert export(deep, tmp_path / "deep.json") == []
