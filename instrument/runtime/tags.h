#ifndef SCALEJUDGE_TAGS_H
#define SCALEJUDGE_TAGS_H

#include <stdbool.h>

/* A library that asks for MPI_TAG_UB and counts down from it, as PETSc does, fits any MPI. */
static inline bool is_counted_down(int tag, int highest) { return tag <= highest && tag > highest - highest / 64; }

#endif
