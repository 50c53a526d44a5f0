/* Cut points for the measurements of a decision table, chosen for the decision. */
#ifndef FPGAML_CUTS_H
#define FPGAML_CUTS_H

#include "table/table.h"

typedef enum CutMethod
{
	CUT_BY_DISCERNIBILITY,
	CUT_BY_ENTROPY
} CutMethod;

/* A cut parts two neighbouring values of a column. */
typedef struct Gap
{
	double below;
	double above;
} Gap;

typedef struct Measurement
{
	const double
		*numbers; /* per state, NaN for NULL's. NULL for an attribute that is not to be cut. */
	Gap *gaps;    /* the result, in no order */
	int n_gaps;
} Measurement;

/* `measurements` has an item per attribute. None gets more than max_cuts. */
extern bool find_cuts(Arena arena, const Table *table, CutMethod method, int max_cuts,
					  Measurement *measurements);

#endif
