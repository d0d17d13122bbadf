/* Which events belong together: a message's two ends, and the members of a collective. */
#ifndef SCALEJUDGE_MATCHING_H
#define SCALEJUDGE_MATCHING_H

#include "events.h"

enum { SJ_NO_EVENT = -1 };

struct sj_collective {
  int32_t first, root; /* events */
  int32_t following;   /* the next collective of its communicator */
  int32_t members;     /* that were recorded */
  int32_t arrived, latest; /* these two change in a replay */
};

struct sj_matching {
  int32_t *partner; /* by event: a message's other end, or a member's collective */
  int32_t *next;    /* by event: the next member of that collective; for a send, the message that it answers */
  struct sj_collective *collectives;
  int32_t collective_count;
};

/* False if memory ran out. The caller frees the arrays in either case. */
int sj_match(const struct sj_event *events, int32_t count, struct sj_matching *matching);

#endif
