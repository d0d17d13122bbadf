/* The calls that move data, as requests and plans. transfers.h lists them. */
#include "emulator.h"

enum form { BLOCKING, IMMEDIATE, PERSISTENT };

static int issue(struct request request, enum form form, MPI_Request *handle, MPI_Status *status) {
  if (form == BLOCKING) return run_request(request, status);
  if (!handle) return MPI_ERR_REQUEST;
  return form == IMMEDIATE ? defer_request(request, handle) : keep_request(request, handle);
}

static int issue_message(struct request request, enum form form, MPI_Request *handle, MPI_Status *status) {
  TRY(check_message(&request));
  return issue(request, form, handle, status);
}

/* The send packs its data as it starts, so both may have one buffer. */
static int issue_swap(struct request receive, struct request send, MPI_Request *handle, MPI_Status *status) {
  TRY(check_message(&receive));
  TRY(check_message(&send));
  struct request both = {.comm = send.comm, .parts = own_copy((struct request[]){receive, send}, 2 * sizeof send), .part_count = 2};
  return issue(both, handle ? IMMEDIATE : BLOCKING, handle, status);
}

static int issue_matched(MPI_Message *message, struct buffer data, MPI_Request *handle, MPI_Status *status) {
  struct request request;
  int error = receiving_matched(message, data, &request);
  error = error ? error : issue(request, handle ? IMMEDIATE : BLOCKING, handle, status);
  return error ? raise_on_comm(find_comm(MPI_COMM_WORLD), "MPI_Mrecv", error) : MPI_SUCCESS;
}

/* The program's own operator has counters. Left to one rank, its calls would grow with p, as under no real MPI. */
static int reduce_along_tree(struct comm *comm, struct plan *plan) {
  struct buffer total = new_scratch(plan->reduced.count, plan->reduced.type), theirs = new_scratch(total.count, total.type);
  copy_data(part_of(&plan->given, 0), total);
  int distance = 1;
  for (; distance < group_of(comm)->size && !(comm->rank & distance); distance *= 2) {
    if (comm->rank + distance >= group_of(comm)->size) continue;
    run_request(internal(receiving(comm, theirs, comm->rank + distance, REDUCTION_TAG)), MPI_STATUS_IGNORE);
    reduce_into(total, theirs, plan->op);
    struct buffer earlier = total;
    total = theirs;
    theirs = earlier;
  }
  if (comm->rank) run_request(internal(sending(comm, total, comm->rank - distance, REDUCTION_TAG, STANDARD)), MPI_STATUS_IGNORE);
  plan->given = whole(comm->rank ? NO_DATA : total);
  int error = run_request(collective(comm, plan), MPI_STATUS_IGNORE);
  free_scratch(total);
  free_scratch(theirs);
  return error;
}

static int issue_plan(struct comm *comm, struct plan plan, const char *name, enum form form, MPI_Request *handle) {
  bool reduces = plan.pattern == REDUCE || plan.pattern == SCAN;
  if (plan.root < 0 || plan.root >= peers_of(comm)->size) return MPI_ERR_ROOT;
  if (reduces && (plan.op == MPI_OP_NULL || plan.op == MPI_REPLACE || plan.op == MPI_NO_OP)) return MPI_ERR_OP;
  if (plan.pattern == SCAN && is_inter(comm)) return MPI_ERR_COMM;
  TRY(check_layout(&plan.given));
  TRY(check_layout(&plan.taken));
  plan.name = name;
  if (is_inter(comm)) plan.root = 0, plan.awaits = EVERYONE;
  bool is_counted = is_users_op(plan.op) && !job->is_target;
  if (form == BLOCKING && plan.pattern == REDUCE && is_counted && !is_inter(comm)) return reduce_along_tree(comm, &plan);
  return issue(collective(comm, &plan), form, handle, MPI_STATUS_IGNORE);
}

/* In an intercommunicator, the root's group has no other part in a rooted call. */
static bool is_root(const struct comm *comm, int root) { return is_inter(comm) ? root == MPI_ROOT : root == comm->rank; }
static bool is_in_roots_group(const struct comm *comm, int root) { return is_inter(comm) && (root == MPI_ROOT || root == MPI_PROC_NULL); }

static struct plan rooted(const struct comm *comm, int root, enum pattern pattern, enum awaits awaits) {
  return (struct plan){.pattern = pattern, .awaits = awaits, .root = is_in_roots_group(comm, root) ? 0 : root};
}

static struct plan plan_bcast(const struct comm *comm, struct buffer data, int root) {
  struct plan plan = rooted(comm, root, JOIN, THE_ROOT);
  if (is_root(comm, root))
    plan.given = whole(data);
  else if (!is_in_roots_group(comm, root))
    plan.taken = whole(data);
  return plan;
}

static struct plan plan_allgather(const struct comm *comm, struct buffer out, struct layout in) {
  return (struct plan){.given = whole(out.address == MPI_IN_PLACE ? part_of(&in, comm->rank) : out), .taken = in};
}

static struct plan plan_gather(const struct comm *comm, struct buffer out, struct layout in, int root) {
  struct plan plan = rooted(comm, root, JOIN, is_root(comm, root) ? EVERYONE : NOBODY);
  if (!is_in_roots_group(comm, root)) plan.given = is_root(comm, root) ? plan_allgather(comm, out, in).given : whole(out);
  if (is_root(comm, root)) plan.taken = in;
  return plan;
}

