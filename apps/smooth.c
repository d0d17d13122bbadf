/* Smooths a periodic signal with a moving average, n samples a rank (weak scaling). Usage: smooth N
 *
 * True scaling: n work; a fixed number of messages.
 * -DPLANT_FAULT: the window is measured in the wrong unit, so the list of neighbours fills with all ranks. The code
 * says nothing of how long a linked list gets; only what the list is meant for shows that this is too long. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 10, RADIUS = 4 };
static const double PI = 3.14159265358979323846;

typedef struct Neighbour {
  int offset, overlap;
  struct Neighbour *next;
} Neighbour;

typedef struct {
  int n, rank, ranks;
  Neighbour *neighbours; /* the adjacent ranks, with which this one swaps ghost samples */
  double *now, *next;
} Signal;

static void add_neighbour(Signal *signal, int offset) {
  Neighbour *added = malloc(sizeof *added);
  *added = (Neighbour){offset, abs(offset) == 1 ? RADIUS : 0, signal->neighbours};
  signal->neighbours = added;
}

static void find_neighbours(Signal *signal) {
#ifdef PLANT_FAULT
  double width = 1.0 / signal->ranks;
#else
  double width = signal->n;
#endif
  int reach = fmin(ceil(RADIUS / width), (signal->ranks + 1) / 2);
  for (int distance = 1; distance <= reach; distance++) {
    add_neighbour(signal, distance);
    add_neighbour(signal, -distance);
  }
}

static void exchange_ghosts(Signal *signal) {
  int n = signal->n, ranks = signal->ranks;
  double *own = signal->now + RADIUS;
  for (const Neighbour *neighbour = signal->neighbours; neighbour; neighbour = neighbour->next) {
    int offset = neighbour->offset, count = neighbour->overlap;
    int to = (signal->rank + offset + ranks) % ranks, from = (signal->rank - offset + ranks) % ranks;
    MPI_Sendrecv(offset > 0 ? own + n - count : own, count, MPI_DOUBLE, to, 0, offset > 0 ? own - count : own + n, count,
                 MPI_DOUBLE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

static void average(int n, const double *now, double *next) {
  for (int i = RADIUS; i < n + RADIUS; i++) {
    double sum = 0;
    for (int k = -RADIUS; k <= RADIUS; k++) sum += now[i + k];
    next[i] = sum / (2 * RADIUS + 1);
  }
}

/* A wave keeps its shape, and each step damps it by the same factor. */
static double wave(const Signal *signal, int index, int steps) {
  double frequency = 2 * PI / signal->n, damping = 0;
  for (int k = -RADIUS; k <= RADIUS; k++) damping += cos(frequency * k) / (2 * RADIUS + 1);
  return pow(damping, steps) * cos(frequency * index);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = argc > 1 ? atoi(argv[1]) : 1000, correct = 1;
  if (n < RADIUS) {
    fprintf(stderr, "usage: smooth N, with N at least %d\n", RADIUS);
    return MPI_Abort(MPI_COMM_WORLD, 2);
  }
  Signal signal = {.n = n};
  MPI_Comm_rank(MPI_COMM_WORLD, &signal.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &signal.ranks);
  signal.now = calloc(n + 2 * RADIUS, sizeof(double));
  signal.next = calloc(n + 2 * RADIUS, sizeof(double));
  find_neighbours(&signal);

  for (int i = 0; i < n; i++) signal.now[RADIUS + i] = wave(&signal, i, 0);
  for (int step = 0; step < STEPS; step++) {
    exchange_ghosts(&signal);
    average(n, signal.now, signal.next);
    double *swapped = signal.now;
    signal.now = signal.next;
    signal.next = swapped;
  }
  for (int i = 0; i < n; i++) correct &= fabs(signal.now[RADIUS + i] - wave(&signal, i, STEPS)) < 1e-9;
  if (signal.rank == 0) printf("first sample %.8g: %s\n", signal.now[RADIUS], correct ? "correct" : "WRONG");
  free(signal.now);
  free(signal.next);
  MPI_Finalize();
  return !correct;
}
