/* Groups: lists of the world's ranks. */
#include "emulator.h"

enum { SEARCHED_IN_ORDER = 32 };

struct named_group {
  struct entry entry;
  struct group *group;
};

static MPI_Group real_one_rank;
static struct group *empty;

void start_groups(void) {
  REAL(Comm_group)(MPI_COMM_SELF, &real_one_rank);
  empty = new_group(0);
}

struct group *new_group(int size) {
  struct group *group = shared_alloc(sizeof *group + (size_t)size * sizeof *group->members);
  *group = (struct group){.references = 1, .size = size};
  return group;
}

struct group *hold_group(struct group *group) {
  group->references++;
  return group;
}

void release_group(struct group *group) {
  if (!group || --group->references) return;
  shared_free(group->ascending);
  shared_free(group);
}

static int by_member(const void *one, const void *other, void *members) {
  return ((int *)members)[*(const int *)one] - ((int *)members)[*(const int *)other];
}

int rank_in(struct group *group, int member) {
  if (group->is_world) return member;
  if (group->size <= SEARCHED_IN_ORDER) {
    for (int rank = 0; rank < group->size; rank++)
      if (group->members[rank] == member) return rank;
    return MPI_UNDEFINED;
  }
  if (!group->ascending) {
    group->ascending = shared_alloc((size_t)group->size * sizeof(int));
    for (int rank = 0; rank < group->size; rank++) group->ascending[rank] = rank;
    qsort_r(group->ascending, (size_t)group->size, sizeof(int), by_member, group->members);
  }
  for (int low = 0, high = group->size; low < high;) {
    int middle = (low + high) / 2, rank = group->ascending[middle];
    if (group->members[rank] == member) return rank;
    if (group->members[rank] < member)
      low = middle + 1;
    else
      high = middle;
  }
  return MPI_UNDEFINED;
}

int compare_groups(struct group *one, struct group *other) {
  if (one->size != other->size) return MPI_UNEQUAL;
  if (one == other || memcmp(one->members, other->members, (size_t)one->size * sizeof(int)) == 0) return MPI_IDENT;
  for (int rank = 0; rank < one->size; rank++)
    if (rank_in(other, one->members[rank]) == MPI_UNDEFINED) return MPI_UNEQUAL;
  return MPI_SIMILAR;
}

struct group *find_group(MPI_Group handle) {
  const struct named_group *named = find_entry(GROUPS, (uintptr_t)handle);
  return named ? named->group : handle == MPI_GROUP_EMPTY ? empty : NULL;
}

MPI_Group group_handle(struct group *group) {
  MPI_Group handle;
  REAL(Group_incl)(real_one_rank, group->size > 0, (int[]){0}, &handle);
  if (!group->size) {
    release_group(group);
    return handle;
  }
  struct named_group *named = own_copy(&(struct named_group){.group = group}, sizeof *named);
  add_entry(&named->entry, GROUPS, (uintptr_t)handle);
  return handle;
}

static int raise_on_group(const struct group *group, const char *call, int error) {
  (void)group;
  return raise_on_comm(find_comm(MPI_COMM_WORLD), call, error);
}

#define ON_GROUP(...) ON_HANDLE(group, group, ENTER, __VA_ARGS__)
#define GROUP (MPI_Group, group)
#define OTHER (MPI_Group, other_group)
#define MADE (MPI_Group *, made)
#define FIND_OTHER                                \
  struct group *other = find_group(other_group); \
  if (!other) return MPI_ERR_GROUP

DEFINE(Group_free, MPI_Group *handle) {
  struct named_group *named = handle ? find_entry(GROUPS, (uintptr_t)*handle) : NULL;
  if (named) {
    ENTER(Group_free);
    release_group(named->group);
    remove_entry(&named->entry);
    free(named);
  }
  return REAL(Group_free)(handle);
}

ON_GROUP(Group_size, GROUP, (int *, size)) { return *size = own->size, MPI_SUCCESS; }
ON_GROUP(Group_rank, GROUP, (int *, rank)) { return *rank = rank_in(own, world_rank), MPI_SUCCESS; }

