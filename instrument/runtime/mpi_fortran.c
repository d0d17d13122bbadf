/* MPI's Fortran interface (mpif.h and `use mpi`), measured. Open MPI's goes straight to PMPI, and MPICH's
 * to the C wrappers, which then see that they are inside MPI. Only programs that need it link this file. */
#include "mpi_wrapping.h"

#include "mpi_fortran_names.h"

#define PARAMETER(name) void *name
#define INTS(name) ((MPI_Fint *)name)
#define INT(name) INTS(name)[0]
#define TYPES(name, index) MPI_Type_f2c(INTS(name)[index])
#define TYPE(name) TYPES(name, 0)
#define COMM(name) MPI_Comm_f2c(INT(name))
#define REQUEST(name, index) MPI_Request_f2c(INTS(name)[index])
#define NEW_COMM(name) COMM(name)
#define OP(name) MPI_Op_f2c(INT(name))
#define WINDOW_OF(name) MPI_Win_f2c(INT(name))
#define STATUS(name, index) in_c(INTS(name), index, &(MPI_Status){0})
#define IS_IGNORED(name) (name == MPI_F_STATUS_IGNORE || name == MPI_F_STATUSES_IGNORE)
#define FIRST_INDEX 1
#define RECEIVED (IS_IGNORED(status) ? PAYLOAD : sj_received(STATUS(status, 0)))

#define TEXT_OF(name) #name "_"
#define SPELLED(name) TEXT_OF(name)
#define SINCE_MPI_4(...)

#ifdef SCALEJUDGE_AHEAD
#define LAST_SYMBOL(name) "__real_mpi_" SPELLED(LOWER_##name)
#define NEXT(name) last_##name
#else
#define LAST_SYMBOL(name) "pmpi_" SPELLED(LOWER_##name)
#define NEXT(name)                                                                 \
  __extension__({                                                                  \
    static __typeof__(last_##name) *_Atomic next;                                  \
    if (!next) next = sj_next_definition("mpi_" SPELLED(LOWER_##name), last_##name); \
    (__typeof__(last_##name) *)next;                                               \
  })
#endif

#define DEFINE(name, ...)                                                                 \
  void last_##name(__VA_ARGS__) __asm__(LAST_SYMBOL(name));                               \
  WRAPPER void fortran_##name(__VA_ARGS__) __asm__(SYMBOL("mpi_" SPELLED(LOWER_##name))); \
  void fortran_##name(__VA_ARGS__)

#define WRAP(name, kind, before, bytes, ...)                                            \
  DEFINE(name, MAP(PARAMETER, __VA_ARGS__), MPI_Fint *error) {                          \
    before;                                                                             \
    MEASURE(name, kind, NEXT(name)(__VA_ARGS__, error), *error == MPI_SUCCESS, bytes) \
  }

#define CALL(name, bytes, ...) WRAP(name, SCALEJUDGE_MPI, , bytes, __VA_ARGS__)

/* The length of a string follows all other arguments. */
#define CALL_WITH_TEXT(name, ...)                                                    \
  DEFINE(name, MAP(PARAMETER, __VA_ARGS__), MPI_Fint *error, size_t length) {        \
    MEASURE(name, SCALEJUDGE_MPI, NEXT(name)(__VA_ARGS__, error, length), 0, 0) \
  }

/* MPICH learns the address of MPI_STATUS_IGNORE in its first Fortran call, which may be this receive. */
static MPI_Status *in_c(MPI_Fint *statuses, int index, MPI_Status *converted) {
  if (IS_IGNORED(statuses)) return NULL;
  PMPI_Status_f2c(statuses + (size_t)index * (sizeof *converted / sizeof *statuses), converted);
  return converted;
}

#define RECEIVE(name, bytes, ...) \
  WRAP(name, SCALEJUDGE_MPI, MPI_Fint own[sizeof(MPI_Status)]; if (IS_IGNORED(status)) status = own, bytes, __VA_ARGS__)

#include "mpi_calls.h"

WRAP(Init_thread, SCALEJUDGE_STARTUP, , 0, mode, flag)

DEFINE(Init, MPI_Fint *error) { MEASURE(Init, SCALEJUDGE_STARTUP, NEXT(Init)(error), 0, 0) }

DEFINE(Request_free, MPI_Fint *request, MPI_Fint *error) {
  FREE_REQUEST(MPI_Request_f2c(*request), NEXT(Request_free)(request, error));
}

DEFINE(Finalize, MPI_Fint *error) {
  scalejudge_finalize();
  NEXT(Finalize)(error);
}
