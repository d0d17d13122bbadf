/* Decides which rank runs next, and keeps each rank's virtual clock.
 *
 * Runnable ranks go in the order in which they became so. A rank whose poll failed comes after all of them, so it
 * polls as seldom as the program allows, whatever the number of ranks or the machine's load. */
#include "emulator.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MOST_AHEAD = 256, BYTES_A_STEP = 16384 };
enum { SPIN_BLOCKS = 256, POLLS_A_LOOK = 4096, IDLE_SECONDS = 5, FEWEST_TURNS_A_POLL = 64 };
static const double SECONDS_A_BLOCK = 1e-9, LATENCY = 1e-6;

struct job *job;
int world_rank = -1;

/* From the runtime, in a program that has counters. */
static int64_t (*count_blocks)(void);
static void (*describe_position)(char *text, size_t size);

static pthread_t main_thread;
static _Atomic(pthread_t) thread_inside;
static const char *current_call;
static size_t steps_ahead;
static double clock_offset;
static int64_t blocks, blocks_at_last_poll;

bool enter_call(const char *name) {
  pthread_t nobody = 0;
  if (atomic_compare_exchange_strong(&thread_inside, &nobody, pthread_self())) {
    current_call = name;
    return true;
  }
  if (!pthread_equal(nobody, pthread_self())) lacks("calls from several threads at once");
  return false;
}

void leave_call(const bool *is_outermost) {
  if (*is_outermost) atomic_store_explicit(&thread_inside, 0, memory_order_release);
}

bool may_take_turns(void) {
  return world_rank >= 0 && !thread_inside && job->ranks[world_rank].process == syscall(SYS_gettid);
}

double virtual_time(void) {
  if (count_blocks && pthread_equal(pthread_self(), main_thread)) blocks = count_blocks();
  return clock_offset + (double)blocks * SECONDS_A_BLOCK;
}

void advance_to(double time) {
  double now = virtual_time();
  if (time > now) clock_offset += time - now;
}

static void enqueue(struct queue *queue, int rank) { queue->ranks[(queue->first + queue->length++) % job->present_count] = rank; }

static int dequeue(struct queue *queue) {
  int rank = queue->ranks[queue->first];
  queue->first = (queue->first + 1) % job->present_count;
  queue->length--;
  return rank;
}

void start_turns(void) {
  main_thread = pthread_self();
  count_blocks = dlsym(RTLD_DEFAULT, "scalejudge_count_blocks");
  describe_position = dlsym(RTLD_DEFAULT, "scalejudge_describe_position");
  dlerror();
  job->runnable.ranks = shared_alloc((size_t)job->present_count * sizeof(int));
  job->polling.ranks = shared_alloc((size_t)job->present_count * sizeof(int));
  for (int seat = 0; seat < job->present_count; seat++) {
    int number = job->present[seat];
    struct rank *rank = &job->ranks[number];
    rank->is_present = true;
    rank->seat = seat;
    rank->posted_end = &rank->posted;
    rank->unexpected_end = &rank->unexpected;
    enqueue(&job->runnable, number);
  }
}

static int next_polling(void) {
  while (job->polling.length) {
    int number = dequeue(&job->polling);
    struct rank *rank = &job->ranks[number];
    rank->is_listed_as_polling = false;
    if (rank->state != POLLING) continue;
    rank->state = RUNNABLE;
    return number;
  }
  return -1;
}

/* Now and then one that polls goes first, since the others may keep each other busy until it acts. */
static int next_rank(void) {
  while (job->is_target && !job->runnable.length && make_up_message()) continue;
  bool polls_first = !job->runnable.length || ++job->turns % (uint64_t)(job->present_count + FEWEST_TURNS_A_POLL) == 0;
  int next = polls_first ? next_polling() : -1;
  return next < 0 && job->runnable.length ? dequeue(&job->runnable) : next;
}

