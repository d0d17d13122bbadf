/* The MPI calls that are leaf regions: CALL(name, bytes, arguments...). passes/mpi.py states the same rules.
 *
 * mpi_c.c and mpi_fortran.c each include this list. An argument's name gives its type (mpi_c.c), and
 * INT, TYPE, COMM and their like read one in the language at hand. Bytes are worked out after a successful
 * call, and only from the arguments that are significant on this rank, which also covers MPI_IN_PLACE. The
 * same expression names the call's operations (operations.h) and the values that have a limit. */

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
#define COUNTED(number) (sj_raise(SJ_COUNT, number), (int64_t)(number))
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
RECEIVE(Recv, THEN(RECEIVED, sj_raise(SJ_COUNT, INT(count)), TAKEN(peer, tag)), in, count, type, peer, tag, comm, status)
RECEIVE(Mrecv, RECEIVED, in, count, type, message, status)
IMMEDIATE(Irecv, POSTED, in, count, type, peer, tag, comm)
IMMEDIATE(Imrecv, PAYLOAD, in, count, type, message)
PERSISTENT(Recv_init, POSTED, in, count, type, peer, tag, comm)
#define SWAPPED THEN(SENT(SJ_BUFFERED), TAKEN(source, in_tag))
RECEIVE(Sendrecv, SWAPPED, out, count, type, peer, tag, in, in_count, in_type, source, in_tag, comm, status)
RECEIVE(Sendrecv_replace, SWAPPED, in, count, type, peer, tag, source, in_tag, comm, status)
CALL(Start, scalejudge_restart(REQUEST(request, 0)), request)
CALL(Startall, SUM(i, INT(count), scalejudge_restart(REQUEST(request, i))), count, request)

#define AWAIT(name, length, is_poll, number, position, ...) \
  WRAP(name, SCALEJUDGE_MPI, HANDLES_BEFORE(length), COMPLETED(is_poll, number, position), __VA_ARGS__)
#define FLAG (INTS(flag)[0] != 0)
#define LISTED_INDEX (INTS(indices)[i] - FIRST_INDEX)
#define HAS_INDEX (INTS(indices)[0] != MPI_UNDEFINED)
AWAIT(Wait, 1, 0, 1, 0, request, status)
AWAIT(Waitall, INT(count), 0, INT(count), i, count, request, status)
AWAIT(Waitany, INT(count), 0, HAS_INDEX, LISTED_INDEX, count, request, indices, status)
AWAIT(Waitsome, INT(count), 0, INTS(flag)[0], LISTED_INDEX, count, request, flag, indices, status)
AWAIT(Test, 1, 1, FLAG, 0, request, flag, status)
AWAIT(Testall, INT(count), 1, FLAG * INT(count), i, count, request, flag, status)
AWAIT(Testany, INT(count), 1, FLAG && HAS_INDEX, LISTED_INDEX, count, request, indices, flag, status)
AWAIT(Testsome, INT(count), 1, INTS(flag)[0], LISTED_INDEX, count, request, flag, indices, status)
/* The receive that follows a probe does the waiting, unless the probe takes the message. */
CALL(Probe, (scalejudge_probed(INT(source), 1, 0), 0), source, tag, comm, status)
CALL(Iprobe, (scalejudge_probed(INT(source), FLAG, 1), 0), source, tag, comm, flag, status)
RECEIVE(Mprobe, (TAKEN(source, tag), 0), source, tag, comm, message, status)
RECEIVE(Improbe, THEN(0, scalejudge_probed(INT(source), FLAG, 1); if (FLAG) TAKEN(source, tag)), source, tag, comm, flag, message, status)

#define AMONG(kind, bytes) (scalejudge_collective(COMM(comm), kind, 0), bytes)
#define WITH_ALL(bytes) AMONG(SJ_ALL_FOR_ALL, bytes)
#define WITH_NEIGHBOURS(bytes) (scalejudge_exchange_with_neighbours(COMM(comm)), bytes)
#define FROM_ROOT(bytes) (scalejudge_collective(COMM(comm), SJ_ALL_FOR_ROOT, INT(peer)), bytes)
#define TO_ROOT(bytes) (scalejudge_collective(COMM(comm), SJ_ROOT_FOR_ALL, INT(peer)), bytes)
#define IS_ROOT sj_is_root(INT(peer), COMM(comm))
#define REDUCTION(blocking, immediate, has_sums, bytes, ...)                                                 \
  BLOCKING(blocking, THEN(bytes, if (has_sums) sj_note_sums(in, INT(count), TYPE(type), OP(op))), __VA_ARGS__) \
  IMMEDIATE(immediate, bytes, __VA_ARGS__)
