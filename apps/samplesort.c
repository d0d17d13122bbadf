/* Sample sort of n random keys a rank (weak scaling). Usage: samplesort N
 *
 * True scaling: local sorts n*log2(n); the samples and the all-to-all exchange grow with p, which is inherent
 * and reported as a hazard.
 * -DPLANT_FAULT: the received runs are "nearly sorted", so an insertion sort finishes them: n**2, not the
 * n*log2(n) that its comment declares. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { SAMPLES = 64 };

static uint32_t key_number(uint64_t index) {
  index = (index + 1) * 0x9e3779b97f4a7c15u;
  index = (index ^ (index >> 29)) * 0xd6e8feb86659fd93u;
  return (uint32_t)(index >> 32);
}

static void generate(uint32_t *keys, int n, int rank) {
  for (int i = 0; i < n; i++) keys[i] = key_number((uint64_t)rank * n + i);
}

static void merge_sort(uint32_t *keys, uint32_t *spare, int count) {
  if (count < 2) return;
  int half = count / 2, left = 0, right = half;
  merge_sort(keys, spare, half);
  merge_sort(keys + half, spare, count - half);
  for (int i = 0; i < count; i++)
    spare[i] = right == count || (left < half && keys[left] <= keys[right]) ? keys[left++] : keys[right++];
  for (int i = 0; i < count; i++) keys[i] = spare[i];
}

static void choose_splitters(const uint32_t *sorted, int n, int ranks, uint32_t *splitters) {
  uint32_t mine[SAMPLES], *all = calloc(2 * (size_t)ranks * SAMPLES, sizeof *all);
  for (int i = 0; i < SAMPLES; i++) mine[i] = sorted[(long)i * n / SAMPLES];
  MPI_Allgather(mine, SAMPLES, MPI_UINT32_T, all, SAMPLES, MPI_UINT32_T, MPI_COMM_WORLD);
  merge_sort(all, all + ranks * SAMPLES, ranks * SAMPLES);
  for (int rank = 0; rank < ranks; rank++) splitters[rank] = all[rank * SAMPLES];
  free(all);
}

// scalejudge: cost n + p
static void count_buckets(const uint32_t *sorted, int n, int ranks, const uint32_t *splitters, int *counts) {
  int bucket = 0;
  for (int i = 0; i < n; i++) {
    while (bucket + 1 < ranks && sorted[i] >= splitters[bucket + 1]) bucket++;
    counts[bucket]++;
  }
}

static int prefix_sums(const int *counts, int *offsets, int ranks) {
  int total = 0;
  for (int rank = 0; rank < ranks; rank++) {
    offsets[rank] = total;
    total += counts[rank];
  }
  return total;
}

/* Returns this rank's bucket, with room for as many keys again. */
static uint32_t *exchange(const uint32_t *sorted, int n, int ranks, const uint32_t *splitters, int *received) {
  int *out = calloc(4 * (size_t)ranks, sizeof *out), *out_offsets = out + ranks;
  int *in = out + 2 * ranks, *in_offsets = out + 3 * ranks;
  count_buckets(sorted, n, ranks, splitters, out);
  MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD);
  prefix_sums(out, out_offsets, ranks);
  *received = prefix_sums(in, in_offsets, ranks);
  uint32_t *bucket = calloc(2 * (size_t)*received + 1, sizeof *bucket);
  MPI_Alltoallv(sorted, out, out_offsets, MPI_UINT32_T, bucket, in, in_offsets, MPI_UINT32_T, MPI_COMM_WORLD);
  free(out);
  return bucket;
}

#ifdef PLANT_FAULT
// scalejudge: cost n*log2(n)
static void finish_bucket(uint32_t *bucket, int count) {
  for (int i = 1; i < count; i++) {
    uint32_t key = bucket[i];
    int j = i;
    for (; j > 0 && bucket[j - 1] > key; j--) bucket[j] = bucket[j - 1];
    bucket[j] = key;
  }
}
#else
static void finish_bucket(uint32_t *bucket, int count) { merge_sort(bucket, bucket + count, count); }
#endif

/* In order within and across ranks, and the same keys as at the start. */
static int verify(const uint32_t *bucket, int count, int n, int rank) {
  uint32_t last = count ? bucket[count - 1] : 0, before = 0;
  MPI_Exscan(&last, &before, 1, MPI_UINT32_T, MPI_MAX, MPI_COMM_WORLD);
  if (rank == 0) before = 0;
  int64_t faults[3] = {0, count - n, 0};
  for (int i = 0; i < count; i++) {
    faults[0] += bucket[i] < before;
    before = bucket[i];
    faults[2] += bucket[i];
  }
  for (int i = 0; i < n; i++) faults[2] -= key_number((uint64_t)rank * n + i);
  MPI_Allreduce(MPI_IN_PLACE, faults, 3, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  return !faults[0] && !faults[1] && !faults[2];
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = argc > 1 ? atoi(argv[1]) : 4096, rank, ranks;
  if (n < SAMPLES) {
    fprintf(stderr, "usage: samplesort N, with N at least %d\n", SAMPLES);
    return MPI_Abort(MPI_COMM_WORLD, 2);
  }
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  uint32_t *keys = calloc(2 * (size_t)n, sizeof *keys), *splitters = calloc((size_t)ranks, sizeof *splitters);
  int received; // scalejudge: received = n

  generate(keys, n, rank);
  merge_sort(keys, keys + n, n);
  choose_splitters(keys, n, ranks, splitters);
  uint32_t *bucket = exchange(keys, n, ranks, splitters, &received);
  finish_bucket(bucket, received);
  int correct = verify(bucket, received, n, rank);
  if (rank == 0) printf("smallest key %u: %s\n", bucket[0], correct ? "correct" : "WRONG");
  free(keys);
  free(splitters);
  free(bucket);
  MPI_Finalize();
  return !correct;
}
