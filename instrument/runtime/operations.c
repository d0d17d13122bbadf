/* Turns MPI's operations into events, and follows them through their requests. */
#include "operations.h"

#include "mpi_wrapping.h"
#include "tags.h"

#include <stdlib.h>

/* From this size on, a standard send within a host waits for its receive. */
#if defined SCALEJUDGE_SIMGRID
enum { RENDEZVOUS_BYTES = 1 << 16 };
#elif defined OPEN_MPI
enum { RENDEZVOUS_BYTES = 1 << 12 };
#else
enum { RENDEZVOUS_BYTES = 1 << 14 };
#endif
enum { NEIGHBOURS_TAG = -7, BUCKET_BITS = 10 };

/* The events that one call started. */
struct started {
  int32_t first, count;
  struct sj_communicator *wildcard_in; /* where a receive names no source or no tag */
};

static struct request {
  MPI_Request handle;
  int is_persistent;
  int64_t bytes;
  struct sj_event kept;
  struct sj_communicator *kept_wildcard_in;
  struct started started;
  struct request *next;
} *buckets[1 << BUCKET_BITS];
static atomic_flag buckets_lock = ATOMIC_FLAG_INIT;

SCALEJUDGE_PER_THREAD int scalejudge_frees_request;

static struct started by_this_call;
static int has_probed_any;
static SCALEJUDGE_PER_THREAD MPI_Comm receives_from_any = MPI_COMM_NULL;
static _Atomic int64_t live_requests, persistent_requests;

/* Takes the lock, and leaves it to the caller to release. */
static struct request **link_to(MPI_Request handle) {
  struct request **link = &buckets[(uint64_t)(uintptr_t)handle * 0x9E3779B97F4A7C15u >> (64 - BUCKET_BITS)];
  sj_lock(&buckets_lock);
  while (*link && (*link)->handle != handle) link = &(*link)->next;
  return link;
}

static struct request *find_request(MPI_Request handle, int makes) {
  struct request **link = link_to(handle);
  if (!*link && makes && (*link = calloc(1, sizeof **link))) (*link)->handle = handle;
  struct request *found = *link;
  atomic_flag_clear(&buckets_lock);
  if (!found && makes) sj_spoil("there was no memory for a request");
  return found;
}

static void drop_request(MPI_Request handle) {
  struct request **link = link_to(handle), *found = *link;
  if (found) *link = found->next;
  atomic_flag_clear(&buckets_lock);
  free(found);
}

static void count_requests(int change) {
  int64_t live = atomic_fetch_add(&live_requests, change) + change;
  if (live < 0) live_requests = 0; /* a wait may be given requests that are not active */
  if (change > 0) sj_raise(SJ_REQUESTS, live);
}

/* The call path that reaches a peer first keeps how many the rank then has. */
static void meet(int rank) {
  static _Atomic(_Atomic char *) met;
  static _Atomic int64_t peers;
  if (!met) {
    _Atomic char *table = calloc((size_t)sj_group_size(MPI_COMM_WORLD), 1), *none = NULL;
    if (!atomic_compare_exchange_strong(&met, &none, table)) free((void *)table);
  }
  if (rank >= 0 && met && !met[rank] && !atomic_exchange(&met[rank], 1)) sj_raise(SJ_PEERS, ++peers);
}

/* Peers that share the host by design are no load on the network, and do not grow with p. */
static void meet_in(const struct sj_communicator *known, int rank) {
  if (!known->is_on_a_host) meet(rank);
}

static void note_members(const struct sj_communicator *known) {
  sj_raise(SJ_MEMBERS, known->members);
  if (known->is_on_a_host) sj_raise(SJ_MEMBERS_ON_HOST, known->members);
}

static void start_event(struct sj_event event) {
  int32_t position = sj_add_event(event);
  if (position >= 0 && !by_this_call.count++) by_this_call.first = position;
}

