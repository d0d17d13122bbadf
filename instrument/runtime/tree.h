/* The call tree that each thread builds while the program runs. */
#ifndef SCALEJUDGE_TREE_H
#define SCALEJUDGE_TREE_H

#include "scalejudge.h"

#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>

/* What can pass a limit at scale, as far as one call path took it. */
enum sj_peak {
  SJ_TAG,
  SJ_COUNT,
  SJ_DISPLACEMENT,
  SJ_SUM,
  SJ_REQUESTS,
  SJ_PERSISTENT_REQUESTS,
  SJ_DATATYPES,
  SJ_COMMUNICATORS,
  SJ_PATH_READ,
  SJ_PATH_WRITTEN,
  SJ_READS,
  SJ_WRITES,
  SJ_ALLOCATION_LINE,
  SJ_PEERS,
  SJ_PRINTS,
  SJ_PRINT_LINE,
  SJ_MEMBERS, /* of the largest communicator that an MPI call was given */
  SJ_MEMBERS_ON_HOST, /* the same, of those that were split by host */
  /* These add up over a rank's threads. */
  SJ_FILES_WRITTEN,
  SJ_ALLOCATED,
  SJ_HELD_AT_PEAK,
  SJ_PEAKS
};

struct sj_node {
  struct sj_node *parent;
  struct sj_node *_Atomic first_child, *_Atomic next_sibling;
  /* A recursive call counts in a node of its own, which is never timed and ends up added to this one. */
  struct sj_node *folds_into;
  int has_recursion; /* among its children */
  int64_t granted; /* visits are this less the countdown */
  uint64_t bytes;
  int64_t peaks[SJ_PEAKS];
  _Atomic int64_t held; /* bytes that it allocated and that are not freed yet; any thread may free them */
  int64_t largest_allocation, peaks_known;
  int64_t foreign_heap_before; /* plus one, while a visit to a library is being weighed */
  int has_changed_heap;

  int64_t blocks_seen, visits_seen, open_visit; /* by the logical clock */
  uint32_t site;

  uint64_t started; /* the clock plus one, while a visit is being timed */
  uint64_t ticks, estimated_ticks; /* inclusive: of the timed visits, and of the others */
  int64_t visits_accounted, blocks_accounted;

#ifdef SCALEJUDGE_SCOREP
  void *scorep_region;
  int64_t blocks_reported;
#endif

  struct sj_path *path; /* these three serve the merge at the end */
  double least_ticks, likely_ticks;

  struct scalejudge_node counts;
};

struct sj_thread {
  struct sj_node *root;
  struct sj_thread *next, *next_idle;
  char *arena;
  size_t arena_left;
  const struct sj_node *last_origin;
  struct sj_node *last_mirror;
};

/* Not a mutex, which Score-P would measure. Each is held for a few instructions. */
static inline void sj_lock(atomic_flag *lock) {
  while (atomic_flag_test_and_set(lock)) sched_yield();
}

static inline struct sj_node *sj_node_of(struct scalejudge_node *counts) {
  return (struct sj_node *)((char *)counts - offsetof(struct sj_node, counts));
}

static inline void sj_raise(enum sj_peak peak, int64_t value) {
  int64_t *highest = &sj_node_of(scalejudge_current)->peaks[peak];
  if (value > *highest) *highest = value;
}

/* The nearest node that stands for a visit of its own. */
static inline struct sj_node *sj_owner(struct sj_node *node) { return node->folds_into ? node->parent : node; }

static inline int64_t sj_visits(const struct sj_node *node) { return node->granted - node->counts.countdown; }

/* Lets the next `visits` pass without a call to the back end. */
static inline void sj_grant(struct sj_node *node, int64_t visits) {
  node->granted += visits - node->counts.countdown;
  node->counts.countdown = visits;
}

int64_t sj_blocks(const struct sj_node *node);
int64_t sj_entries(const struct sj_node *node, uint32_t loop);
int64_t sj_trips(const struct sj_node *node, uint32_t loop);

/* The calling thread's node for a visit of `region` from `parent`. It is made if need be. */
struct sj_node *sj_child(struct sj_node *parent, struct scalejudge_region *region);

/* The calling thread's node for the call path of `origin`, which may belong to any thread. */
struct sj_node *sj_mirror(const struct sj_node *origin);

struct sj_thread *sj_threads(void);
struct sj_node *sj_own_root(void);
void sj_retire_thread(void);
struct scalejudge_module *sj_modules(void);

/* Brings the node's SJ_HELD_AT_PEAK up to date. */
void sj_settle_allocations(struct sj_node *node);
int64_t sj_most_bytes(void);

/* Around a timed visit to code without counters, whose allocations only the C library knows of. */
void sj_before_library(struct sj_node *node);
void sj_after_library(struct sj_node *node);

/* Once there is a reason that the counts cannot be trusted, no profile is written. */
void sj_spoil(const char *reason);
const char *sj_spoiled(void);

#endif
