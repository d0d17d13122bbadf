/* Heat diffusion on a periodic 3-D grid, n**3 points a rank (weak scaling). Usage: stencil N
 *
 * True scaling: sweep n**3; halo messages n**2 bytes; the global norm log2(p).
 * -DPLANT_FAULT: rank 0 collects the norm from every rank in turn, so its work and messages grow as p. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 10 };
static const double DIFFUSION = 0.1, PI = 3.14159265358979323846;

typedef struct {
  int n, dims[3], coords[3];
  MPI_Comm comm;
  double *now, *next, *outgoing, *incoming;
} Grid;

static size_t at(int n, int i, int j, int k) { return ((size_t)i * (n + 2) + j) * (n + 2) + k; }

static size_t on_face(int n, int axis, int layer, int a, int b) {
  return axis == 0 ? at(n, layer, a, b) : axis == 1 ? at(n, a, layer, b) : at(n, a, b, layer);
}

static double wave(const Grid *grid, int axis, int index) {
  return cos(2 * PI * (grid->coords[axis] * grid->n + index) / (grid->dims[axis] * grid->n));
}

static void initialize(Grid *grid) {
  int n = grid->n;
  for (int i = 1; i <= n; i++)
    for (int j = 1; j <= n; j++)
      for (int k = 1; k <= n; k++)
        grid->now[at(n, i, j, k)] = wave(grid, 0, i) * wave(grid, 1, j) * wave(grid, 2, k);
}

static void shift_face(Grid *grid, int axis, int direction) {
  int n = grid->n, from, to;
  MPI_Cart_shift(grid->comm, axis, direction, &from, &to);
  for (int a = 0; a < n; a++)
    for (int b = 0; b < n; b++)
      grid->outgoing[a * n + b] = grid->now[on_face(n, axis, direction > 0 ? n : 1, a + 1, b + 1)];
  MPI_Sendrecv(grid->outgoing, n * n, MPI_DOUBLE, to, 0, grid->incoming, n * n, MPI_DOUBLE, from, 0, grid->comm,
               MPI_STATUS_IGNORE);
  for (int a = 0; a < n; a++)
    for (int b = 0; b < n; b++)
      grid->now[on_face(n, axis, direction > 0 ? 0 : n + 1, a + 1, b + 1)] = grid->incoming[a * n + b];
}

static void exchange_halo(Grid *grid) {
  for (int axis = 0; axis < 3; axis++) {
    shift_face(grid, axis, 1);
    shift_face(grid, axis, -1);
  }
}

/* Returns the sum of squares of the new values. */
static double sweep(int n, const double *u, double *next) {
  double squares = 0;
  for (int i = 1; i <= n; i++)
    for (int j = 1; j <= n; j++)
      for (int k = 1; k <= n; k++) {
        double around = u[at(n, i - 1, j, k)] + u[at(n, i + 1, j, k)] + u[at(n, i, j - 1, k)] +
                        u[at(n, i, j + 1, k)] + u[at(n, i, j, k - 1)] + u[at(n, i, j, k + 1)];
        double value = u[at(n, i, j, k)] + DIFFUSION * (around - 6 * u[at(n, i, j, k)]);
        next[at(n, i, j, k)] = value;
        squares += value * value;
      }
  return squares;
}

static double global_norm(double squares) {
#ifdef PLANT_FAULT
  int rank, ranks;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (rank == 0) {
    for (int other = 1; other < ranks; other++) {
      double theirs;
      MPI_Recv(&theirs, 1, MPI_DOUBLE, other, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      squares += theirs;
    }
  } else {
    MPI_Send(&squares, 1, MPI_DOUBLE, 0, 1, MPI_COMM_WORLD);
  }
  MPI_Bcast(&squares, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
#else
  MPI_Allreduce(MPI_IN_PLACE, &squares, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
#endif
  return sqrt(squares);
}

/* The initial wave is an eigenvector of the sweep, so its norm after any number of steps is known. */
static double exact_norm(const Grid *grid) {
  double decay = 1, squares = 1;
  for (int axis = 0; axis < 3; axis++) {
    double points = grid->dims[axis] * grid->n;
    decay -= 2 * DIFFUSION * (1 - cos(2 * PI / points));
    squares *= points / 2;
  }
  return sqrt(squares) * pow(decay, STEPS);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = argc > 1 ? atoi(argv[1]) : 16, rank, ranks, periodic[3] = {1, 1, 1};
  if (n < 3) {
    fprintf(stderr, "usage: stencil N, with N at least 3\n");
    return MPI_Abort(MPI_COMM_WORLD, 2);
  }
  Grid grid = {.n = n};
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Dims_create(ranks, 3, grid.dims);
  MPI_Cart_create(MPI_COMM_WORLD, 3, grid.dims, periodic, 0, &grid.comm);
  MPI_Comm_rank(grid.comm, &rank);
  MPI_Cart_coords(grid.comm, rank, 3, grid.coords);
  grid.now = calloc(at(n, n + 2, 0, 0), sizeof(double));
  grid.next = calloc(at(n, n + 2, 0, 0), sizeof(double));
  grid.outgoing = calloc((size_t)n * n, sizeof(double));
  grid.incoming = calloc((size_t)n * n, sizeof(double));

  initialize(&grid);
  double norm = 0;
  for (int step = 0; step < STEPS; step++) {
    exchange_halo(&grid);
    norm = global_norm(sweep(n, grid.now, grid.next));
    double *swapped = grid.now;
    grid.now = grid.next;
    grid.next = swapped;
  }
  int correct = fabs(norm / exact_norm(&grid) - 1) < 1e-9;
  if (rank == 0) printf("norm %.8g: %s\n", norm, correct ? "correct" : "WRONG");
  free(grid.now);
  free(grid.next);
  free(grid.outgoing);
  free(grid.incoming);
  MPI_Finalize();
  return !correct;
}
