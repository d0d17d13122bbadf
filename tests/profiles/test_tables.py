"""Extra-P's formats and CSV, as tools write them and as people do."""

import gzip
import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scalejudge.analyzer.profiles.load import load
from scalejudge.analyzer.profiles.numbers import parse_number
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError

TEXT = "PARAMETER p\nPOINTS 4 2000\nREGION main->f\nMETRIC time\nDATA 1.5\nDATA 1234.5\n"
CSV = "region,p,time\nmain->f,4,1.5\nmain->f,2000,1234.5\n"
RECORDS = [
    {"params": {"p": p}, "callpath": "main->f", "metric": "time", "value": v}
    for p, v in ((4, 1.5), (2000, 1234.5))
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
NESTED = json.dumps(
    {
        "parameters": ["p"],
        "measurements": {
            "main->f": {"time": [{"point": [4], "values": [1.5]}, {"point": [2000], "values": [1234.5]}]}
        },
    },
    indent=1,
)
LEGACY = json.dumps(
    {
        "parameters": [{"id": 1, "name": "p"}],
        "callpaths": [{"id": 7, "name": "main->f"}],
        "metrics": [{"id": 1, "name": "time"}],
        "coordinates": [
            {"id": p, "parameter_value_pairs": [{"parameter_id": 1, "parameter_value": p}]} for p in (2000, 4)
        ],
        "measurements": [
            {"callpath_id": 7, "metric_id": 1, "coordinate_id": p, "value": v}
            for p, v in ((4, 1.5), (2000, 1234.5))
        ],
    }
)
SAME = {
    "text": TEXT,
    "text as typed": "  parameter p # ranks\r\npoints ((4)), ((2000))\r\n\r\n"
    " region main->f\r\n data\t1,5\r\n data 1234,5",
    "text in Fortran's notation": TEXT.replace("1234.5", "1.2345D+03"),
    "text with old Mac line ends": TEXT.replace("\n", "\r"),
    "text in UTF-16": TEXT.encode("utf-16"),
    "text in gzip": gzip.compress(TEXT.encode()),
    "JSON": NESTED,
    "JSON with comments": "// measured on Monday\n" + NESTED.replace("1.5", '"1.5", /* one run */'),
    "JSON in a fence": f"```json\n{NESTED}\n```\n",
    "legacy JSON": LEGACY,
    "JSON Lines": "\ufeff" + LINES,
    "JSON list": json.dumps(RECORDS),
    "Talpas": LINES.replace(",", ";").replace("params", "parameters"),
    "CSV": CSV,
    "long CSV": "metric,value,p,callpath,repetition\ntime,1.5,4,main->f,1\ntime,1234.5,2000,main->f,1\n",
    "German CSV": "Messung, März\n\nRegion;P;Time;;\nmain->f;4;1,5;;\n;;;;\n;2.000;1.234,5;;\n".encode(
        "cp1252"
    ),
    "CSV with thousands": 'sep=,\nregion,p,time\nmain->f,4,1.5\nmain->f,"2,000","1,234.5"\n',
    "CSV in milliseconds": "region\tp\tTime (ms)\nmain->f\t4\t1500\nmain->f\t2000\t1234.5 s\n",
    "CSV with an index and a second header": ",region,p,time\n0,main->f,4,1.5\n"
    ",region,p,time\n1,main->f,2000,1234.5\n",
    "aligned columns": "# region    p    time\nmain->f     4     1.5\nmain->f  2000  1234.5\n",
    "Markdown": "| region | p | time |\n|---|---|---|\n| main->f | 4 | 1.5 |\n| main->f | 2000 | 1234.5 |\n",
}


def read(folder, content, name="data"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load(folder / name)


def cells(experiment):
    return sorted(
        (region.callpath, name, tuple(sorted(run.point.items())), value)
        for name, metric in experiment.metrics.items()
        for region, row in zip(experiment.regions, metric.maximum.tolist(), strict=True)
        for run, value in zip(experiment.runs, row, strict=True)
        if value == value
    )


@pytest.mark.parametrize("name", SAME)
def test_every_spelling_reads_alike(tmp_path, name):
    experiment = read(tmp_path, SAME[name])
    assert cells(experiment) == [
        (("main", "f"), "time", (("p", p),), v) for p, v in ((4, 1.5), (2000, 1234.5))
    ]
    assert experiment.warnings == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "data: the file is empty"),
        (b"\x7fELF\x02\x01\x01\0\0\0\x03", "data:1: holds a zero byte"),
        ("Dear reader,\nnothing here.\n", "data: holds no measurements"),
        (TEXT + "DATA 3\n", "data:7: more DATA lines than the 2 POINTS"),
        (TEXT.replace("DATA 1.5\n", ""), "data:5: 1 DATA lines follow for 2 POINTS"),
        (TEXT.replace("1.5", "fast"), "data:5: 'fast' is not a number"),
        (TEXT.replace("REGION", "REGOIN"), "data:3: 'REGOIN' is not"),
        (TEXT.replace("4 2000", "4 -2"), "data:2: the parameter p is -2"),
        ("PARAMETER p n\nPOINTS (1 2) (3)\n", "data:2: a point has 1 values"),
        (LINES + LINES.replace('"p": 4', '"p": 4, "n": 2'), "data:3: line 3 has the parameter 'n'"),
        ("{oops}\n" + LINES, "data:1: not valid JSON"),
        (NESTED[:-20], r"data:\d+: not valid JSON \(it ends too early"),
        (NESTED.replace('"values"', '"point": [5], "values"'), "'point' appears twice"),
        ('{"schema": 1, "regions": []}', "this is a report"),
        ("region;p;time\nf;4;1,234\n", "data:2: .*could be 1234 or 1.234"),
        ("region,p,time\nf,4,1,5\n", "data:2: 4 cells, but the header has 3"),
        ("region,p,time\n", "data:1: no measurements follow"),
        ("4,1.5\n8,2.5\n", "data:1: the columns have no names"),
        ("region,rank,p,time\nf,0,2,1\nf,1,2,1\n", "the rows are by rank"),
        (b"PK\x03\x04 cut short", "the archive is damaged"),
        ("[" * 100_000, "nested more than 64 deep"),
        ('{"a":' * 70 + "1" + "}" * 70, "nested more than 64 deep"),
        (TEXT.replace("main->f", "f->" * 500 + "f"), "nested more than 400 deep"),
        ("PARAMETER p\nPOINTS " + " ".join(map(str, range(6000))), "limit of 5000"),
        ("PARAMETER " + " ".join("abcdefghijklm") + "\nPOINTS 1\n", "limit of 12"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_input_names_the_place_and_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "warning", "kept"),
    [
        (TEXT.replace("1.5", "1.5 nan"), "data:5: .*missing", 2),
        (TEXT.replace("1.5", "-1"), "data:5: .*out of range", 1),
        (CSV.replace("1.5", "n/a"), "data:2: .*missing", 1),
        (CSV + "Total,,1236\n", "data:4: left out", 2),
        (LINES + LINES[:30], "data:3: .*cut short", 2),
        (CSV + "MAIN->f,8,3\n", "different regions", 3),
        (CSV.replace(",p,", ",grid size,"), "called grid_size", 2),
    ],
)
def test_a_flaw_costs_only_its_own_value(tmp_path, content, warning, kept):
    experiment = read(tmp_path, content)
    assert len(cells(experiment)) == kept
    with pytest.raises(InputError, match=warning):
        raise InputError(*experiment.warnings)


