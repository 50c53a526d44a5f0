#include "worker/fpga/tiles.h"

#include <math.h>

/* A part that is not forced has so many times the nodes of its margins, at least. */
#define NODES_PER_MARGIN 2

/* Gives the masked members from this one on the places from `lowest` on. */
static void
line_up(const Plan *plan, Cell *cell, int first, int lowest)
{
	for (int i = first; i < masked_size(plan); i++)
		cell->places[i] = (uint8_t) (lowest + i - first);
}

/* The masked members lie below this place. */
static int
end_of_places(const Plan *plan, const Cell *cell)
{
	return plan->method == OVER_SORTED_ROWS ? cell->places[cell->size - 1] : plan->query->n_columns;
}

/* Of a series. It has the cells that are left over, so that the tiles with most tails are full. */
static TileStart
first_tile_below(const Plan *plan, Cell cell)
{
	uint64_t n_cells[MAX_HEAD + 1] = {1};

	for (int place = plan->tail_size; place < end_of_places(plan, &cell); place++)
		for (int size = masked_size(plan); size > 0; size--)
			n_cells[size] += plan->n_states[place] * n_cells[size - 1];
	line_up(plan, &cell, 0, plan->tail_size);
	return (TileStart){.cell = cell,
					   .n_lanes = (int) ((n_cells[masked_size(plan)] - 1) % plan->n_lanes) + 1,
					   .first_top = plan->tail_size - 1};
}

TileStart
first_tile(const Plan *plan)
{
	Cell cell = {.size = (uint8_t) plan->head_size};

	cell.places[cell.size - 1] = (uint8_t) (plan->query->n_columns - 1);
	return first_tile_below(plan, cell);
}

/* Returns false once it is back at the first state. */
static bool
next_state(const Plan *plan, Cell *cell, int i)
{
	cell->states[i] = is_last_state(plan, cell, i) ? 0 : cell->states[i] + 1;
	return cell->states[i] != 0;
}

/* High sorting places keep the card busy, and low ones the host. So they take turns. */
static TileStart
next_series(const Plan *plan, Cell cell)
{
	uint8_t *place = &cell.places[cell.size - 1];
	int mirrored = plan->query->size - 1 + plan->query->n_columns - 1 - *place;

	if (plan->method != OVER_SORTED_ROWS || mirrored == *place || mirrored == *place + 1)
		return (TileStart){0};
	*place = (uint8_t) (*place > mirrored ? mirrored : mirrored - 1);
	return first_tile_below(plan, cell);
}

/* Returns false at the end of the series. */
static bool
next_head_cell(const Plan *plan, Cell *cell)
{
	const int size = masked_size(plan), end = end_of_places(plan, cell);

	for (int i = 0; i < size; i++)
		if (next_state(plan, cell, i))
			return true;

	/* The highest place that can rise does, and those above it follow on. */
	for (int i = size - 1; i >= 0; i--)
		if (cell->places[i] < end - size + i)
		{
			line_up(plan, cell, i, cell->places[i] + 1);
			return true;
		}
	return false;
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
	bool is_apart = plan->method == COUNTED_APART;
	double n_sent = is_apart ? (double) (top_nodes(plan, tails) * n_groups(plan)) : 0;
	double usual_cycles = crew_share_of(plan->crew, 0, plan->scoring_cycles) / STAGES_PER_RUN;
	double least_nodes = fmax(NODES_PER_MARGIN * plan->n_nodes[plan->tail_size - 1][tails.end],
							  is_apart ? 0 : (double) plan->chunks->chunk_beats);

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

/* Keeps the lanes whose heads lie above some of the tile's tails. */
static void
keep_needed_lanes(const Plan *plan, const Cell *cells, int n_cells, Tile *tile)
{
	tile->n_lanes = 0;
	tile->ends = 0;
	for (const Cell *cell = cells; cell < cells + n_cells; cell++)
		if (cell->places[0] > tile->tails.first)
		{
			bool ends = is_last_cell(plan, cell) || cell == cells + n_cells - 1;

			tile->ends |= (uint32_t) ends << tile->n_lanes;
			tile->lanes[tile->n_lanes++] = *cell;
		}
}

/* All lanes share their priors, so a head that needs others begins a tile. */
void
take_tile(const Plan *plan, TileStart *next, Tile *tile)
{
	Cell cells[MAX_LANES], cell = next->cell;
	uint64_t divisor = prior_divisor(plan, &cell);
	int n_cells = 0;
	bool has_more;

	do
	{
		cells[n_cells++] = cell;
		has_more = next_head_cell(plan, &cell);
	} while (has_more && n_cells < next->n_lanes && prior_divisor(plan, &cell) == divisor);

	Tails left = {.first = next->first_top, .end = cells[n_cells - 1].places[0]};

	tile->tails = first_part(plan, left);
	keep_needed_lanes(plan, cells, n_cells, tile);
	if (tile->tails.end < left.end)
		next->first_top = tile->tails.end;
	else if (has_more)
		*next =
			(TileStart){.cell = cell, .n_lanes = plan->n_lanes, .first_top = plan->tail_size - 1};
	else
		*next = next_series(plan, cell);
}
