/* Writes the profile as JSON (see profiles/native_format.py). It gets its name only once it is whole. */
#include "emulation.h"
#include "json.h"
#include "profile.h"
#include "scorep.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1 };

static const char *setting(const char *name, const char *fallback) {
  const char *value = getenv(name);
  return value && *value ? value : fallback;
}

static const char *directory(void) { return setting("SCALEJUDGE_DIR", "scalejudge-runs"); }

static int is_for_scorep_alone(void) { return sj_scorep_directory() && !*setting("SCALEJUDGE_DIR", ""); }

static char *path_beside_cubex(void) {
  char *path;
  return asprintf(&path, "%s/scalejudge.sjprofile", sj_scorep_directory()) < 0 ? NULL : path;
}

/* Where the program started, in case it changes directory before it ends. */
static char *start_directory;

__attribute__((constructor(101))) static void remember_start(void) { start_directory = getcwd(NULL, 0); }

static void write_statistic(FILE *file, const struct sj_path *path, size_t index, int ranks) {
  const struct sj_statistic *value = &path->values[index];
  double numbers[] = {path->ranks < (uint32_t)ranks ? 0 : value->minimum, value->sum, value->maximum};
  fputc('[', file);
  for (int i = 0; i < 3; i++) {
    if (index == SJ_TIME)
      sj_write_seconds(file, numbers[i]);
    else
      fprintf(file, "%.0f", numbers[i]);
    fputc(',', file);
  }
  fprintf(file, "%.0f]", value->busiest_rank);
}

static void write_peaks(FILE *file, const struct sj_path *path, int ranks) {
  static const char *const names[SJ_PEAKS] = {
      [SJ_TAG] = "tag", [SJ_COUNT] = "count", [SJ_DISPLACEMENT] = "displacement", [SJ_SUM] = "sum",
      [SJ_REQUESTS] = "requests", [SJ_PERSISTENT_REQUESTS] = "persistent_requests", [SJ_DATATYPES] = "datatypes",
      [SJ_COMMUNICATORS] = "communicators", [SJ_PEERS] = "peers",
      [SJ_PATH_READ] = "path_read", [SJ_PATH_WRITTEN] = "path_written", [SJ_READS] = "reads", [SJ_WRITES] = "writes",
      [SJ_FILES_WRITTEN] = "files_written", [SJ_PRINTS] = "prints", [SJ_PRINT_LINE] = "print_line", [SJ_MEMBERS] = "members",
      [SJ_MEMBERS_ON_HOST] = "members_on_host",
      [SJ_ALLOCATION_LINE] = "allocation_line", [SJ_ALLOCATED] = "allocated", [SJ_HELD_AT_PEAK] = "held_at_peak"};
  int count = 0;
  for (size_t peak = 0; peak < SJ_PEAKS; peak++) {
    if (path->values[SJ_FIRST_PEAK + peak].maximum <= 0) continue;
    fprintf(file, "%s\"%s\":", count++ ? "," : ",\"peaks\":{", names[peak]);
    write_statistic(file, path, SJ_FIRST_PEAK + peak, ranks);
  }
  if (count) fputc('}', file);
}

static void write_sizes(FILE *file, const struct sj_path *path) {
  for (uint32_t size = 0; size < path->sizes; size++) {
    const struct sj_statistic *is_seen = &path->values[sj_first_size(path) + 2 * size], *value = is_seen + 1;
    fprintf(file, "%s[%.0f,%.0f,%.0f]", size ? "," : ",\"sizes\":[", is_seen->sum, value->sum, value->maximum);
  }
  if (path->sizes) fputc(']', file);
}

/* Zeros tell a call that never waited from one that the clock did not reach. */
static void write_waits(FILE *file, const struct sj_site *site) {
  if (!site->id) return;
  for (int i = 0; i < SJ_TRACED; i++)
    fprintf(file, "%s[%.0f,%.0f,%.0f]", i ? ",\"rounds\":" : ",\"waits\":{\"blocks\":", site->waited[i], site->delay[i],
            site->turns[i]);
  fputc('}', file);
}

