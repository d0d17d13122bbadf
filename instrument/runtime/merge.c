/* Merges the call trees of one rank's threads into paths. */
#include "clock.h"
#include "profile.h"

#include <string.h>

#define EACH_CHILD(child, node) for (struct sj_node *child = (node)->first_child; child; child = child->next_sibling)

static double larger(double one, double other) { return one > other ? one : other; }

/* The inclusive time that was measured in a subtree, and what it comes to with the estimates. */
static void add_up_ticks(struct sj_node *node) {
  double least = 0, likely = 0;
  EACH_CHILD(child, node) {
    sj_settle_untimed_visits(child);
    sj_settle_allocations(child);
    add_up_ticks(child);
    least += child->least_ticks;
    likely += child->likely_ticks;
  }
  node->least_ticks = larger((double)node->ticks, least);
  node->likely_ticks = node->ticks ? larger((double)(node->ticks + node->estimated_ticks), least) : likely;
}

static void add_sizes(struct sj_path *path, const struct sj_node *node) {
  const struct scalejudge_region *region = node->counts.region;
  const int64_t *words = (const int64_t *)&node->counts.loops[region->loop_count];
  if (region->loop_count != path->loops || region->size_count != path->sizes) return;
  for (uint32_t size = 0; size < path->sizes; size++) {
    if (words[size] == INT64_MIN) continue;
    struct sj_statistic *is_seen = &path->values[sj_first_size(path) + 2 * size], *kept = is_seen + 1;
    double value = (double)words[size];
    kept->sum = is_seen->sum ? larger(kept->sum, value) : value;
    is_seen->sum = 1;
  }
}

static void add_counts(struct sj_path *path, const struct sj_node *node) {
  const struct scalejudge_region *region = node->counts.region;
  struct sj_statistic *values = path->values;
  values[SJ_VISITS].sum += node->folds_into ? 0 : (double)sj_visits(node);
  values[SJ_BYTES].sum += (double)node->bytes;
  values[SJ_BLOCKS].sum += (double)sj_blocks(node);
  values[SJ_THREAD_BLOCKS].maximum += (double)sj_blocks(node);
  for (int peak = 0; peak < SJ_PEAKS; peak++) {
    double *kept = &values[SJ_FIRST_PEAK + peak].sum, own = (double)node->peaks[peak];
    *kept = peak < SJ_FILES_WRITTEN ? larger(*kept, own) : *kept + own;
  }
  for (uint32_t loop = 0; loop < region->loop_count && loop < path->loops; loop++) {
    values[SJ_FIRST_LOOP + 2 * loop].sum += (double)sj_entries(node, loop);
    values[SJ_FIRST_LOOP + 2 * loop + 1].sum += (double)sj_trips(node, loop);
  }
}

/* Counts add up over threads and time does not: `sum` holds the result, and `maximum` this thread's time. */
static int add_subtree(struct sj_node *node, double ticks, double seconds_per_tick) {
  double least = 0, estimated = 0;
  EACH_CHILD(child, node) {
    least += child->least_ticks;
    estimated += child->likely_ticks - child->least_ticks;
  }
  /* Estimates can add up to more than their caller took. What was measured stays as it is. */
  double room = larger(ticks - least, 0), share = estimated > room ? room / estimated : 1;
  node->path->values[SJ_TIME].maximum += larger(room - estimated, 0) * seconds_per_tick;
  EACH_CHILD(child, node) {
    const struct scalejudge_region *region = child->counts.region;
    if (region->kind == SCALEJUDGE_STARTUP) continue;
    child->path = child->folds_into ? child->folds_into->path
                                    : sj_child_named(node->path, region->key, region->kind, region->loop_count, region->size_count);
    if (!child->path) return 0;
    add_counts(child->path, child);
    add_sizes(child->path, child);
    double own = child->least_ticks + share * (child->likely_ticks - child->least_ticks);
    if (!add_subtree(child, own, seconds_per_tick)) return 0;
  }
  return 1;
}

static void keep_larger(struct sj_statistic *value) {
  value->sum = larger(value->sum, value->maximum);
  value->maximum = 0;
}

static void keep_slowest_thread(struct sj_path *path, double *compute_time, double *mpi_time) {
  for (; path; path = path->next_sibling) {
    struct sj_statistic *time = &path->values[SJ_TIME];
    *(path->kind == SCALEJUDGE_MPI ? mpi_time : compute_time) += time->maximum;
    keep_larger(time);
    keep_larger(&path->values[SJ_THREAD_BLOCKS]);
    keep_slowest_thread(path->first_child, compute_time, mpi_time);
  }
}

static void start_statistics(struct sj_path *path, int rank, struct sj_rank *totals) {
  for (; path; path = path->next_sibling) {
    path->ranks = 1;
    for (size_t i = 0; i < sj_value_count(path->loops, path->sizes); i++) {
      /* A thread that is still running may be between two updates of a count. */
      double value = i < sj_first_size(path) ? larger(path->values[i].sum, 0) : path->values[i].sum;
      path->values[i] = (struct sj_statistic){value, value, value, rank};
    }
    totals->blocks += path->values[SJ_BLOCKS].sum;
    start_statistics(path->first_child, rank, totals);
  }
}

/* A node may have been looked up for a visit that never came. */
static void drop_unvisited(struct sj_path *parent) {
  for (struct sj_path **link = &parent->first_child, *path; (path = *link);) {
    drop_unvisited(path);
    if (path->first_child || path->values[SJ_VISITS].sum > 0 || path->values[SJ_BLOCKS].sum > 0) {
      link = &path->next_sibling;
    } else {
      *link = path->next_sibling;
      path->next_sibling = NULL;
      sj_free_paths(path);
    }
  }
}

/* Where `main` has no counters, the time outside all regions is the program's too. */
static int keep_time_outside(struct sj_path *tree, const struct sj_node *root) {
  double seconds = tree->values[SJ_TIME].maximum;
  tree->values[SJ_TIME].maximum = 0;
  if (!root->ticks) return 1;
  for (struct sj_path *path = tree->first_child; path; path = path->next_sibling)
    if (strcmp(path->key, "main") == 0) return 1;
  struct sj_path *outside = sj_child_named(tree, "(outside all regions)", SCALEJUDGE_LIBRARY, 0, 0);
  if (!outside) return 0;
  outside->values[SJ_TIME].maximum = seconds;
  outside->values[SJ_VISITS].sum = 1;
  return 1;
}

struct sj_path *sj_merge_threads(int rank, struct sj_rank *totals) {
  struct sj_path *tree = sj_new_path("", SCALEJUDGE_FUNCTION, 0, 0);
  double seconds_per_tick = sj_seconds_per_tick();
  for (struct sj_thread *thread = sj_threads(); tree && thread; thread = thread->next) {
    struct sj_node *root = thread->root;
    root->path = tree;
    add_up_ticks(root);
    if (!add_subtree(root, root->likely_ticks, seconds_per_tick) || !keep_time_outside(tree, root)) {
      sj_free_paths(tree);
      return NULL;
    }
    double compute_time = 0, mpi_time = 0;
    keep_slowest_thread(tree->first_child, &compute_time, &mpi_time);
    if (compute_time + mpi_time > totals->compute_time + totals->mpi_time) {
      totals->compute_time = compute_time;
      totals->mpi_time = mpi_time;
    }
  }
  if (tree) drop_unvisited(tree);
  if (tree) start_statistics(tree->first_child, rank, totals);
  return tree;
}
