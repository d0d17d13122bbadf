"""A few ranks of the target show each fault at its line, and nothing in its mended twin."""

import json
from pathlib import Path

import pytest
from toolchain import build, needs, scalejudge

PROGRAMS = Path(__file__).with_name("programs")
FORTRAN = needs("flang-new-19|flang-new|flang")
RULES = "integer-overflow", "crash", "truncation", "array-bound", "refused"
OVERFLOW, CRASH, TRUNCATION, BOUND, REFUSED = RULES
# The first rank counts are worked out from the source.
FAULTS = [
    ("c", "offset", 100_000, OVERFLOW, 21_476),
    ("c", "shared_out", 50_000, CRASH, 50_001),
    ("c", "packed", 1, TRUNCATION, 4097),
    ("c", "in_a_float", 1000, TRUNCATION, 16_779),
    ("c", "named", 1, TRUNCATION, 10_001),
    ("c", "table", 1, BOUND, 2049),
    ("c", "gathered", 1, BOUND, 2049),
    ("c", "displaced", 100_000, OVERFLOW, 21_475),
    ("c", "tagged", 1, "mpi-tag", 32_769),
    ("c", "capped", 100_000, REFUSED, 2049),
    ("c", "quiet", 1, REFUSED, 2049),
    ("c", "whole_grid", 100_000, TRUNCATION, 21_475),
    ("c", "far_in_a_file", 100_000, OVERFLOW, 21_476),
    ("c", "datatypes", 300_000, "leak", 1),
    ("cpp", "accumulated", 100_000, TRUNCATION, 21_475),
    ("cpp", "widened", 100_000, OVERFLOW, 42_950),
    ("cpp", "narrowed", 1, TRUNCATION, 32_769),
    ("cpp", "thrown", 1, CRASH, 4097),
    *(
        pytest.param("F90", *case, marks=FORTRAN)
        for case in [
            ("offset", 100_000, OVERFLOW, 21_476),
            ("named", 1, TRUNCATION, 10_001),
            ("narrowed", 1, TRUNCATION, 32_769),
            ("table", 1, BOUND, 2049),
            ("automatic", 2000, CRASH, 525),
            ("summed", 100_000, OVERFLOW, 21_475),
            ("whole_grid", 100_000, OVERFLOW, 21_475),
            ("assigned", 10_000, "memory", 26_835),
        ]
    ),
]


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")

    def checked(suffix, name, size, flag="-DFAULTY"):
        if not (binary := folder / f"{suffix}{flag}").exists():
            build(PROGRAMS / f"faults.{suffix}", binary, "-O2", "-w", flag)
        words = "check", f"--at=p=100000,n={size}", "--json=-", "--", binary, name, "{n}"
        return json.loads(scalejudge(*words, cwd=folder).stdout)

    return checked


def line_of(suffix, name):
    lines = (PROGRAMS / f"faults.{suffix}").read_text().splitlines()
    return next(at for at, text in enumerate(lines, 1) if text.removesuffix(" */").endswith(f" {name}"))


def breaks(report):
    return [(each["rule"], each["line"], each["first_p"]) for each in report["findings"]]


@pytest.mark.parametrize(("suffix", "name", "size", "rule", "first_p"), FAULTS)
def test_a_fault_and_its_mended_twin(check, suffix, name, size, rule, first_p):
    report = check(suffix, name, size)
    assert breaks(report) == [(rule, line_of(suffix, name), pytest.approx(first_p, rel=0.01))]
    assert (report["findings"][0]["source"], report["findings"][0]["severity"]) == ("observed", "breaks")
    if name not in ("whole_grid", "datatypes"):  # their twins run until the time is up
        mended = check(suffix, name, size, "-DMENDED")
        assert (breaks(mended), mended["warnings"], mended["target_runs"]["ended"]) == ([], [], True)


def test_a_sum_within_a_part_of_the_ranks(check):
    """The size of a split communicator is an estimate."""
    expected = OVERFLOW, line_of("c", "in_rows"), pytest.approx(85_900, rel=0.25)
    assert breaks(check("c", "in_rows", 100_000)) == [expected]


def test_a_fault_behind_a_message_that_cannot_be_made_up(check):
    assert breaks(check("c", "behind_a_neighbour", 100_000)) == [(OVERFLOW, line_of("c", "offset"), 21_476)]


@pytest.mark.parametrize(
    "name",
    ["hashes", "own_slots", "counts_the_odd_ranks", "asks_its_neighbour", "serves_all", "counts_tags_down"],
)
def test_sound_code_that_tempts_a_check(check, name):
    report = check("c", name, 100_000)
    assert (breaks(report), report["warnings"], report["target_runs"]["ended"]) == ([], [], True)


def test_a_stop_that_made_up_data_cause_is_no_refusal(check):
    report = check("c", "conserved", 1_234_567)
    assert (breaks(report), report["target_runs"]["ended"]) == ([], False)
    assert "after a made-up message" in report["target_runs"]["message"]


def test_nothing_counts_once_made_up_data_put_the_ranks_out_of_step(check):
    report = check("c", "counts_the_odd_ranks", 100_001)
    assert breaks(report) == [] and "different reductions" in report["target_runs"]["message"]


def test_what_breaks_only_on_fewer_ranks_is_left_out(check):
    assert breaks(check("c", "too_few_ranks", 10_000_000)) == [(BOUND, line_of("c", "table"), 2049)]


def test_a_run_that_writes_too_much_is_ended(check):
    report = check("c", "fills_the_disk", 1)
    assert (breaks(report), report["target_runs"]["ended"]) == ([], False)


def test_a_refusal_quotes_the_program(check):
    assert "too many ranks for the table" in check("c", "capped", 1)["findings"][0]["message"]