BOTH(Barrier, Ibarrier, WITH_ALL(0), comm)
BOTH(Bcast, Ibcast, FROM_ROOT(MESSAGE), in, count, type, peer, comm)
REDUCTION(Reduce, Ireduce, IS_ROOT, TO_ROOT(MESSAGE), out, in, count, type, op, peer, comm)
REDUCTION(Allreduce, Iallreduce, 1, WITH_ALL(PAYLOAD), out, in, count, type, op, comm)
REDUCTION(Scan, Iscan, 1, AMONG(SJ_EACH_FOR_LOWER, PAYLOAD), out, in, count, type, op, comm)
REDUCTION(Exscan, Iexscan, !sj_is_root(0, COMM(comm)), AMONG(SJ_EACH_FOR_LOWER, PAYLOAD), out, in, count, type, op, comm)
BOTH(Reduce_scatter_block, Ireduce_scatter_block, WITH_ALL(sj_group_size(COMM(comm)) * PAYLOAD), out, in, count, type, op, comm)

#define PEERS sj_peers(COMM(comm))
#define EACH(peers) sj_payload((peers) * COUNTED(INT(each)), TYPE(each_type))
#define LISTED(peers) sj_payload(SUM(i, peers, COUNTED(INTS(counts)[i])), TYPE(each_type))
#define PLACED(peers, places, lengths) SUM(i, peers, (sj_raise(SJ_DISPLACEMENT, INTS(lengths)[i] ? INTS(places)[i] : 0), 0))
#define LISTED_AT(peers) (PLACED(peers, offsets, counts) + LISTED(peers))
#define TYPED(peers) SUM(i, peers, sj_payload(COUNTED(INTS(counts)[i]), TYPES(types, i)))
#define ROOTED(everyones) (IS_ROOT ? (everyones) : MESSAGE)
BOTH(Reduce_scatter, Ireduce_scatter, WITH_ALL(LISTED(sj_group_size(COMM(comm)))), out, in, counts, each_type, op, comm)
BOTH(Gather, Igather, TO_ROOT(ROOTED(EACH(PEERS))), out, count, type, in, each, each_type, peer, comm)
BOTH(Scatter, Iscatter, FROM_ROOT(ROOTED(EACH(PEERS))), out, each, each_type, in, count, type, peer, comm)
BOTH(Gatherv, Igatherv, TO_ROOT(ROOTED(LISTED_AT(PEERS))), out, count, type, in, counts, offsets, each_type, peer, comm)
BOTH(Scatterv, Iscatterv, FROM_ROOT(ROOTED(LISTED_AT(PEERS))), out, counts, offsets, each_type, in, count, type, peer, comm)

