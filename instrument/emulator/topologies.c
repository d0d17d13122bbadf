/* Grids and graphs. Ranks are never reordered. Each rank keeps its neighbours, in the order of MPI's exchanges. */
#include "emulator.h"

#define MADE (MPI_Comm *, made)
#define LIST(name) (const int *, name)
#define RESULT(name) (int *, name)
#define REQUIRE(wanted)                                   \
  const struct topology *topology = own->topology;        \
  if (!topology || topology->kind != (wanted)) return MPI_ERR_TOPOLOGY

static int *new_list(int length) { return own_zeros((size_t)length * sizeof(int)); }
static int *copied(const int *list, int length) { return own_copy(list, (size_t)length * sizeof *list); }

static void copy_out(int *to, int room, const int *list, int length) {
  for (int i = 0; i < room && i < length; i++) to[i] = list[i];
}

void release_topology(struct topology *topology) {
  if (!topology || --topology->references) return;
  void *lists[] = {topology->extents, topology->periods,      topology->index,          topology->edges,
                   topology->sources, topology->destinations, topology->source_weights, topology->destination_weights, topology};
  for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) free(lists[i]);
}

static struct topology *add_topology(struct comm *comm, struct topology topology) {
  topology.references = 1;
  return comm->topology = own_copy(&topology, sizeof topology);
}

ASK_COMM(Topo_test, COMM, RESULT(kind)) { return *kind = own->topology ? own->topology->kind : MPI_UNDEFINED, MPI_SUCCESS; }

static int stride_of(const struct topology *grid, int direction) {
  int stride = 1;
  for (int later = direction + 1; later < grid->dimensions; later++) stride *= grid->extents[later];
  return stride;
}

static int coordinate_of(const struct topology *grid, int rank, int direction) {
  return rank / stride_of(grid, direction) % grid->extents[direction];
}

static int shifted(const struct topology *grid, int rank, int direction, int64_t by) {
  int64_t extent = grid->extents[direction], from = coordinate_of(grid, rank, direction), to = from + by;
  if (!grid->periods[direction] && (to < 0 || to >= extent)) return MPI_PROC_NULL;
  return rank + (int)((to % extent + extent) % extent - from) * stride_of(grid, direction);
}

static void add_grid(struct comm *comm, int dimensions, const int *extents, const int *periods) {
  struct topology *grid = add_topology(comm, (struct topology){.kind = MPI_CART, .dimensions = dimensions});
  grid->extents = copied(extents, dimensions);
  grid->periods = new_list(dimensions);
  for (int direction = 0; direction < dimensions; direction++) grid->periods[direction] = periods[direction] != 0;
  grid->in_degree = grid->out_degree = 2 * dimensions;
  grid->sources = new_list(2 * dimensions);
  for (int side = 0; side < 2 * dimensions; side++) grid->sources[side] = shifted(grid, comm->rank, side / 2, side % 2 ? 1 : -1);
  grid->destinations = copied(grid->sources, 2 * dimensions);
}

static int count_cells(const struct comm *comm, int dimensions, const int *extents, int *cells) {
  int64_t count = 1;
  if (is_inter(comm)) return MPI_ERR_COMM;
  if (dimensions < 0) return MPI_ERR_DIMS;
  for (int direction = 0; direction < dimensions; direction++)
    if (extents[direction] <= 0 || (count *= extents[direction]) > group_of(comm)->size) return MPI_ERR_ARG;
  *cells = (int)count;
  return MPI_SUCCESS;
}

static struct wish first_ranks(const struct comm *parent, int rank, const void *count) {
  return (void)parent, (struct wish){.colour = rank < *(const int *)count ? 0 : MPI_UNDEFINED};
}

static struct wish by_dropped_coordinates(const struct comm *parent, int rank, const void *remains) {
  const struct topology *grid = parent->topology;
  int colour = 0;
  for (int direction = 0; direction < grid->dimensions; direction++)
    if (!((const int *)remains)[direction]) colour = colour * grid->extents[direction] + coordinate_of(grid, rank, direction);
  return (struct wish){.colour = colour};
}

ON_COMM(Cart_create, COMM, (int, dimensions), LIST(extents), LIST(periods), (int, may_reorder), MADE) {
  int cells;
  TRY(count_cells(own, dimensions, extents, &cells));
  struct comm *grid = split_comm(own, first_ranks, &cells);
  if (grid) add_grid(grid, dimensions, extents, periods);
  *made = publish_comm(grid, own);
  return MPI_SUCCESS;
}

ASK_COMM(Cart_map, COMM, (int, dimensions), LIST(extents), LIST(periods), RESULT(rank)) {
  int cells;
  TRY(count_cells(own, dimensions, extents, &cells));
  *rank = own->rank < cells ? own->rank : MPI_UNDEFINED;
  return MPI_SUCCESS;
}

