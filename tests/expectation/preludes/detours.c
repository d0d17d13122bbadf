// The frame of a program from random_dialects.py. Each by_ function gives about the size that it is given.
#include <math.h>
#include <mpi.h>
#include <omp.h>
#include <pthread.h>
#include <stdlib.h>

#define mod(a, b) ((a) % (b))

long total;
static int calls, handed;
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;

static double sample(int i) { return i & 1 ? NAN : 1; }
static int is_nan(double x) { return x != x; }

static int part(int colour) {
  MPI_Comm made;
  int size;
  MPI_Comm_split(MPI_COMM_WORLD, colour, 0, &made);
  MPI_Comm_size(made, &size);
  MPI_Comm_free(&made);
  return size;
}

static int compare(const void *a, const void *b) { return calls++, 0; }
static int by_callback(int size) {
  char *keys = calloc(size, 1);
  calls = 1;
  qsort(keys, size, 1, compare);
  free(keys);
  return calls;
}

static void combine(void *given, void *sum, int *length, MPI_Datatype *type) { calls = *length; }
static int by_reduction(int size) {
  int *given = calloc(size, sizeof(int)), *sum = calloc(size, sizeof(int));
  MPI_Op operation;
  MPI_Op_create(combine, 1, &operation);
  calls = 1;
  MPI_Reduce_local(given, sum, size, MPI_INT, operation);
  free(given), free(sum);
  return calls;
}

static int twice(int x) { return 2 * x; }
static int apply(int (*function)(int), int x) { return function(x); }
static int by_pointer(int size) { return apply(twice, size); }

static void *hand_back(void *into) {
  pthread_mutex_lock(&gate);
  *(int *)into = handed;
  pthread_mutex_unlock(&gate);
  return NULL;
}

static int by_thread(int size) {
  pthread_t thread;
  int result = 0;
  handed = 1;
  pthread_mutex_lock(&gate);
  pthread_create(&thread, NULL, hand_back, &result);
  handed = size;
  pthread_mutex_unlock(&gate);
  pthread_join(thread, NULL);
  return result;
}

static int by_team(int size) {
  int result = 1;
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == omp_get_num_threads() - 1) result = size;
  return result;
}

typedef struct { int length, *items; } List;
static void append(List *list, int item) { list->items[list->length++] = item; }
static int by_container(int size) {
  List list = {0, malloc(size * sizeof(int))};
  for (int i = 0; i < size; i++) append(&list, i);
  free(list.items);
  return list.length;
}

static int by_reuse(int size) {
  List list = {0, malloc(size * sizeof(int))};
  for (int round = 0; round < 7; round++)
    for (list.length = 0; list.length < size;) append(&list, round);
  free(list.items);
  return list.length;
}

// KERNELS

int main(int argc, char **argv) {
  int rank, p, n = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &p);
  // CALLS
  return MPI_Finalize();
}
