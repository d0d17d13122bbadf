/* Times MPI's calls. Rank 0 prints a line for each: its name, the bytes that a rank counts for it, and seconds. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_TRIES = 41, BURST = 32, SMALL = 8, LARGE = 1 << 18, HUGE_MESSAGE = 1 << 22 };
static const double SECONDS_A_FIGURE = 2;
static const char *const collectives[] = {"barrier", "bcast",   "reduce",    "allreduce", "scan",
                                          "gather",  "scatter", "allgather", "alltoall"};
enum { BARRIER, BCAST, REDUCE, ALLREDUCE, SCAN, GATHER, SCATTER, ALLGATHER, ALLTOALL, ROUND_TRIP, SENDS };

static int rank, ranks;
static char *out, *in;

/* Between the first rank and the last, which are the likeliest to be on different hosts. */
static double between_ends(int operation, int bytes) {
  int other = ranks - 1 - rank, count = operation == SENDS ? BURST : 1;
  if (rank != 0 && other != 0) return 0;
  double start = PMPI_Wtime(), sent = 0;
  for (int turn = 0; turn < 2; turn++) {
    for (int i = 0; i < (turn ? 1 : count); i++)
      if ((rank == 0) == (turn == 0))
        PMPI_Send(out, bytes, MPI_BYTE, other, 0, MPI_COMM_WORLD);
      else
        PMPI_Recv(in, bytes, MPI_BYTE, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!turn) sent = PMPI_Wtime();
  }
  return rank ? 0 : operation == SENDS ? (sent - start) / BURST : (PMPI_Wtime() - start) / 2;
}

static double once(int operation, int bytes) {
  if (operation >= ROUND_TRIP) return between_ends(operation, bytes);
  MPI_Comm all = MPI_COMM_WORLD;
  int reals = bytes / (int)sizeof(double);
  double start = PMPI_Wtime();
  switch (operation) {
    case BARRIER: PMPI_Barrier(all); break;
    case BCAST: PMPI_Bcast(in, bytes, MPI_BYTE, 0, all); break;
    case REDUCE: PMPI_Reduce(out, in, reals, MPI_DOUBLE, MPI_SUM, 0, all); break;
    case ALLREDUCE: PMPI_Allreduce(out, in, reals, MPI_DOUBLE, MPI_SUM, all); break;
    case SCAN: PMPI_Scan(out, in, reals, MPI_DOUBLE, MPI_SUM, all); break;
    case GATHER: PMPI_Gather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, 0, all); break;
    case SCATTER: PMPI_Scatter(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, 0, all); break;
    case ALLGATHER: PMPI_Allgather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, all); break;
    default: PMPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, all);
  }
  return PMPI_Wtime() - start;
}

static int ascending(const void *one, const void *other) {
  return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

/* The median, over some tries, of the slowest rank's time. */
static void measure(const char *name, int operation, int bytes, int shares) {
  double seconds[MOST_TRIES], spent = 0;
  int tries = 0;
  once(operation, bytes); /* the first call sets up connections */
  while (tries < MOST_TRIES && (tries < 3 || spent < SECONDS_A_FIGURE)) {
    PMPI_Barrier(MPI_COMM_WORLD);
    double own = once(operation, bytes);
    PMPI_Allreduce(&own, &seconds[tries], 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    spent += seconds[tries++];
  }
  qsort(seconds, (size_t)tries, sizeof *seconds, ascending);
  if (rank == 0) printf("scalejudge-figure %s %ld %.6e\n", name, (long)bytes * shares, seconds[tries / 2]);
}

/* Its time in the profile gives that of a block. */
static __attribute__((noinline)) void plain_blocks(long trips) {
  for (volatile long trip = 0; trip < trips; trip++) {}
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  size_t room = HUGE_MESSAGE + (size_t)ranks * 2 * SMALL;
  if (!(out = calloc(room, 1)) || !(in = calloc(room, 1))) MPI_Abort(MPI_COMM_WORLD, 1);
  measure("message", ROUND_TRIP, SMALL, 1);
  measure("message", ROUND_TRIP, HUGE_MESSAGE, 1);
  measure("overhead", SENDS, SMALL, 1);
  for (int operation = BARRIER; operation <= ALLTOALL; operation++) {
    int shares = operation >= GATHER ? ranks : 1;
    measure(collectives[operation], operation, operation == BARRIER ? 0 : SMALL, shares);
    if (operation != BARRIER) measure(collectives[operation], operation, LARGE / shares + 2 * SMALL, shares);
  }
  plain_blocks(1000000);
  MPI_Finalize();
  return 0;
}
