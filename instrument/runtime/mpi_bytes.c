/* Works out how much an MPI call moved.
 *
 * A derived type counts its data, not its gaps, and `MPI_IN_PLACE` changes nothing.
 *
 * - sends, `MPI_Sendrecv`, broadcasts, reductions: count times the size of the datatype; none for
 *   `MPI_PROC_NULL`.
 * - `MPI_Recv`; `MPI_Irecv`: what arrived; what was posted.
 * - gathers and scatters: everyone's part at the root, and its own elsewhere.
 * - `MPI_Allgather`, `MPI_Alltoall`, and their `v`, `w` and neighbour forms: all that the rank receives.
 * - one-sided and file transfers: count times the size of the datatype at the origin.
 * - `MPI_Start`, `MPI_Startall`: those of the persistent requests.
 */
#include "mpi_wrapping.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

enum { SUMS_AT_ONCE = 1024 };

int64_t sj_payload(int64_t count, MPI_Datatype type) {
  MPI_Count size = 0;
  if (count > 0) PMPI_Type_size_x(type, &size);
  return count * size;
}

int64_t sj_received(MPI_Status *status) {
  int bytes = 0;
  PMPI_Get_count(status, MPI_BYTE, &bytes);
  MPI_Count many = bytes;
#ifndef SCALEJUDGE_SIMGRID
  if (bytes == MPI_UNDEFINED) PMPI_Get_elements_x(status, MPI_BYTE, &many);
#endif
  return many > 0 ? many : 0;
}

int sj_is_intercommunicator(MPI_Comm comm) {
  int flag = 0;
  PMPI_Comm_test_inter(comm, &flag);
  return flag;
}

int64_t sj_group_size(MPI_Comm comm) {
  int size;
  PMPI_Comm_size(comm, &size);
  return size;
}

int64_t sj_peers(MPI_Comm comm) {
  int size;
  if (!sj_is_intercommunicator(comm)) return sj_group_size(comm);
  PMPI_Comm_remote_size(comm, &size);
  return size;
}

/* Those that it receives from. */
int64_t sj_neighbours(MPI_Comm comm) {
  int topology, rank, sources = 0, destinations, is_weighted;
  PMPI_Topo_test(comm, &topology);
  PMPI_Comm_rank(comm, &rank);
  if (topology == MPI_CART) {
    PMPI_Cartdim_get(comm, &sources);
    return 2 * sources;
  }
  if (topology == MPI_GRAPH)
    PMPI_Graph_neighbors_count(comm, rank, &sources);
  else
    PMPI_Dist_graph_neighbors_count(comm, &sources, &destinations, &is_weighted);
  return sources;
}

int sj_is_root(int root, MPI_Comm comm) {
  int rank;
  PMPI_Comm_rank(comm, &rank);
  return root == (sj_is_intercommunicator(comm) ? MPI_ROOT : rank);
}

/* The largest of the sums that a reduction gave, if they are signed and have 32 bits.
 * A GPU-aware MPI takes memory that the host cannot read. So the kernel reads it, which fails with no signal. */
void sj_note_sums(const void *sums, int64_t count, MPI_Datatype type, MPI_Op op) {
  int is_narrow = type == MPI_INT || type == MPI_INT32_T || type == MPI_INTEGER || type == MPI_INTEGER4;
  if (op != MPI_SUM || !is_narrow || !sums || sj_payload(1, type) != sizeof(int32_t)) return;
  int program_errno = errno;
  int32_t copy[SUMS_AT_ONCE];
  for (int64_t first = 0; first < count; first += SUMS_AT_ONCE) {
    size_t length = (size_t)(count - first < SUMS_AT_ONCE ? count - first : SUMS_AT_ONCE);
    struct iovec to = {copy, length * sizeof *copy}, from = {(int32_t *)sums + first, to.iov_len};
    if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) != (ssize_t)to.iov_len) break;
    for (size_t i = 0; i < length; i++) sj_raise(SJ_SUM, llabs(copy[i]));
  }
  errno = program_errno;
}
