#include "pg/collector.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "pg/call.h"
#include "table/table.h"

#define IDENTIFIER_DISTINCT_SHARE 0.99
#define COUNTER_FILLED_SHARE 0.01
#define MIN_ROWS_TO_GUESS 100

/* Up to here, distinct values are counted exactly. */
#define MAX_COUNTED_VALUES 65536

static const Extent no_extent = {{INFINITY, -INFINITY}, false};

static void
check(const Collector *collector)
{
	Job *job = collector->arena.job;

	/* A job that can be cancelled belongs to a call, which holds the error. */
	if (job->status == JOB_CANCELLED)
		call_check(job->host);
	raise_job_failure(job, NULL);
}

bool
is_identifier(const Field *field, double n_distinct, uint64_t n_values, Extent extent)
{
	bool is_number = field->type.class == CLASS_NUMBER;

	if (field->kept || n_values == 0 ||
		n_distinct < IDENTIFIER_DISTINCT_SHARE * (double) n_values ||
		(is_number && extent.has_fractions))
		return false;
	if (field->declared_identifier)
		return true;
	return n_values >= MIN_ROWS_TO_GUESS &&
		   (field->type.class == CLASS_TEXT ||
			(is_number && n_distinct >= COUNTER_FILLED_SHARE *
											(extent.range.greatest - extent.range.least + 1)));
}

static double
widen_extent(Extent *extent, const ValueType *type, Datum value)
{
	double number = value_number(type, value);

	extent->range =
		(Range){fmin(extent->range.least, number), fmax(extent->range.greatest, number)};
	extent->has_fractions = extent->has_fractions || !value_is_integer(type, value);
	return number;
}

MemoryContext
open_value_context(void)
{
	return MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "fpgaml values", ALLOCSET_DEFAULT_SIZES));
}

Extent
measure_values(const Field *field, const Dictionary *values)
{
	MemoryContext outer = open_value_context();
	Extent extent = no_extent;

	for (uint32_t entry = 0;
		 field->type.class == CLASS_NUMBER && entry < values->count && !extent.has_fractions;
		 entry++)
	{
		CHECK_FOR_INTERRUPTS();
		widen_extent(&extent, &field->type, entry_value(&field->type, values, entry));
		MemoryContextReset(CurrentMemoryContext);
	}
	MemoryContextDelete(MemoryContextSwitchTo(outer));
	return extent;
}

uint32_t *
grid_of_values(Arena arena, const Field *field, const Dictionary *values, Grid *grid)
{
	uint32_t *cells = NEW_ARRAY(arena, uint32_t, (size_t) values->count + 1);
	MemoryContext outer = open_value_context();

	*grid = (Grid){.cuts = field->cuts};
	for (uint32_t entry = 0; entry < values->count && job_ok(arena.job); entry++)
	{
		double number = value_number(&field->type, entry_value(&field->type, values, entry));

		CHECK_FOR_INTERRUPTS();
		cells[entry + 1] = grid_add(arena, grid, (Range){number, number}) + 1;
		grid_coarsen(arena, grid, cells, (size_t) entry + 2);
		MemoryContextReset(CurrentMemoryContext);
	}
	MemoryContextDelete(MemoryContextSwitchTo(outer));
	return cells;
}

void
collector_open(Arena arena, const Layout *layout, const bool *may_presume, Collector *collector)
{
	*collector = (Collector){.layout = layout,
							 .arena = arena,
							 .columns = NEW_ARRAY(arena, Collected, layout->n_fields),
							 .may_presume = may_presume};
	check(collector);
	for (int f = 0; f < layout->n_fields; f++)
	{
		const Field *field = &layout->fields[f];

		if (!field->kept &&
			(field->type.class == CLASS_DOCUMENT || field->type.class == CLASS_INCOMPARABLE))
			collector->columns[f].storage = STORE_NOTHING;
	}
}

static bool
has_codes(const Collected *column)
{
	return column->storage == STORE_VALUES || column->storage == STORE_CELLS;
}

