/* What happens inside MPI_Finalize: gather the facts of the run, reduce, and write one file. */
#include "profile.h"

#include <sched.h>
#include <unistd.h>

enum { TURN_TAG = 10, RANK_TAG };

/* getrusage would also report the launcher's peak, which survives exec. */
static double peak_memory(void) {
  FILE *status = fopen("/proc/self/status", "r");
  char line[256];
  unsigned long kibibytes = 0;
  while (status && fgets(line, sizeof line, status) && sscanf(line, "VmHWM: %lu", &kibibytes) != 1) {}
  if (status) fclose(status);
  return 1024.0 * (double)kibibytes;
}

static int thread_count(void) {
  int count = 0;
  for (struct sj_thread *thread = sj_threads(); thread; thread = thread->next) count++;
  return count;
}

/* Whether this host ran more threads than there are processors that they may use. */
static int host_is_oversubscribed(MPI_Comm world, int threads) {
  cpu_set_t allowed;
  int known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  if (!known) CPU_ZERO(&allowed);
  MPI_Comm host;
  PMPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  PMPI_Allreduce(MPI_IN_PLACE, &allowed, (int)sizeof allowed, MPI_BYTE, MPI_BOR, host);
  PMPI_Allreduce(MPI_IN_PLACE, &threads, 1, MPI_INT, MPI_SUM, host);
  PMPI_Comm_free(&host);
  return threads > (known ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN));
}

static struct sj_run describe_run(MPI_Comm world, const struct sj_rank *totals) {
  int threads = thread_count(), ranks;
  double largest[] = {threads, host_is_oversubscribed(world, threads), totals->compute_time + totals->mpi_time};
  PMPI_Allreduce(MPI_IN_PLACE, largest, 3, MPI_DOUBLE, MPI_MAX, world);
  PMPI_Comm_size(world, &ranks);
  return (struct sj_run){ranks, (int)largest[0], (int)largest[1], largest[2]};
}

void sj_write_profile(void) {
  sj_settle();
  struct sj_rank totals = {.peak_memory = peak_memory()};
  gethostname(totals.host, sizeof totals.host - 1);
  int rank;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  struct sj_path *tree = sj_merge_threads(rank, &totals);

  MPI_Comm world;
  PMPI_Comm_dup(MPI_COMM_WORLD, &world);
  struct sj_run run = describe_run(world, &totals);
  tree = sj_reduce_ranks(tree, world);
  if (rank == 0) {
    struct sj_output output;
    sj_open_output(&output, &run, tree);
    sj_write_rank(&output, 0, &totals);
    /* Each rank waits for its turn, so that rank 0 never holds them all. */
    for (int other = 1; other < run.ranks; other++) {
      PMPI_Send(NULL, 0, MPI_BYTE, other, TURN_TAG, world);
      PMPI_Recv(&totals, (int)sizeof totals, MPI_BYTE, other, RANK_TAG, world, MPI_STATUS_IGNORE);
      sj_write_rank(&output, other, &totals);
    }
    sj_close_output(&output);
  } else {
    PMPI_Recv(NULL, 0, MPI_BYTE, 0, TURN_TAG, world, MPI_STATUS_IGNORE);
    PMPI_Send(&totals, (int)sizeof totals, MPI_BYTE, 0, RANK_TAG, world);
  }
  sj_free_paths(tree);
  PMPI_Comm_free(&world);
}
