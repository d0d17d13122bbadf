/* Every collective is one mechanism. Each member leaves what it gives in the arena. When all that a member waits for
 * have come, the first one that needs the result makes it, once, and each copies its part. So a collective costs
 * about one switch of ranks for each member, and no more memory than its data. */
#include "emulator.h"

struct collective {
  struct collective *next;
  uint64_t sequence;
  const char *name;
  int root, arrived, finished;
  bool has_root;
  double time;
  struct bytes *results[2]; /* by the side that gave to them */
  struct seat {
    struct bytes *given;
    struct operation *waiting;
  } seats[]; /* of the first side, then of the second */
};

static MPI_Count listed(const void *list, size_t width, int index) {
  return width == sizeof(int) ? ((const int *)list)[index] : ((const int64_t *)list)[index];
}

struct buffer part_of(const struct layout *layout, int part) {
  MPI_Count count = layout->counts ? listed(layout->counts, layout->count_width, part) : layout->count;
  if (!count) return NO_DATA;
  MPI_Count offset = layout->offsets ? listed(layout->offsets, layout->offset_width, part) : part * count;
  MPI_Datatype type = layout->types ? layout->types[part] : layout->type;
  if (offset && !layout->types && type != MPI_DATATYPE_NULL) offset *= extent_of(type);
  return BUFFER((uintptr_t)layout->address + (uintptr_t)offset, count, type);
}

struct layout whole(struct buffer buffer) {
  return (struct layout){.address = buffer.address, .parts = 1, .count = buffer.count, .type = buffer.type};
}

/* Equal parts follow each other, so they move as one. */
static struct layout joined_up(struct layout layout) {
  return layout.counts || !layout.parts ? layout : whole(BUFFER(layout.address, layout.count * layout.parts, layout.type));
}

int check_layout(const struct layout *original) {
  struct layout layout = joined_up(*original);
  for (int part = 0; part < layout.parts; part++) TRY(check_buffer(part_of(&layout, part)));
  return MPI_SUCCESS;
}

static size_t length_of(const struct layout *layout, size_t header) {
  size_t length = 0;
  for (int part = 0; part < layout->parts; part++) {
    size_t bytes = bytes_of(part_of(layout, part));
    length += bytes ? header + bytes : 0;
  }
  return length;
}

static struct bytes *new_bytes(size_t length) {
  struct bytes *bytes = shared_alloc(sizeof *bytes + length);
  *bytes = (struct bytes){length, 0};
  return bytes;
}

struct bytes *packed(const struct plan *plan) {
  struct layout layout = plan->pattern == SPLIT ? whole(BUFFER(&plan->wish, sizeof plan->wish, MPI_BYTE)) : joined_up(plan->given);
  size_t header = plan->pattern == ROUTE && layout.counts ? sizeof(struct header) : 0, length = length_of(&layout, header);
  if (!length) return NULL;
  struct bytes *bytes = new_bytes(length);
  if (plan->pattern == ROUTE && !header) bytes->each = length / (size_t)plan->given.parts;
  char *cursor = bytes->data;
  for (int part = 0; part < layout.parts; part++) {
    struct buffer buffer = part_of(&layout, part);
    struct header before = {(size_t)part, bytes_of(buffer)};
    if (!before.length) continue;
    memcpy(cursor, &before, header);
    pack(buffer, cursor + header);
    cursor += header + before.length;
  }
  return bytes;
}

static int member_count(const struct context *context) {
  return context->sides[0]->size + (context->sides[1] ? context->sides[1]->size : 0);
}

static int first_seat(const struct context *context, int side) { return side ? context->sides[0]->size : 0; }

/* Calls that differ in their name or root never meet, and so show as a deadlock. */
static struct collective **link_to(struct context *context, const struct plan *plan, uint64_t sequence) {
  struct collective **link = &context->open;
  while (*link && ((*link)->sequence != sequence || (*link)->root != plan->root || strcmp((*link)->name, plan->name) != 0))
    link = &(*link)->next;
  if (!*link) {
    *link = shared_zeros(sizeof **link + (size_t)member_count(context) * sizeof *(*link)->seats);
    **link = (struct collective){.sequence = sequence, .name = plan->name, .root = plan->root};
  }
  return link;
}

