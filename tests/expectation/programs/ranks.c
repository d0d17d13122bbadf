// Work divided among ranks, and the cost of MPI calls.
#include <math.h>
#include <mpi.h>
#include <stdlib.h>

static volatile long work;
static int rank, p;
static double *out, *in;
#define WORLD MPI_COMM_WORLD
#define MIN(a, b) ((a) < (b) ? (a) : (b))

// expect scaled_ends: n/p
void scaled_ends(int n) { for (long i = (long)rank * n / p; i < (long)(rank + 1) * n / p; i++) work++; }
// expect spread_remainder: n/p
void spread_remainder(int n) { for (int i = 0; i < n / p + (rank < n % p); i++) work++; }
// expect offsets_with_remainder: n/p
void offsets_with_remainder(int n) {
  int q = n / p, r = n % p;
  for (int i = rank * q + MIN(rank, r); i < (rank + 1) * q + MIN(rank + 1, r); i++) work++;
}
// expect last_takes_rest: n/p
void last_takes_rest(int n) {
  int first = rank * (n / p), last = rank == p - 1 ? n : first + n / p;
  for (int i = first; i < last; i++) work++;
}
// expect clipped_chunks: n/p
void clipped_chunks(int n) {
  int chunk = (n + p - 1) / p;
  for (int i = rank * chunk; i < MIN(n, (rank + 1) * chunk); i++) work++;
}
// expect block_cyclic: n/p
void block_cyclic(int n) { for (int b = 4 * rank; b < n; b += 4 * p) for (int i = b; i < MIN(b + 4, n); i++) work++; }
// expect owner_computes: n**2/p
void owner_computes(int n) { for (int i = 0; i < n; i++) if (i % p == rank) for (int j = 0; j < n; j++) work++; }
// expect owner_scans: n
void owner_scans(int n) { for (int i = 0; i < n; i++) if (i % p == rank) work++; }
// expect block_triangle: n**2/p
void block_triangle(int n) { for (int i = rank * (n / p); i < (rank + 1) * (n / p); i++) for (int j = 0; j < i; j++) work++; }
// expect local_pairs: n**2/p**2
void local_pairs(int n) { for (int i = 0; i < n / p; i++) for (int j = 0; j < i; j++) work++; }
// expect padded_rows: n**2/p
void padded_rows(int n) { for (int i = 0; i < n / p + 2; i++) for (int j = 0; j < n + 2; j++) work++; }
// expect shared_and_serial: n**2/p + n
void shared_and_serial(int n) { for (int i = 0; i < n * n / p; i++) work++; for (int i = 0; i < n; i++) work++; }
// expect lower_ranks: p
void lower_ranks(void) { for (int r = 0; r < rank; r++) work++; }
// expect grows_with_rank: n*p
void grows_with_rank(int n) { for (int i = 0; i < n * (rank + 1); i++) work++; }
// expect last_rank_only: n
void last_rank_only(int n) { if (rank == p - 1) for (int i = 0; i < n; i++) work++; }
// expect odd_ranks: n
void odd_ranks(int n) { if (rank % 2) for (int i = 0; i < n; i++) work++; }
// expect no_such_rank: 1
void no_such_rank(int n) { if (rank == p) for (int i = 0; i < n; i++) work++; }
// expect own_turn: n + p
void own_turn(int n) { for (int r = 0; r < p; r++) if (r == rank) for (int i = 0; i < n; i++) work++; }
// expect ring: n
void ring(int n) { for (int r = 0; r < p; r++) for (int i = 0; i < n / p; i++) work++; }
// expect workers_share: n/p
void workers_share(int n) { if (rank > 0) for (int i = 0; i < n / (p - 1); i++) work++; }
// expect square_grid: n**2/p
void square_grid(int n) {
  int q = (int)(sqrt(p) + 0.5), row = rank / q, column = rank % q;
  for (int i = row * n / q; i < (row + 1) * n / q; i++) for (int j = column * n / q; j < (column + 1) * n / q; j++) work++;
}
// expect grid_with_rest: n/p**(1/2)
void grid_with_rest(int n) {
  int q = (int)sqrt(p), column = rank % q, end = column == q - 1 ? n : (column + 1) * (n / q);
  for (int i = column * (n / q); i < end; i++) work++;
}
// expect searched_edge: n/p**(1/2) + p**(1/2)
void searched_edge(int n) { int q = 1; while (q * q < p) q++; for (int i = 0; i < n / q; i++) work++; }
// expect cube_faces: n**2/p**(2/3)
void cube_faces(int n) { int side = n / (int)round(cbrt(p)); for (int i = 0; i < side * side; i++) work++; }
// expect chosen_grid: n**2/p
void chosen_grid(int n) {
  int dims[2] = {0, 0};
  MPI_Dims_create(p, 2, dims);
  for (int i = 0; i < n / dims[0]; i++) for (int j = 0; j < n / dims[1]; j++) work++;
}
// expect from_table: n/p + p
void from_table(int n) {
  int *counts = malloc(p * sizeof *counts);
  for (int r = 0; r < p; r++) counts[r] = n / p + (r < n % p);
  for (int i = 0; i < counts[rank]; i++) work++;
}
// expect summed_over_ranks: n*p
void summed_over_ranks(int n) { int all; MPI_Allreduce(&n, &all, 1, MPI_INT, MPI_SUM, WORLD); for (int i = 0; i < all; i++) work++; }
// expect told_by_root: n**2
void told_by_root(int n) {
  int sizes[2] = {0, 0};
  if (rank == 0) sizes[0] = n, sizes[1] = 2 * n;
  MPI_Bcast(sizes, 2, MPI_INT, 0, WORLD);
  if (rank == p - 1) for (int i = 0; i < sizes[0] * sizes[1]; i++) work++;
}
// expect overwritten_by_root: 1
void overwritten_by_root(int n) { int m = rank ? n : 3; MPI_Bcast(&m, 1, MPI_INT, 0, WORLD); for (int i = 0; i < m; i++) work++; }
// expect received_bound: unknown
void received_bound(int n) {
  int m = 1;
  MPI_Sendrecv(&n, 1, MPI_INT, (rank + 1) % p, 0, &m, 1, MPI_INT, (rank + p - 1) % p, 0, WORLD, MPI_STATUS_IGNORE);
  for (int i = 0; i < m; i++) work++;
}
// expect polling: unknown
void polling(void) { MPI_Request r; int done = 0; MPI_Ibarrier(WORLD, &r); while (!done) MPI_Test(&r, &done, MPI_STATUS_IGNORE); }
// expect row_members: p**(1/2)
void row_members(void) {
  MPI_Comm row;
  int members;
  MPI_Comm_split(WORLD, rank / (int)sqrt(p), rank, &row);
  MPI_Comm_size(row, &members);
  for (int i = 0; i < members; i++) work++;
}

