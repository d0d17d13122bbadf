/* Ranks in many orders: chains first, then patterns that only look like one. The argument names the pattern. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

static int rank, ranks, left, right;
static double value, large[20000], copy[20000];
static MPI_Comm all;
#define IGNORE MPI_STATUS_IGNORE

static void work(int trips) {
  for (int i = 0; i < trips; i++) value += i;
}

static void pass_on(void) {
  work(1000);
  MPI_Send(&value, 1, MPI_DOUBLE, right, 3, all);
}

static void immediate(void) {
  MPI_Request request;
  MPI_Irecv(copy, 1, MPI_DOUBLE, left, 3, all, &request);
  MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
  pass_on();
}

static void persistent(void) {
  MPI_Request requests[2];
  MPI_Recv_init(copy, 1, MPI_DOUBLE, left, MPI_ANY_TAG, all, &requests[0]);
  MPI_Send_init(&value, 1, MPI_DOUBLE, right, 3, all, &requests[1]);
  for (int i = 0; i < 6; i++) {
    MPI_Start(&requests[i % 2]);
    MPI_Wait(&requests[i % 2], IGNORE);
  }
  MPI_Request_free(&requests[0]);
  MPI_Request_free(&requests[1]);
}

static void wildcard(void) {
  if (rank) MPI_Recv(copy, 1, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, all, IGNORE);
  pass_on();
}

static void polled(void) {
  MPI_Request request;
  MPI_Irecv(copy, 1, MPI_DOUBLE, rank ? MPI_ANY_SOURCE : left, 3, all, &request);
  for (int is_done = 0; !is_done;) MPI_Test(&request, &is_done, IGNORE);
  pass_on();
}

static void matched(void) {
  MPI_Message message;
  for (int is_there = !rank; !is_there;) MPI_Improbe(left, 3, all, &is_there, &message, IGNORE);
  if (rank) MPI_Mrecv(copy, 1, MPI_DOUBLE, &message, IGNORE);
  pass_on();
}

static void reversed(void) {
  MPI_Comm back;
  MPI_Comm_split(all, 0, -rank, &back);
  if (right >= 0) MPI_Recv(copy, 1, MPI_DOUBLE, ranks - 1 - right, 3, back, IGNORE);
  if (left >= 0) MPI_Send(&value, 1, MPI_DOUBLE, ranks - 1 - left, 3, back);
  MPI_Comm_free(&back);
}

static void rendezvous(void) {
  MPI_Send(large, 20000, MPI_DOUBLE, right, 3, all);
  MPI_Recv(copy, 20000, MPI_DOUBLE, left, 3, all, IGNORE);
}

static void barriers(void) {
  for (int turn = 0; turn < ranks; turn++) {
    if (turn == rank) work(5000);
    MPI_Barrier(all);
  }
}

static void wavefront(void) {
  int edges[2] = {0, 0}, open[2] = {0, 0}, before[2], after[2];
  MPI_Comm grid;
  MPI_Dims_create(ranks, 2, edges);
  MPI_Cart_create(all, 2, edges, open, 0, &grid);
  for (int axis = 0; axis < 2; axis++) MPI_Cart_shift(grid, axis, 1, &before[axis], &after[axis]);
  for (int piece = 0; piece < 5; piece++) {
    for (int axis = 0; axis < 2; axis++) MPI_Recv(copy, 1, MPI_DOUBLE, before[axis], 3, grid, IGNORE);
    work(1000);
    for (int axis = 0; axis < 2; axis++) MPI_Send(&value, 1, MPI_DOUBLE, after[axis], 3, grid);
  }
  MPI_Comm_free(&grid);
}

static void phases(void) {
  for (int step = 0; step < 6; step++) {
    if (step % 2 == rank % 2) work(5000);
    MPI_Barrier(all);
  }
}

static void halo(void) {
  for (int step = 0; step < 40; step++) {
    MPI_Sendrecv(large, 20000, MPI_DOUBLE, right, 3, copy, 20000, MPI_DOUBLE, left, 3, all, IGNORE);
    MPI_Sendrecv(large, 1, MPI_DOUBLE, left, 3, copy, 1, MPI_DOUBLE, right, 3, all, IGNORE);
    work(1000 + (rank * 7 + step * 13) % 50);
  }
}

static void red_black(void) {
  for (int step = 0; step < 80; step++) {
    if (step % 2 == rank % 2) MPI_Ssend(&value, 1, MPI_DOUBLE, (rank + 1) % ranks, 3, all);
    else MPI_Recv(copy, 1, MPI_DOUBLE, (rank + ranks - 1) % ranks, 3, all, IGNORE);
    work(100);
  }
}

static void tree(void) {
  int bit = 1;
  for (; bit < ranks && !(rank & bit); bit *= 2) MPI_Recv(copy, 1, MPI_DOUBLE, rank + bit, 3, all, IGNORE);
  if (rank) MPI_Send(&value, 1, MPI_DOUBLE, rank - bit, 3, all);
  if (rank) MPI_Recv(copy, 1, MPI_DOUBLE, rank - bit, 4, all, IGNORE);
  for (bit /= 2; bit; bit /= 2) MPI_Send(&value, 1, MPI_DOUBLE, rank + bit, 4, all);
  work(100000);
}

static void ring(void) {
  for (int step = 1; step < ranks; step++) {
    MPI_Sendrecv_replace(copy, 1, MPI_DOUBLE, (rank + 1) % ranks, 3, (rank + ranks - 1) % ranks, 3, all, IGNORE);
    work(1000);
  }
}

static void served(void) {
  MPI_Status status;
  for (int other = 1; rank == 0 && other < ranks; other++) {
    MPI_Recv(copy, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 3, all, &status);
    MPI_Send(&value, 1, MPI_DOUBLE, status.MPI_SOURCE, 4, all);
  }
  if (rank) MPI_Sendrecv(&value, 1, MPI_DOUBLE, 0, 3, copy, 1, MPI_DOUBLE, 0, 4, all, IGNORE);
  work(100000);
}

static void collectives(void) {
  int wraps = 0;
  MPI_Comm line;
  MPI_Request request;
  MPI_Cart_create(all, 1, &ranks, &wraps, 0, &line);
  work(10000);
  MPI_Exscan(&value, copy, 1, MPI_DOUBLE, MPI_SUM, all);
  MPI_Neighbor_allgather(&value, 1, MPI_DOUBLE, copy, 1, MPI_DOUBLE, line);
  MPI_Iallreduce(&value, copy, 1, MPI_DOUBLE, MPI_SUM, line, &request);
  MPI_Wait(&request, IGNORE);
  MPI_Irecv(copy, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 9, all, &request);
  MPI_Cancel(&request);
  MPI_Wait(&request, IGNORE);
  MPI_Comm_free(&line);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  all = MPI_COMM_WORLD;
  MPI_Comm_rank(all, &rank);
  MPI_Comm_size(all, &ranks);
  left = rank ? rank - 1 : MPI_PROC_NULL;
  right = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
#define MAY_RUN(name) if (strcmp(argv[1], #name) == 0) name()
  MAY_RUN(immediate); MAY_RUN(persistent); MAY_RUN(wildcard); MAY_RUN(polled); MAY_RUN(matched);
  MAY_RUN(reversed); MAY_RUN(rendezvous); MAY_RUN(barriers); MAY_RUN(wavefront); MAY_RUN(phases);
  MAY_RUN(halo); MAY_RUN(red_black); MAY_RUN(tree); MAY_RUN(ring); MAY_RUN(served); MAY_RUN(collectives);
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, all);
  MPI_Finalize();
  return 0;
}
