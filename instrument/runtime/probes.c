/* The values that set-up code handled, from which the analysis learns which input is which parameter. */
#include "profile.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>

enum { CAPACITY = 1 << 13, MAX_STEPS = 64, BATCH = 256 };
enum state { FILLING, STEADY, VARIES };

static struct probe {
  _Atomic uint64_t number; /* 0 while the slot is free */
  _Atomic uint64_t state;
  double value;
} table[CAPACITY];
static _Atomic int has_overflowed;

static struct probe *find(uint64_t number) {
  for (uint64_t step = 0; step < MAX_STEPS; step++) {
    struct probe *slot = &table[((number >> 1) + step) % CAPACITY];
    if (slot->number == number || !slot->number) return slot;
  }
  return NULL;
}

void scalejudge_record(uint64_t number, double value) {
  for (struct probe *slot; (slot = find(number));) {
    uint64_t owner = slot->number, filling = FILLING;
    if (!owner && atomic_compare_exchange_strong(&slot->number, &owner, number)) {
      slot->value = value;
      atomic_compare_exchange_strong(&slot->state, &filling, STEADY);
      return;
    }
    if (owner == number) {
      uint64_t state = slot->state;
      if (state == FILLING || (state == STEADY && slot->value != value)) slot->state = VARIES;
      return;
    }
  }
  has_overflowed = 1;
}

/* A rank that never ran the probe has the empty range. The upper end is negated, so one minimum gives both. */
static void describe(uint64_t number, double range[2]) {
  const struct probe *slot = find(number);
  int is_absent = slot && !slot->number, is_steady = slot && slot->state == STEADY && isfinite(slot->value);
  range[0] = is_absent ? INFINITY : is_steady ? slot->value : -INFINITY;
  range[1] = is_absent ? INFINITY : is_steady ? -slot->value : -INFINITY;
}

void sj_reduce_probes(MPI_Comm world) {
  int rank, next = 0;
  PMPI_Comm_rank(world, &rank);
  for (int count = BATCH; count == BATCH;) {
    uint64_t numbers[BATCH] = {0};
    double own[BATCH][2], all[BATCH][2];
    for (count = 0; rank == 0 && next < CAPACITY && count < BATCH; next++)
      if (table[next].number) numbers[count++] = table[next].number;
    PMPI_Bcast(numbers, (int)sizeof numbers, MPI_BYTE, 0, world);
    for (count = 0; count < BATCH && numbers[count]; count++) describe(numbers[count], own[count]);
    if (count) PMPI_Reduce(own, all, 2 * count, MPI_DOUBLE, MPI_MIN, 0, world);
    for (int i = 0; rank == 0 && i < count; i++)
      if (all[i][0] != -all[i][1]) find(numbers[i])->state = VARIES;
  }
}

/* A value is written as its bits, which no locale changes. */
void sj_write_probes(FILE *file) {
  if (has_overflowed) {
    fputs("null", file);
    return;
  }
  fputc('{', file);
  for (int i = 0, count = 0; i < CAPACITY; i++) {
    uint64_t bits, number = table[i].number;
    if (!number) continue;
    memcpy(&bits, &table[i].value, sizeof bits);
    fprintf(file, "%s\"%" PRIu64 "\":", count++ ? "," : "", number);
    if (table[i].state == STEADY)
      fprintf(file, "\"%016" PRIx64 "\"", bits);
    else
      fputs("null", file);
  }
  fputc('}', file);
}