ON_COMM(Cart_sub, COMM, LIST(remains), MADE) {
  REQUIRE(MPI_CART);
  int kept = 0, *extents = new_list(topology->dimensions), *periods = new_list(topology->dimensions);
  for (int direction = 0; direction < topology->dimensions; direction++)
    if (remains[direction]) {
      extents[kept] = topology->extents[direction];
      periods[kept++] = topology->periods[direction];
    }
  struct comm *grid = split_comm(own, by_dropped_coordinates, remains);
  add_grid(grid, kept, extents, periods);
  free(extents);
  free(periods);
  *made = publish_comm(grid, own);
  return MPI_SUCCESS;
}

ASK_COMM(Cartdim_get, COMM, RESULT(dimensions)) {
  REQUIRE(MPI_CART);
  *dimensions = topology->dimensions;
  return MPI_SUCCESS;
}

ASK_COMM(Cart_coords, COMM, (int, rank), (int, room), RESULT(coordinates)) {
  REQUIRE(MPI_CART);
  if (rank < 0 || rank >= group_of(own)->size) return MPI_ERR_RANK;
  for (int direction = 0; direction < topology->dimensions && direction < room; direction++)
    coordinates[direction] = coordinate_of(topology, rank, direction);
  return MPI_SUCCESS;
}

ASK_COMM(Cart_get, COMM, (int, room), RESULT(extents), RESULT(periods), RESULT(coordinates)) {
  REQUIRE(MPI_CART);
  copy_out(extents, room, topology->extents, topology->dimensions);
  copy_out(periods, room, topology->periods, topology->dimensions);
  return body_Cart_coords(own, comm, own->rank, room, coordinates);
}

ASK_COMM(Cart_rank, COMM, LIST(coordinates), RESULT(rank)) {
  REQUIRE(MPI_CART);
  int found = 0;
  for (int direction = 0; direction < topology->dimensions; direction++)
    if ((found = shifted(topology, found, direction, coordinates[direction])) == MPI_PROC_NULL) return MPI_ERR_ARG;
  *rank = found;
  return MPI_SUCCESS;
}

ASK_COMM(Cart_shift, COMM, (int, direction), (int, by), RESULT(source), RESULT(destination)) {
  REQUIRE(MPI_CART);
  if (direction < 0 || direction >= topology->dimensions) return MPI_ERR_DIMS;
  *source = shifted(topology, own->rank, direction, -(int64_t)by);
  *destination = shifted(topology, own->rank, direction, by);
  return MPI_SUCCESS;
}

static int first_edge(const struct topology *graph, int node) { return node ? graph->index[node - 1] : 0; }

ON_COMM(Graph_create, COMM, (int, nodes), LIST(index), LIST(edges), (int, may_reorder), MADE) {
  if (nodes < 0 || nodes > group_of(own)->size) return MPI_ERR_ARG;
  struct comm *result = split_comm(own, first_ranks, &nodes);
  if (result) {
    struct topology *graph = add_topology(result, (struct topology){.kind = MPI_GRAPH, .nodes = nodes});
    graph->index = copied(index, nodes);
    graph->edges = copied(edges, index[nodes - 1]);
    graph->in_degree = graph->out_degree = index[own->rank] - first_edge(graph, own->rank);
    graph->sources = copied(edges + first_edge(graph, own->rank), graph->in_degree);
    graph->destinations = copied(graph->sources, graph->in_degree);
  }
  *made = publish_comm(result, own);
  return MPI_SUCCESS;
}

ASK_COMM(Graph_map, COMM, (int, nodes), LIST(index), LIST(edges), RESULT(rank)) {
  *rank = own->rank < nodes ? own->rank : MPI_UNDEFINED;
  return MPI_SUCCESS;
}

ASK_COMM(Graphdims_get, COMM, RESULT(nodes), RESULT(edges)) {
  REQUIRE(MPI_GRAPH);
  *nodes = topology->nodes;
  *edges = first_edge(topology, topology->nodes);
  return MPI_SUCCESS;
}

ASK_COMM(Graph_get, COMM, (int, index_room), (int, edge_room), RESULT(index), RESULT(edges)) {
  REQUIRE(MPI_GRAPH);
  copy_out(index, index_room, topology->index, topology->nodes);
  copy_out(edges, edge_room, topology->edges, first_edge(topology, topology->nodes));
  return MPI_SUCCESS;
}

ASK_COMM(Graph_neighbors_count, COMM, (int, rank), RESULT(count)) {
  REQUIRE(MPI_GRAPH);
  if (rank < 0 || rank >= topology->nodes) return MPI_ERR_RANK;
  *count = topology->index[rank] - first_edge(topology, rank);
  return MPI_SUCCESS;
}

ASK_COMM(Graph_neighbors, COMM, (int, rank), (int, room), RESULT(neighbours)) {
  int count;
  TRY(body_Graph_neighbors_count(own, comm, rank, &count));
  copy_out(neighbours, room, own->topology->edges + first_edge(own->topology, rank), count);
  return MPI_SUCCESS;
}

