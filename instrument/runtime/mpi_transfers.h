/* The calls of mpi_calls.h that take a count. MPI 4 has each a second time, for large counts, so mpi_c.c
 * includes this list twice. */

#define THEN(bytes, ...)       \
  __extension__({              \
    int64_t moved = (bytes);   \
    __VA_ARGS__;               \
    moved;                     \
  })
#define BLOCKING(name, bytes, ...) CALL(name, THEN(bytes, scalejudge_finish(NULL)), __VA_ARGS__)
#define IMMEDIATE(name, bytes, ...) CALL(name, THEN(bytes, scalejudge_defer(REQUEST(request, 0))), __VA_ARGS__, request)
#define PERSISTENT(name, bytes, ...) CALL(name, (scalejudge_keep(REQUEST(request, 0), bytes), 0), __VA_ARGS__, request)
#define BOTH(blocking, immediate, bytes, ...) \
  BLOCKING(blocking, bytes, __VA_ARGS__)      \
  IMMEDIATE(immediate, bytes, __VA_ARGS__)
#define COUNTED(number) (LIMITED(SJ_COUNT, number), (int64_t)(number))
#define PAYLOAD sj_payload(COUNTED(INT(count)), TYPE(type))
#define MESSAGE (INT(peer) == MPI_PROC_NULL ? 0 : PAYLOAD)

