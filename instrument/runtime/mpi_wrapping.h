/* What the C and the Fortran wrappers share. */
#ifndef SCALEJUDGE_MPI_WRAPPING_H
#define SCALEJUDGE_MPI_WRAPPING_H

#include "attach.h"
#include "clock.h"
#include "map.h"
#include "operations.h"
#include "visits.h"

#include <stdlib.h>

/* Weak, so that a program's own PMPI wrappers still link. */
#define WRAPPER SCALEJUDGE_API __attribute__((weak))

/* The wrappers are compiled twice. With SCALEJUDGE_AHEAD, the linker's --wrap sends the program's own calls to
 * them, and they call whatever a plain build would: another PMPI tool, or an MPI that Python has loaded. Without
 * it they have MPI's names, which catches the calls of other shared libraries. */
#ifdef SCALEJUDGE_AHEAD
#define SYMBOL(name) "__wrap_" name
#else
#define SYMBOL(name) name
#endif

#define REGION(name, region_kind) \
  static struct scalejudge_region region = {.key = "MPI_" #name, .kind = region_kind, .slot = __COUNTER__ % SCALEJUDGE_SLOTS}

/* MPI's own calls of itself are not the program's: those of a Fortran layer, or of MPI-IO. */
static inline int sj_is_inside_mpi(void) {
  const struct scalejudge_region *region = scalejudge_current->region;
  return region && (region->kind == SCALEJUDGE_MPI || region->kind == SCALEJUDGE_STARTUP);
}

/* The next library that defines `symbol`, which may be another tool; or, in a static program, `fallback`. */
void *sj_next_definition(const char *symbol, void *fallback);
void *sj_safe_in_simgrid(const char *symbol);

#define LIMITED sj_raise

/* Its call passes through every wrapper on the way, and the first one counts it. */
#define FREE_REQUEST(handle, call)                          \
  int is_first = !scalejudge_frees_request++;               \
  if (is_first && request) scalejudge_forget_request(handle); \
  call;                                                     \
  scalejudge_frees_request--

/* `call` is a statement, and `succeeded` says afterwards whether its arguments were valid. */
#define MEASURE(name, region_kind, call, succeeded, byte_count) \
  REGION(name, region_kind);                                    \
  if (sj_is_inside_mpi() || (region_kind != SCALEJUDGE_STARTUP && !sj_has_world())) { \
    call;                                                       \
  } else {                                                      \
    struct scalejudge_node *caller;                             \
    struct sj_node *node = sj_enter(&region, &caller);          \
    call;                                                       \
    if (region_kind == SCALEJUDGE_STARTUP) scalejudge_attach(); \
    if (succeeded) node->bytes += (uint64_t)(byte_count);       \
    sj_leave(node, caller);                                     \
  }

#define SUM(index, length, term)                                            \
  __extension__({                                                           \
    int64_t sum = 0;                                                        \
    for (int64_t index = 0, end = (length); index < end; index++) sum += (int64_t)(term); \
    sum;                                                                    \
  })

int64_t sj_payload(int64_t count, MPI_Datatype type);
int64_t sj_received(MPI_Status *status);
int64_t sj_group_size(MPI_Comm comm);
int64_t sj_peers(MPI_Comm comm);
int64_t sj_neighbours(MPI_Comm comm);
int sj_is_root(int root, MPI_Comm comm);
int sj_is_intercommunicator(MPI_Comm comm);
void sj_note_sums(const void *sums, int64_t count, MPI_Datatype type, MPI_Op op);

/* While events are recorded, a wait needs its requests' handles from before the call, and their statuses. */
static inline void sj_free_handles(MPI_Request **handles) {
  if (*handles) free(*handles);
}

#define HANDLES_BEFORE(length)                                                                                      \
  __attribute__((cleanup(sj_free_handles))) MPI_Request *handles =                                                  \
      scalejudge_records_events && request && (length) > 0 && !sj_is_inside_mpi()                                   \
          ? calloc((size_t)(length), sizeof(MPI_Status) + 2 * sizeof(uint64_t))                                     \
          : NULL;                                                                                                   \
  for (int i = 0; handles && i < (length); i++) handles[i] = REQUEST(request, i);                                   \
  if (handles && IS_IGNORED(status)) status = (void *)((uint64_t *)handles + (length))

#define COMPLETED(is_poll, number, position)                                                             \
  __extension__({                                                                                        \
    int given = (number), completed = given == MPI_UNDEFINED ? 0 : given;                                \
    scalejudge_awaited(completed, is_poll);                                                              \
    for (int i = 0; handles && i < completed; i++) scalejudge_complete(handles[position], STATUS(status, i)); \
    0;                                                                                                   \
  })

#endif
