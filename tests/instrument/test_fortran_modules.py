"""What the site's own `mpi` and `mpi_f08` take, ours take too, with the same result."""

import gzip
import re
from pathlib import Path

import pytest
from toolchain import BIN, build, build_text, by_path, expectations, measure, mpirun, needs, run, use_mpi

from scalejudge.instrument.fortran_module import c_prototypes
from scalejudge.instrument.mpi_interfaces import routines_in
from scalejudge.instrument.toolchain import find_mpi

pytestmark = needs("flang-new-19|flang-new|flang")
HERE = Path(__file__).parent
EACH_MPI = pytest.mark.parametrize("mpi", ["default", "mpich"])


@EACH_MPI
def test_mpi_f08(tmp_path, monkeypatch, mpi):
    use_mpi(monkeypatch, mpi)
    binary = build(HERE / "ring_f08.f90", tmp_path / "ring", "-O1")
    assert mpirun(binary, 6, ranks=2).stdout.split() == ["correct"] * 2
    moved = by_path(measure(binary, 6, ranks=2), "bytes")
    assert (moved["main/MPI_Isend"], moved["main/MPI_Recv"], moved["main/MPI_Allreduce"]) == (48, 48, 4)
    assert expectations(binary, "n")["MPI_Isend"].bytes == "n"


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_strided_sections_arrive_where_the_sites_module_takes_them(tmp_path, monkeypatch, level):
    use_mpi(monkeypatch, "mpich")
    binary = build(HERE / "sections_f08.f90", tmp_path / "sections", level)
    assert mpirun(binary, ranks=2).stdout.split() == ["done"] * 2
    assert by_path(measure(binary, ranks=2), "bytes")["main/MPI_Irecv"] == 120
    refused = mpirun(binary, "reduce", ranks=2, check=False)
    assert refused.returncode and "MPI_Iallreduce is given a strided section" in refused.stderr


def test_a_file_without_counters_keeps_sections_and_may_omit_ierror(tmp_path, monkeypatch):
    use_mpi(monkeypatch, "mpich")
    words = ["-fopenacc", HERE / "sections_f08.f90", "-o", "sections"]
    assert "without counters" in run(BIN / "scalejudge-mpifort", *words, cwd=tmp_path).stderr
    assert mpirun(tmp_path / "sections", ranks=2).stdout.split() == ["done"] * 2


SHIFT = """      program main
      {}
      real(8), {} :: got(4)
      real(8) :: mine(4) = 1
      integer, volatile :: request
      call MPI_Init(ierr)
      call MPI_Irecv(got, 4, MPI_REAL8, 0, 0, MPI_COMM_SELF, request, i)
      call MPI_Send(mine, 4, MPI_REAL8, 0, 0, MPI_COMM_SELF, ierr)
      call MPI_Wait(request, MPI_STATUS_IGNORE, ierr)
      print *, nint(sum(got))
      call MPI_Finalize(ierr)
      end
"""


@EACH_MPI
@pytest.mark.parametrize(
    ("binding", "attribute", "name"),
    [
        ("use mpi", "asynchronous", "shift.f90"),
        ("include 'mpif.h'", "asynchronous", "shift.f90"),
        ("include 'mpif.h'", "volatile", "shift.f"),
    ],
)
def test_a_buffer_may_be_asynchronous_or_volatile(tmp_path, monkeypatch, mpi, binding, attribute, name):
    use_mpi(monkeypatch, mpi)
    (tmp_path / name).write_text(SHIFT.format(binding, attribute))
    assert run(BIN / "scalejudge-mpifort", name, "-o", "shift", cwd=tmp_path).stderr == ""
    assert mpirun(tmp_path / "shift").stdout.split() == ["4"]
    assert by_path(measure(tmp_path / "shift"), "bytes")["main/MPI_Irecv"] == 32


@EACH_MPI
def test_keywords_callbacks_and_sizeof(tmp_path, monkeypatch, mpi):
    use_mpi(monkeypatch, mpi)
    text = """
    subroutine older()
      use mpi
      call MPI_Type_size(datatype=MPI_INTEGER, size=i, ierror=j)
      print *, i
    end
    subroutine larger(invec, inoutvec, len, datatype)
      use iso_c_binding
      use mpi_f08
      type(c_ptr), value :: invec, inoutvec
      type(MPI_Datatype) :: datatype
      integer, pointer :: a, b
      call c_f_pointer(invec, a)
      call c_f_pointer(inoutvec, b)
      b = max(a, b)
    end
    use mpi_f08
    procedure(MPI_User_function) :: larger
    type(MPI_Comm) :: line
    type(MPI_Op) :: op
    call MPI_Init()
    call older()
    call MPI_Cart_create(comm_old=MPI_COMM_WORLD, ndims=1, dims=[1], periods=[.true.], &
                         reorder=.false., comm_cart=line)
    call MPI_Op_create(user_fn=larger, commute=.true., op=op)
    call MPI_Sizeof([1d0, 2d0], i)
    call MPI_Reduce_local(9, i, 1, MPI_INTEGER, op)
    call MPI_Sizeof(1d0, j)
    print *, i, j
    call MPI_Finalize()
    end"""
    assert mpirun(build_text(tmp_path, text, name="keywords.f90")).stdout.split() == ["4", "9", "8"]


