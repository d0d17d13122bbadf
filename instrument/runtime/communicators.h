/* What is known of each communicator. It is kept in an attribute, so it ends with the communicator. */
#ifndef SCALEJUDGE_COMMUNICATORS_H
#define SCALEJUDGE_COMMUNICATORS_H

#include "tree.h"

#include <mpi.h>

struct sj_communicator {
  uint32_t id;        /* the same on all its members; only while events are recorded */
  int rank, members;  /* of both groups, in an intercommunicator */
  int peers, is_made; /* `is_made` if it counts among the live ones */
  int is_on_a_host;   /* by how it was made, so that it stays small on any number of ranks */
  int world[];        /* each peer's rank in the world plus one, or 0 until that is needed */
};

/* Null if there is no memory for it. */
struct sj_communicator *sj_communicator(MPI_Comm comm);
/* Negative for a process outside the world. `comm` is not used once events are recorded. */
int sj_world_rank(struct sj_communicator *known, MPI_Comm comm, int peer);
/* The members of a window, which synchronise as those of a communicator do. */
struct sj_communicator sj_window(MPI_Win win);

SCALEJUDGE_API void scalejudge_made_communicator(MPI_Comm comm, MPI_Comm parent, int splits_by_host);
/* Before MPI_Comm_idup, whose result may not be touched yet. It is counted through an attribute that it inherits. */
SCALEJUDGE_API void scalejudge_counts_copies(MPI_Comm parent);
SCALEJUDGE_API void scalejudge_count_windows(int change);

#endif
