/* From collected rows to the packed table: which columns and rows take part, and as what. */
#ifndef FPGAML_DATASET_H
#define FPGAML_DATASET_H

#include "pg/states.h"

typedef struct Dataset
{
	const Layout *layout;
	Variable *variables; /* per field */

	/*
	 * A network's columns are in the order of their names, so that ties break the same way
	 * whatever the table's order. A decision table's are in the table's, with the decision last.
	 */
	Table table;
	Variable **of_column;

	uint64_t undecided_weight;
	uint64_t incomplete_weight;
} Dataset;

/* Leaves the collector as it is. `ordered` sorts each column's states, for showing them. */
extern Dataset *dataset_from_collector(Call *call, const Collector *collector, bool ordered);

/* Reads the layout's source. */
extern Dataset *dataset_read(Call *call, const Layout *layout, bool ordered);

/* Says how many rows were left out, and why; NULL if none were. */
extern char *note_rows_left_out(uint64_t undecided_weight, uint64_t incomplete_weight);

/* "name: note" for the variable; NULL if it has none. */
extern char *variable_note(const Variable *variable);

/* The notes of the skipped variables, or of all, and of the rows left out. */
extern char *dataset_note(const Dataset *dataset, bool only_skipped);

#endif
