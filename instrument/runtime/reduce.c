/* Paths, and their reduction along a binomial tree of ranks. */
#include "profile.h"

#include <stdlib.h>
#include <string.h>

enum { SIZE_TAG = 1, READY_TAG, TREE_TAG };

struct packed_path {
  uint32_t kind, loops, sizes, ranks, key_bytes, children;
};

struct sj_path *sj_new_path(const char *key, uint32_t kind, uint32_t loops, uint32_t sizes) {
  struct sj_path *path = calloc(1, sizeof *path + sj_value_count(loops, sizes) * sizeof *path->values);
  if (!path || !(path->key = strdup(key))) {
    free(path);
    return NULL;
  }
  path->kind = kind;
  path->loops = loops;
  path->sizes = sizes;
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
struct sj_path *sj_child_named(struct sj_path *parent, const char *key, uint32_t kind, uint32_t loops, uint32_t sizes) {
  struct sj_path **link = &parent->first_child;
  while (*link && strcmp((*link)->key, key) != 0) link = &(*link)->next_sibling;
  return *link ? *link : (*link = sj_new_path(key, kind, loops, sizes));
}

static size_t shared_values(const struct sj_path *path, const struct packed_path *other) {
  int is_alike = other->loops == path->loops && other->sizes == path->sizes;
  return sj_value_count(other->loops < path->loops ? other->loops : path->loops, is_alike ? path->sizes : 0);
}

static void pack(FILE *stream, const struct sj_path *path) {
  struct packed_path header = {path->kind, path->loops, path->sizes, path->ranks, (uint32_t)strlen(path->key) + 1, 0};
  for (const struct sj_path *child = path->first_child; child; child = child->next_sibling) header.children++;
  fwrite(&header, sizeof header, 1, stream);
  fwrite(path->key, 1, header.key_bytes, stream);
  fwrite(path->values, sizeof *path->values, sj_value_count(path->loops, path->sizes), stream);
  for (const struct sj_path *child = path->first_child; child; child = child->next_sibling) pack(stream, child);
}

/* Adds one packed subtree below `parent`, or to `root`. Returns where the next one starts. */
static const char *merge_packed(const char *cursor, struct sj_path *parent, struct sj_path *root) {
  struct packed_path header;
  memcpy(&header, cursor, sizeof header);
  cursor += sizeof header;
  struct sj_path *path = root ? root : sj_child_named(parent, cursor, header.kind, header.loops, header.sizes);
  if (!path) return NULL;
  cursor += header.key_bytes;
  for (size_t i = 0; i < shared_values(path, &header); i++) {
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
  cursor += sj_value_count(header.loops, header.sizes) * sizeof *path->values;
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
