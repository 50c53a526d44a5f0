/* The best network: bn_structure() gives it an arc a row, and bn_learn() as a model. */
#include "pg/scoring.h"

#include <math.h>

#include "bayes/missing.h"
#include "bayes/structure.h"
#include "pg/backends.h"
#include "pg/model_fit.h"
#include "pg/result.h"
#include "pg/series.h"
#include "search/component.h"

enum
{
	ARG_SCORE = 1,
	ARG_MAX_PARENTS = 3,
	ARG_REQUIRE,
	ARG_FORBID,
	ARG_TIERS,
	ARG_METHOD,
	ARG_TIME_LIMIT,
	ARG_ORDER_BY,
	ARG_PRIOR = ARG_ORDER_BY + 3
};

static const char *const method_names[] = {"auto", "dp", "heuristic", NULL};

typedef struct Report
{
	Call *call;
	ResultSet *result;
	const Scoring *scoring;
	StructureRequest request;
	Structure structure;
	bool **directed;

	const char *rows_note;
} Report;

static void
finish_row(const Report *report, const char *note)
{
	result_number(report->result, report->structure.score);
	result_value(report->result, BoolGetDatum(report->structure.optimal));
	result_number(report->result, report->structure.gap);
	result_text(report->result, join_notes(note, report->rows_note));
}

static void
add_unlinked_column(const Report *report, const Variable *variable)
{
	const char *reason =
		report->request.max_parents == 0 ? "no link allowed by max_parents" : "no link found";

	result_null(report->result);
	result_text(report->result, variable->field->name);
	result_null(report->result);
	result_null(report->result);
	finish_row(report,
			   variable->column == NOT_USED ? variable->note : join_notes(reason, variable->note));
}

static char *
arc_note(const Report *report, Family family, int place)
{
	const Dataset *dataset = report->scoring->dataset;
	int max_parents = report->request.max_parents;
	char *note = NULL;

	if (*arc_rule(&report->scoring->rules, family.parents[place], family.child) == ARC_REQUIRED)
		note = "required";
	else if (rests_on_missing_values(&report->scoring->scorer, family, place))
		note = "rests on missing values alone";
	call_check(report->call);
	if (dataset->of_column[family.child]->drifts &&
		dataset->of_column[family.parents[place]]->drifts)
		note = join_notes(
			note, psprintf("may be spurious, as both drift slowly along %s: try order_by with lags",
						   dataset->layout->clock->name));
	if (family.n_parents >= max_parents)
		note =
			join_notes(note, psprintf("%s has reached the limit of max_parents (%d)",
									  dataset->of_column[family.child]->field->name, max_parents));
	return join_notes(join_notes(note, variable_note(dataset->of_column[family.parents[place]])),
					  variable_note(dataset->of_column[family.child]));
}

static void
add_arcs(const Report *report, Family family)
{
	const Dataset *dataset = report->scoring->dataset;
	int *places = palloc(family.n_parents * sizeof(int));
	double *strengths = palloc(family.n_parents * sizeof(double));

	order_parents(dataset, family, places);
	family_strengths(&report->scoring->scorer, family, strengths);
	call_check(report->call);
	for (const int *place = places; place < places + family.n_parents; place++)
	{
		result_text(report->result, dataset->of_column[family.parents[*place]]->field->name);
		result_text(report->result, dataset->of_column[family.child]->field->name);
		result_value(report->result, BoolGetDatum(report->directed[family.child][*place]));
		result_number(report->result, strengths[*place]);
		finish_row(report, arc_note(report, family, *place));
	}
}

