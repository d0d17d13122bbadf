/* One-sided communication. No other rank runs meanwhile, so the origin does each access itself, at once and atomically. */
#include "emulator.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/uio.h>

enum { EXCLUSIVE = -1 };

/* One member's part of a window. */
struct exposed {
  char *base;
  MPI_Aint size;
  int unit, locks;
};

struct window {
  struct entry entry;
  MPI_Win handle;
  struct comm *comm;
  int flavour;
  struct exposed *parts; /* in the arena */
  char *shared_memory;
  struct group *targets; /* between MPI_Win_start and MPI_Win_complete */
  struct request exposure;
};

int raise_on_window(const struct window *window, const char *call, int error) {
  MPI_Errhandler handler;
  PMPI_Win_get_errhandler(window->handle, &handler);
  if (handler == MPI_ERRORS_ARE_FATAL) fatal_error(call, error);
  PMPI_Errhandler_free(&handler);
  PMPI_Win_call_errhandler(window->handle, error);
  return error;
}

static int size_of(const struct window *window) { return group_of(window->comm)->size; }

static struct window *new_window(struct comm *parent, int flavour, void *base, MPI_Aint size, int unit) {
  struct window *window = own_copy(&(struct window){.comm = private_copy(parent), .flavour = flavour}, sizeof *window);
  if (leads(parent)) window->parts = shared_zeros((size_t)size_of(window) * sizeof *window->parts);
  broadcast(window->comm, &window->parts, sizeof window->parts, leader_of(group_of(parent)));
  window->parts[parent->rank] = (struct exposed){base, size, unit, 0};
  barrier(window->comm);
  /* An absent rank's part is taken to be like the leader's. */
  for (int rank = 0; job->is_target && leads(parent) && rank < size_of(window); rank++)
    if (!window->parts[rank].unit) window->parts[rank] = window->parts[parent->rank];
  if (job->is_target) barrier(window->comm);
  return window;
}

/* The handle is a window that the real MPI allocates, since not every MPI can make the other kinds on one rank. */
static int publish_window(struct window *window, MPI_Info info, MPI_Win *made) {
  void *unused;
  if (window->flavour != MPI_WIN_FLAVOR_ALLOCATE) TRY(REAL(Win_allocate)(0, 1, info, real_self, &unused, made));
  window->handle = *made;
  add_entry(&window->entry, WINDOWS, (uintptr_t)*made);
  return MPI_SUCCESS;
}

#define SIZED (MPI_Aint, size), (int, unit), (MPI_Info, info), COMM
#define MADE (MPI_Win *, made)

ON_COMM(Win_create, (void *, base), SIZED, MADE) {
  if (size < 0 || unit <= 0) return size < 0 ? MPI_ERR_SIZE : MPI_ERR_DISP;
  return publish_window(new_window(own, MPI_WIN_FLAVOR_CREATE, base, size, unit), info, made);
}

ON_COMM(Win_allocate, SIZED, (void **, base), MADE) {
  if (job->is_target && size > 0) scalejudge_allocates((size_t)size);
  TRY(REAL(Win_allocate)(size, unit, info, real_self, base, made));
  return publish_window(new_window(own, MPI_WIN_FLAVOR_ALLOCATE, *base, size, unit), info, made);
}

DEFINE(Alloc_mem, MPI_Aint size, MPI_Info info, void *made) {
  if (world_rank >= 0 && job->is_target && size > 0) scalejudge_allocates((size_t)size);
  return REAL(Alloc_mem)(size, info, made);
}

ON_COMM(Win_create_dynamic, (MPI_Info, info), COMM, MADE) {
  return publish_window(new_window(own, MPI_WIN_FLAVOR_DYNAMIC, NULL, 0, 1), info, made);
}

ON_COMM(Win_allocate_shared, SIZED, (void **, base), MADE) {
  if (size < 0) return MPI_ERR_SIZE;
  struct window *window = new_window(own, MPI_WIN_FLAVOR_SHARED, NULL, size, unit);
  if (leads(own)) {
    size_t total = 0;
    for (int rank = 0; rank < size_of(window); rank++) total += (size_t)window->parts[rank].size;
    char *next = window->shared_memory = shared_zeros(total);
    for (int rank = 0; rank < size_of(window); next += window->parts[rank++].size) window->parts[rank].base = next;
  }
  barrier(window->comm);
  *base = window->parts[own->rank].base;
  return publish_window(window, info, made);
}

