"""Proofs of generated C, C++ and Fortran, against emulated runs and against the same code written otherwise.

A wider search: SEEDS=20 RANKS=1000 pytest tests/expectation/test_random_dialects.py
"""

import os
import re
from functools import cache

import pytest
from growth_checks import contradiction
from random_dialects import SUFFIXES, kernels, program
from toolchain import build_text, by_path, expectations, scalejudge, use_mpi

from scalejudge.analyzer.data.binaries import read_program
from scalejudge.analyzer.expectation import for_program, runs
from scalejudge.analyzer.profiles.native import read_profiles

SEEDS = range(int(os.environ.get("SEEDS", "1")))
RANKS = int(os.environ.get("RANKS", "96"))
KERNELS = 24 if "SEEDS" in os.environ else 12
REBUILT = SUFFIXES if "SEEDS" in os.environ else [".c"]
# Both n leave one remainder by 7, so that a count which moves in steps is met at one point of each.
# The slack allows for a short last row of ranks. Over the second step p**(1/3) grows over 3 times.
STEPS = [
    ({"n": 301, "p": 4}, {"n": 4816, "p": 4}, 2.0, 1.5),
    ({"n": 4816, "p": RANKS // 32}, {"n": 4816, "p": RANKS}, 2.8, 2.6),
]


def built(folder, seed, suffix, name="program", **style):
    text = program(kernels(f"{seed}{suffix}", KERNELS), suffix, **style)
    return build_text(folder, text, "-O2", "-fopenmp", name=name + suffix)


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    return cache(lambda seed, suffix: built(tmp_path_factory.mktemp("dialect"), seed, suffix))


def emulated(binary, point):
    folder = binary.with_name("n{n}.p{p}".format(**point))
    given = "--param", f"p={point['p']}", "--param", f"n={point['n']}", "--repeat", "1"
    scalejudge("run", "--launcher", "emulate", *given, "-o", folder, "--", binary, "{n}")
    return read_profiles(set(folder.rglob("*.sjprofile")))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("seed", SEEDS)
def test_proofs_agree_with_emulated_counts(seed, suffix, binaries):
    binary = binaries(seed, suffix)
    analysis = for_program(read_program(binary), ["n"])
    found = analysis.expectation
    expected = {"/".join(region.callpath): found.expected[region.id] for region in found.regions}
    wrong = []
    for step in STEPS:
        measured = [emulated(binary, point) for point in step[:2]]
        before, after = (by_path(each, "blocks") for each in measured)
        for path in before.keys() & after.keys() & expected.keys():
            if problem := contradiction(expected[path], before[path], after[path], step):
                wrong.append(f"{path}: {expected[path].expr} ({expected[path].bound}) {problem}")
        for experiment in measured:
            checks = runs.check_trips(analysis, experiment)
            wrong += [check.failure for check in checks if check.failure]
    assert wrong == []
    ran = [path for path in after if re.search(r"kernel\d+$", path)]
    assert len(ran) == KERNELS and sum(expected[path].source == "proved" for path in ran) >= KERNELS // 3


def answers(binary, pattern):
    """By the number of the kernel, for the functions that match."""
    found = expectations(binary, "n").items()
    return {
        int(name[1]): (each.expr, each.bound) for path, each in found if (name := re.search(pattern, path))
    }


@pytest.mark.parametrize("suffix", REBUILT)
@pytest.mark.parametrize("seed", SEEDS)
def test_names_files_and_a_function_of_its_own_change_no_answer(seed, suffix, binaries, tmp_path):
    """The new names are those of code that reads input, which is what probes are placed by."""
    usual = answers(binaries(seed, suffix), r"kernel(\d+)$")
    other = built(tmp_path, seed, suffix, name="setup_options", stem="read_input", is_outlined=True)
    moved = answers(other, r"read_input(\d+)_nest$")
    assert len(usual) == KERNELS and moved == usual


@pytest.mark.parametrize("suffix", REBUILT)
@pytest.mark.parametrize("seed", SEEDS)
def test_another_mpi_changes_no_answer(seed, suffix, binaries, tmp_path, monkeypatch):
    usual = answers(binaries(seed, suffix), r"kernel(\d+)$")
    use_mpi(monkeypatch, "mpich")
    assert len(usual) == KERNELS and answers(built(tmp_path, seed, suffix), r"kernel(\d+)$") == usual
