/* Runs thousands of ranks of an unchanged MPI program on one core.
 *
 * The library is preloaded, and defines MPI's calls under both of their names. MPI_Init starts the user's own MPI
 * on one rank, and then forks a process for each emulated rank (supervisor.c).
 *
 * - Ranks take turns (turns.c). One runs until it must wait, so the memory that they share (arena.c) needs no locks,
 *   a run repeats exactly, and an empty queue of ranks is a deadlock.
 * - Datatypes, reduction operators, attributes, names, error handlers and file views are left to the real MPI. So
 *   each handle that the program gets is a real one-rank object, with our record found by that handle (handles.c).
 *   Fortran's layer converts such handles as usual.
 * - A call on a handle without a record goes to the real MPI, which reports a bad one. That also serves the calls that
 *   MPI-IO makes of MPI itself.
 * - A call that is neither emulated nor local stops the run by name (library.py).
 * - In a target run only a few ranks of a large job are present. The others are played: what they would send is made
 *   up from what the present ones send (played_*.c). A rank that ends is played from then on.
 */
#ifndef SCALEJUDGE_EMULATOR_H
#define SCALEJUDGE_EMULATOR_H

#include "../checking/checking.h"
#include "../runtime/map.h"

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

/* The real MPI's definition. All are looked up before the fork, so that no rank pays for it. */
struct real_call {
  const char *name;
  void *address;
};
#define REAL_AS(type, symbol)                                                                       \
  __extension__({                                                                                   \
    static volatile struct real_call real __attribute__((used, section("real_calls"))) = {symbol, 0}; \
    (type *)real.address;                                                                           \
  })
#define REAL(name) REAL_AS(__typeof__(PMPI_##name), "PMPI_" #name)

/* A parameter is written (type, name). The C name is our own, since MPIs differ over what is const. */
#define DECLARED(pair) DECLARED_AS pair
#define DECLARED_AS(type, name) __attribute__((unused)) type name
#define PASSED(pair) PASSED_AS pair
#define PASSED_AS(type, name) name
#define DEFINE_AS(result, name, ...)                                                                \
  EXPORTED result entry_##name(__VA_ARGS__) __asm__("PMPI_" #name);                                 \
  EXPORTED result alias_##name(__VA_ARGS__) __asm__("MPI_" #name) __attribute__((alias("PMPI_" #name))); \
  result entry_##name(__VA_ARGS__)
#define DEFINE(name, ...) DEFINE_AS(int, name, __VA_ARGS__)

