/* Communicators. Most are made by one split, whose result all members share. */
#include "emulator.h"

MPI_Comm real_self;

struct context *new_context(struct group *one, struct group *other) {
  struct context *context = shared_alloc(sizeof *context);
  *context = (struct context){one->size + (other ? other->size : 0), job->channels += 2, {one, other}, NULL};
  return context;
}

struct comm *new_comm(struct context *context, int side, int rank) {
  struct comm comm = {.handle = MPI_COMM_NULL, .context = context, .side = side, .rank = rank, .references = 1};
  return own_copy(&comm, sizeof comm);
}

static int live_handles;

static MPI_Comm with_real_handle(struct comm *comm, MPI_Comm handle) {
  watch(COMMUNICATORS, ++live_handles - 2); /* without the two that MPI starts with */
  add_entry(&comm->entry, COMMS, (uintptr_t)handle);
  return comm->handle = handle;
}

void start_communicators(struct context *world) {
  struct group *alone = new_group(1);
  alone->members[0] = world_rank;
  with_real_handle(new_comm(world, 0, world_rank), MPI_COMM_WORLD);
  with_real_handle(new_comm(new_context(alone, NULL), 0, 0), MPI_COMM_SELF);
}

MPI_Comm publish_comm(struct comm *comm, const struct comm *parent) {
  if (!comm) return MPI_COMM_NULL;
  MPI_Comm handle;
  MPI_Errhandler handler;
  if (REAL(Comm_dup)(real_self, &handle)) exhausted("communicators");
  PMPI_Comm_get_errhandler(parent->handle, &handler);
  PMPI_Comm_set_errhandler(handle, handler);
  PMPI_Errhandler_free(&handler);
  return with_real_handle(comm, handle);
}

void release_comm(struct comm *comm) {
  if (--comm->references) return;
  if (comm->context && !--comm->context->references) {
    release_group(comm->context->sides[0]);
    release_group(comm->context->sides[1]);
    shared_free(comm->context);
  }
  release_topology(comm->topology);
  free(comm);
}

int raise_on_comm(const struct comm *comm, const char *call, int error) {
  MPI_Comm handle = comm->handle == MPI_COMM_NULL ? MPI_COMM_WORLD : comm->handle;
  MPI_Errhandler handler;
  PMPI_Comm_get_errhandler(handle, &handler);
  if (handler == MPI_ERRORS_ARE_FATAL) fatal_error(call, error);
  PMPI_Errhandler_free(&handler);
  PMPI_Comm_call_errhandler(handle, error);
  return error;
}

static struct comm *split_as(struct comm *parent, struct plan plan) {
  plan.name = "Comm_split", plan.pattern = SPLIT, plan.made = new_comm(NULL, 0, 0);
  run_request(collective(parent, &plan), MPI_STATUS_IGNORE);
  if (plan.made->context) return plan.made;
  release_comm(plan.made);
  return NULL;
}

struct comm *split_comm(struct comm *parent, wish_of_rank *wish_of, const void *facts) {
  return split_as(parent, (struct plan){.wish = wish_of(parent, parent->rank, facts), .wish_of = wish_of, .facts = facts});
}

struct wish all_together(const struct comm *parent, int rank, const void *facts) { return (void)parent, (void)rank, (void)facts, (struct wish){0}; }
struct comm *private_copy(struct comm *parent) { return split_comm(parent, all_together, NULL); }

int leader_of(struct group *group) {
  int first = job->is_target ? group->size : 0;
  for (int seat = 0; first && seat < job->present_count; seat++) {
    int rank = rank_in(group, job->present[seat]);
    if (rank != MPI_UNDEFINED && rank < first) first = rank;
  }
  return first;
}

#define MADE (MPI_Comm *, made)
#define INFO (MPI_Info, info)

/* The real MPI copies the attributes, through the program's callbacks. */
static int duplicate(struct comm *parent, const MPI_Info *info, MPI_Comm *made, MPI_Request *request) {
  struct plan plan = {.name = "Comm_split", .pattern = SPLIT, .made = new_comm(NULL, 0, 0), .wish_of = all_together};
  if (request)
    defer_request(collective(parent, &plan), request);
  else
    run_request(collective(parent, &plan), MPI_STATUS_IGNORE);
  if ((plan.made->topology = parent->topology)) parent->topology->references++;
  TRY(info ? REAL(Comm_dup_with_info)(parent->handle, *info, made) : REAL(Comm_dup)(parent->handle, made));
  with_real_handle(plan.made, *made);
  return MPI_SUCCESS;
}

