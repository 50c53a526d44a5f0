/* Makes a layer's answers, or its survivors, of the sums that the kernel gives for its tiles. */
#ifndef FPGAML_FPGA_SUMS_H
#define FPGAML_FPGA_SUMS_H

#include "worker/fpga/tiles.h"

typedef struct Sums
{
	const Plan *plan;
	Numbering numbering;
	int64_t *unfiltered; /* the answers of one head, while they are added up */
} Sums;

extern bool sums_open(Arena arena, const Table *table, const Plan *plan, Sums *sums);

/* Tiles must come in their order. Returns the end of this one's beats. */
extern const Beat *sums_take_tile(const Sums *sums, const Tile *tile, const Beat *beats);

static inline size_t
tile_answers(const Plan *plan, const Tile *tile)
{
	return count_tails(plan, tile->tails) * count_bits(tile->ends) * plan->query->terms.n_sums;
}

#endif
