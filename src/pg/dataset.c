#include "pg/dataset.h"

#include "utils/builtins.h"

#include "pg/equality.h"
#include "pg/result.h"
#include "pg/source.h"
#include "table/drift.h"

static bool
is_collected_identifier(const Collector *collector, const Variable *variable)
{
	const Collected *collected = variable->collected;
	uint64_t n_values = collector->n_rows - collected->n_nulls;

	if (collected->storage != STORE_VALUES)
		return collected->sketch && is_identifier(variable->field, sketch_count(collected->sketch),
												  n_values, collected->extent);

	/* The values are measured only if that could make the difference. */
	return is_identifier(variable->field, variable->n_distinct, n_values,
						 (Extent){{0, 0}, false}) &&
		   is_identifier(variable->field, variable->n_distinct, n_values,
						 measure_values(variable->field, &collected->values));
}

static const char *
reason_if_constant(const Collector *collector, const Variable *variable, uint32_t n_states)
{
	if (variable->field->kept || collector->layout->options.purpose != FOR_NETWORK || n_states > 1)
		return NULL;
	return variable->collected->n_nulls == collector->n_rows ? "skipped as all NULL"
															 : "skipped as constant";
}

/* NULL if the column takes part. */
static const char *
reason_to_skip(const Collector *collector, const Variable *variable)
{
	const Field *field = variable->field;
	const Collected *collected = variable->collected;
	bool null_counts = collected->n_nulls > 0 && collector->layout->options.nulls != NULLS_SKIP;

	if (field->kept)
		return NULL;
	if (field->type.class == CLASS_INCOMPARABLE || field->type.class == CLASS_DOCUMENT)
		return psprintf("skipped for its type, %s", format_type_be(field->type.oid));
	if (field->type.class == CLASS_TIME &&
		(collected->storage != STORE_VALUES || variable->n_distinct > MAX_DISCRETE_VALUES))
		return "skipped as a date or time with over " CppAsString2(MAX_DISCRETE_VALUES) " values";
	if (is_collected_identifier(collector, variable))
		return "skipped as an identifier";
	return collected->storage == STORE_VALUES
			   ? reason_if_constant(collector, variable, variable->n_distinct + null_counts)
			   : NULL;
}

static void
screen_columns(Call *call, const Collector *collector, Dataset *dataset)
{
	for (int f = 0; f < dataset->layout->n_fields; f++)
	{
		Variable *variable = &dataset->variables[f];
		const Collected *collected = &collector->columns[f];

		*variable = (Variable){.field = &dataset->layout->fields[f], .collected = collected};
		if (collected->storage == STORE_VALUES)
		{
			variable->representatives = CALL_ARRAY(call, uint32_t, collected->values.count);
			variable->n_distinct = find_representatives(
				call, &variable->field->type, &collected->values, variable->representatives);
		}
		variable->note = reason_to_skip(collector, variable);
		variable->column = variable->note || variable->field == dataset->layout->key ? NOT_USED : 0;
	}
}

/* Only columns that take part make a row incomplete, and not one that is never filled in. */
static void
leave_out_incomplete_rows(Call *call, Dataset *dataset, StateRequest *request)
{
	const Collector *collector = request->collector;
	uint64_t *weights = NULL;

	for (const Variable *variable = dataset->variables;
		 variable < dataset->variables + dataset->layout->n_fields; variable++)
	{
		const Collected *collected = variable->collected;

		if (variable->column == NOT_USED || collected->n_nulls == 0 ||
			(collected->n_nulls == collector->n_rows && !variable->field->kept))
			continue;
		if (!weights)
		{
			request->weights = weights = CALL_ARRAY(call, uint64_t, collector->n_rows);
			request->rows_left_out = true;
			for (size_t row = 0; row < collector->n_rows && job_poll_at(&call->job, row); row++)
				weights[row] = collector->weights ? collector->weights[row] : 1;
		}
		for (size_t row = 0; row < collector->n_rows && job_poll_at(&call->job, row); row++)
			if (codes_get(&collected->codes, row) == NULL_CODE)
			{
				dataset->incomplete_weight += weights[row];
				weights[row] = 0;
			}
		job_poll(&call->job);
		call_check(call);
	}
}

static void
watch_drift(Call *call, const Collector *collector, Dataset *dataset)
{
	const Layout *layout = dataset->layout;
	const Collected *clock =
		layout->clock ? &collector->columns[layout->clock - layout->fields] : NULL;
	Spells spells;

	if (!clock || clock->storage != STORE_CELLS ||
		!spells_open(call->arena, clock->grid, &clock->codes, collector->n_rows, &spells))
		return;
	for (Variable *variable = dataset->variables; variable < dataset->variables + layout->n_fields;
		 variable++)
		variable->drifts = variable->column != NOT_USED && variable->field != layout->clock &&
						   drifts_slowly(&call->job, &spells, &variable->source);
}

