/* Finds and makes nodes. Each thread owns its tree, so this takes no lock. */
#include "tree.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

enum { ARENA_BYTES = 1 << 16, MOST_MOVES = 64, MOST_LOOPS = 1 << 16 };

/* Current on a thread until it enters a region. What is counted here belongs to no call path. */
static struct sj_node nowhere = {.counts.children = {[0 ... SCALEJUDGE_SLOTS - 1] = &nowhere.counts}};

SCALEJUDGE_PER_THREAD struct scalejudge_node *scalejudge_current = &nowhere.counts;
#ifndef SCALEJUDGE_SIMGRID
/* A program's own code is linked to this second name (runtime_objects.py). It is not exported, so the linker can fix
 * its address, which saves each visit a load. */
extern SCALEJUDGE_API _Thread_local struct scalejudge_node *__wrap_scalejudge_current __attribute__((alias("scalejudge_current")));
#endif
SCALEJUDGE_PER_THREAD struct scalejudge_node *scalejudge_found;
SCALEJUDGE_PER_THREAD int scalejudge_line_of_caller;
static SCALEJUDGE_PER_THREAD struct sj_thread *own_thread;

static _Atomic(struct sj_thread *) threads;
static _Atomic(const char *) spoiled;

void sj_spoil(const char *reason) {
  if (!spoiled) spoiled = reason;
}

const char *sj_spoiled(void) { return spoiled; }

struct sj_thread *sj_threads(void) { return threads; }

int64_t sj_blocks(const struct sj_node *node) {
  const struct scalejudge_region *region = node->counts.region;
  int64_t blocks = node->counts.blocks + node->counts.helper_blocks;
  if (!region) return blocks;
  for (uint32_t loop = 0; loop < region->loop_count; loop++)
    blocks += region->loops[loop].blocks_per_trip * sj_trips(node, loop);
  return blocks + region->blocks_per_visit * sj_visits(node);
}

int64_t sj_entries(const struct sj_node *node, uint32_t loop) {
  int32_t with = node->counts.region->loops[loop].entered_with;
  int64_t implied = with == SCALEJUDGE_WITH_VISITS ? sj_visits(node) : with < 0 ? 0 : sj_trips(node, (uint32_t)with);
  return node->counts.loops[loop].entries + implied;
}

int64_t sj_trips(const struct sj_node *node, uint32_t loop) {
  int32_t fixed = node->counts.region->loops[loop].trips_per_entry;
  return node->counts.loops[loop].trips + (fixed ? fixed * sj_entries(node, loop) : 0);
}

/* Not malloc: the program may bring its own, compiled with counters. */
static void *allocate(struct sj_thread *thread, size_t bytes) {
  if (bytes > thread->arena_left) {
    size_t size = bytes > ARENA_BYTES ? bytes : ARENA_BYTES;
    int program_errno = errno;
    char *arena = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    errno = program_errno;
    if (arena == MAP_FAILED) return NULL;
    thread->arena = arena;
    thread->arena_left = size;
  }
  thread->arena_left -= bytes;
  thread->arena += bytes;
  return thread->arena - bytes;
}

static struct sj_node *initialized(struct sj_node *node, struct scalejudge_region *region) {
  if (!node) return NULL;
  for (int slot = 0; slot < SCALEJUDGE_SLOTS; slot++) node->counts.children[slot] = &nowhere.counts;
  node->counts.region = region;
  return node;
}

/* Somewhere to count, so that the program can go on. */
static struct sj_node *spare_node(void) {
  static _Alignas(struct sj_node) char spare[sizeof(struct sj_node) + MOST_LOOPS * sizeof *nowhere.counts.loops];
  struct sj_node *node = initialized((struct sj_node *)spare, NULL);
  sj_spoil("there was no memory for the call tree");
  node->counts.countdown = INT64_MAX;
  return node;
}

/* A thread that ends leaves its tree to the next one, so that memory does not grow with their number. */
static atomic_flag idle_lock = ATOMIC_FLAG_INIT;
static struct sj_thread *idle;

void sj_retire_thread(void) {
  struct sj_thread *thread = own_thread;
  scalejudge_current = &nowhere.counts;
  if (!thread) return;
  own_thread = NULL;
  sj_lock(&idle_lock);
  thread->next_idle = idle;
  idle = thread;
  atomic_flag_clear(&idle_lock);
}

