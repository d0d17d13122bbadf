/* Collectives that SimGrid's trees get wrong, and one for which it has no tree. Ends with 1 on a wrong result. */
#include <mpi.h>

enum { ROWS = 3, MOST_RANKS = 64, STEPS = 40 };

static void keep_left(void *left, void *right, int *count, MPI_Datatype *type) {
  (void)type;
  for (int i = 0; i < *count; i++) ((int *)right)[i] = ((int *)left)[i];
}

int main(int argc, char **argv) {
  int rank, ranks, wrong = 0, column[ROWS], matrix[ROWS * MOST_RANKS] = {0}, first[MOST_RANKS];
  MPI_Datatype strided, placed;
  MPI_Op op;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int step = 0; argc == 1 && step < STEPS; step++) {
    MPI_Request request;
    MPI_Iallreduce(&rank, first, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  if (argc == 1) return MPI_Finalize();

  MPI_Type_vector(ROWS, 1, ranks, MPI_INT, &strided);
  MPI_Type_create_resized(strided, 0, sizeof(int), &placed);
  MPI_Type_commit(&placed);
  for (int row = 0; row < ROWS; row++) column[row] = row * ranks + rank;
  MPI_Gather(column, ROWS, MPI_INT, matrix, 1, placed, 2, MPI_COMM_WORLD);
  MPI_Scatter(matrix, 1, placed, column, ROWS, MPI_INT, 2, MPI_COMM_WORLD);
  MPI_Allgather(column, ROWS, MPI_INT, matrix, 1, placed, MPI_COMM_WORLD);
  for (int i = 0; i < ROWS * ranks; i++) wrong |= matrix[i] != i;

  MPI_Op_create(keep_left, 0, &op);
  for (int i = 0; i < MOST_RANKS; i++) first[i] = 10 + rank;
  MPI_Allreduce(MPI_IN_PLACE, first, MOST_RANKS, MPI_INT, op, MPI_COMM_WORLD);
  for (int i = 0; i < MOST_RANKS; i++) wrong |= first[i] != 10;
  return MPI_Finalize() || wrong;
}
