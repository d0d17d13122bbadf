// Types, library calls and MPI calls that tempt an analysis into a proof that is wrong.
#include <limits.h>
#include <math.h>
#include <mpi.h>
#include <omp.h>
#include <stdint.h>
#include <stdlib.h>

static volatile long work;
static int rank, p;
#define REPEAT(count) for (long trip = 0; trip < (count); trip++) work++

// expect byte_above_127: n
void byte_above_127(int n) { unsigned char passes = 130; for (int k = 0; k < passes; k++) REPEAT(n); }
// expect negative_byte: n**2 upper
void negative_byte(int n) { for (int i = 0; i < n; i++) { signed char step = rand() % 3 - 1; if (step < 0) REPEAT(n); } }
// expect remainder_of_minus_one: n upper
void remainder_of_minus_one(int n) { if ((rank - 1) % p < 0) REPEAT(n); }
// expect wrapped_rank: n + p upper
void wrapped_rank(int n) { unsigned before = rank - 1; REPEAT(before < (unsigned)n ? before : (unsigned)n); }
// expect no_limit: n
void no_limit(size_t count, size_t limit) { REPEAT((long)(count < limit ? count : limit)); }
// expect past_an_int: n
void past_an_int(int n) { if ((long)n * n * n > INT_MAX) REPEAT(n); }
// expect unset_marks: n**2 upper
void unset_marks(int n) {
  int *marks = malloc(n * sizeof *marks);
  for (int i = 0; i < n; i++) marks[i] = rand() % 2 ? i : INT_MAX;
  for (int i = 0; i < n; i++) if (marks[i] == INT_MAX) REPEAT(n);
}
// expect not_a_number: n**2 upper
void not_a_number(const double *values, int n) { for (int i = 0; i < n; i++) { double x = values[i]; if (x != x) REPEAT(n); } }
// expect halvings_to_a_width: n*log2(n)
void halvings_to_a_width(int n) { int rounds = ceil(log(1.0 / n) / log(0.5)); for (int r = 0; r < rounds; r++) REPEAT(n); }
// expect exponent_by_address: unknown
void exponent_by_address(int n) { int bits = 0; frexp(n, &bits); REPEAT(bits); }
// expect own_block: n**2 upper
void own_block(int n) { int height = (n + p - 1) / p; for (int i = 0; i < n; i++) if (i / height == rank) REPEAT(n); }
// expect omp_named: n
void omp_named(int n) { REPEAT(n); }
// expect set_by_another_thread: unknown
void set_by_another_thread(int n) {
  int count = 0;
#pragma omp parallel num_threads(2)
  {
    int thread = omp_get_thread_num();
    if (thread == 0) count = n;
#pragma omp barrier
    if (thread == 1) REPEAT(count);
  }
}
// expect told_each_step: unknown
void told_each_step(int n) {
  int load = 0;
  for (int step = 0; step < n; step++) {
    MPI_Bcast(&load, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (rank == 0) load++; else REPEAT(load);
  }
}
// expect left_out_of_a_split: n upper
void left_out_of_a_split(int n) {
  MPI_Comm rest;
  MPI_Comm_split(MPI_COMM_WORLD, rank ? 0 : MPI_UNDEFINED, 0, &rest);
  if (rest == MPI_COMM_NULL) REPEAT(n);
}
// expect a_group_of_one: n upper
void a_group_of_one(int n) {
  MPI_Comm group;
  int members;
  MPI_Comm_split(MPI_COMM_WORLD, rank / (p - 1), 0, &group);
  MPI_Comm_size(group, &members);
  REPEAT(n / members);
}
// expect small_grid: n upper
void small_grid(int n) {
  int edges[1] = {2}, wraps[1] = {0}, members;
  MPI_Comm line;
  MPI_Cart_create(MPI_COMM_WORLD, 1, edges, wraps, 0, &line);
  if (line == MPI_COMM_NULL) return;
  MPI_Comm_size(line, &members);
  REPEAT(n / members);
}
// expect each_is_root_once/MPI_Gather: n*p + p*log2(p) calls p bytes n*p
void each_is_root_once(double *own, double *all, int n) {
  for (int root = 0; root < p; root++) MPI_Gather(own, n, MPI_DOUBLE, all, n, MPI_DOUBLE, root, MPI_COMM_WORLD);
}
// expect clipped_block: n**2/p + p**(1/2) upper
void clipped_block(int n) {
  int across = sqrt(p + 1.0);
  while (p % across) across--;
  int down = p / across, x = rank % across, y = rank / across;
  int left = x * (n / across) + (x < n % across ? x : n % across), right = left + n / across + (x < n % across);
  int top = y * (n / down) + (y < n % down ? y : n % down), bottom = top + n / down + (y < n % down);
  for (int j = top > 1 ? top : 1; j < (bottom < n - 1 ? bottom : n - 1); j++)
    for (int i = left > 1 ? left : 1; i < (right < n - 1 ? right : n - 1); i++) work++;
}
// expect chosen_block: n**2/p upper
void chosen_block(const int *first, const int *last) { for (int j = first[1]; j <= last[1]; j++) REPEAT(last[0] - first[0] + 1); }
static void choose_block(int n, int *first, int *last) {
  int across = p, down = 1, block = 0;
  for (int tried = 1; tried <= p; tried++) if (p % tried == 0 && rand() % 2) across = tried, down = p / tried;
  for (int y = 0; y < down; y++)
    for (int x = 0; x < across; x++)
      if (block++ == rank) first[0] = x * (n / across), last[0] = first[0] + n / across, first[1] = y * (n / down), last[1] = first[1] + n / down;
}
// expect chosen_apart: n
void chosen_apart(int n) {
  int one = 0, other = 0;
  for (int i = 0; i < n; i++) { if (rand() % 9 == 0) one = i; if (rand() % 9999 == 0) other = i; }
  REPEAT(one - other);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &p);
  int n = atoi(argv[1]);
  double *own = malloc(n * sizeof *own), *all = malloc((size_t)n * p * sizeof *all);
  for (int i = 0; i < n; i++) own[i] = rand() % 2 ? NAN : i;
  byte_above_127(n), negative_byte(n), remainder_of_minus_one(n), wrapped_rank(n), no_limit(n, SIZE_MAX);
  past_an_int(n), unset_marks(n), not_a_number(own, n), halvings_to_a_width(n), exponent_by_address(n);
  own_block(n), omp_named(n), set_by_another_thread(n), told_each_step(n), left_out_of_a_split(n);
  a_group_of_one(n), small_grid(n), each_is_root_once(own, all, n), clipped_block(n);
  int first[2], last[2];
  choose_block(n, first, last), chosen_block(first, last), chosen_apart(n);
  return MPI_Finalize();
}
