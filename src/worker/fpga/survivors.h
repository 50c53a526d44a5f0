/* Drops the clear losers among a head's subsets, by the test of count/filter.h. */
#ifndef FPGAML_FPGA_SURVIVORS_H
#define FPGAML_FPGA_SURVIVORS_H

#include "worker/fpga/tiles.h"

/* The subsets of one head with some tails, whose answers come in the order of those. */
typedef struct HeadAnswers
{
	const Cell *head;
	Tails tails;
	const int64_t *answers;
	size_t spacing; /* from one to the next, in answers */
} HeadAnswers;

/* Adds those that pass to the query's survivors. */
extern void keep_survivors(const Plan *plan, const Numbering *numbering, HeadAnswers of_head);

#endif
