// How a parameter reaches a loop bound, and what must make the analysis forget it.
// bind n=options.size
#include <getopt.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile long work;
typedef struct { int verbose, size, steps; } Options;
typedef struct { int rows, columns; } Pair;
typedef struct { long extent[3]; double spacing; char name[16]; } Box;
typedef struct { int cells; int *owner; void (*kernel)(int); } Mesh;
static int global_rows;

void parse(int argc, char **argv, Options *options) {
  for (int option; (option = getopt(argc, argv, "vn:s:")) != -1;)
    if (option == 'n') options->size = atoi(optarg);
    else if (option == 's') options->steps = atoi(optarg);
    else options->verbose = 1;
  if (optind < argc) sscanf(argv[optind], "%d", &options->size);
}
static Pair make_pair(int n) { return (Pair){n, 2 * n}; }
static void square_into(int n, int *result) { *result = n * n; }
static void grow(void) { global_rows *= global_rows; }
void linear(int n) { for (int i = 0; i < n; i++) work++; }
void quadratic(int n) { for (int i = 0; i < n * n; i++) work++; }

// expect by_value: n**2
void by_value(Pair pair) { for (int i = 0; i < pair.rows * pair.columns; i++) work++; }
// expect large_by_value: n**3
void large_by_value(Box box) {
  long cells = 1;
  for (int axis = 0; axis < 3; axis++) cells *= box.extent[axis];
  box.extent[0] = 1;
  for (long i = 0; i < cells; i++) work++;
}
// expect callee_changed_its_copy: n
void callee_changed_its_copy(const Box *box) { for (int i = 0; i < box->extent[0]; i++) work++; }
// expect through_reals: n
void through_reals(const Box *box) { for (int i = 0; i < (int)(1 / box->spacing); i++) work++; }
// expect out_parameter: n**2
void out_parameter(int n) { int m = 0; square_into(n, &m); for (int i = 0; i < m; i++) work++; }
// expect changed_global: n**2
void changed_global(int n) { global_rows = n; grow(); for (int i = 0; i < global_rows; i++) work++; }
// expect reassigned: 1
void reassigned(int n) { n = 12; for (int i = 0; i < n; i++) work++; }
// expect aliased: 1
void aliased(int n) { int bound = n, *alias = &bound; *alias = 5; for (int i = 0; i < bound; i++) work++; }
// expect on_the_heap: n
void on_the_heap(Mesh *mesh) { for (int i = 0; i < mesh->cells; i++) mesh->owner[i] = rand(); }
// expect two_allocations: n
void two_allocations(Mesh *a, Mesh *b) { for (int i = 0; i < a->cells + b->cells; i++) work++; }
static Mesh *new_mesh(int cells) {
  Mesh *mesh = malloc(sizeof *mesh);
  *mesh = (Mesh){cells, malloc(cells * sizeof(int)), quadratic};
  return mesh;
}
// expect stored_kernel/quadratic: n**2
void stored_kernel(const Mesh *mesh) { mesh->kernel(mesh->cells); }
// expect kernel_table/linear: n
// expect kernel_table/quadratic: n**2
void kernel_table(int n) { static void (*const kernels[])(int) = {linear, quadratic}; for (int k = 0; k < 2; k++) kernels[k](n); }
// expect two_contexts/linear: n**2
void two_contexts(int n) { linear(3); linear(n * n); linear(n); }
// expect growing_argument/linear: n**2
void growing_argument(int n) { for (int i = 0; i < n; i++) linear(i); }
// expect by_switch: n
void by_switch(int mode, int n) { switch (mode) { case 0: n *= n; break; case 1: break; default: n = 1; } for (int i = 0; i < n; i++) work++; }
// expect by_flag: n**2 upper
void by_flag(int flag, int n) { for (int i = 0; i < (flag ? n * n : n); i++) work++; }
// expect swapped/linear: n**2
void swapped(Mesh *a, Mesh *b, int n) { for (int t = 0; t < n; t++) { linear(a->cells); Mesh *c = a; a = b; b = c; } }
// expect counter_in_memory: n
void counter_in_memory(int n) { for (global_rows = 0; global_rows < n; global_rows++) work++; }
// expect clipped_data: 1
void clipped_data(const Mesh *mesh) { int m = mesh->owner[0]; if (m > 8) m = 8; for (int i = 0; i < m; i++) work++; }
// expect copies/memcpy: n**2
// expect copies/memset: n
// expect copies/qsort: n*log2(n)
static int compare(const void *a, const void *b) { return *(const int *)a < *(const int *)b; }
void copies(int *to, const int *from, int n) {
  memset(to, 0, n * sizeof *to);
  for (int i = 0; i < n; i++) memcpy(to, from, n * sizeof *to);
  qsort(to, n, sizeof *to, compare);
}

