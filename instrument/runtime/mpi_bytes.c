/* Works out how much an MPI call moved. */
#include "mpi_wrapping.h"

#include <stdlib.h>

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

static int is_intercommunicator(MPI_Comm comm) {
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
  if (!is_intercommunicator(comm)) return sj_group_size(comm);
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
  return root == (is_intercommunicator(comm) ? MPI_ROOT : rank);
}

enum { BUCKET_BITS = 10 };

static struct persistent {
  MPI_Request request;
  int64_t bytes;
  struct persistent *next;
} *buckets[1 << BUCKET_BITS];
static atomic_flag buckets_lock = ATOMIC_FLAG_INIT;

/* Takes the lock, and leaves it to the caller to release. */
static struct persistent **link_to(MPI_Request request) {
  struct persistent **link = &buckets[(uint64_t)(uintptr_t)request * 0x9E3779B97F4A7C15u >> (64 - BUCKET_BITS)];
  sj_lock(&buckets_lock);
  while (*link && (*link)->request != request) link = &(*link)->next;
  return link;
}

int64_t scalejudge_remember_request(MPI_Request request, int64_t bytes) {
  struct persistent **link = link_to(request);
  if (*link || (*link = calloc(1, sizeof **link))) {
    (*link)->request = request;
    (*link)->bytes = bytes;
  } else {
    sj_spoil("there was no memory for a persistent request");
  }
  atomic_flag_clear(&buckets_lock);
  return 0;
}

int64_t scalejudge_request_bytes(MPI_Request request) {
  struct persistent *found = *link_to(request);
  int64_t bytes = found ? found->bytes : 0;
  atomic_flag_clear(&buckets_lock);
  return bytes;
}

void scalejudge_forget_request(MPI_Request request) {
  struct persistent **link = link_to(request), *found = *link;
  if (found) *link = found->next;
  atomic_flag_clear(&buckets_lock);
  free(found);
}
