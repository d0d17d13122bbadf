// Each function breaks on many ranks. With -DMENDED none does.
#include <fcntl.h>
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef MENDED
#define EITHER(broken, sound) sound
#else
#define EITHER(broken, sound) broken
#endif

static int rank, ranks;
static volatile long sink;

static void first_cell(int n) {
  for (int i = 0; i < n; i++) sink += EITHER(rank, (long)rank) * n + i;
}

static void pair_count(void) {
  long pairs = EITHER(ranks, (long)ranks) * (ranks - 1) / 2;
  for (int i = 0; i < 4; i++) sink += pairs;
}

static void narrowed(int n) {
  long cells = (long)n * ranks;
  EITHER(int, long) total = cells;
  for (int i = 0; i < 4; i++) sink += total;
}

static void scanned(const int *flags, int n) {
  EITHER(int, long) mine = 0, before = 0;
  for (int i = 0; i < n; i++) mine += flags[i];
  MPI_Scan(&mine, &before, 1, EITHER(MPI_INT, MPI_LONG), MPI_SUM, MPI_COMM_WORLD);
  sink += before;
}

static void tag_of_pair(void) {
  int right = (rank + 1) % ranks, left = (rank + ranks - 1) % ranks, got;
  MPI_Request requests[2];
  MPI_Irecv(&got, 1, MPI_INT, left, EITHER(left * ranks + rank, 7), MPI_COMM_WORLD, &requests[0]);
  MPI_Isend(&rank, 1, MPI_INT, right, EITHER(rank * ranks + right, 7), MPI_COMM_WORLD, &requests[1]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void tag_of_sender(void) {
  int got;
  MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % ranks, EITHER(1000 + rank, (1000 + rank) % 30000), &got, 1,
               MPI_INT, (rank + ranks - 1) % ranks, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void tag_from_the_top(void) {
  int *highest, has_it, got;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &highest, &has_it);
  MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % ranks, *highest - ranks, &got, 1, MPI_INT,
               (rank + ranks - 1) % ranks, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void owners(void) {
  int owner[1024];
  for (int r = 0; r < EITHER(ranks, (ranks < 1024 ? ranks : 1024)); r++) owner[r] = r;
  sink += owner[rank % 2];
}

static struct {
  int count;
  double load[512];
} balance;

static void loads(double mine) {
#ifdef MENDED
  MPI_Reduce(&mine, balance.load, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
#else
  MPI_Gather(&mine, 1, MPI_DOUBLE, balance.load, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
#endif
}

static void rows_never_freed(void) {
  for (int r = 0; r < ranks; r++) {
    MPI_Comm row;
    MPI_Comm_split(MPI_COMM_WORLD, rank == r, rank, &row);
    MPI_Barrier(row);
    EITHER(, MPI_Comm_free(&row));
  }
}

static void everyone_to_everyone(void) {
  int partners = EITHER(ranks, 2), *got = calloc(partners, sizeof *got);
  for (int k = 1; k < partners; k++)
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + k) % ranks, 0, got + k, 1, MPI_INT, (rank + ranks - k) % ranks, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  free(got);
}

static void file_for_each(const char *folder) {
  char path[4096];
  snprintf(path, sizeof path, "%s/part.%d", folder, rank);
  if (EITHER(1, rank == 0)) close(open(path, O_CREAT | O_WRONLY, 0600));
  MPI_Barrier(MPI_COMM_WORLD);
}

static void whole_mesh(int n) {
  double *mesh = malloc(EITHER(ranks, 1) * sizeof *mesh * n);
  for (int i = 0; i < n; i++) mesh[i] = i;
  MPI_Bcast(mesh, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  free(mesh);
}

// These are sound either way.

static void wraps_on_purpose(int n) {
  unsigned state = rank;
  for (int i = 0; i < n; i++) state = state * 1664525u + (unsigned)rank * n;
  sink += state;
}

static int hash_of(int n) {
  int sum = 0;
  for (int i = 0; i < 4; i++) sum ^= rank * n * 1103515245;
  return sum;
}

static void checks_first(int n) {
  if (n > INT_MAX / ranks) return;
  for (int i = 0; i < 4; i++) sink += n * ranks;
}

static void small_runs_only(void) {
  int seen[64];
  if (ranks <= 64)
    for (int r = 0; r < ranks; r++) seen[r] = r, sink += seen[r / 2];
}

static void largest(int n) {
  int most, id = rank + n;
  MPI_Allreduce(&id, &most, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int n = atoi(argv[1]), *flags = calloc(n, sizeof *flags);
  for (int i = 0; i < n; i++) flags[i] = i % 4 != 0;
  first_cell(n);
  pair_count();
  narrowed(n);
  scanned(flags, n);
  tag_of_pair();
  tag_of_sender();
  tag_from_the_top();
  owners();
  loads(n);
  rows_never_freed();
  everyone_to_everyone();
  file_for_each(argv[2]);
  whole_mesh(n);
  wraps_on_purpose(n);
  sink += hash_of(n);
  checks_first(n);
  small_runs_only();
  largest(n);
  MPI_Finalize();
  return 0;
}