/* Defines a call on a handle. The body that follows has the handle's record as `own`, and returns an error code. */
#define ON_HANDLE(kind, handle, enters, name, ...)                                                  \
  static int body_##name(__attribute__((unused)) struct kind *own, MAP(DECLARED, __VA_ARGS__));     \
  DEFINE(name, MAP(DECLARED, __VA_ARGS__)) {                                                        \
    struct kind *own = find_##kind(handle);                                                         \
    if (!own) return REAL_AS(__typeof__(entry_##name), "PMPI_" #name)(MAP(PASSED, __VA_ARGS__));    \
    enters(name);                                                                                   \
    int error = body_##name(own, MAP(PASSED, __VA_ARGS__));                                         \
    return error ? raise_on_##kind(own, "MPI_" #name, error) : MPI_SUCCESS;                         \
  }                                                                                                 \
  static int body_##name(__attribute__((unused)) struct kind *own, MAP(DECLARED, __VA_ARGS__))

/* Until the end of the block, this thread is inside that call. A query changes nothing, so threads may overlap there. */
#define ENTER(name) __attribute__((cleanup(leave_call))) bool is_outermost = enter_call("MPI_" #name)
#define QUERY(name) (void)0
#define ON_COMM(...) ON_HANDLE(comm, comm, ENTER, __VA_ARGS__)
#define ASK_COMM(...) ON_HANDLE(comm, comm, QUERY, __VA_ARGS__)
#define COMM (MPI_Comm, comm)
#define TRY(call)                \
  do {                           \
    int failure = (call);        \
    if (failure) return failure; \
  } while (0)

/* --- turns.c --- */

enum { SMALL_CLASSES = 12, LARGE_CLASSES = 32, LONGEST_POSITION = 16384 };
enum rank_state { RUNNABLE, WAITING, POLLING, ENDED };

/* The part of a request that other ranks see, and complete. */
struct operation {
  struct operation *next;
  int owner;
  bool is_done;
  double time; /* at which it completed, by the virtual clock */
  uint64_t channel; /* this and the rest are a receive's */
  int source, tag;
  int destination;       /* the receiver's own rank */
  struct group *senders; /* those of its communicator */
  size_t room;
  struct message *message;
};

struct rank {
  _Atomic uint32_t has_turn;
  enum rank_state state;
  bool is_present, is_listed_as_polling, has_finalized;
  int process;
  int seat; /* in the job's list of present ranks */
  struct message *sent; /* in a target run: copies of its last messages, the newest first */
  int next_sender;      /* for a made-up message that may come from any rank */
  struct operation probe; /* what it probes for, while it has `senders` */
  const struct operation *awaited; /* null if any arrival may end its wait */
  struct operation *posted, **posted_end;
  struct message *unexpected, **unexpected_end;
  struct block *free_blocks[SMALL_CLASSES];
};

struct queue {
  int *ranks, first, length;
};

struct job {
  int size, ranks_per_host, running;
  bool is_target;
  int present_count, *present; /* the ranks that were started, in their order */
  struct played *played;       /* the collectives of a target run that some ranks have yet to join */
  size_t eager_limit; /* a standard send of this many bytes waits for its receive */
  bool is_deadlocked;
  uint64_t channels, turns;
  struct queue runnable, polling;
  uint64_t idle_polls; /* since any rank last did something else */
  double idle_since;
  char *unused, *end;
  struct block *free_blocks[LARGE_CLASSES];
  struct rank ranks[];
};

extern struct job *job;
extern int world_rank; /* -1 outside the ranks */

bool enter_call(const char *name);
void leave_call(const bool *is_outermost);
/* Whether this is a rank's main thread, outside MPI and before its end. */
bool may_take_turns(void);

/* The line of the current call, its callers and its name, between tabs. */
void describe_call(char *text, size_t size);

void start_turns(void);
void wait_for_turn(void);
/* Gives the turn to the next rank, for one that has ended. Some rank must be left. */
void pass_turn_on(void);
/* Other ranks run until `operation` is done; or, if it is null, until anything arrives. */
void wait_for(const struct operation *operation);
/* After a poll that failed: other ranks run until something arrives, or until they can do no more either. */
void poll_failed(void);
void let_others_run(void);
/* The rank left data for others and went on. After many of those it yields, so that they do not pile up. */
void ran_ahead(size_t bytes);

struct operation *new_operation(void);
void complete_operation(struct operation *operation);
void note_arrival(int rank);

/* The virtual clock: a nanosecond for each block, and the waits for other ranks. */
double virtual_time(void);
void advance_to(double time);
/* The rank looks at a clock or sleeps, so it may be polling only for a time. */
void note_activity(void);

static inline bool is_present(int member) { return job->ranks[member].is_present; }
static inline void watch(enum limited what, double value) {
  if (job->is_target) scalejudge_watch(what, value);
}

/* --- supervisor.c --- */

/* Returns in each rank, at its first turn. */
void fork_ranks(void);
void report(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* End the run: the program needs what the emulator lacks, or more than this machine has. */
_Noreturn void lacks(const char *what);
_Noreturn void exhausted(const char *what);

/* --- arena.c --- */

void map_arena(int ranks);
void *shared_alloc(size_t bytes);
void *shared_zeros(size_t bytes);
void shared_free(void *memory);
void *own_zeros(size_t bytes);
void *own_copy(const void *original, size_t bytes);

/* --- handles.c --- */

enum handle_kind { COMMS, GROUPS, REQUESTS, MESSAGES, WINDOWS, FILES, TYPES, OPS };

/* The first member of every record. */
struct entry {
  struct entry *next;
  enum handle_kind kind;
  uintptr_t key;
};

void add_entry(struct entry *entry, enum handle_kind kind, uintptr_t key);
void *find_entry(enum handle_kind kind, uintptr_t key);
void remove_entry(struct entry *entry);
_Noreturn void fatal_error(const char *call, int error);

/* --- data.c --- */

struct buffer {
  void *address;
  MPI_Count count;
  MPI_Datatype type;
};
#define BUFFER(address, count, type) ((struct buffer){(void *)(address), count, type})
#define NO_DATA BUFFER(NULL, 0, MPI_BYTE)

int check_buffer(struct buffer buffer);
size_t bytes_of(struct buffer buffer);
MPI_Aint extent_of(MPI_Datatype type);
/* The bytes that the buffer's elements touch, which start at `*first` from its address. */
size_t span_of(struct buffer buffer, MPI_Aint *first);
void pack(struct buffer buffer, void *packed);
/* There may be fewer bytes than the buffer holds. */
void unpack(const void *packed, size_t bytes, struct buffer buffer);
void copy_data(struct buffer from, struct buffer to);
struct buffer new_scratch(MPI_Count count, MPI_Datatype type);
void free_scratch(struct buffer scratch);
void reduce_into(struct buffer earlier, struct buffer later, MPI_Op op);
bool is_users_op(MPI_Op op);
/* The program may free a datatype or an operator that a request still needs. `change` is 1 or -1. */
void hold_type(MPI_Datatype type, int change);
void hold_op(MPI_Op op, int change);

/* --- groups.c --- */

/* In the arena, where all its members share it. */
struct group {
  int references, size;
  bool is_world;
  int *ascending; /* its ranks by their ranks in the world; made when first needed */
  int members[];
};

struct group *new_group(int size);
struct group *hold_group(struct group *group);
void release_group(struct group *group);
/* MPI_UNDEFINED for a rank of the world that is no member. */
int rank_in(struct group *group, int member);
int compare_groups(struct group *one, struct group *other);
struct group *find_group(MPI_Group handle);
/* Takes over one reference. */
MPI_Group group_handle(struct group *group);
void start_groups(void);

/* --- communicators.c --- */

/* What the members of a communicator share. */
struct context {
  int references;
  uint64_t channel; /* of the program's messages; the next is that of our own */
  struct group *sides[2]; /* only an intercommunicator has the second */
  struct collective *open;
};

struct comm {
  struct entry entry;
  MPI_Comm handle; /* null in one that a window or a file keeps to itself */
  struct context *context;
  int side, rank, references;
  uint32_t collectives[2]; /* that it has started: blocking ones, and others */
  struct topology *topology;
};

static inline struct comm *find_comm(MPI_Comm handle) { return find_entry(COMMS, (uintptr_t)handle); }
static inline bool is_inter(const struct comm *comm) { return comm->context->sides[1] != NULL; }
static inline int peers_side(const struct comm *comm) { return is_inter(comm) && !comm->side; }
static inline struct group *group_of(const struct comm *comm) { return comm->context->sides[comm->side]; }
static inline struct group *peers_of(const struct comm *comm) { return comm->context->sides[peers_side(comm)]; }

struct context *new_context(struct group *one, struct group *other);
struct comm *new_comm(struct context *context, int side, int rank);
void start_communicators(struct context *world);
struct comm *private_copy(struct comm *parent);
/* The member that acts for all: rank 0, or in a target run the first that was started. */
int leader_of(struct group *group);
static inline bool leads(const struct comm *comm) { return comm->rank == leader_of(group_of(comm)); }
struct wish {
  int colour;
  bool merges;
  int64_t key;
};
/* What any rank of the parent asks of a split. A target run needs that of the absent ranks too. */
typedef struct wish wish_of_rank(const struct comm *parent, int rank, const void *facts);
/* Collective. Null for the colour MPI_UNDEFINED. The result has no handle yet. */
struct comm *split_comm(struct comm *parent, wish_of_rank *wish_of, const void *facts);
wish_of_rank all_together;
/* Gives it a handle, which has the parent's error handler. */
MPI_Comm publish_comm(struct comm *comm, const struct comm *parent);
void release_comm(struct comm *comm);
int raise_on_comm(const struct comm *comm, const char *call, int error);
void delete_attributes_of_self(void);
/* Of the real MPI, with one rank and no record. */
extern MPI_Comm real_self;
/* Tags of our own messages. An exchange with neighbours uses those from NEIGHBOURS_TAG on. */
enum { REDUCTION_TAG, POST_TAG, COMPLETE_TAG, CREATION_TAG, NEIGHBOURS_TAG };

/* --- topologies.c --- */

struct topology {
  int kind, references;
  int dimensions, *extents, *periods; /* of a grid */
  int nodes, *index, *edges;          /* of a graph */
  int in_degree, out_degree, *sources, *destinations, *source_weights, *destination_weights;
  bool is_weighted;
};

void release_topology(struct topology *topology);

/* --- requests.c --- */

enum send_mode { BUFFERED, STANDARD, SYNCHRONOUS };

struct request {
  struct entry entry;
  MPI_Request handle;
  struct request *next;
  struct comm *comm;
  void (*start)(struct request *);
  void (*finish)(struct request *); /* takes what has arrived */
  bool is_in_use, is_persistent, is_active, is_finished, is_cancelled;
  struct operation *operation;
  struct request *parts; /* it is complete when all of these are */
  int part_count;

  struct buffer data;
  int peer, tag;
  enum send_mode mode;
  bool is_internal;
  struct plan *plan;

  int source, received_tag, error;
  size_t bytes;
};

void make_request_handles(int count);
void start_request(struct request *request);
bool is_complete(struct request *request);
/* Of a request that has started. */
int await(struct request *request, MPI_Status *status);
/* Each takes a request that has not started: it is run to its end, started, or kept for MPI_Start. */
int run_request(struct request request, MPI_Status *status);
int defer_request(struct request request, MPI_Request *handle);
int keep_request(struct request request, MPI_Request *handle);
void set_status(MPI_Status *status, int source, int tag, size_t bytes);

/* --- messages.c --- */

struct message {
  struct message *next;
  uint64_t channel;
  int source, tag;
  size_t bytes;
  double time;
  struct operation *sender; /* if the send waits for its receive */
  int destination;
  bool is_made_up, is_answered; /* the second, of a copy: it has served as its own rank's model */
  char data[];
};

/* Gives it to a posted receive, if one matches; or else leaves it with the receiver, and is false. */
bool arrive(struct message *message, int receiver);
void deliver_to(struct rank *receiver, struct operation **posted, struct message *message);

/* Reads the launcher's list of the call paths whose sends are to wait, as they would at the target's sizes. */
void read_waiting_sends(const char *path);
struct request sending(struct comm *comm, struct buffer data, int peer, int tag, enum send_mode mode);
struct request receiving(struct comm *comm, struct buffer data, int peer, int tag);
int receiving_matched(MPI_Message *message, struct buffer data, struct request *request);
/* Out of sight of the program's own receives. */
struct request internal(struct request request);
int check_message(const struct request *request);
bool cancel_message(struct request *request);

/* --- collectives.c --- */

/* A buffer with a part for each of several ranks. */
struct layout {
  void *address;
  int parts;
  MPI_Count count;
  MPI_Datatype type;
  const void *counts, *offsets; /* each of int, or of a wider type */
  size_t count_width, offset_width;
  const MPI_Datatype *types; /* with these, offsets are in bytes */
};

enum pattern {
  JOIN,  /* all that was given, in the order of the ranks */
  ROUTE, /* for each rank, the parts that were meant for it */
  REDUCE,
  SCAN,
  SPLIT,
};
enum awaits { EVERYONE, THE_ROOT, NOBODY };

struct plan {
  const char *name;
  enum pattern pattern;
  enum awaits awaits;
  int root; /* of an intracommunicator; else 0 */
  struct layout given, taken;
  MPI_Op op;
  struct buffer reduced; /* the count and type of a reduction */
  size_t skipped;        /* bytes of the result that come before this rank's */
  uint64_t sequence;
  struct collective *joined;
  struct comm *made; /* where a split puts its result */
  struct wish wish;
  wish_of_rank *wish_of; /* null where the program chose */
  const void *facts;
  struct played *played;
};

/* What a member gives to a collective. */
struct bytes {
  size_t length;
  size_t each; /* in what is routed: the length of every part; 0 if a header comes before each */
  char data[];
};

struct header {
  size_t rank, length;
};

struct bytes *packed(const struct plan *plan);
uint64_t next_sequence(const struct request *request);

struct buffer part_of(const struct layout *layout, int part);
struct layout whole(struct buffer buffer);
int check_layout(const struct layout *layout);
struct request collective(struct comm *comm, struct plan *plan);
/* A plan with its own copy of all that the caller may free. */
struct plan *keep_plan(const struct plan *plan);
void free_plan(struct plan *plan);
void barrier(struct comm *comm);
void broadcast(struct comm *comm, void *data, size_t bytes, int root);
/* Each rank gives `bytes`, and gets those of all its peers. */
void gather_all(struct comm *comm, const void *given, size_t bytes, void *taken);

/* --- played_messages.c --- */

void note_peer(int peer);
void keep_as_model(const struct message *message, int receiver);
/* When no rank can go on: makes up the message that fits best. False if no rank waits for an absent one. */
bool make_up_message(void);
/* The rank has ended, and is absent from now on. */
void retire(int number);

/* --- played_collectives.c --- */

/* A present rank's part in a collective. */
struct part {
  int rank; /* in the communicator */
  struct bytes *given;
  struct context *made;
  bool has_made_up;
  struct operation *waiting;
};

struct request played_collective(struct comm *comm, struct plan *plan);
/* Lets go the members of each collective that waits only for ranks that have ended. */
void release_played(void);

/* --- played_data.c --- */

/* The one whose data stands for that of the absent ranks. Parts are always in the order of their ranks. */
const struct part *model_among(const struct part *parts, int count, int ranks);
void fill_buffer(const char *data, size_t length, struct buffer buffer);
void take_gathered(const struct part *parts, int count, const struct layout *taken);
void take_routed(const struct bytes *given, int rank, struct buffer buffer);
void take_exchanged(const struct part *parts, int count, const struct plan *plan, int own_rank);
/* A scan reduces only the first of the ranks. */
void take_reduced(const struct part *parts, int count, const struct plan *plan, int ranks, int reduced_ranks);

/* --- played_splits.c --- */

void finish_played_split(const struct comm *comm, const struct plan *plan, struct part *parts, int count);

/* --- windows.c --- */

struct window;
static inline struct window *find_window(MPI_Win handle) { return find_entry(WINDOWS, (uintptr_t)handle); }
int raise_on_window(const struct window *window, const char *call, int error);
/* Every one-sided call: the target's old data goes to `result`, and `origin` is combined into it by `op`. */
int access_window(struct window *window, struct buffer origin, struct buffer result, int rank, MPI_Aint displacement,
                  struct buffer target, MPI_Op op);
/* For a call that was complete at once. */
int completed_request(MPI_Request *handle);

#endif
