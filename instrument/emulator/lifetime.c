/* The start and the end of MPI, and what a rank learns of its host and the time. */
#include "emulator.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

enum { FIRST_REQUEST_HANDLES = 64 };
static const double TICK = 1e-7;

static struct comm *ending; /* for the barrier in MPI_Finalize */

/* The runtime looks for this name. */
EXPORTED const bool scalejudge_emulator = true;

static int setting(const char *name) {
  const char *text = getenv(name);
  if (text && atoi(text) > 0) return atoi(text);
  dprintf(STDERR_FILENO, "scalejudge: the emulator needs %s; start it with --launcher emulate\n", name);
  _exit(2);
}

/* A target run names its ranks, in ascending order. Otherwise all are present. */
static void list_present_ranks(void) {
  char *listed = getenv("SCALEJUDGE_EMULATOR_PRESENT");
  job->is_target = listed != NULL;
  job->present = shared_alloc((listed ? strlen(listed) : (size_t)job->size) * sizeof *job->present);
  while (listed ? *listed : job->present_count < job->size) {
    job->present[job->present_count] = listed ? (int)strtol(listed, &listed, 10) : job->present_count;
    job->present_count++;
  }
}

static void start_ranks(void) {
  int ranks = setting("SCALEJUDGE_EMULATOR_RANKS");
  map_arena(ranks);
  job->ranks_per_host = setting("SCALEJUDGE_EMULATOR_RANKS_PER_HOST");
  job->eager_limit = (size_t)setting("SCALEJUDGE_EMULATOR_EAGER_LIMIT");
  read_waiting_sends(getenv("SCALEJUDGE_EMULATOR_WAITING_SENDS"));
  list_present_ranks();
  start_turns();
  start_groups();
  REAL(Comm_dup)(MPI_COMM_SELF, &real_self);
  make_request_handles(FIRST_REQUEST_HANDLES);
  struct group *everyone = new_group(ranks);
  for (int rank = 0; rank < ranks; rank++) everyone->members[rank] = rank;
  everyone->is_world = true;
  struct context *world = new_context(hold_group(everyone), NULL), *for_ending = new_context(everyone, NULL);
  fork_ranks();
  start_communicators(world);
  ending = new_comm(for_ending, 0, world_rank);
}

DEFINE(Init_thread, int *argc, char ***argv, int required, int *provided) {
  TRY(REAL(Init_thread)(argc, argv, required, provided));
  start_ranks();
  return MPI_SUCCESS;
}

DEFINE(Init, int *argc, char ***argv) {
  TRY(REAL(Init)(argc, argv));
  start_ranks();
  return MPI_SUCCESS;
}

/* The real MPI is never finalized: its threads were not forked. */
DEFINE(Finalize, void) {
  if (world_rank < 0) return REAL(Finalize)();
  ENTER(Finalize);
  if (job->ranks[world_rank].has_finalized) fatal_error("MPI_Finalize", MPI_ERR_OTHER);
  delete_attributes_of_self();
  if (job->is_target) scalejudge_event("finalize", 0, 0, "");
  barrier(ending);
  job->ranks[world_rank].has_finalized = true;
  return MPI_SUCCESS;
}

DEFINE(Finalized, int *flag) {
  if (world_rank < 0) return REAL(Finalized)(flag);
  *flag = job->ranks[world_rank].has_finalized;
  return MPI_SUCCESS;
}

DEFINE(Abort, MPI_Comm comm, int code) {
  if (world_rank < 0) return REAL(Abort)(comm, code);
  fflush(NULL);
  if (job->is_target) exit(code % 256 ? code : 1); /* so that Fortran writes out the program's last words */
  dprintf(STDERR_FILENO, "scalejudge: rank %d called MPI_Abort with the code %d\n", world_rank, code);
  _exit(code % 256 ? code : 1);
}

DEFINE_AS(double, Wtime, void) {
  if (world_rank < 0) return 0;
  note_activity();
  advance_to(virtual_time() + TICK); /* no interval is empty, and a loop that waits for a time ends */
  return virtual_time();
}

DEFINE_AS(double, Wtick, void) { return 1e-9; }

static int name_host(char *name, size_t size) { return snprintf(name, size, "emulated%d", world_rank / job->ranks_per_host); }

DEFINE(Get_processor_name, char *name, int *length) {
  if (world_rank < 0) return REAL(Get_processor_name)(name, length);
  *length = name_host(name, MPI_MAX_PROCESSOR_NAME);
  return MPI_SUCCESS;
}

/* Another library's constructor may call these before ours has run, so they are looked up when needed. */
#define IN_LIBC(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

EXPORTED int gethostname(char *name, size_t size) {
  if (world_rank < 0) return IN_LIBC(gethostname)(name, size);
  if ((size_t)name_host(name, size) < size) return 0;
  errno = ENAMETOOLONG;
  return -1;
}

/* A thousand ranks that each slept in their turn would take a thousand times as long. */
static bool sleeps_virtually(double seconds) {
  if (!may_take_turns()) return false;
  ENTER(sleep);
  note_activity();
  advance_to(virtual_time() + seconds);
  poll_failed();
  return true;
}

EXPORTED unsigned sleep(unsigned seconds) { return sleeps_virtually(seconds) ? 0 : IN_LIBC(sleep)(seconds); }

EXPORTED int usleep(useconds_t microseconds) { return sleeps_virtually(1e-6 * microseconds) ? 0 : IN_LIBC(usleep)(microseconds); }

EXPORTED int nanosleep(const struct timespec *span, struct timespec *left) {
  return sleeps_virtually((double)span->tv_sec + 1e-9 * (double)span->tv_nsec) ? 0 : IN_LIBC(nanosleep)(span, left);
}
