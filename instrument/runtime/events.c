/* Records one rank's events, and brings all ranks' together. */
#include "events.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { USUAL_EVENTS = 1 << 23, MOST_EVENTS = 1 << 30, SPIN_BLOCKS = 256, EVENTS_TAG = 20 };
enum { IS_OPEN = -1 }; /* in place of the visits that a node had at the last look */
enum trouble { NO_TROUBLE, IS_CUT, HAS_THREADS, HAS_NO_MEMORY, IS_OFF };

int scalejudge_records_events;

static struct sj_event *own_events;
static int32_t event_count, event_room;
static int own_rank, last_poll_failed;
static _Atomic int trouble = IS_OFF;
static _Atomic(struct sj_node *) recording_root;
static int64_t pending_blocks, executed_blocks;

/* Not malloc: the program may bring its own, compiled with counters. Only the pages in use take memory. */
static struct sj_event *room_for(size_t events) {
  void *room = mmap(NULL, events * sizeof *own_events, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return room == MAP_FAILED ? NULL : room;
}

void scalejudge_start_events(void) {
  const char *setting = getenv("SCALEJUDGE_CLOCK");
  long limit = !setting ? 0 : strcmp(setting, "on") == 0 ? USUAL_EVENTS : atol(setting);
  int ranks;
  if (limit <= 0 || trouble != IS_OFF) return;
  PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
  PMPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
  event_room = (int32_t)((limit < MOST_EVENTS ? limit : MOST_EVENTS) / ranks);
  own_events = room_for((size_t)event_room + 1);
  scalejudge_records_events = own_events != NULL;
  trouble = own_events ? NO_TROUBLE : HAS_NO_MEMORY;
}

int sj_may_record(void) {
  if (!scalejudge_records_events || trouble > IS_CUT) return 0;
  struct sj_node *own = sj_own_root(), *first = NULL;
  if (recording_root == own || atomic_compare_exchange_strong(&recording_root, &first, own)) return 1;
  trouble = HAS_THREADS;
  return 0;
}

/* Only a node that was open at the last look, or has been visited since, can have counted more. */
static int64_t new_blocks_below(struct sj_node *node) {
  int64_t blocks = sj_blocks(node), added = blocks - node->blocks_seen;
  node->blocks_seen = blocks;
  node->visits_seen = sj_visits(node);
  for (struct sj_node *child = node->first_child; child; child = child->next_sibling)
    if (child->visits_seen != sj_visits(child) || child->folds_into) added += new_blocks_below(child);
  return added;
}

/* Nothing has run outside a visit that was open at the last look and still is. */
static int64_t blocks_since_last_look(void) {
  struct sj_node *call = scalejudge_current->region ? sj_node_of(scalejudge_current) : sj_own_root(), *top = call;
  while (top->parent && (top->visits_seen != IS_OPEN || top->open_visit != sj_visits(top) || top->folds_into)) top = top->parent;
  if (top == call && call->counts.region && call->counts.region->kind == SCALEJUDGE_MPI) return 0;
  int64_t added = new_blocks_below(top);
  for (struct sj_node *open = call; open != top->parent; open = open->parent) {
    open->visits_seen = IS_OPEN;
    open->open_visit = sj_visits(open);
  }
  return added;
}

static int64_t counted_blocks, blocks_at_last_event;

int64_t scalejudge_count_blocks(void) { return counted_blocks += blocks_since_last_look(); }

static int64_t new_blocks(void) {
  int64_t before = blocks_at_last_event;
  blocks_at_last_event = scalejudge_count_blocks();
  return blocks_at_last_event - before;
}

static void keep_blocks(int64_t blocks) {
  pending_blocks += blocks;
  executed_blocks += blocks;
}

void sj_note_poll(int has_succeeded) {
  if (!sj_may_record()) return;
  int64_t blocks = new_blocks();
  if (!last_poll_failed || blocks > SPIN_BLOCKS) keep_blocks(blocks);
  last_poll_failed = !has_succeeded;
}

static uint32_t site_of(struct sj_node *node) {
  if (node->folds_into) return site_of(node->folds_into);
  if (!node->site && node->counts.region) node->site = sj_site_below(site_of(node->parent), node->counts.region->key);
  return node->site;
}

int32_t sj_add_event(struct sj_event event) {
  if (event_count == event_room) {
    trouble = IS_CUT;
    return -1;
  }
  keep_blocks(new_blocks());
  event.blocks = pending_blocks;
  event.rank = (uint32_t)own_rank;
  event.site = site_of(sj_node_of(scalejudge_current));
  pending_blocks = last_poll_failed = 0;
  own_events[event_count] = event;
  return event_count++;
}

struct sj_event *sj_event_at(int32_t position) { return &own_events[position]; }

static void end_events(void) {
  if (!sj_may_record()) return;
  keep_blocks(new_blocks());
  if (trouble == NO_TROUBLE) own_events[event_count++] = (struct sj_event){.blocks = pending_blocks, .rank = (uint32_t)own_rank};
}

static void gather_and_replay(MPI_Comm world, int ranks, int32_t *ends, int is_cut, struct sj_replay *result) {
  PMPI_Gather(&event_count, 1, MPI_INT32_T, ends, 1, MPI_INT32_T, 0, world);
  for (int rank = 1; ends && rank < ranks; rank++) ends[rank] += ends[rank - 1];
  size_t count = ends ? (size_t)ends[ranks - 1] + 1 : 0;
  struct sj_event *all = ends ? room_for(count) : NULL;
  int is_ready = all != NULL;
  PMPI_Bcast(&is_ready, 1, MPI_INT, 0, world);
  if (!is_ready) return;
  MPI_Datatype type;
  PMPI_Type_contiguous((int)sizeof *all, MPI_BYTE, &type);
  PMPI_Type_commit(&type);
  if (!all) PMPI_Send(own_events, event_count, type, 0, EVENTS_TAG, world);
  for (int rank = 1; all && rank < ranks; rank++)
    PMPI_Recv(all + ends[rank - 1], ends[rank] - ends[rank - 1], type, rank, EVENTS_TAG, world, MPI_STATUS_IGNORE);
  PMPI_Type_free(&type);
  if (!all) return;
  memcpy(all, own_events, (size_t)event_count * sizeof *all);
  sj_replay(all, ends, ranks, is_cut, result);
  munmap(all, count * sizeof *all);
}

struct sj_replay sj_gather_events(MPI_Comm world) {
  struct sj_replay result = {0};
  int rank, ranks;
  PMPI_Comm_rank(world, &rank);
  PMPI_Comm_size(world, &ranks);
  end_events();
  int32_t *ends = rank == 0 && trouble != IS_OFF ? calloc((size_t)ranks, sizeof *ends) : NULL;
  int own = rank == 0 && !ends && trouble != IS_OFF ? HAS_NO_MEMORY : trouble, worst;
  PMPI_Allreduce(&own, &worst, 1, MPI_INT, MPI_MAX, world);
  if (worst <= IS_CUT) {
    double blocks = (double)executed_blocks;
    PMPI_Reduce(&blocks, &result.blocks_executed, 1, MPI_DOUBLE, MPI_SUM, 0, world);
    gather_and_replay(world, ranks, ends, worst == IS_CUT, &result);
  }
  if (!result.is_made && own != IS_OFF)
    result.failure = worst == IS_OFF        ? "SCALEJUDGE_CLOCK did not reach every rank"
                     : worst == HAS_THREADS ? "several threads of a rank call MPI"
                                            : "there was no memory for the events";
  free(ends);
  return result;
}
