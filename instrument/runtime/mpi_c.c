/* MPI's C interface, measured. */
#include "mpi_wrapping.h"

typedef const void *out_is, *compared_is;
typedef void *in_is;
typedef const char *text_is;
typedef int count_is, in_count_is, each_is, peer_is, source_is, tag_is, in_tag_is, mode_is, key_is;
typedef int *flag_is, *indices_is;
typedef const int *counts_is, *offsets_is, *out_counts_is, *out_offsets_is;
typedef MPI_Aint address_is;
typedef const MPI_Aint *addresses_is, *out_addresses_is;
typedef MPI_Offset position_is;
typedef MPI_Datatype type_is, in_type_is, each_type_is;
typedef const MPI_Datatype *types_is, *out_types_is;
typedef MPI_Comm comm_is, other_comm_is, *new_comm_is;
typedef MPI_Win win_is, *new_win_is;
typedef MPI_File file_is, *new_file_is;
typedef MPI_Op op_is;
typedef MPI_Info info_is;
typedef MPI_Group group_is;
typedef MPI_Message *message_is;
typedef MPI_Request *request_is;
typedef MPI_Status *status_is;
typedef MPI_Count part_count_is;
typedef int parts_is, *argc_is;
typedef char ***argv_is;

#define PARAMETER(name) name##_is name
#define INT(name) name
#define INTS(name) name
#define TYPE(name) name
#define TYPES(name, index) name[index]
#define COMM(name) name
#define REQUEST(name, index) name[index]
#define NEW_COMM(name) *name
#define OP(name) name
#define WINDOW_OF(name) name
#define STATUS(name, index) &name[index]
#define IS_IGNORED(name) (name == MPI_STATUS_IGNORE)
#define FIRST_INDEX 0
#define RECEIVED sj_received(status)

/* SimGrid's PMPI names skip the error handler, so it needs the next definition too. */
#ifdef SCALEJUDGE_AHEAD
#define NEXT(name)                                     \
  extern __typeof__(wrapped_##name) __real_MPI_##name; \
  __typeof__(wrapped_##name) *next = __real_MPI_##name
#else
#define NEXT(name)                                 \
  static __typeof__(wrapped_##name) *_Atomic next; \
  if (!next) next = sj_next_definition("MPI_" #name, PMPI_##name)
#endif

/* Open MPI 5 has these, though it says that it is MPI 3. */
#if !defined SCALEJUDGE_MPI_3 && (MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5)
#define SINCE_MPI_4(...) __VA_ARGS__
#else
#define SINCE_MPI_4(...)
#endif

/* Under a name of its own in C, since libraries differ over which arguments are const. */
#define DEFINE(name, ...)                                                \
  WRAPPER int wrapped_##name(__VA_ARGS__) __asm__(SYMBOL("MPI_" #name)); \
  int wrapped_##name(__VA_ARGS__)

#define WRAP WRAP_AS
#define WRAP_AS(name, kind, before, bytes, ...)                                 \
  DEFINE(name, MAP(PARAMETER, __VA_ARGS__)) {                                   \
    int result;                                                                 \
    before;                                                                     \
    NEXT(name);                                                                 \
    MEASURE(name, kind, result = next(__VA_ARGS__), result == MPI_SUCCESS, bytes) \
    return result;                                                              \
  }

#define CALL(name, bytes, ...) WRAP(name, SCALEJUDGE_MPI, , bytes, __VA_ARGS__)
#define CALL_WITH_TEXT(name, ...) CALL(name, 0, __VA_ARGS__)
#define RECEIVE(name, bytes, ...) \
  WRAP(name, SCALEJUDGE_MPI, MPI_Status own; if (IS_IGNORED(status)) status = &own, bytes, __VA_ARGS__)

#include "mpi_calls.h"

WRAP(Init, SCALEJUDGE_STARTUP, , 0, argc, argv)
WRAP(Init_thread, SCALEJUDGE_STARTUP, , 0, argc, argv, mode, flag)

DEFINE(Request_free, MPI_Request *request) {
  NEXT(Request_free);
  int result;
  FREE_REQUEST(*request, result = next(request));
  return result;
}

DEFINE(Finalize, void) {
  NEXT(Finalize);
  scalejudge_finalize();
  return next();
}

#if !defined SCALEJUDGE_MPI_3 && MPI_VERSION >= 4
#define count_is MPI_Count
#define in_count_is MPI_Count
#define each_is MPI_Count
#define counts_is const MPI_Count *
#define out_counts_is const MPI_Count *
#define offsets_is const MPI_Aint *
#define out_offsets_is const MPI_Aint *
#undef WRAP
#define WRAP(name, ...) WRAP_AS(name##_c, __VA_ARGS__)
#undef LIMITED
#define LIMITED(peak, value) (void)0
#include "mpi_transfers.h"
#endif