def test_size_is_limited_before_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "packed", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("experiment.json", " " * 20_000)
    for content in (b" " * 20_000, gzip.compress(b" " * 20_000), (tmp_path / "packed").read_bytes()):
        with pytest.raises(InputError, match="larger than the limit"):
            read(tmp_path, content)


def test_files_merge_by_parameter_name(tmp_path):
    read(tmp_path, "p,n,time\n2,10,1\n", "a.csv")
    read(tmp_path, "PARAMETER n p\nPOINTS (10 2) (20 2)\nDATA 3\nDATA 4\n", "b.txt")
    merged = load([tmp_path, tmp_path / "a.csv"])
    assert [(dict(point)["n"], value) for _, _, point, value in cells(merged)] == [(10, 1), (10, 3), (20, 4)]
    read(tmp_path, "p,time\n2,1\n", "c.csv")
    with pytest.raises(InputError, match=r"c\.csv:1: the parameters are p, but"):
        load(tmp_path)


def test_cores_mark_imported_runs(tmp_path):
    read(tmp_path, CSV.replace(",p,", ",ranks,"))
    assert [run.oversubscribed for run in load(tmp_path / "data", cores=4).runs] == [False, True]


@settings(max_examples=200, derandomize=True)
@given(st.integers(0, 10**12), st.sampled_from([(",", "."), (".", ","), (" ", ","), ("'", "."), ("", ",")]))
def test_numbers_in_any_locale(cents, style):
    text = f"{cents / 100:,.2f}".translate({ord(","): style[0], ord("."): style[1]})
    assert parse_number(text, None) == cents / 100


