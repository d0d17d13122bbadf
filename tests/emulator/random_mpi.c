/* Makes the MPI calls that a seed draws, on ever new communicators, and prints a checksum for each step and rank. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROOM = 1 << 16, MOST_RANKS = 32, STEPS = 60 };
static uint64_t state, sum;
static MPI_Comm comm;
static MPI_Datatype strided;
static MPI_Op compose;
static int world, rank, size, out[ROOM], in[ROOM], counts[2][MOST_RANKS], offsets[2][MOST_RANKS];

static uint64_t mixed(uint64_t value) {
  value = (value ^ value >> 31) * 0x9E3779B97F4A7C15u;
  return value ^ value >> 29;
}

/* The same on every rank, as long as all draw equally often. */
static int draw(int below) { return (int)(mixed(state += 0x632BE59BD9B4E019u) % (uint64_t)below); }
static int between(int from, int to) { return (int)(mixed(state + (uint64_t)(from * 100 + to)) % 4); }
static void note(int value) { sum = mixed(sum + (uint64_t)value + 1); }

/* Of maps x -> a*x + b, which do not commute. */
static void composed(void *first, void *second, int *length, MPI_Datatype *type) {
  unsigned *f = first, *g = second;
  for (int i = 0; i < *length; i++, f += 2, g += 2) g[1] += g[0] * f[1], g[0] *= f[0];
}

static void poll_for(int count, MPI_Request *requests) {
  for (int done = 0; !done;) MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE);
}

static void complete(int count, MPI_Request *requests) {
  int way = draw(3), index;
  if (way == 0) MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
  for (int i = 0; way == 1 && i < count; i++) MPI_Waitany(count, requests, &index, MPI_STATUS_IGNORE);
  if (way == 2) poll_for(count, requests);
}

static void shift(void) {
  int by = draw(9), length = draw(2) ? draw(5) : 3000, way = draw(6), got;
  int to = (rank + by) % size, from = (rank + 9 * size - by) % size;
  MPI_Datatype type = draw(2) ? MPI_INT : strided;
  MPI_Request requests[2];
  MPI_Status status;
  MPI_Message message;
  if (way == 0) MPI_Sendrecv(out, length, MPI_INT, to, 1, in, length + 1, type, from, MPI_ANY_TAG, comm, &status);
  if (way == 1) MPI_Sendrecv_replace(memcpy(in, out, sizeof in), length, type, to, 1, from, 1, comm, &status);
  if (way == 2) {
    MPI_Issend(out, length, type, to, 2, comm, requests);
    MPI_Mprobe(MPI_ANY_SOURCE, 2, comm, &message, &status);
    MPI_Mrecv(in, length, type, &message, &status);
    complete(1, requests);
  }
  if (way == 3) {
    MPI_Bsend(out, length, type, to, 3, comm);
    MPI_Probe(from, 3, comm, &status);
    MPI_Recv(in, ROOM, MPI_INT, status.MPI_SOURCE, 3, comm, &status);
  }
  if (way < 4) MPI_Get_count(&status, MPI_INT, &got), note(got), note(status.MPI_SOURCE), note(status.MPI_TAG);
  if (way == 4) {
    MPI_Type_dup(type, &type);
    MPI_Irecv(in, length, type, from, 4, comm, requests);
    MPI_Isend(out, length, type, to, 4, comm, requests + 1);
    MPI_Type_free(&type);
    complete(2, requests);
  }
  if (way == 5) {
    MPI_Recv_init(in, length, type, from, 5, comm, requests);
    MPI_Send_init(out, length, type, to, 5, comm, requests + 1);
    for (int round = 0; round < 3; round++) MPI_Startall(2, requests), complete(2, requests), note(in[0]), out[0]++;
    MPI_Request_free(requests), MPI_Request_free(requests + 1);
  }
}

static void to_root_in_any_order(void) {
  int root = draw(size), value;
  MPI_Status status;
  if (rank != root) MPI_Send(out, 1, MPI_INT, root, 6, comm);
  for (int left = size - 1; rank == root && left; left--) {
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 6, comm, &status);
    in[status.MPI_SOURCE] = value;
  }
}

#define EITHER(blocking, immediate, ...) \
  (draw(2) ? (void)blocking(__VA_ARGS__, comm) : (immediate(__VA_ARGS__, comm, &request), complete(1, &request)))

static void lay_out(int side, int peer, int count) {
  counts[side][peer] = count;
  offsets[side][peer] = 8 * (size - 1 - peer);
}

