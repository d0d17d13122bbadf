#include "communicators.h"

#include "events.h"
#include "mpi_wrapping.h"

#include <stdlib.h>

static int attribute_key = MPI_KEYVAL_INVALID;
static atomic_flag attribute_lock = ATOMIC_FLAG_INIT;
static struct sj_communicator *world_record;
static _Atomic int64_t live_communicators;

static int forget_communicator(MPI_Comm comm, int key, void *value, void *state) {
  (void)comm, (void)key, (void)state;
  struct sj_communicator *known = value;
  live_communicators -= known->is_made;
  if (!scalejudge_records_events) free(known); /* a receive that is still open may need it */
  return MPI_SUCCESS;
}

static int rank_in_world(MPI_Group group, int rank) {
  MPI_Group everyone;
  int translated;
  PMPI_Comm_group(MPI_COMM_WORLD, &everyone);
  PMPI_Group_translate_ranks(group, 1, &rank, everyone, &translated);
  PMPI_Group_free(&everyone);
  return translated == MPI_UNDEFINED ? -2 : translated;
}

/* Frees the group. Fills `world`, if that is given. */
static uint32_t hash_of_members(MPI_Group group, int *world) {
  enum { AT_ONCE = 256 };
  int size, ranks[AT_ONCE], translated[AT_ONCE];
  uint32_t hash = 1;
  MPI_Group everyone;
  PMPI_Comm_group(MPI_COMM_WORLD, &everyone);
  PMPI_Group_size(group, &size);
  for (int first = 0; first < size; first += AT_ONCE) {
    int count = size - first < AT_ONCE ? size - first : AT_ONCE;
    for (int i = 0; i < count; i++) ranks[i] = first + i;
    PMPI_Group_translate_ranks(group, count, ranks, everyone, translated);
    for (int i = 0; i < count; i++) {
      int member = translated[i] == MPI_UNDEFINED ? -2 : translated[i];
      if (world) world[first + i] = member + 1;
      hash = sj_mixed(hash, (uint32_t)member);
    }
  }
  PMPI_Group_free(&everyone);
  PMPI_Group_free(&group);
  return hash;
}

static MPI_Group group_of_peers(MPI_Comm comm) {
  MPI_Group group;
  (sj_is_intercommunicator(comm) ? PMPI_Comm_remote_group : PMPI_Comm_group)(comm, &group);
  return group;
}

/* All members make the communicators of one group in the same order, so no message is needed to name one. */
static uint32_t times_made(uint32_t members) {
  static struct made {
    uint32_t members, times;
    struct made *next;
  } *all;
  struct made *made = all;
  while (made && made->members != members) made = made->next;
  if (!made && (made = malloc(sizeof *made))) {
    *made = (struct made){members, 0, all};
    all = made;
  }
  return made ? ++made->times : 0;
}

static struct sj_communicator *new_record(MPI_Comm comm, int is_made) {
  int peers = (int)sj_peers(comm), is_inter = sj_is_intercommunicator(comm);
  size_t listed = comm == MPI_COMM_WORLD ? 0 : (size_t)peers;
  struct sj_communicator *known = calloc(1, sizeof *known + listed * sizeof *known->world);
  if (!known) return NULL;
  known->peers = peers;
  known->members = peers + (is_inter ? (int)sj_group_size(comm) : 0);
  known->is_made = is_made;
  PMPI_Comm_rank(comm, &known->rank);
  if (!scalejudge_records_events || comm == MPI_COMM_WORLD) return known;
  known->id = hash_of_members(group_of_peers(comm), known->world);
  if (is_inter) {
    MPI_Group own;
    PMPI_Comm_group(comm, &own);
    known->id += hash_of_members(own, NULL);
  }
  known->id = sj_mixed(known->id, is_made ? times_made(known->id) : UINT32_MAX);
  return known;
}

static struct sj_communicator *record_of(MPI_Comm comm, int is_made) {
  struct sj_communicator *known = NULL;
  int is_set = 0;
  sj_lock(&attribute_lock);
  if (comm == MPI_COMM_WORLD) {
    known = world_record ? world_record : (world_record = new_record(comm, 0));
  } else {
    if (attribute_key == MPI_KEYVAL_INVALID)
      PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget_communicator, &attribute_key, NULL);
    PMPI_Comm_get_attr(comm, attribute_key, &known, &is_set);
    if (!is_set && (known = new_record(comm, is_made))) PMPI_Comm_set_attr(comm, attribute_key, known);
  }
  atomic_flag_clear(&attribute_lock);
  return known;
}

struct sj_communicator *sj_communicator(MPI_Comm comm) {
  return comm == MPI_COMM_WORLD && world_record ? world_record : record_of(comm, 0);
}

int sj_world_rank(struct sj_communicator *known, MPI_Comm comm, int peer) {
  if (known == world_record) return peer;
  if (peer < 0 || peer >= known->peers) return -2;
  if (!known->world[peer]) {
    MPI_Group group = group_of_peers(comm);
    known->world[peer] = rank_in_world(group, peer) + 1;
    PMPI_Group_free(&group);
  }
  return known->world[peer] - 1;
}

struct sj_communicator sj_window(MPI_Win win) {
  struct sj_communicator known = {0};
  MPI_Group group;
  PMPI_Win_get_group(win, &group);
  PMPI_Group_size(group, &known.members);
  PMPI_Group_rank(group, &known.rank);
  known.id = ~hash_of_members(group, NULL);
  return known;
}

static int copies_key = MPI_KEYVAL_INVALID;

static int count_copy(MPI_Comm parent, int key, void *state, void *value, void *copied, int *is_copied) {
  (void)parent, (void)key, (void)state, (void)value;
  live_communicators++;
  *(void **)copied = &copies_key;
  return *is_copied = 1, MPI_SUCCESS;
}

static int forget_copy(MPI_Comm comm, int key, void *value, void *state) {
  (void)comm, (void)key, (void)state;
  live_communicators -= value != NULL;
  return MPI_SUCCESS;
}

static int counts_copies(MPI_Comm comm) {
  int is_set = 0;
  if (copies_key != MPI_KEYVAL_INVALID) PMPI_Comm_get_attr(comm, copies_key, &(void *){0}, &is_set);
  return is_set;
}

void scalejudge_counts_copies(MPI_Comm parent) {
  if (parent == MPI_COMM_NULL || SJ_SIMULATED) return;
  sj_lock(&attribute_lock);
  if (copies_key == MPI_KEYVAL_INVALID) PMPI_Comm_create_keyval(count_copy, forget_copy, &copies_key, NULL);
  if (!counts_copies(parent)) PMPI_Comm_set_attr(parent, copies_key, NULL);
  atomic_flag_clear(&attribute_lock);
}

void scalejudge_made_communicator(MPI_Comm comm, MPI_Comm parent, int splits_by_host) {
  struct sj_communicator *made = comm == MPI_COMM_NULL ? NULL : record_of(comm, 1), *from = sj_communicator(parent);
  if (!made) return;
  if (counts_copies(comm)) PMPI_Comm_delete_attr(comm, copies_key); /* its record counts it */
  made->is_on_a_host = splits_by_host || (from && from->is_on_a_host && !sj_is_intercommunicator(comm));
  sj_raise(SJ_COMMUNICATORS, ++live_communicators);
}

void scalejudge_count_windows(int change) {
  int64_t live = atomic_fetch_add(&live_communicators, change) + change;
  if (change >= 0) sj_raise(SJ_COMMUNICATORS, live);
}
