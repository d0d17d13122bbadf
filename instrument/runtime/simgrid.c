/* The trees that SimGrid is told to use give wrong results for some arguments. Such a call takes a slower way
 * that is right: its non-blocking form, which is a plain loop over ranks, or a reduction and a broadcast. */
#ifdef SCALEJUDGE_SIMGRID
#include "mpi_wrapping.h"

#include <dlfcn.h>
#include <string.h>

#define SIMGRIDS(name)                                \
  __extension__({                                     \
    static __typeof__(PMPI_##name) *next;             \
    next ? next : (next = dlsym(RTLD_NEXT, "MPI_" #name)); \
  })
#define EITHER(is_safe, blocking, immediate, ...)                                                        \
  MPI_Request request;                                                                                   \
  if (is_safe) return SIMGRIDS(blocking)(__VA_ARGS__);                                                   \
  int result = SIMGRIDS(immediate)(__VA_ARGS__, &request);                                               \
  return result == MPI_SUCCESS ? PMPI_Wait(&request, MPI_STATUS_IGNORE) : result

static int has_no_gaps(MPI_Datatype type) {
  MPI_Aint lower, extent;
  return type == MPI_DATATYPE_NULL || (PMPI_Type_get_extent(type, &lower, &extent), extent == sj_payload(1, type));
}

static int is_commutative(MPI_Op op) {
  int commutes = 1;
  if (op != MPI_OP_NULL) PMPI_Op_commutative(op, &commutes);
  return commutes;
}

#define PARTS const void *out, int count, MPI_Datatype type, void *in, int each, MPI_Datatype each_type

static int gather_safely(PARTS, int root, MPI_Comm comm) {
  EITHER(root == 0, Gather, Igather, out, count, type, in, each, each_type, root, comm);
}

static int scatter_safely(PARTS, int root, MPI_Comm comm) {
  EITHER(root == 0, Scatter, Iscatter, out, count, type, in, each, each_type, root, comm);
}

static int allgather_safely(PARTS, MPI_Comm comm) {
  EITHER(has_no_gaps(each_type), Allgather, Iallgather, out, count, type, in, each, each_type, comm);
}

static int allreduce_safely(const void *out, void *in, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  if (is_commutative(op)) return SIMGRIDS(Allreduce)(out, in, count, type, op, comm);
  int is_first = sj_is_root(0, comm);
  int result = SIMGRIDS(Reduce)(out == MPI_IN_PLACE && !is_first ? in : out, is_first ? in : NULL, count, type, op, 0, comm);
  return result == MPI_SUCCESS ? SIMGRIDS(Bcast)(in, count, type, 0, comm) : result;
}

void *sj_safe_in_simgrid(const char *symbol) {
  return strcmp(symbol, "MPI_Gather") == 0      ? (void *)gather_safely
         : strcmp(symbol, "MPI_Scatter") == 0   ? (void *)scatter_safely
         : strcmp(symbol, "MPI_Allgather") == 0 ? (void *)allgather_safely
         : strcmp(symbol, "MPI_Allreduce") == 0 ? (void *)allreduce_safely
                                                : NULL;
}
#undef PARTS
#else
void *sj_safe_in_simgrid(const char *symbol) { return (void)symbol, (void *)0; }
#endif
