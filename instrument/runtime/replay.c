/* Finds the longest path through all ranks' events, once for each measure.
 *
 * The path is taken in five measures: `blocks`, `rounds` of communication, and the `hops`, `calls` and `bytes`
 * of point-to-point messages.
 *
 * - `MPI_Ssend`; a standard send past the eager limit (operations.c): waits for its receive.
 * - a poll that fails: up to 256 blocks before the next poll count as waiting, not work.
 * - the answer to a wildcard receive: waits only for its own question.
 * - `MPI_Win_fence`: synchronises. Locks, post and start, and collective file calls are not followed.
 */
#include "matching.h"

#include <stdlib.h>

enum { NOT_YET = -2 };

struct runner {
  int32_t first, at, end, has_sent;
  double now, own; /* `own` is what it would show if the rank never waited */
  double has_sent_by, has_received_by; /* in bytes: when each direction of its link is free */
};

struct replayer {
  struct sj_event *events;
  struct sj_matching matching;
  struct runner *runners;
  int ranks, is_cut;
  enum sj_measure measure;
  /* By event: its time, the part of that which is not the rank's own, and the event that it waited for. */
  double *time, *lead;
  int32_t *from;
  struct sj_replay *result;
};

struct sj_site *sj_site_slot(const struct sj_replay *replay, uint32_t id) {
  for (uint32_t at = id ^ id >> 16;; at++) {
    struct sj_site *site = &replay->sites[at & (replay->site_slots - 1)];
    if (!site->id || site->id == id) return site;
  }
}

static int list_sites(const struct sj_event *events, int32_t count, struct sj_replay *result) {
  for (result->site_slots = 1024;; result->site_slots *= 4) {
    uint32_t used = 0;
    free(result->sites);
    if (!(result->sites = calloc(result->site_slots, sizeof *result->sites))) return 0;
    for (int32_t at = 0; at < count && 2 * used < result->site_slots; at++) {
      struct sj_site *site = sj_site_slot(result, events[at].site);
      used += site->id != events[at].site;
      site->id = events[at].site;
    }
    if (2 * used < result->site_slots) return 1;
  }
}

static int32_t once_passed(const struct replayer *replayer, int32_t event) {
  if (event == SJ_NO_EVENT) return replayer->is_cut ? NOT_YET : SJ_NO_EVENT;
  return replayer->runners[replayer->events[event].rank].at > event ? event : NOT_YET;
}

static int32_t later_of(const struct replayer *replayer, int32_t one, int32_t other) {
  return one == SJ_NO_EVENT || replayer->time[other] > replayer->time[one] ? other : one;
}

static int32_t latest_lower(const struct replayer *replayer, const struct sj_collective *collective, int32_t rank) {
  int32_t latest = SJ_NO_EVENT;
  for (int32_t member = collective->first; member != SJ_NO_EVENT; member = replayer->matching.next[member]) {
    if (replayer->events[member].tag >= rank) continue;
    if (once_passed(replayer, member) == NOT_YET) return NOT_YET;
    latest = later_of(replayer, latest, member);
  }
  return latest;
}

/* The event on another rank without which the operation that `start` began cannot end. */
static int32_t awaited_by(const struct replayer *replayer, int32_t start) {
  const struct sj_event *event = &replayer->events[start];
  int32_t partner = replayer->matching.partner[start];
  if (event->kind < SJ_SYNCHRONOUS_SEND) return SJ_NO_EVENT;
  if (event->kind < SJ_ALL_FOR_ALL) return once_passed(replayer, partner);
  const struct sj_collective *collective = &replayer->matching.collectives[partner];
  if (replayer->is_cut && (float)collective->members < event->size) return NOT_YET;
  if (event->kind == SJ_EACH_FOR_LOWER) return latest_lower(replayer, collective, event->tag);
  if (event->kind == SJ_ALL_FOR_ROOT) return event->peer ? SJ_NO_EVENT : once_passed(replayer, collective->root);
  if (event->kind == SJ_ROOT_FOR_ALL && !event->peer) return SJ_NO_EVENT;
  return collective->arrived < collective->members ? NOT_YET : collective->latest;
}

/* What ending an operation costs the rank itself, and how long after the awaited event it can end. */
struct completion_cost {
  double own, after;
};

static struct completion_cost cost_of(const struct replayer *replayer, struct runner *runner, int32_t start) {
  unsigned kind = replayer->events[start].kind;
  int is_receive = kind == SJ_RECEIVE, is_collective = kind >= SJ_ALL_FOR_ALL;
  /* Receives that follow each other belong to one round, however many neighbours a rank has. */
  int opens_round = is_collective || (is_receive && runner->has_sent);
  runner->has_sent = !is_receive && (is_collective || runner->has_sent);
  switch (replayer->measure) {
    case SJ_IN_ROUNDS: return (struct completion_cost){opens_round, 1};
    case SJ_IN_HOPS: return (struct completion_cost){0, !is_collective};
    case SJ_IN_CALLS: return (struct completion_cost){is_receive, is_receive};
    default: return (struct completion_cost){0, 0};
  }
}