ON_COMM(Dist_graph_create_adjacent, COMM, (int, in_degree), LIST(sources), LIST(source_weights), (int, out_degree),
        LIST(destinations), LIST(destination_weights), (MPI_Info, info), (int, may_reorder), MADE) {
  if (in_degree < 0 || out_degree < 0) return MPI_ERR_ARG;
  struct comm *result = private_copy(own);
  struct topology *graph = add_topology(result, (struct topology){.kind = MPI_DIST_GRAPH, .in_degree = in_degree, .out_degree = out_degree});
  graph->is_weighted = source_weights != MPI_UNWEIGHTED && destination_weights != MPI_UNWEIGHTED;
  graph->sources = copied(sources, in_degree);
  graph->destinations = copied(destinations, out_degree);
  graph->source_weights = graph->is_weighted ? copied(source_weights, in_degree) : NULL;
  graph->destination_weights = graph->is_weighted ? copied(destination_weights, out_degree) : NULL;
  *made = publish_comm(result, own);
  return MPI_SUCCESS;
}

/* An edge, as the rank at one of its ends keeps it. Each rank has a list of these in the arena, which any rank adds to. */
struct edge {
  struct edge *next;
  int other, weight;
};

static void add_edge(struct edge **list, int other, int weight) {
  struct edge *edge = shared_alloc(sizeof *edge);
  *edge = (struct edge){*list, other, weight};
  *list = edge;
}

static int take_edges(struct edge *list, int **others, int **weights) {
  int degree = 0;
  for (const struct edge *edge = list; edge; edge = edge->next) degree++;
  *others = new_list(degree);
  *weights = new_list(degree);
  for (int i = degree - 1; i >= 0; i--) {
    struct edge *edge = list;
    (*others)[i] = edge->other;
    (*weights)[i] = edge->weight;
    list = edge->next;
    shared_free(edge);
  }
  return degree;
}

ON_COMM(Dist_graph_create, COMM, (int, count), LIST(sources), LIST(degrees), LIST(destinations), LIST(weights),
        (MPI_Info, info), (int, may_reorder), MADE) {
  int size = group_of(own)->size;
  struct comm *result = private_copy(own);
  struct edge **incoming = leads(own) ? shared_zeros(2 * (size_t)size * sizeof *incoming) : NULL;
  broadcast(result, &incoming, sizeof incoming, leader_of(group_of(own)));
  struct edge **outgoing = incoming + size;
  for (int i = 0, edge = 0; i < count; i++)
    for (int end = edge + degrees[i]; edge < end; edge++) {
      if (sources[i] < 0 || sources[i] >= size || destinations[edge] < 0 || destinations[edge] >= size) return MPI_ERR_RANK;
      add_edge(&outgoing[sources[i]], destinations[edge], weights == MPI_UNWEIGHTED ? 1 : weights[edge]);
      add_edge(&incoming[destinations[edge]], sources[i], weights == MPI_UNWEIGHTED ? 1 : weights[edge]);
    }
  barrier(result);
  struct topology *graph = add_topology(result, (struct topology){.kind = MPI_DIST_GRAPH, .is_weighted = weights != MPI_UNWEIGHTED});
  graph->in_degree = take_edges(incoming[own->rank], &graph->sources, &graph->source_weights);
  graph->out_degree = take_edges(outgoing[own->rank], &graph->destinations, &graph->destination_weights);
  barrier(result);
  if (leads(own)) shared_free(incoming);
  if (job->is_target && job->present_count < job->size) scalejudge_has_made_up = true; /* the absent ranks' edges are missing */
  *made = publish_comm(result, own);
  return MPI_SUCCESS;
}

ASK_COMM(Dist_graph_neighbors_count, COMM, RESULT(in_degree), RESULT(out_degree), RESULT(is_weighted)) {
  REQUIRE(MPI_DIST_GRAPH);
  *in_degree = topology->in_degree;
  *out_degree = topology->out_degree;
  *is_weighted = topology->is_weighted;
  return MPI_SUCCESS;
}

ASK_COMM(Dist_graph_neighbors, COMM, (int, in_room), RESULT(sources), RESULT(source_weights), (int, out_room),
         RESULT(destinations), RESULT(destination_weights)) {
  REQUIRE(MPI_DIST_GRAPH);
  copy_out(sources, in_room, topology->sources, topology->in_degree);
  copy_out(destinations, out_room, topology->destinations, topology->out_degree);
  if (!topology->is_weighted) return MPI_SUCCESS;
  if (source_weights != MPI_UNWEIGHTED) copy_out(source_weights, in_room, topology->source_weights, topology->in_degree);
  if (destination_weights != MPI_UNWEIGHTED) copy_out(destination_weights, out_room, topology->destination_weights, topology->out_degree);
  return MPI_SUCCESS;
}
