/* How well probabilities foretold the true states. */
#ifndef FPGAML_EVALUATION_H
#define FPGAML_EVALUATION_H

#include "base/arena.h"

/*
 * The area under the ROC curve of each state against the rest, averaged over the states that some
 * rows have and some lack; NaN if there are none. `probabilities` has n_states for each row.
 */
extern double mean_auc(Job *job, const double *probabilities, const int *truths, size_t n_rows,
					   int n_states);

#endif
