/* The values that set-up code handled, from which the analysis learns which input is which parameter. */
#include "profile.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>

enum { CAPACITY = 1 << 13, MAX_STEPS = 64, BATCH = 256 };

/* Probes lie side by side, and a small table finds them. Every page that is touched costs each emulated rank a fault. */
static struct probe {
  uint64_t number;
  _Atomic int varies;
  double value;
} probes[CAPACITY];
static _Atomic uint16_t positions[CAPACITY]; /* in `probes`, plus one; 0 while the slot is free */
static _Atomic int probes_made, has_overflowed;

static struct probe *probe_in(const _Atomic uint16_t *slot) { return slot && *slot ? &probes[*slot - 1] : NULL; }

/* Its own slot, or the free one that it would take. */
static _Atomic uint16_t *slot_for(uint64_t number) {
  for (uint64_t step = 0; step < MAX_STEPS; step++) {
    _Atomic uint16_t *slot = &positions[((number >> 1) + step) % CAPACITY];
    if (!*slot || probe_in(slot)->number == number) return slot;
  }
  return NULL;
}

void scalejudge_record(uint64_t number, double value) {
  for (_Atomic uint16_t *slot; !has_overflowed && (slot = slot_for(number));) {
    struct probe *known = probe_in(slot);
    if (known && known->number != number) continue; /* another thread has just taken the slot */
    if (known) {
      if (known->value != value) known->varies = 1;
      return;
    }
    int position = probes_made++;
    if (position >= CAPACITY) break;
    probes[position].number = number;
    probes[position].value = value;
    if (atomic_compare_exchange_strong(slot, &(uint16_t){0}, (uint16_t)(position + 1))) return;
  }
  has_overflowed = 1;
}

/* A rank that never ran the probe has the empty range. The upper end is negated, so one minimum gives both. */
static void describe(uint64_t number, double range[2]) {
  const struct probe *probe = probe_in(slot_for(number));
  int is_absent = !probe && !has_overflowed, is_steady = probe && !has_overflowed && !probe->varies && isfinite(probe->value);
  range[0] = is_absent ? INFINITY : is_steady ? probe->value : -INFINITY;
  range[1] = is_absent ? INFINITY : is_steady ? -probe->value : -INFINITY;
}

void sj_reduce_probes(MPI_Comm world) {
  int rank, next = 0;
  PMPI_Comm_rank(world, &rank);
  for (int count = BATCH; count == BATCH;) {
    uint64_t numbers[BATCH] = {0};
    double own[BATCH][2], all[BATCH][2];
    for (count = 0; rank == 0 && next < CAPACITY && count < BATCH; next++)
      if (positions[next]) numbers[count++] = probe_in(&positions[next])->number;
    PMPI_Bcast(numbers, (int)sizeof numbers, MPI_BYTE, 0, world);
    for (count = 0; count < BATCH && numbers[count]; count++) describe(numbers[count], own[count]);
    if (count) PMPI_Reduce(own, all, 2 * count, MPI_DOUBLE, MPI_MIN, 0, world);
    for (int i = 0; rank == 0 && i < count; i++)
      if (all[i][0] != -all[i][1]) probe_in(slot_for(numbers[i]))->varies = 1;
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
    const struct probe *probe = probe_in(&positions[i]);
    if (!probe) continue;
    uint64_t bits;
    memcpy(&bits, &probe->value, sizeof bits);
    fprintf(file, "%s\"%" PRIu64 "\":", count++ ? "," : "", probe->number);
    if (!probe->varies)
      fprintf(file, "\"%016" PRIx64 "\"", bits);
    else
      fputs("null", file);
  }
  fputc('}', file);
}