static double later(double one, double other) { return one > other ? one : other; }

/* Bytes pass both ranks' links, one message after another. A send's `lead` keeps the time at which it began. */
static void send_bytes(struct replayer *replayer, struct runner *runner, int32_t send) {
  replayer->lead[send] = runner->now;
  replayer->time[send] = runner->has_sent_by = later(runner->has_sent_by, runner->now) + replayer->events[send].size;
}

static void receive_bytes(const struct replayer *replayer, struct runner *runner, int32_t send) {
  runner->has_received_by = later(runner->has_received_by, replayer->lead[send]) + replayer->events[send].size;
  runner->now = later(runner->now, runner->has_received_by);
  runner->own += replayer->events[send].size;
}

static int counts_messages(const struct replayer *replayer) {
  return replayer->measure == SJ_IN_ROUNDS || replayer->measure == SJ_IN_HOPS;
}

/* False if the rank must wait for another to go on first. */
static int pass_event(struct replayer *replayer, struct runner *runner) {
  int32_t at = runner->at;
  const struct sj_event *event = &replayer->events[at];
  int32_t start = runner->first + event->peer * (event->kind == SJ_COMPLETION);
  int32_t awaited = event->kind == SJ_COMPLETION ? awaited_by(replayer, start) : SJ_NO_EVENT;
  if (awaited == NOT_YET) return 0;
  int is_send = event->kind == SJ_SEND || event->kind == SJ_SYNCHRONOUS_SEND;
  struct completion_cost cost = {is_send && replayer->measure == SJ_IN_CALLS, 0};
  if (event->kind == SJ_COMPLETION) cost = cost_of(replayer, runner, start);
  if (replayer->measure == SJ_IN_BLOCKS) cost.own += (double)event->blocks;
  int has_message = awaited != SJ_NO_EVENT && replayer->events[start].kind == SJ_RECEIVE;
  if (has_message && replayer->measure == SJ_IN_BYTES) receive_bytes(replayer, runner, awaited);
  if (has_message && counts_messages(replayer) && replayer->matching.next[awaited] != SJ_NO_EVENT) {
    awaited = replayer->matching.next[awaited];
    cost.after = 2;
  }
  runner->now += cost.own;
  runner->own += cost.own;
  runner->has_sent |= is_send && replayer->matching.next[at] == SJ_NO_EVENT;
  int waits = awaited != SJ_NO_EVENT && replayer->time[awaited] + cost.after > runner->now;
  if (waits) runner->now = replayer->time[awaited] + cost.after;
  replayer->from[at] = waits ? awaited : SJ_NO_EVENT;
  replayer->time[at] = runner->now;
  replayer->lead[at] = runner->now - runner->own;
  if (is_send && replayer->measure == SJ_IN_BYTES) send_bytes(replayer, runner, at);
  if (event->kind >= SJ_ALL_FOR_ALL) {
    struct sj_collective *collective = &replayer->matching.collectives[replayer->matching.partner[at]];
    collective->arrived++;
    collective->latest = later_of(replayer, collective->latest, at);
  }
  runner->at++;
  return 1;
}

/* The real run went on, so MPI did not wait where we do. Most likely it buffered a large message. */
static int release_one(struct replayer *replayer) {
  struct sj_event *chosen = NULL;
  for (struct runner *runner = replayer->runners; runner < replayer->runners + replayer->ranks; runner++) {
    if (runner->at == runner->end) continue;
    struct sj_event *completion = &replayer->events[runner->at], *start = &replayer->events[runner->first + completion->peer];
    if (start->kind == SJ_SYNCHRONOUS_SEND) {
      start->kind = SJ_SEND;
      return 1;
    }
    if (!chosen) chosen = completion;
  }
  if (!chosen) return 0;
  chosen->kind = SJ_NOTHING;
  replayer->result->unmatched++;
  return 1;
}

static void run_all(struct replayer *replayer, const int32_t *ends) {
  for (int rank = 0; rank < replayer->ranks; rank++) {
    int32_t first = rank ? ends[rank - 1] : 0;
    replayer->runners[rank] = (struct runner){.first = first, .at = first, .end = ends[rank], .has_sent = 1};
  }
  for (int32_t i = 0; i < replayer->matching.collective_count; i++) {
    replayer->matching.collectives[i].arrived = 0;
    replayer->matching.collectives[i].latest = SJ_NO_EVENT;
  }
  for (int has_moved = 1; has_moved || (!replayer->is_cut && release_one(replayer));) {
    has_moved = 0;
    for (struct runner *runner = replayer->runners; runner < replayer->runners + replayer->ranks; runner++)
      while (runner->at < runner->end && pass_event(replayer, runner)) has_moved = 1;
  }
}

