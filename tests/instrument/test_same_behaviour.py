"""A program with counters does what the plain one does."""

import resource
import sys

import pytest
from toolchain import (
    BIN,
    build,
    build_text,
    by_path,
    measure,
    mpirun,
    needs,
    run,
    scalejudge,
    use_mpi,
)

from scalejudge.instrument.toolchain import find_mpi_wrapper

FLANG = needs("flang-new-19|flang-new|flang")
SUM = """
#include <mpi.h>
int sum(int n) {
  int total = 0;
  for (volatile int i = 0; i < n; i++) total++;
  MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  return total;
}
"""
MAIN = "int main(void) { MPI_Init(0, 0); sum(3); return MPI_Finalize(); }"


@pytest.fixture
def usual_stack():
    before = resource.getrlimit(resource.RLIMIT_STACK)
    resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_STACK, before)


def plainly(folder, name, text, *flags):
    (folder / "plain.c").write_text(text)
    run(find_mpi_wrapper("c"), "plain.c", *flags, "-o", name, cwd=folder)
    return folder / name


@pytest.mark.parametrize("mpi", ["default", "mpich"])
def test_a_callback_may_communicate_while_mpi_ends(tmp_path, monkeypatch, mpi):
    use_mpi(monkeypatch, mpi)
    text = """
    #include <mpi.h>
    static int leave(MPI_Comm comm, int key, void *value, void *state) { return MPI_Barrier(MPI_COMM_WORLD); }
    int main(void) {
      int rank, key;
      MPI_Init(0, 0);
      MPI_Comm_rank(MPI_COMM_WORLD, &rank);
      MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, leave, &key, 0);
      if (rank) MPI_Comm_set_attr(MPI_COMM_SELF, key, 0);
      else MPI_Barrier(MPI_COMM_WORLD);
      return MPI_Finalize();
    }"""
    assert by_path(measure(build_text(tmp_path, text), ranks=2), "visits")["main/MPI_Barrier"] == 1


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setenv("SCALEJUDGE_RUNTIME_FLAGS", "-DSCALEJUDGE_PATIENCE=1")


@pytest.mark.parametrize("mpi", ["default", "mpich"])
@pytest.mark.parametrize("coupling", ["two programs", "a script", "no profile asked for"])
def test_a_partner_without_counters_is_not_waited_for(tmp_path, monkeypatch, impatient, mpi, coupling):
    use_mpi(monkeypatch, mpi)
    plain, counted = plainly(tmp_path, "plain", SUM + MAIN), build_text(tmp_path, SUM + MAIN)
    if coupling == "two programs":
        done = mpirun(counted, ":", "-n", 1, plain)
    else:
        forgets = "unset SCALEJUDGE_DIR" * (coupling == "no profile asked for")
        chooses = f'[ "$PMI_RANK$OMPI_COMM_WORLD_RANK" = 0 ] && exec {plain}; exec {counted}'
        (script := tmp_path / "either").write_text(f"#!/bin/sh\n{forgets}\n{chooses}\n")
        script.chmod(0o755)
        done = mpirun(script, ranks=2)
    assert "some ranks run no code with counters" in done.stderr
    assert list(tmp_path.glob("*.runs/*")) == []


def test_a_rank_that_ends_far_later_is_waited_for(tmp_path, impatient):
    text = """
    #include <mpi.h>
    #include <unistd.h>
    int main(void) {
      int rank;
      MPI_Init(0, 0);
      MPI_Comm_rank(MPI_COMM_WORLD, &rank);
      sleep(rank ? 4 : 0);
      return MPI_Finalize();
    }"""
    assert measure(build_text(tmp_path, text), ranks=2).runs[0].wall_time >= 4
    assert [each.suffix for each in tmp_path.glob("*.runs/*")] == [".sjprofile"]


GPU_AWARE_MPI = """
#include <mpi.h>
#include <sys/mman.h>
static int *device;
int *device_memory(void) { return device = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
#define ON_DEVICE(call) mprotect(device, 1, PROT_READ | PROT_WRITE), call, mprotect(device, 1, PROT_NONE)
int MPI_Allreduce(const void *out, void *in, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  return ON_DEVICE(PMPI_Allreduce(out, in, count, type, op, comm));
}
int MPI_Scan(const void *out, void *in, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  return ON_DEVICE(PMPI_Scan(out, in, count, type, op, comm));
}
"""


