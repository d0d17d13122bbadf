/* The slow paths of entering and leaving regions, which instrumented code calls. */
#include "visits.h"

#include "attach.h"

#include <string.h>

#ifdef SCALEJUDGE_SIMGRID
void sj_retire_at_exit(void) {}
#else
static pthread_key_t exit_key;
static int has_exit_key;
static SCALEJUDGE_PER_THREAD int will_retire;

static void retire(void *root) {
  scalejudge_return_to(root); /* pthread_exit returns from nothing */
  sj_retire_thread();
  will_retire = 0;
}

static void make_exit_key(void) { has_exit_key = pthread_key_create(&exit_key, retire) == 0; }

void sj_retire_at_exit(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (will_retire) return;
  will_retire = 1;
  pthread_once(&once, make_exit_key);
  if (has_exit_key) pthread_setspecific(exit_key, &sj_own_root()->counts);
}
#endif

__attribute__((noinline)) static struct scalejudge_node *look_up(struct scalejudge_node *parent,
                                                                 struct scalejudge_region *region) {
  if (!parent->region) {
    sj_retire_at_exit();
    if (region->kind != SCALEJUDGE_STARTUP) scalejudge_attach_late();
  }
  return &sj_child(sj_node_of(parent), region)->counts;
}

struct scalejudge_node *scalejudge_find(struct scalejudge_node *parent, struct scalejudge_region *region) {
  struct scalejudge_node *cached = parent->children[atomic_load_explicit(&region->slot, memory_order_relaxed)];
  return cached->region == region ? cached : look_up(parent, region);
}

void scalejudge_return_to(struct scalejudge_node *target) {
  struct sj_node *last = sj_owner(sj_node_of(target)), *node = sj_node_of(scalejudge_current);
  for (; node && node != last && node->counts.region; node = node->parent)
    if (node->counts.countdown < 0) scalejudge_stop(&node->counts);
  scalejudge_current = target;
}

static int is_unseen(const char *symbol) {
  size_t length = strlen(symbol);
  for (const struct scalejudge_module *module = sj_modules(); module; module = module->next)
    for (const char *at = module->counted; at && (at = strstr(at + 1, symbol));)
      if (at[-1] == '\n' && at[length] == '\n') return 0;
  return 1;
}

void scalejudge_enter_if_unseen(struct scalejudge_region *callee) {
  struct scalejudge_node *caller;
  if (callee->callee == SCALEJUDGE_UNDECIDED)
    callee->callee = is_unseen(callee->key) ? SCALEJUDGE_UNSEEN : SCALEJUDGE_SEEN;
  if (callee->callee == SCALEJUDGE_UNSEEN) sj_enter(callee, &caller);
}
