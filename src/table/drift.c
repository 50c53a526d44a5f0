#include "table/drift.h"

#define MAX_SPELLS 256
#define MIN_SPELL_ROWS 10
#define MAX_STATES 1024

bool
spells_open(Arena arena, const Grid *grid, const Codes *times, size_t n_rows, Spells *spells)
{
	size_t n_cells = grid->cells.count, passed = 0;
	uint32_t *order = grid_order(arena, grid), *n_in_code = NEW_ARRAY(arena, uint32_t, n_cells + 1);

	*spells = (Spells){times, NEW_ARRAY(arena, uint32_t, n_cells + 1),
					   (uint32_t) LESSER(n_rows / MIN_SPELL_ROWS + 1, MAX_SPELLS), n_rows};
	if (!spells->spell_of_code)
		return false;
	for (size_t row = 0; row < n_rows && job_poll_at(arena.job, row); row++)
		n_in_code[codes_get(times, row)]++;
	for (size_t i = 0; i < n_cells; passed += n_in_code[order[i++] + 1])
		spells->spell_of_code[order[i] + 1] = (uint32_t) (passed * spells->count / (n_rows + 1));
	return job_ok(arena.job);
}

/* The share of the pairs of these rows that differ. Sets *n_rows, to 0 if there is no pair. */
static double
share_differing(const uint32_t *counts, uint32_t n_states, double *n_rows)
{
	double n = 0, n_alike = 0;

	for (uint32_t state = 0; state < n_states; state++)
	{
		n += counts[state];
		n_alike += (double) counts[state] * (counts[state] - 1.0);
	}
	*n_rows = n > 1 ? n : 0;
	return n > 1 ? 1 - n_alike / (n * (n - 1)) : 0;
}

bool
drifts_slowly(Job *job, const Spells *spells, const ColumnSource *column)
{
	size_t n_states = column->n_states;
	Arena scratch = arena_open(job);
	uint32_t *overall = n_states <= MAX_STATES
							? NEW_ARRAY(scratch, uint32_t, (spells->count + 1) * n_states)
							: NULL;
	double within = 0, n_within = 0, n_rows;

	if (!overall)
		return false;

	uint32_t *counts = overall + n_states;

	for (size_t row = 0; row < spells->n_rows && job_poll_at(job, row); row++)
	{
		uint32_t time = codes_get(spells->times, row), code = codes_get(column->codes, row);

		if (time != NULL_CODE && code != NULL_CODE)
			counts[spells->spell_of_code[time] * n_states + column->states[code]]++;
	}
	for (size_t spell = 0; spell < spells->count; spell++)
	{
		double share = share_differing(counts + spell * n_states, column->n_states, &n_rows);

		within += share * n_rows;
		n_within += n_rows;
		for (size_t state = 0; state < n_states; state++)
			overall[state] += counts[spell * n_states + state];
	}

	bool drifts = within < n_within * share_differing(overall, column->n_states, &n_rows) / 2;

	arena_close(scratch);
	return drifts;
}
