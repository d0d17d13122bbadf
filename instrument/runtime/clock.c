/* Times visits. Reading the clock costs more than a short region does, so such a region is timed on a random
 * sample of its visits. Only integers are used, since the program may trap or test floating-point flags. */
#include "clock.h"

#include "scorep.h"

#include <time.h>

enum { LONGEST_GAP = 8191, MANY_TIMES = 4 };

static uint64_t clock_cost;
static SCALEJUDGE_PER_THREAD uint32_t random_state;

#ifdef SCALEJUDGE_SIMGRID
#include <mpi.h>

/* A tick is a simulated nanosecond. Each reading suspends the rank, so fewer are taken. */
enum { ALWAYS_TIMED_VISITS = 16, TICKS_PER_SAMPLE = 1 << 17, DISTURBED_TICKS = 1 << 22 };

static int has_started;

static uint64_t ticks(void) { return has_started ? (uint64_t)(PMPI_Wtime() * 1e9) : 0; }

double sj_seconds_per_tick(void) { return 1e-9; }

void sj_mpi_has_started(void) {
  if (has_started) sj_spoil("SimGrid's ranks share their globals; leave smpi/privatization on");
  has_started = 1;
}

#else
enum { ALWAYS_TIMED_VISITS = 256, TICKS_PER_SAMPLE = 1 << 16, DISTURBED_TICKS = 1 << 18 };

static uint64_t first_tick, first_nanosecond;

static uint64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

static inline uint64_t ticks(void) {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#else
  return nanoseconds();
#endif
}

__attribute__((constructor(101))) static void calibrate(void) {
  clock_cost = UINT64_MAX;
  for (int attempt = 0; attempt < 64; attempt++) {
    uint64_t before = ticks(), cost = ticks() - before;
    if (cost < clock_cost) clock_cost = cost;
  }
  first_nanosecond = nanoseconds();
  first_tick = ticks();
}

double sj_seconds_per_tick(void) {
  return 1e-9 * (double)(nanoseconds() - first_nanosecond) / (double)(ticks() - first_tick);
}

void sj_mpi_has_started(void) {}
#endif

static uint64_t ticks_since(uint64_t started) {
  uint64_t now = ticks() + 1;
  return now > started + clock_cost ? now - started - clock_cost : 0;
}

/* `typical` is the time of one visit like those that have passed untimed. */
static void estimate(struct sj_node *node, int64_t untimed, uint64_t typical) {
  uint64_t estimated = (uint64_t)untimed * typical;
  int64_t before = node->blocks_accounted, added = node->counts.region->is_leaf ? sj_blocks(node) - before : 0;
  /* Far more blocks than usual mean that a long visit went by among the short ones. */
  if (before > 0 && added / (untimed + 1) > MANY_TIMES * (1 + before / node->visits_accounted))
    estimated = (((node->ticks + node->estimated_ticks) << 8) / (uint64_t)before * (uint64_t)added) >> 8;
  node->estimated_ticks += estimated;
}

static uint64_t mean_ticks(const struct sj_node *node) {
  return (node->ticks + node->estimated_ticks) / (uint64_t)node->visits_accounted;
}

static int64_t next_gap(struct sj_node *node) {
  int64_t visits = node->visits_accounted;
  if (visits < ALWAYS_TIMED_VISITS || node->counts.region->kind == SCALEJUDGE_MPI ||
      node->ticks + node->estimated_ticks >= (uint64_t)visits * (TICKS_PER_SAMPLE / 2))
    return 0;
  uint64_t longest = 2 * TICKS_PER_SAMPLE / (mean_ticks(node) + 1);
  if (longest > (uint64_t)visits / 8) longest = (uint64_t)visits / 8;
  if (longest > LONGEST_GAP) longest = LONGEST_GAP;
  if (node->counts.region->is_leaf) node->blocks_accounted = sj_blocks(node);
  random_state = random_state * 1664525u + 1013904223u;
  return (int64_t)((random_state >> 16) * (longest + 1) >> 16);
}

void scalejudge_start(struct scalejudge_node *counts) {
  struct sj_node *node = sj_node_of(counts);
  sj_scorep_enter(node);
  if (!node->folds_into)
    node->started = ticks() + 1;
  else if (!SJ_HEARS_EVERY_VISIT)
    sj_grant(node, INT64_MAX / 2);
}

void scalejudge_stop(struct scalejudge_node *counts) {
  struct sj_node *node = sj_node_of(counts);
  if (node->started) {
    uint64_t elapsed = ticks_since(node->started);
    int64_t untimed = sj_visits(node) - node->visits_accounted + counts->countdown;
    /* A visit that lost the processor says nothing about the untimed ones before it. */
    if (untimed > 0) estimate(node, untimed, elapsed < DISTURBED_TICKS ? elapsed : mean_ticks(node));
    node->started = 0;
    node->ticks += elapsed;
    node->visits_accounted = sj_visits(node);
    sj_grant(node, SJ_HEARS_EVERY_VISIT ? 0 : next_gap(node));
  }
  sj_scorep_leave(node);
}

void sj_settle_open_visits(void) {
  uint64_t now = ticks() + 1;
  for (struct sj_node *node = sj_node_of(scalejudge_current); node; node = node->parent)
    if (node->started) {
      node->ticks += now > node->started ? now - node->started : 0;
      node->started = now;
    }
#ifdef SCALEJUDGE_SIMGRID
  sj_own_root()->ticks = now;
#else
  sj_own_root()->ticks = now - first_tick;
#endif
}

void sj_settle_untimed_visits(struct sj_node *node) {
  int64_t untimed = sj_visits(node) - node->visits_accounted;
  if (node->counts.countdown < 0) untimed += node->counts.countdown;
  if (untimed > 0 && node->visits_accounted) estimate(node, untimed, mean_ticks(node));
}