DEFINE(Win_free, MPI_Win *handle) {
  struct window *window = handle ? find_window(*handle) : NULL;
  if (!window) return REAL(Win_free)(handle);
  ENTER(Win_free);
  barrier(window->comm);
  TRY(REAL(Win_free)(handle));
  if (leads(window->comm)) shared_free(window->parts);
  shared_free(window->shared_memory);
  remove_entry(&window->entry);
  release_comm(window->comm);
  free(window);
  return MPI_SUCCESS;
}

#define ON_WINDOW(...) ON_HANDLE(window, win, ENTER, __VA_ARGS__)
#define WIN (MPI_Win, win)
#define RANK (int, rank)
#define ASSERTED (int, asserted)

static int check_rank(const struct window *window, int rank) { return rank < 0 || rank >= size_of(window) ? MPI_ERR_RANK : MPI_SUCCESS; }

ON_WINDOW(Win_get_group, WIN, (MPI_Group *, group)) { return *group = group_handle(hold_group(group_of(own->comm))), MPI_SUCCESS; }

/* The displacements in a dynamic window are addresses, so all of a rank's memory is within reach already. */
static int check_dynamic(const struct window *window) { return window->flavour == MPI_WIN_FLAVOR_DYNAMIC ? MPI_SUCCESS : MPI_ERR_RMA_FLAVOR; }
ON_WINDOW(Win_attach, WIN, (void *, base), (MPI_Aint, size)) { return check_dynamic(own); }
ON_WINDOW(Win_detach, WIN, (const void *, base)) { return check_dynamic(own); }

DEFINE(Win_get_attr, MPI_Win win, int key, void **value, int *flag) {
  struct window *window = find_window(win);
  TRY(REAL(Win_get_attr)(win, key, value, flag));
  struct exposed *part = window ? &window->parts[window->comm->rank] : NULL;
  if (window && key == MPI_WIN_BASE) *value = part->base;
  if (window && key == MPI_WIN_SIZE) *value = &part->size;
  if (window && key == MPI_WIN_DISP_UNIT) *value = &part->unit;
  if (window && key == MPI_WIN_CREATE_FLAVOR) *value = &window->flavour;
  return MPI_SUCCESS;
}

/* Fortran's layer reads attributes without the C call. MPICH numbers the predefined ones one higher there. */
EXPORTED void mpi_win_get_attr_(MPI_Fint *win, MPI_Fint *key, MPI_Aint *value, MPI_Fint *flag, MPI_Fint *error) {
  ((__typeof__(mpi_win_get_attr_) *)dlsym(RTLD_NEXT, __func__))(win, key, value, flag, error);
  const struct window *window = *error ? NULL : find_window(MPI_Win_f2c(*win));
  if (!window) return;
  const struct exposed *part = &window->parts[window->comm->rank];
#ifdef MPICH
  int asked = *key - 1;
#else
  int asked = *key;
#endif
  if (asked == MPI_WIN_BASE) *value = (MPI_Aint)part->base;
  if (asked == MPI_WIN_SIZE) *value = part->size;
  if (asked == MPI_WIN_DISP_UNIT) *value = part->unit;
  if (asked == MPI_WIN_CREATE_FLAVOR) *value = window->flavour;
}

ON_WINDOW(Win_shared_query, WIN, RANK, (MPI_Aint *, size), (int *, unit), (void **, base)) {
  if (own->flavour != MPI_WIN_FLAVOR_SHARED) return MPI_ERR_RMA_FLAVOR;
  if (rank == MPI_PROC_NULL)
    for (rank = 0; rank < size_of(own) - 1 && !own->parts[rank].size;) rank++;
  TRY(check_rank(own, rank));
  *size = own->parts[rank].size;
  *unit = own->parts[rank].unit;
  *base = own->parts[rank].base;
  return MPI_SUCCESS;
}

/* Accumulation works on the one predefined type of which a datatype is made. */
static MPI_Datatype element_of(MPI_Datatype type) {
  int integers, addresses, types, combiner;
  PMPI_Type_get_envelope(type, &integers, &addresses, &types, &combiner);
  if (!types) return type;
  int *integer_list = own_zeros((size_t)integers * sizeof(int));
  MPI_Aint *address_list = own_zeros((size_t)addresses * sizeof(MPI_Aint));
  MPI_Datatype *parts = own_zeros((size_t)types * sizeof *parts), element = MPI_DATATYPE_NULL;
  PMPI_Type_get_contents(type, integers, addresses, types, integer_list, address_list, parts);
  for (int i = 0; i < types; i++)
    if ((element = element_of(parts[i])) != parts[i]) PMPI_Type_free(&parts[i]);
  free(integer_list);
  free(address_list);
  free(parts);
  return element;
}

