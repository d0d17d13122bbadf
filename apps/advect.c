/* A tracer blown round a ring of tiles, n by n cells a rank (weak scaling). Usage: advect N M STEPS
 *
 * The wind is synthesised once from m modes. True scaling: transport steps*n**2; halo steps*n bytes; the
 * total mass steps*log2(p); the wind m**2, which meets no other parameter.
 * -DPLANT_FAULT: rank 0 tabulates every rank's wind, so its work grows as p*m**2 while the others wait. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const double PI = 3.14159265358979323846;

/* A table of m Courant numbers between 0.1 and 0.9. The sines come from rotating a unit vector. */
static void tabulate_wind(int m, int tile, double *wind) {
  for (int i = 0; i < m; i++) {
    double angle = 2 * PI * (i + 0.1 * tile) / m, c = cos(angle), s = sin(angle), x = 1, y = 0, sum = 0;
    for (int mode = 0; mode < m; mode++) {
      double turned = c * x - s * y;
      y = s * x + c * y;
      x = turned;
      sum += y;
    }
    wind[i] = 0.5 + 0.4 * sum / m;
  }
}

static void prepare_wind(int m, int rank, int ranks, double *wind) {
#ifdef PLANT_FAULT
  double *all = rank == 0 ? malloc(sizeof(double) * m * ranks) : NULL;
  if (rank == 0)
    for (int tile = 0; tile < ranks; tile++) tabulate_wind(m, tile, all + (size_t)tile * m);
  MPI_Scatter(all, m, MPI_DOUBLE, wind, m, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  free(all);
#else
  (void)ranks;
  tabulate_wind(m, rank, wind);
#endif
}

static void release_tracer(int n, int m, const double *wind, double *speed, double *tracer) {
  for (int column = 0; column < n; column++) speed[column] = wind[column % m];
  for (int row = 0; row < n; row++)
    for (int column = 0; column < n; column++) tracer[(size_t)row * n + column] = 2.0 * (row + 0.5) / n;
}

/* `flux` becomes what the tile upwind loses through its last row. */
static void exchange_flux(int n, int rank, int ranks, const double *speed, const double *tracer, double *flux) {
  double *lost = flux + n;
  for (int column = 0; column < n; column++) lost[column] = speed[column] * tracer[(size_t)(n - 1) * n + column];
  MPI_Sendrecv(lost, n, MPI_DOUBLE, (rank + 1) % ranks, 0, flux, n, MPI_DOUBLE, (rank + ranks - 1) % ranks, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* One upwind step. Returns the tile's mass. */
static double transport(int n, const double *speed, double *flux, double *tracer) {
  double mass = 0;
  for (int row = 0; row < n; row++)
    for (int column = 0; column < n; column++) {
      double *cell = tracer + (size_t)row * n + column, leaving = speed[column] * *cell;
      *cell += flux[column] - leaving;
      flux[column] = leaving;
      mass += *cell;
    }
  return mass;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = argc > 1 ? atoi(argv[1]) : 64, m = argc > 2 ? atoi(argv[2]) : 64, steps = argc > 3 ? atoi(argv[3]) : 10;
  if (n < 1 || m < 1 || steps < 1) {
    fprintf(stderr, "usage: advect N M STEPS, each at least 1\n");
    return MPI_Abort(MPI_COMM_WORLD, 2);
  }
  int rank, ranks;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  double *wind = malloc(sizeof(double) * m), *speed = malloc(sizeof(double) * n);
  double *flux = malloc(sizeof(double) * 2 * n), *tracer = malloc(sizeof(double) * n * n);

  prepare_wind(m, rank, ranks, wind);
  release_tracer(n, m, wind, speed, tracer);
  double mass = 0;
  for (int step = 0; step < steps; step++) {
    exchange_flux(n, rank, ranks, speed, tracer, flux);
    mass = transport(n, speed, flux, tracer);
    MPI_Allreduce(MPI_IN_PLACE, &mass, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
  int correct = fabs(mass / ((double)n * n * ranks) - 1) < 1e-9; /* the mean cell starts at 1, and nothing is lost */
  if (rank == 0) printf("mass %.8g: %s\n", mass, correct ? "correct" : "WRONG");
  free(wind);
  free(speed);
  free(flux);
  free(tracer);
  MPI_Finalize();
  return !correct;
}