static void release_waiting(struct collective *collective, int members) {
  for (struct seat *seat = collective->seats; seat < collective->seats + members; seat++) {
    if (!seat->waiting) continue;
    seat->waiting->time = collective->time;
    complete_operation(seat->waiting);
    seat->waiting = NULL;
  }
}

/* Blocking collectives are counted apart from the others, since the real MPIs let programs mix up their order. */
uint64_t next_sequence(const struct request *request) {
  if (request->is_persistent) return request->plan->sequence++;
  return (uint64_t)request->is_in_use << 32 | request->comm->collectives[request->is_in_use]++;
}

static void start_collective(struct request *request) {
  struct comm *comm = request->comm;
  struct plan *plan = request->plan;
  struct collective **link = link_to(comm->context, plan, next_sequence(request));
  struct collective *collective = plan->joined = *link;
  struct seat *seat = &collective->seats[first_seat(comm->context, comm->side) + comm->rank];
  int members = member_count(comm->context);
  double now = virtual_time();
  bool is_last = ++collective->arrived == members, is_awaited_root = plan->awaits == THE_ROOT && comm->rank == plan->root;
  seat->given = packed(plan);
  if (now > collective->time && !collective->has_root) collective->time = now;
  collective->has_root |= is_awaited_root;
  if (is_last) *link = collective->next;
  note_activity();

  /* Large data would wait for its receivers, and must not pile up. */
  bool is_large = seat->given && seat->given->length >= job->eager_limit;
  bool goes_on = plan->awaits == NOBODY ? !is_large : collective->has_root;
  if (!goes_on) seat->waiting = request->operation = new_operation();
  if (is_last || is_awaited_root) release_waiting(collective, members);
  if (goes_on && seat->given) ran_ahead(seat->given->length);
  /* The members go on in the order of their ranks, so that rank 0 says why before another ends the run. */
  if (is_last && !goes_on && !request->is_in_use && comm->rank > 0) let_others_run();
}

static struct bytes *concatenated(struct seat *seats, int count) {
  size_t length = 0;
  for (int i = 0; i < count; i++) length += seats[i].given ? seats[i].given->length : 0;
  for (int i = 0; i < count; i++)
    if (seats[i].given && seats[i].given->length == length) {
      struct bytes *only = seats[i].given;
      seats[i].given = NULL;
      return only;
    }
  struct bytes *result = new_bytes(length);
  char *cursor = result->data;
  for (int i = 0; i < count; i++)
    if (seats[i].given) cursor = mempcpy(cursor, seats[i].given->data, seats[i].given->length);
  return result;
}

/* Adds each part's length to its receiver's end. With `sorted`, it is copied there first. */
static void deal_out(const struct bytes *given, size_t *ends, char *sorted) {
  struct header header = {(size_t)-1, given ? given->each : 0};
  for (size_t at = 0; given && at < given->length; at += header.length) {
    header.rank++;
    if (!given->each) {
      memcpy(&header, given->data + at, sizeof header);
      at += sizeof header;
    }
    if (sorted) memcpy(sorted + ends[header.rank], given->data + at, header.length);
    ends[header.rank] += header.length;
  }
}

/* It begins with a table of where each receiver's data starts, and where the last one's ends. */
static struct bytes *routed(struct seat *seats, int count, int receivers) {
  size_t table = (size_t)(receivers + 1) * sizeof(size_t), *starts = own_zeros(table);
  for (int i = 0; i < count; i++) deal_out(seats[i].given, starts + 1, NULL);
  starts[0] = table;
  for (int i = 0; i < receivers; i++) starts[i + 1] += starts[i];
  struct bytes *result = new_bytes(starts[receivers]);
  memcpy(result->data, starts, table);
  for (int i = 0; i < count; i++) {
    deal_out(seats[i].given, starts, result->data);
    shared_free(seats[i].given);
    seats[i].given = NULL;
  }
  free(starts);
  return result;
}

