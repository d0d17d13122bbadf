/* Forks the ranks, and ends all of them when one fails. The process that called MPI_Init stays behind for that.
 *
 * The launcher names a file in SCALEJUDGE_EMULATOR_REPORT, and reads lines of fields between tabs from it:
 *
 *   started
 *   lacks      WHAT
 *   exhausted  WHAT
 *   ended      RANK  STATUS                    in a target run; a signal's number is negative
 *   peer       RANK  PEER                      in a target run, for the first ranks that it sends to
 *   waits      RANK  LINE  CALLERS...  CALL    for each rank of a deadlock; `polls` for one that spins
 */
#include "emulator.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_OPEN_FILES = 64 };

static const char *report_path;

void report(const char *format, ...) {
  const char *path = report_path ? report_path : getenv("SCALEJUDGE_EMULATOR_REPORT");
  int file = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
  if (file < 0) return;
  va_list arguments;
  va_start(arguments, format);
  vdprintf(file, format, arguments);
  va_end(arguments);
  close(file);
}

static _Noreturn void stop(const char *kind, const char *sentence, const char *what) {
  report("%s\t%s\n", kind, what);
  dprintf(STDERR_FILENO, "scalejudge: %s %s\n", sentence, what);
  _exit(1);
}

void lacks(const char *what) { stop("lacks", "the emulator lacks", what); }
void exhausted(const char *what) { stop("exhausted", "the emulator ran out of", what); }

static _Noreturn void end_all(int status) {
  for (const int *rank = job->present; rank < job->present + job->present_count; rank++)
    if (job->ranks[*rank].process > 0) kill(job->ranks[*rank].process, SIGKILL);
  for (const int *rank = job->present; rank < job->present + job->present_count; rank++)
    if (job->ranks[*rank].process > 0) waitpid(job->ranks[*rank].process, NULL, 0);
  _exit(status);
}

/* Gives the rank's exit status. */
static int note_end(int number, int status) {
  struct rank *rank = &job->ranks[number];
  rank->process = 0;
  rank->state = ENDED;
  if (job->is_deadlocked) end_all(1);
  if (job->is_target) {
    report("ended\t%d\t%d\n", number, WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
    /* A run that has all its ranks makes nothing up. */
    if (job->present_count == job->size && !rank->has_finalized) end_all(0);
    retire(number);
    return 0;
  }
  if (WIFSIGNALED(status)) {
    dprintf(STDERR_FILENO, "scalejudge: rank %d exited on signal %d (%s)\n", number, WTERMSIG(status), strsignal(WTERMSIG(status)));
    end_all(128 + WTERMSIG(status));
  }
  if (!rank->has_finalized) {
    if (!WEXITSTATUS(status)) dprintf(STDERR_FILENO, "scalejudge: rank %d ended without MPI_Finalize\n", number);
    end_all(WEXITSTATUS(status) ? WEXITSTATUS(status) : 1);
  }
  return WEXITSTATUS(status);
}

/* The rank that ends is nearly always the one that runs, and to ask for any child takes time for each. */
static int ended_rank(int *status) {
  int running = job->ranks[job->running].process;
  if (running > 0 && waitpid(running, status, WNOHANG) > 0) return job->running;
  for (pid_t process; (process = waitpid(-1, status, WNOHANG)) > 0;)
    for (const int *rank = job->present; rank < job->present + job->present_count; rank++)
      if (job->ranks[*rank].process == process) return *rank;
  return -1;
}

static _Noreturn void supervise(const sigset_t *signals) {
  int left = job->present_count, worst = 0;
  pass_turn_on();
  while (left) {
    /* With a time limit, since a thread of the real MPI may take a signal first. */
    int received = sigtimedwait(signals, NULL, &(struct timespec){0, 100000000}), status;
    if (received > 0 && received != SIGCHLD) end_all(128 + received);
    int rank = ended_rank(&status);
    if (rank < 0) continue;
    status = note_end(rank, status);
    worst = worst ? worst : status;
    left--;
    if (left && rank == job->running) pass_turn_on();
  }
  _exit(worst);
}

/* A file that was opened before MPI_Init has one position for all forks, where each rank would have had its own. */
static int list_open_files(int *files) {
  DIR *folder = opendir("/proc/self/fd");
  int count = 0;
  for (struct dirent *entry; folder && (entry = readdir(folder));) {
    int file = atoi(entry->d_name);
    struct stat facts;
    if (file <= STDERR_FILENO || fstat(file, &facts) != 0 || !S_ISREG(facts.st_mode)) continue;
    if (count == MOST_OPEN_FILES) lacks("room for so many files that are open before MPI_Init");
    files[count++] = file;
  }
  if (folder) closedir(folder);
  return count;
}

static void reopen(int file) {
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  int copy = open(path, fcntl(file, F_GETFL) & (O_ACCMODE | O_APPEND));
  if (copy < 0) return;
  lseek(copy, lseek(file, 0, SEEK_CUR), SEEK_SET);
  dup3(copy, file, fcntl(file, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
  close(copy);
}

/* A turn passes fastest within one core, and where waking a rank does not preempt the one that is about to sleep. */
static void stay_on_one_core(void) {
  const char *threads = getenv("OMP_NUM_THREADS");
  sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
  if (threads && atoi(threads) > 1) return;
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET((size_t)sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
}

/* If memory runs out all the same, the kernel is to end this run and nothing else. */
static void be_ended_first(void) {
  int file = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
  if (file < 0) return;
  dprintf(file, "1000");
  close(file);
}

void fork_ranks(void) {
  int files[MOST_OPEN_FILES], file_count = list_open_files(files), nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
  pid_t supervisor = getpid();
  sigset_t signals, program_signals;
  struct sigaction program_action;
  report_path = getenv("SCALEJUDGE_EMULATOR_REPORT");
  report("started\n");
  fflush(NULL);
  setvbuf(stdout, NULL, _IOLBF, 0); /* as under mpirun, so that ranks do not cut each other's lines */
  stay_on_one_core();
  be_ended_first();
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  sigemptyset(&signals);
  for (const int *each = (int[]){SIGCHLD, SIGTERM, SIGINT, SIGHUP, 0}; *each; each++) sigaddset(&signals, *each);
  sigprocmask(SIG_BLOCK, &signals, &program_signals);
  sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &program_action);
  for (int seat = 0; seat < job->present_count; seat++) {
    int rank = job->present[seat];
    pid_t process = fork();
    if (process < 0) {
      report("exhausted\tprocesses, at rank %d\n", rank);
      end_all(1);
    }
    if (process > 0) {
      job->ranks[rank].process = process;
      continue;
    }
    world_rank = rank;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != supervisor) _exit(1);
    prctl(PR_SET_PTRACER, supervisor); /* its other children reach into this rank's windows */
    sigaction(SIGCHLD, &program_action, NULL);
    sigprocmask(SIG_SETMASK, &program_signals, NULL);
    if (rank > 0) dup2(nothing, STDIN_FILENO);
    close(nothing);
    for (int i = 0; i < file_count; i++) reopen(files[i]);
    if (job->is_target) scalejudge_begin_rank(rank, may_take_turns);
    wait_for_turn();
    return;
  }
  supervise(&signals);
}
