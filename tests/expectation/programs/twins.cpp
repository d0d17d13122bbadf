// The traps of callbacks.c and signs.c, as C++ spells them.
// Where a proof is weaker than the truth, a comment gives the truth.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <mpi.h>
#include <mutex>
#include <thread>
#include <vector>

static volatile long sink;
static int rank, p;

#define WORK(trips) for (long step = 0; step < (trips); step++) sink = sink + 1

struct Scratch {
  std::vector<double> strain;
  void allocate(int cells) { strain.resize(cells); }
  void fill(int cells) { strain.assign(cells, 1); }
};

// Truly n.
// expect resize_after_clear/Scratch::allocate: unknown
void resize_after_clear(int n) {
  Scratch *scratch = new Scratch;
  for (int step = 0; step < 5; step++) scratch->allocate(n), scratch->strain.clear();
}

// Truly n.
// expect assign_after_clear/Scratch::fill: unknown
void assign_after_clear(int n) {
  Scratch scratch;
  for (int step = 0; step < 5; step++) scratch.fill(n), scratch.strain.clear();
}

// Truly n*log2(n).
// expect lambda_through_qsort: unknown
void lambda_through_qsort(int n) {
  static long comparisons;
  std::vector<int> keys(n);
  std::qsort(keys.data(), n, sizeof(int), [](const void *, const void *) { return int(++comparisons & 1); });
  WORK(comparisons);
}

template <class Real> bool is_nan(const Real &x) { return !(x == x); }

// expect nan_in_a_template: n**2 upper
void nan_in_a_template(int n) {
  for (int i = 0; i < n; i++)
    if (is_nan(std::rand() % 2 ? std::numeric_limits<float>::quiet_NaN() : 1.0f)) WORK(n);
}

// expect remainder_of_elements: n**2 upper
void remainder_of_elements(int n) {
  std::vector<int> offsets(n);
  for (int i = 0; i < n; i++) offsets[i] = -i;
  for (int offset : offsets)
    if (offset % 3 < 0) WORK(n);
}

// expect columns_of_n: n upper
void columns_of_n(int n) {
  MPI_Comm part;
  int size;
  MPI_Comm_split(MPI_COMM_WORLD, unsigned(rank) % unsigned(n), 0, &part);
  MPI_Comm_size(part, &size);
  WORK(n / size);
}

static long from_a_thread(int n) {
  std::mutex gate;
  long bound = 0;
  gate.lock();
  std::thread setter([&, n] {
    std::lock_guard<std::mutex> hold(gate);
    bound = n;
  });
  bound = 0;
  gate.unlock();
  setter.join();
  return bound;
}

// Truly n.
// expect set_by_a_thread: unknown
void set_by_a_thread(int n) {
  long bound = from_a_thread(n);
  WORK(bound);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &p);
  int n = std::atoi(argv[1]);
  resize_after_clear(n), assign_after_clear(n), lambda_through_qsort(n), nan_in_a_template(n);
  remainder_of_elements(n), columns_of_n(n), set_by_a_thread(n);
  return MPI_Finalize();
}
