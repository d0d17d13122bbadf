/* Requests, and the calls that wait for them. A handle without a record is the real MPI's: a file's, or a generalized one. */
#include "emulator.h"

static struct request *unused_requests, *freed_while_active;
static int live_requests;

/* A handle is a generalized request that is never completed, and is used again and again. */
static int never_asked(void *state, MPI_Status *status) { return (void)state, (void)status, MPI_SUCCESS; }
static int never_freed(void *state) { return (void)state, MPI_SUCCESS; }
static int never_cancelled(void *state, int is_complete) { return (void)state, (void)is_complete, MPI_SUCCESS; }

void make_request_handles(int count) {
  struct request *requests = own_zeros((size_t)count * sizeof *requests);
  for (struct request *request = requests + count - 1; request >= requests; request--) {
    PMPI_Grequest_start(never_asked, never_freed, never_cancelled, NULL, &request->handle);
    add_entry(&request->entry, REQUESTS, (uintptr_t)request->handle);
    request->next = unused_requests;
    unused_requests = request;
  }
}

static struct request *find_request(MPI_Request handle) { return find_entry(REQUESTS, (uintptr_t)handle); }

void set_status(MPI_Status *status, int source, int tag, size_t bytes) {
  if (status == MPI_STATUS_IGNORE) return;
  status->MPI_SOURCE = source;
  status->MPI_TAG = tag;
  PMPI_Status_set_elements_x(status, MPI_BYTE, (MPI_Count)bytes);
  PMPI_Status_set_cancelled(status, 0);
}

