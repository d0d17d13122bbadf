/* Tiny hot functions with short loops: the worst case for a profiler. Usage: tiny STEPS LENGTH
 *
 * LENGTH is that of a vector. -DFIXED compiles it in as 3, and -DAPART keeps the functions from being inlined,
 * as if each were in a file of its own. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef APART
#define TINY __attribute__((noinline))
#else
#define TINY static
#endif
#ifdef FIXED
#define LENGTH 3
#else
static int length;
#define LENGTH length
#endif

enum { POINTS = 512 };

TINY double dot(const double *a, const double *b) {
  double sum = 0;
  for (int i = 0; i < LENGTH; i++) sum += a[i] * b[i];
  return sum;
}

TINY void add_scaled(double *to, double factor, const double *from) {
  for (int i = 0; i < LENGTH; i++) to[i] += factor * from[i];
}

TINY double largest(const double *a) {
  double found = 0;
  for (int i = 0; i < LENGTH; i++)
    if (a[i] > found) found = a[i];
  return found;
}

static double step(double *position, double *velocity) {
  double total = 0;
  for (int point = 0; point < POINTS; point++) {
    double *x = position + point * LENGTH, *v = velocity + point * LENGTH;
    add_scaled(v, -1e-3 * (1 + dot(x, x)), x);
    add_scaled(x, 1e-3, v);
    total += largest(v);
  }
  return total;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  MPI_Init(&argc, &argv);
#ifndef FIXED
  length = atoi(argv[2]);
#endif
  double *position = calloc(2 * POINTS * (size_t)LENGTH, sizeof *position), total = 0;
  for (int i = 0; i < POINTS * LENGTH; i++) position[i] = 1.0 / (1 + i % 7);
  for (long steps = atol(argv[1]); steps > 0; steps--) total += step(position, position + POINTS * LENGTH);
  printf("%g\n", total);
  free(position);
  return MPI_Finalize();
}
