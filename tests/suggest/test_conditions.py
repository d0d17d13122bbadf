"""A rewrite applies only where its conditions are shown to hold."""

import random

import pytest
from sources import bound, function_at, nowhere, placed, unit_of

from scalejudge.analyzer.suggest import arrays, collectives, fortran, fortran_rewrites, outputs, widening
from scalejudge.analyzer.suggest.edits import NoRewriteError

SUM = """#include <mpi.h>
int total(int rank, int ranks, int active) { // HERE
  int sum = rank, theirs;
  %(before)s
  if (%(root)s) {
    for (int r = 1; r < %(bound)s; r++) {
      MPI_Recv(&theirs, 1, MPI_INT, r, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      sum += theirs;
    }
  } else %(others)s MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  return sum;
}
int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(%(communicator)s, &ranks);
  %(between)s
  return total(rank, ranks, argc);
}
"""
PLAIN_SUM = {"root": "rank == 0", "bound": "ranks", "communicator": "MPI_COMM_WORLD"}
PLAIN_SUM |= {"before": "", "others": "", "between": ""}


def collected(folder, name="sum.c", **changes):
    path, line = placed(folder, name, "HERE", SUM % (PLAIN_SUM | changes))
    return collectives.collected(function_at(path, line), nowhere).changes[path][1]


@pytest.mark.parametrize("name", ["sum.c", "sum.cpp"])
@pytest.mark.parametrize(
    "changes", [{}, {"root": "!rank"}, {"before": "if (active) return 0;"}, {"others": "if (rank > 0)"}]
)
def test_a_loop_over_all_ranks_becomes_a_collective(tmp_path, name, changes):
    assert "MPI_Reduce" in collected(tmp_path, name, **changes)


@pytest.mark.parametrize(
    "changes",
    [
        {"others": "if (rank < active)", "bound": "active"},
        {"others": "if (rank % 2)"},
        {"others": "for (int i = 0; i < active; i++)"},
        {"before": "if (rank >= 64) return 0; if (ranks > 64) ranks = 64;"},
        {"between": "ranks -= ranks % 2;"},
        {"between": "rank /= 2;"},
        {"communicator": "MPI_COMM_SELF"},
        {"root": "rank == 0 && active"},
    ],
)
def test_a_loop_over_some_ranks_stays(tmp_path, changes):
    with pytest.raises(NoRewriteError):
        collected(tmp_path, **changes)


SHARE = """#include <mpi.h>
#include <stdlib.h>
int main(int argc, char **argv) { // HERE
  int rank, ranks, n = atoi(argv[1]), data[64];
  MPI_Status status;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int part = n / ranks;
  %(before)s
  if (rank == 0) {
    for (int r = 1; r < ranks; r++) MPI_Send(data, part, MPI_INT, r, 0, MPI_COMM_WORLD);
  } else MPI_Recv(data, %(amount)s, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
  return %(result)s;
}
"""


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({}, None),
        ({"before": "if (n > 64) part = 64;"}, None),
        ({"amount": "64"}, "equal on all ranks"),
        ({"before": "if (rank) part = 64;"}, "equal on all ranks"),
        ({"before": "part += rank;"}, "equal on all ranks"),
        ({"before": "part = rand();"}, "equal on all ranks"),
        ({"result": "status.MPI_TAG"}, "may read `status`"),
        ({"result": "MPI_Get_count(&status, MPI_INT, data)"}, "may read `status`"),
    ],
)
def test_a_collective_needs_equal_amounts_and_sets_no_status(tmp_path, changes, cause):
    text = SHARE % ({"before": "", "amount": "part", "result": "0"} | changes)
    path, line = placed(tmp_path, "share.c", "HERE", text)
    if cause:
        with pytest.raises(NoRewriteError, match=cause):
            collectives.collected(function_at(path, line), nowhere)
    else:
        assert "MPI_Bcast" in collectives.collected(function_at(path, line), nowhere).changes[path][1]