static void write_replay(FILE *file, const struct sj_replay *replay) {
  static const char *const measures[SJ_MEASURES] = {"blocks", "rounds", "hops", "calls", "bytes"};
  if (replay->failure) fprintf(file, ",\n\"clock\":{\"failure\":\"%s\"}", replay->failure);
  if (!replay->is_made) return;
  fprintf(file, ",\n\"clock\":{\"events\":%.0f,\"unmatched\":%.0f,\"replayed\":[%.0f,%.0f]", replay->events, replay->unmatched,
          replay->blocks_replayed, replay->blocks_executed);
  for (int i = 0; i < SJ_MEASURES; i++)
    fprintf(file, ",\"%s\":[%.0f,%.0f]", measures[i], replay->length[i], replay->busiest[i]);
  fputc('}', file);
}

static void write_paths(FILE *file, const struct sj_path *path, int parent, uint32_t above, int *count, const struct sj_run *run) {
  int ranks = run->ranks;
  static const char *const kinds[] = {[SCALEJUDGE_FUNCTION] = "function", [SCALEJUDGE_MPI] = "mpi",
                                      [SCALEJUDGE_LIBRARY] = "library", [SCALEJUDGE_BRIEF] = "brief"};
  static const char *const metrics[] = {"time", "visits", "bytes", "blocks", "thread_blocks"};
  for (; path; path = path->next_sibling) {
    int index = (*count)++;
    fprintf(file, "%s\n{\"parent\":%d,\"kind\":\"%s\",\"key\":", index ? "," : "", parent, kinds[path->kind]);
    sj_write_string(file, path->key);
    for (size_t i = 0; i < SJ_FIRST_PEAK; i++) {
      fprintf(file, ",\"%s\":", metrics[i]);
      write_statistic(file, path, i, ranks);
    }
    uint32_t site = sj_site_below(above, path->key);
    write_peaks(file, path, ranks);
    if (run->replay.is_made) write_waits(file, sj_site_slot(&run->replay, site));
    write_sizes(file, path);
    fputs(",\"loops\":[", file);
    for (size_t i = SJ_FIRST_LOOP; i < sj_first_size(path); i += 2) {
      fputs(i > SJ_FIRST_LOOP ? ",{\"entries\":" : "{\"entries\":", file);
      write_statistic(file, path, i, ranks);
      fputs(",\"trips\":", file);
      write_statistic(file, path, i + 1, ranks);
      fputc('}', file);
    }
    fputs("]}", file);
    write_paths(file, path->first_child, index, site, count, run);
  }
}

void sj_make_parents(char *path) {
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(path, 0777);
    *slash = '/';
  }
}

char *sj_path_in_output(const char *name) {
  char *path;
  int relative = directory()[0] != '/' && start_directory;
  int length = asprintf(&path, "%s%s%s/%s", relative ? start_directory : "", relative ? "/" : "", directory(), name);
  return length < 0 ? NULL : path;
}

static char *unique_path(int ranks) {
  char host[64] = "", name[160];
  gethostname(host, sizeof host - 1);
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  snprintf(name, sizeof name, "p%d.%lld%09ld.%s.%ld.sjprofile", ranks, (long long)now.tv_sec, now.tv_nsec, host, (long)getpid());
  return sj_path_in_output(name);
}

static void create_file(struct sj_output *output, char *path) {
  output->final_path = path;
  if (!path || asprintf(&output->partial_path, "%s.partial", path) < 0) {
    output->partial_path = NULL;
  } else {
    sj_make_parents(output->partial_path);
    output->file = fopen(output->partial_path, "wx");
  }
}

static void report_failure(const struct sj_output *output, const char *cause) {
  const char *place = output->final_path ? output->final_path : directory();
  fprintf(stderr, "scalejudge: cannot write the profile %s%s: %s\n", output->final_path ? "" : "in ", place, cause);
}

static int publish(struct sj_output *output) {
  FILE *file = output->file;
  int error = fflush(file) != 0 || ferror(file) ? (errno ? errno : EIO) : 0;
  /* Some file systems report a full disk only now, and a crash must not leave the name without the data. */
  if (!error && fsync(fileno(file)) != 0 && errno != EINVAL) error = errno;
  if (fclose(file) != 0 && !error) error = errno;
  if (!error && rename(output->partial_path, output->final_path) != 0) error = errno;
  if (error) {
    unlink(output->partial_path);
    report_failure(output, strerror(error));
  }
  return !error;
}

