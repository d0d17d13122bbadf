// Loops that look like something they are not.
#include <math.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

static volatile long work;
static int rank, p, limit;
static void lower(void) { limit /= 2; }
static int next_id(void) { static int id; return ++id; }
static void step(int *i) { *i *= 2; }
static int larger(int a, int b) { return a > b ? a : b; }

// expect counter_changed_by_callee: log2(n)
void counter_changed_by_callee(int n) { for (int i = 1; i < n; i++) step(&i); }
// expect bound_changed_by_callee: log2(n)
void bound_changed_by_callee(int n) { for (limit = n; limit > 1; lower()) work++; }
// expect bound_runs_away: n
void bound_runs_away(int n) { for (int i = 0; i < n; i += 2) n++; }
// expect inner_uses_outer_counter: unknown
void inner_uses_outer_counter(int n) { int i; for (i = 0; i < n; i++) for (; i < n; i++) work++; }
// expect always_breaks: n
void always_breaks(int n) { for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) { work++; if (j == 2) break; } }
// expect returns_at_once: n
void returns_at_once(int n) { for (int i = 0; i < n; i++) { for (int j = 0; j < n; j++) work++; return; } }
// expect breaks_at_root: n**(1/2)
void breaks_at_root(int n) { for (int i = 0; i < n; i++) if (i * i > n) break; }
// expect leaves_both: n
void leaves_both(int n) { for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) if (j > n / 2) goto out; out: work++; }
// expect narrow: 1
void narrow(int n) { for (int i = 0; i < (unsigned char)n; i++) work++; }
// expect cancels: 1
void cancels(int n) { for (int i = 0; i < (n + 3) * 2 - n - n; i++) work++; }
// expect remainder_of_ranks: p upper
void remainder_of_ranks(int n) { for (int i = 0; i < n - n / p * p; i++) work++; }
// expect squaring: unknown
void squaring(int n) { for (long i = 2; i < n; i *= i) work++; }
// expect fibonacci_steps: unknown
void fibonacci_steps(int n) { for (int a = 1, b = 1; a < n;) { int c = a + b; a = b; b = c; } }
// expect powers_of_two_only: n**2 upper
void powers_of_two_only(int n) { for (int i = 1; i < n; i++) if (!(i & (i - 1))) for (int j = 0; j < i; j++) work++; }
// expect once_by_flag: n
void once_by_flag(int n) { int first = 1; for (int i = 0; i < n; i++) if (first) { first = 0; for (int j = 0; j < n; j++) work++; } }
// expect last_trip_only: n
void last_trip_only(int n) { for (int i = 0; i < n; i++) if (i == n - 1) for (int j = 0; j < n; j++) work++; }
// expect every_root: n**(3/2)
void every_root(int n) { int m = sqrt(n); for (int i = 0; i < n; i++) if (i % m == 0) for (int j = 0; j < n; j++) work++; }
// expect never_both: n
void never_both(int n) { for (int i = 0; i < n; i++) if (i > n / 2 && i < n / 3) for (int j = 0; j < n; j++) work++; }
// expect even_never_odd: n
void even_never_odd(int n) { for (int i = 0; i < n; i += 2) if (i % 2 == 1) for (int j = 0; j < n; j++) work++; }
// expect two_remainders: n**2 upper
void two_remainders(int n) { for (int i = 0; i < n; i++) if (i % 2 == 0 && i % 4 == 1) for (int j = 0; j < n; j++) work++; }
// expect ids: n**2
void ids(int n) { for (int i = 0; i < n; i++) { int id = next_id(); for (int j = 0; j < id; j++) work++; } }
// expect by_larger: n
void by_larger(int n) { for (int i = 0; i < larger(n, p); i++) work++; }
// expect small_sizes_differ: n
void small_sizes_differ(int n) { for (int i = 0; i < (n < 10 ? n * n : n); i++) work++; }
// expect by_length: unknown
void by_length(const char *text) { for (size_t i = 0; i < strlen(text); i++) work++; }
// expect punned: unknown
void punned(int n) { union { int whole; char bytes[4]; } u = {n}; u.bytes[1] = u.bytes[2] = 0; for (int i = 0; i < u.whole; i++) work++; }
// expect bytes_wiped: unknown
void bytes_wiped(int n) { int sizes[8] = {n}; char *raw = (char *)sizes; for (int i = 0; i < 32; i++) raw[i] = 0; for (int i = 0; i < sizes[0]; i++) work++; }
// expect low_half: 1
void low_half(int n) { long packed = (long)n << 32 | 5; for (int i = 0; i < (int)packed; i++) work++; }
// expect negative_step: n
void negative_step(int n) { for (int i = -n; i < 0; i -= -2) work++; }
// expect negative_bound: 1
void negative_bound(int n) { for (int i = 0; i < -n / 2; i++) work++; }
// expect absolute: n**2
void absolute(int n) { for (int i = 0; i < n; i++) for (int j = 0; j < abs(n / 2 - i); j++) work++; }
// expect subsets: 2**p
void subsets(void) { for (long mask = 0; mask < 1L << p; mask++) work++; }
// expect tower: 2**p
void tower(int discs) { if (discs > 0) tower(discs - 1), tower(discs - 1); }
// expect naive_fibonacci: 2**p upper
int naive_fibonacci(int k) { return k < 2 ? k : naive_fibonacci(k - 1) + naive_fibonacci(k - 2); }
// expect shrinks_with_rank: n
void shrinks_with_rank(int n) { for (int i = 0; i < n / (rank + 1); i++) work++; }
// expect halves_with_rank: n
void halves_with_rank(int n) { for (int i = 0; i < n >> rank; i++) work++; }
// expect largest_share: n/p
void largest_share(int n) { int own = n / p, most; MPI_Allreduce(&own, &most, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD); for (int i = 0; i < most; i++) work++; }

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &p);
  int n = 100;
  if (argc > 1) n = (int)strtol(argv[1], NULL, 10);
  counter_changed_by_callee(n), bound_changed_by_callee(n), bound_runs_away(n), inner_uses_outer_counter(n);
  always_breaks(n), returns_at_once(n), breaks_at_root(n), leaves_both(n), narrow(n), cancels(n);
  remainder_of_ranks(n), squaring(n), fibonacci_steps(n), powers_of_two_only(n), once_by_flag(n), last_trip_only(n);
  every_root(n), never_both(n), even_never_odd(n), two_remainders(n), ids(n), by_larger(n), small_sizes_differ(n);
  by_length(argv[0]), punned(n), bytes_wiped(n), low_half(n), negative_step(n), negative_bound(n), absolute(n);
  subsets(), tower(p), naive_fibonacci(p), shrinks_with_rank(n), halves_with_rank(n), largest_share(n);
  return MPI_Finalize();
}