FORTRAN_SUM = """program main
  use mpi
  integer :: rank, ranks, ierr, r, theirs, total, active
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
  %(between)s
  total = rank
  if (rank == 0) then ! HERE
    do r = 1, %(bound)s - 1
      call MPI_Recv(theirs, 1, MPI_INTEGER, r, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierr)
      total = total + theirs
    end do
  else %(branch)s
    %(others)s call MPI_Send(rank, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, ierr)
  end if
end program
"""


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"bound": "active"},
        {"branch": "if (rank < active) then"},
        {"others": "if (mod(rank, 2) == 1)"},
        {"between": "ranks = min(ranks, 64)"},
        {"between": "if (ranks > 64) ranks = 64"},
        {"between": "call clamp(ranks)"},
    ],
)
def test_in_fortran_only_a_loop_over_all_ranks_becomes_a_collective(tmp_path, changes):
    path, line = placed(tmp_path, "sum.f90", "HERE", FORTRAN_SUM % (PLAIN_SUM | {"branch": ""} | changes))
    file = fortran.File(path)
    if changes:
        with pytest.raises(NoRewriteError):
            fortran_rewrites.collected(file, file.procedure_at(line), [])
    else:
        assert "MPI_Reduce" in fortran_rewrites.collected(file, file.procedure_at(line), []).changes[path][1]


def fortran_sum(folder, *replacements):
    text = FORTRAN_SUM % (PLAIN_SUM | {"branch": ""})
    for old, new in replacements:
        text = text.replace(old, new)
    path, line = placed(folder, "sum.f90", "HERE", text)
    file = fortran.File(path)
    return fortran_rewrites.collected(file, file.procedure_at(line), []).changes[path][1]


def test_in_fortran_too_a_collective_needs_equal_amounts_and_sets_no_status(tmp_path):
    with pytest.raises(NoRewriteError, match="same on all ranks"):
        fortran_sum(tmp_path, ("Send(rank, 1", "Send(rank, active"))
    status = ("MPI_STATUS_IGNORE", "status"), ("total, active", "total, status(6)")
    assert "MPI_Reduce" in fortran_sum(tmp_path, *status)
    with pytest.raises(NoRewriteError, match="may read `status`"):
        fortran_sum(tmp_path, *status, ("end program", "print *, status(MPI_TAG)\nend program"))


def test_a_list_of_imports_grows_by_what_the_patch_uses(tmp_path):
    patched = fortran_sum(tmp_path, ("use mpi", "use mpi, only: MPI_COMM_WORLD, MPI_INTEGER"))
    assert "use mpi, only: MPI_IN_PLACE, MPI_Reduce, MPI_SUM\n" in patched


@pytest.mark.parametrize(
    ("use", "is_kept"),
    [
        ("counts = 0", True),
        ("n = sum(counts) + counts(2)", True),
        ("counts = other", False),
        ("other(:) = counts(:)", False),
        ("write (7) counts", False),
    ],
)
def test_a_fortran_array_that_is_used_as_a_whole_keeps_its_length(tmp_path, use, is_kept):
    gather = "call MPI_Allgather(n, 1, MPI_INTEGER, counts, 1, MPI_INTEGER, MPI_COMM_WORLD, i)"
    text = f"subroutine f(n)\nuse mpi\ninteger :: counts(8), other(8)\n{use}\n{gather}\nend\n"
    path, line = placed(tmp_path, "a.f90", "MPI_Allgather", text)
    file = fortran.File(path)
    if is_kept:
        assert fortran_rewrites.sized(file, file.procedure_at(line), bound(line, "p", 8)).changes
    else:
        with pytest.raises(NoRewriteError, match="as a whole"):
            fortran_rewrites.sized(file, file.procedure_at(line), bound(line, "p", 8))


RECORD = """#include <mpi.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
typedef struct { int first, n; } Part;
struct file { char name[8]; Part part; };
void number(Part *part, int rank) { part->first = rank * part->n; } // HERE
void use(Part *part, struct file *file, MPI_Datatype type, MPI_Aint at) { %s; }
"""


@pytest.mark.parametrize(
    "use",
    [
        "free(part)",
        "at = offsetof(Part, n)",
        "MPI_Get_address(&part->n, &at)",
        "MPI_Bcast(part, 2, MPI_INT, 0, MPI_COMM_WORLD)",
        "MPI_Bcast(&part->first, 2, MPI_INT, 0, MPI_COMM_WORLD)",
        "MPI_Bcast(&part->n, 1, type, 0, MPI_COMM_WORLD); fwrite(part, 8, 1, stdout)",
        "fwrite(file, sizeof *file, 1, stdout)",
        "fwrite(&part->first, 4, 1, stdout)",
        "at = ((int *)part)[1]",
    ],
)
def test_a_field_is_widened_only_if_nothing_knows_its_records_layout(tmp_path, use):
    path, line = placed(tmp_path, "record.c", "HERE", RECORD % use)
    places = [(function_at(path, line), line)]
    if use == "free(part)":
        assert "long long first" in widening.widened(places, nowhere, nowhere).changes[path][1]
    else:
        with pytest.raises(NoRewriteError):
            widening.widened(places, nowhere, nowhere)


