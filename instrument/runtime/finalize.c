/* What happens inside MPI_Finalize: gather the facts of the run, reduce, and write one file. */
#include "clock.h"
#include "emulation.h"
#include "profile.h"
#include "scorep.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

enum { TURN_TAG = 10, RANK_TAG };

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
  double largest[] = {threads, sj_is_emulated() || (!SJ_SIMULATED && host_is_oversubscribed(world, threads)),
                      totals->compute_time + totals->mpi_time};
  PMPI_Allreduce(MPI_IN_PLACE, largest, 3, MPI_DOUBLE, MPI_MAX, world);
  PMPI_Comm_size(world, &ranks);
  return (struct sj_run){ranks, (int)largest[0], (int)largest[1], largest[2], {0}};
}

static struct sj_rank own_totals;
static struct sj_path *own_tree;

double sj_take_stock(void) {
  static int has_run;
  if (!has_run++ || SJ_SIMULATED) {
    int rank;
    sj_settle_open_visits();
    sj_scorep_finish();
    own_totals = sj_describe_rank();
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    own_tree = sj_spoiled() ? NULL : sj_merge_threads(rank, &own_totals);
  }
  return own_totals.compute_time + own_totals.mpi_time;
}

void sj_write_profile(void) {
  static int has_run;
  /* A Fortran MPI_Finalize may call the C one. Under SimGrid the flag may be shared, and none does. */
  if (has_run++ && !SJ_SIMULATED) return;
  struct sj_rank totals = own_totals;
  struct sj_path *tree = own_tree;
  int rank;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);

  /* Not a duplicate, which would run the program's attribute callbacks. */
  MPI_Comm world;
  MPI_Group everyone;
  PMPI_Comm_group(MPI_COMM_WORLD, &everyone);
  PMPI_Comm_create(MPI_COMM_WORLD, everyone, &world);
  PMPI_Group_free(&everyone);
  struct sj_run run = describe_run(world, &totals);
  run.replay = sj_gather_events(world);
  tree = sj_reduce_ranks(tree, world);
  sj_reduce_probes(world);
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
  free(run.replay.sites);
  PMPI_Comm_free(&world);
}
