/* MPI_Finalize first deletes the attributes of MPI_COMM_SELF, newest first, and their callbacks may communicate.
 * The profile is written from the oldest such callback. So it waits for no rank that still needs this one, and it
 * is written even where MPI_Finalize passes no wrapper. */
#include "attach.h"

#include "emulation.h"
#include "mpi_wrapping.h"
#include "profile.h"
#include "scorep.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <time.h>

/* Seconds to wait for ranks that may never come. A run's own time is added, up to a bound. */
#ifndef SCALEJUDGE_PATIENCE
#define SCALEJUDGE_PATIENCE 20
#endif
enum { MOST_ADDED_WAIT = 100, WAIT_FOR_ANSWER = 60 };

/* Score-P puts off MPI_Finalize until the program exits, and SimGrid runs no callbacks. */
enum { WRITES_AT_ONCE = SJ_SIMULATED || SJ_HEARS_EVERY_VISIT };

_Atomic int scalejudge_has_world;
static int is_settled;
static _Atomic int has_calls_without_world;

static int is_asked_for(void) { return getenv("SCALEJUDGE_DIR") || getenv("SCALEJUDGE_PARAMS"); }

void *sj_next_definition(const char *symbol, void *fallback) {
  int program_errno = errno;
  void *next = sj_safe_in_simgrid(symbol);
  if (!next && !(next = dlsym(RTLD_NEXT, symbol))) dlerror();
  errno = program_errno;
  return next ? next : fallback;
}

static int ends_within(MPI_Request *request, double seconds) {
  int has_ended = 0;
  double start = PMPI_Wtime(), waited = 0;
  while (PMPI_Test(request, &has_ended, MPI_STATUS_IGNORE) == MPI_SUCCESS && !has_ended && waited < seconds)
    if ((waited = PMPI_Wtime() - start) > 1e-3) nanosleep(&(struct timespec){0, 100000}, NULL);
  return has_ended;
}

static int all_arrive(double seconds) {
  MPI_Request request;
  PMPI_Ibarrier(MPI_COMM_WORLD, &request);
  while (!ends_within(&request, seconds))
    if (!sj_all_answered_roll_call()) return 0;
  return 1;
}

/* A rank that runs another program, or never loaded this library, would be waited for without end. The second
 * round shows that nobody gave up during the first. */
static int everyone_takes_part(double own_seconds) {
  double added = own_seconds < MOST_ADDED_WAIT ? own_seconds : MOST_ADDED_WAIT;
  int rank, is_whole = all_arrive(SCALEJUDGE_PATIENCE + added) && all_arrive(WAIT_FOR_ANSWER);
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0 || !is_whole) sj_end_roll_call();
  if (is_whole) return 1;
  fputs("scalejudge: no profile is written: some ranks run no code with counters, or end far later than this one\n", stderr);
  return 0;
}

static int at_finalize(MPI_Comm comm, int key, void *value, void *state) {
  (void)comm, (void)key, (void)value, (void)state;
  int program_errno = errno;
  double own_seconds = sj_take_stock();
  /* Emulated ranks are forks of one program, so all take part. */
  if (sj_is_emulated() || everyone_takes_part(own_seconds)) sj_write_profile();
  errno = program_errno;
  return MPI_SUCCESS;
}

static int is_one_of_several_programs(void) {
  const char *programs = getenv("OMPI_NUM_APP_CTX");
  int *number, is_set = 0;
  PMPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &is_set);
  return (programs && atoi(programs) > 1) || (is_set && *number > 0);
}

static void arrange_for_profile(int is_late) {
  if (WRITES_AT_ONCE || is_settled++) return;
  MPI_Comm parent;
  int key;
  PMPI_Comm_get_parent(&parent);
  int may_be_alone = is_late || is_one_of_several_programs();
  /* A spawned job is a part of its parent's run. Where waiting may be in vain, the user must have asked for it. */
  if (parent != MPI_COMM_NULL || (may_be_alone && !is_asked_for())) return;
  PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &key, NULL);
  PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
  int program_errno = errno;
  if (is_asked_for() && !sj_is_emulated()) sj_answer_roll_call();
  errno = program_errno;
}

static int is_running(void) {
  int has_started = 0, has_ended = 0;
  if (getenv("SCALEJUDGE_EMULATOR_PRESENT")) return 0; /* a target run has no profile */
  PMPI_Initialized(&has_started);
  if (has_started) PMPI_Finalized(&has_ended);
  return has_started && !has_ended;
}

void scalejudge_attach(void) {
  if (!is_running()) return;
  sj_mpi_has_started();
  sj_start_run_delay();
  scalejudge_has_world = 1;
  scalejudge_start_events();
  arrange_for_profile(0);
}

void scalejudge_attach_late(void) {
  if (SJ_SIMULATED || scalejudge_has_world || !is_running()) return;
  int is_main = 0, level;
  PMPI_Is_thread_main(&is_main);
  PMPI_Query_thread(&level);
  if ((!is_main && level != MPI_THREAD_MULTIPLE) || atomic_exchange(&scalejudge_has_world, 1)) return;
  scalejudge_start_events();
  if (is_asked_for()) arrange_for_profile(1);
}

void scalejudge_finalize(void) {
  if (!is_running()) return;
  int program_errno = errno;
  arrange_for_profile(0);
  /* Now, since the time that another tool takes to finish is not the program's. */
  sj_take_stock();
  if (WRITES_AT_ONCE) sj_write_profile();
  errno = program_errno;
}

void scalejudge_note_call_without_world(void) { has_calls_without_world = 1; }

#ifndef SCALEJUDGE_SIMGRID
__attribute__((constructor)) static void attach_on_loading(void) { scalejudge_attach_late(); }

__attribute__((destructor)) static void explain_missing_profile(void) {
  if (has_calls_without_world && !scalejudge_has_world && is_asked_for())
    fputs("scalejudge: no profile is written: MPI was used without MPI_Init, and MPI Sessions are not measured\n", stderr);
}
#endif
