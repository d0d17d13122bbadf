/* The bytes that the program and its libraries hold, by the call path that allocated them. */
#include "sections.h"
#include "tree.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>

enum { SHARD_BITS = 4, FIRST_SLOTS = 128 };

struct allocation {
  uintptr_t address;
  int64_t bytes;
  struct sj_node *node;
};

/* Several tables, so that threads seldom meet. */
static struct shard {
  _Alignas(64) atomic_flag lock;
  size_t size, used;
  struct allocation *slots;
} shards[1 << SHARD_BITS];

static _Atomic int64_t held_bytes, most_bytes, peaks_reached;

/* Neighbouring addresses stay neighbours, since a program tends to free them together. */
static uint64_t spread(uintptr_t address) { return ((uint64_t)address >> 12) * 0x9E3779B97F4A7C15u; }
static struct shard *shard_of(uintptr_t address) { return &shards[spread(address) >> (64 - SHARD_BITS)]; }
static size_t home_of(const struct shard *shard, uintptr_t address) {
  return (size_t)((spread(address) >> 24) + (address >> 4)) & (shard->size - 1);
}

static struct allocation *allocation_slot(const struct shard *shard, uintptr_t address) {
  size_t at = home_of(shard, address);
  while (shard->slots[at].address && shard->slots[at].address != address) at = (at + 1) & (shard->size - 1);
  return &shard->slots[at];
}

static int enlarge(struct shard *shard) {
  struct shard larger = {.size = shard->size ? 2 * shard->size : FIRST_SLOTS};
  int program_errno = errno;
  larger.slots = mmap(NULL, larger.size * sizeof *larger.slots, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  errno = program_errno;
  if (larger.slots == MAP_FAILED) return 0;
  for (size_t i = 0; i < shard->size; i++)
    if (shard->slots[i].address) *allocation_slot(&larger, shard->slots[i].address) = shard->slots[i];
  if (shard->size) munmap(shard->slots, shard->size * sizeof *shard->slots);
  shard->slots = larger.slots;
  shard->size = larger.size;
  return 1;
}

static void empty_slot(struct shard *shard, size_t gap) {
  size_t mask = shard->size - 1;
  for (size_t at = (gap + 1) & mask; shard->slots[at].address; at = (at + 1) & mask)
    if (((at - home_of(shard, shard->slots[at].address)) & mask) >= ((at - gap) & mask)) {
      shard->slots[gap] = shard->slots[at];
      gap = at;
    }
  shard->slots[gap].address = 0;
  shard->used--;
}

void sj_settle_allocations(struct sj_node *node) {
  /* What it holds has not changed since the last peak, unless it knows of that peak. */
  if (node->peaks_known != peaks_reached) node->peaks[SJ_HELD_AT_PEAK] = node->held;
  node->peaks_known = peaks_reached;
}

int64_t sj_most_bytes(void) { return most_bytes; }

static void hold(struct sj_node *node, int64_t bytes, int line) {
  sj_settle_allocations(node);
  int64_t own = atomic_fetch_add(&node->held, bytes) + bytes, all = atomic_fetch_add(&held_bytes, bytes) + bytes;
  if (own > node->peaks[SJ_ALLOCATED]) node->peaks[SJ_ALLOCATED] = own;
  if (bytes > node->largest_allocation) {
    node->largest_allocation = bytes;
    node->peaks[SJ_ALLOCATION_LINE] = line;
  }
  if (all > most_bytes) {
    atomic_store_explicit(&most_bytes, all, memory_order_relaxed);
    atomic_store_explicit(&peaks_reached, peaks_reached + 1, memory_order_relaxed);
  }
}

void scalejudge_allocated(struct scalejudge_node *counts, const void *block, int64_t bytes, int line) {
  if (!block || bytes <= 0) return;
  struct allocation made = {(uintptr_t)block, bytes, sj_node_of(counts)}, stale = {0};
  struct shard *shard = shard_of(made.address);
  sj_lock(&shard->lock);
  int has_room = 2 * shard->used < shard->size || enlarge(shard);
  if (has_room) {
    struct allocation *slot = allocation_slot(shard, made.address);
    stale = *slot;
    *slot = made;
    shard->used += !stale.address;
  }
  atomic_flag_clear_explicit(&shard->lock, memory_order_release);
  if (stale.address) hold(stale.node, -stale.bytes, 0); /* code without counters freed it */
  if (has_room) hold(made.node, bytes, line);
}

void scalejudge_freed(const void *block) {
  if (!block) return;
  struct shard *shard = shard_of((uintptr_t)block);
  sj_lock(&shard->lock);
  struct allocation *slot = shard->size ? allocation_slot(shard, (uintptr_t)block) : NULL;
  struct allocation ended = slot ? *slot : (struct allocation){0};
  if (ended.address) empty_slot(shard, (size_t)(slot - shard->slots));
  atomic_flag_clear_explicit(&shard->lock, memory_order_release);
  if (ended.address) hold(ended.node, -ended.bytes, 0);
}

#if defined __GLIBC__ && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 233 && !defined SCALEJUDGE_SIMGRID
/* Asking walks the heap's free lists. So only a call that allocates is weighed often, and only a long one for ever. */
enum { FEW_VISITS = 16, MANY_VISITS = 256, LEAST_WEIGHED_TICKS = 1 << 16, LEAST_CHANGE = 1 << 12 };

/* Weak, so that a static program with its own allocator does not link the C library's too. */
#pragma weak mallinfo2

static int64_t held_by_libraries;

/* All that is allocated but not booked: MPI's own memory, and what a library has taken since it was entered. */
static int64_t foreign_heap(void) {
  struct mallinfo2 heap = mallinfo2();
  int64_t foreign = (int64_t)(heap.uordblks + heap.hblkhd) - held_bytes;
  return foreign > 0 ? foreign : 0;
}

/* A handler may have interrupted malloc, whose lock would then never be free. Its signal is blocked meanwhile. */
static int may_be_in_a_handler(void) {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, NULL, &blocked);
  return !sigisemptyset(&blocked);
}