static void accumulate(struct buffer origin, struct buffer target, MPI_Op op) {
  MPI_Datatype element = element_of(target.type);
  MPI_Count count = (MPI_Count)(bytes_of(origin) / bytes_of(BUFFER(NULL, 1, element)));
  struct buffer given = new_scratch(count, element), total = new_scratch(count, element);
  copy_data(origin, given);
  copy_data(target, total);
  reduce_into(given, total, op);
  copy_data(total, target);
  free_scratch(given);
  free_scratch(total);
}

static int move_remote(__typeof__(process_vm_readv) *move, int member, void *own, void *theirs, size_t bytes) {
  ssize_t moved = move(job->ranks[member].process, &(struct iovec){own, bytes}, 1, &(struct iovec){theirs, bytes}, 1, 0);
  if (moved < 0 && errno != EFAULT) lacks("one-sided calls where a process may not read another's memory");
  return (size_t)moved == bytes ? MPI_SUCCESS : MPI_ERR_RMA_RANGE;
}

int access_window(struct window *window, struct buffer origin, struct buffer result, int rank, MPI_Aint displacement,
                  struct buffer target, MPI_Op op) {
  if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
  if (op == MPI_NO_OP) origin = NO_DATA;
  TRY(check_rank(window, rank));
  TRY(check_buffer(origin));
  TRY(check_buffer(result));
  TRY(check_buffer(BUFFER(&target, target.count, target.type)));
  if (op == MPI_OP_NULL || is_users_op(op)) return MPI_ERR_OP;
  /* This rank's own part stands for an absent rank's. */
  if (!is_present(group_of(window->comm)->members[rank])) rank = window->comm->rank, scalejudge_has_made_up = true;
  const struct exposed *part = &window->parts[rank];
  MPI_Aint first, start = displacement * part->unit;
  size_t span = span_of(target, &first);
  if (!span) return MPI_SUCCESS;
  if (window->flavour != MPI_WIN_FLAVOR_DYNAMIC && (start + first < 0 || start + first + (MPI_Aint)span > part->size)) return MPI_ERR_RMA_RANGE;

  int member = group_of(window->comm)->members[rank];
  bool is_near = member == world_rank || window->flavour == MPI_WIN_FLAVOR_SHARED;
  void *theirs = (void *)((uintptr_t)part->base + (uintptr_t)(start + first)), *here = is_near ? theirs : own_zeros(span);
  int error = is_near ? MPI_SUCCESS : move_remote(process_vm_readv, member, here, theirs, span);
  target.address = (void *)((uintptr_t)here - (uintptr_t)first);
  if (!error && result.count) copy_data(target, result);
  if (!error && bytes_of(origin)) {
    if (op == MPI_REPLACE)
      copy_data(origin, target);
    else
      accumulate(origin, target, op);
    if (!is_near) error = move_remote(process_vm_writev, member, here, theirs, span);
  }
  if (!is_near) free(here);
  note_activity();
  return error;
}

#define ELEMENT (void *, result), (MPI_Datatype, type), RANK, (MPI_Aint, displacement)

ON_WINDOW(Fetch_and_op, (const void *, origin), ELEMENT, (MPI_Op, op), WIN) {
  return access_window(own, BUFFER(origin, 1, type), BUFFER(result, 1, type), rank, displacement, BUFFER(NULL, 1, type), op);
}

ON_WINDOW(Compare_and_swap, (const void *, origin), (const void *, expected), ELEMENT, WIN) {
  if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
  max_align_t found;
  TRY(body_Fetch_and_op(own, NULL, &found, type, rank, displacement, MPI_NO_OP, win));
  size_t bytes = bytes_of(BUFFER(NULL, 1, type));
  if (memcmp(&found, expected, bytes) == 0) TRY(body_Fetch_and_op(own, origin, &found, type, rank, displacement, MPI_REPLACE, win));
  memcpy(result, &found, bytes);
  return MPI_SUCCESS;
}

ON_WINDOW(Win_fence, ASSERTED, WIN) { return barrier(own->comm), MPI_SUCCESS; }

