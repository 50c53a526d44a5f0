/* The host's side of kernels/fpga/score_kernel.sv. */
#ifndef FPGAML_FPGA_SCORES_H
#define FPGAML_FPGA_SCORES_H

#include "worker/fpga/own_counts.h"

/* It begins with the first four set and an arena for `own`, and the rest zero. */
typedef struct FpgaScorer
{
	Crew *crew;
	const Table *table;
	const Bitmaps *bitmaps;
	Arena on_card; /* pays for the mirrors of the card's memory */
	Chunks chunks; /* of no columns until they are sent */
	uint16_t columns[MAX_PLACES];
	GatherStep *steps;
	OwnCounts own;
} FpgaScorer;

extern LayerLimits fpga_layer_limits(const Crew *crew, const Table *table);

/* Returns false if the layer does not fit the kernel or the memory. */
extern bool fpga_score_layer(FpgaScorer *scorer, LayerQuery *query);

#endif
