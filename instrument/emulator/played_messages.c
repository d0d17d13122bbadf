/* The messages of absent ranks in a target run.
 *
 * Ranks of one program mostly do alike. So what an absent rank would send is taken from what a present one has sent:
 * best of all, from the receiver's own message in the same direction. A message is made up only when no rank can go
 * on, since until then a better model may come. */
#include "emulator.h"

enum { MOST_PEERS = 26, MOST_MODELS = 160, FEWEST_MODELS = 8, MOST_MODEL_BYTES = 1 << 28 };
/* What speaks for a model. */
enum { SAME_TAG = 16, OWN_AND_UNUSED = 8, SAME_SIZE = 6, SAME_DIRECTION = 4, SAME_PAIR = 3, TOO_LONG = -10 };
enum { ZEROS = -100, NO_ANSWER = -101, SURE = SAME_TAG + OWN_AND_UNUSED };

static struct message *copy_of(const struct message *original, size_t bytes) {
  return memcpy(shared_alloc(sizeof *original + bytes), original, sizeof *original + bytes);
}

/* The launcher may run these too. */
void note_peer(int peer) {
  static int peers[MOST_PEERS], count;
  if (job->present_count == job->size) return;
  for (int i = 0; i < count; i++)
    if (peers[i] == peer) return;
  if (count < MOST_PEERS) report("peer\t%d\t%d\n", world_rank, peers[count++] = peer);
}

void keep_as_model(const struct message *message, int receiver) {
  if (job->present_count == job->size) return;
  note_peer(receiver);
  struct message **link = &job->ranks[world_rank].sent, *copy = copy_of(message, message->bytes);
  copy->next = *link;
  *link = copy;
  size_t bytes = 0;
  for (int kept = 0; *link && kept < MOST_MODELS && (kept < FEWEST_MODELS || bytes < MOST_MODEL_BYTES); kept++) {
    bytes += (*link)->bytes;
    link = &(*link)->next;
  }
  for (struct message *old; (old = *link); shared_free(old)) *link = old->next;
}

struct answer {
  int score, receiver;
  const struct operation *receive;
  struct message *model;
};

static bool is_absent(const struct operation *receive, int rank) { return !is_present(receive->senders->members[rank]); }

static int score_of(const struct message *model, const struct operation *receive) {
  int ranks = receive->senders->size, source = receive->source;
  bool is_own = model->source == receive->destination, is_unused = is_own && !model->is_answered;
  bool has_tag = receive->tag == MPI_ANY_TAG || receive->tag == model->tag;
  int score = has_tag * SAME_TAG + is_unused * OWN_AND_UNUSED;
  score += model->bytes == receive->room ? SAME_SIZE : model->bytes > receive->room ? TOO_LONG : 0;
  if (source == MPI_ANY_SOURCE) {
    bool serves = is_own ? is_unused && is_absent(receive, model->destination) : model->destination == receive->destination;
    return serves && has_tag ? score : NO_ANSWER;
  }
  if (((int64_t)model->destination - model->source - receive->destination + source) % ranks == 0) return score + SAME_DIRECTION;
  return score + SAME_PAIR * (model->destination == (is_own ? source : receive->destination));
}

/* Of equal models, the rank's own are used up in their order, and of others the newest is taken. */
static void look_among(int sender, struct answer *best) {
  for (struct message *model = job->ranks[sender].sent; model; model = model->next) {
    int score = model->channel == best->receive->channel ? score_of(model, best->receive) : NO_ANSWER;
    bool is_earlier = score == best->score && score != NO_ANSWER && sender == best->receiver && !model->is_answered;
    if (score > best->score || is_earlier) best->score = score, best->model = model;
  }
}

/* With no model, a named sender gives zeros. A rank that only polls for any sender gets what it has sent, and no more. */
static struct answer answer_to(const struct operation *receive, int receiver) {
  bool is_named = receive->source != MPI_ANY_SOURCE;
  struct answer best = {is_named ? ZEROS : NO_ANSWER, receiver, receive, NULL};
  if (is_named && !is_absent(receive, receive->source)) return (struct answer){.score = NO_ANSWER};
  look_among(receiver, &best);
  for (int seat = 0; seat < job->present_count && best.score < SURE; seat++)
    if (job->present[seat] != receiver && (is_named || job->ranks[receiver].state == WAITING)) look_among(job->present[seat], &best);
  return best;
}

