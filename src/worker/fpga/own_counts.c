/*
 * In the trie of a layer's depth, an own cell is a node, and the lanes count the nodes under it.
 * The nodes above the cells come first, each as a cell with nothing under it. The others come by
 * rising lowest place, as heads do, so the first tiles are soon scored while the next are counted.
 */
#include "worker/fpga/own_counts.h"

#include <math.h>
#include <string.h>

/* Sending a node's counts back takes about as long as counting so many chunks. */
#define SENDING_CHUNKS 8

/* A tile's nodes are worked out so many at a time, which keeps them in the cache. */
#define NODES_AT_ONCE 1024

/* The next layer is counted ahead only if that takes no more than this share of the memory left. */
#define AHEAD_MEMORY_SHARE 0.125

struct Counting
{
	Arena arena;
	const Plan *plan; /* of the layer in hand, which has the same size of head */
	OwnCounts *own;
	int head_size;
	int tail_size;
	const Instruction *trie;
	Cell *cells;
	size_t n_cells;
	size_t n_done; /* cells whose counts have all come back */
	Stretch asked; /* last */
};

/* Where the cell's node is in the trie that has so many levels under it. */
static uint32_t *
counts_under(const Counting *counting, const Cell *cell, int depth)
{
	uint32_t *counts = counting->own->tries[cell->size + depth];

	for (int i = 0; i < cell->size; i++)
		counts += node_offset(counting->plan, depth + 1 + i, cell->places[i], cell->states[i]);
	return counts;
}

static Cell
with_member(Cell cell, int place, int state)
{
	cell.places[cell.size] = (uint8_t) place;
	cell.states[cell.size++] = (uint8_t) state;
	return cell;
}

/* Lists the own cells of this size that go on from this one with places from `lowest` on. */
static void
list_cells(Counting *counting, Cell cell, int size, int lowest)
{
	const Plan *plan = counting->plan;

	if (cell.size == size)
		counting->cells[counting->n_cells++] = cell;
	else if (job_poll_at(counting->own->arena.job, counting->n_cells))
		for (int place = lowest; place <= plan->query->n_columns - size + cell.size; place++)
			for (int state = 0; state < plan->n_states[place] - 1; state++)
				list_cells(counting, with_member(cell, place, state), size, place + 1);
}

/* NULL if the job fails. */
static Counting *
counting_open(OwnCounts *own, const Plan *plan, int size)
{
	const int head_size = plan->head_size, n_columns = plan->query->n_columns;
	Arena arena = arena_open(own->arena.job);
	Counting *counting = NEW(arena, Counting);
	Counting opened = {.arena = arena,
					   .plan = plan,
					   .own = own,
					   .head_size = head_size,
					   .tail_size = size - head_size,
					   .trie = list_trie(arena, plan, size - head_size),
					   .cells = NEW_UNZEROED(arena, Cell, trie_nodes(plan, head_size, n_columns))};

	for (int depth = 0; depth <= size; depth++)
		if (!own->tries[depth])
			own->tries[depth] = NEW_ARRAY(own->arena, uint32_t, trie_nodes(plan, depth, n_columns));
	for (int cell_size = 0; cell_size <= head_size && job_ok(arena.job); cell_size++)
		list_cells(&opened, (Cell){0}, cell_size, 0);
	if (!job_ok(arena.job))
	{
		arena_close(arena);
		return NULL;
	}
	*counting = opened;
	return counting;
}

static void
counting_close(Counting **counting)
{
	if (*counting)
		arena_close((*counting)->arena);
	*counting = NULL;
}

void
own_counts_forget(OwnCounts *own, int first_depth)
{
	counting_close(&own->present);
	counting_close(&own->ahead);
	own->n_whole = LESSER(own->n_whole, first_depth);
	for (int depth = own->n_whole; depth <= MAX_LAYER_SIZE; depth++)
	{
		arena_free(own->arena, own->tries[depth]);
		own->tries[depth] = NULL;
	}
}

