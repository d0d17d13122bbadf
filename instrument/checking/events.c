/* Reports what happens to a rank with its call stack, and ends the rank at the limits of a run. */
#include "checking.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum { MOST_FRAMES = 48, LONGEST_LINE = 1 << 15, TELLING_FRAMES = 16, MOST_EVENTS = 4096, PAGE = 4096, SIGNAL_STACK = 1 << 18 };
enum { RETRY_MICROSECONDS = 4000, MOST_RETRIES = 250 };

bool scalejudge_has_made_up;
double limits[LIMITED];
char *stack_top;

static char folder[PATH_MAX / 2];
static int rank = -1;
static pid_t own_process;
static int64_t steps;
static bool (*may_end_now)(void);
static bool has_ended;
static void *stopped_at;

/* Not through open(), which scratch.c takes over. */
static int open_in_folder(const char *name, int number, int flags) {
  char path[PATH_MAX];
  if (number < 0)
    snprintf(path, sizeof path, "%s/%s", folder, name);
  else
    snprintf(path, sizeof path, "%s/%d.%s", folder, number, name);
  return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CREAT | O_CLOEXEC, 0600);
}

static void add_line(const char *line, size_t length) {
  int file = open_in_folder("report", -1, O_WRONLY | O_APPEND);
  if (file < 0 || write(file, line, length) < 0) _exit(1);
  close(file);
}

static bool is_new(const char *kind, void *const *frames, int depth) {
  static uintptr_t known[MOST_EVENTS];
  uintptr_t hash = (uintptr_t)kind;
  for (int i = 0; i < depth && i < TELLING_FRAMES; i++) hash = (hash ^ (uintptr_t)frames[i]) * 0x9E3779B97F4A7C15u;
  uintptr_t *slot = &known[(hash >> 32) % MOST_EVENTS];
  return *slot != hash && (*slot = hash, true);
}

void scalejudge_event(const char *kind, double value, double limit, const char *text) {
  static char line[LONGEST_LINE];
  static atomic_flag is_busy = ATOMIC_FLAG_INIT;
  /* A process that the program starts is no rank. Of two threads' events at once, one is enough. */
  if (has_ended || getpid() != own_process || atomic_flag_test_and_set(&is_busy)) return;
  void *frames[MOST_FRAMES];
  int depth = backtrace(frames, MOST_FRAMES);
  if (!is_new(kind, frames, depth)) depth = 0;
  size_t used = (size_t)snprintf(line, sizeof line, "event\t%d\t%d\t%lld\t%.3f\t%s\t%.17g\t%.17g\t%.200s", rank, scalejudge_has_made_up,
                                 (long long)steps, (double)clock() / CLOCKS_PER_SEC, kind, value, limit, text);
  for (int i = 0; i < depth && used + PATH_MAX + 64 < sizeof line; i++) {
    Dl_info unused;
    struct link_map *file;
    if (!dladdr1(frames[i], &unused, (void **)&file, RTLD_DL_LINKMAP)) continue;
    /* Each address is that of the next instruction, but for the one that a signal stopped at. */
    size_t address = (size_t)frames[i] - file->l_addr - (frames[i] != stopped_at);
    used += (size_t)snprintf(line + used, sizeof line - used, "\t%s+%zx", file->l_name, address);
  }
  line[used++] = '\n';
  if (depth) add_line(line, used);
  atomic_flag_clear(&is_busy);
}

void scalejudge_last_event(const char *kind, double value, double limit, const char *text) {
  scalejudge_event(kind, value, limit, text);
  _exit(1);
}

void scalejudge_watch(enum limited what, double value) {
  static const char *const kinds[] = {[TAG] = "tag", [COMMUNICATORS] = "communicators", [LIVE_REQUESTS] = "requests", [LIVE_DATATYPES] = "datatypes"};
  static bool is_told[LIMITED];
  if (value <= limits[what] || is_told[what]) return;
  is_told[what] = true;
  scalejudge_event(kinds[what], value, limits[what], "");
  if (what != TAG) scalejudge_last_event("limit", 0, 0, "it had made too many of MPI's objects");
}

void scalejudge_passed_collective(void) {
  if ((double)++steps > limits[STEPS]) scalejudge_last_event("limit", 0, 0, "it had gone far enough");
}

static void on_time_limit(int number) {
  static int retries;
  (void)number;
  if (may_end_now() || ++retries > MOST_RETRIES) scalejudge_last_event("limit", 0, 0, "its time was up");
}

