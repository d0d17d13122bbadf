/* What a run ran on, so that it can be repeated and compared. */
#include "emulation.h"
#include "json.h"
#include "profile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* A name that ends in _ stands for all that start so. Nothing else is recorded, since it may be a secret. */
static const char *const recorded_variables[] = {
    "OMP_", "GOMP_CPU_AFFINITY", "KMP_AFFINITY", "KMP_BLOCKTIME", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS",
    "OMPI_MCA_btl", "OMPI_MCA_mtl", "OMPI_MCA_pml", "OMPI_MCA_osc", "OMPI_MCA_io", "OMPI_MCA_coll", "OMPI_MCA_coll_",
    "I_MPI_FABRICS", "I_MPI_PIN_", "I_MPI_ADJUST_", "MPICH_ASYNC_PROGRESS", "MPICH_RANK_REORDER_METHOD",
    "FI_PROVIDER", "UCX_TLS", "UCX_NET_DEVICES", "LOADEDMODULES", "SLURM_CLUSTER_NAME", "SLURM_JOB_PARTITION",
    "SLURM_CPUS_PER_TASK"};
static const char *const secret_words[] = {"KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL"};
static const char *const job_variables[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID", "COBALT_JOBID"};

/* From a file of "name: value" lines. */
static void read_field(const char *path, const char *name, char *value, size_t size) {
  FILE *file = fopen(path, "r");
  char *line = NULL;
  size_t capacity = 0;
  value[0] = '\0';
  while (file && !value[0] && getline(&line, &capacity, file) > 0) {
    char *start = strncmp(line, name, strlen(name)) == 0 ? strchr(line, ':') : NULL;
    if (!start) continue;
    start += 1 + strspn(start + 1, " \t");
    snprintf(value, size, "%.*s", (int)strcspn(start, "\n"), start);
  }
  free(line);
  if (file) fclose(file);
}

static double read_bytes(const char *path, const char *name) {
  char kibibytes[32];
  read_field(path, name, kibibytes, sizeof kibibytes);
  return 1024.0 * (double)atoll(kibibytes);
}

static long long delay_before;

/* Nanoseconds for which the main thread could have run, while other work had the processors. */
static long long run_delay(void) {
  long long running, waiting = 0;
  int program_errno = errno;
  FILE *file = SJ_SIMULATED || sj_is_emulated() ? NULL : fopen("/proc/self/schedstat", "re");
  if (file && fscanf(file, "%lld %lld", &running, &waiting) != 2) waiting = 0;
  if (file) fclose(file);
  errno = program_errno;
  return waiting;
}

void sj_start_run_delay(void) { delay_before = run_delay(); }

struct sj_rank sj_describe_rank(void) {
  struct sj_rank totals;
  memset(&totals, 0, sizeof totals);
  totals.run_delay = 1e-9 * (double)(run_delay() - delay_before);
  totals.peak_allocated = (double)sj_most_bytes();
  if (SJ_SIMULATED) {
    char name[MPI_MAX_PROCESSOR_NAME] = "";
    int length;
    PMPI_Get_processor_name(name, &length);
    snprintf(totals.host, sizeof totals.host, "%.*s", (int)sizeof totals.host - 1, name);
    return totals;
  }
  gethostname(totals.host, sizeof totals.host - 1);
  read_field("/proc/self/status", "Cpus_allowed_list:", totals.cpus, sizeof totals.cpus);
  /* getrusage would also report the launcher's peak, which survives exec. */
  totals.peak_memory = read_bytes("/proc/self/status", "VmHWM:");
  if (sj_is_emulated()) {
    double given_back = totals.peak_memory - read_bytes("/proc/self/status", "VmRSS:");
    totals.emulation_memory = read_bytes("/proc/self/smaps_rollup", "Pss:") + read_bytes("/proc/self/status", "VmPTE:") + given_back;
    totals.peak_memory -= read_bytes("/proc/self/status", "RssShmem:"); /* other ranks' messages */
  }
  return totals;
}

void sj_write_command(FILE *file) {
  FILE *command = fopen("/proc/self/cmdline", "r");
  char *word = NULL;
  size_t capacity = 0;
  /* SimGrid's process is: its own name, the program, its options, the platform, "--", the program's arguments. */
  enum { OPTIONS, PLATFORM_SEEN, ARGUMENTS } stage = SJ_SIMULATED ? OPTIONS : ARGUMENTS;
  for (int read = 0, count = 0; command && getdelim(&word, &capacity, '\0', command) > 0; read++) {
    if (stage == PLATFORM_SEEN) {
      stage = ARGUMENTS;
      if (strcmp(word, "--") == 0) continue;
    } else if (stage == OPTIONS && read != 1) {
      if (read > 1 && word[0] != '-') stage = PLATFORM_SEEN;
      continue;
    }
    if (count++) fputc(',', file);
    sj_write_string(file, word);
  }
  free(word);
  if (command) fclose(command);
}

static int is_recorded(const char *name) {
  for (size_t i = 0; i < LENGTH(secret_words); i++)
    if (strcasestr(name, secret_words[i])) return 0;
  for (size_t i = 0; i < LENGTH(recorded_variables); i++) {
    size_t length = strlen(recorded_variables[i]);
    if (strncmp(name, recorded_variables[i], length) == 0 && (!name[length] || name[length - 1] == '_')) return 1;
  }
  return 0;
}

static void write_environment(FILE *file) {
  int count = 0;
  for (char **entry = environ; entry && *entry; entry++) {
    char name[128];
    size_t length = strcspn(*entry, "=");
    snprintf(name, sizeof name, "%.*s", (int)length, *entry);
    if (!(*entry)[length] || !is_recorded(name)) continue;
    if (count++) fputc(',', file);
    sj_write_string(file, name);
    fputc(':', file);
    sj_write_string(file, *entry + length + 1);
  }
}

const char *sj_batch_job(void) {
  const char *job = NULL;
  for (size_t i = 0; !job && i < LENGTH(job_variables); i++) job = getenv(job_variables[i]);
  return job ? job : "";
}

void sj_write_setup(FILE *file) {
  char library[MPI_MAX_LIBRARY_VERSION_STRING] = "", cpu[128];
  int length;
  PMPI_Get_library_version(library, &length);
  library[strcspn(library, "\n")] = '\0';
  read_field("/proc/cpuinfo", "model name", cpu, sizeof cpu);
  if (!cpu[0]) read_field("/proc/cpuinfo", "cpu\t", cpu, sizeof cpu);
  if (!cpu[0]) read_field("/proc/cpuinfo", "CPU part", cpu, sizeof cpu);
  fputs("{\"mpi_library\":", file);
  sj_write_string(file, library);
  fputs(",\"cpu\":", file);
  sj_write_string(file, cpu);
  fputs(",\"job\":", file);
  sj_write_string(file, sj_batch_job());
  fputs(",\"environment\":{", file);
  write_environment(file);
  fputs("}}", file);
}
