// Trip counts. An `expect` line gives a call path's growth; `upper` marks a bound that need not be reached.
#include <math.h>
#include <mpi.h>
#include <stdlib.h>

static volatile long work;
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

// expect down: n
void down(int n) { for (int i = n; i > 0; i -= 3) work++; }
// expect count_down: n
void count_down(int n) { while (n--) work++; }
// expect unsigned_down: n
void unsigned_down(size_t n) { for (size_t i = n; i-- > 0;) work++; }
// expect at_least_once: n
void at_least_once(int n) { int i = 0; do work++; while (++i < n); }
// expect with_goto: n
void with_goto(int n) { int i = 0; again: work++; if (++i < n) goto again; }
// expect test_in_the_middle: n
void test_in_the_middle(int n) { for (int i = 0;; i++) { if (i >= n) break; work++; } }
// expect until_flag: n upper
void until_flag(int n) { int done = 0, i = 0; while (!done) { work++; if (++i >= n) done = 1; } }
// expect toward_each_other: n
void toward_each_other(int n) { for (int i = 0, j = n - 1; i < j; i++, j--) work++; }
// expect real_steps: n
void real_steps(int n) { for (double t = 0; t < 1; t += 1.0 / n) work++; }
// expect tripling: log2(n)
void tripling(int n) { for (long k = 1; k < n; k *= 3) work++; }
// expect bits: log2(n)
void bits(unsigned n) { while (n) { n >>= 1; work++; } }
// expect digits: log2(n)
void digits(int n) { do { n /= 10; work++; } while (n > 0); }
// expect rounding_up: log2(n)
void rounding_up(int n) { while (n > 1) { n = (n + 1) / 2; work++; } }
// expect shifted_bound: log2(n)
void shifted_bound(int n) { for (int level = 0; (1 << level) < n; level++) work++; }
// expect growing_steps: n**(1/2)
void growing_steps(int n) { for (int sum = 0, i = 1; sum < n; sum += i++) work++; }
// expect cube_root: n**(1/3)
void cube_root(int n) { for (long i = 0; i * i * i < n; i++) work++; }
// expect root_stride: n**(1/2)
void root_stride(int n) { for (int i = 0; i < n; i += (int)sqrt(n)) work++; }
// expect stride_grows_with_n: 1
void stride_grows_with_n(int n) { for (int i = 0; i < n; i += n / 4) work++; }
// expect fixed_window: 1
void fixed_window(int n) { for (int i = n - 5; i < n; i++) work++; }
// expect capped: 1
void capped(int n) { for (int i = 0; i < n && i < 20; i++) work++; }
// expect at_least_some: n
void at_least_some(int n) { for (int i = 0; i < MAX(n, 20); i++) work++; }
// expect remainder_only: 1
void remainder_only(int n) { for (int i = 0; i < n % 7; i++) work++; }
// expect never_runs: 1
void never_runs(int n) { for (int i = n; i < n / 2; i++) for (int j = 0; j < n; j++) work++; }
// expect upper_triangle: n**2
void upper_triangle(int n) { for (int i = 0; i < n; i++) for (int j = i + 1; j < n; j++) work++; }
// expect tetrahedron: n**3
void tetrahedron(int n) {
  for (int i = 0; i < n; i++) for (int j = 0; j < i; j++) for (int k = j; k < i; k++) work++;
}
// expect square_inside: n**3
void square_inside(int n) { for (int i = 0; i < n; i++) for (int j = 0; j < i * i; j++) work++; }
// expect band: n
void band(int n) { for (int i = 0; i < n; i++) for (int j = MAX(0, i - 3); j < MIN(n, i + 4); j++) work++; }
// expect tiled: n**2
void tiled(int n) {
  for (int ii = 0; ii < n; ii += 16) for (int jj = 0; jj < n; jj += 16)
    for (int i = ii; i < MIN(ii + 16, n); i++) for (int j = jj; j < jj + 16 && j < n; j++) work++;
}
// expect tiled_cube: n**3
void tiled_cube(int n) {
  for (int ii = 0; ii < n; ii += 8) for (int jj = 0; jj < n; jj += 8) for (int kk = 0; kk < n; kk += 8)
    for (int i = ii; i < MIN(ii + 8, n); i++) for (int j = jj; j < MIN(jj + 8, n); j++)
      for (int k = kk; k < MIN(kk + 8, n); k++) work++;
}
// expect halving_series: n
void halving_series(int n) { for (int m = n; m > 0; m /= 2) for (int i = 0; i < m; i++) work++; }
// expect doubling_series: n**2
void doubling_series(int n) { for (int m = 1; m <= n; m *= 2) for (int i = 0; i < m * m; i++) work++; }
// expect strided_series: n
void strided_series(int n) { for (int s = 1; s < n; s *= 2) for (int i = 0; i < n; i += 2 * s) work++; }
// expect log_inside: n*log2(n)
void log_inside(int n) { for (int i = 1; i < n; i++) for (int k = i; k > 0; k /= 2) work++; }
// expect log_squared: log2(n)**2
void log_squared(int n) { for (int k = 2; k <= n; k *= 2) for (int j = k / 2; j > 0; j /= 2) work++; }
// expect harmonic: n*log2(n)
void harmonic(int n) { for (int i = 1; i <= n; i++) for (int j = i; j <= n; j += i) work++; }
// expect roots_inside: n**(3/2)
void roots_inside(int n) { for (int i = 2; i < n; i++) for (int d = 2; d * d <= i; d++) work++; }
// expect merge_passes: n*log2(n)
void merge_passes(int n) {
  for (int width = 1; width < n; width *= 2)
    for (int left = 0; left < n; left += 2 * width)
      for (int i = left; i < MIN(left + 2 * width, n); i++) work++;
}
// expect stages: n*log2(n)
void stages(int n) {
  int levels = 0;
  while ((1 << levels) < n) levels++;
  for (int s = 1; s <= levels; s++)
    for (int k = 0; k < n; k += 1 << s) for (int j = 0; j < (1 << s) / 2; j++) work++;
}
// expect first_trip_only: n
void first_trip_only(int n) { for (int i = 0; i < n; i++) if (i == 0) for (int j = 0; j < n; j++) work++; }
// expect diagonal_only: n**2
void diagonal_only(int n) {
  for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) if (i == j) for (int k = 0; k < n; k++) work++;
}
// expect first_few: n
void first_few(int n) { for (int i = 0; i < n; i++) if (i < 3) for (int j = 0; j < n; j++) work++; }
// expect every_tenth: n**2
void every_tenth(int n) { for (int i = 0; i < n; i++) if (i % 10 == 0) for (int j = 0; j < n; j++) work++; }
// expect shared_index: unknown
void shared_index(int n) { int j = 0; for (int i = 0; i < n; i++) for (; j < n; j++) work++; }
// expect index_moved_inside: n
void index_moved_inside(int n) { for (int i = 0; i < n; i++) { for (int j = 0; j < 4; j++) i++; work++; } }
// expect bound_shrinks: unknown
void bound_shrinks(int n) { for (int i = 0; i < n; i++) { n /= 2; work++; } }
// expect counted_first: n**2
void counted_first(int n) {
  int pairs = 0;
  for (int i = 0; i < n; i++) pairs += i;
  for (int k = 0; k < pairs; k++) work++;
}
// expect next_power_of_two: n
void next_power_of_two(int n) { int m = 1; while (m < n) m *= 2; for (int i = 0; i < m; i++) work++; }
// expect search: n upper
int search(const int *a, int n) { for (int i = 0; i < n; i++) if (a[i] < 0) return i; return -1; }
// expect bisect: log2(n)
int bisect(const int *a, int n) {
  int low = 0, high = n;
  while (low < high) { int mid = low + (high - low) / 2; if (a[mid] < 9) low = mid + 1; else high = mid; }
  return low;
}
// expect insertion: n**2 upper
void insertion(int *a, int n) {
  for (int i = 1; i < n; i++) for (int j = i; j > 0 && a[j - 1] > a[j]; j--) { int t = a[j]; a[j] = a[j - 1]; a[j - 1] = t; }
}
// expect uneven_steps: n upper
void uneven_steps(const int *a, int n) { for (int i = 0; i < n; i += a[i] > 5 ? 1 : 2) work++; }
// expect skips: n
void skips(const int *a, int n) { for (int i = 0; i < n; i++) { if (a[i] & 1) continue; work++; } }