static void copy_beside_cubex(const char *original) {
  struct sj_output copy = {0};
  FILE *source = fopen(original, "r");
  if (source) create_file(&copy, path_beside_cubex());
  if (copy.file) {
    for (int byte; (byte = getc(source)) != EOF;) putc(byte, copy.file);
    publish(&copy);
  }
  if (source) fclose(source);
  free(copy.partial_path);
  free(copy.final_path);
}

void sj_open_output(struct sj_output *output, const struct sj_run *run, const struct sj_path *tree) {
  *output = (struct sj_output){0};
  /* A limit on the size of files must fail the write, not end the program. */
  sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = SIG_IGN}, &output->on_file_too_large);
  if (tree) create_file(output, is_for_scorep_alone() ? path_beside_cubex() : unique_path(run->ranks));
  FILE *file = output->file;
  if (!file) {
    report_failure(output, tree ? strerror(errno) : sj_spoiled() ? sj_spoiled() : "a rank could not keep its counts");
    return;
  }
  fprintf(file, "{\"format\":\"scalejudge-profile\",\"version\":%d,\"ranks\":%d,\"threads\":%d,", FORMAT_VERSION,
          run->ranks, run->threads);
  fprintf(file, "\"simulated\":%s,", SJ_SIMULATED ? "true" : "false");
  if (sj_is_emulated()) fputs("\"emulated\":true,", file);
  fprintf(file, "\"oversubscribed\":%s,\"wall_time\":", run->oversubscribed ? "true" : "false");
  sj_write_seconds(file, run->wall_time);
  fputs(",\n\"parameters\":", file);
  sj_write_string(file, setting("SCALEJUDGE_PARAMS", ""));
  fputs(",\"bind\":", file);
  sj_write_string(file, setting("SCALEJUDGE_BIND", ""));
  fputs(",\"command\":[", file);
  sj_write_command(file);
  fputs("],\n\"setup\":", file);
  sj_write_setup(file);
  fputs(",\n\"probes\":", file);
  sj_write_probes(file);
  write_replay(file, &run->replay);
  fputs(",\n\"regions\":[", file);
  int count = 0;
  write_paths(file, tree->first_child, -1, 0, &count, run);
  fputs("],\n\"per_rank\":[", file);
}

void sj_write_rank(struct sj_output *output, int rank, const struct sj_rank *totals) {
  FILE *file = output->file;
  if (!file) return;
  fputs(rank ? ",\n{\"host\":" : "\n{\"host\":", file);
  sj_write_string(file, totals->host);
  fputs(",\"cpus\":", file);
  sj_write_string(file, totals->cpus);
  fputs(",\"compute_time\":", file);
  sj_write_seconds(file, totals->compute_time);
  fputs(",\"mpi_time\":", file);
  sj_write_seconds(file, totals->mpi_time);
  fputs(",\"run_delay\":", file);
  sj_write_seconds(file, totals->run_delay);
  if (totals->emulation_memory > 0) fprintf(file, ",\"emulation_memory\":%.0f", totals->emulation_memory);
  fprintf(file, ",\"blocks\":%.0f,\"peak_memory\":%.0f,\"peak_allocated\":%.0f}", totals->blocks, totals->peak_memory,
          totals->peak_allocated);
}

void sj_close_output(struct sj_output *output) {
  FILE *file = output->file;
  if (file) {
    fputs("],\n\"summaries\":[", file);
    for (struct scalejudge_module *module = sj_modules(); module; module = module->next)
      fprintf(file, "\n\"%s\"%s", module->summary, module->next ? "," : "");
    fputs("]}\n", file);
    if (publish(output) && sj_scorep_directory() && !is_for_scorep_alone()) copy_beside_cubex(output->final_path);
  }
  sigaction(SIGXFSZ, &output->on_file_too_large, NULL);
  free(output->partial_path);
  free(output->final_path);
}
