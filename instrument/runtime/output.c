/* Writes the profile as JSON (docs/formats.md). It gets its name only once it is whole. */
#include "profile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1 };

static const char *setting(const char *name, const char *fallback) {
  const char *value = getenv(name);
  return value && *value ? value : fallback;
}

static const char *directory(void) { return setting("SCALEJUDGE_DIR", "scalejudge-runs"); }

/* Where the program started, in case it changes directory before it ends. */
static char *start_directory;

__attribute__((constructor(101))) static void remember_start(void) { start_directory = getcwd(NULL, 0); }

static void write_string(FILE *file, const char *text) {
  fputc('"', file);
  for (const unsigned char *c = (const unsigned char *)text; *c; c++)
    if (*c < ' ' || *c == '"' || *c == '\\')
      fprintf(file, "\\u%04x", *c);
    else
      fputc(*c, file);
  fputc('"', file);
}

/* Digits only: the program may have chosen a locale whose decimal point is a comma. */
static void write_seconds(FILE *file, double seconds) { fprintf(file, "%.0fe-9", seconds * 1e9); }

static void write_statistic(FILE *file, const struct sj_path *path, size_t index, int ranks) {
  const struct sj_statistic *value = &path->values[index];
  double numbers[] = {path->ranks < (uint32_t)ranks ? 0 : value->minimum, value->sum, value->maximum};
  fputc('[', file);
  for (int i = 0; i < 3; i++) {
    if (index == SJ_TIME)
      write_seconds(file, numbers[i]);
    else
      fprintf(file, "%.0f", numbers[i]);
    fputc(',', file);
  }
  fprintf(file, "%.0f]", value->busiest_rank);
}

static void write_paths(FILE *file, const struct sj_path *path, int parent, int *count, int ranks) {
  static const char *const kinds[] = {"function", "mpi", "library"};
  static const char *const metrics[] = {"time", "visits", "bytes", "blocks"};
  for (; path; path = path->next_sibling) {
    int index = (*count)++;
    fprintf(file, "%s\n{\"parent\":%d,\"kind\":\"%s\",\"key\":", index ? "," : "", parent, kinds[path->kind]);
    write_string(file, path->key);
    for (size_t i = 0; i < SJ_FIRST_LOOP; i++) {
      fprintf(file, ",\"%s\":", metrics[i]);
      write_statistic(file, path, i, ranks);
    }
    fputs(",\"loops\":[", file);
    for (size_t i = SJ_FIRST_LOOP; i < sj_value_count(path->loops); i += 2) {
      fputs(i > SJ_FIRST_LOOP ? ",{\"entries\":" : "{\"entries\":", file);
      write_statistic(file, path, i, ranks);
      fputs(",\"trips\":", file);
      write_statistic(file, path, i + 1, ranks);
      fputc('}', file);
    }
    fputs("]}", file);
    write_paths(file, path->first_child, index, count, ranks);
  }
}

static void write_command(FILE *file) {
  FILE *command = fopen("/proc/self/cmdline", "r");
  char *word = NULL;
  size_t capacity = 0;
  for (int count = 0; command && getdelim(&word, &capacity, '\0', command) > 0; count++) {
    if (count) fputc(',', file);
    write_string(file, word);
  }
  free(word);
  if (command) fclose(command);
}

static void make_parents(char *path) {
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(path, 0777);
    *slash = '/';
  }
}

static void create_file(struct sj_output *output, int ranks) {
  char host[64] = "";
  gethostname(host, sizeof host - 1);
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  int relative = directory()[0] != '/' && start_directory;
  if (asprintf(&output->final_path, "%s%s%s/p%d.%lld%09ld.%s.%ld.sjprofile", relative ? start_directory : "",
               relative ? "/" : "", directory(), ranks, (long long)now.tv_sec, now.tv_nsec, host,
               (long)getpid()) < 0) {
    output->final_path = NULL;
  } else if (asprintf(&output->partial_path, "%s.partial", output->final_path) < 0) {
    output->partial_path = NULL;
  } else {
    make_parents(output->partial_path);
    output->file = fopen(output->partial_path, "wx");
  }
}

static void report_failure(int error) {
  fprintf(stderr, "scalejudge: cannot write the profile in %s: %s\n", directory(), strerror(error));
}

void sj_open_output(struct sj_output *output, const struct sj_run *run, const struct sj_path *tree) {
  *output = (struct sj_output){0};
  if (tree) create_file(output, run->ranks);
  FILE *file = output->file;
  if (!file) {
    report_failure(tree ? errno : ENOMEM);
    return;
  }
  fprintf(file, "{\"format\":\"scalejudge-profile\",\"version\":%d,\"ranks\":%d,\"threads\":%d,", FORMAT_VERSION,
          run->ranks, run->threads);
  fprintf(file, "\"oversubscribed\":%s,\"wall_time\":", run->oversubscribed ? "true" : "false");
  write_seconds(file, run->wall_time);
  fputs(",\n\"parameters\":", file);
  write_string(file, setting("SCALEJUDGE_PARAMS", ""));
  fputs(",\"bind\":", file);
  write_string(file, setting("SCALEJUDGE_BIND", ""));
  fputs(",\"command\":[", file);
  write_command(file);
  fputs("],\n\"regions\":[", file);
  int count = 0;
  write_paths(file, tree->first_child, -1, &count, run->ranks);
  fputs("],\n\"per_rank\":[", file);
}

void sj_write_rank(struct sj_output *output, int rank, const struct sj_rank *totals) {
  FILE *file = output->file;
  if (!file) return;
  fputs(rank ? ",\n{\"host\":" : "\n{\"host\":", file);
  write_string(file, totals->host);
  fputs(",\"compute_time\":", file);
  write_seconds(file, totals->compute_time);
  fputs(",\"mpi_time\":", file);
  write_seconds(file, totals->mpi_time);
  fprintf(file, ",\"blocks\":%.0f,\"peak_memory\":%.0f}", totals->blocks, totals->peak_memory);
}

void sj_close_output(struct sj_output *output) {
  FILE *file = output->file;
  if (file) {
    fputs("],\n\"summaries\":[", file);
    for (struct scalejudge_module *module = sj_modules(); module; module = module->next)
      fprintf(file, "\n\"%s\"%s", module->summary, module->next ? "," : "");
    fputs("]}\n", file);
    int error = fflush(file) != 0 || ferror(file) ? (errno ? errno : EIO) : 0;
    if (fclose(file) != 0 && !error) error = errno;
    if (!error && rename(output->partial_path, output->final_path) != 0) error = errno;
    if (error) {
      unlink(output->partial_path);
      report_failure(error);
    }
  }
  free(output->partial_path);
  free(output->final_path);
}
