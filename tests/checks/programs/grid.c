/* A weakly scaled solver on a grid of ranks, with one table over all ranks and a wrapper around MPI. */
#include <mpi.h>
#include <stdlib.h>

static volatile double sink;

static void sum_all(int *own, int *all, int length) {
  MPI_Allreduce(own, all, length, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static int find_neighbours(int rank, int ranks, int *found) {
  int edges[3] = {0, 0, 0}, count = 0;
  MPI_Dims_create(ranks, 3, edges);
  for (int step = 0; step < 27; step++) {
    int other = 0, is_inside = step != 13;
    for (int axis = 0, stride = 1, code = step; axis < 3; stride *= edges[axis++], code /= 3) {
      int place = rank / stride % edges[axis] + code % 3 - 1;
      is_inside &= place >= 0 && place < edges[axis];
      other += place * stride;
    }
    if (is_inside) found[count++] = other;
  }
  found[count] = -1;
  return count;
}

static void exchange(const int *neighbours) {
  MPI_Request requests[52];
  double out = 1, in[26];
  int posted = 0;
  for (int k = 0; neighbours[k] >= 0; k++) {
    MPI_Irecv(in + k, 1, MPI_DOUBLE, neighbours[k], 0, MPI_COMM_WORLD, requests + posted++);
    MPI_Isend(&out, 1, MPI_DOUBLE, neighbours[k], 0, MPI_COMM_WORLD, requests + posted++);
  }
  MPI_Waitall(posted, requests, MPI_STATUSES_IGNORE);
}

static void relax(int n) {
  for (int cell = 0; cell < n * n * n; cell++)
    if (rand() % 5 == 0) sink += cell;
}

static void note(int value) {
  for (int bit = 0; bit < 4; bit++) sink += value >> bit;
}

static void balance(int rank, int ranks, int n) {
  int *own = calloc(ranks, sizeof *own), *all = calloc(ranks, sizeof *all), total;
  own[rank] = n;
  sum_all(own + rank, &total, 1);
  sum_all(own, all, ranks); /* the long message */
  relax(n);
  for (int other = 0; other < ranks; other++) { /* the loop over ranks */
    note(all[other]);
    relax(1);
  }
}

int main(int argc, char **argv) {
  int rank, ranks, neighbours[27];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int n = atoi(argv[1]);
  find_neighbours(rank, ranks, neighbours);
  for (int step = 0; step < 10; step++) {
    exchange(neighbours);
    relax(40 * n / 10);
  }
  balance(rank, ranks, n);
  return MPI_Finalize();
}
