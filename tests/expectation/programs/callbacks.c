// Code that runs when a library or another thread says so.
// Where a proof is weaker than the truth, a comment gives the truth.
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

static volatile long sink;
static long comparisons, probes, combined;

static int counting(const void *a, const void *b) { return comparisons++, *(int *)a - *(int *)b; }
static int probing(const void *a, const void *b) { return probes++, *(int *)a - *(int *)b; }
static int plain(const void *a, const void *b) { return *(int *)a - *(int *)b; }

// Truly n*log2(n).
// expect after_sorting: unknown
void after_sorting(int n, int *keys) {
  qsort(keys, n, sizeof *keys, counting);
  for (long i = 0; i < comparisons; i++) sink++;
}

// Truly log2(n).
// expect after_searching: unknown
void after_searching(int n, int *keys) {
  int wanted = -1;
  sink += !bsearch(&wanted, keys, n, sizeof *keys, probing);
  for (long i = 0; i < probes; i++) sink++;
}

// expect after_plain_sorting: n
void after_plain_sorting(int n, int *keys) {
  qsort(keys, n, sizeof *keys, plain);
  for (long i = 0; i < n; i++) sink++;
}

static void combine(void *in, void *out, int *length, MPI_Datatype *type) { combined += *length; }

// Truly n.
// expect after_reducing: unknown
void after_reducing(int n, int *keys) {
  MPI_Op operation;
  MPI_Op_create(combine, 1, &operation);
  combined = 0;
  MPI_Allreduce(MPI_IN_PLACE, keys, n, MPI_INT, operation, MPI_COMM_WORLD);
  for (long i = 0; i < combined; i++) sink++;
}

// Truly n*p.
// expect through_a_window: unknown
void through_a_window(int n) {
  int arrived;
  MPI_Win window;
  MPI_Win_create(&arrived, sizeof arrived, sizeof arrived, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  arrived = 0;
  MPI_Win_fence(0, window);
  MPI_Accumulate(&n, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
  MPI_Win_fence(0, window);
  for (int i = 0; i < arrived; i++) sink++;
  MPI_Win_free(&window);
}

// Truly n.
// expect through_a_persistent_request: unknown
void through_a_persistent_request(int n) {
  int arrived;
  MPI_Request request;
  MPI_Recv_init(&arrived, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
  arrived = 0;
  MPI_Start(&request);
  MPI_Send(&n, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  for (int i = 0; i < arrived; i++) sink++;
}

// Truly n.
// expect through_a_pointer: unknown
void through_a_pointer(int n, int *keys) {
  int count = 0, other = 0, *either = keys[0] >= 0 ? &count : &other;
  *either = keys[1] + n;
  for (int i = 0; i < count; i++) sink++;
}

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static long late_bound, spun_bound, answer;
static atomic_int go;

// Truly n.
// expect behind_a_lock: unknown
static void *behind_a_lock(void *unused) {
  pthread_mutex_lock(&gate);
  for (long i = 0; i < late_bound; i++) sink++;
  pthread_mutex_unlock(&gate);
  return NULL;
}

// Truly n.
// expect behind_a_flag: unknown
static void *behind_a_flag(void *bound) {
  while (!atomic_load(&go)) {}
  for (long i = 0; i < *(long *)bound; i++) sink++;
  return NULL;
}

static void start(pthread_t *thread) { pthread_create(thread, NULL, behind_a_lock, NULL); }

void start_early(int n) {
  pthread_t first, second;
  long bound = 0;
  pthread_mutex_lock(&gate);
  start(&first);
  pthread_create(&second, NULL, behind_a_flag, &bound);
  late_bound = bound = n;
  atomic_store(&go, 1);
  pthread_mutex_unlock(&gate);
  pthread_join(first, NULL), pthread_join(second, NULL);
}

static void *answering(void *n) {
  pthread_mutex_lock(&gate);
  answer = *(int *)n;
  pthread_mutex_unlock(&gate);
  return NULL;
}

// Truly n.
// expect after_joining: unknown
void after_joining(int n) {
  pthread_t thread;
  pthread_mutex_lock(&gate);
  pthread_create(&thread, NULL, answering, &n);
  answer = 0;
  pthread_mutex_unlock(&gate);
  pthread_join(thread, NULL);
  for (long i = 0; i < answer; i++) sink++;
}

// expect start_prepared/prepared: n
static void *prepared(void *bound) {
  for (long i = 0; i < *(long *)bound; i++) sink++;
  return NULL;
}

void start_prepared(int n) {
  pthread_t threads[2];
  long bounds[2];
  for (int t = 0; t < 2; t++) {
    bounds[t] = n;
    pthread_create(&threads[t], NULL, prepared, &bounds[t]);
  }
  for (int t = 0; t < 2; t++) pthread_join(threads[t], NULL);
}

// Truly n.
// expect in_sections: unknown
void in_sections(int n) {
  int ready = 0, bound = 0;
#pragma omp parallel sections num_threads(2)
  {
#pragma omp section
    {
      for (int seen = 0; !seen;) {
#pragma omp atomic read seq_cst
        seen = ready;
      }
      for (int i = 0; i < bound; i++) sink++;
    }
#pragma omp section
    {
      bound = n;
#pragma omp atomic write seq_cst
      ready = 1;
    }
  }
}

static void may_leave(void) {
  if (rand() == 7) exit(0);
}

#define FOUR_TIMES(call) call, call, call, call

// Truly n, unless the program ends in it.
// expect often_checked: n upper
void often_checked(int n) {
  FOUR_TIMES(FOUR_TIMES(may_leave())), FOUR_TIMES(may_leave());
  for (int i = 0; i < n; i++) may_leave();
}

// No run measures it.
// expect after_the_end: absent
void after_the_end(int n) {
  for (int i = 0; i < n; i++) sink++;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = atoi(argv[1]), *keys = calloc(n, sizeof *keys);
  after_sorting(n, keys), after_searching(n, keys), after_plain_sorting(n, keys), after_reducing(n, keys);
  through_a_window(n), through_a_persistent_request(n), through_a_pointer(n, keys);
  start_early(n), after_joining(n), start_prepared(n), in_sections(n), often_checked(n);
  MPI_Finalize();
  after_the_end(n);
  for (int i = 0; i < n; i++) sink++;
  return 0;
}
