/* Tells a column that drifts slowly with time, and so looks linked to any other that does. */
#ifndef FPGAML_DRIFT_H
#define FPGAML_DRIFT_H

#include "table/grid.h"
#include "table/table.h"

/* Time, cut into short spells with about equal numbers of rows. */
typedef struct Spells
{
	const Codes *times; /* cells of a grid */
	uint32_t *spell_of_code;
	uint32_t count;
	size_t n_rows;
} Spells;

extern bool spells_open(Arena arena, const Grid *grid, const Codes *times, size_t n_rows,
						Spells *spells);

/* Whether knowing the spell halves the chance that two rows differ in the column. */
extern bool drifts_slowly(Job *job, const Spells *spells, const ColumnSource *column);

#endif
