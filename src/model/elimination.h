/* The order in which to sum out variables, so that the tables along the way stay small. */
#ifndef FPGAML_ELIMINATION_H
#define FPGAML_ELIMINATION_H

#include "model/model.h"

/*
 * Orders the `hidden` nodes but the target, given the families of the `counted` ones. Returns how
 * many there are, and sets *n_cells to the size of all tables that this order makes.
 */
extern int order_elimination(Job *job, const Model *model, const bool *counted, const bool *hidden,
							 int target, uint16_t *order, double *n_cells);

#endif