/* In the order of the ranks. A scan keeps every step. */
static struct bytes *reduced(const struct seat *seats, int count, const struct plan *plan) {
  size_t length = bytes_of(plan->reduced);
  struct bytes *result = new_bytes(plan->pattern == SCAN ? length * (size_t)count : length);
  struct buffer total = new_scratch(plan->reduced.count, plan->reduced.type), next = new_scratch(total.count, total.type);
  bool has_total = false;
  for (int i = 0; i < count; i++) {
    if (!seats[i].given) continue;
    if (seats[i].given->length != length) lacks("reductions whose ranks give different amounts");
    unpack(seats[i].given->data, length, next);
    if (has_total) reduce_into(total, next, plan->op);
    struct buffer earlier = total;
    total = next;
    next = earlier;
    has_total = true;
    if (plan->pattern == SCAN) pack(total, result->data + (size_t)i * length);
  }
  if (plan->pattern != SCAN) pack(total, result->data);
  free_scratch(total);
  free_scratch(next);
  return result;
}

struct placement {
  struct wish wish;
  int seat, member, side, rank;
  struct context *context;
};

static int by_wish(const void *first, const void *second) {
  const struct placement *one = first, *other = second;
  if (one->wish.colour != other->wish.colour) return one->wish.colour < other->wish.colour ? -1 : 1;
  if (one->side != other->side) return one->side - other->side;
  if (one->wish.key != other->wish.key) return one->wish.key < other->wish.key ? -1 : 1;
  return one->seat - other->seat;
}

/* The group of those from `first` on that share its colour and side. A group that is its parent's stays shared. */
static struct group *group_from(struct placement *first, const struct placement *end, struct group *parent) {
  int size = 0;
  bool is_parent = true;
  for (; first + size < end && first[size].wish.colour == first->wish.colour && first[size].side == first->side; size++) {
    first[size].rank = size;
    is_parent &= size < parent->size && first[size].member == parent->members[size];
  }
  if (is_parent && size == parent->size) return hold_group(parent);
  struct group *group = new_group(size);
  for (int rank = 0; rank < size; rank++) group->members[rank] = first[rank].member;
  return group;
}

/* A placement for each seat. */
static struct bytes *placed(const struct seat *seats, const struct context *parent) {
  int count = member_count(parent);
  struct placement *sorted = own_zeros((size_t)count * sizeof *sorted), *end = sorted + count;
  for (int seat = 0; seat < count; seat++) {
    int side = seat >= parent->sides[0]->size;
    memcpy(&sorted[seat].wish, seats[seat].given->data, sizeof sorted->wish);
    sorted[seat].seat = seat;
    sorted[seat].member = parent->sides[side]->members[seat - first_seat(parent, side)];
    sorted[seat].side = side && !sorted[seat].wish.merges;
  }
  qsort(sorted, (size_t)count, sizeof *sorted, by_wish);
  for (struct placement *first = sorted, *next; first < end; first = next) {
    struct group *one = group_from(first, end, parent->sides[first->side]), *other = NULL;
    next = first + one->size;
    if (next < end && next->wish.colour == first->wish.colour) next += (other = group_from(next, end, parent->sides[1]))->size;
    if (first->wish.colour == MPI_UNDEFINED || (parent->sides[1] && !other && !first->wish.merges)) {
      release_group(one);
      release_group(other);
      continue;
    }
    struct context *context = new_context(one, other);
    for (struct placement *each = first; each < next; each++) each->context = context;
  }
  struct bytes *result = new_bytes((size_t)count * sizeof *sorted);
  for (struct placement *each = sorted; each < end; each++) ((struct placement *)result->data)[each->seat] = *each;
  free(sorted);
  return result;
}

static const struct bytes *result_for(const struct comm *comm, const struct plan *plan) {
  int side = plan->pattern == SPLIT ? 0 : peers_side(comm), count = peers_of(comm)->size;
  struct seat *seats = plan->joined->seats + first_seat(comm->context, side);
  struct bytes **result = &plan->joined->results[side];
  if (*result) return *result;
  switch (plan->pattern) {
    case JOIN: return *result = concatenated(seats, count);
    case ROUTE: return *result = routed(seats, count, group_of(comm)->size);
    case SPLIT: return *result = placed(seats, comm->context);
    default: return *result = reduced(seats, count, plan);
  }
}

