// One limit of each kind that has an exact rewrite.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static long first_cell(int rank, int n) { return rank * n; }

static long cells_before(int rank, int n) {
  static int counts[1024];
  MPI_Allgather(&n, 1, MPI_INT, counts, 1, MPI_INT, MPI_COMM_WORLD);
  return (long)counts[rank] * rank;
}

static int errors_of_all(int errors, int rank, int ranks) {
  int theirs;
  if (rank != 0) {
    MPI_Send(&errors, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    return 0;
  }
  for (int other = 1; other < ranks; other++) {
    MPI_Recv(&theirs, 1, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    errors += theirs;
  }
  return errors;
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int n = atoi(argv[1]);
  int errors = errors_of_all(first_cell(rank, n) != cells_before(rank, n), rank, ranks);
  MPI_Finalize();
  return errors;
}
