/* What the absent ranks of a target run give to a collective. It is made from what the present ones give. */
#include "emulator.h"

const struct part *model_among(const struct part *parts, int count, int ranks) {
  /* Rank 0 is the least like the others, and the last rank the next. */
  const struct part *model = &parts[count - 1];
  for (const struct part *part = parts; part < parts + count; part++)
    if (part->rank && labs(2L * part->rank - ranks) < labs(2L * model->rank - ranks)) model = part;
  return model;
}

/* Made-up data may have another length than the receiver expects. */
void fill_buffer(const char *data, size_t length, struct buffer buffer) {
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
static int64_t *slopes_of(const struct part *first, int count, struct integers kind) {
  const struct part *last = first + count - 1;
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

void take_gathered(const struct part *parts, int count, const struct layout *taken) {
  struct integers kind = integers_of(taken->type);
  const struct part *model = model_among(parts, count, taken->parts), *next = parts;
  size_t length = model->given ? model->given->length : 0;
  int64_t *slopes = slopes_of(parts, count, kind);
  char *row = own_copy(length ? model->given->data : "", length);
  for (int rank = 0; rank < taken->parts; rank++) {
    if (next < parts + count && next->rank == rank) {
      fill_buffer(next->given ? next->given->data : NULL, next->given ? next->given->length : 0, part_of(taken, rank));
      next++;
      continue;
    }
    for (size_t at = 0; slopes && at < length; at += (size_t)kind.bytes) {
      __int128 value = integer_at(model->given, at, kind) + (__int128)slopes[at / (size_t)kind.bytes] * (rank - model->rank);
      memcpy(row + at, &value, (size_t)kind.bytes);
    }
    fill_buffer(row, length, part_of(taken, rank));
  }
  free(row);
  free(slopes);
}

void take_routed(const struct bytes *given, int rank, struct buffer buffer) {
  struct header header = {(size_t)rank, given ? given->each : 0};
  size_t at = (size_t)rank * header.length;
  for (; given && !given->each && at < given->length; at += header.length) {
    memcpy(&header, given->data + at, sizeof header);
    at += sizeof header;
    if (header.rank == (size_t)rank) break;
  }
  bool has_part = given && at < given->length;
  fill_buffer(has_part ? given->data + at : NULL, has_part ? header.length : 0, buffer);
}

/* An absent rank sends this one what this one sends it. */
void take_exchanged(const struct part *parts, int count, const struct plan *plan, int own_rank) {
  const struct part *next = parts;
  for (int rank = 0; rank < plan->taken.parts; rank++) {
    struct buffer taken = part_of(&plan->taken, rank), given = part_of(&plan->given, rank);
    if (next < parts + count && next->rank == rank) {
      take_routed(next++->given, own_rank, taken);
    } else if (taken.count && given.address != taken.address) {
      char *data = own_zeros(bytes_of(given));
      pack(given, data);
      fill_buffer(data, bytes_of(given), taken);
      free(data);
    }
  }
}

static bool is_zero(const char *data, size_t bytes) { return !*data && memcmp(data, data + 1, bytes - 1) == 0; }

/* A table with a slot for each rank, to which a rank adds only in its own slot or its neighbours'. As much comes to a
 * rank's slot as that rank adds in all. */
static bool sum_table(const struct part *parts, int count, const struct plan *plan, int ranks, struct buffer total) {
  const struct bytes *model = model_among(parts, count, ranks)->given;
  size_t slot_bytes = model->length / (size_t)ranks;
  int empty = 0;
  if (plan->op != MPI_SUM || plan->pattern == SCAN || count == ranks || plan->reduced.count % ranks) return false;
  for (int rank = 0; rank < ranks; rank++) empty += is_zero(model->data + (size_t)rank * slot_bytes, slot_bytes);
  if (2 * empty <= ranks || empty == ranks || (count > 1 && memcmp(parts[0].given->data, parts[count - 1].given->data, model->length) == 0)) return false;

  struct part *sums = own_copy(parts, (size_t)count * sizeof *parts);
  struct layout slots = {.address = total.address, .parts = ranks, .count = total.count / ranks, .type = total.type};
  for (struct part *part = sums; part < sums + count; part++) {
    struct buffer sum = new_scratch(slots.count, slots.type), slot = new_scratch(slots.count, slots.type);
    for (const char *data = part->given->data; data < part->given->data + model->length; data += slot_bytes) {
      if (is_zero(data, slot_bytes)) continue;
      unpack(data, slot_bytes, slot);
      reduce_into(slot, sum, MPI_SUM);
    }
    part->given = own_zeros(sizeof *part->given + slot_bytes);
    part->given->length = slot_bytes;
    pack(sum, part->given->data);
    free_scratch(sum);
    free_scratch(slot);
  }
  take_gathered(sums, count, &slots);
  for (int i = 0; i < count; i++) free(sums[i].given);
  free(sums);
  return true;
}

/* In a sum, an element that no other present rank has is taken to be the model's own, and no absent rank's. */
static struct bytes *share_of_an_absent_rank(const struct part *parts, int count, const struct plan *plan, int ranks) {
  const struct part *model = model_among(parts, count, ranks);
  struct bytes *share = own_copy(model->given, sizeof *share + model->given->length);
  size_t element = share->length / (size_t)plan->reduced.count;
  for (size_t at = 0; plan->op == MPI_SUM && count > 1 && at < share->length; at += element) {
    bool is_common = false;
    for (const struct part *part = parts; part < parts + count; part++) is_common |= part != model && !is_zero(part->given->data + at, element);
    if (!is_common) memset(share->data + at, 0, element);
  }
  return share;
}

/* The largest of the sums is told even if it fits, so that a control can compare it with a real one. */
static void check_sums(const struct part *parts, int count, const struct plan *plan, const struct bytes *share, int absent) {
  struct integers kind = plan->op == MPI_SUM ? integers_of(plan->reduced.type) : (struct integers){0};
  if (!kind.bytes) return;
  __int128 high = ((__int128)1 << (8 * kind.bytes - kind.is_signed)) - 1, low = kind.is_signed ? -high - 1 : 0, most = 0, least = 0;
  for (size_t at = 0; at < share->length; at += (size_t)kind.bytes) {
    __int128 sum = absent * integer_at(share, at, kind);
    for (const struct part *part = parts; part < parts + count; part++) sum += integer_at(part->given, at, kind);
    most = sum > most ? sum : most;
    least = sum < least ? sum : least;
  }
  scalejudge_event("summed", (double)(most - least), 0, "");
  if (most > high) scalejudge_event("sum", (double)most, (double)high, "");
  if (most <= high && least < low) scalejudge_event("sum", (double)least, (double)low, "");
}

/* An absent rank's share is doubled again and again, which serves any operator. */
static void reduce_alike(const struct part *parts, int count, const struct plan *plan, int ranks, int reduced_ranks, struct buffer total) {
  struct bytes *share = share_of_an_absent_rank(parts, count, plan, ranks);
  struct buffer next = new_scratch(total.count, total.type), half = new_scratch(total.count, total.type);
  int added = 0;
  for (; added < count && parts[added].rank < reduced_ranks; added++) {
    unpack(parts[added].given->data, share->length, next);
    if (added) reduce_into(total, next, plan->op);
    copy_data(next, total);
  }
  int absent = reduced_ranks - added;
  check_sums(parts, added, plan, share, absent);
  for (unpack(share->data, share->length, next); absent; absent /= 2) {
    if (absent % 2 && added++)
      reduce_into(next, total, plan->op);
    else if (absent % 2)
      copy_data(next, total);
    copy_data(next, half);
    reduce_into(half, next, plan->op);
  }
  free(share);
  free_scratch(next);
  free_scratch(half);
}

void take_reduced(const struct part *parts, int count, const struct plan *plan, int ranks, int reduced_ranks) {
  size_t length = bytes_of(plan->reduced), skipped = plan->pattern == SCAN ? 0 : plan->skipped;
  for (const struct part *part = parts; part < parts + count; part++)
    if (!part->given || part->given->length != length) lacks("reductions whose ranks give different amounts");
  struct buffer total = new_scratch(plan->reduced.count, plan->reduced.type);
  if (!sum_table(parts, count, plan, ranks, total)) reduce_alike(parts, count, plan, ranks, reduced_ranks, total);
  char *result = own_zeros(length);
  pack(total, result);
  fill_buffer(result + skipped, length - skipped, part_of(&plan->taken, 0));
  free(result);
  free_scratch(total);
}
