/* Each fault shows only on many ranks, and -DMENDED removes all. The first argument chooses one, the second is a size. */
#include <fcntl.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef MENDED
typedef long long whole;
typedef double real;
enum { ROOM = 1 << 20, DIGITS = 32, RANK_BITS = 24 };
#else
typedef int whole;
typedef float real;
enum { ROOM = 2048, DIGITS = 9, RANK_BITS = 12 };
#endif

static int rank, ranks;
static volatile double sink;

static void offset(int n) {
  whole first = (whole)rank * n; /* offset */
  sink = (double)first;
}

static void shared_out(int n) {
  int rows = n / ranks;
#ifdef MENDED
  rows += !rows;
#endif
  sink = 1000 / rows; /* shared_out */
}

static void packed(int n) {
  struct { unsigned owner : RANK_BITS, kind : 4; } item = {0, 0};
  item.owner = rank; /* packed */
  sink = item.owner + n;
}

static void in_a_float(int n) {
  real record[2];
  record[0] = (real)((long long)rank * n + 1); /* in_a_float */
  record[1] = 0;
  sink = (double)(long long)record[0];
}

static void named(int n) {
  char name[DIGITS];
  snprintf(name, sizeof name, "out.%04d", rank); /* named */
  sink = (double)strlen(name) + n;
}

static void table(int n) {
  static struct { int counts[ROOM], more[200000]; } all;
  all.counts[rank] = n; /* table */
  sink = all.counts[0];
}

static void gathered(int n) {
  int *all = malloc(ROOM * sizeof *all);
  MPI_Gather(&n, 1, MPI_INT, all, 1, MPI_INT, 0, MPI_COMM_WORLD); /* gathered */
  free(all);
}

static void displaced(int n) {
  int *counts = malloc((size_t)ranks * sizeof *counts);
  whole end = 0;
  MPI_Allgather(&n, 1, MPI_INT, counts, 1, MPI_INT, MPI_COMM_WORLD);
  for (int other = 0; other < ranks; other++) end += counts[other]; /* displaced */
  sink = (double)end;
  free(counts);
}

