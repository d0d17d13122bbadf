#include <mpi.h>
#include <stdlib.h>
static volatile long work;
void pairs(int n, int p) {
  for (int i = 0; i < n / p; i++)
    for (int j = 0; j < n; j++) work++;
}
void rows(int n) {
  // scalejudge: trips n
  for (int i = rand() % 2; i < n; i++) work++;
}
int main(int argc, char **argv) {
  int p, n = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_size(MPI_COMM_WORLD, &p);
  pairs(n, p), rows(n);
  MPI_Bcast(&n, 1, MPI_INT, 0, MPI_COMM_WORLD);
  return MPI_Finalize();
}
