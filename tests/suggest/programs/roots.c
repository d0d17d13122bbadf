// A root that meets every rank in turn, in four ways, and arrays with room for two ranks.
#include <mpi.h>
#include <stdio.h>

enum { MOST = 2 };
static double boxes[2][3];

static double exchange(int rank, int ranks) { // LOOPS
  double mine[2] = {1.0 * rank, -1.0 * rank}, top[2] = {0, 0}, theirs[2], all[16], step = 0, part = 0;
  MPI_Status status;
  if (rank == 0) {
    for (int r = 1; r < ranks; ++r) {
      MPI_Recv(theirs, 2, MPI_DOUBLE, r, 1, MPI_COMM_WORLD, &status);
      for (int j = 0; j < 2; j++)
        if (theirs[j] > top[j]) top[j] = theirs[j];
    }
    all[0] = all[1] = 0;
    for (int r = 1; r < ranks; r++) MPI_Recv(&all[2 * r], 2, MPI_DOUBLE, r, 2, MPI_COMM_WORLD, &status);
    step = top[0] + top[1] + all[2 * ranks - 2];
    for (int r = 0; r < ranks; r++) {
      if (r == 0) continue;
      MPI_Send(&step, 1, MPI_DOUBLE, r, 3, MPI_COMM_WORLD);
    }
    for (int r = 1; r < ranks; r++) MPI_Send(all + r, 1, MPI_DOUBLE, r, 4, MPI_COMM_WORLD);
  } else {
    MPI_Send(mine, 2, MPI_DOUBLE, 0, 1, MPI_COMM_WORLD);
    MPI_Send(mine, 2, MPI_DOUBLE, 0, 2, MPI_COMM_WORLD);
    MPI_Recv(&step, 1, MPI_DOUBLE, 0, 3, MPI_COMM_WORLD, &status);
    MPI_Recv(&part, 1, MPI_DOUBLE, 0, 4, MPI_COMM_WORLD, &status);
  }
  return 10 * step + part;
}

static int last_of(int rank, int ranks) {
  int seen = 1, counts[MOST] = {0};
  MPI_Allgather(&rank, 1, MPI_INT, counts, 1, MPI_INT, MPI_COMM_WORLD); // LOCAL
  if (ranks == 1) return 0;
  return seen + counts[ranks - 1];
}

static void share(int rank) {
  double box[3] = {0, 0, 1.0 * rank};
  MPI_Allgather(box, 3, MPI_DOUBLE, boxes, 3, MPI_DOUBLE, MPI_COMM_WORLD); // GLOBAL
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  double result = argv[1][0] == 'e' ? exchange(rank, ranks) : argv[1][0] == 'l' ? last_of(rank, ranks) : 0;
  if (argv[1][0] == 'g') {
    share(rank);
    result = boxes[ranks - 1][2];
  }
  if (rank == ranks - 1) printf("%g\n", result);
  MPI_Finalize();
  return 0;
}