#define EXCHANGES(gather, igather, all, iall, with, peers, out_places, in_places)                                         \
  BOTH(gather, igather, with(EACH(peers)), out, count, type, in, each, each_type, comm)                                   \
  BOTH(all, iall, with(EACH(peers)), out, count, type, in, each, each_type, comm)                                         \
  BOTH(gather##v, igather##v, with(LISTED_AT(peers)), out, count, type, in, counts, offsets, each_type, comm)             \
  BOTH(all##v, iall##v, with(LISTED_AT(peers)), out, out_counts, out_offsets, type, in, counts, offsets, each_type, comm) \
  BOTH(all##w, iall##w, with(TYPED(peers)), out, out_counts, out_places, out_types, in, counts, in_places, types, comm)
EXCHANGES(Allgather, Iallgather, Alltoall, Ialltoall, WITH_ALL, PEERS, out_offsets, offsets)
EXCHANGES(Neighbor_allgather, Ineighbor_allgather, Neighbor_alltoall, Ineighbor_alltoall, WITH_NEIGHBOURS,
          sj_neighbours(COMM(comm)), out_addresses, addresses)

#define MADE (scalejudge_made_communicator(NEW_COMM(new_comm)), 0)
#define DERIVE(name, ...) BLOCKING(name, WITH_ALL(MADE), comm, __VA_ARGS__, new_comm)
BLOCKING(Comm_dup, WITH_ALL(MADE), comm, new_comm)
IMMEDIATE(Comm_idup, WITH_ALL(0), comm, new_comm)
DERIVE(Comm_split, mode, key)
DERIVE(Comm_split_type, mode, key, info)
DERIVE(Comm_create, group)
CALL(Comm_create_group, MADE, comm, group, tag, new_comm)
DERIVE(Cart_create, count, counts, offsets, mode)
DERIVE(Cart_sub, counts)
DERIVE(Graph_create, count, counts, offsets, mode)
DERIVE(Dist_graph_create, count, offsets, counts, out_offsets, out_counts, info, mode)
DERIVE(Dist_graph_create_adjacent, in_count, offsets, counts, count, out_offsets, out_counts, info, mode)
DERIVE(Intercomm_create, source, other_comm, peer, tag)
DERIVE(Intercomm_merge, mode)

BOTH(Put, Rput, MESSAGE, out, count, type, peer, address, each, each_type, win)
BOTH(Get, Rget, MESSAGE, in, count, type, peer, address, each, each_type, win)
BOTH(Accumulate, Raccumulate, MESSAGE, out, count, type, peer, address, each, each_type, op, win)
BOTH(Get_accumulate, Rget_accumulate, MESSAGE, out, in_count, in_type, in, count, type, peer, address, each, each_type,
     op, win)
#define ELEMENT (INT(peer) == MPI_PROC_NULL ? 0 : sj_payload(1, TYPE(type)))
CALL(Fetch_and_op, ELEMENT, out, in, type, peer, address, op, win)
CALL(Compare_and_swap, ELEMENT, out, compared, in, type, peer, address, win)
#define WINDOW WITH_ALL((scalejudge_count_windows(1), 0))
BLOCKING(Win_create, WINDOW, in, address, count, info, comm, new_win)
BLOCKING(Win_create_dynamic, WINDOW, info, comm, new_win)
BLOCKING(Win_allocate, WINDOW, address, count, info, comm, in, new_win)
BLOCKING(Win_allocate_shared, WINDOW, address, count, info, comm, in, new_win)
CALL(Win_free, (scalejudge_count_windows(-1), 0), new_win)
BLOCKING(Win_fence, (scalejudge_fence(WINDOW_OF(win)), 0), mode, win)
CALL(Win_start, 0, group, mode, win)
CALL(Win_complete, 0, win)
CALL(Win_post, 0, group, mode, win)
CALL(Win_wait, 0, win)
CALL(Win_test, 0, win, flag)
CALL(Win_lock, 0, key, peer, mode, win)
CALL(Win_unlock, 0, peer, win)
CALL(Win_lock_all, 0, mode, win)
CALL(Win_unlock_all, 0, win)
CALL(Win_flush, 0, peer, win)
CALL(Win_flush_all, 0, win)
CALL(Win_flush_local, 0, peer, win)
CALL(Win_flush_local_all, 0, win)

CALL_WITH_TEXT(File_open, comm, text, mode, info, new_file)
CALL_WITH_TEXT(File_set_view, file, position, type, each_type, text, info)
CALL(File_close, 0, new_file)
CALL(File_sync, 0, file)
CALL(File_set_size, 0, file, position)
CALL(File_preallocate, 0, file, position)

#define TRANSFER(blocking, immediate, ...)                    \
  CALL(blocking, PAYLOAD, file, __VA_ARGS__, count, type, status) \
  IMMEDIATE(immediate, PAYLOAD, file, __VA_ARGS__, count, type)
#define SPLIT(name, buffer, ...)                           \
  CALL(name##_begin, PAYLOAD, file, __VA_ARGS__, count, type) \
  CALL(name##_end, 0, file, buffer, status)
#define TRANSFERS(name, immediate, buffer)                      \
  TRANSFER(name, immediate, buffer)                             \
  TRANSFER(name##_all, immediate##_all, buffer)                 \
  TRANSFER(name##_shared, immediate##_shared, buffer)           \
  TRANSFER(name##_at, immediate##_at, position, buffer)         \
  TRANSFER(name##_at_all, immediate##_at_all, position, buffer) \
  CALL(name##_ordered, PAYLOAD, file, buffer, count, type, status) \
  SPLIT(name##_all, buffer, buffer)                             \
  SPLIT(name##_ordered, buffer, buffer)                         \
  SPLIT(name##_at_all, buffer, position, buffer)
TRANSFERS(File_read, File_iread, in)
TRANSFERS(File_write, File_iwrite, out)