static void set_empty_status(MPI_Status *status) {
  set_status(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
  if (status != MPI_STATUS_IGNORE) status->MPI_ERROR = MPI_SUCCESS;
}

void start_request(struct request *request) {
  request->is_active = true;
  request->is_finished = request->is_cancelled = false;
  request->source = MPI_ANY_SOURCE;
  request->received_tag = MPI_ANY_TAG;
  request->error = MPI_SUCCESS;
  request->bytes = 0;
  if (request->start) request->start(request);
  for (int i = 0; i < request->part_count; i++) start_request(&request->parts[i]);
}

static const struct operation *unfinished(const struct request *request) {
  for (int i = request->part_count - 1; i >= 0; i--) {
    const struct operation *operation = unfinished(&request->parts[i]);
    if (operation) return operation;
  }
  return request->operation && !request->operation->is_done ? request->operation : NULL;
}

bool is_complete(struct request *request) { return !unfinished(request); }

static void finish(struct request *request) {
  if (request->is_finished) return;
  request->is_finished = true;
  if (request->operation) advance_to(request->operation->time);
  for (struct request *part = request->parts; part < request->parts + request->part_count; part++) {
    finish(part);
    request->error = request->error ? request->error : part->error;
    if (part->source == MPI_ANY_SOURCE) continue;
    request->source = part->source;
    request->received_tag = part->received_tag;
    request->bytes = part->bytes;
  }
  if (request->finish && !request->is_cancelled) request->finish(request);
  shared_free(request->operation);
  request->operation = NULL;
}

static void hold_resources(struct request *request, int change) {
  if (request->data.count) hold_type(request->data.type, change);
  for (int i = 0; i < request->part_count; i++) hold_resources(&request->parts[i], change);
}

static void release(struct request *request) {
  hold_resources(request, -1);
  if (request->plan) free_plan(request->plan);
  if (request->comm) release_comm(request->comm);
  free(request->parts);
  live_requests--;
  request->is_in_use = false;
  request->next = unused_requests;
  unused_requests = request;
}

/* The program learns in some other way that such a receive has its data, so each wait looks at them. */
static void finish_freed_requests(void) {
  for (struct request **link = &freed_while_active; *link;) {
    struct request *request = *link;
    if (!is_complete(request)) {
      link = &request->next;
      continue;
    }
    *link = request->next;
    finish(request);
    release(request);
  }
}

int await(struct request *request, MPI_Status *status) {
  for (const struct operation *operation; (operation = unfinished(request));) wait_for(operation);
  finish(request);
  finish_freed_requests();
  set_status(status, request->source, request->received_tag, request->bytes);
  if (request->is_cancelled && status != MPI_STATUS_IGNORE) PMPI_Status_set_cancelled(status, 1);
  return request->error;
}

int run_request(struct request request, MPI_Status *status) {
  start_request(&request);
  int error = await(&request, status);
  free(request.parts);
  return error;
}

static struct request *with_handle(struct request described, MPI_Request *handle) {
  watch(LIVE_REQUESTS, ++live_requests);
  if (!unused_requests) make_request_handles(16);
  struct request *request = unused_requests;
  unused_requests = request->next;
  described.entry = request->entry;
  described.handle = *handle = request->handle;
  *request = described;
  request->is_in_use = true;
  if (request->comm) request->comm->references++;
  if (request->plan) request->plan = keep_plan(request->plan);
  hold_resources(request, 1);
  return request;
}

int defer_request(struct request request, MPI_Request *handle) {
  start_request(with_handle(request, handle));
  return MPI_SUCCESS;
}

int keep_request(struct request described, MPI_Request *handle) {
  struct request *request = with_handle(described, handle);
  request->is_persistent = true;
  /* Ranks may start these in different orders, so each counts its own rounds. */
  if (request->plan) request->plan->sequence = (uint64_t)++request->comm->collectives[1] << 33;
  return MPI_SUCCESS;
}

int completed_request(MPI_Request *handle) { return defer_request((struct request){.comm = find_comm(MPI_COMM_WORLD)}, handle); }

enum progress { INACTIVE, PENDING, PENDING_IN_REAL_MPI, COMPLETE };

static enum progress progress_of(MPI_Request handle) {
  if (handle == MPI_REQUEST_NULL) return INACTIVE;
  struct request *request = find_request(handle);
  if (request && !request->is_in_use) fatal_error("MPI_Wait", MPI_ERR_REQUEST);
  if (request) return !request->is_active ? INACTIVE : is_complete(request) ? COMPLETE : PENDING;
  int is_done = 0;
  return REAL(Request_get_status)(handle, &is_done, MPI_STATUS_IGNORE) || is_done ? COMPLETE : PENDING_IN_REAL_MPI;
}

/* Waits for the request, and frees it. */
static int conclude(const char *call, MPI_Request *handle, MPI_Status *status) {
  enum progress progress;
  while ((progress = progress_of(*handle)) == PENDING_IN_REAL_MPI) poll_failed();
  if (progress == INACTIVE) {
    set_empty_status(status);
    return MPI_SUCCESS;
  }
  struct request *request = find_request(*handle);
  if (!request) return REAL(Wait)(handle, status);
  int error = await(request, status);
  if (error) raise_on_comm(request->comm, call, error);
  request->is_active = false;
  if (!request->is_persistent) {
    release(request);
    *handle = MPI_REQUEST_NULL;
  }
  return error;
}

/* With the outcome of each in its status, as the calls that complete several give it. */
static int conclude_one_of_several(const char *call, MPI_Request *handle, MPI_Status *statuses, int position) {
  MPI_Status *status = statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[position];
  int error = conclude(call, handle, status);
  if (status != MPI_STATUS_IGNORE) status->MPI_ERROR = error;
  return error ? MPI_ERR_IN_STATUS : MPI_SUCCESS;
}

struct survey {
  int counts[COMPLETE + 1], first_complete;
};

static struct survey survey_of(int count, const MPI_Request *handles) {
  struct survey survey = {{0}, MPI_UNDEFINED};
  for (int i = count - 1; i >= 0; i--) {
    enum progress progress = progress_of(handles[i]);
    survey.counts[progress]++;
    if (progress == COMPLETE) survey.first_complete = i;
  }
  return survey;
}

static bool has_pending(struct survey survey) { return survey.counts[PENDING] || survey.counts[PENDING_IN_REAL_MPI]; }

/* Until one of the requests is complete, or none is active. A poll gives up after the others have had their turns. */
static struct survey look_for_any(int count, const MPI_Request *handles, bool is_poll) {
  for (bool is_last = false;; is_last = is_poll) {
    struct survey survey = survey_of(count, handles);
    if (survey.counts[COMPLETE] || !has_pending(survey) || is_last) return survey;
    if (is_poll || survey.counts[PENDING_IN_REAL_MPI])
      poll_failed();
    else
      wait_for(NULL);
  }
}

static int conclude_all(const char *call, int count, MPI_Request *handles, MPI_Status *statuses) {
  int error = MPI_SUCCESS;
  /* The last is likely to complete last, and each wait is a switch of ranks. */
  for (int i = count - 1; i >= 0; i--) error |= conclude_one_of_several(call, &handles[i], statuses, i);
  return error;
}

static int conclude_any(const char *call, int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status) {
  struct survey survey = look_for_any(count, handles, flag != NULL);
  *index = survey.first_complete;
  if (flag) *flag = survey.counts[COMPLETE] || !has_pending(survey);
  if (survey.counts[COMPLETE]) return conclude(call, &handles[*index], status);
  if (!has_pending(survey)) set_empty_status(status);
  return MPI_SUCCESS;
}

static int conclude_some(const char *call, bool is_poll, int count, MPI_Request *handles, int *done, int *indices,
                         MPI_Status *statuses) {
  struct survey survey = look_for_any(count, handles, is_poll);
  int error = MPI_SUCCESS;
  *done = survey.counts[INACTIVE] == count ? MPI_UNDEFINED : 0;
  for (int i = 0; survey.counts[COMPLETE] && i < count; i++) {
    if (progress_of(handles[i]) != COMPLETE) continue;
    error |= conclude_one_of_several(call, &handles[i], statuses, *done);
    indices[(*done)++] = i;
  }
  return error;
}

/* Outside the ranks, all requests are the real MPI's. */
#define ON_REQUESTS(name, ...)                                             \
  static int body_##name(const char *call, MAP(DECLARED, __VA_ARGS__));    \
  DEFINE(name, MAP(DECLARED, __VA_ARGS__)) {                               \
    if (world_rank < 0) return REAL(name)(MAP(PASSED, __VA_ARGS__));       \
    ENTER(name);                                                           \
    return body_##name("MPI_" #name, MAP(PASSED, __VA_ARGS__));            \
  }                                                                        \
  static int body_##name(__attribute__((unused)) const char *call, MAP(DECLARED, __VA_ARGS__))
#define HANDLE (MPI_Request *, handle)
#define HANDLES (int, count), (MPI_Request *, handles)
#define STATUS (MPI_Status *, status)

ON_REQUESTS(Wait, HANDLE, STATUS) { return conclude(call, handle, status); }
ON_REQUESTS(Waitall, HANDLES, STATUS) { return conclude_all(call, count, handles, status); }
ON_REQUESTS(Waitany, HANDLES, (int *, index), STATUS) { return conclude_any(call, count, handles, index, NULL, status); }
ON_REQUESTS(Test, HANDLE, (int *, flag), STATUS) { return conclude_any(call, 1, handle, &(int){0}, flag, status); }

ON_REQUESTS(Testany, HANDLES, (int *, index), (int *, flag), STATUS) {
  return conclude_any(call, count, handles, index, flag, status);
}

ON_REQUESTS(Waitsome, HANDLES, (int *, done), (int *, indices), STATUS) {
  return conclude_some(call, false, count, handles, done, indices, status);
}

ON_REQUESTS(Testsome, HANDLES, (int *, done), (int *, indices), STATUS) {
  return conclude_some(call, true, count, handles, done, indices, status);
}

ON_REQUESTS(Testall, HANDLES, (int *, flag), STATUS) {
  if (has_pending(survey_of(count, handles))) poll_failed();
  *flag = !has_pending(survey_of(count, handles));
  return *flag ? conclude_all(call, count, handles, status) : MPI_SUCCESS;
}

ON_REQUESTS(Request_get_status, (MPI_Request, handle), (int *, flag), STATUS) {
  struct survey survey = look_for_any(1, &handle, true);
  struct request *request = find_request(handle);
  if (!request && !survey.counts[INACTIVE]) return REAL(Request_get_status)(handle, flag, status);
  *flag = !has_pending(survey);
  if (survey.counts[INACTIVE]) set_empty_status(status);
  return survey.counts[COMPLETE] ? await(request, status) : MPI_SUCCESS;
}

ON_REQUESTS(Start, HANDLE) {
  struct request *request = find_request(*handle);
  if (!request) return REAL(Start)(handle);
  if (!request->is_in_use) fatal_error(call, MPI_ERR_REQUEST);
  if (!request->is_persistent || request->is_active) return raise_on_comm(request->comm, call, MPI_ERR_REQUEST);
  start_request(request);
  return MPI_SUCCESS;
}

ON_REQUESTS(Startall, HANDLES) {
  for (int i = 0; i < count; i++) TRY(body_Start(call, &handles[i]));
  return MPI_SUCCESS;
}

ON_REQUESTS(Cancel, HANDLE) {
  struct request *request = find_request(*handle);
  if (!request) return REAL(Cancel)(handle);
  if (request->is_active && !request->plan && request->operation && cancel_message(request)) request->is_cancelled = true;
  return MPI_SUCCESS;
}

ON_REQUESTS(Request_free, HANDLE) {
  struct request *request = find_request(*handle);
  if (!request) return REAL(Request_free)(handle);
  if (!request->is_in_use) fatal_error(call, MPI_ERR_REQUEST);
  *handle = MPI_REQUEST_NULL;
  if (!request->is_active) {
    release(request);
    return MPI_SUCCESS;
  }
  request->next = freed_while_active;
  freed_while_active = request;
  finish_freed_requests();
  return MPI_SUCCESS;
}