static void give_turn(int number) {
  job->running = number;
  job->ranks[number].has_turn = 1;
  syscall(SYS_futex, &job->ranks[number].has_turn, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void describe_call(char *text, size_t size) {
  snprintf(text, size, "0");
  if (describe_position) describe_position(text, size);
  snprintf(text + strlen(text), size - strlen(text), "\t%s", current_call);
}

/* Each rank in turn tells where it waits. The last one ends the run. */
static _Noreturn void report_deadlock(void) {
  char position[LONGEST_POSITION];
  job->is_deadlocked = true;
  fflush(NULL);
  describe_call(position, sizeof position);
  bool polls = job->ranks[world_rank].state != WAITING;
  report("%s\t%d\t%s\n", polls ? "polls" : "waits", world_rank, position);
  if (job->is_target) scalejudge_event("waits", 0, 0, current_call);
  job->ranks[world_rank].state = ENDED;
  for (int step = 1; step < job->present_count; step++) {
    int next = job->present[(job->ranks[world_rank].seat + step) % job->present_count];
    if (job->ranks[next].state == ENDED) continue;
    give_turn(next);
    for (;;) pause();
  }
  dprintf(STDERR_FILENO, "scalejudge: deadlock: no rank can go on\n");
  _exit(1);
}

void wait_for_turn(void) {
  struct rank *self = &job->ranks[world_rank];
  while (!atomic_exchange(&self->has_turn, 0)) syscall(SYS_futex, &self->has_turn, FUTEX_WAIT, 0, NULL, NULL, 0);
  if (job->is_deadlocked) report_deadlock();
}

void pass_turn_on(void) {
  int next = next_rank();
  job->is_deadlocked = next < 0;
  for (int seat = 0; next < 0; seat++)
    if (job->ranks[job->present[seat]].state != ENDED) next = job->present[seat];
  give_turn(next);
}

static void switch_ranks(void) {
  int next = next_rank(), program_errno = errno;
  steps_ahead = 0;
  if (next == world_rank) return;
  if (next < 0) report_deadlock();
  give_turn(next);
  wait_for_turn();
  errno = program_errno;
}

static void make_runnable(int number) {
  job->ranks[number].state = RUNNABLE;
  enqueue(&job->runnable, number);
}

void wait_for(const struct operation *operation) {
  job->ranks[world_rank].state = WAITING;
  job->ranks[world_rank].awaited = operation;
  switch_ranks();
}

void let_others_run(void) {
  make_runnable(world_rank);
  switch_ranks();
}

void ran_ahead(size_t bytes) {
  if ((steps_ahead += 1 + bytes / BYTES_A_STEP) > MOST_AHEAD) let_others_run();
}

void note_activity(void) { job->idle_polls = 0; }

/* Whether, for seconds, no rank has done anything but poll in a tight loop. */
static bool all_spin_in_vain(void) {
  virtual_time();
  if (!count_blocks || blocks - blocks_at_last_poll > SPIN_BLOCKS) note_activity();
  blocks_at_last_poll = blocks;
  if (++job->idle_polls % POLLS_A_LOOK) return false;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  if (job->idle_polls == POLLS_A_LOOK) job->idle_since = (double)now.tv_sec;
  return (double)now.tv_sec - job->idle_since > IDLE_SECONDS;
}

void poll_failed(void) {
  struct rank *self = &job->ranks[world_rank];
  self->state = POLLING;
  if (all_spin_in_vain()) report_deadlock();
  if (!self->is_listed_as_polling) enqueue(&job->polling, world_rank);
  self->is_listed_as_polling = true;
  switch_ranks();
}

struct operation *new_operation(void) {
  struct operation *operation = shared_zeros(sizeof *operation);
  operation->owner = world_rank;
  return operation;
}

static void wake(int number, const struct operation *done) {
  const struct rank *rank = &job->ranks[number];
  note_activity();
  if (rank->state == POLLING || (rank->state == WAITING && (!rank->awaited || rank->awaited == done))) make_runnable(number);
}

void note_arrival(int rank) { wake(rank, NULL); }

void complete_operation(struct operation *operation) {
  operation->is_done = true;
  operation->time += LATENCY;
  wake(operation->owner, operation);
}
