#include <mpi.h>
#include <stdlib.h>

static void assemble(int rows, int *start) {
    for (int i = 0; i < rows; i++)
        start[i + 1] = start[i] + 3 + 4 * drand48(); // a few neighbours
}

static double multiply(int rows, const int *start) {
    double sum = 0;
    for (int i = 0; i < rows; i++)
        for (int k = start[i]; k < start[i + 1]; k++) sum += k;
    return sum;
}

static double solve(int rows, const int *start) {
    double error = 1 + rand() % 2 * 0.01, sum = 0;
    while (error > 1e-3) {
        sum += multiply(rows, start);
        error *= 0.5 + 1e-4 * (rand() % 10);
    }
    return sum;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int n = atoi(argv[1]);
    int *start = calloc(n + 1, sizeof(int));
    assemble(n, start);
    solve(n, start);
    MPI_Finalize();
    return 0;
}