static void start_message(MPI_Comm comm, enum sj_event_kind kind, int peer, int tag, int64_t bytes) {
  struct sj_communicator *known = peer == MPI_PROC_NULL ? NULL : sj_communicator(comm);
  if (!known) return;
  note_members(known);
  int rank = peer == MPI_ANY_SOURCE ? -1 : sj_world_rank(known, comm, peer);
  if (tag != NEIGHBOURS_TAG) {
    static int *highest_tag;
    if (!highest_tag) PMPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &highest_tag, &(int){0});
    if (!is_counted_down(tag, *highest_tag)) sj_raise(SJ_TAG, tag);
    meet_in(known, rank);
  }
  if (peer == MPI_ANY_SOURCE) receives_from_any = comm;
  if (!sj_may_record()) return;
  int takes_any = kind == SJ_RECEIVE && (peer == MPI_ANY_SOURCE || has_probed_any);
  has_probed_any &= !takes_any;
  start_event((struct sj_event){.kind = kind, .takes_any = takes_any, .comm = known->id, .peer = rank, .tag = tag, .size = (float)bytes});
  if (peer == MPI_ANY_SOURCE || tag == MPI_ANY_TAG) by_this_call.wildcard_in = known;
}

int64_t scalejudge_send(MPI_Comm comm, int peer, int tag, int64_t bytes, enum sj_send_mode mode) {
  int waits = mode == SJ_SYNCHRONOUS || (mode == SJ_STANDARD && bytes >= RENDEZVOUS_BYTES);
  start_message(comm, waits ? SJ_SYNCHRONOUS_SEND : SJ_SEND, peer, tag, bytes);
  return bytes;
}

void scalejudge_receive(MPI_Comm comm, int peer, int tag) { start_message(comm, SJ_RECEIVE, peer, tag, 0); }

static void enter_collective(const struct sj_communicator *known, enum sj_event_kind kind, int is_root) {
  start_event((struct sj_event){.kind = kind, .comm = known->id, .peer = is_root, .tag = known->rank, .size = (float)known->members});
}

void scalejudge_collective(MPI_Comm comm, enum sj_event_kind kind, int root) {
  const struct sj_communicator *known = sj_communicator(comm);
  if (known) note_members(known);
  if (known && sj_may_record()) enter_collective(known, kind, (kind == SJ_ALL_FOR_ROOT || kind == SJ_ROOT_FOR_ALL) && sj_is_root(root, comm));
}

void scalejudge_fence(MPI_Win win) {
  if (!sj_may_record()) return;
  struct sj_communicator known = sj_window(win);
  enter_collective(&known, SJ_ALL_FOR_ALL, 0);
}

void scalejudge_exchange_with_neighbours(MPI_Comm comm) {
  if (!sj_may_record()) return;
  int topology, rank, in = (int)sj_neighbours(comm), out = in, is_weighted;
  PMPI_Topo_test(comm, &topology);
  PMPI_Comm_rank(comm, &rank);
  int is_directed = topology != MPI_CART && topology != MPI_GRAPH;
  if (is_directed) PMPI_Dist_graph_neighbors_count(comm, &in, &out, &is_weighted);
  int *sources = calloc(2 * (size_t)(in + out) + 1, sizeof *sources);
  if (!sources) return;
  int *targets = is_directed ? sources + in : sources, *weights = sources + in + out;
  if (is_directed) PMPI_Dist_graph_neighbors(comm, in, sources, weights, out, targets, weights + in);
  if (topology == MPI_GRAPH) PMPI_Graph_neighbors(comm, rank, in, sources);
  for (int i = 0; topology == MPI_CART && i < in; i += 2) PMPI_Cart_shift(comm, i / 2, 1, &sources[i], &sources[i + 1]);
  for (int i = 0; i < out; i++) start_message(comm, SJ_SEND, targets[i], NEIGHBOURS_TAG, 0);
  for (int i = 0; i < in; i++) start_message(comm, SJ_RECEIVE, sources[i], NEIGHBOURS_TAG, 0);
  free(sources);
}

static struct started take_started(void) {
  struct started started = by_this_call;
  by_this_call = (struct started){0};
  return started;
}