ON_COMM(Comm_dup, COMM, MADE) { return duplicate(own, NULL, made, NULL); }
ON_COMM(Comm_dup_with_info, COMM, INFO, MADE) { return duplicate(own, &info, made, NULL); }
ON_COMM(Comm_idup, COMM, MADE, (MPI_Request *, request)) { return duplicate(own, NULL, made, request); }
#if MPI_VERSION >= 4
ON_COMM(Comm_idup_with_info, COMM, INFO, MADE, (MPI_Request *, request)) { return duplicate(own, &info, made, request); }
#endif

ON_COMM(Comm_split, COMM, (int, colour), (int, key), MADE) {
  if (colour < 0 && colour != MPI_UNDEFINED) return MPI_ERR_ARG;
  *made = publish_comm(split_as(own, (struct plan){.wish = {colour, false, key}}), own);
  return MPI_SUCCESS;
}

/* Of an absent rank, the key is taken to be this rank's, which keeps their order. */
static struct wish by_host(const struct comm *parent, int rank, const void *key) {
  return (struct wish){group_of(parent)->members[rank] / job->ranks_per_host, false, *(const int *)key};
}

ON_COMM(Comm_split_type, COMM, (int, kind), (int, key), INFO, MADE) {
  if (kind != MPI_UNDEFINED && kind != MPI_COMM_TYPE_SHARED) lacks("MPI_Comm_split_type by anything but the host");
  *made = publish_comm(kind == MPI_UNDEFINED ? split_as(own, (struct plan){.wish = {.colour = kind}}) : split_comm(own, by_host, &key), own);
  return MPI_SUCCESS;
}

/* Ranks may give different groups, if those are disjoint. */
static struct wish by_group(const struct comm *parent, int rank, const void *given) {
  struct group *group = (struct group *)given;
  int place = rank_in(group, group_of(parent)->members[rank]);
  return (struct wish){place == MPI_UNDEFINED ? place : is_inter(parent) ? 0 : group->members[0], false, place};
}

ON_COMM(Comm_create, COMM, (MPI_Group, handle), MADE) {
  struct group *group = find_group(handle);
  if (!group) return MPI_ERR_GROUP;
  *made = publish_comm(split_comm(own, by_group, group), own);
  return MPI_SUCCESS;
}

static void pass_pointer(struct request request) { run_request(request, MPI_STATUS_IGNORE); }
#define POINTER(variable) BUFFER(&variable, sizeof variable, MPI_BYTE)

ON_COMM(Comm_create_group, COMM, (MPI_Group, handle), (int, tag), MADE) {
  struct group *group = find_group(handle);
  if (!group) return MPI_ERR_GROUP;
  int rank = rank_in(group, world_rank);
  *made = MPI_COMM_NULL;
  if (rank == MPI_UNDEFINED) return MPI_SUCCESS;
  int leader = leader_of(group);
  struct context *context = rank == leader ? new_context(hold_group(group), NULL) : NULL;
  for (int other = leader + 1; rank == leader && other < group->size; other++)
    if (is_present(group->members[other]))
      pass_pointer(internal(sending(own, POINTER(context), rank_in(group_of(own), group->members[other]), CREATION_TAG, BUFFERED)));
  if (rank != leader) pass_pointer(internal(receiving(own, POINTER(context), rank_in(group_of(own), group->members[leader]), CREATION_TAG)));
  *made = publish_comm(new_comm(context, 0, rank), own);
  return MPI_SUCCESS;
}

/* Of the two leaders, the one with the lower rank in the world makes the context. */
static struct context *meet_other_leader(struct comm *comm, struct comm *bridge, int other_leader, int tag) {
  struct group *group = hold_group(group_of(comm)), *theirs;
  struct context *context;
  if (world_rank > peers_of(bridge)->members[other_leader]) {
    pass_pointer(sending(bridge, POINTER(group), other_leader, tag, BUFFERED));
    pass_pointer(receiving(bridge, POINTER(context), other_leader, tag));
  } else {
    pass_pointer(receiving(bridge, POINTER(theirs), other_leader, tag));
    context = new_context(group, theirs);
    pass_pointer(sending(bridge, POINTER(context), other_leader, tag, BUFFERED));
  }
  return context;
}

