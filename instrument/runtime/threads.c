/* Puts the work of other threads under the call path that started it. */
#include "scorep.h"
#include "visits.h"

#include <stdlib.h>

struct handover {
  struct sj_node *origin;
  void *(*routine)(void *);
  void *token;
  struct handover *next;
};

static atomic_flag waiting_lock = ATOMIC_FLAG_INIT;
static struct handover *waiting;

static struct scalejudge_node *move_to(struct sj_node *node) {
  sj_retire_at_exit();
  sj_scorep_move_to(node);
  return scalejudge_current = &node->counts;
}

struct scalejudge_node *scalejudge_join(struct scalejudge_region *region, struct scalejudge_node *origin) {
  if (origin->region != region) return move_to(sj_node_of(scalejudge_find(scalejudge_current, region)));
  return origin == scalejudge_current ? origin : move_to(sj_mirror(sj_node_of(origin)));
}

void scalejudge_part(struct scalejudge_node *before) {
  if (before != scalejudge_current) move_to(sj_node_of(before));
}

static struct handover *new_handover(void *(*routine)(void *), void *token) {
#ifdef SCALEJUDGE_SIMGRID
  sj_spoil("the program starts threads, which SimGrid does not simulate");
#endif
  struct handover *handover = malloc(sizeof *handover);
  if (handover) *handover = (struct handover){sj_node_of(scalejudge_current), routine, token, NULL};
  return handover;
}

static void *run_thread(void *given) {
  struct handover handover = *(struct handover *)given;
  free(given);
  move_to(sj_mirror(handover.origin));
  void *result = handover.routine(handover.token);
  move_to(sj_own_root());
  return result;
}

int scalejudge_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *),
                              void *argument) {
  struct handover *handover = new_handover(routine, argument);
  if (!handover) return pthread_create(thread, attributes, routine, argument);
  int error = pthread_create(thread, attributes, run_thread, handover);
  if (error) free(handover);
  return error;
}

void scalejudge_hand_over(void *token) {
  struct handover *handover = new_handover(NULL, token);
  if (!handover) return;
  sj_lock(&waiting_lock);
  handover->next = waiting;
  waiting = handover;
  atomic_flag_clear(&waiting_lock);
}

void scalejudge_take_over(void *token) {
  sj_lock(&waiting_lock);
  struct handover **link = &waiting;
  while (*link && (*link)->token != token) link = &(*link)->next;
  struct handover *handover = *link;
  if (handover) *link = handover->next;
  atomic_flag_clear(&waiting_lock);
  if (handover) move_to(sj_mirror(handover->origin));
  free(handover);
}
