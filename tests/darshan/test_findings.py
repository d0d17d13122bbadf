"""Each label has a job that raises it, and one much like it that does not."""

import random
import re

import pytest
from darshan_logs import KIB, MIB, Job, blocks
from hypothesis import given, settings
from hypothesis import strategies as st
from toolchain import ROOT

from scalejudge.analyzer.darshan.examination import examine
from scalejudge.analyzer.profiles.darshan.reading import read_log
from scalejudge.analyzer.profiles.darshan.text import read_text

FILE = "/scratch/out/data"


def report_of(job):
    return examine(read_text(job.text().splitlines(), "job"))


def findings(job):
    return {finding.label: finding for finding in report_of(job).findings}


def alone(way, requests, **options):
    return Job(1).move(way, FILE, 0, requests, **options)


def interleaved(rank):
    return blocks(256, MIB, rank * MIB, 4 * MIB)


def opening(times):
    job = alone("WRITE", blocks(100, MIB))
    job.open("/scratch/state", 0, times)
    return job


def striped(layout_of, name=FILE, ranks=4, slow=()):
    job = Job(ranks)
    for rank in range(ranks):
        job.move(
            "WRITE",
            name.format(rank=rank),
            rank,
            blocks(16, 16 * MIB, (name == FILE) * rank << 28),
            slowness=9 if rank in slow else 1,
        )
        job.layouts[name.format(rank=rank)] = layout_of(rank)
    return job


def each_way(way):
    verb, shuffled = way.lower(), random.Random(0).sample(blocks(400, MIB), 400)
    return [
        (f"small-{verb}s", alone(way, blocks(400, MIB - KIB)), alone(way, blocks(400, MIB))),
        (
            f"small-{verb}s",
            Job(4).through_mpi(way, FILE, lambda r: blocks(4096, 4 * KIB, r * 4 * KIB, 16 * KIB)),
            Job(4).through_mpi(
                way, FILE, lambda r: blocks(4096, 4 * KIB, r * 4 * KIB, 16 * KIB), aggregators=2
            ),
        ),
        (
            f"misaligned-{verb}s",
            alone(way, blocks(400, MIB, start=512)),
            alone(way, blocks(400, MIB, start=MIB)),
        ),
        (f"misaligned-{verb}s", alone(way, blocks(2048, 47008)), alone(way, blocks(2048, 64 * KIB))),
        (f"random-{verb}s", alone(way, shuffled), alone(way, blocks(400, MIB, step=7 * MIB))),
        (
            f"no-collective-{verb}s",
            Job(4).through_mpi(way, FILE, interleaved),
            Job(4).through_mpi(way, FILE, interleaved, 2),
        ),
        (
            f"no-collective-{verb}s",
            Job(4).through_mpi(way, FILE, interleaved),
            Job(4).through_mpi(way, FILE + "{rank}", interleaved),
        ),
        (
            f"low-level-library-{verb}s",
            alone(way, blocks(64, MIB), module="STDIO"),
            alone(way, blocks(500, 80), module="STDIO"),
        ),
    ]


CASES = [
    *each_way("READ"),
    *each_way("WRITE"),
    ("high-metadata-load", opening(3000), opening(30)),
    (
        "shared-file",
        Job(4).each("WRITE", FILE, interleaved),
        Job(4).each("WRITE", FILE + "{rank}", interleaved),
    ),
    (
        "shared-file",
        Job(4).through_mpi("WRITE", FILE, interleaved),
        Job(4).each("WRITE", FILE, lambda r: blocks(64 * (r == 0), MIB)),
    ),
    ("repetitive-reads", alone("READ", blocks(64, MIB) * 3), alone("READ", blocks(192, MIB))),
    (
        "repetitive-reads",
        Job(4).each("READ", FILE, lambda r: blocks(64, MIB)),
        Job(4).each("READ", FILE, interleaved),
    ),
    (
        "repetitive-reads",
        alone("READ", blocks(64, MIB) * 3),
        alone("READ", blocks(64, MIB) * 3).move("WRITE", FILE, 0, blocks(64, MIB) * 3),
    ),
    ("server-imbalance", striped(lambda r: [3]), striped(lambda r: [0, 1, 2, 3])),
    ("server-imbalance", striped(lambda r: [5], FILE + "{rank}"), striped(lambda r: [r], FILE + "{rank}")),
    (
        "server-imbalance",
        striped(lambda r: [r % 8], FILE + "{rank}", 24, slow=(2, 10, 18)),
        striped(lambda r: [r % 8], FILE + "{rank}", 24, slow=(2,)),
    ),
    (
        "rank-imbalance",
        Job(4).each("WRITE", FILE + "{rank}", lambda r: blocks(40 if r else 400, MIB)),
        Job(4).each("WRITE", FILE + "{rank}", lambda r: blocks(360 if r else 400, MIB)),
    ),
    (
        "rank-imbalance",
        Job(512).through_mpi("WRITE", FILE, lambda r: blocks(1, MIB, r * MIB), 1),
        Job(512).through_mpi("WRITE", FILE, lambda r: blocks(1, MIB, r * MIB), 8),
    ),
    (
        "multi-process-without-mpi",
        Job(4).each("WRITE", FILE, interleaved),
        Job(4).through_mpi("WRITE", FILE, interleaved),
    ),
    (
        "multi-process-without-mpi",
        Job(4).each("WRITE", FILE + "{rank}", interleaved),
        alone("WRITE", interleaved(0)),
    ),
]


