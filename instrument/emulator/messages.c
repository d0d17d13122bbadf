/* Point-to-point messages. The sender packs the data into the arena at once, and looks for a posted receive itself. */
#include "emulator.h"

#include "../runtime/tags.h"

#include <stdio.h>

static uint64_t channel_of(const struct request *request) { return request->comm->context->channel + request->is_internal; }

static bool matches(const struct message *message, uint64_t channel, int source, int tag) {
  return message->channel == channel && (source == message->source || source == MPI_ANY_SOURCE) &&
         (tag == message->tag || tag == MPI_ANY_TAG);
}

static void unlink_receive(struct rank *rank, struct operation **link) {
  if (!(*link = (*link)->next)) rank->posted_end = link;
}

static struct message *unlink_message(struct rank *rank, struct message **link) {
  struct message *message = *link;
  if (!(*link = message->next)) rank->unexpected_end = link;
  return message;
}

static struct message **first_unexpected(uint64_t channel, int source, int tag) {
  struct message **link = &job->ranks[world_rank].unexpected;
  while (*link && !matches(*link, channel, source, tag)) link = &(*link)->next;
  return link;
}

static void deliver(struct message *message, struct operation *receive) {
  receive->message = message;
  receive->time = receive->time > message->time ? receive->time : message->time;
  if (message->sender) {
    message->sender->time = receive->time;
    complete_operation(message->sender);
  }
  complete_operation(receive);
}

void deliver_to(struct rank *receiver, struct operation **posted, struct message *message) {
  struct operation *receive = *posted;
  unlink_receive(receiver, posted);
  deliver(message, receive);
}

bool arrive(struct message *message, int number) {
  struct rank *receiver = &job->ranks[number];
  for (struct operation **link = &receiver->posted; *link; link = &(*link)->next) {
    if (!matches(message, (*link)->channel, (*link)->source, (*link)->tag)) continue;
    deliver_to(receiver, link, message);
    return true;
  }
  *receiver->unexpected_end = message;
  receiver->unexpected_end = &message->next;
  note_arrival(number);
  return false;
}

/* Each line holds a call path as describe_call gives it, without the line, then two tabs and the least bytes. */
static char *waiting_sends;

void read_waiting_sends(const char *path) {
  FILE *file = path ? fopen(path, "re") : NULL;
  if (file && getdelim(&waiting_sends, &(size_t){0}, '\0', file) < 0) waiting_sends = NULL;
  if (file) fclose(file);
}

static bool waits_for_receive(const struct request *request, size_t bytes) {
  if (request->mode != STANDARD) return request->mode == SYNCHRONOUS;
  if (bytes >= job->eager_limit || !waiting_sends) return bytes >= job->eager_limit;
  char position[LONGEST_POSITION];
  describe_call(position, sizeof position - 2);
  char *path = strchr(position, '\t');
  if (!path) return false;
  *path = '\n';
  const char *found = strstr(waiting_sends, strcat(path, "\t\t"));
  return found && bytes >= strtoul(found + strlen(path), NULL, 10);
}

static void start_send(struct request *request) {
  if (request->peer == MPI_PROC_NULL) return;
  size_t bytes = bytes_of(request->data);
  struct message *message = shared_alloc(sizeof *message + bytes);
  *message = (struct message){.channel = channel_of(request), .source = request->comm->rank, .tag = request->tag,
                              .bytes = bytes, .time = virtual_time(), .destination = request->peer};
  pack(request->data, message->data);
  int number = peers_of(request->comm)->members[request->peer];
  if (job->is_target) {
    message->is_made_up = scalejudge_has_made_up;
    keep_as_model(message, number);
  }
  if (!is_present(number)) {
    shared_free(message);
    return;
  }
  if (arrive(message, number)) return;
  if (waits_for_receive(request, bytes))
    message->sender = request->operation = new_operation();
  else
    ran_ahead(bytes);
}

static void describe_receive(const struct request *request, struct operation *receive) {
  receive->channel = channel_of(request);
  receive->source = request->peer;
  receive->tag = request->tag;
  receive->destination = request->comm->rank;
  receive->senders = peers_of(request->comm);
  receive->room = bytes_of(request->data);
  if (job->is_target && request->peer >= 0) note_peer(receive->senders->members[request->peer]);
}

static void start_receive(struct request *request) {
  if (request->peer == MPI_PROC_NULL) return;
  struct rank *self = &job->ranks[world_rank];
  struct operation *receive = request->operation = new_operation();
  describe_receive(request, receive);
  receive->time = virtual_time();
  struct message **link = first_unexpected(receive->channel, receive->source, receive->tag);
  if (*link) {
    deliver(unlink_message(self, link), receive);
  } else {
    *self->posted_end = receive;
    self->posted_end = &receive->next;
  }
}

static void finish_receive(struct request *request) {
  if (!request->operation) {
    request->source = MPI_PROC_NULL;
    return;
  }
  struct message *message = request->operation->message;
  size_t room = bytes_of(request->data);
  request->source = message->source;
  request->received_tag = message->tag;
  request->bytes = message->bytes < room ? message->bytes : room;
  if (message->is_made_up) scalejudge_has_made_up = true;
  if (message->bytes > room && !message->is_made_up) request->error = MPI_ERR_TRUNCATE;
  unpack(message->data, request->bytes, request->data);
  shared_free(message);
}

struct request sending(struct comm *comm, struct buffer data, int peer, int tag, enum send_mode mode) {
  if (peer == MPI_PROC_NULL) data = NO_DATA;
  return (struct request){.comm = comm, .start = start_send, .data = data, .peer = peer, .tag = tag, .mode = mode};
}

