#include "table/drift.h"

#define MIN_SPELL_ROWS 10

bool
spells_choose(Arena arena, const Grid *times, const uint64_t *weights, CutPoints *spells)
{
	uint32_t *order = grid_order(arena, times);
	double *points = NEW_ARRAY(arena, double, MAX_SPELLS);
	uint64_t total = 0, passed = 0, spell = 0;

	*spells = (CutPoints){points, 0};
	if (!points)
		return false;
	for (size_t cell = 0; cell < times->cells.count; cell++)
		total += weights[cell];

	uint64_t n_spells = LESSER(total / MIN_SPELL_ROWS + 1, MAX_SPELLS);

	for (size_t i = 0; i < times->cells.count; passed += weights[order[i++]])
		if (passed * n_spells / (total + 1) > spell)
		{
			spell = passed * n_spells / (total + 1);
			points[spells->count++] = times->ranges[order[i]].least;
		}
	arena_free(arena, order);
	return true;
}

/* The share of the pairs of these rows that differ. Sets *n_rows, to 0 if there is no pair. */
static double
share_differing(const uint64_t *weights, uint32_t n_states, double *n_rows)
{
	double n = 0, n_alike = 0;

	for (uint32_t state = 0; state < n_states; state++)
	{
		n += (double) weights[state];
		n_alike += (double) weights[state] * ((double) weights[state] - 1);
	}
	*n_rows = n > 1 ? n : 0;
	return n > 1 ? 1 - n_alike / (n * (n - 1)) : 0;
}

bool
drifts_slowly(const uint64_t *weights, CutPoints spells, uint32_t n_states)
{
	uint64_t overall[MAX_DRIFT_STATES] = {0};
	double within = 0, n_within = 0, n_rows;

	for (int spell = 0; spell <= spells.count; spell++, weights += n_states)
	{
		double share = share_differing(weights, n_states, &n_rows);

		within += share * n_rows;
		n_within += n_rows;
		for (size_t state = 0; state < n_states; state++)
			overall[state] += weights[state];
	}
	return within < n_within * share_differing(overall, n_states, &n_rows) / 2;
}
