// As faults.c, in C++.
#include <mpi.h>

#include <cstdint>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#ifdef MENDED
using Whole = long long;
using Size = std::size_t;
using Small = int;
#else
using Whole = int;
using Size = unsigned;
using Small = short;
#endif

namespace {
int rank, ranks;
volatile double sink;

void accumulated(int n) {
  std::vector<long long> counts(ranks, n);
  sink = std::accumulate(counts.begin(), counts.end(), Whole{0});  // accumulated
}

void widened(int n) {
  Size cells = n, parts = ranks;
  std::uint64_t bytes = cells * parts;  // widened
  sink = bytes;
}

void narrowed(int n) {
  std::vector<Small> owners(4);
  owners[n % 4] = rank;  // narrowed
  sink = owners[0];
}

void thrown(int n) {
  std::vector<int> slots(sizeof(Whole) == 4 ? 4096 : ranks);
  sink = slots.at(rank) + n;  // thrown
}
}  // namespace

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  std::string name = argv[1];
  int n = std::stoi(argv[2]);
  if (name == "accumulated") accumulated(n);
  if (name == "widened") widened(n);
  if (name == "narrowed") narrowed(n);
  if (name == "thrown") thrown(n);
  MPI_Finalize();
}