static struct request signal_with(struct window *window, const struct group *group, int tag, bool sends) {
  struct request all = {.comm = window->comm, .parts = own_zeros((size_t)group->size * sizeof all), .part_count = group->size};
  for (int i = 0; i < group->size; i++) {
    int peer = rank_in(group_of(window->comm), group->members[i]);
    if (peer == MPI_UNDEFINED) fatal_error("MPI_Win_post", MPI_ERR_GROUP);
    all.parts[i] = sends ? sending(window->comm, NO_DATA, peer, tag, BUFFERED) : receiving(window->comm, NO_DATA, peer, tag);
  }
  return all;
}

ON_WINDOW(Win_post, (MPI_Group, handle), ASSERTED, WIN) {
  const struct group *origins = find_group(handle);
  if (!origins || own->exposure.parts) return origins ? MPI_ERR_RMA_SYNC : MPI_ERR_GROUP;
  own->exposure = signal_with(own, origins, COMPLETE_TAG, false);
  start_request(&own->exposure);
  return run_request(signal_with(own, origins, POST_TAG, true), MPI_STATUS_IGNORE);
}

ON_WINDOW(Win_start, (MPI_Group, handle), ASSERTED, WIN) {
  if (!find_group(handle) || own->targets) return own->targets ? MPI_ERR_RMA_SYNC : MPI_ERR_GROUP;
  own->targets = hold_group(find_group(handle));
  return run_request(signal_with(own, own->targets, POST_TAG, false), MPI_STATUS_IGNORE);
}

ON_WINDOW(Win_complete, WIN) {
  if (!own->targets) return MPI_ERR_RMA_SYNC;
  run_request(signal_with(own, own->targets, COMPLETE_TAG, true), MPI_STATUS_IGNORE);
  release_group(own->targets);
  own->targets = NULL;
  return MPI_SUCCESS;
}

ON_WINDOW(Win_wait, WIN) {
  if (!own->exposure.parts) return MPI_ERR_RMA_SYNC;
  await(&own->exposure, MPI_STATUS_IGNORE);
  free(own->exposure.parts);
  own->exposure = (struct request){0};
  return MPI_SUCCESS;
}

ON_WINDOW(Win_test, WIN, (int *, flag)) {
  if (!is_complete(&own->exposure)) poll_failed();
  return (*flag = is_complete(&own->exposure)) ? body_Win_wait(own, win) : MPI_SUCCESS;
}

static void lock(struct exposed *part, int kind) {
  while (kind == MPI_LOCK_EXCLUSIVE ? part->locks != 0 : part->locks == EXCLUSIVE) poll_failed();
  part->locks = kind == MPI_LOCK_EXCLUSIVE ? EXCLUSIVE : part->locks + 1;
}

static int unlock(struct exposed *part) {
  if (!part->locks) return MPI_ERR_RMA_SYNC;
  part->locks = part->locks == EXCLUSIVE ? 0 : part->locks - 1;
  return MPI_SUCCESS;
}

/* A rank that waits for a value in a window loops over these calls, so each lets the others run. */
static int synchronised(int error) {
  let_others_run();
  return error;
}

ON_WINDOW(Win_lock, (int, kind), RANK, ASSERTED, WIN) {
  if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
  TRY(check_rank(own, rank));
  if (kind != MPI_LOCK_EXCLUSIVE && kind != MPI_LOCK_SHARED) return MPI_ERR_LOCKTYPE;
  lock(&own->parts[rank], kind);
  return MPI_SUCCESS;
}

ON_WINDOW(Win_unlock, RANK, WIN) {
  if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
  TRY(check_rank(own, rank));
  return synchronised(unlock(&own->parts[rank]));
}

ON_WINDOW(Win_lock_all, ASSERTED, WIN) {
  for (int rank = 0; rank < size_of(own); rank++) lock(&own->parts[rank], MPI_LOCK_SHARED);
  return MPI_SUCCESS;
}

ON_WINDOW(Win_unlock_all, WIN) {
  for (int rank = 0; rank < size_of(own); rank++) TRY(unlock(&own->parts[rank]));
  return synchronised(MPI_SUCCESS);
}

ON_WINDOW(Win_flush, RANK, WIN) { return synchronised(MPI_SUCCESS); }
ON_WINDOW(Win_flush_local, RANK, WIN) { return synchronised(MPI_SUCCESS); }
ON_WINDOW(Win_flush_all, WIN) { return synchronised(MPI_SUCCESS); }
ON_WINDOW(Win_flush_local_all, WIN) { return synchronised(MPI_SUCCESS); }
ON_WINDOW(Win_sync, WIN) { return synchronised(MPI_SUCCESS); }