void
collector_reserve(Collector *collector, size_t n_rows, uint64_t weight)
{
	size_t needed = collector->n_rows + n_rows, capacity = collector->capacity;

	collector->total_weight += weight;
	if (collector->total_weight > MAX_TOTAL_WEIGHT)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the weights in column \"%s\" add up to more than " UINT64_FORMAT,
					   collector->layout->options.weight, MAX_TOTAL_WEIGHT),
				errhint("Scale them down."));
	if (needed <= capacity)
		return;
	if (needed > MAX_ROWS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("there are more than " UINT64_FORMAT " rows", MAX_ROWS),
				errhint("Group equal rows, and pass their count as weight."));

	/* Spare room counts against the budget, so large tables grow in smaller steps. */
	capacity =
		Min(Max(needed, capacity + (capacity < 16384 ? capacity + 16 : capacity / 4)), MAX_ROWS);
	if (collector->layout->weight)
		collector->weights =
			arena_resize(collector->arena, collector->weights, capacity, sizeof(uint64_t));
	for (Collected *column = collector->columns;
		 column < collector->columns + collector->layout->n_fields &&
		 job_poll(collector->arena.job);
		 column++)
		if (has_codes(column))
			codes_reserve(collector->arena, &column->codes, collector->n_rows, capacity, 0);
	check(collector);
	collector->capacity = capacity;
}

void
collector_drop_column(Collector *collector, int field)
{
	Collected *column = &collector->columns[field];

	dictionary_clear(collector->arena, &column->values);
	codes_clear(collector->arena, &column->codes);
	column->storage = STORE_NOTHING;
}

static void
start_sketch(Collector *collector, Collected *column)
{
	column->sketch = NEW(collector->arena, Sketch);
	check(collector);
	for (uint32_t entry = 0; entry < column->values.count; entry++)
		sketch_add(column->sketch, column->values.keys[entry]);
}

/* The codes of the row being added are set too. */
static void
store_cells(Collector *collector, const Field *field, Collected *column)
{
	Arena arena = collector->arena;
	Codes narrow = {0};

	column->grid = NEW(arena, Grid);
	check(collector);

	uint32_t *cells = grid_of_values(arena, field, &column->values, column->grid);

	if (codes_reserve(arena, &narrow, 0, collector->capacity, GRID_MAX_CELLS + 1))
		codes_translate(arena.job, &narrow, 0, &column->codes, collector->n_rows + 1, cells);
	check(collector);
	arena_free(arena, cells);
	collector_drop_column(collector, (int) (column - collector->columns));
	column->codes = narrow;
	column->storage = STORE_CELLS;
}

/* Called as a dictionary doubles: keeps a column of ever new values from filling the memory. */
static void
review_storage(Collector *collector, int f)
{
	const Field *field = &collector->layout->fields[f];
	Collected *column = &collector->columns[f];
	TypeClass class = field->type.class;
	uint32_t count = column->values.count;
	bool will_be_binned = field_is_cut(field) ||
						  ((class == CLASS_NUMBER || class == CLASS_TIME) &&
						   collector->layout->options.purpose == FOR_NETWORK &&
						   collector->layout->options.discretize &&
						   (class == CLASS_TIME || !collector->layout->options.keeps_measurements));

	if (field == collector->layout->clock && count > MAX_DISCRETE_VALUES)
		store_cells(collector, field, column);
	else if (class == CLASS_TIME && !field->kept && count > MAX_DISCRETE_VALUES)
		collector_drop_column(collector, f);
	if (!collector->may_presume || column->storage != STORE_VALUES || count < GRID_MAX_CELLS)
		return;
	column->extent = measure_values(field, &column->values);

	bool may_be_identifier = !field->kept && !column->extent.has_fractions;

	if (may_be_identifier && count < MAX_COUNTED_VALUES)
		return;
	if (collector->may_presume[f] && (field->type.same_if_identical || class == CLASS_NUMBER) &&
		is_identifier(field, count, collector->n_rows + 1 - column->n_nulls, column->extent))
	{
		start_sketch(collector, column);
		collector_drop_column(collector, f);
		column->storage = STORE_SKETCH;
	}
	else if (will_be_binned)
	{
		if (may_be_identifier)
			start_sketch(collector, column);
		store_cells(collector, field, column);
	}
}

