// The frame of a program from random_dialects.py. Each by_ function gives about the size that it is given.
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <algorithm>
#include <cstdlib>
#include <limits>
#include <mpi.h>
#include <mutex>
#include <omp.h>
#include <thread>
#include <vector>

long total;
static int calls;

static int mod(int a, int b) { return a % b; }
static float sample(int i) { return i & 1 ? std::numeric_limits<float>::quiet_NaN() : 1; }
template <class Real> bool is_nan(const Real &x) { return !(x < 1) && !(x >= 1); }

static int part(int colour) {
  MPI_Comm made;
  int size;
  MPI_Comm_split(MPI_COMM_WORLD, colour, 0, &made);
  MPI_Comm_size(made, &size);
  MPI_Comm_free(&made);
  return size;
}

static int by_callback(int size) {
  std::vector<int> keys(size);
  int seen = 0;
  (void)std::find_if(keys.begin(), keys.end(), [&](int key) { return ++seen < key; });
  return seen;
}

static int by_reduction(int size) {
  std::vector<int> given(size), sum(size);
  MPI_Op operation;
  MPI_Op_create([](void *, void *, int *length, MPI_Datatype *) { calls = *length; }, 1, &operation);
  calls = 1;
  MPI_Reduce_local(given.data(), sum.data(), size, MPI_INT, operation);
  return calls;
}

struct Same {
  virtual int of(int x) const { return x; }
};
struct Twice : Same {
  int of(int x) const override { return 2 * x; }
};
static int apply(const Same &rule, int x) { return rule.of(x); }
static int by_pointer(int size) { return apply(Twice(), size); }

static int by_thread(int size) {
  std::mutex gate;
  int handed = 1, result = 0;
  gate.lock();
  std::thread thread([&] {
    std::lock_guard<std::mutex> hold(gate);
    result = handed;
  });
  handed = size, result = 1;
  gate.unlock();
  thread.join();
  return result;
}

static int by_team(int size) {
  int result = 1;
#pragma omp parallel num_threads(2)
#pragma omp single
  result = size;
  return result;
}

static int by_container(int size) {
  std::vector<int> items;
  for (int i = 0; i < size; i++) items.push_back(i);
  return items.size();
}

static int by_reuse(int size) {
  std::vector<int> items;
  for (int round = 0; round < 7; round++) items.clear(), items.resize(size);
  return items.size();
}

// KERNELS

int main(int argc, char **argv) {
  int rank, p, n = std::atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &p);
  // CALLS
  return MPI_Finalize();
}
