"""Real logs give a report, and damaged ones a refusal: never "no I/O", a hang or a crash."""

import gzip
import json
import random
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from browser import chromium, opened
from darshan_logs import KIB, MIB, Job, blocks, write_trace
from toolchain import scalejudge

from scalejudge.analyzer.darshan.examination import examine
from scalejudge.analyzer.profiles.darshan.reading import read_log
from scalejudge.analyzer.profiles.darshan.traces import CHUNK
from scalejudge.analyzer.support.errors import InputError

JOB = Job(2).through_mpi(
    "WRITE", "/scratch/my données/out", lambda rank: blocks(500, 47008, rank * 47008, 94016)
)
JOB.layouts["/scratch/my données/out"] = [0, 1]
JOB.move("WRITE", "<STDOUT>", 0, blocks(3, 20), module="STDIO").move(
    "READ", "/scratch/in", 1, blocks(3, 20), module="STDIO"
)


@pytest.fixture(scope="module")
def examples():
    if (found := find_spec("darshan")) is None:
        pytest.skip("PyDarshan is not installed")
    return Path(found.origin).parent / "examples"


def described(path):
    return examine(read_log(path)).to_json() | {"path": ""}


def test_every_example_of_pydarshan_gives_a_report(examples):
    logs = json.loads(scalejudge("io", examples, "--json", "-").stdout)["logs"]
    assert len(logs) == len(list(examples.rglob("*.darshan"))) > 10
    by_name = {Path(log["path"]).stem: log for log in logs}
    assert set(by_name["ior_hdf5_example"]["modules"]) == {
        "POSIX",
        "MPI-IO",
        "STDIO",
        "Lustre",
        "HDF5",
        "DXT",
    }
    (slow,) = [
        found for found in by_name["sample-badost"]["findings"] if found["label"] == "server-imbalance"
    ]
    assert slow["evidence"]["ost"] == 14


def test_totals_equal_pydarshans_own_and_the_traces_agree(examples):
    import darshan

    path = examples / "example_logs" / "ior_hdf5_example.darshan"
    with darshan.DarshanReport(str(path)) as report:
        counters = report.records["POSIX"].to_df()["counters"]
    log, posix = read_log(path), described(path)["modules"]["POSIX"]
    assert (posix["writes"], posix["bytes_read"]) == (
        counters.POSIX_WRITES.sum(),
        counters.POSIX_BYTES_READ.sum(),
    )
    for name in ("READS", "BYTES_WRITTEN", "SIZE_READ_100K_1M", "SIZE_WRITE_0_100"):
        assert log.modules["DXT_POSIX"][name].sum() == log.modules["POSIX"][name].sum() > 0


def test_the_public_logs(examples, reference):
    folder = reference("data/darshan/public")
    done = scalejudge("io", folder, "--json", "-", check=False)
    document = json.loads(done.stdout)
    logs = {Path(log["path"]).stem: log for log in document["logs"]}
    assert done.returncode == 2 and [Path(each["path"]).stem for each in document["refused"]] == [
        "unreadable"
    ]
    assert [name for name, log in logs.items() if "no I/O" in log["overview"]] == ["empty_log"]
    incomplete = [name for name, log in logs.items() if "incomplete" in " ".join(log["warnings"])]
    assert incomplete == ["imbalanced-io", "partial_data_stdio"]
    assert len(logs) == len(list(folder.iterdir())) - 1
    assert [found["label"] for found in logs["imbalanced-io"]["findings"]] == [
        "rank-imbalance",
        "server-imbalance",
    ]


def test_a_binary_log_that_is_cut_anywhere_is_refused(examples, tmp_path):
    whole = (examples / "example_logs" / "ior_hdf5_example.darshan").read_bytes()
    for length in (0, 3, 8, 15, 16, 100, 359, 360, *range(400, len(whole), 173), len(whole) - 1):
        (tmp_path / "cut.darshan").write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"cut\.darshan: .*(cut off|empty)"):
            read_log(tmp_path / "cut.darshan")


def test_a_damaged_binary_log_is_refused_or_reads_as_before(examples, tmp_path):
    path, rng, refused = examples / "example_logs" / "ior_hdf5_example.darshan", random.Random(0), 0
    wanted = described(path)
    for _ in range(40):
        damaged = bytearray(path.read_bytes())
        damaged[rng.randrange(360, len(damaged))] ^= 1 << rng.randrange(8)
        (tmp_path / "damaged.darshan").write_bytes(damaged)
        try:
            assert described(tmp_path / "damaged.darshan") == wanted
        except InputError:
            refused += 1
    assert refused > 30


