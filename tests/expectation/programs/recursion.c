// Linear and divide-and-conquer recursion.
#include <mpi.h>
#include <stdlib.h>

static volatile long work;

// expect countdown: n
long countdown(int n) { return n == 0 ? 0 : 1 + countdown(n - 1); }
// expect count_up: n
void count_up(int i, int n) { if (i < n) { work++; count_up(i + 1, n); } }
// expect peel: n**2
void peel(int n) { if (n <= 0) return; for (int i = 0; i < n; i++) work++; peel(n - 1); }
// expect halve: log2(n)
void halve(int n) { if (n > 1) halve(n / 2); work++; }
// expect power: log2(n)
long power(long x, int e) { if (e == 0) return 1; return e % 2 ? x * power(x, e / 2) : power(x, e / 2); }
// expect halve_with_sweep: n
void halve_with_sweep(int n) { for (int i = 0; i < n; i++) work++; if (n > 2) halve_with_sweep(n / 2); }
// expect tree_sum: n
long tree_sum(int low, int high) {
  if (high - low == 1) return low;
  int mid = (low + high) / 2;
  return tree_sum(low, mid) + tree_sum(mid, high);
}
// expect sort/merge: n*log2(n)
void merge(int *a, int *spare, int low, int mid, int high) {
  int i = low, j = mid + 1, k = low;
  while (i <= mid && j <= high) spare[k++] = a[i] <= a[j] ? a[i++] : a[j++];
  while (i <= mid) spare[k++] = a[i++];
  while (j <= high) spare[k++] = a[j++];
  for (k = low; k <= high; k++) a[k] = spare[k];
}
// expect sort: n
void sort(int *a, int *spare, int low, int high) {
  if (low >= high) return;
  int mid = low + (high - low) / 2;
  sort(a, spare, low, mid), sort(a, spare, mid + 1, high), merge(a, spare, low, mid, high);
}
// expect by_pointers: n*log2(n)
void by_pointers(int *begin, int *end) {
  if (end - begin < 2) return;
  int *mid = begin + (end - begin) / 2;
  by_pointers(begin, mid), by_pointers(mid, end);
  for (int *it = begin; it != end; it++) work += *it;
}
// expect quadrants: n**2
void quadrants(int n) { if (n <= 1) return; for (int q = 0; q < 4; q++) quadrants(n / 2); }
// expect octants: n**3
void octants(int n) { if (n <= 1) return; for (int q = 0; q < 8; q++) octants(n / 2); }
// expect three_halves: n**1.585
void three_halves(int n) {
  if (n <= 1) return;
  three_halves(n / 2), three_halves(n / 2), three_halves(n / 2);
  for (int i = 0; i < n; i++) work++;
}
// expect top_heavy: n**2
void top_heavy(int n) { if (n < 2) return; top_heavy(n / 2), top_heavy(n / 2); for (int i = 0; i < n * n; i++) work++; }
// expect lopsided: n*log2(n)
void lopsided(int n) { if (n < 3) return; lopsided(n / 3), lopsided(n - n / 3); for (int i = 0; i < n; i++) work++; }
// expect heavy_leaves: n**2
void heavy_leaves(int size, int n) {
  if (size < 2) { for (int i = 0; i < n; i++) work++; return; }
  heavy_leaves(size / 2, n), heavy_leaves(size - size / 2, n);
}
// expect one_heavy_leaf: n
void one_heavy_leaf(int size, int n) {
  if (size < 2) { for (int i = 0; i < n; i++) work++; return; }
  one_heavy_leaf(size / 2, n);
}
// expect cycle/smooth: n**2
void smooth(int n) { for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) work++; }
// expect cycle: log2(n)
void cycle(int n) { smooth(n); if (n > 2) { cycle(n / 2); smooth(n); } }
// expect fixed_depth: n
void fixed_depth(int depth, int n) { if (!depth) return; for (int i = 0; i < n; i++) work++; fixed_depth(depth - 1, n); }
// expect find: log2(n) upper
int find(const int *a, int low, int high) {
  if (low > high) return -1;
  int mid = (low + high) / 2;
  return a[mid] == 77 ? mid : a[mid] < 77 ? find(a, mid + 1, high) : find(a, low, mid - 1);
}
// expect pivoting: unknown
void pivoting(int n) { if (n < 2) return; int left = rand() % n; pivoting(left), pivoting(n - 1 - left); }
int odd(int n);
// expect even: unknown
int even(int n) { return n ? odd(n - 1) : 1; }
int odd(int n) { return n ? even(n - 1) : 0; }

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = atoi(argv[1]), *a = calloc(2 * n, sizeof *a);
  for (int i = 0; i < n; i++) a[i] = rand() % 50;
  countdown(n), count_up(0, n), peel(n), halve(n), power(1, n), halve_with_sweep(n), tree_sum(0, n);
  sort(a, a + n, 0, n - 1), by_pointers(a, a + n), quadrants(n), octants(n), three_halves(n), top_heavy(n);
  lopsided(n), heavy_leaves(n, n), one_heavy_leaf(n, n), cycle(n), fixed_depth(5, n), find(a, 0, n - 1);
  pivoting(n), even(n);
  return MPI_Finalize();
}
