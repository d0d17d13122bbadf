// A 32-bit product that a return value, a field, a vector, a message and a format carry on.
#include <mpi.h>
#include <cstdio>
#include <cstdlib>
#include <vector>

typedef int Index;
struct Part {
  int rank, first, cells;
};
static Index first_cell(int rank, int n);

static void report(const std::vector<int> &ends, int rank) {
  int last = ends.back(), calls = 1, most;
  MPI_Allreduce(&last, &most, calls, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  if (rank == 0) std::printf("%d%% of %d\n", calls, most);
}

static Index first_cell(int rank, int n) {
  return rank * n; // HERE
}

int main(int argc, char **argv) {
  Part part;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &part.rank);
  part.cells = std::atoi(argv[1]);
  part.first = first_cell(part.rank, part.cells);
  int *ids = (int *)std::malloc(2 * sizeof(int));
  ids[1] = part.first + 7;
  std::vector<int> ends(1);
  ends[0] = ids[1];
  report(ends, part.rank);
  std::free(ids);
  MPI_Finalize();
}
