/* Exact inference, by variable elimination. A plan is made once for each pattern of evidence. */
#ifndef FPGAML_INFERENCE_H
#define FPGAML_INFERENCE_H

#include "model/model.h"

typedef struct Question
{
	int target;             /* an unobserved node, or NONE */
	const int *states;      /* per node; NONE where it is unknown */
	const bool *intervened; /* NULL for none. Those nodes have a state. */

	/* Also weigh the evidence that has no bearing on the target. */
	bool weighs_all;
} Question;

typedef struct Inference Inference;

extern Inference *inference_open(Arena arena, const Model *model);

/*
 * Sets the target's probabilities, which leave out its NULL state, and returns the logarithm of the
 * evidence's. If that is -infinity, the probabilities mean nothing. NaN if the job fails.
 */
extern double infer(Inference *inference, const Question *question, double *probabilities);

/* Draws a state for each node. */
extern void draw_states(const Inference *inference, uint64_t *random, int *states);

#endif