static void move_data(void) {
  int root = draw(size), length = draw(2) ? draw(4) : 1200, way = draw(9), is_in_place = draw(3) == 0;
  MPI_Request request;
  if (is_in_place) memcpy(in, out, sizeof in);
  void *own = is_in_place ? MPI_IN_PLACE : out, *roots = rank == root ? own : out;
  for (int peer = 0; peer < size; peer++)
    lay_out(0, peer, between(way == 8 ? rank : 0, peer)), lay_out(1, peer, way == 8 ? between(peer, rank) : counts[0][peer]);
  if (way == 0) EITHER(MPI_Bcast, MPI_Ibcast, rank == root ? out : in, length, strided, root);
  if (way == 1) EITHER(MPI_Gather, MPI_Igather, roots, length, MPI_INT, in, length, MPI_INT, root);
  if (way == 2) EITHER(MPI_Gatherv, MPI_Igatherv, roots, counts[0][rank], MPI_INT, in, counts[1], offsets[1], MPI_INT, root);
  if (way == 3) EITHER(MPI_Scatter, MPI_Iscatter, out, length, MPI_INT, in, length, MPI_INT, root);
  if (way == 4) EITHER(MPI_Scatterv, MPI_Iscatterv, out, counts[0], offsets[0], strided, in, 2 * counts[0][rank], MPI_INT, root);
  if (way == 5) EITHER(MPI_Allgather, MPI_Iallgather, own, 2 * length, MPI_INT, in, length, strided);
  if (way == 6) EITHER(MPI_Allgatherv, MPI_Iallgatherv, own, counts[0][rank], MPI_INT, in, counts[1], offsets[1], MPI_INT);
  if (way == 7) EITHER(MPI_Alltoall, MPI_Ialltoall, own, length, MPI_INT, in, length, MPI_INT);
  if (way == 8) EITHER(MPI_Alltoallv, MPI_Ialltoallv, out, counts[0], offsets[0], MPI_INT, in, counts[1], offsets[1], MPI_INT);
}

static void reduce(void) {
  int root = draw(size), length = 1 + draw(5), way = draw(6), kind = draw(4);
  MPI_Op op = (MPI_Op[]){MPI_BXOR, MPI_MAX, MPI_MINLOC, compose}[kind];
  MPI_Datatype type = kind < 2 ? MPI_INT : MPI_2INT;
  MPI_Request request;
  for (int peer = 0; peer < size; peer++) counts[0][peer] = 1 + between(0, peer);
  if (way == 0) EITHER(MPI_Reduce, MPI_Ireduce, out, in, length, type, op, root);
  if (way == 1) EITHER(MPI_Allreduce, MPI_Iallreduce, MPI_IN_PLACE, memcpy(in, out, sizeof in), length, type, op);
  if (way == 2) EITHER(MPI_Scan, MPI_Iscan, out, in, length, type, op);
  if (way == 3) EITHER(MPI_Exscan, MPI_Iexscan, out, in, length, type, op);
  if (way == 4) EITHER(MPI_Reduce_scatter, MPI_Ireduce_scatter, out, in, counts[0], type, op);
  if (way == 5) EITHER(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, out, in, length, type, op);
  if ((way == 0 && rank != root) || (way == 3 && rank == 0)) memset(in, 0, sizeof in); /* MPI leaves it undefined */
}

static void on_a_grid(void) {
  int extents[2] = {0, 0}, periods[2] = {draw(2), draw(2)}, remains[2] = {draw(2), 1};
  MPI_Comm grid, row;
  MPI_Dims_create(size, 2, extents);
  /* Real MPIs disagree on the order of two neighbours that are one rank. */
  for (int i = 0; i < 2; i++) periods[i] &= extents[i] > 2;
  MPI_Cart_create(comm, 2, extents, periods, 0, &grid);
  MPI_Cart_shift(grid, draw(2), 1, &in[100], &in[101]);
  MPI_Neighbor_alltoall(out, 2, MPI_INT, in, 2, MPI_INT, grid);
  MPI_Cart_sub(grid, remains, &row);
  MPI_Allgather(&world, 1, MPI_INT, in + 200, 1, MPI_INT, row);
  MPI_Comm_free(&row), MPI_Comm_free(&grid);
}

