/* The Score-P back end: every visit is a user region too, and its blocks are a user metric of its call path. */
#include "scorep.h"

#ifdef SCALEJUDGE_SCOREP
#include <scorep/SCOREP_User_Functions.h>

extern const char *SCOREP_GetExperimentDirName(void) __attribute__((weak));

/* The node whose region Score-P has open on this thread; null for none. */
static _Thread_local struct sj_node *innermost;
static SCOREP_SamplingSetHandle blocks_metric = SCOREP_INVALID_SAMPLING_SET;
static _Atomic int has_finished;

/* Score-P makes MPI's regions itself, and a recursive call counts in the outermost one. */
static struct sj_node *shown(struct sj_node *node) {
  while (node && node->counts.region && (node->folds_into || node->counts.region->kind == SCALEJUDGE_MPI ||
                                         node->counts.region->kind == SCALEJUDGE_STARTUP))
    node = node->folds_into ? node->folds_into : node->parent;
  return node && node->counts.region ? node : NULL;
}

static int is_below(struct sj_node *node, const struct sj_node *ancestor) {
  while (node && node != ancestor) node = shown(node->parent);
  return node == ancestor;
}

static void open_down_to(struct sj_node *node) {
  if (node == innermost) return;
  open_down_to(shown(node->parent));
  const struct scalejudge_region *region = node->counts.region;
  SCOREP_User_RegionHandle handle = node->scorep_region;
  SCOREP_User_RegionBegin(&handle, NULL, NULL, region->name ? region->name : region->key, SCOREP_USER_REGION_TYPE_FUNCTION,
                          region->file ? region->file : "", region->line);
  node->scorep_region = handle;
  innermost = node;
}

/* Score-P gives up on a run whose regions do not nest, so they are never ended in any other way. */
static void go_to(struct sj_node *node) {
  while (innermost && (shown(innermost->parent) == node || !is_below(node, innermost))) {
    SCOREP_User_RegionEnd(innermost->scorep_region);
    innermost = shown(innermost->parent);
  }
  open_down_to(node);
}

static void define_metric(void) {
  SCOREP_User_InitMetric(&blocks_metric, "blocks", "occ", SCOREP_USER_METRIC_TYPE_UINT64,
                         SCOREP_USER_METRIC_CONTEXT_CALLPATH);
}

static void report_blocks(struct sj_node *node) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  int64_t added = node->counts.region ? sj_blocks(node) - node->blocks_reported : 0;
  if (added <= 0 || !shown(node)) return;
  go_to(shown(node));
  pthread_once(&once, define_metric);
  SCOREP_User_TriggerMetricUint64(blocks_metric, (uint64_t)added);
  node->blocks_reported += added;
}

/* The levels of a recursion share a node, whose count is whole only once they have all returned. */
static void report_with_recursion(struct sj_node *node) {
  report_blocks(node);
  for (struct sj_node *child = node->has_recursion ? node->first_child : NULL; child; child = child->next_sibling)
    if (child->folds_into) report_blocks(child);
}

void sj_scorep_enter(struct sj_node *node) {
  if (!has_finished) go_to(shown(node));
}

void sj_scorep_leave(struct sj_node *node) {
  if (has_finished) return;
  if (!node->folds_into) report_with_recursion(node);
  go_to(shown(node->parent));
}

void sj_scorep_move_to(struct sj_node *node) {
  if (has_finished) return;
  report_with_recursion(sj_owner(sj_node_of(scalejudge_current)));
  go_to(shown(node));
}

static void report_subtree(struct sj_node *node) {
  report_blocks(node);
  for (struct sj_node *child = node->first_child; child; child = child->next_sibling) report_subtree(child);
}

void sj_scorep_finish(void) {
  report_subtree(sj_own_root());
  go_to(NULL);
  has_finished = 1;
}

const char *sj_scorep_directory(void) { return SCOREP_GetExperimentDirName ? SCOREP_GetExperimentDirName() : NULL; }
#endif