uint32_t
collector_add_key(Collector *collector, int field, Bytes key)
{
	Collected *column = &collector->columns[field];
	uint64_t word;
	uint32_t entry;

	if (collector->layout->fields[field].type.by_value)
		entry = dictionary_add_word(collector->arena, &column->values,
									*(uint64_t *) memcpy(&word, key.data, sizeof(word)));
	else
		entry = dictionary_add_bytes(collector->arena, &column->values, key);
	if (entry == NO_ENTRY || (!codes_can_hold(&column->codes, entry + 1) &&
							  !codes_reserve(collector->arena, &column->codes, collector->n_rows,
											 collector->capacity, entry + 1)))
		check(collector);
	return entry + 1;
}

static void
add_cell(Collector *collector, Collected *column, double number)
{
	Grid *grid = column->grid;

	codes_set(&column->codes, collector->n_rows,
			  grid_add(collector->arena, grid, (Range){number, number}) + 1);
	if (grid_is_overfull(grid))
	{
		uint32_t cells[GRID_MAX_CELLS + 2];

		for (uint32_t code = 0; code < lengthof(cells); code++)
			cells[code] = code;
		if (grid_coarsen(collector->arena, grid, cells, lengthof(cells)))
			codes_translate(collector->arena.job, &column->codes, 0, &column->codes,
							collector->n_rows + 1, cells);
	}
	check(collector);
}

/* All but the commonest case, a known value of a word's length. */
static pg_noinline void
add_value(Collector *collector, int f, Datum value)
{
	const ValueType *type = &collector->layout->fields[f].type;
	Collected *column = &collector->columns[f];
	uint64_t word = 0;

	if (column->storage == STORE_NOTHING)
		return;
	if (type->by_value)
		word = value_word(type, value);

	Bytes key =
		type->by_value ? (Bytes){(const char *) &word, sizeof(word)} : value_bytes(type, value);

	if (column->storage == STORE_VALUES)
	{
		uint32_t count = column->values.count, code = collector_add_key(collector, f, key);

		codes_set(&column->codes, collector->n_rows, code);
		if (code > count && (code & (code - 1)) == 0)
			review_storage(collector, f);
		return;
	}
	if (column->sketch)
		sketch_add(column->sketch, type->by_value ? word : dictionary_key_of(key));
	if (type->class == CLASS_NUMBER || column->storage == STORE_CELLS)
	{
		double number = widen_extent(&column->extent, type, value);

		if (column->storage == STORE_CELLS)
			add_cell(collector, column, number);
	}
}

static uint64_t
read_weight(const Field *field, Datum value, bool is_null)
{
	double weight = is_null ? NAN : value_number(&field->type, value);

	if (!(weight >= 0) || weight != floor(weight) || isinf(weight))
		ereport(ERROR,
				errcode(is_null ? ERRCODE_NULL_VALUE_NOT_ALLOWED : ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("weight column \"%s\" contains %s", field->name,
					   is_null ? "a null" : value_label(&field->type, value)),
				errhint("A weight is a whole number from 0 up."));
	return (uint64_t) fmin(weight, MAX_TOTAL_WEIGHT + 1);
}

void
collector_add_row(Collector *collector, const Datum *values, const bool *nulls)
{
	const Layout *layout = collector->layout;
	uint64_t weight = layout->weight
						  ? read_weight(layout->weight, values[layout->weight->attribute],
										nulls[layout->weight->attribute])
						  : 1;
	size_t row = collector->n_rows;

	if (weight == 0 || (layout->decision && nulls[layout->decision->attribute]))
	{
		collector->undecided_weight += weight;
		return;
	}
	collector_reserve(collector, 1, weight);
	if (layout->weight)
		collector->weights[row] = weight;

	const Field *field = layout->fields;
	Collected *column = collector->columns;

	for (int f = 0, n_fields = layout->n_fields; f < n_fields; f++, field++, column++)
	{
		if (unlikely(nulls[field->attribute]))
		{
			column->n_nulls++;
			column->null_weight += weight;
			if (has_codes(column))
				codes_set(&column->codes, row, NULL_CODE);
			continue;
		}

		uint32_t entry =
			find_value_quickly(&field->type, &column->values, values[field->attribute]);

		if (likely(entry != NO_ENTRY))
			codes_set(&column->codes, row, entry + 1);
		else
			add_value(collector, f, values[field->attribute]);
	}
	collector->n_rows++;
}