static void between_halves(void) {
  int is_high = rank % 2, is_first = draw(2);
  MPI_Comm half, both, merged;
  if (size < 2) return;
  MPI_Comm_split(comm, is_high, rank, &half);
  MPI_Intercomm_create(half, 0, comm, !is_high, 7, &both);
  MPI_Allreduce(out, in, 3, MPI_INT, MPI_BXOR, both);
  MPI_Bcast(is_high ? in + 10 : out, 2, MPI_INT, is_high ? 0 : rank ? MPI_PROC_NULL : MPI_ROOT, both);
  MPI_Alltoall(out, 1, MPI_INT, in + 20, 1, MPI_INT, both);
  MPI_Intercomm_merge(both, is_high ^ is_first, &merged);
  MPI_Comm_rank(merged, &in[99]);
  MPI_Comm_free(&merged), MPI_Comm_free(&both), MPI_Comm_free(&half);
}

static void through_a_window(void) {
  int *memory, to = (rank + draw(5)) % size, root = draw(size), one = 1, before;
  MPI_Win window;
  /* Open MPI 4 gives one file name to the windows that two halves of a split make at once, so they take turns. */
  int leader = world, ranks;
  MPI_Bcast(&leader, 1, MPI_INT, 0, comm);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int turn = 0; turn < ranks; turn++) {
    if (turn == leader) MPI_Win_allocate(64 * sizeof(int), sizeof(int), MPI_INFO_NULL, comm, &memory, &window);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  memcpy(memory, out, 64 * sizeof(int));
  MPI_Win_fence(0, window);
  MPI_Put(out + 64, 4, MPI_INT, to, 0, 2, strided, window);
  MPI_Get(in + 100, 2, strided, to, 20, 4, MPI_INT, window);
  MPI_Accumulate(out, 3, MPI_INT, root, 30, 3, MPI_INT, MPI_BXOR, window);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, root, 0, window);
  MPI_Fetch_and_op(&one, &before, MPI_INT, root, 40, MPI_SUM, window);
  MPI_Win_unlock(root, window);
  MPI_Barrier(comm);
  memcpy(in, memory, 64 * sizeof(int));
  MPI_Win_free(&window);
}

static void through_a_file(void) {
  int first = world;
  char name[32];
  MPI_File file;
  MPI_Bcast(&first, 1, MPI_INT, 0, comm);
  snprintf(name, sizeof name, "file-%d-%d", first, draw(1 << 30));
  MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
  MPI_File_write_ordered(file, out, 1 + rank, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_sync(file), MPI_Barrier(comm), MPI_File_sync(file);
  MPI_File_read_at_all(file, 0, in, size * (size + 1) / 2, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
}

static void choose_communicator(void) {
  int colours = 1 + draw(2), reverses = draw(2), way = draw(3), ranks;
  MPI_Group everyone, own;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Comm_group(MPI_COMM_WORLD, &everyone);
  MPI_Group_range_incl(everyone, 1, (int[][3]){{world % colours, ranks - 1, colours}}, &own);
  if (way == 0) MPI_Comm_split(MPI_COMM_WORLD, world % colours, reverses ? -world : 0, &comm);
  if (way == 1) MPI_Comm_create_group(MPI_COMM_WORLD, own, 0, &comm);
  if (way == 2) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Group_free(&own), MPI_Group_free(&everyone);
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
}

int main(int argc, char **argv) {
  static char room_for_sends[1 << 20];
  void (*const kinds[])(void) = {shift, shift, shift, move_data, move_data, move_data, reduce, reduce,
                                 to_root_in_any_order, on_a_grid, between_halves, through_a_window, through_a_file};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &world);
  MPI_Buffer_attach(room_for_sends, sizeof room_for_sends);
  MPI_Type_vector(2, 1, 2, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  MPI_Op_create(composed, 0, &compose);
  for (int step = 0; step < STEPS; step++) {
    state = mixed((uint64_t)(atoi(argv[1]) * 1000 + step));
    int kind = draw(sizeof kinds / sizeof *kinds);
    choose_communicator();
    for (int i = 0; i < ROOM; i++) out[i] = (int)(mixed((uint64_t)(i * 64 + world) + state) % 1000), in[i] = -1;
    sum = 0;
    kinds[kind]();
    for (int i = 0; i < ROOM; i++) sum = sum * 31 + (uint64_t)in[i];
    printf("step %d of kind %d on rank %d: %016llx\n", step, kind, world, (unsigned long long)sum);
    fflush(stdout);
    MPI_Comm_free(&comm);
  }
  return MPI_Finalize();
}