bool
own_counts_begin_layer(OwnCounts *own, const Plan *plan)
{
	const LayerQuery *query = plan->query;
	const bool has_same_columns = own->n_columns == query->n_columns;

	if (own->ahead && has_same_columns && own->ahead->head_size == plan->head_size &&
		own->ahead->tail_size == plan->tail_size)
	{
		counting_close(&own->present);
		own->present = own->ahead;
		own->present->plan = plan;
		own->ahead = NULL;
	}
	else
	{
		bool has_layer_below = own->n_whole >= query->size && own->n_columns >= query->n_columns;

		own_counts_forget(own, has_layer_below ? query->size : 0);
		own->n_columns = query->n_columns;
		own->present = counting_open(own, plan, query->size);
	}
	if (own->present && query->has_next && query->size < LESSER(MAX_LAYER_SIZE, query->n_columns) &&
		plan->n_nodes[query->size + 1][query->n_columns] * sizeof(uint32_t) <
			AHEAD_MEMORY_SHARE * (double) memory_left(own->arena.job))
		own->ahead = counting_open(own, plan, query->size + 1);
	return job_ok(own->arena.job);
}

static int
columns_below(const Counting *counting, size_t cell)
{
	const Cell *own = &counting->cells[cell];

	return own->size == counting->head_size ? own->places[0] : 0;
}

static size_t
nodes_under(const Counting *counting, size_t cell)
{
	return trie_nodes(counting->plan, counting->tail_size, columns_below(counting, cell));
}

/* The first tile has the cells that are left over, so that those with most nodes fill theirs. */
static int
lanes_from(const Counting *counting, size_t cell)
{
	return (int) ((counting->n_cells - cell - 1) % counting->plan->n_lanes) + 1;
}

/* Moves on by up to so many nodes, but not past the last for these lanes. Returns by how many. */
static size_t
pass_nodes(const Counting *counting, OwnNode *at, size_t n_nodes)
{
	size_t end = at->cell + lanes_from(counting, at->cell);
	size_t n_left = nodes_under(counting, end - 1) - at->node;

	if (n_nodes < n_left)
		at->node += n_nodes;
	else
		*at = (OwnNode){.cell = end};
	return LESSER(n_nodes, n_left);
}

/* What counts all nodes from here on; or `most`, if that is less. */
static size_t
instructions_left(const Counting *counting, OwnNode at, size_t masking, size_t most)
{
	size_t count = 0;

	while (at.cell < counting->n_cells && count < most)
		count += masking + pass_nodes(counting, &at, SIZE_MAX);
	return LESSER(count, most);
}

/* As many nodes as can be counted over all rows; or as take as long as the next chunk to load. */
static Stretch
next_nodes(Counting *counting, double cycles)
{
	const Plan *plan = counting->plan;
	double n_chunks = (double) plan->chunks->n_chunks;
	size_t masking = 1 + plan->n_lanes * counting->head_size + counting->tail_size;
	size_t enough = (size_t) fmax(cycles / n_chunks, (double) plan->chunks->chunk_beats);
	Stretch stretch = {
		.counting = counting, .start = counting->asked.end, .end = counting->asked.end};

	/* A short rest would take a pass over all rows of its own. */
	enough = GREATER(enough, 2 * masking);
	if (instructions_left(counting, stretch.start, masking, 2 * enough) < 2 * enough)
		enough *= 2;
	enough = LESSER(enough, node_capacity(plan));
	while (stretch.end.cell < counting->n_cells && stretch.n_instructions + masking < enough)
	{
		size_t n_nodes =
			pass_nodes(counting, &stretch.end, enough - stretch.n_instructions - masking);

		stretch.n_nodes += n_nodes;
		stretch.n_instructions += masking + n_nodes;
	}

	double chunk_cycles = (double) GREATER(stretch.n_instructions, plan->chunks->chunk_beats);
	double most_cycles = fmin(fmax(cycles, 4 * SENDING_CHUNKS * (double) stretch.n_nodes),
							  (double) plan->crew->run_cycles);

	stretch.max_chunks = (size_t) ceil(n_chunks / ceil(chunk_cycles * n_chunks / most_cycles));
	return stretch;
}

