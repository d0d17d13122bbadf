/* MPI's own rule: between two ranks, messages of one communicator and tag meet receives in the order of posting. */
#include "matching.h"

#include <stdlib.h>
#include <string.h>

struct route {
  uint32_t comm;
  int32_t from, to, tag;
};

/* The open messages of a route; or the collectives of a communicator, and the one that `rank` entered last. */
struct channel {
  struct route route;
  int32_t first, last, rank, is_used;
};

struct channels {
  struct channel *slots;
  uint32_t size, used;
};

static struct channel *channel_slot(const struct channels *channels, struct route route) {
  uint32_t at = sj_mixed(sj_mixed(sj_mixed(route.comm, (uint32_t)route.from), (uint32_t)route.to), (uint32_t)route.tag);
  for (at ^= at >> 16;; at++) {
    struct channel *slot = &channels->slots[at & (channels->size - 1)];
    if (!slot->is_used || memcmp(&slot->route, &route, sizeof route) == 0) return slot;
  }
}

static struct channel *channel_of(struct channels *channels, struct route route) {
  if (2 * channels->used >= channels->size) {
    struct channels larger = {NULL, channels->size ? 2 * channels->size : 1024, channels->used};
    if (!(larger.slots = calloc(larger.size, sizeof *larger.slots))) return NULL;
    for (uint32_t i = 0; i < channels->size; i++)
      if (channels->slots[i].is_used) *channel_slot(&larger, channels->slots[i].route) = channels->slots[i];
    free(channels->slots);
    *channels = larger;
  }
  struct channel *channel = channel_slot(channels, route);
  if (!channel->is_used) {
    *channel = (struct channel){route, SJ_NO_EVENT, SJ_NO_EVENT, -1, 1};
    channels->used++;
  }
  return channel;
}

static void queue_message(struct channel *channel, int32_t send, struct sj_matching *matching) {
  *(channel->first == SJ_NO_EVENT ? &channel->first : &matching->next[channel->last]) = send;
  channel->last = send;
}

static void take_message(struct channel *channel, int32_t receive, struct sj_matching *matching) {
  int32_t send = channel->first;
  if (send == SJ_NO_EVENT) return;
  channel->first = matching->next[send];
  matching->partner[send] = receive;
  matching->partner[receive] = send;
}

static void join_collective(struct channel *channel, const struct sj_event *event, int32_t at, struct sj_matching *matching) {
  int32_t *link = channel->rank == (int32_t)event->rank ? &matching->collectives[channel->last].following : &channel->first;
  if (*link == SJ_NO_EVENT) {
    *link = matching->collective_count++;
    matching->collectives[*link] = (struct sj_collective){SJ_NO_EVENT, SJ_NO_EVENT, SJ_NO_EVENT, 0, 0, SJ_NO_EVENT};
  }
  struct sj_collective *collective = &matching->collectives[*link];
  matching->partner[at] = channel->last = *link;
  matching->next[at] = collective->first;
  collective->first = at;
  collective->members++;
  if (event->peer) collective->root = at;
  channel->rank = (int32_t)event->rank;
}

/* A rank that serves whoever comes first answers each at once. The order in which they came was chance. */
static void find_answers(const struct sj_event *events, int32_t count, struct sj_matching *matching) {
  int32_t first = 0, question = SJ_NO_EVENT;
  for (int32_t at = 0; at < count; at++) {
    const struct sj_event *event = &events[at];
    if (event->rank != events[first].rank) first = at, question = SJ_NO_EVENT;
    if (event->kind == SJ_COMPLETION)
      question = events[first + event->peer].takes_any ? matching->partner[first + event->peer] : SJ_NO_EVENT;
    if (event->kind == SJ_SEND || event->kind == SJ_SYNCHRONOUS_SEND)
      matching->next[at] = question != SJ_NO_EVENT && (int32_t)events[question].rank == event->peer ? question : SJ_NO_EVENT;
  }
}

int sj_match(const struct sj_event *events, int32_t count, struct sj_matching *matching) {
  size_t entered = 1, links = ((size_t)count + 1) * sizeof(int32_t);
  for (int32_t at = 0; at < count; at++) entered += events[at].kind >= SJ_ALL_FOR_ALL;
  *matching = (struct sj_matching){malloc(links), malloc(links), malloc(entered * sizeof *matching->collectives), 0};
  if (!matching->partner || !matching->next || !matching->collectives) return 0;
  memset(matching->partner, SJ_NO_EVENT, links);
  memset(matching->next, SJ_NO_EVENT, links);
  struct channels channels = {0};
  int is_whole = 1;
  for (int receives = 0; receives < 2; receives++)
    for (int32_t at = 0; is_whole && at < count; at++) {
      const struct sj_event *event = &events[at];
      if (event->kind == SJ_NOTHING || event->kind == SJ_COMPLETION || (event->kind == SJ_RECEIVE) != receives) continue;
      int is_collective = event->kind >= SJ_ALL_FOR_ALL;
      int32_t own = (int32_t)event->rank;
      struct route route = {event->comm, receives ? event->peer : own, receives ? own : event->peer, event->tag};
      struct channel *channel = channel_of(&channels, is_collective ? (struct route){event->comm, -1, -1, -1} : route);
      if (!channel)
        is_whole = 0;
      else if (is_collective)
        join_collective(channel, event, at, matching);
      else
        (receives ? take_message : queue_message)(channel, at, matching);
    }
  free(channels.slots);
  find_answers(events, count, matching);
  return is_whole;
}
