/* Conjugate gradients on a banded matrix in CSR form, n rows a rank (weak scaling). Usage: cg N
 *
 * True scaling: vector and matrix work n; the halo is of fixed size; dot products log2(p).
 * -DPLANT_FAULT: every rank gathers the whole vector to get its halo, so its traffic grows as n*p. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { HALO = 2, ITERATIONS = 30 };

typedef struct {
  int rows, rank, ranks;
  int *row_start, *column; /* columns index a vector that has HALO entries before and after its own */
  double *value, *everyone;
} Matrix;

static double solution_at(long row) { return 1 + sin(0.01 * (double)row); }

static void assemble(Matrix *a, double *b) {
  long first = (long)a->rank * a->rows, all_rows = (long)a->ranks * a->rows;
  int entries = 0;
  for (int row = 0; row < a->rows; row++) {
    a->row_start[row] = entries;
    for (int offset = -HALO; offset <= HALO; offset++) {
      long other = first + row + offset;
      if (other < 0 || other >= all_rows) continue;
      a->column[entries] = HALO + row + offset;
      a->value[entries] = offset ? -1 : 2 * HALO + 2;
      b[row] += a->value[entries++] * solution_at(other);
    }
  }
  a->row_start[a->rows] = entries;
}

static void exchange_halo(const Matrix *a, double *x) {
  int n = a->rows;
#ifdef PLANT_FAULT
  MPI_Allgather(x + HALO, n, MPI_DOUBLE, a->everyone + HALO, n, MPI_DOUBLE, MPI_COMM_WORLD);
  const double *mine = a->everyone + (long)a->rank * n;
  for (int i = 0; i < HALO; i++) {
    x[i] = mine[i];
    x[HALO + n + i] = mine[HALO + n + i];
  }
#else
  int below = a->rank > 0 ? a->rank - 1 : MPI_PROC_NULL;
  int above = a->rank + 1 < a->ranks ? a->rank + 1 : MPI_PROC_NULL;
  MPI_Sendrecv(x + n, HALO, MPI_DOUBLE, above, 0, x, HALO, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(x + HALO, HALO, MPI_DOUBLE, below, 0, x + HALO + n, HALO, MPI_DOUBLE, above, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
#endif
}

static void multiply(const Matrix *a, const double *x, double *y) {
  for (int row = 0; row < a->rows; row++) {
    double sum = 0;
    // scalejudge: trips constant
    for (int entry = a->row_start[row]; entry < a->row_start[row + 1]; entry++)
      sum += a->value[entry] * x[a->column[entry]];
    y[row] = sum;
  }
}

static double dot(int n, const double *x, const double *y) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += x[i] * y[i];
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return sum;
}

static void combine(int n, double alpha, const double *x, double beta, double *y) {
  for (int i = 0; i < n; i++) y[i] = alpha * x[i] + beta * y[i];
}

/* `residual` comes in as the right-hand side. */
static void solve(const Matrix *a, double *residual, double *x) {
  int n = a->rows;
  double *padded = calloc((unsigned)n + 2 * HALO, sizeof(double)), *direction = padded + HALO;
  double *product = calloc((unsigned)n, sizeof(double));
  combine(n, 1, residual, 0, direction);
  double squares = dot(n, residual, residual);
  for (int iteration = 0; iteration < ITERATIONS; iteration++) {
    exchange_halo(a, padded);
    multiply(a, padded, product);
    double step = squares / dot(n, direction, product), previous = squares;
    combine(n, step, direction, 1, x);
    combine(n, -step, product, 1, residual);
    squares = dot(n, residual, residual);
    combine(n, 1, residual, squares / previous, direction);
  }
  free(padded);
  free(product);
}

static double largest_error(const Matrix *a, const double *x) {
  double largest = 0;
  for (int row = 0; row < a->rows; row++) {
    double error = fabs(x[row] - solution_at((long)a->rank * a->rows + row));
    largest = isnan(error) ? INFINITY : fmax(largest, error);
  }
  MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return largest;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = argc > 1 ? atoi(argv[1]) : 1000;
  if (n < 64) {
    fprintf(stderr, "usage: cg N, with N at least 64\n");
    return MPI_Abort(MPI_COMM_WORLD, 2);
  }
  Matrix a = {.rows = n};
  MPI_Comm_rank(MPI_COMM_WORLD, &a.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &a.ranks);
  a.row_start = calloc((size_t)n + 1, sizeof(int));
  a.column = calloc((size_t)n * (2 * HALO + 1), sizeof(int));
  a.value = calloc((size_t)n * (2 * HALO + 1), sizeof(double));
#ifdef PLANT_FAULT
  a.everyone = calloc((size_t)n * a.ranks + 2 * HALO, sizeof(double));
#endif
  double *b = calloc((size_t)n, sizeof(double)), *x = calloc((size_t)n, sizeof(double));

  assemble(&a, b);
  solve(&a, b, x);
  int correct = largest_error(&a, x) < 1e-8;
  if (a.rank == 0) printf("x[0] %.8g: %s\n", x[0], correct ? "correct" : "WRONG");
  free(a.row_start);
  free(a.column);
  free(a.value);
  free(a.everyone);
  free(b);
  free(x);
  MPI_Finalize();
  return !correct;
}