/* Null if the receive takes any sender, and none is absent. */
static struct message *made_up(struct answer answer) {
  const struct operation *receive = answer.receive;
  int source = receive->source, *next = &job->ranks[answer.receiver].next_sender;
  bool is_own = answer.model && answer.model->source == receive->destination;
  if (source == MPI_ANY_SOURCE && is_own) source = answer.model->destination;
  for (int tried = 0; source == MPI_ANY_SOURCE; tried++) {
    if (tried == receive->senders->size) return NULL;
    *next = (*next + 1) % receive->senders->size;
    if (is_absent(receive, *next)) source = *next;
  }
  size_t bytes = answer.model ? answer.model->bytes : receive->room == SIZE_MAX ? 0 : receive->room;
  if (bytes > receive->room) bytes = receive->room;
  struct message *message = answer.model ? copy_of(answer.model, bytes) : shared_zeros(sizeof *message + bytes);
  int tag = receive->tag == MPI_ANY_TAG ? message->tag : receive->tag;
  *message = (struct message){.channel = receive->channel, .source = source, .tag = tag, .bytes = bytes, .is_made_up = true};
  if (is_own) answer.model->is_answered = true;
  return message;
}

static struct answer better(struct answer one, struct answer other) { return other.score > one.score ? other : one; }

static struct answer best_for(int number) {
  const struct rank *rank = &job->ranks[number];
  struct answer best = {.score = NO_ANSWER};
  if (rank->state != WAITING && rank->state != POLLING) return best;
  if (rank->state == WAITING && rank->awaited) return rank->awaited->senders ? answer_to(rank->awaited, number) : best;
  if (rank->probe.senders) best = answer_to(&rank->probe, number);
  int looked = 0;
  for (const struct operation *receive = rank->posted; receive && best.score < SURE && looked < MOST_MODELS; receive = receive->next) {
    struct answer answer = answer_to(receive, number);
    looked += answer.score != NO_ANSWER;
    best = better(best, answer);
  }
  return best;
}

/* A rank that has posted a receive for every other gets them all in one pass. */
static bool answer_up_to(struct answer last) {
  struct rank *rank = &job->ranks[last.receiver];
  for (struct operation **link = &rank->posted; *link;) {
    bool is_last = *link == last.receive, is_alike = (*link)->tag == last.receive->tag && (*link)->channel == last.receive->channel;
    struct answer answer = answer_to(*link, last.receiver);
    bool is_due = answer.score != NO_ANSWER && (is_last || answer.score >= SURE || (is_alike && answer.score >= last.score));
    struct message *message = is_due ? made_up(answer) : NULL;
    if (message)
      deliver_to(rank, link, message);
    else
      link = &(*link)->next;
    if (is_last) return message || answer.score == NO_ANSWER;
  }
  return false;
}

bool make_up_message(void) {
  struct answer best = {.score = NO_ANSWER};
  /* The ranks take turns at this too, so that one with many messages to come does not hold up the others. */
  int first = job->ranks[job->running].seat + 1;
  for (int step = 0; step < job->present_count && best.score < SURE; step++)
    best = better(best, best_for(job->present[(first + step) % job->present_count]));
  if (best.score == NO_ANSWER) return false;
  /* A rank that polls may have more to do, and then more to send. */
  for (int seat = 0; best.score == ZEROS && job->idle_polls < (uint64_t)job->present_count && seat < job->present_count; seat++)
    if (job->ranks[job->present[seat]].state == POLLING) return false;
  if (best.receive != &job->ranks[best.receiver].probe) return answer_up_to(best);
  struct message *message = made_up(best);
  if (message) arrive(message, best.receiver);
  return message != NULL;
}

void retire(int number) {
  struct rank *rank = &job->ranks[number];
  rank->is_present = false;
  for (struct message *message = rank->unexpected; message; message = message->next)
    if (message->sender) complete_operation(message->sender);
  release_played();
}