ON_GROUP(Group_compare, GROUP, OTHER, (int *, result)) {
  FIND_OTHER;
  *result = compare_groups(own, other);
  return MPI_SUCCESS;
}

ON_GROUP(Group_translate_ranks, GROUP, (int, count), (const int *, ranks), OTHER, (int *, translated)) {
  FIND_OTHER;
  for (int i = 0; i < count; i++) {
    if (ranks[i] != MPI_PROC_NULL && (ranks[i] < 0 || ranks[i] >= own->size)) return MPI_ERR_RANK;
    translated[i] = ranks[i] == MPI_PROC_NULL ? MPI_PROC_NULL : rank_in(other, own->members[ranks[i]]);
  }
  return MPI_SUCCESS;
}

/* All of `first`, and then those of `group` that are in `other`, or that are not. */
static int combine(const struct group *first, const struct group *group, struct group *other, bool keeps_common, MPI_Group *made) {
  struct group *result = new_group(first->size + group->size);
  memcpy(result->members, first->members, (size_t)first->size * sizeof(int));
  result->size = first->size;
  for (int rank = 0; rank < group->size; rank++)
    if ((rank_in(other, group->members[rank]) != MPI_UNDEFINED) == keeps_common) result->members[result->size++] = group->members[rank];
  *made = group_handle(result);
  return MPI_SUCCESS;
}

ON_GROUP(Group_union, GROUP, OTHER, MADE) {
  FIND_OTHER;
  return combine(own, other, own, false, made);
}

ON_GROUP(Group_intersection, GROUP, OTHER, MADE) {
  FIND_OTHER;
  return combine(empty, own, other, true, made);
}

ON_GROUP(Group_difference, GROUP, OTHER, MADE) {
  FIND_OTHER;
  return combine(empty, own, other, false, made);
}

static int select_ranks(struct group *group, int count, const int *ranks, bool includes, MPI_Group *made) {
  if (count < 0 || count > group->size) return MPI_ERR_ARG;
  for (int i = 0; i < count; i++)
    if (ranks[i] < 0 || ranks[i] >= group->size) return MPI_ERR_RANK;
  struct group *listed = new_group(count);
  for (int i = 0; i < count; i++) listed->members[i] = group->members[ranks[i]];
  if (includes) return *made = group_handle(listed), MPI_SUCCESS;
  combine(empty, group, listed, false, made);
  release_group(listed);
  return MPI_SUCCESS;
}

typedef int range[3]; /* first, last and stride */

static int select_ranges(struct group *group, int count, range *ranges, bool includes, MPI_Group *made) {
  int *ranks = own_zeros((size_t)group->size * sizeof *ranks), length = 0, error = MPI_SUCCESS;
  for (int i = 0; i < count && !error; i++) {
    int64_t last = ranges[i][1], stride = ranges[i][2];
    if (!stride) error = MPI_ERR_ARG;
    for (int64_t rank = ranges[i][0]; !error && (stride > 0 ? rank <= last : rank >= last); rank += stride)
      if (length == group->size)
        error = MPI_ERR_RANK;
      else
        ranks[length++] = (int)rank;
  }
  error = error ? error : select_ranks(group, length, ranks, includes, made);
  free(ranks);
  return error;
}

ON_GROUP(Group_incl, GROUP, (int, count), (const int *, ranks), MADE) { return select_ranks(own, count, ranks, true, made); }
ON_GROUP(Group_excl, GROUP, (int, count), (const int *, ranks), MADE) { return select_ranks(own, count, ranks, false, made); }
ON_GROUP(Group_range_incl, GROUP, (int, count), (range *, ranges), MADE) { return select_ranges(own, count, ranges, true, made); }
ON_GROUP(Group_range_excl, GROUP, (int, count), (range *, ranges), MADE) { return select_ranges(own, count, ranges, false, made); }
