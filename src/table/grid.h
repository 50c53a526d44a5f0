/*
 * A summary of a column of measurements, from which bins are cut once all rows are read.
 *
 * A cell is a range of numbers that share their leading bits. The grid is the finest one with at
 * most GRID_MAX_CELLS occupied, so it depends on the set of values and not on their order.
 * A value on a cell's edge, as 0 and round numbers are, has a
 * cell of its own, and so have NaN and the infinities.
 *
 * With cut points, the cells are the bins between them.
 */
#ifndef FPGAML_GRID_H
#define FPGAML_GRID_H

#include "table/dictionary.h"

#define GRID_MAX_CELLS 4096

typedef struct Range
{
	double least;
	double greatest;
} Range;

typedef struct CutPoints
{
	const double *points; /* ascending */
	int count;
} CutPoints;

typedef struct Grid
{
	CutPoints cuts;
	int dropped_bits;
	Dictionary cells;
	Range *ranges; /* per cell, of the values seen */
	size_t range_capacity;
} Grid;

/* Adds a value, or a cell of a grid no coarser than this. Returns its cell, or NO_ENTRY. */
extern uint32_t grid_add(Arena arena, Grid *grid, Range range);

static inline bool
grid_is_overfull(const Grid *grid)
{
	return grid->cells.count > GRID_MAX_CELLS;
}

/*
 * Drops as many bits as it takes not to be overfull, and least_bits in all. `codes` holds n_codes
 * references to cells, each a cell plus 1 or 0 for none, and is updated.
 */
extern bool grid_coarsen(Arena arena, Grid *grid, int least_bits, uint32_t *codes, size_t n_codes);

/* The cells in rising order, with NaN's last; NULL if the job fails. */
extern uint32_t *grid_order(Arena arena, const Grid *grid);

extern void grid_clear(Arena arena, Grid *grid);

/* A key that sorts as the numbers do, with NaN last. */
extern uint64_t number_sort_key(double number);

/* How many of the cut points are at or below the number. */
extern int bin_of(CutPoints cuts, double number);

#endif