def test_a_reduction_in_memory_that_the_host_cannot_read(tmp_path):
    plainly(tmp_path, "libdevice.so", GPU_AWARE_MPI, "-shared", "-fPIC")
    text = """
    #include <errno.h>
    #include <mpi.h>
    int *device_memory(void);
    int main(void) {
      static int on_host[3000] = {[2999] = -7};
      MPI_Init(0, 0);
      int *on_device = device_memory();
      errno = 0;
      MPI_Allreduce(MPI_IN_PLACE, on_device, 4, MPI_INT, MPI_SUM, MPI_COMM_SELF);
      MPI_Scan(MPI_IN_PLACE, on_device, 4, MPI_INT, MPI_SUM, MPI_COMM_SELF);
      if (errno == EFAULT) return 1;
      MPI_Allreduce(MPI_IN_PLACE, on_host, 3000, MPI_INT, MPI_SUM, MPI_COMM_SELF);
      return MPI_Finalize();
    }"""
    (tmp_path / "app.c").write_text(text)
    run(
        BIN / "scalejudge-mpicc",
        "app.c",
        "-L.",
        "-ldevice",
        f"-Wl,-rpath,{tmp_path}",
        "-o",
        "app",
        cwd=tmp_path,
    )
    assert [each.most for each in measure(tmp_path / "app").runs[0].peaks["sum"].values()] == [7]


