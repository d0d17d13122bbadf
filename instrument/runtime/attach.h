/* When measuring MPI begins, and what makes every rank write the profile at the end. */
#ifndef SCALEJUDGE_ATTACH_H
#define SCALEJUDGE_ATTACH_H

#include "scalejudge.h"

extern SCALEJUDGE_API _Atomic int scalejudge_has_world;

/* After MPI_Init, and before MPI_Finalize. Either may be called more than once, by wrappers that are nested. */
SCALEJUDGE_API void scalejudge_attach(void);
SCALEJUDGE_API void scalejudge_finalize(void);

/* For a host such as Python, whose MPI_Init passes no wrapper. It does nothing until MPI has started. */
SCALEJUDGE_API void scalejudge_attach_late(void);
SCALEJUDGE_API void scalejudge_note_call_without_world(void);

/* Whether MPI_COMM_WORLD exists. With MPI Sessions alone it does not, and calls pass unmeasured. */
static inline int sj_has_world(void) {
  if (!scalejudge_has_world) scalejudge_attach_late();
  if (!scalejudge_has_world) scalejudge_note_call_without_world();
  return scalejudge_has_world;
}

#endif