static void end_operations(struct started started, const MPI_Status *status) {
  for (int32_t position = started.first; position < started.first + started.count; position++) {
    struct sj_event *event = sj_event_at(position);
    int is_cancelled = 0;
    if (status && started.count == 1 && event->kind <= SJ_RECEIVE) PMPI_Test_cancelled(status, &is_cancelled);
    if (is_cancelled) event->kind = SJ_NOTHING;
    if (event->kind == SJ_RECEIVE && status && started.wildcard_in) {
      event->peer = sj_world_rank(started.wildcard_in, MPI_COMM_NULL, status->MPI_SOURCE);
      event->tag = status->MPI_TAG;
      meet_in(started.wildcard_in, event->peer);
    }
    if (event->kind >= SJ_SYNCHRONOUS_SEND) sj_add_event((struct sj_event){.kind = SJ_COMPLETION, .peer = position});
  }
}

void scalejudge_finish(const MPI_Status *status) {
  struct sj_communicator *known = status && receives_from_any != MPI_COMM_NULL ? sj_communicator(receives_from_any) : NULL;
  if (known) meet_in(known, sj_world_rank(known, receives_from_any, status->MPI_SOURCE));
  receives_from_any = MPI_COMM_NULL;
  if (!sj_may_record()) return;
  struct started started = take_started();
  /* A blocking call cannot be cancelled, and some libraries leave that part of its status unset. */
  if (started.wildcard_in && status) PMPI_Status_set_cancelled((MPI_Status *)status, 0);
  end_operations(started, started.wildcard_in ? status : NULL);
}

void scalejudge_defer(MPI_Request handle) {
  receives_from_any = MPI_COMM_NULL;
  count_requests(1);
  if (!sj_may_record()) return;
  struct started started = take_started();
  /* Sends that are over at once may all get one handle, and need none. */
  int is_over = !started.count || (started.count == 1 && sj_event_at(started.first)->kind == SJ_SEND);
  struct request *request = is_over ? NULL : find_request(handle, 1);
  if (request) request->started = started;
}

void scalejudge_keep(MPI_Request handle, int64_t bytes) {
  struct request *request = find_request(handle, 1);
  struct started started = sj_may_record() ? take_started() : (struct started){0};
  receives_from_any = MPI_COMM_NULL;
  sj_raise(SJ_PERSISTENT_REQUESTS, ++persistent_requests);
  if (!request) return;
  *request = (struct request){handle, 1, bytes, {0}, started.wildcard_in, {0}, request->next};
  if (started.count == 1) request->kept = *sj_event_at(started.first);
  for (int32_t i = 0; i < started.count; i++) sj_event_at(started.first + i)->kind = SJ_NOTHING;
}

int64_t scalejudge_restart(MPI_Request handle) {
  struct request *request = find_request(handle, 0);
  count_requests(1);
  if (request && request->kept.kind != SJ_NOTHING && sj_may_record()) {
    start_event(request->kept);
    request->started = take_started();
    request->started.wildcard_in = request->kept_wildcard_in;
  }
  return request ? request->bytes : 0;
}

void scalejudge_forget_request(MPI_Request handle) {
  const struct request *request = find_request(handle, 0);
  if (request && request->is_persistent)
    persistent_requests--;
  else
    count_requests(-1);
  drop_request(handle);
}

void scalejudge_awaited(int completed, int is_poll) {
  if (completed) count_requests(-completed);
  if (is_poll) sj_note_poll(completed > 0);
}

void scalejudge_complete(MPI_Request handle, const MPI_Status *status) {
  struct request *request = sj_may_record() ? find_request(handle, 0) : NULL;
  if (!request) return;
  end_operations(request->started, status);
  request->started = (struct started){0};
  if (!request->is_persistent) drop_request(handle);
}

void scalejudge_probed(int source, int has_found, int is_poll) {
  if (!sj_may_record()) return;
  if (has_found) has_probed_any = source == MPI_ANY_SOURCE;
  if (is_poll) sj_note_poll(has_found);
}