@pytest.mark.parametrize(("label", "faulty", "near_miss"), CASES, ids=[case[0] for case in CASES])
def test_a_label_is_raised_with_its_evidence_and_not_by_a_near_miss(label, faulty, near_miss):
    found = findings(faulty)[label]
    assert found.files[0].name.startswith("/scratch/") and found.evidence and re.search(r"\d", found.message)
    assert 0 <= found.share <= 1 and len(found.remedy) > 30
    assert label not in findings(near_miss)


def test_the_cases_and_the_docs_cover_all_sixteen_labels():
    labels, page = {case[0] for case in CASES}, (ROOT / "docs" / "io.md").read_text()
    assert len(labels) == 16 and all(f"`{label}`" in page for label in labels)


def test_good_io_with_a_chatty_log_has_no_finding():
    job = Job(4).through_mpi("WRITE", FILE, interleaved, aggregators=4)
    job.move("WRITE", "/scratch/run.log", 0, blocks(300, 61)).move(
        "WRITE", "<STDOUT>", 0, blocks(300, 61), module="STDIO"
    )
    assert not findings(job)
    assert not findings(Job(4).move("WRITE", "/scratch/run.log", 0, blocks(2000, 61)))


def test_findings_are_ranked_by_the_time_at_stake_and_name_their_files():
    job = alone("WRITE", blocks(20000, 4 * KIB)).move("READ", "/scratch/mesh", 0, blocks(5000, 4 * KIB))
    first, second = report_of(job).findings
    assert (first.label, first.files[0].name, first.evidence["small"]) == ("small-writes", FILE, 20000)
    assert (second.label, [file.name for file in second.files]) == ("small-reads", ["/scratch/mesh"])
    assert first.share == pytest.approx(0.8, abs=0.02) and second.share == pytest.approx(0.2, abs=0.02)


def test_one_direction_is_not_blamed_for_the_other():
    job = alone("READ", blocks(400, MIB)).move("WRITE", FILE, 0, blocks(400, 200_000))
    assert set(findings(job)) == {"small-writes", "misaligned-writes"}


def test_a_stripe_command_quotes_the_folder():
    remedy = findings(striped(lambda r: [3], "/scratch/a; rm b/{rank}"))["server-imbalance"].remedy
    assert "-i -1" in remedy
    job = Job(4).each("WRITE", "/scratch/a; rm b/x", interleaved)
    job.layouts["/scratch/a; rm b/x"] = [0]
    assert findings(job)["server-imbalance"].remedy.endswith("lfs setstripe -c 4 '/scratch/a; rm b'")


@settings(max_examples=60)
@given(st.sampled_from([case[1] for case in CASES if case[1].ranks < 30]), st.randoms(use_true_random=False))
def test_any_counters_give_shares_in_order(job, rng):
    def spoiled(line):
        fields = line.split("\t")
        if len(fields) == 8 and rng.random() < 0.2:
            fields[4] = rng.choice(
                ["-1", "0", "1", str(2**63 - 1), "nan" if "_F_" in fields[3] else "7", "1e-9"]
                if fields[0] != "LUSTRE"
                else ["-1", "0", "99"]
            )
        return "\t".join(fields)

    report = examine(read_text(map(spoiled, job.text().splitlines()), "job"))
    shares = [finding.share for finding in report.findings]
    assert shares == sorted(shares, reverse=True) and all(0 <= share <= 1 for share in shares)
    assert not re.search(r"\b(nan|inf)\b", str(report.to_json()))


@pytest.mark.parametrize(
    ("name", "kinds"),
    [("easy-1m", []), ("easy-4k", ["small"]), ("hard", ["small", "misaligned"]), ("random-1m", ["random"])],
)
def test_labelled_logs_get_their_labels_and_no_other_of_those_kinds(reference, name, kinds):
    report = examine(read_log(reference("data/darshan/labelled") / f"ior-{name}.txt"))
    found = {f.label for f in report.findings if f.label.startswith(("small", "misaligned", "random"))}
    assert found == {f"{kind}-{verb}" for kind in kinds for verb in ("reads", "writes")}


def test_fileno_and_dup_are_no_opens():
    job = opening(20_000)
    assert "high-metadata-load" in findings(job)
    job.rows["POSIX", "/scratch/state"][0].update({"FILENOS": 15_000, "DUPS": 4_990})
    assert findings(job)["high-metadata-load"].evidence["opens"] == 11


def test_a_counter_that_overflowed_is_named():
    job = alone("WRITE", blocks(30, 90 * MIB))
    assert not report_of(job).warnings
    job.rows["POSIX", FILE][0]["BYTES_WRITTEN"] -= 1 << 32
    assert "POSIX's BYTES_WRITTEN overflowed" in report_of(job).warnings[0]


@pytest.mark.parametrize("way", ["READ", "WRITE"])
def test_non_blocking_calls_are_never_called_independent(way):
    job = Job(4).each(way, FILE, interleaved, module="MPI-IO", calls="NB_").each(way, FILE, interleaved)
    assert f"no-collective-{way.lower()}s" not in findings(job) and "shared-file" not in findings(job)
    assert "non-blocking calls" in report_of(job).warnings[0]