def test_a_global_is_widened_in_each_file_that_declares_it(tmp_path):
    path, line = placed(
        tmp_path, "a.c", "void", "int first;\nvoid f(int rank, int n) { first = rank * n; }\n"
    )
    other, _ = placed(tmp_path, "b.c", "int", "extern int first;\nint g(void) { return first > 0; }\n")
    places = [(function_at(path, line), line)]
    units = [unit_of(other)]
    changes = widening.widened(places, lambda name: units, nowhere).changes
    assert "extern long long first;" in changes[other][1]
    with pytest.raises(NoRewriteError, match="from Fortran"):
        widening.widened(places, nowhere, lambda name: {tmp_path / "c.f90": "integer, bind(c) :: first"})


@pytest.mark.parametrize(
    ("declaration", "use", "cause"),
    [
        ("common /grid/ first, n", "", "COMMON"),
        ("", "write (7) first", "unformatted"),
        ("", "call MPI_Bcast(first, 1, pair, 0, MPI_COMM_WORLD, ierr)", "describes it by `pair`"),
        ("", "n = packed(first)", "passed to packed"),
    ],
)
def test_fortran_whose_layout_others_know_is_not_widened(tmp_path, declaration, use, cause):
    text = (
        f"subroutine number(rank)\ninteger :: rank, first, n\n{declaration}\nfirst = rank * n\n{use}\nend\n"
    )
    path, line = placed(tmp_path, "number.f90", "first =", text)
    with pytest.raises(NoRewriteError, match=cause):
        fortran_rewrites.widened(fortran.File(path), [line], nowhere)


@pytest.mark.parametrize(
    ("other", "text"),
    [
        ("b.c", "extern int counts[];"),
        ("b.c", "int f(void) {\n  extern int most,\n    counts[8];\n  return counts[0];\n}"),
        ("b.f90", "integer(c_int), bind(c) :: counts(8)"),
    ],
)
def test_an_array_that_another_file_declares_keeps_its_type(tmp_path, other, text):
    gather = "MPI_Allgather(&n, 1, MPI_INT, counts, 1, MPI_INT, MPI_COMM_WORLD);"
    own = f"#include <mpi.h>\nint counts[8];\nvoid f(int n) {{\n  {gather}\n}}\n"
    path, line = placed(tmp_path, "a.c", "MPI_Allgather", own)
    assert arrays.sized(function_at(path, line), bound(line, "p", 8), nowhere).changes
    with pytest.raises(NoRewriteError, match=f"{other} uses `counts` too"):
        arrays.sized(function_at(path, line), bound(line, "p", 8), lambda name: {tmp_path / other: text})


@pytest.mark.parametrize("seed", range(20))
def test_outputs_are_the_same_but_for_times_order_and_rounding(tmp_path, seed):
    rng = random.Random(seed)
    counts, energy = [rng.randrange(10**9) for _ in range(4)], rng.uniform(1, 1000)

    def output(counts=counts, energy=energy, more=()):
        lines = [f"rank {at}: {count} cells in {rng.random():.6f} s" for at, count in enumerate(counts)]
        lines += [f"energy {energy:.12e}", *more]
        rng.shuffle(lines)
        (tmp_path / "log").write_text("\n".join(lines))
        return outputs.read_output({"log": tmp_path / "log"})

    before = [output(), output()]
    assert outputs.difference(before, output(energy=energy * (1 + 1e-11))) is None
    assert "energy" in outputs.difference(before, output(energy=energy * 1.001))
    assert "cells" in outputs.difference(before, output(counts=[counts[0] + 1, *counts[1:]]))
    assert "cells" in outputs.difference(before, output(counts=counts[1:]))
    assert "is new" in outputs.difference(before, output(more=["not converged"]))