// expect unbound_input: unknown
void unbound_input(const Options *options) { for (int i = 0; i < options->steps; i++) work++; }
// expect maybe_overwritten: n upper
void maybe_overwritten(int n) { int sizes[8] = {n}; sizes[rand() % 8] = rand() % 99; for (int i = 0; i < sizes[0]; i++) work++; }
// expect overwritten_through_a_list: n upper
void overwritten_through_a_list(int n) {
  int bound = 2, *slots[9];
  for (int i = 0; i < 9; i++) slots[i] = &bound;
  *slots[rand() % 9] = n;
  for (int i = 0; i < bound; i++) work++;
}
// expect changed_on_a_later_trip: n**2 upper
void changed_on_a_later_trip(int n) {
  int bound = 2, other, *slots[2] = {&other, &other};
  for (int t = 0; t < n; t++) { *slots[t & 1] = n * n; slots[rand() & 1] = &bound; }
  for (int i = 0; i < bound; i++) work++;
}
// expect read_again: unknown
void read_again(int n) { sscanf("31", "%d", &n); for (int i = 0; i < n; i++) work++; }
// expect level_sizes: n**2
void level_sizes(int n) {
  Mesh *levels = malloc(n * sizeof *levels);
  for (int l = 0; l < n; l++) levels[l].cells = l, levels[l].owner = 0;
  for (int l = 0; l < n; l++) for (int i = 0; i < levels[l].cells; i++) work++;
}
// expect table_spoilt: n**2
void table_spoilt(int n) {
  int *sizes = malloc(n * sizeof *sizes);
  for (int l = 0; l < n; l++) { for (int j = 0; j < l; j++) sizes[j]++; sizes[l] = 1; }
  for (int i = 0; i < sizes[0]; i++) work++;
}
// expect older_allocation: unknown
void older_allocation(int n) {
  Mesh *previous = new_mesh(1), *current;
  for (int l = n;; l--) { current = new_mesh(l == 1 ? 1 : n); if (l == 1) break; previous = current; }
  for (int i = 0; i < previous->cells; i++) work++;
}
// expect many_allocations/linear: unknown
void many_allocations(int n) {
#define FOUR(size) new_mesh(size), new_mesh(size), new_mesh(size), new_mesh(size)
  Mesh *all[] = {FOUR(1), FOUR(1), FOUR(1), FOUR(1), new_mesh(n), new_mesh(1)};
  linear(all[16]->cells);
}
// expect linked_list: unknown
void linked_list(int n) {
  struct node { struct node *next; } *head = 0;
  for (int i = 0; i < n; i++) { struct node *added = malloc(sizeof *added); added->next = head; head = added; }
  for (; head; head = head->next) work++;
}

// expect before_input/linear: 1
void before_input(int size) { linear(size); }

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  Options options = {0, 10, 3};
  before_input(options.size);
  parse(argc, argv, &options);
  if (options.size < 4) { fputs("too small\n", stderr); MPI_Finalize(); return 0; }
  int n = options.size;
  Box box = {{n, n, n + 1}, 1.0 / n, "box"};
  Mesh *mesh = new_mesh(n), *other = new_mesh(n), *small = new_mesh(2);
  by_value(make_pair(n)), large_by_value(box), callee_changed_its_copy(&box), through_reals(&box);
  out_parameter(n), changed_global(n), reassigned(n), aliased(n), on_the_heap(mesh), two_allocations(mesh, small);
  stored_kernel(mesh), kernel_table(n), two_contexts(n), growing_argument(n), by_switch(1, n);
  by_flag(options.verbose, n), swapped(mesh, other, n), counter_in_memory(n), clipped_data(mesh);
  copies(other->owner, mesh->owner, n), unbound_input(&options), maybe_overwritten(n);
  overwritten_through_a_list(n), changed_on_a_later_trip(n), read_again(n), linked_list(n);
  level_sizes(n), table_spoilt(n), older_allocation(n), many_allocations(n);
  return MPI_Finalize();
}
