/* Entering and leaving regions. Each thread owns its tree, so the hot path takes no lock. */
#include "tree.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Reading the clock costs as much as a short region does, so such a region is timed on a random sample
 * of its visits. Counts stay exact. */
enum { ALWAYS_TIMED_VISITS = 256, SHORT_TICKS = 2048, LONGEST_GAP = 127, DISTURBED_TICKS = 1 << 17 };
enum { ARENA_BYTES = 1 << 16 };

_Thread_local uint64_t scalejudge_blocks;
_Thread_local struct scalejudge_node *scalejudge_current;

static _Thread_local struct scalejudge_node *thread_root;
static _Thread_local char *arena;
static _Thread_local size_t arena_left;
static _Thread_local uint32_t random_state = 1;

static _Atomic(struct sj_thread *) threads;
static _Atomic(struct scalejudge_module *) modules;
static _Atomic(struct scalejudge_node *) forking;
static uint64_t first_tick, first_nanosecond, clock_cost;

__attribute__((constructor(101))) static void start_clock(void) {
  clock_cost = UINT64_MAX;
  for (int attempt = 0; attempt < 64; attempt++) {
    uint64_t before = sj_ticks(), cost = sj_ticks() - before;
    if (cost < clock_cost) clock_cost = cost;
  }
  first_nanosecond = sj_nanoseconds();
  first_tick = sj_ticks();
}

double sj_seconds_per_tick(void) {
  return 1e-9 * (double)(sj_nanoseconds() - first_nanosecond) / (double)(sj_ticks() - first_tick);
}

struct sj_thread *sj_threads(void) { return threads; }

struct scalejudge_module *sj_modules(void) { return modules; }

void scalejudge_register(struct scalejudge_module *module) {
  module->next = modules;
  while (!atomic_compare_exchange_weak(&modules, &module->next, module)) {}
}

/* Not malloc: the program may bring its own, compiled with counters. */
static void *allocate(size_t bytes) {
  if (bytes > arena_left) {
    arena_left = bytes > ARENA_BYTES ? bytes : ARENA_BYTES;
    arena = mmap(NULL, arena_left, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (arena == MAP_FAILED) {
      perror("scalejudge: no memory for the call tree");
      abort();
    }
  }
  arena_left -= bytes;
  arena += bytes;
  return arena - bytes;
}

static struct scalejudge_node *new_node(const struct scalejudge_region *region) {
  size_t counters = 1 + 2 * (size_t)(region ? region->loops : 0);
  struct scalejudge_node *node = allocate(sizeof *node + counters * sizeof *node->counters);
  node->region = region;
  node->weight = 1;
  return node;
}

static struct scalejudge_node *root(void) {
  if (!thread_root) {
    struct sj_thread *thread = allocate(sizeof *thread);
    thread->root = thread_root = new_node(NULL);
    thread->next = threads;
    while (!atomic_compare_exchange_weak(&threads, &thread->next, thread)) {}
  }
  return thread_root;
}

__attribute__((noinline)) static struct scalejudge_node *child_of(struct scalejudge_node *parent,
                                                                  const struct scalejudge_region *region) {
  struct scalejudge_node **link = &parent->first_child;
  while (*link && (*link)->region != region) link = &(*link)->next_sibling;
  if (!*link) {
    struct scalejudge_node *child = new_node(region);
    child->parent = parent;
    for (struct scalejudge_node *ancestor = parent; ancestor; ancestor = ancestor->parent)
      if (ancestor->region == region) child->folds_into = ancestor;
    *link = child;
  }
  return parent->last_entered = *link;
}

static inline void credit_blocks(struct scalejudge_node *node) {
  node->counters[0] += scalejudge_blocks;
  scalejudge_blocks = 0;
}

uint64_t *scalejudge_enter(const struct scalejudge_region *region) {
  struct scalejudge_node *parent = scalejudge_current ? scalejudge_current : root();
  struct scalejudge_node *node = parent->last_entered;
  if (!node || node->region != region) node = child_of(parent, region);
  if (node->folds_into) return node->folds_into->counters;
  credit_blocks(parent);
  scalejudge_current = node;
  node->visits++;
  if (node->untimed_left)
    node->untimed_left--;
  else
    node->started = sj_ticks();
  return node->counters;
}

__attribute__((noinline)) static void stop_clock(struct scalejudge_node *node) {
  uint64_t now = sj_ticks();
  uint64_t elapsed = now > node->started + clock_cost ? now - node->started - clock_cost : 0;
  node->started = 0;
  /* A visit that lost the processor says nothing about the untimed ones before it. */
  uint64_t typical = elapsed < DISTURBED_TICKS ? elapsed : node->ticks / node->visits;
  node->ticks += elapsed + (node->weight - 1) * typical;
  node->weight = 1;
  if (node->visits >= ALWAYS_TIMED_VISITS && node->ticks < SHORT_TICKS * node->visits &&
      node->region->kind != SCALEJUDGE_MPI) {
    random_state = random_state * 1664525u + 1013904223u;
    node->untimed_left = (random_state >> 16) & LONGEST_GAP;
    node->weight += node->untimed_left;
  }
}

void scalejudge_return_to(struct scalejudge_node *target) {
  struct scalejudge_node *node = scalejudge_current;
  if (node && node != target) credit_blocks(node);
  for (; node && node != target; node = node->parent)
    if (node->started) stop_clock(node);
  scalejudge_current = target;
}

void scalejudge_fork(void) { forking = scalejudge_current; }

static struct scalejudge_node *same_path_here(const struct scalejudge_node *other) {
  return other->region ? child_of(same_path_here(other->parent), other->region) : root();
}

uint64_t *scalejudge_join(const struct scalejudge_region *region) {
  struct scalejudge_node *announced = forking;
  if (scalejudge_current || !announced || announced->region != region) return scalejudge_enter(region);
  credit_blocks(root());
  scalejudge_current = same_path_here(announced);
  return scalejudge_current->counters;
}

void sj_settle(void) {
  uint64_t now = sj_ticks();
  credit_blocks(scalejudge_current ? scalejudge_current : root());
  for (struct scalejudge_node *node = scalejudge_current; node; node = node->parent)
    if (node->started) {
      node->ticks += now - node->started;
      node->started = now;
    }
}
