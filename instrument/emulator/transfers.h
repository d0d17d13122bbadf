/* The calls that take a count. MPI 4 has each a second time, for large counts, so transfers.c includes this twice. */

#define OUT (const void *, out), (count_t, out_count), (MPI_Datatype, out_type)
#define IN (void *, in), (count_t, in_count), (MPI_Datatype, in_type)
#define SENT BUFFER(out, out_count, out_type)
#define RECEIVED BUFFER(in, in_count, in_type)
#define TO (int, destination), (int, out_tag)
#define FROM (int, source), (int, in_tag)

#define SEND(blocking, immediate, persistent, mode)                                                        \
  CALL(NAMED(blocking), OUT, TO, COMM) {                                                                   \
    return issue_message(sending(own, SENT, destination, out_tag, mode), BLOCKING, NULL, MPI_STATUS_IGNORE); \
  }                                                                                                        \
  CALL(NAMED(immediate), OUT, TO, COMM, REQUEST) {                                                         \
    return issue_message(sending(own, SENT, destination, out_tag, mode), IMMEDIATE, request, NULL);        \
  }                                                                                                        \
  CALL(NAMED(persistent), OUT, TO, COMM, REQUEST) {                                                        \
    return issue_message(sending(own, SENT, destination, out_tag, mode), PERSISTENT, request, NULL);       \
  }
SEND(Send, Isend, Send_init, STANDARD)
SEND(Ssend, Issend, Ssend_init, SYNCHRONOUS)
SEND(Bsend, Ibsend, Bsend_init, BUFFERED)
SEND(Rsend, Irsend, Rsend_init, STANDARD)

#define RECEIVE receiving(own, RECEIVED, source, in_tag)
#define SWAP(data, request, status) issue_swap(RECEIVE, sending(own, data, destination, out_tag, STANDARD), request, status)
CALL(NAMED(Recv), IN, FROM, COMM, STATUS) { return issue_message(RECEIVE, BLOCKING, NULL, status); }
CALL(NAMED(Irecv), IN, FROM, COMM, REQUEST) { return issue_message(RECEIVE, IMMEDIATE, request, NULL); }
CALL(NAMED(Recv_init), IN, FROM, COMM, REQUEST) { return issue_message(RECEIVE, PERSISTENT, request, NULL); }
CALL(NAMED(Sendrecv), OUT, TO, IN, FROM, COMM, STATUS) { return SWAP(SENT, NULL, status); }
CALL(NAMED(Sendrecv_replace), IN, TO, FROM, COMM, STATUS) { return SWAP(RECEIVED, NULL, status); }
SINCE_MPI_4(CALL(NAMED(Isendrecv), OUT, TO, IN, FROM, COMM, REQUEST) { return SWAP(SENT, request, NULL); })
SINCE_MPI_4(CALL(NAMED(Isendrecv_replace), IN, TO, FROM, COMM, REQUEST) { return SWAP(RECEIVED, request, NULL); })

#define ON_MESSAGE(name, ...) DEFINE(name, MAP(DECLARED, __VA_ARGS__))
ON_MESSAGE(NAMED(Mrecv), IN, (MPI_Message *, message), STATUS) {
  ENTER(Mrecv);
  return issue_matched(message, RECEIVED, NULL, status);
}

ON_MESSAGE(NAMED(Imrecv), IN, (MPI_Message *, message), REQUEST) {
  ENTER(Imrecv);
  return issue_matched(message, RECEIVED, request, NULL);
}