static int take_result(const struct comm *comm, const struct plan *plan) {
  struct layout layout = joined_up(plan->taken);
  size_t wanted = length_of(&layout, 0);
  if (!wanted) return MPI_SUCCESS;
  const struct bytes *result = result_for(comm, plan);
  size_t first = plan->skipped, end = plan->pattern == JOIN ? result->length : first + wanted;
  if (plan->pattern == ROUTE) {
    first = ((const size_t *)result->data)[comm->rank];
    end = ((const size_t *)result->data)[comm->rank + 1];
  }
  if (end > result->length || (end - first > wanted && plan->taken.parts == 1)) return MPI_ERR_TRUNCATE;
  /* That is an error in the program, which some MPIs let pass. Here the parts could not be told apart. */
  if (end - first != wanted && plan->taken.parts > 1) lacks("collectives that send other amounts than they receive");
  for (int part = 0; part < layout.parts; part++) {
    struct buffer buffer = part_of(&layout, part);
    size_t bytes = bytes_of(buffer) < end - first ? bytes_of(buffer) : end - first;
    unpack(result->data + first, bytes, buffer);
    first += bytes;
  }
  return MPI_SUCCESS;
}

static void finish_collective(struct request *request) {
  const struct comm *comm = request->comm;
  const struct plan *plan = request->plan;
  struct collective *collective = plan->joined;
  int members = member_count(comm->context);
  if (plan->awaits == THE_ROOT && comm->rank != plan->root) advance_to(collective->time);
  if (plan->pattern == SPLIT) {
    const struct placement *own = (const struct placement *)result_for(comm, plan)->data;
    own += first_seat(comm->context, comm->side) + comm->rank;
    plan->made->context = own->context;
    plan->made->side = own->side;
    plan->made->rank = own->rank;
  } else {
    request->error = take_result(comm, plan);
  }
  if (++collective->finished < members) return;
  for (int seat = 0; seat < members; seat++) shared_free(collective->seats[seat].given);
  shared_free(collective->results[0]);
  shared_free(collective->results[1]);
  shared_free(collective);
}

struct request collective(struct comm *comm, struct plan *plan) {
  if (job->is_target) return played_collective(comm, plan);
  return (struct request){.comm = comm, .start = start_collective, .finish = finish_collective, .plan = plan};
}

static void hold_types(const struct layout *layout, int change) {
  for (int part = 0; part < (layout->counts ? layout->parts : layout->parts > 0); part++)
    if (part_of(layout, part).count) hold_type(part_of(layout, part).type, change);
}

static void hold_all(const struct plan *plan, int change) {
  hold_types(&plan->given, change);
  hold_types(&plan->taken, change);
  hold_op(plan->op, change);
}

struct plan *keep_plan(const struct plan *original) {
  struct plan *plan = own_copy(original, sizeof *plan);
  for (struct layout *layout = &plan->given; layout; layout = layout == &plan->given ? &plan->taken : NULL) {
    size_t parts = (size_t)layout->parts;
    if (layout->counts) layout->counts = own_copy(layout->counts, parts * layout->count_width);
    if (layout->offsets) layout->offsets = own_copy(layout->offsets, parts * layout->offset_width);
    if (layout->types) layout->types = own_copy(layout->types, parts * sizeof *layout->types);
  }
  hold_all(plan, 1);
  return plan;
}

void free_plan(struct plan *plan) {
  hold_all(plan, -1);
  const void *lists[] = {plan->given.counts, plan->given.offsets, plan->given.types,
                         plan->taken.counts, plan->taken.offsets, plan->taken.types, plan};
  for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) free((void *)lists[i]);
}

void barrier(struct comm *comm) { run_request(collective(comm, &(struct plan){.name = "Barrier"}), MPI_STATUS_IGNORE); }

void broadcast(struct comm *comm, void *data, size_t bytes, int root) {
  struct plan plan = {.name = "own Bcast", .awaits = THE_ROOT, .root = root};
  *(comm->rank == root ? &plan.given : &plan.taken) = whole(BUFFER(data, (MPI_Count)bytes, MPI_BYTE));
  run_request(collective(comm, &plan), MPI_STATUS_IGNORE);
}

void gather_all(struct comm *comm, const void *given, size_t bytes, void *taken) {
  struct plan plan = {.name = "own Allgather",
                      .given = whole(BUFFER(given, (MPI_Count)bytes, MPI_BYTE)),
                      .taken = whole(BUFFER(taken, (MPI_Count)bytes * peers_of(comm)->size, MPI_BYTE))};
  run_request(collective(comm, &plan), MPI_STATUS_IGNORE);
}
