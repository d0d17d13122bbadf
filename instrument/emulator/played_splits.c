/* New communicators in a target run. Their absent members follow from the call, or are guessed from the present ones. */
#include "emulator.h"

/* The colour (rank / step) % period, from some first colour on. That covers blocks, rows, columns and planes. */
struct guess {
  int step, period, first;
  bool descends;
};

static struct wish wish_in(const struct part *part) {
  struct wish wish;
  return *(struct wish *)memcpy(&wish, part->given->data, sizeof wish);
}

static struct wish guessed_wish(const struct comm *parent, int rank, const void *facts) {
  const struct guess *guess = facts;
  return (void)parent, (struct wish){guess->first + rank / guess->step % guess->period, false, guess->descends ? -rank : rank};
}

static bool explains(struct guess *guess, const struct part *parts, int count) {
  guess->first = wish_in(parts).colour - parts->rank / guess->step % guess->period;
  for (const struct part *part = parts; part < parts + count; part++)
    if (guessed_wish(NULL, part->rank, guess).colour != wish_in(part).colour) return false;
  return true;
}

/* Divisors first, since most splits are even. Where nothing explains the colours, all absent ranks have the model's. */
static struct guess guess_from(const struct part *parts, int count, int ranks) {
  struct guess guess = {1, 1, 0, wish_in(parts).key > wish_in(parts + count - 1).key};
  if (explains(&guess, parts, count)) return guess;
  for (guess.step = 1; guess.step < ranks; guess.step++)
    for (guess.period = ranks / guess.step; ranks % guess.step == 0 && guess.period > 1; guess.period--)
      if (ranks / guess.step % guess.period == 0 && explains(&guess, parts, count)) return guess;
  for (int number = 2; number < ranks; number++) {
    if (guess.step = number, guess.period = ranks, explains(&guess, parts, count)) return guess;
    if (guess.step = 1, guess.period = number, explains(&guess, parts, count)) return guess;
  }
  return (struct guess){1, 1, wish_in(model_among(parts, count, ranks)).colour, guess.descends};
}

struct member {
  int64_t key;
  int rank;
};

static int by_key(const void *first, const void *second) {
  const struct member *one = first, *other = second;
  return one->key != other->key ? (one->key < other->key ? -1 : 1) : one->rank - other->rank;
}

static struct group *group_with(int colour, const struct comm *parent, const struct plan *plan, const struct part *parts, int count) {
  struct group *whole = group_of(parent);
  if (plan->wish_of == all_together) return hold_group(whole);
  struct guess guess = plan->wish_of ? (struct guess){0} : guess_from(parts, count, whole->size);
  struct member *members = own_zeros((size_t)whole->size * sizeof *members);
  const struct part *next = parts;
  int size = 0;
  bool is_whole = true;
  for (int rank = 0; rank < whole->size; rank++) {
    struct wish wish = plan->wish_of ? plan->wish_of(parent, rank, plan->facts) : guessed_wish(parent, rank, &guess);
    if (next < parts + count && next->rank == rank) {
      struct wish own = wish_in(next++);
      wish = count == whole->size ? own : (struct wish){own.colour, false, wish.key};
    }
    if (wish.colour == colour) members[size++] = (struct member){wish.key, rank};
  }
  qsort(members, (size_t)size, sizeof *members, by_key);
  for (int rank = 0; rank < whole->size; rank++) is_whole &= rank < size && members[rank].rank == rank;
  struct group *group = is_whole ? hold_group(whole) : new_group(size);
  for (int rank = 0; !is_whole && rank < size; rank++) group->members[rank] = whole->members[members[rank].rank];
  free(members);
  return group;
}

void finish_played_split(const struct comm *comm, const struct plan *plan, struct part *parts, int count) {
  struct part *own = parts;
  while (own->rank != comm->rank) own++;
  int colour = plan->wish.colour;
  if (colour == MPI_UNDEFINED) return;
  if (!plan->wish_of && count < group_of(comm)->size) scalejudge_has_made_up = true;
  if (!own->made) {
    struct context *made = new_context(group_with(colour, comm, plan, parts, count), NULL);
    made->references = 0; /* the absent members will never free it */
    for (struct part *part = parts; part < parts + count; part++)
      if (wish_in(part).colour == colour) part->made = made, made->references++;
  }
  plan->made->context = own->made;
  plan->made->rank = rank_in(own->made->sides[0], world_rank);
}
