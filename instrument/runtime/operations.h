/* What the MPI wrappers tell of a successful call. A call first names the operations that it starts, and then
 * finishes them, defers them to a request, or keeps them in a persistent one. */
#ifndef SCALEJUDGE_OPERATIONS_H
#define SCALEJUDGE_OPERATIONS_H

#include "communicators.h"
#include "events.h"

enum sj_send_mode { SJ_BUFFERED, SJ_STANDARD, SJ_SYNCHRONOUS };

/* This gives `bytes` back. */
SCALEJUDGE_API int64_t scalejudge_send(MPI_Comm comm, int peer, int tag, int64_t bytes, enum sj_send_mode mode);
SCALEJUDGE_API void scalejudge_receive(MPI_Comm comm, int peer, int tag);
SCALEJUDGE_API void scalejudge_collective(MPI_Comm comm, enum sj_event_kind kind, int root);
SCALEJUDGE_API void scalejudge_exchange_with_neighbours(MPI_Comm comm);
SCALEJUDGE_API void scalejudge_fence(MPI_Win win);

/* `status` is that of the call's receive, if it has one. */
SCALEJUDGE_API void scalejudge_finish(const MPI_Status *status);
SCALEJUDGE_API void scalejudge_defer(MPI_Request request);
SCALEJUDGE_API void scalejudge_keep(MPI_Request request, int64_t bytes);
/* Starts a persistent request, and gives its bytes. */
SCALEJUDGE_API int64_t scalejudge_restart(MPI_Request request);
SCALEJUDGE_API void scalejudge_forget_request(MPI_Request request);
extern SCALEJUDGE_API SCALEJUDGE_PER_THREAD int scalejudge_frees_request;

/* Once for each call that waits or polls, and then once for each request that it completed. */
SCALEJUDGE_API void scalejudge_awaited(int completed, int is_poll);
SCALEJUDGE_API void scalejudge_complete(MPI_Request request, const MPI_Status *status);
SCALEJUDGE_API void scalejudge_probed(int source, int has_found, int is_poll);

#endif
