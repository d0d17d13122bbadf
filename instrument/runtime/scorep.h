/* What the Score-P back end adds to the built-in one. */
#ifndef SCALEJUDGE_SCOREP_H
#define SCALEJUDGE_SCOREP_H

#include "tree.h"

#ifdef SCALEJUDGE_SCOREP
enum { SJ_HEARS_EVERY_VISIT = 1 };

void sj_scorep_enter(struct sj_node *node);
void sj_scorep_leave(struct sj_node *node);

/* The thread goes on at another call path, which it did not reach by calls. */
void sj_scorep_move_to(struct sj_node *node);

/* Reports what is left and ends the open regions, so that both profiles stop at MPI_Finalize. */
void sj_scorep_finish(void);

/* Where profile.cubex will lie, or null. */
const char *sj_scorep_directory(void);
#else
enum { SJ_HEARS_EVERY_VISIT = 0 };

static inline void sj_scorep_enter(struct sj_node *node) { (void)node; }
static inline void sj_scorep_leave(struct sj_node *node) { (void)node; }
static inline void sj_scorep_move_to(struct sj_node *node) { (void)node; }
static inline void sj_scorep_finish(void) {}
static inline const char *sj_scorep_directory(void) { return NULL; }
#endif

#endif
