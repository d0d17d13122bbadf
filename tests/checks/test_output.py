"""A line that every rank prints is a limit, in each language. One that rank 0 prints is none."""

import pytest
from toolchain import build_text, needs, scalejudge

from scalejudge.analyzer import api

C = """#include <mpi.h>
#include <stdio.h>
%s
void greet(int rank, FILE *sink) {
  for (int i = 0; i < 2; i++) fprintf(sink, "not printed");
  %s; // EVERY RANK
  if (rank == 0) puts("one rank");
}
int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) puts("one rank");
  greet(rank, fopen("/dev/null", "w"));
  return MPI_Finalize();
}
"""
FORTRAN = """use mpi
character(20) :: text
call MPI_Init(ierr)
call MPI_Comm_rank(MPI_COMM_WORLD, irank, ierr)
%s ! EVERY RANK
write (text, *) irank
if (irank == 0) print *, 'one rank'
call MPI_Finalize(ierr)
end
"""
FLANG = needs("flang-new-19|flang-new|flang")


def limits(folder, name, text):
    binary = build_text(folder, text, "-O2", name=name)
    scalejudge("run", "--param=p=2,3,4", "-o", folder / "runs", "--", binary)
    return api.analyze(folder / "runs", "p=100000").limits


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("app.c", C % ("", 'printf("rank %d\\n", rank)')),
        ("app.c", C % ("", 'fputs("here\\n", stderr)')),
        ("app.cpp", C % ("#include <iostream>", 'std::cout << "rank " << rank << std::endl')),
        pytest.param("app.f90", FORTRAN % "print *, irank", marks=FLANG),
        pytest.param("app.f90", FORTRAN % "write (0, '(i0)') irank", marks=FLANG),
    ],
    ids=["printf", "stderr", "cout", "print", "write"],
)
def test_it_stands_on_the_line_that_every_rank_prints(tmp_path, name, text):
    (found,) = limits(tmp_path, name, text)
    line = text[: text.index("EVERY RANK")].count("\n") + 1
    assert (found.rule, found.site.line, found.expr, found.first_p) == ("output", line, "p", 10001)


def test_one_rank_may_print_and_all_may_write_elsewhere(tmp_path):
    assert limits(tmp_path, "app.c", C % ("", "fputc('x', sink)")) == []
