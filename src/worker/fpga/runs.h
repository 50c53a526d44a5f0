/* Deals a layer's tiles out to the stages of runs. */
#ifndef FPGAML_FPGA_RUNS_H
#define FPGAML_FPGA_RUNS_H

#include "worker/fpga/own_counts.h"

#define MAX_STAGES 32

/* What all runs of a layer share. */
typedef struct Dealer
{
	const Plan *plan;
	Tries tries; /* unless the layer is counted apart */
	GatherStep *steps;
	const OwnCounts *own; /* NULL unless the layer is counted apart */
	size_t max_beats;     /* of a run's queries */
	size_t max_answers;
	TileStart next;
	double cycles_left;      /* of the plan's scoring */
	double dealt[MAX_UNITS]; /* what each unit has been given of them */
} Dealer;

/* Tiles that are counted together, and then scored while the next are counted. */
typedef struct RunStage
{
	TileStart first;
	int n_tiles;
	size_t n_nodes;
	size_t n_answers;
	double counting_cycles; /* for each chunk */
	double scoring_cycles;
	Chunks rows;
} RunStage;

/* The work of one run. Its stretch is counted after its stages. */
typedef struct Batch
{
	RunStage stages[MAX_STAGES];
	int n_stages;
	bool ends_in_stretch; /* or may, in which case one stage is best */
	Stretch stretch;
	size_t n_beats; /* at most */
	size_t n_answers;
	double cycles;
	uint64_t divisors[FPGA_PRIORS];
	int n_divisors;
} Batch;

/* Sets all but the first four members. False if the runs' buffers do not fit the memory. */
extern bool dealer_begin(Dealer *dealer);

/* Returns false if nothing can be done until counts come back. */
extern bool take_batch(Dealer *dealer, Batch *batch);

/* The place of the tile's divisor among the batch's, which is their count if it is new. */
extern int find_divisor(const Plan *plan, const Batch *batch, const Tile *tile);

/* Whether this stage of the batch, which begins with this head, is the first on its sorted rows. */
extern bool needs_own_rows(const Plan *plan, const Batch *batch, int stage, const Cell *head);

#endif