static struct plan plan_scatter(const struct comm *comm, struct layout out, struct buffer in, int root) {
  struct plan plan = rooted(comm, root, ROUTE, THE_ROOT);
  if (is_root(comm, root)) plan.given = out;
  if (!is_in_roots_group(comm, root) && in.address != MPI_IN_PLACE) plan.taken = whole(in);
  return plan;
}

static struct plan plan_alltoall(struct layout out, struct layout in) {
  return (struct plan){.pattern = ROUTE, .given = out.address == MPI_IN_PLACE ? in : out, .taken = in};
}

static struct plan plan_allreduce(const void *out, struct buffer in, MPI_Op op) {
  struct buffer given = out == MPI_IN_PLACE ? in : BUFFER(out, in.count, in.type);
  return (struct plan){.pattern = REDUCE, .given = whole(given), .taken = whole(in), .op = op, .reduced = in};
}

static struct plan plan_reduce(const struct comm *comm, const void *out, struct buffer in, MPI_Op op, int root) {
  struct plan plan = plan_allreduce(out, in, op);
  plan.root = is_in_roots_group(comm, root) ? 0 : root;
  if (is_in_roots_group(comm, root)) plan.given.parts = 0;
  if (!is_root(comm, root)) plan.taken.parts = 0, plan.awaits = NOBODY;
  return plan;
}

static size_t bytes_if_valid(struct buffer buffer) { return buffer.type == MPI_DATATYPE_NULL ? 0 : bytes_of(buffer); }

/* The result is that of the ranks up to `last`. */
static struct plan plan_scan(const void *out, struct buffer in, MPI_Op op, int last) {
  struct plan plan = plan_allreduce(out, in, op);
  plan.pattern = SCAN;
  plan.taken.parts = last >= 0;
  plan.skipped = last > 0 ? (size_t)last * bytes_if_valid(in) : 0;
  return plan;
}

/* `shares` has only the counts of each rank's part. */
static struct plan plan_reduce_scatter(const struct comm *comm, const void *out, struct layout shares, MPI_Op op) {
  MPI_Count total = 0, before = 0;
  for (int rank = 0; rank < group_of(comm)->size; rank++) {
    if (rank == comm->rank) before = total;
    total += part_of(&shares, rank).count;
  }
  struct plan plan = plan_allreduce(out, BUFFER(shares.address, total, shares.type), op);
  plan.taken.count = part_of(&shares, comm->rank).count;
  plan.skipped = bytes_if_valid(BUFFER(NULL, before, shares.type));
  return plan;
}

/* Every neighbour gets the same data. */
static struct layout repeated(struct buffer data) { return (struct layout){.address = data.address, .count = data.count, .type = data.type}; }

/* In a grid, two neighbours may be one rank. So the tag says from which side a part comes. */
static int issue_exchange(struct comm *comm, struct layout out, struct layout in, enum form form, MPI_Request *handle) {
  const struct topology *topology = comm->topology;
  if (!topology) return MPI_ERR_TOPOLOGY;
  bool is_grid = topology->kind == MPI_CART;
  struct request all = {.comm = comm, .part_count = topology->in_degree + topology->out_degree};
  struct request *part = all.parts = own_zeros((size_t)all.part_count * sizeof *all.parts);
  for (int i = 0; i < topology->in_degree; i++)
    *part++ = internal(receiving(comm, part_of(&in, i), topology->sources[i], NEIGHBOURS_TAG + (is_grid ? i : 0)));
  for (int i = 0; i < topology->out_degree; i++)
    *part++ = internal(sending(comm, part_of(&out, out.parts ? i : 0), topology->destinations[i],
                               NEIGHBOURS_TAG + (is_grid ? i ^ 1 : 0), STANDARD));
  return issue(all, form, handle, MPI_STATUS_IGNORE);
}

#define CALL(...) CALL_AS(__VA_ARGS__)
#define CALL_AS(name, ...) ON_COMM(name, __VA_ARGS__)
#define REQUEST (MPI_Request *, request)
#define STATUS (MPI_Status *, status)
#define INFO (MPI_Info, info)

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define SINCE_MPI_4(...) __VA_ARGS__
#else
#define SINCE_MPI_4(...)
#endif

ON_COMM(Barrier, COMM) { return issue_plan(own, (struct plan){0}, "Barrier", BLOCKING, NULL); }
ON_COMM(Ibarrier, COMM, REQUEST) { return issue_plan(own, (struct plan){0}, "Barrier", IMMEDIATE, request); }
SINCE_MPI_4(ON_COMM(Barrier_init, COMM, INFO, REQUEST) { return issue_plan(own, (struct plan){0}, "Barrier", PERSISTENT, request); })

#define NAMED(name) name
#define count_t int
#define offset_t int
#include "transfers.h"

#if MPI_VERSION >= 4
#undef NAMED
#undef count_t
#undef offset_t
#define NAMED(name) name##_c
#define count_t MPI_Count
#define offset_t MPI_Aint
#include "transfers.h"
#endif
