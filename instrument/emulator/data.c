/* Moves typed data to and from packed bytes, through the real MPI's datatypes. */
#include "emulator.h"

#include <limits.h>

enum { REMEMBERED = 7 };

struct shape {
  MPI_Datatype type;
  MPI_Count size, extent;
  bool is_named;
};

static struct shape shape_of(MPI_Datatype type) {
  static struct shape named[REMEMBERED];
  struct shape *known = &named[(uintptr_t)type % REMEMBERED], shape = {type, 0, 0, false};
  if (known->type == type && known->is_named) return *known;
  MPI_Count lower;
  int combiner;
  PMPI_Type_size_x(type, &shape.size);
  PMPI_Type_get_extent_x(type, &lower, &shape.extent);
#if MPI_VERSION >= 4
  MPI_Count unused;
  PMPI_Type_get_envelope_c(type, &unused, &unused, &unused, &unused, &combiner);
#else
  int unused;
  PMPI_Type_get_envelope(type, &unused, &unused, &unused, &combiner);
#endif
  shape.is_named = combiner == MPI_COMBINER_NAMED;
  if (shape.is_named) *known = shape;
  return shape;
}

static bool is_plain(struct shape shape) { return shape.is_named && shape.size == shape.extent; }

int check_buffer(struct buffer buffer) {
  if (buffer.count < 0) return MPI_ERR_COUNT;
  if (!buffer.count) return MPI_SUCCESS;
  if (buffer.type == MPI_DATATYPE_NULL || !buffer.type) return MPI_ERR_TYPE;
  return !buffer.address && shape_of(buffer.type).is_named ? MPI_ERR_BUFFER : MPI_SUCCESS;
}

size_t bytes_of(struct buffer buffer) { return buffer.count ? (size_t)(buffer.count * shape_of(buffer.type).size) : 0; }

MPI_Aint extent_of(MPI_Datatype type) { return (MPI_Aint)shape_of(type).extent; }

size_t span_of(struct buffer buffer, MPI_Aint *first) {
  *first = 0;
  if (!bytes_of(buffer)) return 0;
  MPI_Aint length, stride = (MPI_Aint)(buffer.count - 1) * extent_of(buffer.type);
  PMPI_Type_get_true_extent(buffer.type, first, &length);
  if (stride < 0) *first += stride;
  return (size_t)(length + labs(stride));
}

static int as_int(MPI_Count number) {
  if (number > INT_MAX) lacks("derived datatypes and reductions past 2 GiB");
  return (int)number;
}

void pack(struct buffer buffer, void *packed) {
  size_t bytes = bytes_of(buffer);
  int position = 0;
  if (!bytes) return;
  if (is_plain(shape_of(buffer.type)))
    memcpy(packed, buffer.address, bytes);
  else
    PMPI_Pack(buffer.address, as_int(buffer.count), buffer.type, packed, as_int((MPI_Count)bytes), &position, MPI_COMM_SELF);
}

void unpack(const void *packed, size_t bytes, struct buffer buffer) {
  if (!bytes) return;
  struct shape shape = shape_of(buffer.type);
  if (is_plain(shape)) {
    memcpy(buffer.address, packed, bytes);
    return;
  }
  int position = 0, elements = as_int((MPI_Count)bytes / shape.size);
  if (elements) PMPI_Unpack(packed, as_int((MPI_Count)bytes), &position, buffer.address, elements, buffer.type, MPI_COMM_SELF);
  if ((size_t)position == bytes) return;
  /* The message ends inside an element, whose rest must stay as it is. */
  struct buffer last = BUFFER((uintptr_t)buffer.address + (uintptr_t)(elements * shape.extent), 1, buffer.type);
  char *element = own_zeros((size_t)shape.size);
  pack(last, element);
  memcpy(element, (const char *)packed + position, bytes - (size_t)position);
  unpack(element, (size_t)shape.size, last);
  free(element);
}

void copy_data(struct buffer from, struct buffer to) {
  size_t bytes = bytes_of(from), room = bytes_of(to);
  void *packed = own_zeros(bytes);
  pack(from, packed);
  unpack(packed, bytes < room ? bytes : room, to);
  free(packed);
}

struct buffer new_scratch(MPI_Count count, MPI_Datatype type) {
  MPI_Aint first;
  size_t bytes = span_of(BUFFER(NULL, count, type), &first);
  /* An operator may copy whole elements, with the padding after the last. */
  if (bytes) bytes += (size_t)labs(extent_of(type));
  return BUFFER((uintptr_t)own_zeros(bytes) - (uintptr_t)first, count, type);
}

void free_scratch(struct buffer scratch) {
  MPI_Aint first;
  span_of(scratch, &first);
  free((void *)((uintptr_t)scratch.address + (uintptr_t)first));
}

void reduce_into(struct buffer earlier, struct buffer later, MPI_Op op) {
  if (bytes_of(later)) PMPI_Reduce_local(earlier.address, later.address, as_int(later.count), later.type, op);
}

bool is_users_op(MPI_Op op) {
  const MPI_Op predefined[] = {MPI_SUM, MPI_MAX, MPI_MIN,  MPI_PROD,   MPI_LAND,   MPI_BAND,    MPI_LOR,   MPI_BOR,
                               MPI_LXOR, MPI_BXOR, MPI_MAXLOC, MPI_MINLOC, MPI_REPLACE, MPI_NO_OP, MPI_OP_NULL};
  for (size_t i = 0; i < sizeof predefined / sizeof *predefined; i++)
    if (op == predefined[i]) return false;
  return op != 0;
}

struct held {
  struct entry entry;
  int uses;
  bool is_freed;
};

/* Whether the object is now to be freed. */
static bool hold(enum handle_kind kind, uintptr_t key, int change) {
  struct held *held = find_entry(kind, key);
  if (!held) {
    held = own_zeros(sizeof *held);
    add_entry(&held->entry, kind, key);
  }
  if ((held->uses += change) > 0) return false;
  bool is_freed = held->is_freed;
  remove_entry(&held->entry);
  free(held);
  return is_freed;
}

void hold_type(MPI_Datatype type, int change) {
  if (!shape_of(type).is_named && hold(TYPES, (uintptr_t)type, change)) REAL(Type_free)(&type);
}

void hold_op(MPI_Op op, int change) {
  if (is_users_op(op) && hold(OPS, (uintptr_t)op, change)) REAL(Op_free)(&op);
}

static int committed_types;

DEFINE(Type_commit, MPI_Datatype *type) {
  if (world_rank >= 0) watch(LIVE_DATATYPES, ++committed_types);
  return REAL(Type_commit)(type);
}

DEFINE(Type_free, MPI_Datatype *type) {
  committed_types -= committed_types > 0;
  struct held *held = type ? find_entry(TYPES, (uintptr_t)*type) : NULL;
  if (!held) return REAL(Type_free)(type);
  held->is_freed = true;
  *type = MPI_DATATYPE_NULL;
  return MPI_SUCCESS;
}

DEFINE(Op_free, MPI_Op *op) {
  struct held *held = op ? find_entry(OPS, (uintptr_t)*op) : NULL;
  if (!held) return REAL(Op_free)(op);
  held->is_freed = true;
  *op = MPI_OP_NULL;
  return MPI_SUCCESS;
}