// expect may_jump_over: n upper
void may_jump_over(int n) { for (int i = 0; i < n; i += 3) { work++; if (i == 7) break; } }

// expect until_zero: unknown
void until_zero(const int *a) { while (*a++) work++; }
// expect bound_from_data: n
void bound_from_data(const int *a, int n) { for (int i = 0; i < n; i++) for (int j = 0; j < a[i]; j++) work++; }
// expect euclid: unknown
void euclid(int a, int b) { while (b) { int r = a % b; a = b; b = r; work++; } }
// expect converges: unknown
void converges(double x) { while (fabs(x - cos(x)) > 1e-6) x = cos(x); }
// expect may_stall: unknown
void may_stall(int n) { for (int i = 0; i < n;) i += rand() % 2; }
// expect restarts: unknown
void restarts(int n) { for (int i = 0; i < n; i++) if (rand() % (4 * n) == 0) i = 0; }
// expect random_walk: unknown
void random_walk(unsigned n) { for (unsigned x = 1; x % n != 0; x = x * 1103515245u + 12345u) work++; }

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = atoi(argv[1]), *a = calloc(n + 1, sizeof *a);
  for (int i = 0; i < n; i++) a[i] = 1 + rand() % 9;
  down(n), count_down(n), unsigned_down(n), at_least_once(n), with_goto(n), test_in_the_middle(n);
  until_flag(n), toward_each_other(n), real_steps(n), tripling(n), bits(n), digits(n), rounding_up(n);
  shifted_bound(n), growing_steps(n), cube_root(n), root_stride(n), stride_grows_with_n(n), fixed_window(n);
  capped(n), at_least_some(n), remainder_only(n), never_runs(n), upper_triangle(n), tetrahedron(n);
  square_inside(n), band(n), tiled(n), tiled_cube(n), halving_series(n), doubling_series(n);
  strided_series(n), log_inside(n), log_squared(n), harmonic(n), roots_inside(n), merge_passes(n), stages(n);
  first_trip_only(n), diagonal_only(n), first_few(n), every_tenth(n), shared_index(n), index_moved_inside(n);
  bound_shrinks(n), counted_first(n), next_power_of_two(n), search(a, n), bisect(a, n), insertion(a, n);
  uneven_steps(a, n), skips(a, n), until_zero(a), bound_from_data(a, n), euclid(n, 77), converges(n);
  may_jump_over(n), may_stall(n), restarts(n), random_walk(n);
  return MPI_Finalize();
}