def test_a_compressed_binary_log_reads_the_same(examples, tmp_path):
    path = examples / "example_logs" / "example.darshan"
    (tmp_path / "log.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert described(tmp_path / "log.gz") == described(path)


def test_a_long_trace_is_counted_whole(examples, tmp_path):
    count = 2 * CHUNK + 5
    log = read_log(write_trace(tmp_path / "long.darshan", 2, np.arange(count) * KIB, KIB))
    trace = log.modules["DXT_POSIX"]
    assert trace["WRITES"].tolist() == [count] * 2 and trace["CONSEC_WRITES"].tolist() == [count - 1] * 2
    assert "small-writes" in [finding.label for finding in examine(log).findings]


def test_a_trace_that_is_too_new_is_named_and_is_not_taken_for_no_io(examples, tmp_path):
    report = examine(read_log(write_trace(tmp_path / "new.darshan", 1, [0], KIB, version=99)))
    assert "newer than PyDarshan" in report.warnings[0] and "no I/O" not in report.overview


def test_the_text_of_a_trace_is_read_and_must_be_whole(tmp_path):
    header = Job(1).text() + "# DXT, file_id: 5, file_name: /out\n# DXT, write_count: 200, read_count: 0\n"
    offsets = random.Random(1).sample(range(200), 200)
    rows = [
        f" X_POSIX 0 write {at} {offset * MIB} {MIB} {at}.0 {at}.5  [3]\n"
        for at, offset in enumerate(offsets)
    ]
    (tmp_path / "dxt.txt").write_text(header + "".join(rows))
    assert [found["label"] for found in described(tmp_path / "dxt.txt")["findings"]] == ["random-writes"]
    (tmp_path / "dxt.txt").write_text(header + "".join(rows[:-1]))
    with pytest.raises(InputError, match="announces 200 traced requests, and holds 199"):
        read_log(tmp_path / "dxt.txt")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.expandtabs().encode(),
        lambda text: gzip.compress(text.encode()),
        lambda text: f"$ darshan-parser job.darshan\n{text.rstrip()}".encode(),
    ],
    ids=["windows", "bom", "blanks", "gzip", "pasted"],
)
def test_text_as_people_save_it_reads_the_same(tmp_path, saved):
    (tmp_path / "saved").write_bytes(saved(JOB.text()))
    assert described(tmp_path / "saved") == described(JOB.save(tmp_path / "clean.txt"))


def test_text_that_is_cut_is_refused_unless_it_ends_on_a_whole_record_of_its_last_module(tmp_path):
    text, accepted = JOB.text(), []
    for length in range(0, len(text) - 1, 7):
        (tmp_path / "cut.txt").write_text(text[:length])
        try:
            report = examine(read_log(tmp_path / "cut.txt"))
        except InputError:
            continue
        assert report.findings
        accepted.append(text[:length].rstrip("\n").rpartition("\n")[2])
    assert all("STDIO_F_VARIANCE_RANK_BYTES" in line for line in accepted) and len(accepted) <= 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("p,time\n1,2\n", "neither a Darshan log"),
        (Job(1).text() + "total_POSIX_OPENS: 3\n", "without --total"),
        (JOB.text().replace("\t500\t", "\tmany\t").replace("\t1000\t", "\tmany\t"), r":\d+: \w+ is 'many'"),
        (JOB.text().replace("\t1000\t", "\tnan\t"), "is no counter of Darshan's"),
        (JOB.text() + Job(3).text(), "a second log starts here"),
        (JOB.text().partition("\n# STDIO module data")[0], "--show-incomplete"),
        (JOB.text().replace("nprocs: 2", "nprocs: 1"), "a rank beyond its 1"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_bad_text_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "log.txt").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_log(tmp_path / "log.txt")


def test_an_empty_log_and_a_partial_one_say_so(tmp_path):
    assert "there was no I/O" in scalejudge("io", Job(4).save(tmp_path / "empty.txt")).stdout
    job = Job(1).move("WRITE", "/out", 0, blocks(4, MIB))
    job.partial = ("POSIX",)
    done = scalejudge("io", job.save(tmp_path / "partial.txt"))
    assert "incomplete" in done.stdout and "DARSHAN_MODMEM" in done.stderr


def test_a_refusal_exits_2_and_loses_no_other_report(tmp_path):
    good, bad = JOB.save(tmp_path / "good.txt"), tmp_path / "bad.darshan"
    bad.write_bytes(bytes(range(256)))
    alone = scalejudge("io", bad, "--json", "-", check=False)
    assert (alone.returncode, alone.stdout) == (2, "") and "Traceback" not in alone.stderr
    both = scalejudge("io", bad, "--json", "-", good, check=False)
    assert both.returncode == 2 and json.loads(both.stdout)["logs"][0]["path"] == str(good)
    assert "is also an input" in scalejudge("io", good, "--json", good, check=False).stderr


def test_names_stay_text_in_the_page_and_the_terminal(tmp_path):
    name = "/x/<img src=a onerror=alert(1)>[bold]\x1b[2J"
    log = (
        Job(1, "<script>alert(2)</script>")
        .move("WRITE", name, 0, blocks(5000, KIB))
        .save(tmp_path / "log.txt")
    )
    printed = scalejudge("io", log, "--html", tmp_path / "io.html").stdout
    assert "[bold]" in printed and "\x1b" not in printed
    with chromium() as browser, opened(browser, tmp_path / "io.html") as page:
        assert page.inner_text("article h3") == "1. small-writes" and "<img src=a" in page.inner_text(
            "article"
        )
