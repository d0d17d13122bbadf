"""Caliper's files, written here in its record format."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scalejudge.analyzer import api

DOUBLE, TEXT, INTEGER = 5, 3, 1  # the nodes of Caliper's own types
NAME, PROPERTIES = 8, 10  # and of its own attributes
AS_VALUE, NESTED, GLOBAL = 65, 276, 1612
INCLUSIVE, EXCLUSIVE = "#inclusive#sum#time.duration", "#scale#sum#time.duration.ns"


def caliper(regions, described, metrics=(INCLUSIVE, EXCLUSIVE)):
    """`regions` maps `main/f` to its exclusive time on a typical rank, callers first."""
    lines, ids = [], {}

    def node(key, attribute, data, parent=None):
        ids[key] = len(ids) + 20
        lines.append(
            f"__rec=node,id={ids[key]},attr={attribute},data={data}" + (f",parent={parent}" if parent else "")
        )
        return ids[key]

    def attribute(name, kind, properties):
        return node(name, NAME, name, node((name, "properties"), PROPERTIES, properties, kind))

    columns = [
        attribute(statistic + metric, DOUBLE, AS_VALUE)
        for metric in metrics
        for statistic in ("min", "avg", "max")
    ]
    region = attribute("region", TEXT, NESTED)
    for path, own in regions.items():
        caller, _, name = path.rpartition("/")
        whole = sum(time for other, time in regions.items() if f"{other}/".startswith(f"{path}/"))
        times = [(whole if metric == INCLUSIVE else own) * by for metric in metrics for by in (0.5, 1, 1.25)]
        reference = node(path, region, name, ids.get(caller))
        lines.append(
            f"__rec=ctx,ref={reference},attr={'='.join(map(str, columns))},data={'='.join(map(str, times))}"
        )
    last = None
    for name, value in described.items():
        last = node((name, value), attribute(name, INTEGER, GLOBAL), value, last)
    return "\n".join([*lines, f"__rec=globals,ref={last}", ""])


def regions_on(ranks, size=1):
    return {"main": 0.5, "main/solve": 640 * size / ranks, "main/solve/MPI_Allreduce": 0.25}


@pytest.mark.parametrize("metrics", [(INCLUSIVE, EXCLUSIVE), (INCLUSIVE,), (EXCLUSIVE,)])
def test_a_folder_of_runs_is_read_exclusively(tmp_path, metrics):
    for ranks in (64, 8, 16, 32):
        described = {"mpi.world.size": ranks, "launchdate": 1700000000 + ranks, "Px": ranks // 4}
        (tmp_path / f"{ranks}.cali").write_text(caliper(regions_on(ranks), described, metrics))
    experiment = api.load(tmp_path)
    assert experiment.parameters == ("p",) and experiment.values() == {"p": [8, 16, 32, 64]}
    assert [(region.name, region.kind) for region in experiment.regions][1:] == [
        ("solve", "function"),
        ("MPI_Allreduce", "mpi"),
    ]
    time = experiment.metrics["time"]
    assert time.mean[:, 0] == pytest.approx([0.5, 80, 0.25]) and time.maximum[1, 3] == pytest.approx(12.5)
    assert api.analyze(experiment, "p=256").scaling.kind == "strong"


def test_a_number_that_tells_runs_apart_is_a_parameter_and_a_date_is_none(tmp_path):
    for number, (ranks, size) in enumerate([(8, 1), (8, 1), (8, 2), (16, 1), (16, 2)]):
        described = {"jobsize": ranks, "launchdate": 1700000000 + number, "Size-x": size, "Size-y": size}
        (tmp_path / f"{number}.cali").write_text(caliper(regions_on(ranks, size), described))
    assert api.load(tmp_path).values() == {"p": [8, 16], "Size_x": [1, 2]}


def test_windows_line_ends_and_a_lost_suffix_change_nothing(tmp_path):
    (tmp_path / "run").write_bytes(caliper(regions_on(8), {"jobsize": 8}).replace("\n", "\r\n\r\n").encode())
    assert api.load(tmp_path / "run").metrics["time"].mean[:, 0] == pytest.approx([0.5, 80, 0.25])


def test_a_node_that_is_its_own_parent_is_refused(tmp_path):
    (tmp_path / "run.cali").write_text("__rec=node,id=20,attr=8,data=region,parent=20\n")
    with pytest.raises(api.InputError, match="its own parent"):
        api.load(tmp_path)


@settings(max_examples=60)
@given(st.integers(0, 2000), st.integers(1, 30), st.sampled_from(["", "x", "=", ",", "\\", "-"]))
def test_a_damaged_file_is_read_or_named(tmp_path_factory, start, length, junk):
    text, path = caliper(regions_on(8), {"jobsize": 8}), tmp_path_factory.mktemp("damaged") / "run.cali"
    path.write_text(text[: start % len(text)] + junk + text[start % len(text) + length :])
    try:
        assert len(api.load(path).runs) == 1
    except api.InputError as error:
        assert "run.cali" in str(error)
