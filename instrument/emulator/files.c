/* MPI-IO. Each rank opens the file alone in the real MPI, which keeps its view and moves its data. What the ranks
 * have in common is here: making and deleting the file, its size, and the shared pointer. */
#include "emulator.h"

enum { ON_THE_LEADER_ALONE = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE };

struct file {
  struct entry entry;
  MPI_File handle;
  struct comm *comm;
  int mode;
  size_t element_bytes; /* of the view's unit */
  MPI_Offset *pointer;  /* in the arena */
  MPI_Status begun;     /* of a split call */
};

static struct file *find_file(MPI_File handle) { return find_entry(FILES, (uintptr_t)handle); }

/* Every error here is the real MPI's, which has called the handler. */
static int raise_on_file(const struct file *file, const char *call, int error) { return (void)file, (void)call, error; }

static int as_on_the_leader(struct comm *comm, int error) {
  int kind = MPI_SUCCESS;
  if (error) PMPI_Error_class(error, &kind);
  broadcast(comm, &kind, sizeof kind, leader_of(group_of(comm)));
  return leads(comm) ? error : kind;
}

DEFINE(File_open, MPI_Comm parent, const char *path, int mode, MPI_Info info, MPI_File *made) {
  if (!find_comm(parent)) return REAL(File_open)(parent, path, mode, info, made);
  ENTER(File_open);
  struct file file = {.comm = private_copy(find_comm(parent)), .mode = mode, .element_bytes = 1};
  mode &= ~MPI_MODE_SEQUENTIAL; /* the shared pointer is followed with explicit offsets */
  *made = MPI_FILE_NULL;
  int error = as_on_the_leader(file.comm, leads(file.comm) ? REAL(File_open)(real_self, path, mode, info, made) : MPI_SUCCESS);
  if (!error && !leads(file.comm)) error = REAL(File_open)(real_self, path, mode & ~ON_THE_LEADER_ALONE, info, made);
  if (error) {
    release_comm(file.comm);
    return error;
  }
  if (leads(file.comm)) PMPI_File_get_position(*made, file.pointer = shared_zeros(sizeof *file.pointer));
  broadcast(file.comm, &file.pointer, sizeof file.pointer, leader_of(group_of(file.comm)));
  barrier(file.comm);
  file.handle = *made;
  add_entry(own_copy(&file, sizeof file), FILES, (uintptr_t)*made);
  return MPI_SUCCESS;
}

DEFINE(File_close, MPI_File *handle) {
  struct file *file = handle ? find_file(*handle) : NULL;
  if (!file) return REAL(File_close)(handle);
  ENTER(File_close);
  remove_entry(&file->entry);
  int error = leads(file->comm) ? MPI_SUCCESS : REAL(File_close)(handle);
  barrier(file->comm);
  if (leads(file->comm)) {
    error = REAL(File_close)(handle);
    shared_free(file->pointer);
  }
  barrier(file->comm);
  release_comm(file->comm);
  free(file);
  return error;
}

#define ON_FILE(...) ON_HANDLE(file, handle, ENTER, __VA_ARGS__)
#define HANDLE (MPI_File, handle)
#define OFFSET (MPI_Offset, offset)
#define DATA (void *, data), (int, count), (MPI_Datatype, type)
#define STATUS (MPI_Status *, status)

/* The leader does it for all, after what they did before and before what they do next. */
#define ONCE(call) (barrier(own->comm), as_on_the_leader(own->comm, leads(own->comm) ? (call) : MPI_SUCCESS))

ON_FILE(File_set_size, HANDLE, OFFSET) { return ONCE(REAL(File_set_size)(handle, offset)); }
ON_FILE(File_preallocate, HANDLE, OFFSET) { return ONCE(REAL(File_preallocate)(handle, offset)); }
ON_FILE(File_sync, HANDLE) { return ONCE(REAL(File_sync)(handle)); }
ON_FILE(File_get_amode, HANDLE, (int *, mode)) { return *mode = own->mode, MPI_SUCCESS; }
ON_FILE(File_get_group, HANDLE, (MPI_Group *, group)) { return *group = group_handle(hold_group(group_of(own->comm))), MPI_SUCCESS; }
ON_FILE(File_get_position_shared, HANDLE, (MPI_Offset *, offset)) { return *offset = *own->pointer, MPI_SUCCESS; }