static struct sj_thread *new_thread(void) {
  struct sj_thread first = {0}, *thread = allocate(&first, sizeof first);
  if (!thread) return NULL;
  *thread = first;
  thread->root = initialized(allocate(thread, sizeof *thread->root), NULL);
  thread->next = threads;
  while (!atomic_compare_exchange_weak(&threads, &thread->next, thread)) {}
  return thread;
}

struct sj_node *sj_own_root(void) {
  if (!own_thread) {
    sj_lock(&idle_lock);
    if ((own_thread = idle)) idle = idle->next_idle;
    atomic_flag_clear(&idle_lock);
    if (!own_thread && !(own_thread = new_thread())) return spare_node();
  }
  return own_thread->root;
}

/* By key, since an inline function has a descriptor in every unit that uses it. A static function's key has only the
 * name of its file, which another folder may have too. */
static int is_same_function(const struct scalejudge_region *one, const struct scalejudge_region *other) {
  if (strcmp(one->key, other->key) != 0) return 0;
  return !strchr(one->key, '@') || !one->file || !other->file || strcmp(one->file, other->file) == 0;
}

static struct sj_node *enclosing_visit(struct sj_node *node, const struct scalejudge_region *region) {
  if (region->kind == SCALEJUDGE_MPI) return NULL;
  for (; node && node->counts.region; node = node->parent)
    if (!node->folds_into && is_same_function(node->counts.region, region)) return node;
  return NULL;
}

static struct sj_node *listed_child(const struct sj_node *parent, const struct scalejudge_region *region) {
  struct sj_node *child = parent->first_child;
  while (child && child->counts.region != region) child = child->next_sibling;
  return child;
}

static struct sj_node *child_of(struct sj_node *parent, struct scalejudge_region *region) {
  struct sj_node *child = listed_child(parent, region);
  if (child) return child;
  /* However deep a recursion goes, its nodes all lie directly below the last visit that was none. */
  struct sj_node *outer = enclosing_visit(parent, region);
  if (outer && (child = listed_child(parent = sj_owner(parent), region))) return child;
  size_t bytes = sizeof *child + region->loop_count * sizeof *child->counts.loops + region->size_count * sizeof(uint64_t);
  if (spoiled || !(child = initialized(allocate(own_thread, bytes), region))) return NULL;
  int64_t *sizes = (int64_t *)&child->counts.loops[region->loop_count];
  for (uint32_t size = 0; size < region->size_count; size++) sizes[size] = INT64_MIN;
  child->parent = parent;
  child->folds_into = outer;
  if (outer) parent->has_recursion = 1;
  struct sj_node *_Atomic *link = &parent->first_child;
  while (*link) link = &(*link)->next_sibling;
  *link = child;
  return child;
}

static void cache(struct sj_node *parent, struct sj_node *child) {
  struct scalejudge_node **slots = parent->counts.children;
  struct scalejudge_region *region = child->counts.region;
  uint32_t slot = (uint32_t)region->slot;
  for (uint32_t step = 0; step < SCALEJUDGE_SLOTS && region->moves < MOST_MOVES; step++) {
    uint32_t other = (slot + step) % SCALEJUDGE_SLOTS;
    const struct scalejudge_region *holder = slots[other]->region;
    if (holder && holder != region && holder->slot == other) continue;
    if (step) {
      region->moves++;
      region->slot = slot = other;
    }
    break;
  }
  slots[slot] = &child->counts;
}

struct sj_node *sj_child(struct sj_node *parent, struct scalejudge_region *region) {
  if (parent == &nowhere) parent = sj_own_root();
  struct sj_node *child = child_of(parent, region);
  if (!child) return spare_node();
  cache(parent, child);
  return child;
}

static struct sj_node *same_path_here(const struct sj_node *other) {
  if (!other->counts.region) return sj_own_root();
  struct sj_node *parent = same_path_here(other->parent);
  return parent ? child_of(parent, other->counts.region) : NULL;
}

struct sj_node *sj_mirror(const struct sj_node *origin) {
  if (own_thread && own_thread->last_origin == origin) return own_thread->last_mirror;
  struct sj_node *mirror = same_path_here(origin);
  if (!mirror || !own_thread) return spare_node();
  own_thread->last_origin = origin;
  return own_thread->last_mirror = mirror;
}
