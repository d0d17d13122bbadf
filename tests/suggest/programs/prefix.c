// Each rank adds up what all ranks before it hold.
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

long spare;

static long before(long mine, int rank, int ranks) {
  long *all = malloc(ranks * sizeof *all), sum = 0;
  MPI_Allgather(&mine, 1, MPI_LONG, all, 1, MPI_LONG, MPI_COMM_WORLD);
  for (int r = 0; r < ranks; r++) sum += all[r] * (r < rank);
  free(all);
  return sum;
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  long sum = before(5, rank, ranks);
  MPI_Finalize();
  return sum != 5 * rank;
}