static bool
has_last_chunk(const Counting *counting, const Stretch *stretch)
{
	return stretch->first_chunk + stretch->n_chunks == counting->plan->chunks->n_chunks;
}

static bool
has_rows_left(const Counting *counting)
{
	return counting->asked.n_chunks > 0 && !has_last_chunk(counting, &counting->asked);
}

bool
counting_has_stretch(const Counting *counting)
{
	return counting && (has_rows_left(counting) || counting->asked.end.cell < counting->n_cells);
}

Stretch
counting_take_stretch(Counting *counting, double cycles)
{
	Stretch *asked = &counting->asked;

	if (has_rows_left(counting))
		asked->first_chunk += asked->n_chunks;
	else
		*asked = next_nodes(counting, cycles);
	asked->n_chunks =
		LESSER(asked->max_chunks, counting->plan->chunks->n_chunks - asked->first_chunk);
	return *asked;
}

Instruction *
write_stretch(const Stretch *stretch, Instruction *next)
{
	const Counting *counting = stretch->counting;
	OwnNode at = stretch->start;

	for (size_t n_left = stretch->n_nodes; n_left > 0;)
	{
		OwnNode from = at;
		size_t n_nodes = pass_nodes(counting, &at, n_left);

		next = write_masks(counting->plan, counting->cells + from.cell,
						   lanes_from(counting, from.cell), next);
		next = write_walk(counting->trie, from.node, n_nodes, next);
		n_left -= n_nodes;
	}
	return next;
}

/* Copies the counts under a node, but for those more than `depth` levels down. */
static void
drop_leaves(const Plan *plan, int depth, int n_columns, const uint32_t **from, uint32_t **to)
{
	*(*to)++ = *(*from)++;
	if (depth == 0)
		*from += plan->first_plane[n_columns] - plan->first_plane[0];
	for (int place = 0; place < n_columns && depth > 0; place++)
		for (int state = 0; state < plan->n_states[place] - 1; state++)
			drop_leaves(plan, depth - 1, place, from, to);
}

/* The layers below that were not counted apart are in this one's trie too. */
static void
complete_tries(const Counting *counting)
{
	OwnCounts *own = counting->own;
	int size = counting->head_size + counting->tail_size;

	for (int depth = size - 1; depth >= 0 && own->n_whole == 0; depth--)
	{
		const uint32_t *from = own->tries[depth + 1];
		uint32_t *to = own->tries[depth];

		drop_leaves(counting->plan, depth, own->n_columns, &from, &to);
	}
	own->n_whole = size + 1;
}

void
add_stretch_counts(const Stretch *stretch, const Beat *answers)
{
	Counting *counting = stretch->counting;
	const int size = counting->head_size + counting->tail_size;
	OwnNode at = stretch->start;

	for (size_t n_done = 0; n_done < stretch->n_nodes;)
	{
		OwnNode from = at;
		size_t n_nodes = pass_nodes(counting, &at, stretch->n_nodes - n_done);

		for (int lane = 0; lane < lanes_from(counting, from.cell); lane++)
		{
			const Cell *cell = &counting->cells[from.cell + lane];
			const Beat *beats = answers + lane / FPGA_GROUP_LANES * stretch->n_nodes + n_done;
			const uint32_t *sent = (const uint32_t *) beats + lane % FPGA_GROUP_LANES;
			uint32_t *counts = counts_under(counting, cell, size - cell->size);
			size_t end = LESSER(from.node + n_nodes, nodes_under(counting, from.cell + lane));

			for (size_t node = from.node; node < end; node++)
				counts[node] += sent[(node - from.node) * FPGA_GROUP_LANES];
		}
		n_done += n_nodes;
	}
	if (!has_last_chunk(counting, stretch))
		return;
	counting->n_done = stretch->end.cell;
	if (counting->n_done == counting->n_cells)
		complete_tries(counting);
}

