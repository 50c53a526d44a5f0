/* Tells a column that drifts slowly with time, and so looks linked to any other that does. */
#ifndef FPGAML_DRIFT_H
#define FPGAML_DRIFT_H

#include "table/grid.h"

/* Columns with more are not watched. */
#define MAX_DRIFT_STATES 256
#define MAX_SPELLS 256

/*
 * Cuts time into short spells of about equal weight: the bins between these points. `weights` has
 * each cell's.
 */
extern bool spells_choose(Arena arena, const Grid *times, const uint64_t *weights,
						  CutPoints *spells);

/*
 * Whether knowing the spell halves the chance that two rows differ in a column. `weights` has each
 * state's weight, spell by spell.
 */
extern bool drifts_slowly(const uint64_t *weights, CutPoints spells, uint32_t n_states);

#endif
