/* Iterations that rise with the ranks, a capped one that rises with n, and a list that nothing explains. */
#include <math.h>
#include <mpi.h>
#include <stdlib.h>

static volatile double sink;

static double largest(double own) {
  double all;
  MPI_Allreduce(&own, &all, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return all;
}

static void iterate(int ranks) {
  for (double error = ranks * ranks * 1e3; error > 1; error = largest(error / 2)) /* the solver's loop */
    sink += error;
}

static void converge(int n) {
  double error = 1;
  for (int step = 0; step < 300 && error > 1e-3; step++) error = largest(error * (1 - 2.0 / n));
}

static void walk(const int *list) {
  for (; *list; list++) sink += *list; /* the list's loop */
}

static void split(int count) {
  sink += count;
  if (count > 1) split(count / 2), split(count - count / 2);
}

int main(int argc, char **argv) {
  int ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int n = atoi(argv[1]), *list = calloc(100000, sizeof *list);
  iterate(ranks);
  converge(n);
  srand(ranks + n);
  for (int k = 0, length = 200 * pow(ranks, 0.8) * (1 + rand() % 100 / 250.0); k < length; k++) list[k] = 1 + rand() % 9;
  walk(list);
  split(ranks);
  return MPI_Finalize();
}
