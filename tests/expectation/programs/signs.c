// Values that are negative, or no number, or smaller than they look.
// Where a proof is weaker than the truth, a comment gives the truth.
#include <math.h>
#include <mpi.h>
#include <stdlib.h>

static volatile long sink;
static int rank, p;

#define WORK(trips) for (long step = 0; step < (trips); step++) sink++

static int is_nan(double x) { return x != x; }
static int is_ordered(float x) { return x < 1 || x >= 1; }
static double sample(void) { return rand() % 2 ? NAN : 1.0; }
static double checked(int i) {
  double value = 1;
  if (i % 2) value = NAN;
  return value;
}

// expect nan_in_a_helper: n**2 upper
void nan_in_a_helper(int n) {
  for (int i = 0; i < n; i++)
    if (is_nan(sample())) WORK(n);
}

// expect nan_on_neither_side: n**2 upper
void nan_on_neither_side(int n) {
  for (int i = 0; i < n; i++)
    if (!is_ordered(sample())) WORK(n);
}

// expect nan_from_a_branch: n**2 upper
void nan_from_a_branch(int n) {
  for (int i = 0; i < n; i++)
    if (!(checked(i) > 0)) WORK(n);
}

// expect nan_carried: n**2 upper
void nan_carried(int n) {
  double last = 0;
  for (int i = 0; i < n; last = sample(), i++)
    if (is_nan(last)) WORK(n);
}

// expect nan_from_a_root: n**2 upper
void nan_from_a_root(int n) {
  for (int i = 0; i < n; i++)
    if (is_nan(sqrt(rank - 1.0))) WORK(n);
}

// expect falling_counter: n**2 upper
void falling_counter(int n) {
  for (int i = 0, k = 5; i < n; i++, k--)
    if (k % 3 < 0) WORK(n);
}

// expect from_a_negative_quotient: n**2 upper
void from_a_negative_quotient(int n) {
  for (int i = -n / 3; i < n; i++)
    if (i % 3 < 0) WORK(n);
}

// expect quotient_of_negatives: n upper
void quotient_of_negatives(int n) {
  for (int i = -9; i < 0; i++)
    if (i / 4 == 0) WORK(n);
}

// expect quotient_in_long_strides: n
void quotient_in_long_strides(int n) {
  for (int i = 2; i < 99; i += 7)
    if (i / 4 == 0) WORK(n);
}

// expect quotient_in_strides_of_p: n**2
void quotient_in_strides_of_p(int n) {
  for (int i = rank; i < n; i += p)
    if (i / 4 == 0) WORK((long)n * n);
}

// expect negated_remainder: n**2
void negated_remainder(int n) {
  if (-(rank % 4) % 3 < 0) WORK((long)n * n);
}

// expect remainder_by_hand: n**2 upper
void remainder_by_hand(int n) {
  for (int i = 0; i < n; i++) {
    int x = rand() % 9 - rand();
    if (x - x / 3 * 3 < 0) WORK(n);
  }
}

// expect real_remainder: n**2
void real_remainder(int n) {
  if (fmod(rank - 0.5, 2.0) < 0) WORK((long)n * n);
}

// expect negative_divisor: n**2 upper
void negative_divisor(int n) {
  if ((rank + 1) % (-p - 1) > 0) WORK((long)n * n);
}

// expect negative_input: n**2 upper
void negative_input(int n, int shift) {
  if ((rank + shift) % p < 0) WORK((long)n * n);
}

// expect rounded_towards_zero: n**2
void rounded_towards_zero(int n) {
  if ((int)(rank - 0.5) == 0 && rank == 0) WORK((long)n * n);
}

// expect descend: n**2 upper
void descend(int n, int level) {
  if (level % 2 < 0) WORK(n);
  if (level > -n) descend(n, level - 1);
}

// expect counting_down: n**2
void counting_down(int n) {
  for (int i = n; i > 0; i--)
    if (i % 4 == 1) WORK(n);
}

// expect counting_down_to_zero: n**2
void counting_down_to_zero(int n) {
  for (int i = n - 1; i >= 0; i--)
    if (i % 4 == 1) WORK(n);
}

// expect unsigned_chunks: n upper
void unsigned_chunks(size_t n) {
  for (size_t left = n, chunk; left > 0; left -= chunk) chunk = left < 64 ? left : 64;
}

static int size_of_part(int colour) {
  MPI_Comm part;
  int size;
  MPI_Comm_split(MPI_COMM_WORLD, colour, rank, &part);
  MPI_Comm_size(part, &size);
  return size;
}

// Truly n, since most ranks are alone.
// expect columns_of_n: n + p upper
void columns_of_n(int n) {
  int size = size_of_part(rank % n);
  WORK(n * size);
}

// expect rows_of_n: p upper
void rows_of_n(int n) {
  int size = size_of_part(rank / n);
  WORK(size);
}

// expect four_columns: p
void four_columns(void) {
  int size = size_of_part(rank % 4);
  WORK(size);
}

// Truly n, where 4 does not divide p.
// expect uneven_columns: n upper
void uneven_columns(int n) {
  if (4 * size_of_part(rank % 4) != p) WORK(n);
}

// Truly n, where 4 does not divide p.
// expect short_last_row: n upper
void short_last_row(int n) {
  if (size_of_part(rank / 4) < 4) WORK(n);
}

// expect cyclic_triangle: n**2/p
void cyclic_triangle(int n) {
  for (int i = rank; i < n; i += p) WORK(i);
}

// expect cyclic_upper_triangle: n**2/p
void cyclic_upper_triangle(int n) {
  for (int i = rank + 1; i <= n; i += p) WORK(n - i);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &p);
  int n = atoi(argv[1]);
  nan_in_a_helper(n), nan_on_neither_side(n), nan_from_a_branch(n), nan_carried(n), nan_from_a_root(n);
  falling_counter(n), from_a_negative_quotient(n), quotient_of_negatives(n), quotient_in_long_strides(n);
  quotient_in_strides_of_p(n);
  negated_remainder(n), remainder_by_hand(n), real_remainder(n), negative_divisor(n);
  negative_input(n, atoi(argv[2])), rounded_towards_zero(n), descend(n, 3);
  counting_down(n), counting_down_to_zero(n), unsigned_chunks(n);
  columns_of_n(n), rows_of_n(n), four_columns(), uneven_columns(n), short_last_row(n);
  cyclic_triangle(n), cyclic_upper_triangle(n);
  return MPI_Finalize();
}