ON_COMM(Intercomm_create, COMM, (int, leader), (MPI_Comm, bridge_handle), (int, other_leader), (int, tag), MADE) {
  if (job->is_target) lacks("intercommunicators in a target run");
  struct comm *bridge = own->rank == leader ? find_comm(bridge_handle) : NULL;
  if (is_inter(own) || (own->rank == leader && !bridge)) return MPI_ERR_COMM;
  if (leader < 0 || leader >= group_of(own)->size) return MPI_ERR_RANK;
  if (bridge && (other_leader < 0 || other_leader >= peers_of(bridge)->size)) return MPI_ERR_RANK;
  struct context *context = bridge ? meet_other_leader(own, bridge, other_leader, tag) : NULL;
  broadcast(own, &context, sizeof context, leader);
  *made = publish_comm(new_comm(context, context->sides[0] != group_of(own), own->rank), own);
  return MPI_SUCCESS;
}

ON_COMM(Intercomm_merge, COMM, (int, is_high), MADE) {
  if (!is_inter(own)) return MPI_ERR_COMM;
  *made = publish_comm(split_as(own, (struct plan){.wish = {0, true, is_high != 0}}), own);
  return MPI_SUCCESS;
}

DEFINE(Comm_free, MPI_Comm *handle) {
  struct comm *comm = handle ? find_comm(*handle) : NULL;
  if (!comm) return REAL(Comm_free)(handle);
  ENTER(Comm_free);
  TRY(REAL(Comm_free)(handle)); /* first, since the attributes' callbacks may still use it */
  remove_entry(&comm->entry);
  live_handles--;
  comm->handle = MPI_COMM_NULL;
  release_comm(comm);
  return MPI_SUCCESS;
}

DEFINE(Comm_disconnect, MPI_Comm *handle) { return entry_Comm_free(handle); }

ASK_COMM(Comm_rank, COMM, (int *, rank)) { return *rank = own->rank, MPI_SUCCESS; }
ASK_COMM(Comm_size, COMM, (int *, size)) { return *size = group_of(own)->size, MPI_SUCCESS; }
ASK_COMM(Comm_test_inter, COMM, (int *, flag)) { return *flag = is_inter(own), MPI_SUCCESS; }
ASK_COMM(Comm_remote_size, COMM, (int *, size)) { return *size = peers_of(own)->size, is_inter(own) ? MPI_SUCCESS : MPI_ERR_COMM; }
ON_COMM(Comm_group, COMM, (MPI_Group *, group)) { return *group = group_handle(hold_group(group_of(own))), MPI_SUCCESS; }

ON_COMM(Comm_remote_group, COMM, (MPI_Group *, group)) {
  if (!is_inter(own)) return MPI_ERR_COMM;
  *group = group_handle(hold_group(peers_of(own)));
  return MPI_SUCCESS;
}

ON_COMM(Comm_compare, COMM, (MPI_Comm, other_handle), (int *, result)) {
  struct comm *other = find_comm(other_handle);
  if (!other) return MPI_ERR_COMM;
  int local = compare_groups(group_of(own), group_of(other)), remote = compare_groups(peers_of(own), peers_of(other));
  if (own == other)
    *result = MPI_IDENT;
  else if (is_inter(own) != is_inter(other) || local == MPI_UNEQUAL || remote == MPI_UNEQUAL)
    *result = MPI_UNEQUAL;
  else
    *result = local == MPI_IDENT && remote == MPI_IDENT ? MPI_CONGRUENT : MPI_SIMILAR;
  return MPI_SUCCESS;
}

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF, the newest first. MPI has no call that lists them. */
static struct key {
  struct key *earlier;
  int value;
} *newest_key;

static void forget_key(MPI_Comm comm, int value) {
  struct key **link = &newest_key;
  while (comm == MPI_COMM_SELF && *link && (*link)->value != value) link = &(*link)->earlier;
  if (comm != MPI_COMM_SELF || !*link) return;
  struct key *key = *link;
  *link = key->earlier;
  free(key);
}

DEFINE(Comm_set_attr, MPI_Comm comm, int key, void *value) {
  TRY(REAL(Comm_set_attr)(comm, key, value));
  forget_key(comm, key);
  if (comm == MPI_COMM_SELF) newest_key = own_copy(&(struct key){newest_key, key}, sizeof *newest_key);
  return MPI_SUCCESS;
}

DEFINE(Comm_delete_attr, MPI_Comm comm, int key) {
  forget_key(comm, key);
  return REAL(Comm_delete_attr)(comm, key);
}

DEFINE(Attr_put, MPI_Comm comm, int key, void *value) { return entry_Comm_set_attr(comm, key, value); }
DEFINE(Attr_delete, MPI_Comm comm, int key) { return entry_Comm_delete_attr(comm, key); }

void delete_attributes_of_self(void) {
  while (newest_key) entry_Comm_delete_attr(MPI_COMM_SELF, newest_key->value);
}