#define SENT(mode) scalejudge_send(COMM(comm), INT(peer), INT(tag), MESSAGE, mode)
#define SEND(blocking, immediate, mode)                                    \
  BOTH(blocking, immediate, SENT(mode), out, count, type, peer, tag, comm) \
  PERSISTENT(blocking##_init, SENT(mode), out, count, type, peer, tag, comm)
SEND(Send, Isend, SJ_STANDARD)
SEND(Ssend, Issend, SJ_SYNCHRONOUS)
SEND(Bsend, Ibsend, SJ_BUFFERED)
SEND(Rsend, Irsend, SJ_BUFFERED)
#define POSTED (scalejudge_receive(COMM(comm), INT(peer), INT(tag)), MESSAGE)
#define TAKEN(from, with_tag) (scalejudge_receive(COMM(comm), INT(from), INT(with_tag)), scalejudge_finish(STATUS(status, 0)))
RECEIVE(Recv, THEN(RECEIVED, LIMITED(SJ_COUNT, INT(count)), TAKEN(peer, tag)), in, count, type, peer, tag, comm, status)
RECEIVE(Mrecv, RECEIVED, in, count, type, message, status)
IMMEDIATE(Irecv, POSTED, in, count, type, peer, tag, comm)
IMMEDIATE(Imrecv, PAYLOAD, in, count, type, message)
PERSISTENT(Recv_init, POSTED, in, count, type, peer, tag, comm)
#define SWAPPED THEN(SENT(SJ_BUFFERED), TAKEN(source, in_tag))
RECEIVE(Sendrecv, SWAPPED, out, count, type, peer, tag, in, in_count, in_type, source, in_tag, comm, status)
RECEIVE(Sendrecv_replace, SWAPPED, in, count, type, peer, tag, source, in_tag, comm, status)
#define SWAPPING THEN(SENT(SJ_BUFFERED), scalejudge_receive(COMM(comm), INT(source), INT(in_tag)))
SINCE_MPI_4(IMMEDIATE(Isendrecv, SWAPPING, out, count, type, peer, tag, in, in_count, in_type, source, in_tag, comm))
SINCE_MPI_4(IMMEDIATE(Isendrecv_replace, SWAPPING, in, count, type, peer, tag, source, in_tag, comm))

#define AMONG(kind, bytes) (scalejudge_collective(COMM(comm), kind, 0), bytes)
#define WITH_ALL(bytes) AMONG(SJ_ALL_FOR_ALL, bytes)
#define WITH_NEIGHBOURS(bytes) (scalejudge_exchange_with_neighbours(COMM(comm)), bytes)
#define FROM_ROOT(bytes) (scalejudge_collective(COMM(comm), SJ_ALL_FOR_ROOT, INT(peer)), bytes)
#define TO_ROOT(bytes) (scalejudge_collective(COMM(comm), SJ_ROOT_FOR_ALL, INT(peer)), bytes)
#define IS_ROOT sj_is_root(INT(peer), COMM(comm))
#define COLLECTIVE(blocking, immediate, bytes, ...) \
  BOTH(blocking, immediate, bytes, __VA_ARGS__)     \
  SINCE_MPI_4(PERSISTENT(blocking##_init, bytes, __VA_ARGS__, info))
#define REDUCTION(blocking, immediate, has_sums, bytes, ...)                                                 \
  BLOCKING(blocking, THEN(bytes, if (has_sums) sj_note_sums(in, INT(count), TYPE(type), OP(op))), __VA_ARGS__) \
  IMMEDIATE(immediate, bytes, __VA_ARGS__) \
  SINCE_MPI_4(PERSISTENT(blocking##_init, bytes, __VA_ARGS__, info))
COLLECTIVE(Bcast, Ibcast, FROM_ROOT(MESSAGE), in, count, type, peer, comm)
REDUCTION(Reduce, Ireduce, IS_ROOT, TO_ROOT(MESSAGE), out, in, count, type, op, peer, comm)
REDUCTION(Allreduce, Iallreduce, 1, WITH_ALL(PAYLOAD), out, in, count, type, op, comm)
REDUCTION(Scan, Iscan, 1, AMONG(SJ_EACH_FOR_LOWER, PAYLOAD), out, in, count, type, op, comm)
REDUCTION(Exscan, Iexscan, !sj_is_root(0, COMM(comm)), AMONG(SJ_EACH_FOR_LOWER, PAYLOAD), out, in, count, type, op, comm)
COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, WITH_ALL(sj_group_size(COMM(comm)) * PAYLOAD), out, in, count, type, op, comm)

#define PEERS sj_peers(COMM(comm))
#define EACH(peers) sj_payload((peers) * COUNTED(INT(each)), TYPE(each_type))
#define LISTED(peers) sj_payload(SUM(i, peers, COUNTED(INTS(counts)[i])), TYPE(each_type))
#define PLACED(peers, places, lengths) SUM(i, peers, (LIMITED(SJ_DISPLACEMENT, INTS(lengths)[i] ? INTS(places)[i] : 0), 0))
#define LISTED_AT(peers) (PLACED(peers, offsets, counts) + LISTED(peers))
#define TYPED(peers) SUM(i, peers, sj_payload(COUNTED(INTS(counts)[i]), TYPES(types, i)))
#define ROOTED(everyones) (IS_ROOT ? (everyones) : MESSAGE)
COLLECTIVE(Reduce_scatter, Ireduce_scatter, WITH_ALL(LISTED(sj_group_size(COMM(comm)))), out, in, counts, each_type, op, comm)
COLLECTIVE(Gather, Igather, TO_ROOT(ROOTED(EACH(PEERS))), out, count, type, in, each, each_type, peer, comm)
COLLECTIVE(Scatter, Iscatter, FROM_ROOT(ROOTED(EACH(PEERS))), out, each, each_type, in, count, type, peer, comm)
COLLECTIVE(Gatherv, Igatherv, TO_ROOT(ROOTED(LISTED_AT(PEERS))), out, count, type, in, counts, offsets, each_type, peer, comm)
COLLECTIVE(Scatterv, Iscatterv, FROM_ROOT(ROOTED(LISTED_AT(PEERS))), out, counts, offsets, each_type, in, count, type, peer, comm)

#define EXCHANGES(gather, igather, all, iall, with, peers, out_places, in_places)                                         \
  COLLECTIVE(gather, igather, with(EACH(peers)), out, count, type, in, each, each_type, comm)                                   \
  COLLECTIVE(all, iall, with(EACH(peers)), out, count, type, in, each, each_type, comm)                                         \
  COLLECTIVE(gather##v, igather##v, with(LISTED_AT(peers)), out, count, type, in, counts, offsets, each_type, comm)             \
  COLLECTIVE(all##v, iall##v, with(LISTED_AT(peers)), out, out_counts, out_offsets, type, in, counts, offsets, each_type, comm) \
  COLLECTIVE(all##w, iall##w, with(TYPED(peers)), out, out_counts, out_places, out_types, in, counts, in_places, types, comm)
EXCHANGES(Allgather, Iallgather, Alltoall, Ialltoall, WITH_ALL, PEERS, out_offsets, offsets)
EXCHANGES(Neighbor_allgather, Ineighbor_allgather, Neighbor_alltoall, Ineighbor_alltoall, WITH_NEIGHBOURS,
          sj_neighbours(COMM(comm)), out_addresses, addresses)

BOTH(Put, Rput, MESSAGE, out, count, type, peer, address, each, each_type, win)
BOTH(Get, Rget, MESSAGE, in, count, type, peer, address, each, each_type, win)
BOTH(Accumulate, Raccumulate, MESSAGE, out, count, type, peer, address, each, each_type, op, win)
BOTH(Get_accumulate, Rget_accumulate, MESSAGE, out, in_count, in_type, in, count, type, peer, address, each, each_type,
     op, win)
#define WINDOW WITH_ALL((scalejudge_count_windows(1), 0))
BLOCKING(Win_create, WINDOW, in, address, count, info, comm, new_win)
BLOCKING(Win_allocate, WINDOW, address, count, info, comm, in, new_win)
BLOCKING(Win_allocate_shared, WINDOW, address, count, info, comm, in, new_win)

#define TRANSFER(blocking, immediate, ...)                    \
  CALL(blocking, PAYLOAD, file, __VA_ARGS__, count, type, status) \
  IMMEDIATE(immediate, PAYLOAD, file, __VA_ARGS__, count, type)
#define SPLIT(name, ...) CALL(name##_begin, PAYLOAD, file, __VA_ARGS__, count, type)
#define TRANSFERS(name, immediate, buffer)                      \
  TRANSFER(name, immediate, buffer)                             \
  TRANSFER(name##_all, immediate##_all, buffer)                 \
  TRANSFER(name##_shared, immediate##_shared, buffer)           \
  TRANSFER(name##_at, immediate##_at, position, buffer)         \
  TRANSFER(name##_at_all, immediate##_at_all, position, buffer) \
  CALL(name##_ordered, PAYLOAD, file, buffer, count, type, status) \
  SPLIT(name##_all, buffer)                                     \
  SPLIT(name##_ordered, buffer)                                 \
  SPLIT(name##_at_all, position, buffer)
TRANSFERS(File_read, File_iread, in)
TRANSFERS(File_write, File_iwrite, out)
