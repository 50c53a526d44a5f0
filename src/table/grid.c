#include "table/grid.h"

#include <math.h>

#include "base/sort.h"

#define SIGN_BIT BIT(63)

uint64_t
number_sort_key(double number)
{
	uint64_t bits;

	if (isnan(number))
		return UINT64_MAX;
	memcpy(&bits, &number, sizeof(bits));
	return bits & SIGN_BIT ? SIGN_BIT - (bits ^ SIGN_BIT) : SIGN_BIT + bits;
}

int
bin_of(CutPoints cuts, double number)
{
	int low = 0;

	/* The steps do not depend on the number, so no branch is mispredicted. */
	for (int count = cuts.count; count > 0; count /= 2)
		low += (cuts.points[low + (count - 1) / 2] <= number) * ((count + 1) / 2);
	return low;
}

static uint64_t
cell_key(const Grid *grid, double number)
{
	uint64_t key = number_sort_key(number);

	if (grid->cuts.count > 0 && !isnan(number))
		return bin_of(grid->cuts, number);
	if (!isfinite(number))
		return key;

	/* The lowest bit remembers whether any dropped bit was set. */
	uint64_t dropped = low_bits(grid->dropped_bits);

	return (key & ~dropped) | ((key & dropped) != 0);
}

uint32_t
grid_add(Arena arena, Grid *grid, Range range)
{
	uint64_t key = cell_key(grid, range.least);
	uint32_t cell = dictionary_find_word(&grid->cells, key);

	if (cell != NO_ENTRY)
	{
		grid->ranges[cell].least = LESSER(grid->ranges[cell].least, range.least);
		grid->ranges[cell].greatest = GREATER(grid->ranges[cell].greatest, range.greatest);
		return cell;
	}
	if (!RESERVE(arena, grid->ranges, grid->range_capacity, (size_t) grid->cells.count + 1))
		return NO_ENTRY;
	grid->ranges[grid->cells.count] = range;
	return dictionary_add_word(arena, &grid->cells, key);
}

/* Fills `coarse` from the grid's cells; gives up, leaving it overfull, as soon as it is. */
static void
regrid(Arena arena, const Grid *grid, Grid *coarse, uint32_t *new_cells)
{
	for (uint32_t cell = 0; cell < grid->cells.count && !grid_is_overfull(coarse); cell++)
		new_cells[cell] = grid_add(arena, coarse, grid->ranges[cell]);
}

bool
grid_coarsen(Arena arena, Grid *grid, int least_bits, uint32_t *codes, size_t n_codes)
{
	if (!grid_is_overfull(grid) && grid->dropped_bits >= least_bits)
		return true;

	uint32_t *new_cells = NEW_ARRAY(arena, uint32_t, grid->cells.count);
	int low = GREATER(grid->dropped_bits + 1, least_bits), high = 63;
	Grid coarse = {0};

	if (!new_cells)
		return false;

	/* One more bit mostly does, so try that before bisecting. */
	for (int bits = low; job_poll(arena.job); bits = (low + high) / 2)
	{
		grid_clear(arena, &coarse);
		coarse.dropped_bits = bits;
		regrid(arena, grid, &coarse, new_cells);
		if (grid_is_overfull(&coarse))
			low = bits + 1;
		else if (bits > low)
			high = bits;
		else
			break;
	}
	if (!job_ok(arena.job))
		return false;
	for (size_t i = 0; i < n_codes; i++)
		if (codes[i] != 0)
			codes[i] = new_cells[codes[i] - 1] + 1;
	grid_clear(arena, grid);
	*grid = coarse;
	arena_free(arena, new_cells);
	return true;
}

static int
compare_cells(const void *context, uint32_t a, uint32_t b)
{
	const Range *ranges = context;

	return COMPARE(number_sort_key(ranges[a].least), number_sort_key(ranges[b].least));
}

uint32_t *
grid_order(Arena arena, const Grid *grid)
{
	uint32_t *order = NEW_ARRAY(arena, uint32_t, grid->cells.count);

	return order && sort_indices(arena.job, order, grid->cells.count, compare_cells, grid->ranges)
			   ? order
			   : NULL;
}

void
grid_clear(Arena arena, Grid *grid)
{
	dictionary_clear(arena, &grid->cells);
	arena_free(arena, grid->ranges);
	*grid = (Grid){0};
}