static void on_fatal_signal(int number) {
  void *frames[4]; /* the instruction that failed follows the kernel's return from this function */
  int depth = backtrace(frames, 4);
  for (int i = 1; i < depth; i++)
    if (frames[i - 1] == __builtin_return_address(0)) stopped_at = frames[i];
  if (number == SIGXFSZ) scalejudge_last_event("limit", 0, 0, "a file grew too large");
  scalejudge_last_event("signal", number, 0, strsignal(number));
}

static void on_exit_call(void) {
  scalejudge_event("exit", 0, 0, "");
  has_ended = true;
}

/* After a write, nothing that the rank does can be believed. */
static void on_memory_error(const char *report) {
  int (*is_write)(void) = dlsym(RTLD_DEFAULT, "__asan_get_report_access_type");
  const char *(*description)(void) = dlsym(RTLD_DEFAULT, "__asan_get_report_description");
  (void)report;
  if (is_write()) scalejudge_last_event("write", 0, 0, description());
  scalejudge_event("read", 0, 0, description());
}

static void catch_signals(void) {
  static char stack[SIGNAL_STACK];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  for (const int *each = (int[]){SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGXFSZ, 0}; *each; each++)
    sigaction(*each, &(struct sigaction){.sa_handler = on_fatal_signal, .sa_flags = SA_ONSTACK}, NULL);
}

__attribute__((constructor)) static void start_checking(void) {
  char *text = getenv("SCALEJUDGE_CHECK_LIMITS");
  const char *given = getenv("SCALEJUDGE_CHECK_FOLDER");
  for (int i = 0; i < LIMITED; i++) limits[i] = text ? strtod(text, &text) : 1e300;
  void (*report_to)(void (*)(const char *)) = dlsym(RTLD_DEFAULT, "__asan_set_error_report_callback");
  /* The programs that start the checked one, such as env, have this library too. */
  if (!given || !dlsym(RTLD_DEFAULT, "scalejudge_is_checked")) return;
  snprintf(folder, sizeof folder, "%s", given);
  own_process = getpid();
  stack_top = __builtin_frame_address(0);
  backtrace(&(void *){0}, 1); /* it loads a library, which it could not do after a crash */
  if (report_to) report_to(on_memory_error);
  catch_signals();
}

static struct counters {
  struct counters *next;
  void *start;
  size_t bytes, offset;
} *modules;

/* Called by each module's constructor. The counters fill whole pages. */
CHECKING void scalejudge_counts_in(const char *module, void *start, int64_t count) {
  struct counters *added = malloc(sizeof *added);
  size_t bytes = ((size_t)count * sizeof(int64_t) + PAGE - 1) / PAGE * PAGE;
  if (!added || !own_process || rank >= 0) return;
  *added = (struct counters){modules, start, bytes, modules ? modules->offset + modules->bytes : 0};
  modules = added;
  /* The flags of the loops that are to hurry lie among the counters. Each is named as MODULE:INDEX. */
  for (const char *named = getenv("SCALEJUDGE_CHECK_HURRIED"); named && (named = strstr(named, module)); named++)
    ((int64_t *)start)[atol(named + strlen(module) + 1)] = 1;
  char line[128];
  add_line(line, (size_t)snprintf(line, sizeof line, "counters\t%s\t%zu\t%lld\n", module, added->offset, (long long)count));
}

/* From here on the counters are the file, so they are whole however the rank ends. */
static void keep_counters_in_file(void) {
  int file = open_in_folder("counts", rank, O_RDWR | O_TRUNC);
  for (const struct counters *each = modules; each && file >= 0; each = each->next)
    if (pwrite(file, each->start, each->bytes, (off_t)each->offset) == (ssize_t)each->bytes)
      mmap(each->start, each->bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, (off_t)each->offset);
  close(file);
}

void scalejudge_begin_rank(int number, bool (*may_end)(void)) {
  rank = number;
  own_process = getpid();
  may_end_now = may_end;
  keep_counters_in_file();
  int output = open_in_folder("output", rank, O_WRONLY | O_TRUNC | O_APPEND);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  close(output);
  catch_signals(); /* again, since MPI sets handlers of its own */
  atexit(on_exit_call);
  /* Processor time, so that a busy machine does not change how far a run gets. */
  long microseconds = (long)(limits[SECONDS] * 1e6);
  sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_time_limit, .sa_flags = SA_ONSTACK | SA_RESTART}, NULL);
  setitimer(ITIMER_PROF, &(struct itimerval){{0, RETRY_MICROSECONDS}, {microseconds / 1000000, microseconds % 1000000}}, NULL);
}
