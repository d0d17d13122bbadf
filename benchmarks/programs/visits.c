/* Prints the nanoseconds that a call of an all but empty region takes. Usage: visits CALLS */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static volatile int trips = 1;

__attribute__((noinline)) void region(void) {
  for (int i = 0; i < trips; i++) {}
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  MPI_Init(&argc, &argv);
  long calls = atol(argv[1]);
  double start = MPI_Wtime();
  for (long call = 0; call < calls; call++) region();
  printf("%g\n", (MPI_Wtime() - start) * 1e9 / (double)calls);
  return MPI_Finalize();
}