#define COLLECTIVE(blocking, immediate, plan, ...)                                                                  \
  CALL(NAMED(blocking), __VA_ARGS__, COMM) { return issue_plan(own, plan, #blocking, BLOCKING, NULL); }             \
  CALL(NAMED(immediate), __VA_ARGS__, COMM, REQUEST) { return issue_plan(own, plan, #blocking, IMMEDIATE, request); } \
  SINCE_MPI_4(CALL(NAMED(blocking##_init), __VA_ARGS__, COMM, INFO, REQUEST) {                                      \
    return issue_plan(own, plan, #blocking, PERSISTENT, request);                                                   \
  })

/* For the buffer `out` or `in`: its parameters, and its layout. The parts are equal, vary (V), or have types too (W). */
#define V(kind, name) (kind *, name), (const count_t *, name##_counts), (const offset_t *, name##_offsets), (MPI_Datatype, name##_type)
#define W(kind, name, offset) (kind *, name), (const count_t *, name##_counts), (const offset *, name##_offsets), (const MPI_Datatype *, name##_types)
#define EQUAL(name) ((struct layout){.address = (void *)name, .parts = PEERS, .count = name##_count, .type = name##_type})
#define LISTED(name, ...)                                                                               \
  ((struct layout){.address = (void *)name, .parts = PEERS, .counts = name##_counts, .offsets = name##_offsets, \
                   .count_width = sizeof *name##_counts, .offset_width = sizeof *name##_offsets, __VA_ARGS__})
#define VARYING(name) LISTED(name, .type = name##_type)
#define TYPED(name) LISTED(name, .types = name##_types)
#define PEERS peers_of(own)->size
#define ROOT (int, root)
#define REDUCED (const void *, out), IN, (MPI_Op, op)

COLLECTIVE(Bcast, Ibcast, plan_bcast(own, RECEIVED, root), IN, ROOT)
COLLECTIVE(Gather, Igather, plan_gather(own, SENT, EQUAL(in), root), OUT, IN, ROOT)
COLLECTIVE(Gatherv, Igatherv, plan_gather(own, SENT, VARYING(in), root), OUT, V(void, in), ROOT)
COLLECTIVE(Scatter, Iscatter, plan_scatter(own, EQUAL(out), RECEIVED, root), OUT, IN, ROOT)
COLLECTIVE(Scatterv, Iscatterv, plan_scatter(own, VARYING(out), RECEIVED, root), V(const void, out), IN, ROOT)
COLLECTIVE(Allgather, Iallgather, plan_allgather(own, SENT, EQUAL(in)), OUT, IN)
COLLECTIVE(Allgatherv, Iallgatherv, plan_allgather(own, SENT, VARYING(in)), OUT, V(void, in))
COLLECTIVE(Alltoall, Ialltoall, plan_alltoall(EQUAL(out), EQUAL(in)), OUT, IN)
COLLECTIVE(Alltoallv, Ialltoallv, plan_alltoall(VARYING(out), VARYING(in)), V(const void, out), V(void, in))
COLLECTIVE(Alltoallw, Ialltoallw, plan_alltoall(TYPED(out), TYPED(in)), W(const void, out, offset_t), W(void, in, offset_t))
COLLECTIVE(Reduce, Ireduce, plan_reduce(own, out, RECEIVED, op, root), REDUCED, ROOT)
COLLECTIVE(Allreduce, Iallreduce, plan_allreduce(out, RECEIVED, op), REDUCED)
COLLECTIVE(Scan, Iscan, plan_scan(out, RECEIVED, op, own->rank), REDUCED)
COLLECTIVE(Exscan, Iexscan, plan_scan(out, RECEIVED, op, own->rank - 1), REDUCED)
COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, plan_reduce_scatter(own, out, EQUAL(in), op), REDUCED)
COLLECTIVE(Reduce_scatter, Ireduce_scatter,
           plan_reduce_scatter(own, out, ((struct layout){.address = in, .type = type, .counts = counts, .count_width = sizeof *counts}), op),
           (const void *, out), (void *, in), (const count_t *, counts), (MPI_Datatype, type), (MPI_Op, op))

#define EXCHANGE(blocking, immediate, given, taken, ...)                                                               \
  CALL(NAMED(blocking), __VA_ARGS__, COMM) { return issue_exchange(own, given, taken, BLOCKING, NULL); }               \
  CALL(NAMED(immediate), __VA_ARGS__, COMM, REQUEST) { return issue_exchange(own, given, taken, IMMEDIATE, request); } \
  SINCE_MPI_4(CALL(NAMED(blocking##_init), __VA_ARGS__, COMM, INFO, REQUEST) {                                         \
    return issue_exchange(own, given, taken, PERSISTENT, request);                                                     \
  })
EXCHANGE(Neighbor_allgather, Ineighbor_allgather, repeated(SENT), EQUAL(in), OUT, IN)
EXCHANGE(Neighbor_allgatherv, Ineighbor_allgatherv, repeated(SENT), VARYING(in), OUT, V(void, in))
EXCHANGE(Neighbor_alltoall, Ineighbor_alltoall, EQUAL(out), EQUAL(in), OUT, IN)
EXCHANGE(Neighbor_alltoallv, Ineighbor_alltoallv, VARYING(out), VARYING(in), V(const void, out), V(void, in))
EXCHANGE(Neighbor_alltoallw, Ineighbor_alltoallw, TYPED(out), TYPED(in), W(const void, out, MPI_Aint), W(void, in, MPI_Aint))

#define ON_WINDOW(...) ON_HANDLE(window, win, ENTER, __VA_ARGS__)
#define TARGET (int, rank), (MPI_Aint, displacement), (count_t, count), (MPI_Datatype, type)
#define ONE_SIDED(plain, with_request, origin, result, op, ...)                                         \
  ON_WINDOW(NAMED(plain), __VA_ARGS__, (MPI_Win, win)) {                                                \
    return access_window(own, origin, result, rank, displacement, BUFFER(NULL, count, type), op);       \
  }                                                                                                     \
  ON_WINDOW(NAMED(with_request), __VA_ARGS__, (MPI_Win, win), REQUEST) {                                \
    TRY(access_window(own, origin, result, rank, displacement, BUFFER(NULL, count, type), op));         \
    return completed_request(request);                                                                  \
  }
ONE_SIDED(Put, Rput, SENT, NO_DATA, MPI_REPLACE, OUT, TARGET)
ONE_SIDED(Get, Rget, NO_DATA, RECEIVED, MPI_NO_OP, IN, TARGET)
ONE_SIDED(Accumulate, Raccumulate, SENT, NO_DATA, op, OUT, TARGET, (MPI_Op, op))
ONE_SIDED(Get_accumulate, Rget_accumulate, SENT, RECEIVED, op, OUT, IN, TARGET, (MPI_Op, op))