struct request receiving(struct comm *comm, struct buffer data, int peer, int tag) {
  if (peer == MPI_PROC_NULL) data = NO_DATA;
  return (struct request){.comm = comm, .start = start_receive, .finish = finish_receive, .data = data, .peer = peer, .tag = tag};
}

struct request internal(struct request request) {
  request.is_internal = true;
  return request;
}

int check_message(const struct request *request) {
  static int *highest_tag;
  if (!highest_tag) PMPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &highest_tag, &(int){0});
  bool takes_any = request->start == start_receive;
  bool is_peer = request->peer >= 0 && request->peer < peers_of(request->comm)->size;
  if (!is_peer && request->peer != MPI_PROC_NULL && !(takes_any && request->peer == MPI_ANY_SOURCE)) return MPI_ERR_RANK;
  if (!is_counted_down(request->tag, *highest_tag)) watch(TAG, request->tag);
  if ((request->tag < 0 || request->tag > *highest_tag) && !(takes_any && request->tag == MPI_ANY_TAG)) return MPI_ERR_TAG;
  return check_buffer(request->data);
}

bool cancel_message(struct request *request) {
  struct operation *operation = request->operation;
  if (operation->is_done) return false;
  if (request->start == start_receive) {
    struct operation **link = &job->ranks[world_rank].posted;
    while (*link != operation) link = &(*link)->next;
    unlink_receive(&job->ranks[world_rank], link);
  } else {
    struct rank *receiver = &job->ranks[peers_of(request->comm)->members[request->peer]];
    struct message **link = &receiver->unexpected;
    while (*link && (*link)->sender != operation) link = &(*link)->next;
    if (!*link) return false; /* a probe has taken it */
    shared_free(unlink_message(receiver, link));
  }
  complete_operation(operation);
  return true;
}

/* A message that a probe has taken. No real one can be made, so its handle is a number of our own. */
struct taken {
  struct entry entry;
  struct message *message;
  struct comm *comm;
};

enum { FIRST_MESSAGE = 0x10000, MESSAGE_NUMBERS = 0x1000000 };

static MPI_Message message_handle(struct message *message, struct comm *comm) {
  static uintptr_t made;
  struct taken *taken = own_copy(&(struct taken){.message = message, .comm = comm}, sizeof *taken);
  comm->references++;
  add_entry(&taken->entry, MESSAGES, FIRST_MESSAGE + made++ % MESSAGE_NUMBERS);
  return (MPI_Message)taken->entry.key;
}

#ifdef OPEN_MPI
DEFINE_AS(MPI_Fint, Message_c2f, MPI_Message handle) {
  return find_entry(MESSAGES, (uintptr_t)handle) ? (MPI_Fint)(uintptr_t)handle : REAL(Message_c2f)(handle);
}

DEFINE_AS(MPI_Message, Message_f2c, MPI_Fint number) {
  return number >= FIRST_MESSAGE ? (MPI_Message)(uintptr_t)number : REAL(Message_f2c)(number);
}
#endif

int receiving_matched(MPI_Message *handle, struct buffer data, struct request *request) {
  struct taken *taken = find_entry(MESSAGES, (uintptr_t)*handle);
  if (!taken && *handle != MPI_MESSAGE_NO_PROC) return MPI_ERR_REQUEST;
  TRY(check_buffer(data));
  *handle = MPI_MESSAGE_NULL;
  *request = (struct request){.comm = find_comm(MPI_COMM_WORLD), .finish = finish_receive, .data = data};
  if (!taken) return MPI_SUCCESS;
  request->operation = new_operation();
  request->operation->time = virtual_time();
  deliver(taken->message, request->operation);
  if (taken->comm->references > 1) request->comm = taken->comm;
  release_comm(taken->comm);
  remove_entry(&taken->entry);
  free(taken);
  return MPI_SUCCESS;
}

/* Without `flag` it waits. With `handle` it takes the message. */
static int probe(struct comm *comm, int source, int tag, int *flag, MPI_Message *handle, MPI_Status *status) {
  struct request like = receiving(comm, NO_DATA, source, tag);
  TRY(check_message(&like));
  if (flag) *flag = true;
  if (source == MPI_PROC_NULL) {
    if (handle) *handle = MPI_MESSAGE_NO_PROC;
    set_status(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    return MPI_SUCCESS;
  }
  struct message **link;
  struct operation *wanted = &job->ranks[world_rank].probe;
  describe_receive(&like, wanted);
  wanted->room = SIZE_MAX;
  for (bool has_polled = false; !*(link = first_unexpected(channel_of(&like), source, tag)); has_polled = true) {
    if (!flag) {
      wait_for(NULL);
    } else if (!has_polled) {
      poll_failed();
    } else {
      *flag = false;
      wanted->senders = NULL;
      if (handle) *handle = MPI_MESSAGE_NULL;
      return MPI_SUCCESS;
    }
  }
  wanted->senders = NULL;
  if ((*link)->is_made_up) scalejudge_has_made_up = true;
  advance_to((*link)->time);
  set_status(status, (*link)->source, (*link)->tag, (*link)->bytes);
  if (handle) *handle = message_handle(unlink_message(&job->ranks[world_rank], link), comm);
  return MPI_SUCCESS;
}

#define WANTED (int, source), (int, tag), COMM
ON_COMM(Probe, WANTED, (MPI_Status *, status)) { return probe(own, source, tag, NULL, NULL, status); }
ON_COMM(Iprobe, WANTED, (int *, flag), (MPI_Status *, status)) { return probe(own, source, tag, flag, NULL, status); }
ON_COMM(Mprobe, WANTED, (MPI_Message *, message), (MPI_Status *, status)) { return probe(own, source, tag, NULL, message, status); }

ON_COMM(Improbe, WANTED, (int *, flag), (MPI_Message *, message), (MPI_Status *, status)) {
  return probe(own, source, tag, flag, message, status);
}
