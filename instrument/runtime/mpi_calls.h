/* The MPI calls that are leaf regions: CALL(name, bytes, arguments...). passes/mpi.py states the same rules.
 *
 * mpi_c.c and mpi_fortran.c each include this list. An argument's name gives its type (mpi_c.c), and
 * INT, TYPE, COMM and their like read one in the language at hand. Bytes are worked out after a successful
 * call, and only from the arguments that are significant on this rank, which also covers MPI_IN_PLACE. The
 * same expression names the call's operations (operations.h) and the values that have a limit. */

#include "mpi_transfers.h"

COLLECTIVE(Barrier, Ibarrier, WITH_ALL(0), comm)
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

#define MADE_AS(splits_by_host) (scalejudge_made_communicator(NEW_COMM(new_comm), COMM(comm), splits_by_host), 0)
#define MADE MADE_AS(0)
#define DERIVE(name, ...) BLOCKING(name, WITH_ALL(MADE), comm, __VA_ARGS__, new_comm)
BLOCKING(Comm_dup, WITH_ALL(MADE), comm, new_comm)
BLOCKING(Comm_dup_with_info, WITH_ALL(MADE), comm, info, new_comm)
#define COPYING(name, ...)                                                                  \
  WRAP(name, SCALEJUDGE_MPI, if (sj_has_world()) scalejudge_counts_copies(COMM(comm)), \
       THEN(WITH_ALL(0), scalejudge_count_windows(0), scalejudge_defer(REQUEST(request, 0))), comm, __VA_ARGS__, request)
COPYING(Comm_idup, new_comm)
DERIVE(Comm_split, mode, key)
BLOCKING(Comm_split_type, WITH_ALL(MADE_AS(1)), comm, mode, key, info, new_comm)
DERIVE(Comm_create, group)
CALL(Comm_create_group, MADE, comm, group, tag, new_comm)
DERIVE(Cart_create, count, counts, offsets, mode)
DERIVE(Cart_sub, counts)
DERIVE(Graph_create, count, counts, offsets, mode)
DERIVE(Dist_graph_create, count, offsets, counts, out_offsets, out_counts, info, mode)
DERIVE(Dist_graph_create_adjacent, in_count, offsets, counts, count, out_offsets, out_counts, info, mode)
DERIVE(Intercomm_create, source, other_comm, peer, tag)
DERIVE(Intercomm_merge, mode)
SINCE_MPI_4(COPYING(Comm_idup_with_info, info, new_comm))

#define ELEMENT (INT(peer) == MPI_PROC_NULL ? 0 : sj_payload(1, TYPE(type)))
CALL(Fetch_and_op, ELEMENT, out, in, type, peer, address, op, win)
CALL(Compare_and_swap, ELEMENT, out, compared, in, type, peer, address, win)
BLOCKING(Win_create_dynamic, WINDOW, info, comm, new_win)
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
#define SPLIT_ENDS(name, buffer)                    \
  CALL(name##_all_end, 0, file, buffer, status)     \
  CALL(name##_ordered_end, 0, file, buffer, status) \
  CALL(name##_at_all_end, 0, file, buffer, status)
SPLIT_ENDS(File_read, in)
SPLIT_ENDS(File_write, out)

#define PARTS (INT(peer) == MPI_PROC_NULL ? 0 : sj_payload(parts * part_count, TYPE(type)))
SINCE_MPI_4(PERSISTENT(Psend_init, scalejudge_send(comm, peer, tag, PARTS, SJ_STANDARD), out, parts, part_count, type, peer,
                       tag, comm, info))
SINCE_MPI_4(PERSISTENT(Precv_init, (scalejudge_receive(comm, peer, tag), PARTS), in, parts, part_count, type, peer, tag,
                       comm, info))
