/* The rows of a decision table that agree in all attributes. They are neighbours, as it is sorted.
 */
#ifndef FPGAML_CLASSES_H
#define FPGAML_CLASSES_H

#include "table/table.h"

typedef struct Classes
{
	const Table *table;
	uint64_t *attribute_bits; /* per word */
	size_t count;
	uint32_t *first_row; /* and one past the last */

	/* The first attribute in which the class differs from the one before. */
	uint16_t *parted_by;

	/* Its decision or, from the number of decisions up, a number for its set of several. */
	uint32_t *labels;
	uint32_t n_decisions;
	uint64_t weight_settled;
} Classes;

extern bool classes_open(Arena arena, const Table *table, Classes *classes);

static inline bool
class_is_settled(const Classes *classes, size_t number)
{
	return classes->labels[number] < classes->n_decisions;
}

static inline uint32_t
row_decision(const Table *table, size_t row)
{
	return table_state(table, row, table->n_columns - 1);
}

/* For each word of a row, the column at each of its 64 bits; NULL if the job fails. */
extern uint16_t *map_bits_to_columns(Arena arena, const Table *table);

#endif