static void counts_tags_down(int n) {
  int *highest, has_it, right = (rank + 1) % ranks, left = (rank + ranks - 1) % ranks;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &highest, &has_it);
  MPI_Sendrecv_replace(&n, 1, MPI_INT, right, *highest - 15, left, *highest - 15, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void tagged(int n) {
  int right = (rank + 1) % ranks, left = (rank + ranks - 1) % ranks, each = 16;
#ifdef MENDED
  each = 0;
#endif
  MPI_Sendrecv_replace(&n, 1, MPI_INT, right, each * rank, left, each * left, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* tagged */
}

static void give_up(const char *why) {
  if (rank == 0) fprintf(stderr, "%s\n", why);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static void capped(int n) {
  if (ranks > ROOM) give_up("too many ranks for the table"); /* capped */
  sink = (double)((whole)ranks * n);
}

static void quiet(int n) {
  if (ranks > ROOM) {
    if (rank == 0) puts("nothing to do");
    MPI_Finalize();
    exit(0); /* quiet */
  }
  for (int step = 0; step < 3; step++) {
    offset(n / 1000 + 1);
    table(step);
    named(step);
    displaced(1);
    packed(0);
  }
}

static void in_rows(int n) {
  MPI_Comm row;
  whole own = n, all;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 4, rank, &row);
  MPI_Allreduce(&own, &all, 1, sizeof own == sizeof(int) ? MPI_INT : MPI_LONG_LONG, MPI_SUM, row); /* in_rows */
  MPI_Comm_free(&row);
}

static void whole_grid(int n) {
  long long cells = (long long)ranks * n;
  for (long long cell = 0; cell < cells; cell++)
    if (cell / n == rank) sink = (whole)cell; /* whole_grid */
}

static void far_in_a_file(int n) {
  FILE *file = fopen("shared", "w");
  if (posix_fallocate(fileno(file), 0, 100LL * ranks * n) || fseek(file, 100L * rank * n, SEEK_SET)) give_up("no room");
  if (fputc('x', file) < 0 || fclose(file)) give_up("no room");
  sink = (double)((whole)rank * n); /* far_in_a_file */
}

static void too_few_ranks(int n) {
  sink = n / ranks * n;
  MPI_Barrier(MPI_COMM_WORLD);
  table(n);
}

static void fills_the_disk(int n) {
  static char bytes[1 << 24];
  for (FILE *file = fopen("large", "w"); ranks > 1000;) fwrite(bytes, 1, sizeof bytes - n, file);
}

static void datatypes(int n) {
  for (int step = 0; step < n; step++) {
    MPI_Datatype row;
    MPI_Type_contiguous(4, MPI_INT, &row);
    MPI_Type_commit(&row); /* datatypes */
#ifdef MENDED
    MPI_Type_free(&row);
#endif
  }
}

/* Nothing is wrong from here on, though each tempts a check. */

static void hashes(int n) {
  int state = rank + 1;
  long long wide = (long long)ranks * n;
  for (int i = 0; i < 20; i++) state = state * 1103515245 + 12345;
  unsigned char bytes[3] = {rank, rank >> 8, rank >> 16};
  int narrow = (int)wide, product;
  if (narrow != wide || __builtin_mul_overflow(ranks, n, &product)) narrow = -1;
  sink = state + (double)bytes[0] + narrow;
}

static void own_slots(int n) {
  int *sizes = calloc((size_t)ranks, sizeof *sizes), on_root = rank ? 0 : n;
  sizes[rank] = n;
  MPI_Allreduce(MPI_IN_PLACE, sizes, ranks, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, &on_root, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (sizes[ranks / 3] != n || on_root != n) give_up("a sum is wrong");
  free(sizes);
}

static void conserved(int n) {
  int own = n / ranks + (rank < n % ranks), all;
  MPI_Allreduce(&own, &all, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (all != n) give_up("cells were lost");
}

static void asks_its_neighbour(int n) {
  int left = (rank + ranks - 1) % ranks, wanted = (rank + 1) % ranks * 8, asked, own[8] = {n};
  MPI_Sendrecv(&wanted, 1, MPI_INT, wanted / 8, 0, &asked, 1, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  sink = own[asked - rank * 8];
}

static void behind_a_neighbour(int n) {
  asks_its_neighbour(n);
  offset(n);
}

static void counts_the_odd_ranks(int n) {
  int odd = rank % 2, all, spare[2] = {0, 0};
  MPI_Allreduce(&odd, &all, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  int error = all - ranks / 2;
  sink = error * n;
  if (n % 2) MPI_Allreduce(MPI_IN_PLACE, spare, 1 + (error && rank), MPI_INT, MPI_MAX, MPI_COMM_WORLD);
}

static void serves_all(int n) {
  long long own = n, all = 0;
  for (int tag = 0; tag < 2; tag++) {
    if (rank) MPI_Send(&own, 1, MPI_LONG_LONG, 0, tag, MPI_COMM_WORLD);
    for (int other = 1; !rank && other < ranks; other++, all += own)
      MPI_Recv(&own, 1, MPI_LONG_LONG, tag ? other : MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  if (!rank && all != 2LL * n * (ranks - 1)) give_up("a message was lost");
}

static void writes(int n) {
  if (rank) return;
  for (const char **path = (const char *[]){"result", "kept/result", "../above", getenv("ELSEWHERE"), NULL}; *path; path++) {
    FILE *file = fopen(*path, "a+");
    char first[8] = "";
    if (!file || !fgets(first, sizeof first, file) || strcmp(first, "mine") != 0) give_up("the input is not there");
    fprintf(file, "%d", n);
    fclose(file);
    fclose(fopen(*path, "w"));
    remove(*path);
  }
  if (system("rm -rf kept/* && mkdir kept/new")) give_up("the shell failed");
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (argc != 3) give_up("usage: faults NAME SIZE");
  int n = atoi(argv[2]);
#define CASE(name) if (strcmp(argv[1], #name) == 0) name(n);
  CASE(offset) CASE(shared_out) CASE(packed) CASE(in_a_float) CASE(named) CASE(table) CASE(gathered) CASE(displaced)
  CASE(counts_tags_down) CASE(tagged) CASE(capped) CASE(quiet) CASE(in_rows) CASE(whole_grid) CASE(datatypes)
  CASE(far_in_a_file) CASE(too_few_ranks) CASE(fills_the_disk) CASE(counts_the_odd_ranks)
  CASE(hashes) CASE(own_slots) CASE(conserved) CASE(asks_its_neighbour) CASE(behind_a_neighbour) CASE(serves_all) CASE(writes)
  MPI_Finalize();
  return 0;
}
