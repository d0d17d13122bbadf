/* Entering and leaving regions. */
#ifndef SCALEJUDGE_VISITS_H
#define SCALEJUDGE_VISITS_H

#include "tree.h"

/* The steps that instrumented code takes inline. sj_leave is given what sj_enter left in `caller`. */
static inline struct sj_node *sj_enter(struct scalejudge_region *region, struct scalejudge_node **caller) {
  struct scalejudge_node *node = scalejudge_current->children[region->slot];
  if (node->region != region) node = scalejudge_find(scalejudge_current, region);
  if (--node->countdown < 0) scalejudge_start(node);
  *caller = scalejudge_current;
  return sj_node_of(scalejudge_current = node);
}

static inline void sj_leave(struct sj_node *node, struct scalejudge_node *caller) {
  if (node->counts.countdown < 0) scalejudge_stop(&node->counts);
  scalejudge_current = caller;
}

/* When the calling thread ends, its open visits end too, and its tree passes to the next thread. */
void sj_retire_at_exit(void);

#endif
