"""Counts and call paths with OpenMP, POSIX threads and std::thread."""

import json

import pytest
from toolchain import build_text, by_path, measure, scalejudge, trips_by_path

OPENMP = """
#include <mpi.h>
#include <omp.h>
#include <stdlib.h>
void inner(int n) { for (volatile int j = 0; j < n; j++) {} }
void shared(int n) {
#pragma omp parallel for
  for (int i = 0; i < n; i++) inner(7);
}
void dynamic(int n) {
#pragma omp parallel for schedule(dynamic, 3) if (n > 0)
  for (int i = 0; i < n; i++) inner(5);
}
void each_thread(int n) {
#pragma omp parallel
  inner(n);
}
void serial(int n) {
#pragma omp parallel for if (0)
  for (int i = 0; i < n; i++) inner(1);
}
void spawn(int n) {
  for (int i = 0; i < n; i++) {
#pragma omp task
    inner(2);
  }
}
void tasks(int n) {
#pragma omp parallel
#pragma omp single
  spawn(n);
}
void again(int n) { shared(n); }
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = atoi(argv[1]);
  shared(n), dynamic(n), each_thread(n), again(n), shared(n), serial(n);
#ifdef TASKS
  tasks(n);
#endif
  return MPI_Finalize();
}
"""
THREADS = """
#include <mpi.h>
#include <pthread.h>
#include <thread>
#include <vector>
void inner(int n) { for (volatile int j = 0; j < n; j = j + 1) {} }
void *body(void *leaves) { for (int i = 0; i < 1000; i++) inner(3); if (leaves) pthread_exit(0); return 0; }
void posix(int rounds) {
  for (int round = 0; round < rounds; round++) {
    pthread_t threads[2];
    for (long t = 0; t < 2; t++) pthread_create(&threads[t], 0, body, (void *)t);
    for (int t = 0; t < 2; t++) pthread_join(threads[t], 0);
  }
}
void standard() {
  std::vector<std::thread> threads;
  for (int t = 0; t < 3; t++) threads.emplace_back(inner, 100000);
  for (auto &thread : threads) thread.join();
}
int main(int argc, char **argv) { MPI_Init(&argc, &argv); posix(200); standard(); return MPI_Finalize(); }
"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_openmp_counts_exactly_under_the_function_that_forked(tmp_path, level):
    binary = build_text(tmp_path, OPENMP, level, "-fopenmp", "-DTASKS")
    experiment = measure(binary, 3000, env={"OMP_NUM_THREADS": "3"})
    trips = trips_by_path(experiment)
    assert {path: loops for path, loops in trips.items() if path.endswith("inner")} == {
        "main/shared/inner": [(6000, 42000)],
        "main/again/shared/inner": [(3000, 21000)],
        "main/dynamic/inner": [(3000, 15000)],
        "main/each_thread/inner": [(3, 9000)],
        "main/serial/inner": [(3000, 3000)],
        "main/tasks/spawn/inner": [(3000, 6000)],
    }
    assert trips["main/shared"] == [(6, 6000)]
    assert by_path(experiment, "visits")["main/shared"] == 2


def test_a_new_thread_goes_on_from_the_call_path_that_started_it(tmp_path):
    experiment = measure(build_text(tmp_path, THREADS, "-O2", "-pthread", name="threads.cpp"))
    trips = trips_by_path(experiment)
    assert trips["main/posix/body/inner"] == [(400_000, 1_200_000)]
    assert trips["main/standard/inner"] == [(3, 300_000)]
    assert experiment.runs[0].threads <= 4  # of the 403 that ran, since an ended thread's tree is reused


def test_the_number_of_threads_is_a_parameter(tmp_path):
    binary = build_text(tmp_path, OPENMP, "-O2", "-fopenmp")
    grid = ["--param", "threads=1,2,4,8", "--param", "n=2000,4000,8000"]
    scalejudge("run", *grid, "-o", tmp_path / "runs", "--", binary, "{n}")
    report = json.loads(scalejudge("analyze", tmp_path / "runs", "--json", "-").stdout)
    regions = {"/".join(region["callpath"][1:]): region for region in report["regions"]}
    expected = {path: regions[path]["expected"]["expr"] for path in ("shared/inner", "each_thread/inner")}
    assert expected == {"shared/inner": "n", "each_thread/inner": "n*threads"}
    assert "n/threads" in regions["shared/inner"]["models"]["time"]["expr"]
    assert not any(region["verdict"] == "unexpected-work" for region in regions.values())