PARTS = """module parts
  use {}
contains
  subroutine fill(grid, counts, line)
    real(8) :: grid(0:, :), mine(3) = [1, 2, 3]
    integer :: counts(:), ierr
    real(8), pointer :: line(:)
    call MPI_Sendrecv(mine, counts(2), MPI_REAL8, 0, 0, grid(0, 2), 2, MPI_REAL8, 0, 0, &
                      MPI_COMM_SELF, MPI_STATUS_IGNORE, ierr)
    print '(6f2.0)', grid
    call MPI_Allgatherv(mine, 3, MPI_REAL8, grid(0, :), counts(::2), [0], MPI_REAL8, MPI_COMM_SELF, ierr)
    print '(6f2.0)', grid
    call MPI_Allreduce(line, mine, 3, MPI_REAL8, MPI_SUM, MPI_COMM_SELF, ierr)
    call MPI_Allreduce(line(2), mine(3), 1, MPI_REAL8, MPI_SUM, MPI_COMM_SELF, ierr)
    print '(6f2.0)', mine
  end subroutine
end module
use parts
real(8), target :: grid(2, 3) = 0, line(6) = [4, 5, 6, 7, 8, 9]
real(8), pointer :: strided(:)
strided => line(::2)
call MPI_Init(ierr)
call fill(grid, [3, 2, 1], strided)
call MPI_Finalize(ierr)
end
"""


@pytest.mark.parametrize("module", ["mpi", "mpi_f08"])
@pytest.mark.parametrize("flang", [None, pytest.param("flang-22", marks=needs("flang-22"))])
def test_an_element_goes_by_address_and_a_section_as_a_copy(tmp_path, monkeypatch, module, flang):
    if flang:
        monkeypatch.setenv("SCALEJUDGE_FLANG", flang)
    binary = build_text(tmp_path, PARTS.format(module), name="parts.f90")
    assert mpirun(binary).stdout.split() == ["0.0.1.2.0.0.", "1.0.2.2.3.0.", "4.6.6."]


HABITS = """subroutine mpi_own_sum(total, more)
  integer, optional :: more
  if (present(more)) total = total + 100
end
module wrapped
  use {module}
  {extension}
contains
  subroutine share(k)
    call MPI_Bcast(k, 1, MPI_INTEGER, 0, MPI_COMM_WORLD, i)
  end subroutine
end module
use iso_c_binding
use wrapped
interface
  subroutine mpi_own_sum(total, more)
    integer, optional :: more
  end subroutine
end interface
type(c_ptr) :: block = c_null_ptr
call MPI_Init(i)
total = 1
call mpi_own_sum(total)
call MPI_Alloc_mem(80_MPI_ADDRESS_KIND, MPI_INFO_NULL, block, i)
call MPI_Sizeof(1d0, k, i)
call PMPI_Allreduce(MPI_IN_PLACE, k, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
call {share}(k)
print *, nint(total), c_associated(block), k
call MPI_Finalize(i)
end
"""
GENERIC = "interface MPI_Bcast\nmodule procedure share\nend interface"


@pytest.mark.parametrize(
    ("mpi", "module", "flang"),
    [
        ("mpich", "mpi", None),
        ("default", "mpi_f08", None),
        pytest.param("default", "mpi", "flang-22", marks=needs("flang-22")),
        pytest.param("default", "mpi_f08", "flang-22", marks=needs("flang-22")),
    ],
)
def test_own_names_c_pointers_profiling_calls_and_generics(tmp_path, monkeypatch, mpi, module, flang):
    use_mpi(monkeypatch, mpi)
    if flang:
        monkeypatch.setenv("SCALEJUDGE_FLANG", flang)
    extension, share = (GENERIC, "MPI_Bcast") if module == "mpi_f08" else ("", "share")
    text = HABITS.format(module=module, extension=extension, share=share)
    assert (
        mpirun(build_text(tmp_path, text, name="habits.f90"), ranks=2).stdout.split() == ["1", "T", "16"] * 2
    )


def test_a_large_count_fails_the_build_and_is_not_cut_in_half(tmp_path):
    text = "use mpi_f08\ninteger(MPI_COUNT_KIND) :: bytes\ncall MPI_Type_size(MPI_INTEGER, bytes)\nend\n"
    (tmp_path / "large.f90").write_text(text)
    failed = run(BIN / "scalejudge-mpifort", "-c", "large.f90", cwd=tmp_path, check=False)
    assert failed.returncode == 1 and "No specific subroutine of generic 'mpi_type_size'" in failed.stderr


def dummies_in(module):
    """By routine, from a module that gfortran wrote."""
    lists = [[]]
    for token in re.findall(r"'[^']*'|[()]|[^\s()']+", gzip.decompress(module.read_bytes()).decode()):
        if token == "(":
            lists.append([])
        else:
            item = lists.pop() if token == ")" else token.strip("'")
            lists[-1].append(item)
    table = [each for each in lists[0] if isinstance(each, list)][6]
    names = dict(zip(table[::6], table[1::6], strict=True))
    return {
        routine[1]: [names[number] for number in body[5] if names[number] != "ierror"]
        for name, body in zip(table[1::6], table[5::6], strict=True)
        if (routine := re.fullmatch(r"mpi_(\w+)_f08(ts)?", name)) and body[0][0] == "PROCEDURE"
    }


@EACH_MPI
def test_every_argument_has_the_name_that_the_sites_module_gives_it(monkeypatch, mpi):
    use_mpi(monkeypatch, mpi)
    modules = [Path(folder, "mpi_f08.mod") for folder in find_mpi("fortran").include_directories]
    if not (modules := [each for each in modules if each.is_file() and each.read_bytes()[:2] == b"\x1f\x8b"]):
        pytest.skip("this MPI has no mpi_f08 of gfortran's")
    theirs = dummies_in(modules[0])
    ours = {each.name: [dummy.name for dummy in each.dummies] for each in routines_in(c_prototypes())}
    differing = {name for name in ours.keys() & theirs.keys() if ours[name] != theirs[name]}
    # There Open MPI 4.1 departs from the standard.
    assert len(ours.keys() & theirs.keys()) > 300 and differing <= {"win_get_info"}
