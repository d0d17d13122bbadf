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

static const struct part *part_of_rank(const struct played *played, int rank) {
  for (int i = 0; i < played->count; i++)
    if (played->parts[i].rank == rank) return &played->parts[i];
  return NULL;
}

static void take_result(const struct played *played, const struct plan *plan, const struct comm *comm) {
  const struct part *root = part_of_rank(played, plan->root);
  int ranks = group_of(comm)->size;
  if (plan->awaits == THE_ROOT) {
    scalejudge_has_made_up |= !root || root->has_made_up;
    /* Without its root, a broadcast leaves the rank's own data in place. */
    if (root && plan->pattern == ROUTE) take_routed(root->given, comm->rank, part_of(&plan->taken, 0));
    if (root && plan->pattern == JOIN && root->given) fill_buffer(root->given->data, root->given->length, part_of(&plan->taken, 0));
    return;
  }
  scalejudge_has_made_up |= played->count < ranks;
  for (int i = 0; i < played->count; i++) scalejudge_has_made_up |= played->parts[i].has_made_up;
  size_t length = plan->pattern == SCAN || plan->pattern == REDUCE ? bytes_of(plan->reduced) : 0;
  if (plan->pattern == JOIN) take_gathered(played->parts, played->count, &plan->taken);
  if (plan->pattern == ROUTE) take_exchanged(played->parts, played->count, plan, comm->rank);
  if (plan->pattern == REDUCE && length) take_reduced(played->parts, played->count, plan, ranks, ranks);
  if (plan->pattern == SCAN && length) take_reduced(played->parts, played->count, plan, ranks, (int)(plan->skipped / length) + 1);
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