// expect collectives/MPI_Allreduce: log2(p) calls 1 bytes 1
// expect collectives/MPI_Barrier: n*log2(p) calls n bytes 0
// expect collectives/MPI_Bcast: n + log2(p) calls 1 bytes n
// expect collectives/MPI_Alltoall: p calls 1 bytes p
// expect collectives/MPI_Allgather: n*p calls 1 bytes n*p
// expect collectives/MPI_Gather: n + log2(p) calls 1 bytes n
// expect collectives/MPI_Allgatherv: n + log2(p) calls 1 bytes n
void collectives(int n) {
  MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, WORLD);
  for (int i = 0; i < n; i += 64) MPI_Barrier(WORLD);
  MPI_Bcast(out, n, MPI_DOUBLE, 0, WORLD);
  MPI_Alltoall(out, 1, MPI_DOUBLE, in, 1, MPI_DOUBLE, WORLD);
  MPI_Allgather(out, n, MPI_DOUBLE, in, n, MPI_DOUBLE, WORLD);
  MPI_Gather(out, n / p, MPI_DOUBLE, in, n / p, MPI_DOUBLE, 0, WORLD);
  int *counts = malloc(p * sizeof *counts), *offsets = malloc(p * sizeof *offsets);
  for (int r = 0; r < p; r++) counts[r] = n / p, offsets[r] = r * (n / p);
  MPI_Allgatherv(out, n / p, MPI_DOUBLE, in, counts, offsets, MPI_DOUBLE, WORLD);
}
// expect serial_gather/MPI_Recv: n + p upper calls p bytes n
// expect serial_gather/MPI_Send: n/p calls 1 bytes n/p
void serial_gather(int n) {
  if (rank) MPI_Send(out, n / p, MPI_DOUBLE, 0, 0, WORLD);
  else for (int r = 1; r < p; r++) MPI_Recv(in, n / p, MPI_DOUBLE, r, 0, WORLD, MPI_STATUS_IGNORE);
}
// expect column_exchange/MPI_Sendrecv: n calls 1 bytes n
void column_exchange(int n) {
  MPI_Datatype column;
  MPI_Type_vector(n, 1, 1, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  MPI_Sendrecv(out, 1, column, (rank + 1) % p, 0, in, 1, column, (rank + p - 1) % p, 0, WORLD, MPI_STATUS_IGNORE);
}
// expect hypercube/MPI_Sendrecv: log2(p) calls log2(p) bytes log2(p)
void hypercube(void) {
  for (int bit = 1; bit < p; bit <<= 1)
    MPI_Sendrecv(out, 1, MPI_DOUBLE, rank ^ bit, 0, in, 1, MPI_DOUBLE, rank ^ bit, 0, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &p);
  int n;
  if (rank == 0) n = atoi(argv[1]);
  MPI_Bcast(&n, 1, MPI_INT, 0, WORLD);
  out = calloc(n * p, sizeof *out), in = calloc(n * p, sizeof *in);
  scaled_ends(n), spread_remainder(n), offsets_with_remainder(n), last_takes_rest(n), clipped_chunks(n);
  block_cyclic(n), owner_computes(n), owner_scans(n), block_triangle(n), local_pairs(n), padded_rows(n);
  shared_and_serial(n), lower_ranks(), grows_with_rank(n), last_rank_only(n), odd_ranks(n), no_such_rank(n);
  own_turn(n), ring(n), workers_share(n), square_grid(n), grid_with_rest(n), searched_edge(n), cube_faces(n);
  chosen_grid(n), from_table(n), summed_over_ranks(n), told_by_root(n), overwritten_by_root(n);
  received_bound(n), polling(), row_members(), collectives(n), serial_gather(n), column_exchange(n), hypercube();
  return MPI_Finalize();
}
