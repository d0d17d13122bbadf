// The trips sleep, so that two threads gain on a busy machine too.
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

static double cells[64], bins[2];

static double relax(int n) {
  double square, sum = 0;
  for (int i = 0; i < n; i++) {
    usleep(20000);
    square = (double)i * i;
    cells[i] = square;
#ifdef RACE
    bins[i % 2] += 1;
#endif
    sum += square;
  }
  return sum;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  double sum = relax(atoi(argv[1]));
  MPI_Finalize();
  return sum != 1240 || cells[3] != 9 || bins[0] < 0;
}