static int
compare_names(const void *a, const void *b)
{
	return strcmp((*(Variable *const *) a)->field->name, (*(Variable *const *) b)->field->name);
}

static void
pack(Call *call, Dataset *dataset, const StateRequest *request)
{
	const Layout *layout = dataset->layout;
	ColumnSource *sources = CALL_ARRAY(call, ColumnSource, layout->n_fields);
	int n_columns = 0;

	dataset->of_column = palloc(layout->n_fields * sizeof(Variable *));
	for (Variable *variable = dataset->variables; variable < dataset->variables + layout->n_fields;
		 variable++)
		if (variable->column != NOT_USED && variable->field != layout->decision)
			dataset->of_column[n_columns++] = variable;
	if (layout->decision)
		dataset->of_column[n_columns++] = &dataset->variables[layout->decision - layout->fields];
	else
		qsort(dataset->of_column, n_columns, sizeof(Variable *), compare_names);
	for (int c = 0; c < n_columns; c++)
	{
		dataset->of_column[c]->column = c;
		sources[c] = dataset->of_column[c]->source;
	}
	table_pack(call->arena,
			   &(TableSource){n_columns, sources, request->collector->n_rows, request->weights},
			   &dataset->table);

	const double **measurements = CALL_ARRAY(call, const double *, n_columns);

	for (int c = 0; c < n_columns; c++)
		if ((measurements[c] = dataset->of_column[c]->measurements) != NULL)
			dataset->table.measurements = measurements;
}

Dataset *
dataset_from_collector(Call *call, const Collector *collector, bool ordered)
{
	const Layout *layout = collector->layout;
	Dataset *dataset = palloc(sizeof(Dataset));
	StateRequest request = {collector, collector->weights, false, ordered};

	*dataset = (Dataset){.layout = layout,
						 .variables = palloc(layout->n_fields * sizeof(Variable)),
						 .undecided_weight = collector->undecided_weight};
	screen_columns(call, collector, dataset);
	if (layout->options.nulls == NULLS_SKIP)
		leave_out_incomplete_rows(call, dataset, &request);
	for (Variable *variable = dataset->variables; variable < dataset->variables + layout->n_fields;
		 variable++)
		if (variable->column != NOT_USED)
		{
			assign_states(call, &request, variable);

			const char *reason = reason_if_constant(collector, variable, variable->source.n_states);

			if (reason)
			{
				variable->note = reason;
				variable->column = NOT_USED;
			}
		}
	watch_drift(call, collector, dataset);
	pack(call, dataset, &request);
	if (request.rows_left_out)
		arena_free(call->arena, unconstify(uint64_t *, request.weights));
	call_add_phase(call, "encode", "cpu", call_unclaimed_seconds(call),
				   "%d columns, %zu distinct rows of %d words", dataset->table.n_columns,
				   dataset->table.n_rows, dataset->table.n_words);
	return dataset;
}

Dataset *
dataset_read(Call *call, const Layout *layout, bool ordered)
{
	Collector *collector = source_read(call, layout);

	Dataset *dataset = dataset_from_collector(call, collector, ordered);

	for (int f = 0; f < layout->n_fields; f++)
		codes_clear(collector->arena, &collector->columns[f].codes);
	arena_free(collector->arena, collector->weights);
	return dataset;
}

static char *
note_count(uint64_t count, const char *what)
{
	return count == 0 ? NULL
					  : psprintf(UINT64_FORMAT " %s with %s left out", count,
								 count == 1 ? "row" : "rows", what);
}

char *
note_rows_left_out(uint64_t undecided_weight, uint64_t incomplete_weight)
{
	return join_notes(note_count(undecided_weight, "a NULL decision"),
					  note_count(incomplete_weight, "NULLs"));
}

char *
variable_note(const Variable *variable)
{
	return variable->note ? psprintf("%s: %s", variable->field->name, variable->note) : NULL;
}

char *
dataset_note(const Dataset *dataset, bool only_skipped)
{
	StringInfoData notes;

	initStringInfo(&notes);
	for (const Variable *variable = dataset->variables;
		 variable < dataset->variables + dataset->layout->n_fields; variable++)
		if (variable->note && (!only_skipped || variable->column == NOT_USED))
			appendStringInfo(&notes, "%s%s", notes.len > 0 ? "; " : "", variable_note(variable));
	return join_notes(notes.len > 0 ? notes.data : NULL,
					  note_rows_left_out(dataset->undecided_weight, dataset->incomplete_weight));
}