static void add_up_waits(struct replayer *replayer, const struct runner *runner) {
  for (int is_total = 0; is_total < 2; is_total++)
    for (int32_t at = runner->first + 1; at < runner->at; at++) {
      if (replayer->from[at] == SJ_NO_EVENT) continue;
      struct sj_site *site = sj_site_slot(replayer->result, replayer->events[at].site);
      double *longest = &site->waited[replayer->measure];
      if (is_total && site->waiting > *longest) *longest = site->waiting;
      site->waiting = is_total ? 0 : site->waiting + replayer->lead[at] - replayer->lead[at - 1];
    }
}

/* Goes back from the end. `left` holds, for each rank, the number of the step that last left it. */
static void trace_path(struct replayer *replayer, const struct runner *last, int32_t *left) {
  enum sj_measure measure = replayer->measure;
  int32_t steps = 0, row_starts = 0;
  for (int rank = 0; rank < replayer->ranks; rank++) left[rank] = 0;
  for (int32_t at = last->at - 1; at >= last->first;) {
    const struct sj_event *event = &replayer->events[at];
    int32_t from = replayer->from[at];
    if (from == SJ_NO_EVENT) {
      at--;
      continue;
    }
    struct sj_site *site = sj_site_slot(replayer->result, event->site);
    site->delay[measure] += replayer->lead[at] - replayer->lead[from];
    left[event->rank] = ++steps;
    last = &replayer->runners[replayer->events[from].rank];
    if (left[replayer->events[from].rank] > row_starts) row_starts = left[replayer->events[from].rank];
    /* All ranks pay a collective's round together, so it is no link of a chain of messages. */
    if (measure == SJ_IN_ROUNDS && replayer->events[from].kind >= SJ_ALL_FOR_ALL) row_starts = steps;
    if (steps - row_starts > site->turns[measure]) site->turns[measure] = steps - row_starts;
    at = from;
  }
}

static void measure_all(struct replayer *replayer, const int32_t *ends, int32_t *scratch) {
  struct sj_replay *result = replayer->result;
  for (replayer->measure = SJ_IN_BLOCKS; replayer->measure < SJ_MEASURES; replayer->measure++) {
    run_all(replayer, ends);
    const struct runner *last = replayer->runners;
    for (const struct runner *runner = last; runner < replayer->runners + replayer->ranks; runner++) {
      if (runner->now > last->now || (runner->now == last->now && runner->own > last->own)) last = runner;
      if (runner->own > result->busiest[replayer->measure]) result->busiest[replayer->measure] = runner->own;
      if (replayer->measure == SJ_IN_BLOCKS) result->blocks_replayed += runner->own;
      if ((int)replayer->measure < SJ_TRACED) add_up_waits(replayer, runner);
    }
    result->length[replayer->measure] = last->now;
    if ((int)replayer->measure < SJ_TRACED) trace_path(replayer, last, scratch);
  }
}

void sj_replay(struct sj_event *events, const int32_t *ends, int ranks, int is_cut, struct sj_replay *result) {
  int32_t count = ends[ranks - 1], *scratch = malloc((size_t)ranks * sizeof *scratch);
  struct replayer replayer = {.events = events, .ranks = ranks, .is_cut = is_cut, .result = result};
  replayer.runners = malloc((size_t)ranks * sizeof *replayer.runners);
  replayer.time = malloc(((size_t)count + 1) * sizeof *replayer.time);
  replayer.lead = malloc(((size_t)count + 1) * sizeof *replayer.lead);
  replayer.from = malloc(((size_t)count + 1) * sizeof *replayer.from);
  result->events = count;
  result->is_made = scratch && replayer.runners && replayer.time && replayer.lead && replayer.from &&
                    sj_match(events, count, &replayer.matching) && list_sites(events, count, result);
  for (int32_t at = 0; result->is_made && !is_cut && at < count; at++)
    if (events[at].kind == SJ_COMPLETION) {
      int32_t start = (events[at].rank ? ends[events[at].rank - 1] : 0) + events[at].peer;
      result->unmatched += events[start].kind == SJ_RECEIVE && replayer.matching.partner[start] == SJ_NO_EVENT;
    }
  if (result->is_made) measure_all(&replayer, ends, scratch);
  void *arrays[] = {scratch, replayer.runners, replayer.time, replayer.lead, replayer.from,
                    replayer.matching.partner, replayer.matching.next, replayer.matching.collectives};
  for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
}
