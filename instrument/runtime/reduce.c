/* Merges call trees: those of one rank's threads, then the ranks' along a binomial tree. */
#include "profile.h"

#include <stdlib.h>
#include <string.h>

enum { SIZE_TAG = 1, READY_TAG, TREE_TAG };

struct packed_path {
  uint32_t kind, loops, ranks, key_bytes, children;
};

static struct sj_path *new_path(const char *key, uint32_t kind, uint32_t loops) {
  struct sj_path *path = calloc(1, sizeof *path + sj_value_count(loops) * sizeof *path->values);
  if (!path || !(path->key = strdup(key))) {
    free(path);
    return NULL;
  }
  path->kind = kind;
  path->loops = loops;
  return path;
}

void sj_free_paths(struct sj_path *path) {
  while (path) {
    struct sj_path *next = path->next_sibling;
    sj_free_paths(path->first_child);
    free(path->key);
    free(path);
    path = next;
  }
}

/* By key, since an inline function has a descriptor in every unit that uses it. */
static struct sj_path *child_named(struct sj_path *parent, const char *key, uint32_t kind, uint32_t loops) {
  struct sj_path **link = &parent->first_child;
  while (*link && strcmp((*link)->key, key) != 0) link = &(*link)->next_sibling;
  return *link ? *link : (*link = new_path(key, kind, loops));
}

static size_t shared_values(const struct sj_path *path, uint32_t loops) {
  return sj_value_count(loops < path->loops ? loops : path->loops);
}

/* Counts add up over threads and time does not. `sum` holds the result, and `maximum` this thread's time. */
static int add_thread(struct sj_path *path, const struct scalejudge_node *node, double seconds_per_tick) {
  double own = (double)node->ticks, below = 0;
  for (const struct scalejudge_node *child = node->first_child; child; child = child->next_sibling)
    below += (double)child->ticks;
  path->values[SJ_TIME].maximum += own > below ? (own - below) * seconds_per_tick : 0;
  path->values[SJ_VISITS].sum += (double)node->visits;
  path->values[SJ_BYTES].sum += (double)node->bytes;
  for (size_t i = SJ_BLOCKS; i < shared_values(path, node->region ? node->region->loops : 0); i++)
    path->values[i].sum += (double)node->counters[i - SJ_BLOCKS];

  /* Times estimated from a sample can add up to more than their caller took. */
  if (own > 0 && below > own) seconds_per_tick *= own / below;
  for (const struct scalejudge_node *child = node->first_child; child; child = child->next_sibling) {
    const struct scalejudge_region *region = child->region;
    if (child->folds_into || region->kind == SCALEJUDGE_STARTUP) continue;
    struct sj_path *target = child_named(path, region->key, region->kind, region->loops);
    if (!target || !add_thread(target, child, seconds_per_tick)) return 0;
  }
  return 1;
}

static void keep_slowest_thread(struct sj_path *path, double *compute_time, double *mpi_time) {
  for (; path; path = path->next_sibling) {
    struct sj_statistic *time = &path->values[SJ_TIME];
    *(path->kind == SCALEJUDGE_MPI ? mpi_time : compute_time) += time->maximum;
    if (time->maximum > time->sum) time->sum = time->maximum;
    time->maximum = 0;
    keep_slowest_thread(path->first_child, compute_time, mpi_time);
  }
}

static void start_statistics(struct sj_path *path, int rank, struct sj_rank *totals) {
  for (; path; path = path->next_sibling) {
    path->ranks = 1;
    totals->blocks += path->values[SJ_BLOCKS].sum;
    for (size_t i = 0; i < sj_value_count(path->loops); i++) {
      double value = path->values[i].sum;
      path->values[i] = (struct sj_statistic){value, value, value, rank};
    }
    start_statistics(path->first_child, rank, totals);
  }
}

struct sj_path *sj_merge_threads(int rank, struct sj_rank *totals) {
  struct sj_path *tree = new_path("", SCALEJUDGE_FUNCTION, 0);
  double seconds_per_tick = sj_seconds_per_tick();
  for (struct sj_thread *thread = sj_threads(); tree && thread; thread = thread->next) {
    if (!add_thread(tree, thread->root, seconds_per_tick)) {
      sj_free_paths(tree);
      return NULL;
    }
    double compute_time = 0, mpi_time = 0;
    keep_slowest_thread(tree, &compute_time, &mpi_time);
    if (compute_time + mpi_time > totals->compute_time + totals->mpi_time) {
      totals->compute_time = compute_time;
      totals->mpi_time = mpi_time;
    }
  }
  if (tree) start_statistics(tree->first_child, rank, totals);
  return tree;
}

