/* Every size passes through a pipe, so symbolic execution loses it and only the runs can tell it. */
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

static volatile long work;
static struct { int n, edge[3], ranks, neighbours, primes, on_root, spare; } box;
struct link { struct link *next; };

static int hidden(int value) {
  int ends[2];
  if (pipe(ends) || write(ends[1], &value, sizeof value) < 0 || read(ends[0], &value, sizeof value) < 0) abort();
  return close(ends[0]) + close(ends[1]) + value;
}

void volume(void) {
  for (int k = 0; k < box.edge[2]; k++)
    for (int j = 0; j < box.edge[1]; j++)
      for (int i = -1; i <= box.edge[0]; i++) work++;
}
void triangle(int n) {
  for (short i = 0; i < n; i++)
    for (int j = 0; j < i; j++) work++;
}
void window(int low, int high) { for (int i = low; i < high; i++) work++; }
void rows(const int *length) {
  for (int i = 0; i < box.n; i++)
    for (int j = 0; j < length[i]; j++) work++;
}
void offsets(const int *start) {
  for (int i = 0; i < box.n; i++)
    for (int at = start[i]; at < start[i + 1]; at++) work++;
}
void halving(void) { for (int left = box.n * box.n; left > 1; left /= 2) work++; }
void all_ranks(void) { for (int other = 0; other < box.ranks; other++) work++; }
void on_root(void) { for (int other = 0; other < box.on_root; other++) work++; }
void neighbours(void) { for (int other = 0; other < box.neighbours; other++) work++; }
void primes(void) { for (int i = 0; i < box.primes; i++) work++; }
void past_100(void) { for (int i = 100; i < box.n; i++) work++; }
void chunks(void) {
  int count = (box.n + 4095) / 4096;
  for (int i = 0; i < count; i++) work++;
}
void at_least(int n) {
  int size = n > 500 ? n : 500;
  for (int i = 0; i < size; i++) work++;
}
void at_most(int n, int cap) {
  int size = n < cap ? n : cap;
  for (int i = 0; i < size; i++) work++;
}
void below_a_proved_cap(int n) { for (int i = 0; i < (n < 500 ? n : 500); i++) work++; }
void walk(const struct link *at) { for (; at; at = at->next) work++; }
void unused_option(void) {
  for (int i = 0; i < box.n; i++) work++;
  for (int i = 0; i < box.spare; i++) work++;
}
void beyond_the_runs(int ranks) {
  if (hidden(ranks) > 1000)
    for (int other = 0; other < ranks * hidden(1); other++) work++;
}
void relax(void) { for (int i = 0; i < box.n * box.n; i++) work++; }
void solve(void) {
  int most = hidden(1000), needed = hidden(box.n);
  for (int iteration = 0; iteration < most; iteration++) { // solver
    relax();
    if (hidden(iteration) == needed) break;
  }
}
void by_pointer(void) { for (int i = 0; i < box.n; i++) work++; }

void drive(int n, int rank, int ranks) {
  int grid[3] = {0}, *length = malloc(n * sizeof *length), count = 0;
  struct link *links = calloc(n, sizeof *links);
  MPI_Dims_create(ranks, 3, grid);
  for (int axis = 0, rest = rank; axis < 3; rest /= grid[axis++])
    box.edge[axis] = hidden(n / grid[axis] + (rest % grid[axis] < n % grid[axis]));
  for (int i = 0; i < n; i++) length[i] = hidden(1 + i % 3), links[i].next = i ? &links[i - 1] : NULL;
  for (int number = 2, factor; number < n * n; number++, count += factor == number - 1)
    for (factor = 2; number % factor;) factor++;
  box.n = hidden(n), box.ranks = hidden(ranks), box.primes = hidden(count), box.spare = hidden(0);
  box.neighbours = hidden(ranks < 27 ? ranks - 1 : 26), box.on_root = hidden(rank ? 0 : ranks);
  volume(), triangle(box.n), window(hidden(rank * n * n), hidden((rank + 1) * n * n)), rows(length), halving();
  all_ranks(), on_root(), neighbours(), primes(), walk(&links[hidden(n - 1)]), unused_option();
  beyond_the_runs(ranks), solve(), chunks(), at_least(box.n),
  at_most(box.n, hidden(500)), below_a_proved_cap(box.n), past_100();
  int *start = calloc(n + 1, sizeof *start);
  for (int i = 0; i < n; i++) start[i + 1] = start[i] + hidden(i % 2 ? n : 1 + i % 3);
  offsets(start);
  for (int i = 0; i < box.n; i++) ((void (*)(void))((char *)by_pointer + hidden(0)))();
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  drive(atoi(argv[1]), rank, ranks);
  return MPI_Finalize();
}
