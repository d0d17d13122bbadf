/* The collectives of a target run. They wait for the present members, and one of those stands for all absent ones. */
#include "emulator.h"

struct played {
  struct played *next;
  struct context *context;
  uint64_t sequence;
  const char *name;
  int root, count, finished;
  struct part parts[]; /* in the order of their ranks */
};

static bool has_all(const struct played *played) {
  struct group *group = played->context->sides[0];
  int missing = 0;
  for (const int *member = job->present; member < job->present + job->present_count; member++)
    missing += is_present(*member) && rank_in(group, *member) != MPI_UNDEFINED;
  for (int i = 0; i < played->count; i++) missing -= is_present(group->members[played->parts[i].rank]);
  return !missing;
}

void release_played(void) {
  for (struct played **link = &job->played, *played; (played = *link);) {
    if (!has_all(played)) {
      link = &played->next;
      continue;
    }
    *link = played->next;
    for (int i = 0; i < played->count; i++) complete_operation(played->parts[i].waiting);
  }
}

static void start_played(struct request *request) {
  struct comm *comm = request->comm;
  struct plan *plan = request->plan;
  uint64_t sequence = next_sequence(request);
  struct bytes *given = packed(plan);
  struct played *played = job->played;
  while (played && (played->context != comm->context || played->sequence != sequence || played->root != plan->root || strcmp(played->name, plan->name)))
    played = played->next;
  if (!played) {
    played = shared_alloc(sizeof *played + (size_t)job->present_count * sizeof *played->parts);
    *played = (struct played){job->played, comm->context, sequence, plan->name, plan->root, 0, 0};
    job->played = played;
  }
  int at = played->count++;
  for (; at > 0 && played->parts[at - 1].rank > comm->rank; at--) played->parts[at] = played->parts[at - 1];
  played->parts[at] = (struct part){comm->rank, given, NULL, scalejudge_has_made_up, request->operation = new_operation()};
  plan->played = played;
  note_activity();
  release_played();
  /* The members go on in the order of their ranks, so that rank 0 says why before another stops. */
  if (request->operation->is_done && !request->is_in_use && at > 0) let_others_run();
}

const struct part *model_among(const struct part *parts, int count, int ranks) {
  /* Rank 0 is the least like the others, and the last rank the next. */
  const struct part *model = &parts[count - 1];
  for (const struct part *part = parts; part < parts + count; part++)
    if (part->rank && labs(2L * part->rank - ranks) < labs(2L * model->rank - ranks)) model = part;
  return model;
}

static const struct part *part_of_rank(const struct played *played, int rank) {
  for (int i = 0; i < played->count; i++)
    if (played->parts[i].rank == rank) return &played->parts[i];
  return NULL;
}

/* Made-up data may have another length than the receiver expects. */
static void fill(const char *data, size_t length, struct buffer buffer) {
  size_t room = bytes_of(buffer);
  char *padded = length < room ? own_zeros(room) : NULL;
  if (padded && length) memcpy(padded, data, length);
  unpack(padded ? padded : data, room, buffer);
  free(padded);
}

struct integers {
  int bytes; /* 0 for any other datatype */
  bool is_signed;
};

static struct integers integers_of(MPI_Datatype type) {
  const MPI_Datatype with_sign[] = {MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_SHORT, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T,
                                    MPI_INTEGER, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_SIGNED_CHAR, MPI_INT8_T};
  const MPI_Datatype without[] = {MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UNSIGNED_SHORT, MPI_UNSIGNED_CHAR,
                                  MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T};
  for (size_t i = 0; type != MPI_DATATYPE_NULL && i < sizeof with_sign / sizeof *with_sign; i++)
    if (type == with_sign[i] || (i < sizeof without / sizeof *without && type == without[i]))
      return (struct integers){(int)bytes_of(BUFFER(NULL, 1, type)), type == with_sign[i]};
  return (struct integers){0};
}