@settings(max_examples=600, deadline=None, derandomize=True)
@given(
    st.sampled_from([TEXT, CSV, LINES, NESTED, LEGACY, SAME["long CSV"]]),
    st.lists(
        st.tuples(st.integers(0, 400), st.integers(0, 12), st.text('{}[]",:;()\n #-.019eDp\\', max_size=4)),
        max_size=3,
    ),
)
def test_damaged_files_are_read_or_refused_but_never_crash(tmp_path_factory, text, edits):
    for start, length, insertion in edits:
        start %= len(text)
        text = text[:start] + insertion + text[start + length :]
    try:
        assert all(value >= 0 for *_, value in cells(read(tmp_path_factory.getbasetemp(), text)))
    except InputError as error:
        assert "data" in str(error)


def test_repeated_lines_are_repetitions(tmp_path):
    lines = [json.dumps(RECORDS[k] | {"value": value}) for k, value in ((0, 1), (0, 2e-7), (0, None), (1, 4))]
    assert [value for *_, value in cells(read(tmp_path, "\n".join(lines)))] == [2e-7, 1, 4]


def times(experiment):
    values = experiment.metrics["time"].maximum
    return {
        (region.name, *run.point.values()): value
        for region, row in zip(experiment.regions, values, strict=True)
        for run, value in zip(experiment.runs, row.tolist(), strict=True)
        if value == value
    }


@pytest.mark.parametrize(
    ("content", "expected", "warning"),
    [
        ("p,elapsed\n2,1-01:00:05\n4,3:07.5\n", {("main", 2): 90005, ("main", 4): 187.5}, ""),
        ("p,time\n2,2m3.5s\n4,1h 1m\n", {("main", 2): 123.5, ("main", 4): 3660}, ""),
        ("time,p,elapsed\n14:02:11,2,7\n14:09:30,4,5\n", {("main", 2): 7, ("main", 4): 5}, "time of day"),
        ("p,t_min,t_avg,t_max\n2,1,2,3\n", {("main", 2): 3}, "'t_max' for the time"),
        ("p,time,time_min\n2,5,4\n", {("main", 2): 5}, "ignored the column 'time_min'"),
        ("p,time (min)\n2,5\n", {("main", 2): 300}, ""),
        ("n=8\np,time\n2,1\nn=16\np,time\n2,3\n", {("main", 8, 2): 1, ("main", 16, 2): 3}, ""),
        ("# size: 8\np,time\n2,1\n# size: 16\n2,3\n", {("main", 8, 2): 1, ("main", 16, 2): 3}, ""),
        ("fft\np,time\n2,1\n\nio\np,time\n2,3\n", {("fft", 2): 1, ("io", 2): 3}, "names of regions"),
        ("laptop\np,time\n2,1\n\ncluster\np,time\n64,3\n", {("main", 2): 1, ("main", 64): 3}, ""),
        ("run,p,time\n#1,2,7\n#2,4,5\n", {("main", 2): 7, ("main", 4): 5}, ""),
        ("region,p,time\nf,2,7\n#pragma,2,5\n", {("f", 2): 7}, "as a comment"),
    ],
)
def test_sheets_are_read_as_they_are_meant(tmp_path, content, expected, warning):
    experiment = read(tmp_path, content)
    assert times(experiment) == expected
    assert warning in " ".join(experiment.warnings) and bool(warning) == bool(experiment.warnings)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("p,time_min\n2,9\n4,5\n", "a minimum or minutes"),
        ("p,time\n2,01:10\n4,02:10\n", "hours and minutes, or minutes and seconds"),
        ("gcc\nregion,p,time\nf,2,1\nclang\nregion,p,time\nf,2,3\n", "'gcc' and 'clang' repeat points"),
    ],
)
def test_an_ambiguous_sheet_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


def test_extraps_sums_over_ranks_are_divided(tmp_path):
    experiment = read(tmp_path, json.dumps(json.loads(NESTED) | {"scaling": "strong"}))
    assert times(experiment)["f", 4] == 1.5 / 4 and "sums over ranks" in experiment.warnings[0]