static void pack(FILE *stream, const struct sj_path *path) {
  struct packed_path header = {path->kind, path->loops, path->ranks, (uint32_t)strlen(path->key) + 1, 0};
  for (const struct sj_path *child = path->first_child; child; child = child->next_sibling) header.children++;
  fwrite(&header, sizeof header, 1, stream);
  fwrite(path->key, 1, header.key_bytes, stream);
  fwrite(path->values, sizeof *path->values, sj_value_count(path->loops), stream);
  for (const struct sj_path *child = path->first_child; child; child = child->next_sibling) pack(stream, child);
}

/* Adds one packed subtree below `parent`, or to `root`. Returns where the next one starts. */
static const char *merge_packed(const char *cursor, struct sj_path *parent, struct sj_path *root) {
  struct packed_path header;
  memcpy(&header, cursor, sizeof header);
  cursor += sizeof header;
  struct sj_path *path = root ? root : child_named(parent, cursor, header.kind, header.loops);
  if (!path) return NULL;
  cursor += header.key_bytes;
  for (size_t i = 0; i < shared_values(path, header.loops); i++) {
    struct sj_statistic theirs, *ours = &path->values[i];
    memcpy(&theirs, cursor + i * sizeof theirs, sizeof theirs);
    if (!path->ranks || theirs.minimum < ours->minimum) ours->minimum = theirs.minimum;
    if (!path->ranks || theirs.maximum > ours->maximum) {
      ours->maximum = theirs.maximum;
      ours->busiest_rank = theirs.busiest_rank;
    }
    ours->sum += theirs.sum;
  }
  path->ranks += header.ranks;
  cursor += sj_value_count(header.loops) * sizeof *path->values;
  for (uint32_t child = 0; cursor && child < header.children; child++) cursor = merge_packed(cursor, path, NULL);
  return cursor;
}

static void send_tree(const struct sj_path *tree, int to, MPI_Comm world) {
  char *packed = NULL;
  size_t length = 0;
  FILE *stream = tree ? open_memstream(&packed, &length) : NULL;
  if (stream) pack(stream, tree);
  int whole = stream && !ferror(stream);
  if (stream && fclose(stream) != 0) whole = 0;
  int bytes = whole && length <= INT32_MAX ? (int)length : 0, ready;
  PMPI_Send(&bytes, 1, MPI_INT, to, SIZE_TAG, world);
  PMPI_Recv(&ready, 1, MPI_INT, to, READY_TAG, world, MPI_STATUS_IGNORE);
  if (ready) PMPI_Send(packed, bytes, MPI_BYTE, to, TREE_TAG, world);
  free(packed);
}

static int receive_tree(struct sj_path *tree, int from, MPI_Comm world) {
  int bytes;
  PMPI_Recv(&bytes, 1, MPI_INT, from, SIZE_TAG, world, MPI_STATUS_IGNORE);
  char *packed = tree && bytes ? malloc((size_t)bytes) : NULL;
  int ready = packed != NULL;
  PMPI_Send(&ready, 1, MPI_INT, from, READY_TAG, world);
  if (ready) PMPI_Recv(packed, bytes, MPI_BYTE, from, TREE_TAG, world, MPI_STATUS_IGNORE);
  int merged = ready && merge_packed(packed, NULL, tree);
  free(packed);
  return merged;
}

struct sj_path *sj_reduce_ranks(struct sj_path *tree, MPI_Comm world) {
  int rank, ranks;
  PMPI_Comm_rank(world, &rank);
  PMPI_Comm_size(world, &ranks);
  for (int distance = 1; distance < ranks; distance *= 2) {
    if (rank & distance) {
      send_tree(tree, rank - distance, world);
      break;
    }
    if (rank + distance < ranks && !receive_tree(tree, rank + distance, world)) {
      sj_free_paths(tree);
      tree = NULL;
    }
  }
  return tree;
}