def test_a_spawned_job_leaves_no_second_profile(tmp_path):
    text = """
    #include <mpi.h>
    int main(int argc, char **argv) {
      MPI_Comm link;
      MPI_Init(&argc, &argv);
      MPI_Comm_get_parent(&link);
      if (link == MPI_COMM_NULL)
        MPI_Comm_spawn(*argv, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &link, MPI_ERRCODES_IGNORE);
      MPI_Comm_disconnect(&link);
      return MPI_Finalize();
    }"""
    loopback = {"OMPI_MCA_btl": "self,vader,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
    experiment = measure(build_text(tmp_path, text), env=loopback)
    assert len(experiment.runs) == 1 and any("MPI_Comm_spawn" in warning for warning in experiment.warnings)


def test_sessions_run_and_the_lack_of_a_profile_is_explained(tmp_path, monkeypatch):
    use_mpi(monkeypatch, "mpich")
    text = """
    #include <mpi.h>
    int main(void) {
      MPI_Session session;
      MPI_Group group;
      MPI_Comm all;
      MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
      MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
      MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &all);
      MPI_Sendrecv_replace(0, 0, MPI_INT, 0, 0, 0, 0, all, MPI_STATUS_IGNORE);
      MPI_Comm_free(&all), MPI_Group_free(&group);
      return MPI_Session_finalize(&session);
    }"""
    done = scalejudge(
        "run", "--param", "p=1", "-o", "runs", "--", build_text(tmp_path, text), cwd=tmp_path, check=False
    )
    assert done.returncode == 3 and "MPI Sessions are not measured" in done.stderr


TOOL = """
#include <mpi.h>
#include <stdio.h>
int MPI_Allreduce(const void *out, void *in, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  puts("the tool is called");
  return PMPI_Allreduce(out, in, count, type, op, comm);
}
int MPI_Finalize(void) { return puts("the tool ends"), PMPI_Finalize(); }
"""


@pytest.mark.parametrize("way", ["shared", "archive", "preloaded"])
def test_another_pmpi_tool_and_ours_both_see_each_call(tmp_path, way):
    tool = plainly(
        tmp_path,
        "tool.o" if way == "archive" else "libtool.so",
        TOOL,
        "-fPIC",
        "-c" if way == "archive" else "-shared",
    )
    if way == "archive":
        run("ar", "rc", "libtool.a", tool, cwd=tmp_path)
    (tmp_path / "app.c").write_text(SUM + MAIN)
    flags = ["-Wl,--as-needed", "-L.", "-ltool", f"-Wl,-rpath,{tmp_path}"] * (way != "preloaded")
    run(BIN / "scalejudge-mpicc", "app.c", *flags, "-o", "app", cwd=tmp_path)
    variables = {"SCALEJUDGE_DIR": str(tmp_path / "runs"), "LD_PRELOAD": str(tool) * (way == "preloaded")}
    assert mpirun(tmp_path / "app", env=variables).stdout == "the tool is called\nthe tool ends\n"
    assert (
        by_path(measure(tmp_path / "app", env={"LD_PRELOAD": variables["LD_PRELOAD"]}), "visits")[
            "main/sum/MPI_Allreduce"
        ]
        == 1
    )


@pytest.mark.parametrize("loads_first", ["binding", "solver"])
def test_a_library_that_python_drives_is_measured(tmp_path, loads_first):
    binding = "#include <mpi.h>\nvoid begin(void) { MPI_Init(0, 0); }\nvoid end(void) { MPI_Finalize(); }"
    plainly(tmp_path, "binding.so", binding, "-shared", "-fPIC")
    (tmp_path / "solver.c").write_text(SUM)
    build(tmp_path / "solver.c", tmp_path / "solver.so", "-shared", "-fPIC")
    (driver := tmp_path / "driver").write_text(
        f"#!{sys.executable}\nfrom ctypes import CDLL, RTLD_GLOBAL\n"
        f"CDLL('{tmp_path}/{loads_first}.so')\n"
        f"binding = CDLL('{tmp_path}/binding.so', RTLD_GLOBAL)\nbinding.begin()\n"
        f"assert CDLL('{tmp_path}/solver.so').sum(4) == 8\nbinding.end()\n"
    )
    driver.chmod(0o755)
    assert by_path(measure(driver, ranks=2), "bytes")["sum/MPI_Allreduce"] == 4


RECURSIONS = """
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#define APART __attribute__((noinline))
volatile long sink;
APART long depth(long n) { return n ? 1 + depth(n - 1 + sink) : 0; }
APART int is_odd(long n);
APART int is_even(long n) {
  long rest = n - 1 + sink;
  if (n) return is_odd(rest);
  return 1;
}
APART int is_odd(long n) { return n && is_even(n - 1 + sink); }
APART void hop(long n);
void (*volatile next)(long) = hop;
APART void hop(long n) { if (n) next(n - 1); }
APART void drop(long n) { if (n) sink += 0, drop(n - 1); }
int main(int argc, char **argv) {
  long n = atol(argv[1]);
  MPI_Init(&argc, &argv);
  hop(n), drop(n);
  printf("%ld %d\\n", depth(n), is_even(n % 1000));
  return MPI_Finalize();
}
"""


def test_tail_calls_take_no_stack_and_count_as_they_do_unoptimised(tmp_path, usual_stack):
    optimised, plain = (build_text(tmp_path, RECURSIONS, level) for level in ("-O2", "-O0"))
    assert mpirun(optimised, 3_000_000).stdout == "3000000 1\n"
    blocks, expected = (
        [by_path(measure(binary, n), "blocks") for n in (100, 200)] for binary in (optimised, plain)
    )
    for path in ("main/depth", "main/hop", "main/drop", "main/is_even/is_odd"):
        assert [each[path] for each in blocks] == [each[path] for each in expected]


@FLANG
def test_large_fortran_arrays_and_zeroed_locals(tmp_path, usual_stack):
    text = """
    subroutine fill(n)
      real(8) :: fixed(3000000), automatic(n)
      integer :: never_set(50)
      call random_number(fixed)
      call random_number(automatic)
      print *, count(fixed >= 0) + count(automatic >= 0), maxval(abs(never_set))
    end
    program main
      use mpi
      call MPI_Init(i)
      call fill(2000000)
      call apply(inner)
      call MPI_Finalize(i)
    contains
      subroutine inner()
        print *, i
      end
    end
    subroutine apply(action)
      call action()
    end"""
    binary = build_text(tmp_path, text, "-O1", "-finit-local-zero", name="big.f90")
    assert mpirun(binary).stdout.split() == ["5000000", "0", "0"]