bool
counting_serves(const Counting *counting, const Tile *tile)
{
	return counting->n_done == counting->n_cells ||
		   (counting->own->n_whole > 0 &&
			columns_below(counting, counting->n_done) > tile->lanes[tile->n_lanes - 1].places[0]);
}

/* Some nodes of one lane, as their counts are added up. */
typedef struct Lane
{
	const Cell *head;
	int depth; /* of their trie */
	size_t first_node;
	size_t n_nodes;
	uint32_t *counts;
} Lane;

/* A last state is all rows less the other states. `own` has the head's planes before member i. */
static void
add_own_cells(const Counting *counting, const Lane *lane, int i, Cell own, bool subtracts)
{
	const Cell *head = lane->head;

	if (i == head->size)
	{
		const uint32_t *counts = counts_under(counting, &own, lane->depth) + lane->first_node;
		uint32_t *restrict sums = lane->counts;

		for (size_t node = 0, n_nodes = lane->n_nodes; node < n_nodes; node++)
			sums[node] += subtracts ? -counts[node] : counts[node];
	}
	else if (!is_last_state(counting->plan, head, i))
		add_own_cells(counting, lane, i + 1, with_member(own, head->places[i], head->states[i]),
					  subtracts);
	else
	{
		add_own_cells(counting, lane, i + 1, own, subtracts);
		for (int state = 0; state < head->states[i]; state++)
			add_own_cells(counting, lane, i + 1, with_member(own, head->places[i], state),
						  !subtracts);
	}
}

/* For one group of lanes, the nodes from `start` to `end` of the trie of this depth. */
static Beat *
write_group_nodes(const Counting *counting, const Tile *tile, int first_lane, int depth,
				  size_t start, size_t end, Beat *next)
{
	for (; start < end; start += NODES_AT_ONCE)
	{
		uint32_t counts[FPGA_GROUP_LANES][NODES_AT_ONCE], *written = (uint32_t *) next;
		size_t n_nodes = LESSER(end - start, NODES_AT_ONCE);

		for (int l = 0; l < FPGA_GROUP_LANES; l++)
		{
			const Cell *head = &tile->lanes[first_lane + l];
			size_t lane_end = first_lane + l < tile->n_lanes
								  ? trie_nodes(counting->plan, depth, head->places[0])
								  : 0;

			memset(counts[l], 0, n_nodes * sizeof(uint32_t));
			if (lane_end > start)
				add_own_cells(counting,
							  &(Lane){.head = head,
									  .depth = depth,
									  .first_node = start,
									  .n_nodes = LESSER(n_nodes, lane_end - start),
									  .counts = counts[l]},
							  0, (Cell){0}, false);
		}
		for (size_t node = 0; node < n_nodes; node++)
			for (int l = 0; l < FPGA_GROUP_LANES; l++)
				written[node * FPGA_GROUP_LANES + l] = counts[l][node];
		next += n_nodes;
	}
	return next;
}

void
write_tile_nodes(const Counting *counting, const Tile *tile, Beat *nodes, size_t group_beats)
{
	const Plan *plan = counting->plan;
	const int depth = plan->tail_size;

	for (int lane = 0; lane < plan->n_lanes; lane += FPGA_GROUP_LANES, nodes += group_beats)
	{
		Beat *tops = write_group_nodes(counting, tile, lane, depth - 1, 0,
									   margin_nodes(plan, tile->tails), nodes);

		write_group_nodes(counting, tile, lane, depth, trie_nodes(plan, depth, tile->tails.first),
						  trie_nodes(plan, depth, tile->tails.end), tops);
	}
}
