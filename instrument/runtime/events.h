/* The logical clock: each rank's MPI events with the blocks between them, replayed on rank 0 at the end. */
#ifndef SCALEJUDGE_EVENTS_H
#define SCALEJUDGE_EVENTS_H

#include "tree.h"

#include <mpi.h>

#ifdef SCALEJUDGE_SIMGRID
enum { SJ_SIMULATED = 1 };
#else
enum { SJ_SIMULATED = 0 };
#endif

enum sj_event_kind {
  SJ_NOTHING, /* only carries blocks */
  SJ_SEND,
  SJ_SYNCHRONOUS_SEND, /* ends only once its receive is posted */
  SJ_RECEIVE,
  SJ_COMPLETION,
  /* Entering a collective, by whom its members wait for. */
  SJ_ALL_FOR_ALL,
  SJ_ALL_FOR_ROOT,
  SJ_ROOT_FOR_ALL,
  SJ_EACH_FOR_LOWER,
};

struct sj_event {
  int64_t blocks; /* since the rank's last event */
  uint32_t kind : 4, rank : 27;
  uint32_t takes_any : 1; /* a receive whose sender was whichever came first */
  uint32_t site, comm;
  int32_t peer; /* a rank of the world; in a collective, 1 on the root; in a completion, the event that it ends */
  int32_t tag;  /* in a collective, this member's rank */
  float size;   /* a message's bytes; a collective's members */
};

extern SCALEJUDGE_API int scalejudge_records_events;

static inline uint32_t sj_mixed(uint32_t hash, uint32_t value) {
  hash = (hash ^ value) * 0x9E3779B1u;
  return (hash ^ hash >> 15) * 0x85EBCA77u + 1;
}

/* A call path's name, the same on every rank. */
static inline uint32_t sj_site_below(uint32_t parent, const char *key) {
  do parent = sj_mixed(parent, (unsigned char)*key);
  while (*key++);
  return parent;
}

/* All that the calling thread has executed. The emulator's clock runs on it too. */
SCALEJUDGE_API int64_t scalejudge_count_blocks(void);
SCALEJUDGE_API void scalejudge_start_events(void);
/* The new event's position, or -1 if it is not recorded. Its blocks, site and rank are filled in. */
int32_t sj_add_event(struct sj_event event);
struct sj_event *sj_event_at(int32_t position);
/* Blocks between two polls are spinning, if the first failed and they are few. */
void sj_note_poll(int has_succeeded);
/* False on a thread whose calls cannot be ordered with the others, which ends the recording. */
int sj_may_record(void);

/* The longest path through the events, by each of these measures. */
enum sj_measure { SJ_IN_BLOCKS, SJ_IN_ROUNDS, SJ_IN_HOPS, SJ_IN_CALLS, SJ_IN_BYTES, SJ_MEASURES };
enum { SJ_TRACED = 2 }; /* the first measures, whose paths are traced to call paths */

struct sj_site {
  uint32_t id;
  double waited[SJ_TRACED]; /* on the rank that waits longest here */
  double delay[SJ_TRACED];  /* what the path gains here over a rank's own work; these add up to its whole lead */
  double turns[SJ_TRACED];  /* the most ranks in a row that the path has passed through */
  double waiting;           /* of the rank that is being added up */
};

struct sj_replay {
  const char *failure; /* why there is no result; null also where nothing was recorded */
  int is_made;
  double events, unmatched, blocks_replayed, blocks_executed;
  double length[SJ_MEASURES], busiest[SJ_MEASURES];
  struct sj_site *sites;
  uint32_t site_slots;
};

/* Collective. The result is on rank 0. */
struct sj_replay sj_gather_events(MPI_Comm world);
/* Rank r's events end at ends[r]. `is_cut` if some rank recorded only the first part of its own. */
void sj_replay(struct sj_event *events, const int32_t *ends, int ranks, int is_cut, struct sj_replay *result);
/* With `id` 0 if nothing is known of that call path. */
struct sj_site *sj_site_slot(const struct sj_replay *replay, uint32_t id);

#endif
