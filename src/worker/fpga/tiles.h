/*
 * A tile gives each lane a cell of a head, for some tails. Heads come by rising lowest place, so
 * those of a tile have nearly the same tails. Tails that are too many for one tile go to several.
 * Over sorted rows, each highest column has such a series of tiles.
 */
#ifndef FPGAML_FPGA_TILES_H
#define FPGAML_FPGA_TILES_H

#include "worker/fpga/plan.h"

#define MAX_LANES PASS_ENDS_BITS

/* Counting and scoring overlap only from a run's second stage on, so it should have this many. */
#define STAGES_PER_RUN 6

/* A run's queries and answers should each stay within this, since their pages must be pinned. */
#define USUAL_BUFFER_BEATS 98304

typedef struct Tile
{
	Cell lanes[MAX_LANES];
	int n_lanes;
	uint32_t ends; /* a bit for each lane that is the last of its head here */
	Tails tails;
} Tile;

/* Where a tile begins. After the last, the cell's size is 0. */
typedef struct TileStart
{
	Cell cell;
	int n_lanes; /* at most */
	int first_top;
} TileStart;

extern TileStart first_tile(const Plan *plan);

/* Fills a tile, and moves `next` past it. */
extern void take_tile(const Plan *plan, TileStart *next, Tile *tile);

/* A head's priors are the query's divided by this, and by the tail's cells too if they spread. */
extern uint64_t prior_divisor(const Plan *plan, const Cell *head);

/* Whether two heads' cells are counted over the same chunks. */
extern bool have_same_rows(const Plan *plan, const Cell *one, const Cell *other);

static inline bool
is_last_state(const Plan *plan, const Cell *cell, int i)
{
	return cell->states[i] == plan->n_states[cell->places[i]] - 1;
}

static inline bool
is_last_cell(const Plan *plan, const Cell *cell)
{
	for (int i = 0; i < masked_size(plan); i++)
		if (!is_last_state(plan, cell, i))
			return false;
	return true;
}

/* Those of the tile's tails that lie below this lane's head. */
static inline Tails
tails_of_lane(const Tile *tile, int lane)
{
	return (Tails){.first = tile->tails.first,
				   .end = LESSER(tile->tails.end, tile->lanes[lane].places[0])};
}

#endif
