#include "worker/fpga/tiles.h"

#include <math.h>

/* A part that is not forced has so many times the nodes of its margins, at least. */
#define NODES_PER_MARGIN 2

/* Puts the masked members from this one on at their highest places, just below `end`. */
static void
raise_members(const Plan *plan, Cell *cell, int first, int end)
{
	for (int i = first; i < masked_size(plan); i++)
		cell->places[i] = (uint8_t) (end - masked_size(plan) + i);
}

TileStart
first_tile(const Plan *plan)
{
	TileStart start = {.cell.size = (uint8_t) plan->head_size, .first_top = plan->tail_size - 1};

	for (int i = 0; i < plan->head_size; i++)
		start.cell.places[i] = (uint8_t) (most_below(plan) + i);
	return start;
}

/* Returns false once it is back at the first state. */
static bool
next_state(const Plan *plan, Cell *cell, int i)
{
	cell->states[i] = is_last_state(plan, cell, i) ? 0 : cell->states[i] + 1;
	return cell->states[i] != 0;
}

/* High places keep the card busy, and low ones the host, which sorts. So they take turns. */
static bool
next_sorting_place(const Plan *plan, uint8_t *place)
{
	int mirrored = plan->query->size - 1 + plan->query->n_columns - 1 - *place;
	bool is_last = mirrored == *place || mirrored == *place + 1;

	*place = (uint8_t) (*place > mirrored ? mirrored : mirrored - 1);
	return !is_last;
}

static void
next_head_cell(const Plan *plan, Cell *cell)
{
	const int size = masked_size(plan);
	const bool is_sorted = size < cell->size;
	int i = size - 1;

	for (int j = 0; j < size; j++)
		if (next_state(plan, cell, j))
			return;

	/* The highest place that can fall does, and those above it go back to the top. */
	while (i > 0 && cell->places[i] - 1 == cell->places[i - 1])
		i--;
	raise_members(plan, cell, i + 1, is_sorted ? cell->places[size] : plan->query->n_columns);
	if (--cell->places[i] >= plan->tail_size)
		return;
	if (is_sorted && next_sorting_place(plan, &cell->places[size]))
		raise_members(plan, cell, 0, cell->places[size]);
	else
		cell->size = 0;
}

uint64_t
prior_divisor(const Plan *plan, const Cell *head)
{
	uint64_t n_cells = 1;

	for (int i = 0; i < head->size && plan->query->terms.kind == TERM_SPREAD; i++)
		n_cells *= plan->n_states[head->places[i]];
	return n_cells;
}

bool
have_same_rows(const Plan *plan, const Cell *one, const Cell *other)
{
	int top = plan->head_size - 1;

	return plan->method != OVER_SORTED_ROWS || one->places[top] == other->places[top];
}

/* Short parts let counting, scoring and the host overlap. But each counts its margins again. */
static double
parts_wanted(const Plan *plan, Tails tails)
{
	double n_answers =
		(double) (count_tails(plan, tails) * most_tile_heads(plan)) * plan->query->terms.n_sums;
	double n_sent = plan->method == COUNTED_APART ? (double) top_nodes(plan, tails) * plan->n_lanes / FPGA_GROUP_LANES : 0;
	double usual_cycles = crew_share_of(plan->crew, 0, plan->scoring_cycles) / STAGES_PER_RUN;
	double least_nodes = fmax(NODES_PER_MARGIN * plan->n_nodes[plan->tail_size - 1][tails.end],
							  (double) plan->chunks->chunk_beats);

	return fmax(ceil(fmax(n_answers, n_sent) / USUAL_BUFFER_BEATS),
				floor(fmin(scoring_cycles(plan, tails) / usual_cycles,
						   (double) top_nodes(plan, tails) / least_nodes)));
}

/* The first of about equal parts. */
static Tails
first_part(const Plan *plan, Tails tails)
{
	double n_nodes = (double) top_nodes(plan, tails) /
					 fmax(parts_needed(plan, tails), parts_wanted(plan, tails));
	Tails part = {.first = tails.first, .end = tails.first + 1};

	while ((double) top_nodes(plan, part) < n_nodes &&
		   parts_needed(plan, (Tails){.first = part.first, .end = part.end + 1}) == 1)
		part.end++;
	return part;
}

/* All lanes share their priors and rows, so a head that needs others begins a tile. */
void
take_tile(const Plan *plan, TileStart *next, Tile *tile)
{
	const Cell *first = &next->cell;
	uint64_t divisor = prior_divisor(plan, first);
	Cell cell = *first;

	tile->tails = first_part(plan, (Tails){.first = next->first_top, .end = first->places[0]});
	tile->n_lanes = 0;
	tile->ends = 0;
	for (int lane = 0; lane < plan->n_lanes && cell.size > 0 &&
					   prior_divisor(plan, &cell) == divisor && have_same_rows(plan, &cell, first);
		 lane++, next_head_cell(plan, &cell))
		if (cell.places[0] > tile->tails.first)
		{
			tile->ends |= (uint32_t) is_last_cell(plan, &cell) << lane;
			tile->lanes[tile->n_lanes++] = cell;
		}
	tile->ends |= (uint32_t) BIT(tile->n_lanes - 1);
	if (tile->tails.end < first->places[0])
		next->first_top = tile->tails.end;
	else
		*next = (TileStart){.cell = cell, .first_top = plan->tail_size - 1};
}
