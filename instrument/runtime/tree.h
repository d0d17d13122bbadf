/* The call tree that each thread builds while the program runs. */
#ifndef SCALEJUDGE_TREE_H
#define SCALEJUDGE_TREE_H

#include "scalejudge.h"

#include <time.h>

struct scalejudge_node {
  const struct scalejudge_region *region; /* null at a thread's root */
  struct scalejudge_node *parent, *first_child, *next_sibling;
  struct scalejudge_node *last_entered;
  struct scalejudge_node *folds_into; /* the ancestor that a recursive call re-enters */
  uint64_t started;                   /* zero while this visit is not being timed */
  uint64_t ticks;                     /* inclusive */
  uint64_t visits, bytes;
  uint32_t untimed_left, weight;
  uint64_t counters[];
};

struct sj_thread {
  struct scalejudge_node *root;
  struct sj_thread *next;
};

static inline uint64_t sj_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

static inline uint64_t sj_ticks(void) {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#else
  return sj_nanoseconds();
#endif
}

double sj_seconds_per_tick(void);
struct sj_thread *sj_threads(void);
struct scalejudge_module *sj_modules(void);

/* Credits the calling thread's open regions with their time and blocks so far. */
void sj_settle(void);

#endif