void sj_before_library(struct sj_node *node) {
  int64_t visits = node->visits_accounted;
  int is_due = visits < (node->has_changed_heap ? MANY_VISITS : FEW_VISITS) ||
               (node->has_changed_heap && node->ticks / (uint64_t)visits > LEAST_WEIGHED_TICKS);
  /* What another thread allocates meanwhile could not be told apart. */
  if (is_due && mallinfo2 && !sj_threads()->next && !may_be_in_a_handler()) node->foreign_heap_before = foreign_heap() + 1;
}

void sj_after_library(struct sj_node *node) {
  int64_t foreign = foreign_heap(), change = foreign + 1 - node->foreign_heap_before;
  node->foreign_heap_before = 0;
  if (sj_threads()->next || (change < LEAST_CHANGE && change > -LEAST_CHANGE)) return;
  /* A block may come and go unweighed, so the sum stays between nothing and what the heap really holds. */
  if (change > foreign) change = foreign;
  if (change < -held_by_libraries) change = -held_by_libraries;
  node->has_changed_heap = 1;
  held_by_libraries += change;
  hold(node, change, 0);
}
#else
void sj_before_library(struct sj_node *node) { (void)node; }
void sj_after_library(struct sj_node *node) { (void)node; }
#endif

void scalejudge_allocated_array(struct scalejudge_node *counts, const void *array, int line) {
  const struct sj_descriptor *descriptor = array;
  int64_t bytes = (int64_t)descriptor->element_bytes;
  for (int i = 0; i < descriptor->rank; i++) bytes *= descriptor->dimensions[i].extent;
  scalejudge_allocated(counts, descriptor->base, bytes, line);
}

void scalejudge_assigned_array(struct scalejudge_node *counts, const void *array, const void *before, int line) {
  const struct sj_descriptor *descriptor = array;
  if (descriptor->base == before) return;
  scalejudge_freed(before);
  scalejudge_allocated_array(counts, array, line);
}

void scalejudge_counts_datatype(struct scalejudge_node *counts, int change) {
  static _Atomic int64_t live;
  int64_t *peaks = sj_node_of(counts)->peaks, now = atomic_fetch_add(&live, change) + change;
  if (now < 0) live = 0; /* the parts of a datatype are freed without having been committed */
  if (change > 0 && now > peaks[SJ_DATATYPES]) peaks[SJ_DATATYPES] = now;
}

void scalejudge_allocated_on_stack(struct scalejudge_node *counts, int64_t bytes, int line) {
  struct sj_node *node = sj_node_of(counts);
  if (bytes <= node->largest_allocation) return;
  hold(node, bytes, line);
  hold(node, -bytes, 0);
}