static __int128 integer_at(const struct bytes *given, size_t offset, struct integers kind) {
  uint64_t bits = 0;
  memcpy(&bits, given->data + offset, (size_t)kind.bytes);
  int unused = 64 - 8 * kind.bytes;
  return kind.is_signed ? (__int128)((int64_t)(bits << unused) >> unused) : (__int128)bits;
}

/* By how much each integer rises from rank to rank, where the present ranks lie on a line, as their offsets do. */
static int64_t *slopes_of(const struct played *played, struct integers kind) {
  const struct part *first = played->parts, *last = first + played->count - 1;
  for (const struct part *part = first; part <= last; part++)
    if (!part->given || part->given->length != first->given->length) return NULL;
  if (!kind.bytes || first == last) return NULL;
  int64_t *slopes = own_zeros(first->given->length / (size_t)kind.bytes * sizeof *slopes);
  for (size_t at = 0; at < first->given->length; at += (size_t)kind.bytes) {
    __int128 start = integer_at(first->given, at, kind), slope = (integer_at(last->given, at, kind) - start) / (last->rank - first->rank);
    for (const struct part *part = first; part <= last; part++)
      if (integer_at(part->given, at, kind) != start + slope * (part->rank - first->rank)) slope = 0;
    slopes[at / (size_t)kind.bytes] = (int64_t)slope;
  }
  return slopes;
}

static void take_gathered(const struct played *played, const struct plan *plan) {
  struct integers kind = integers_of(plan->taken.type);
  const struct part *model = model_among(played->parts, played->count, plan->taken.parts), *next = played->parts;
  size_t length = model->given ? model->given->length : 0;
  int64_t *slopes = slopes_of(played, kind);
  char *row = own_copy(length ? model->given->data : "", length);
  for (int rank = 0; rank < plan->taken.parts; rank++) {
    if (next < played->parts + played->count && next->rank == rank) {
      fill(next->given ? next->given->data : NULL, next->given ? next->given->length : 0, part_of(&plan->taken, rank));
      next++;
      continue;
    }
    for (size_t at = 0; slopes && at < length; at += (size_t)kind.bytes) {
      __int128 value = integer_at(model->given, at, kind) + (__int128)slopes[at / (size_t)kind.bytes] * (rank - model->rank);
      memcpy(row + at, &value, (size_t)kind.bytes);
    }
    fill(row, length, part_of(&plan->taken, rank));
  }
  free(row);
  free(slopes);
}

static void take_routed(const struct bytes *given, int rank, struct buffer buffer) {
  struct header header = {(size_t)rank, given ? given->each : 0};
  size_t at = (size_t)rank * header.length;
  for (; given && !given->each && at < given->length; at += header.length) {
    memcpy(&header, given->data + at, sizeof header);
    at += sizeof header;
    if (header.rank == (size_t)rank) break;
  }
  bool has_part = given && at < given->length;
  fill(has_part ? given->data + at : NULL, has_part ? header.length : 0, buffer);
}

/* An absent rank sends this one what this one sends it. */
static void take_exchanged(const struct played *played, const struct plan *plan, int own_rank) {
  const struct part *next = played->parts;
  for (int rank = 0; rank < plan->taken.parts; rank++) {
    struct buffer taken = part_of(&plan->taken, rank), given = part_of(&plan->given, rank);
    if (next < played->parts + played->count && next->rank == rank) {
      take_routed(next++->given, own_rank, taken);
    } else if (taken.count && given.address != taken.address) {
      char *data = own_zeros(bytes_of(given));
      pack(given, data);
      fill(data, bytes_of(given), taken);
      free(data);
    }
  }
}