static int seek_shared(struct file *file, MPI_Offset offset, int whence) {
  MPI_Offset own_position;
  TRY(PMPI_File_get_position(file->handle, &own_position));
  TRY(PMPI_File_seek(file->handle, whence == MPI_SEEK_CUR ? *file->pointer + offset : offset, whence == MPI_SEEK_END ? whence : MPI_SEEK_SET));
  TRY(PMPI_File_get_position(file->handle, file->pointer));
  return PMPI_File_seek(file->handle, own_position, MPI_SEEK_SET);
}

ON_FILE(File_seek_shared, HANDLE, OFFSET, (int, whence)) { return ONCE(seek_shared(own, offset, whence)); }

ON_FILE(File_set_view, HANDLE, OFFSET, (MPI_Datatype, element), (MPI_Datatype, type), (const char *, representation), (MPI_Info, info)) {
  barrier(own->comm);
  if (offset == MPI_DISPLACEMENT_CURRENT) TRY(PMPI_File_get_byte_offset(handle, *own->pointer, &offset));
  TRY(REAL(File_set_view)(handle, offset, element, type, representation, info));
  own->element_bytes = bytes_of(BUFFER(NULL, 1, element));
  return ONCE((int)(*own->pointer = 0));
}

/* Both give the offset at which this rank's data lies. */
static MPI_Offset advance_shared(struct file *file, int count, MPI_Datatype type) {
  MPI_Offset before = *file->pointer;
  *file->pointer += (MPI_Offset)(bytes_of(BUFFER(NULL, count, type)) / file->element_bytes);
  return before;
}

static MPI_Offset advance_in_order(struct file *file, int count, MPI_Datatype type) {
  struct comm *comm = file->comm;
  barrier(comm);
  if (comm->rank) run_request(receiving(comm, NO_DATA, comm->rank - 1, 0), MPI_STATUS_IGNORE);
  MPI_Offset offset = advance_shared(file, count, type);
  if (comm->rank + 1 < group_of(comm)->size) run_request(sending(comm, NO_DATA, comm->rank + 1, 0, BUFFERED), MPI_STATUS_IGNORE);
  return offset;
}

/* Programs count on a collective access being over on all ranks, as it is under the real MPIs. */
static int with_all(const struct file *file, int error) {
  barrier(file->comm);
  return error;
}

#define ACCESS(verb)                                                                                               \
  ON_FILE(File_##verb##_shared, HANDLE, DATA, STATUS) {                                                            \
    return PMPI_File_##verb##_at(handle, advance_shared(own, count, type), data, count, type, status);             \
  }                                                                                                                \
  ON_FILE(File_i##verb##_shared, HANDLE, DATA, (MPI_Request *, request)) {                                         \
    return PMPI_File_i##verb##_at(handle, advance_shared(own, count, type), data, count, type, request);           \
  }                                                                                                                \
  ON_FILE(File_##verb##_ordered, HANDLE, DATA, STATUS) {                                                           \
    return with_all(own, PMPI_File_##verb##_at(handle, advance_in_order(own, count, type), data, count, type, status)); \
  }                                                                                                                \
  ON_FILE(File_##verb##_ordered_begin, HANDLE, DATA) {                                                             \
    return body_File_##verb##_ordered(own, handle, data, count, type, &own->begun);                                \
  }                                                                                                                \
  ON_FILE(File_##verb##_ordered_end, HANDLE, (void *, data), STATUS) {                                             \
    if (status != MPI_STATUS_IGNORE) *status = own->begun;                                                         \
    return MPI_SUCCESS;                                                                                            \
  }                                                                                                                \
  ON_FILE(File_##verb##_all, HANDLE, DATA, STATUS) {                                                               \
    return with_all(own, PMPI_File_##verb(handle, data, count, type, status));                                     \
  }                                                                                                                \
  ON_FILE(File_i##verb##_all, HANDLE, DATA, (MPI_Request *, request)) {                                            \
    return PMPI_File_i##verb(handle, data, count, type, request);                                                  \
  }                                                                                                                \
  ON_FILE(File_i##verb##_at_all, HANDLE, OFFSET, DATA, (MPI_Request *, request)) {                                 \
    return PMPI_File_i##verb##_at(handle, offset, data, count, type, request);                                     \
  }                                                                                                                \
  ON_FILE(File_##verb##_at_all, HANDLE, OFFSET, DATA, STATUS) {                                                    \
    return with_all(own, PMPI_File_##verb##_at(handle, offset, data, count, type, status));                        \
  }
ACCESS(read)
ACCESS(write)
