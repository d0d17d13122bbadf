/* The MPI calls that are leaf regions: CALL(name, bytes, arguments...). passes/mpi.py states the same rules.
 *
 * mpi_c.c and mpi_fortran.c each include this list. An argument's name gives its type (mpi_c.c), and
 * INT, TYPE, COMM and their like read one in the language at hand. Bytes are worked out after a successful
 * call, and only from the arguments that are significant on this rank, which also covers MPI_IN_PLACE. */

#define BOTH(blocking, immediate, bytes, ...) \
  CALL(blocking, bytes, __VA_ARGS__)          \
  CALL(immediate, bytes, __VA_ARGS__, request)
#define PAYLOAD sj_payload(INT(count), TYPE(type))
#define MESSAGE (INT(peer) == MPI_PROC_NULL ? 0 : PAYLOAD)

#define SEND(blocking, immediate)                                       \
  BOTH(blocking, immediate, MESSAGE, out, count, type, peer, tag, comm) \
  CALL(blocking##_init, scalejudge_remember_request(REQUEST(request, 0), MESSAGE), out, count, type, peer, tag, comm, request)
SEND(Send, Isend)
SEND(Ssend, Issend)
SEND(Bsend, Ibsend)
SEND(Rsend, Irsend)
RECEIVE(Recv, in, count, type, peer, tag, comm, status)
RECEIVE(Mrecv, in, count, type, message, status)
CALL(Irecv, MESSAGE, in, count, type, peer, tag, comm, request)
CALL(Imrecv, PAYLOAD, in, count, type, message, request)
CALL(Recv_init, scalejudge_remember_request(REQUEST(request, 0), MESSAGE), in, count, type, peer, tag, comm, request)
CALL(Sendrecv, MESSAGE, out, count, type, peer, tag, in, in_count, in_type, source, in_tag, comm, status)
CALL(Sendrecv_replace, MESSAGE, in, count, type, peer, tag, source, in_tag, comm, status)
CALL(Start, scalejudge_request_bytes(REQUEST(request, 0)), request)
CALL(Startall, SUM(i, INT(count), scalejudge_request_bytes(REQUEST(request, i))), count, request)

CALL(Wait, 0, request, status)
CALL(Waitall, 0, count, request, status)
CALL(Waitany, 0, count, request, indices, status)
CALL(Waitsome, 0, count, request, flag, indices, status)
CALL(Test, 0, request, flag, status)
CALL(Testall, 0, count, request, flag, status)
CALL(Testany, 0, count, request, indices, flag, status)
CALL(Testsome, 0, count, request, flag, indices, status)
CALL(Probe, 0, source, tag, comm, status)
CALL(Iprobe, 0, source, tag, comm, flag, status)
CALL(Mprobe, 0, source, tag, comm, message, status)
CALL(Improbe, 0, source, tag, comm, flag, message, status)

BOTH(Barrier, Ibarrier, 0, comm)
BOTH(Bcast, Ibcast, MESSAGE, in, count, type, peer, comm)
BOTH(Reduce, Ireduce, MESSAGE, out, in, count, type, op, peer, comm)
BOTH(Allreduce, Iallreduce, PAYLOAD, out, in, count, type, op, comm)
BOTH(Scan, Iscan, PAYLOAD, out, in, count, type, op, comm)
BOTH(Exscan, Iexscan, PAYLOAD, out, in, count, type, op, comm)
BOTH(Reduce_scatter_block, Ireduce_scatter_block, sj_group_size(COMM(comm)) * PAYLOAD, out, in, count, type, op, comm)

#define PEERS sj_peers(COMM(comm))
#define EACH(peers) sj_payload((peers) * INT(each), TYPE(each_type))
#define LISTED(peers) sj_payload(SUM(i, peers, INTS(counts)[i]), TYPE(each_type))
#define TYPED(peers) SUM(i, peers, sj_payload(INTS(counts)[i], TYPES(types, i)))
#define ROOTED(everyones) (sj_is_root(INT(peer), COMM(comm)) ? (everyones) : MESSAGE)
BOTH(Reduce_scatter, Ireduce_scatter, LISTED(sj_group_size(COMM(comm))), out, in, counts, each_type, op, comm)
BOTH(Gather, Igather, ROOTED(EACH(PEERS)), out, count, type, in, each, each_type, peer, comm)
BOTH(Scatter, Iscatter, ROOTED(EACH(PEERS)), out, each, each_type, in, count, type, peer, comm)
BOTH(Gatherv, Igatherv, ROOTED(LISTED(PEERS)), out, count, type, in, counts, offsets, each_type, peer, comm)
BOTH(Scatterv, Iscatterv, ROOTED(LISTED(PEERS)), out, counts, offsets, each_type, in, count, type, peer, comm)

#define EXCHANGES(gather, igather, all, iall, peers, out_places, in_places)                                      \
  BOTH(gather, igather, EACH(peers), out, count, type, in, each, each_type, comm)                                \
  BOTH(all, iall, EACH(peers), out, count, type, in, each, each_type, comm)                                      \
  BOTH(gather##v, igather##v, LISTED(peers), out, count, type, in, counts, offsets, each_type, comm)             \
  BOTH(all##v, iall##v, LISTED(peers), out, out_counts, out_offsets, type, in, counts, offsets, each_type, comm) \
  BOTH(all##w, iall##w, TYPED(peers), out, out_counts, out_places, out_types, in, counts, in_places, types, comm)
EXCHANGES(Allgather, Iallgather, Alltoall, Ialltoall, PEERS, out_offsets, offsets)
EXCHANGES(Neighbor_allgather, Ineighbor_allgather, Neighbor_alltoall, Ineighbor_alltoall, sj_neighbours(COMM(comm)),
          out_addresses, addresses)

CALL(Comm_dup, 0, comm, new_comm)
CALL(Comm_idup, 0, comm, new_comm, request)
CALL(Comm_split, 0, comm, mode, key, new_comm)
CALL(Comm_split_type, 0, comm, mode, key, info, new_comm)
CALL(Comm_create, 0, comm, group, new_comm)
CALL(Comm_create_group, 0, comm, group, tag, new_comm)
CALL(Cart_create, 0, comm, count, counts, offsets, mode, new_comm)
CALL(Cart_sub, 0, comm, counts, new_comm)
CALL(Graph_create, 0, comm, count, counts, offsets, mode, new_comm)
CALL(Dist_graph_create, 0, comm, count, offsets, counts, out_offsets, out_counts, info, mode, new_comm)
CALL(Dist_graph_create_adjacent, 0, comm, in_count, offsets, counts, count, out_offsets, out_counts, info, mode, new_comm)
CALL(Intercomm_create, 0, comm, source, other_comm, peer, tag, new_comm)
CALL(Intercomm_merge, 0, comm, mode, new_comm)

BOTH(Put, Rput, MESSAGE, out, count, type, peer, address, each, each_type, win)
BOTH(Get, Rget, MESSAGE, in, count, type, peer, address, each, each_type, win)
BOTH(Accumulate, Raccumulate, MESSAGE, out, count, type, peer, address, each, each_type, op, win)
BOTH(Get_accumulate, Rget_accumulate, MESSAGE, out, in_count, in_type, in, count, type, peer, address, each, each_type,
     op, win)
#define ELEMENT (INT(peer) == MPI_PROC_NULL ? 0 : sj_payload(1, TYPE(type)))
CALL(Fetch_and_op, ELEMENT, out, in, type, peer, address, op, win)
CALL(Compare_and_swap, ELEMENT, out, compared, in, type, peer, address, win)
CALL(Win_create, 0, in, address, count, info, comm, new_win)
CALL(Win_create_dynamic, 0, info, comm, new_win)
CALL(Win_allocate, 0, address, count, info, comm, in, new_win)
CALL(Win_allocate_shared, 0, address, count, info, comm, in, new_win)
CALL(Win_free, 0, new_win)
CALL(Win_fence, 0, mode, win)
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
  CALL(immediate, PAYLOAD, file, __VA_ARGS__, count, type, request)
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