static void check_sums(const struct played *played, const struct plan *plan, int ranks, const struct part *model, int absent) {
  struct integers kind = plan->op == MPI_SUM ? integers_of(plan->reduced.type) : (struct integers){0};
  if (!kind.bytes || !model->given) return;
  __int128 high = ((__int128)1 << (8 * kind.bytes - kind.is_signed)) - 1, low = kind.is_signed ? -high - 1 : 0;
  for (size_t at = 0; at < model->given->length; at += (size_t)kind.bytes) {
    __int128 sum = absent * integer_at(model->given, at, kind);
    for (const struct part *part = played->parts; part < played->parts + played->count && part->rank < ranks; part++)
      sum += integer_at(part->given, at, kind);
    if (sum >= low && sum <= high) continue;
    scalejudge_event("sum", (double)sum, (double)(sum < low ? low : high), "");
    return;
  }
}

/* Of the first `ranks`. The model's share is doubled again and again, which serves any operator. */
static void take_reduced(const struct played *played, const struct plan *plan, int ranks, size_t skipped) {
  size_t length = bytes_of(plan->reduced);
  const struct part *model = model_among(played->parts, played->count, played->context->sides[0]->size);
  struct buffer total = new_scratch(plan->reduced.count, plan->reduced.type), next = new_scratch(total.count, total.type);
  int absent = ranks, added = 0;
  for (const struct part *part = played->parts; part < played->parts + played->count; part++) {
    if (!part->given || part->given->length != length) lacks("reductions whose ranks give different amounts");
    if (part->rank >= ranks) continue;
    unpack(part->given->data, length, next);
    if (added++) reduce_into(total, next, plan->op);
    copy_data(next, total);
    absent--;
  }
  check_sums(played, plan, ranks, model, absent);
  struct buffer half = new_scratch(total.count, total.type);
  for (unpack(model->given->data, length, next); absent; absent /= 2) {
    if (absent % 2 && added++)
      reduce_into(next, total, plan->op);
    else if (absent % 2)
      copy_data(next, total);
    copy_data(next, half);
    reduce_into(half, next, plan->op);
  }
  char *result = own_zeros(length);
  pack(total, result);
  fill(result + skipped, length - skipped, part_of(&plan->taken, 0));
  free(result);
  for (const struct buffer *each = (struct buffer[]){total, next, half}, *end = each + 3; each < end; each++) free_scratch(*each);
}

static void take_result(const struct played *played, const struct plan *plan, const struct comm *comm) {
  const struct part *root = part_of_rank(played, plan->root);
  int ranks = group_of(comm)->size;
  if (plan->awaits == THE_ROOT) {
    scalejudge_has_made_up |= !root || root->has_made_up;
    /* Without its root, a broadcast leaves the rank's own data in place. */
    if (root && plan->pattern == ROUTE) take_routed(root->given, comm->rank, part_of(&plan->taken, 0));
    if (root && plan->pattern == JOIN && root->given) fill(root->given->data, root->given->length, part_of(&plan->taken, 0));
    return;
  }
  scalejudge_has_made_up |= played->count < ranks;
  for (int i = 0; i < played->count; i++) scalejudge_has_made_up |= played->parts[i].has_made_up;
  size_t length = plan->pattern == SCAN || plan->pattern == REDUCE ? bytes_of(plan->reduced) : 0;
  if (plan->pattern == JOIN) take_gathered(played, plan);
  if (plan->pattern == ROUTE) take_exchanged(played, plan, comm->rank);
  if (plan->pattern == REDUCE && length) take_reduced(played, plan, ranks, plan->skipped);
  if (plan->pattern == SCAN && length) take_reduced(played, plan, (int)(plan->skipped / length) + 1, 0);
}

static void finish_played(struct request *request) {
  const struct plan *plan = request->plan;
  struct played *played = plan->played;
  if (plan->pattern == SPLIT)
    finish_played_split(request->comm, plan, played->parts, played->count);
  else if (plan->taken.parts)
    take_result(played, plan, request->comm);
  if (++played->finished == played->count) {
    for (int i = 0; i < played->count; i++) shared_free(played->parts[i].given);
    shared_free(played);
  }
  scalejudge_passed_collective();
}

struct request played_collective(struct comm *comm, struct plan *plan) {
  return (struct request){.comm = comm, .start = start_played, .finish = finish_played, .plan = plan};
}
