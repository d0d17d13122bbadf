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
#include <simgrid/engine.h>
#include <simgrid/host.h>
#include <stdlib.h>

/* A tick is a simulated nanosecond. A reading is dear, so fewer are taken. */
enum { ALWAYS_TIMED_VISITS = 16, TICKS_PER_SAMPLE = 1 << 17, DISTURBED_TICKS = 1 << 22 };

static int has_started;

/* With SCALEJUDGE_FLOPS_A_BLOCK, computation is counted, not timed: all ranks share one core and its caches,
 * so its time on this machine grows with p for no fault of the program. A library's call is still timed. */
static double flops_a_block, library_flops, flops_charged;

static int64_t blocks_below(const struct sj_node *node) {
  int64_t blocks = sj_blocks(node);
  for (const struct sj_node *child = node->first_child; child; child = child->next_sibling) blocks += blocks_below(child);
  return blocks;
}

static double flops_owed(void) {
  return flops_a_block * (double)blocks_below(sj_own_root()) + library_flops - flops_charged;
}

/* A nanosecond of this machine is one flop, as on a host of 1 Gflop/s. */
static double processor_flops(void) {
  struct timespec now;
  (clock_gettime)(CLOCK_THREAD_CPUTIME_ID, &now); /* not SimGrid's macro */
  return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static int is_timed_library(const struct sj_node *node) {
  return flops_a_block && node->counts.region->kind == SCALEJUDGE_LIBRARY;
}

static double library_started;

static void before_visit(const struct sj_node *node) {
  if (is_timed_library(node)) library_started = processor_flops();
  if (!flops_a_block || node->counts.region->kind != SCALEJUDGE_MPI) return;
  double owed = flops_owed();
  flops_charged += owed;
  library_started = 0; /* other ranks run from here on */
  if (owed > 0) smpi_execute_flops(owed);
}

static void after_visit(const struct sj_node *node) {
  if (is_timed_library(node) && library_started) library_flops += processor_flops() - library_started;
  library_started = 0;
}

static uint64_t ticks(void) {
  if (!has_started) return 0;
  if (!flops_a_block) return (uint64_t)(PMPI_Wtime() * 1e9);
  return (uint64_t)((simgrid_get_clock() + flops_owed() / sg_host_get_speed(sg_host_self())) * 1e9);
}

double sj_seconds_per_tick(void) { return 1e-9; }

void sj_mpi_has_started(void) {
  if (has_started) sj_spoil("SimGrid's ranks share their globals; leave smpi/privatization on");
  has_started = 1;
  const char *flops = getenv("SCALEJUDGE_FLOPS_A_BLOCK");
  flops_a_block = flops ? atof(flops) : 0;
  flops_charged = flops_owed();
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

static inline int is_timed_library(const struct sj_node *node) { return (void)node, 0; }
static inline void before_visit(const struct sj_node *node) { (void)node; }
static inline void after_visit(const struct sj_node *node) { (void)node; }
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
  if (visits < ALWAYS_TIMED_VISITS || node->counts.region->kind == SCALEJUDGE_MPI || is_timed_library(node) ||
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
  if (!node->folds_into) {
    if (counts->region->callee == SCALEJUDGE_UNSEEN) sj_before_library(node);
    before_visit(node);
    node->started = ticks() + 1;
  } else if (!SJ_HEARS_EVERY_VISIT) {
    sj_grant(node, INT64_MAX / 2);
  }
}

void scalejudge_stop(struct scalejudge_node *counts) {
  struct sj_node *node = sj_node_of(counts);
  if (node->started) {
    after_visit(node);
    uint64_t elapsed = ticks_since(node->started);
    int64_t untimed = sj_visits(node) - node->visits_accounted + counts->countdown;
    /* A visit that lost the processor says nothing about the untimed ones before it. */
    if (untimed > 0) estimate(node, untimed, elapsed < DISTURBED_TICKS ? elapsed : mean_ticks(node));
    node->started = 0;
    node->ticks += elapsed;
    if (node->foreign_heap_before) sj_after_library(node);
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
