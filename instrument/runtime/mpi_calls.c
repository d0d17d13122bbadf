/* MPI calls as leaf regions, through PMPI. passes/mpi.py states the same rules for their bytes.
 * The definitions are weak, so that a program's own PMPI wrappers still link. */
#include "profile.h"

#define WRAPPER SCALEJUDGE_API __attribute__((weak)) int

/* Bytes are worked out after a successful call, when its arguments are known to be valid. */
#define MEASURE_AS(kind, name, arguments, byte_count)                    \
  static const struct scalejudge_region region = {"MPI_" #name, 0, kind}; \
  struct scalejudge_node *caller = scalejudge_current;                   \
  scalejudge_enter(&region);                                             \
  struct scalejudge_node *node = scalejudge_current;                     \
  int result = PMPI_##name arguments;                                    \
  scalejudge_return_to(caller);                                          \
  if (result == MPI_SUCCESS) node->bytes += (byte_count);                \
  return result

#define MEASURE(name, arguments, byte_count) MEASURE_AS(SCALEJUDGE_MPI, name, arguments, byte_count)
#define LIST(...) __VA_ARGS__

#define CALL(name, parameters, arguments, byte_count) \
  WRAPPER MPI_##name parameters { MEASURE(name, arguments, byte_count); }

#define BOTH(blocking, immediate, parameters, arguments, byte_count) \
  CALL(blocking, parameters, arguments, byte_count)                  \
  CALL(immediate, (LIST parameters, MPI_Request * request), (LIST arguments, request), byte_count)

static uint64_t payload(int64_t count, MPI_Datatype type) {
  MPI_Count size = 0;
  if (count <= 0) return 0;
  PMPI_Type_size_x(type, &size);
  return (uint64_t)count * (uint64_t)size;
}

static uint64_t message(int count, MPI_Datatype type, int peer) {
  return peer == MPI_PROC_NULL ? 0 : payload(count, type);
}

static uint64_t received(const MPI_Status *status) {
  MPI_Count bytes = 0;
  PMPI_Get_elements_x(status, MPI_BYTE, &bytes);
  return bytes > 0 ? (uint64_t)bytes : 0;
}

static int is_intercommunicator(MPI_Comm comm) {
  int flag;
  PMPI_Comm_test_inter(comm, &flag);
  return flag;
}

static int64_t group_size(MPI_Comm comm) {
  int size;
  PMPI_Comm_size(comm, &size);
  return size;
}

static int64_t peers(MPI_Comm comm) {
  int size;
  if (!is_intercommunicator(comm)) return group_size(comm);
  PMPI_Comm_remote_size(comm, &size);
  return size;
}

static int is_root(int root, MPI_Comm comm) {
  int rank;
  PMPI_Comm_rank(comm, &rank);
  return root == MPI_ROOT || (root == rank && !is_intercommunicator(comm));
}

static int64_t total(const int counts[], int64_t length) {
  int64_t sum = 0;
  while (length--) sum += counts[length];
  return sum;
}

WRAPPER MPI_Init(int *argc, char ***argv) { MEASURE_AS(SCALEJUDGE_STARTUP, Init, (argc, argv), 0); }

WRAPPER MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
  MEASURE_AS(SCALEJUDGE_STARTUP, Init_thread, (argc, argv, required, provided), 0);
}

WRAPPER MPI_Finalize(void) {
  int started, ended;
  PMPI_Initialized(&started);
  PMPI_Finalized(&ended);
  if (started && !ended) sj_write_profile();
  return PMPI_Finalize();
}

#define SEND(blocking, immediate)                                                                        \
  BOTH(blocking, immediate, (const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm), \
       (buffer, count, type, to, tag, comm), message(count, type, to))

SEND(Send, Isend)
SEND(Ssend, Issend)
SEND(Bsend, Ibsend)
SEND(Rsend, Irsend)

WRAPPER MPI_Recv(void *buffer, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm, MPI_Status *status) {
  MPI_Status ignored;
  if (status == MPI_STATUS_IGNORE) status = &ignored;
  MEASURE(Recv, (buffer, count, type, from, tag, comm, status), received(status));
}

CALL(Irecv, (void *buffer, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm, MPI_Request *request),
     (buffer, count, type, from, tag, comm, request), message(count, type, from))
CALL(Sendrecv,
     (const void *out, int out_count, MPI_Datatype out_type, int to, int out_tag, void *in, int in_count,
      MPI_Datatype in_type, int from, int in_tag, MPI_Comm comm, MPI_Status *status),
     (out, out_count, out_type, to, out_tag, in, in_count, in_type, from, in_tag, comm, status),
     message(out_count, out_type, to))
CALL(Sendrecv_replace,
     (void *buffer, int count, MPI_Datatype type, int to, int out_tag, int from, int in_tag, MPI_Comm comm,
      MPI_Status *status),
     (buffer, count, type, to, out_tag, from, in_tag, comm, status), message(count, type, to))

CALL(Wait, (MPI_Request *request, MPI_Status *status), (request, status), 0)
CALL(Waitall, (int count, MPI_Request *requests, MPI_Status *statuses), (count, requests, statuses), 0)
CALL(Waitany, (int count, MPI_Request *requests, int *index, MPI_Status *status), (count, requests, index, status), 0)
CALL(Waitsome, (int count, MPI_Request *requests, int *done, int *indices, MPI_Status *statuses),
     (count, requests, done, indices, statuses), 0)