static void
add_rows(Report *report)
{
	const Dataset *dataset = report->scoring->dataset;
	const Family *families = report->structure.families;
	const Variable *end = dataset->variables + dataset->layout->n_fields;
	bool *is_parent = mark_parents(report->call, families, dataset->table.n_columns);

	report->rows_note = note_rows_left_out(0, dataset->incomplete_weight);
	for (const Variable *variable = dataset->variables; variable < end; variable++)
		if (variable->column != NOT_USED && families[variable->column].n_parents > 0)
			add_arcs(report, families[variable->column]);

	/* An earlier value that is of no use needs no row. */
	for (const Variable *variable = dataset->variables; variable < end; variable++)
		if (variable->field->lag == 0 &&
			(variable->column == NOT_USED ||
			 (families[variable->column].n_parents == 0 && !is_parent[variable->column])))
			add_unlinked_column(report, variable);
}

static void
learn(Call *call, StructureRequest request, Structure *structure)
{
	request.max_parents = Min(request.max_parents, request.rules->n_variables - 1);
	if (request.method == METHOD_DP)
		call->memory_hint = "use method => 'auto', which returns the best network that fits";
	learn_structure(call->arena, &request, structure);
	if (structure->largest_component > MAX_SLOTS && call->job.status == JOB_OVER_BUDGET &&
		isinf(call->job.memory_needed))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("method \"dp\" can order at most %d linked columns, and here are %d",
					   MAX_SLOTS, structure->largest_component),
				errhint("Use method => 'auto', or part the columns with tiers."));
	call_check(call);
	call_add_phase(call, "score", request.scorer->backend->name, structure->scoring_seconds,
				   "%zu parent sets kept; complete up to %d parents", structure->n_candidates,
				   structure->complete_parents);
	call_add_phase(call, "search", "cpu", structure->search_seconds, "up to %d columns at once; %s",
				   structure->largest_component, structure->optimal ? "proved" : "not proved");
}

static Report
learn_from_arguments(FunctionCallInfo fcinfo, bool for_model)
{
	Call *call = call_begin();
	ScoreChoice score = score_arguments(fcinfo, ARG_SCORE);
	Report report = {
		.call = call,
		.request = {.max_parents = max_parents_argument(fcinfo, ARG_MAX_PARENTS),
					.method = choice_argument(fcinfo, ARG_METHOD, "method", method_names),
					.deadline = deadline_argument(fcinfo, ARG_TIME_LIMIT, call->started),
					.worker_program = worker_program()}};
	ArcArguments arcs = {"require", datum_or_zero(fcinfo, ARG_REQUIRE),
						 datum_or_zero(fcinfo, ARG_FORBID), datum_or_zero(fcinfo, ARG_TIERS)};
	ReadOptions options = series_options(fcinfo, ARG_ORDER_BY);

	options.is_ordered = for_model;
	options.watches_drift = !for_model;
	report.scoring = scoring_open(call, &options, score, arcs);
	report.request.scorer = &report.scoring->scorer;
	report.request.rules = &report.scoring->rules;
	learn(call, report.request, &report.structure);
	report.directed = CALL_ARRAY(call, bool *, report.request.rules->n_variables);
	for (int child = 0; child < report.request.rules->n_variables; child++)
	{
		checked_score(report.scoring, report.structure.families[child], 0);
		report.directed[child] = CALL_ARRAY(call, bool, report.structure.families[child].n_parents);
	}
	find_directed_arcs(&call->job, report.structure.families, report.request.rules,
					   report.directed);
	call_check(call);
	return report;
}

SQL_FUNCTION(bn_structure);

Datum
bn_structure(PG_FUNCTION_ARGS)
{
	ResultSet result = result_open(fcinfo);
	Report report = learn_from_arguments(fcinfo, false);

	report.result = &result;
	add_rows(&report);
	call_end(report.call);
	return (Datum) 0;
}

SQL_FUNCTION(bn_learn);

Datum
bn_learn(PG_FUNCTION_ARGS)
{
	double prior = prior_argument(fcinfo, ARG_PRIOR);
	Report report = learn_from_arguments(fcinfo, true);

	return return_fitted(report.call, report.scoring, report.structure.families, report.directed,
						 prior);
}
