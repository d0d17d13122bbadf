/* Tells a rank that waits in MPI_Finalize whether the others will come.
 *
 * A rank that is still at work looks the same as one that runs a program without counters. No message can ask,
 * since that other program might receive it. So each rank writes its time of start into one file as MPI starts. */
#include "profile.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* An entry that is older than this, in seconds, was left by an earlier job. */
enum { STARTS_TOGETHER = 60 };

static char *roll_path;
static int64_t own_start;

static uint32_t name_of_job(int ranks) {
  static const char *const variables[] = {"SCALEJUDGE_PARAMS", "SLURM_STEP_ID", "PMIX_NAMESPACE"};
  uint32_t hash = sj_site_below((uint32_t)ranks, sj_batch_job());
  for (size_t i = 0; i < sizeof variables / sizeof *variables; i++)
    hash = sj_site_below(hash, getenv(variables[i]) ? getenv(variables[i]) : "");
  return hash;
}

void sj_answer_roll_call(void) {
  int rank, ranks;
  char name[32];
  struct rlimit file_size;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
  /* A write past that limit would end the program. */
  int has_room = getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur >= (rlim_t)ranks * sizeof own_start;
  snprintf(name, sizeof name, ".ranks-%08x", name_of_job(ranks));
  if (ranks == 1 || !has_room || !(roll_path = sj_path_in_output(name))) return;
  sj_make_parents(roll_path);
  int file = open(roll_path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
  own_start = time(NULL);
  if (file < 0) return;
  if (pwrite(file, &own_start, sizeof own_start, (off_t)rank * (off_t)sizeof own_start) < 0) unlink(roll_path);
  close(file);
}

int sj_all_answered_roll_call(void) {
  FILE *file = roll_path ? fopen(roll_path, "re") : NULL;
  int ranks, present = 0;
  if (!file) return 0;
  PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int64_t start; fread(&start, sizeof start, 1, file) == 1;) present += start >= own_start - STARTS_TOGETHER;
  fclose(file);
  return present == ranks;
}

void sj_end_roll_call(void) {
  if (roll_path) unlink(roll_path);
}