CALL(Test, (MPI_Request *request, int *flag, MPI_Status *status), (request, flag, status), 0)
CALL(Testall, (int count, MPI_Request *requests, int *flag, MPI_Status *statuses), (count, requests, flag, statuses), 0)
CALL(Testany, (int count, MPI_Request *requests, int *index, int *flag, MPI_Status *status),
     (count, requests, index, flag, status), 0)
CALL(Testsome, (int count, MPI_Request *requests, int *done, int *indices, MPI_Status *statuses),
     (count, requests, done, indices, statuses), 0)
CALL(Probe, (int from, int tag, MPI_Comm comm, MPI_Status *status), (from, tag, comm, status), 0)
CALL(Iprobe, (int from, int tag, MPI_Comm comm, int *flag, MPI_Status *status), (from, tag, comm, flag, status), 0)
CALL(Start, (MPI_Request *request), (request), 0)
CALL(Startall, (int count, MPI_Request *requests), (count, requests), 0)

BOTH(Barrier, Ibarrier, (MPI_Comm comm), (comm), 0)
BOTH(Bcast, Ibcast, (void *buffer, int count, MPI_Datatype type, int root, MPI_Comm comm),
     (buffer, count, type, root, comm), message(count, type, root))
BOTH(Reduce, Ireduce, (const void *out, void *in, int count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm),
     (out, in, count, type, op, root, comm), message(count, type, root))

#define REDUCTION(blocking, immediate, elements)                                                             \
  BOTH(blocking, immediate, (const void *out, void *in, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm), \
       (out, in, count, type, op, comm), payload(elements, type))

REDUCTION(Allreduce, Iallreduce, count)
REDUCTION(Scan, Iscan, count)
REDUCTION(Exscan, Iexscan, count)
REDUCTION(Reduce_scatter_block, Ireduce_scatter_block, group_size(comm) * count)
BOTH(Reduce_scatter, Ireduce_scatter,
     (const void *out, void *in, const int counts[], MPI_Datatype type, MPI_Op op, MPI_Comm comm),
     (out, in, counts, type, op, comm), payload(total(counts, group_size(comm)), type))

/* Each reads only the side that is valid on this rank, which also covers MPI_IN_PLACE. */
#define OUT const void *out, int out_count, MPI_Datatype out_type
#define IN void *in, int in_count, MPI_Datatype in_type
#define OUT_LIST const void *out, const int out_counts[], const int out_offsets[], MPI_Datatype out_type
#define IN_LIST void *in, const int in_counts[], const int in_offsets[], MPI_Datatype in_type

BOTH(Gather, Igather, (OUT, IN, int root, MPI_Comm comm), (out, out_count, out_type, in, in_count, in_type, root, comm),
     is_root(root, comm) ? payload(peers(comm) * in_count, in_type) : message(out_count, out_type, root))
BOTH(Scatter, Iscatter, (OUT, IN, int root, MPI_Comm comm),
     (out, out_count, out_type, in, in_count, in_type, root, comm),
     is_root(root, comm) ? payload(peers(comm) * out_count, out_type) : message(in_count, in_type, root))
BOTH(Allgather, Iallgather, (OUT, IN, MPI_Comm comm), (out, out_count, out_type, in, in_count, in_type, comm),
     payload(peers(comm) * in_count, in_type))
BOTH(Alltoall, Ialltoall, (OUT, IN, MPI_Comm comm), (out, out_count, out_type, in, in_count, in_type, comm),
     payload(peers(comm) * in_count, in_type))
BOTH(Gatherv, Igatherv, (OUT, IN_LIST, int root, MPI_Comm comm),
     (out, out_count, out_type, in, in_counts, in_offsets, in_type, root, comm),
     is_root(root, comm) ? payload(total(in_counts, peers(comm)), in_type) : message(out_count, out_type, root))
BOTH(Scatterv, Iscatterv, (OUT_LIST, IN, int root, MPI_Comm comm),
     (out, out_counts, out_offsets, out_type, in, in_count, in_type, root, comm),
     is_root(root, comm) ? payload(total(out_counts, peers(comm)), out_type) : message(in_count, in_type, root))
BOTH(Allgatherv, Iallgatherv, (OUT, IN_LIST, MPI_Comm comm),
     (out, out_count, out_type, in, in_counts, in_offsets, in_type, comm),
     payload(total(in_counts, peers(comm)), in_type))
BOTH(Alltoallv, Ialltoallv, (OUT_LIST, IN_LIST, MPI_Comm comm),
     (out, out_counts, out_offsets, out_type, in, in_counts, in_offsets, in_type, comm),
     payload(total(in_counts, peers(comm)), in_type))

CALL(Comm_dup, (MPI_Comm comm, MPI_Comm *copy), (comm, copy), 0)
CALL(Comm_split, (MPI_Comm comm, int color, int key, MPI_Comm *part), (comm, color, key, part), 0)
CALL(Comm_create, (MPI_Comm comm, MPI_Group group, MPI_Comm *part), (comm, group, part), 0)
CALL(Cart_create, (MPI_Comm comm, int count, const int dims[], const int periods[], int reorder, MPI_Comm *grid),
     (comm, count, dims, periods, reorder, grid), 0)
