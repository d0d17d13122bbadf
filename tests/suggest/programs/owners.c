/* A rank's number is kept in too small an integer, which only a run of the target shows. */
#include <mpi.h>
#include <stdio.h>

static int owner_of(int rank) {
  struct { unsigned owner : 12; } item;
  item.owner = rank;
  return item.owner;
}

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (owner_of(rank) == 1) puts("found");
  return MPI_Finalize();
}
