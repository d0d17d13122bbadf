/* The clock that times regions. */
#ifndef SCALEJUDGE_CLOCK_H
#define SCALEJUDGE_CLOCK_H

#include "tree.h"

double sj_seconds_per_tick(void);

/* SimGrid's clock can be read only between MPI_Init and MPI_Finalize. */
void sj_mpi_has_started(void);

/* Credits the calling thread's open regions, and its root, with their time so far. */
void sj_settle_open_visits(void);

/* Estimates the visits that have passed untimed since the last sample. */
void sj_settle_untimed_visits(struct sj_node *node);

#endif
