/* bn_structure(): the best network, an arc a row. */
#include "pg/scoring.h"

#include <math.h>

#include "bayes/missing.h"
#include "bayes/structure.h"
#include "pg/result.h"
#include "search/component.h"

enum
{
	ARG_SCORE = 1,
	ARG_MAX_PARENTS = 3,
	ARG_REQUIRE,
	ARG_FORBID,
	ARG_TIERS,
	ARG_METHOD,
	ARG_TIME_LIMIT
};

static const char *const method_names[] = {"auto", "dp", "heuristic", NULL};

typedef struct Report
{
	Call *call;
	ResultSet *result;
	const Scoring *scoring;
	const StructureRequest *request;
	Structure structure;
	bool **directed;
	bool *is_parent;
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
		report->request->max_parents == 0 ? "no link allowed by max_parents" : "no link found";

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
	int max_parents = report->request->max_parents;
	char *note = NULL;

	if (*arc_rule(&report->scoring->rules, family.parents[place], family.child) == ARC_REQUIRED)
		note = "required";
	else if (rests_on_missing_values(&report->scoring->scorer, family, place))
		note = "rests on missing values alone";
	call_check(report->call);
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
	Call *call = report->call;
	const Dataset *dataset = report->scoring->dataset;
	const Family *families = report->structure.families;
	const Variable *end = dataset->variables + dataset->layout->n_fields;
	int n = dataset->table.n_columns;

	report->rows_note = note_rows_left_out(0, dataset->incomplete_weight);
	report->directed = CALL_ARRAY(call, bool *, n);
	report->is_parent = CALL_ARRAY(call, bool, n);
	for (int child = 0; child < n; child++)
	{
		checked_score(report->scoring, families[child], 0);
		report->directed[child] = CALL_ARRAY(call, bool, families[child].n_parents);
		for (int i = 0; i < families[child].n_parents; i++)
			report->is_parent[families[child].parents[i]] = true;
	}
	find_directed_arcs(&call->job, families, &report->scoring->rules, report->directed);
	call_check(call);
	for (const Variable *variable = dataset->variables; variable < end; variable++)
		if (variable->column != NOT_USED && families[variable->column].n_parents > 0)
			add_arcs(report, families[variable->column]);
	for (const Variable *variable = dataset->variables; variable < end; variable++)
		if (variable->column == NOT_USED ||
			(families[variable->column].n_parents == 0 && !report->is_parent[variable->column]))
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

SQL_FUNCTION(bn_structure);

Datum
bn_structure(PG_FUNCTION_ARGS)
{
	ResultSet result = result_open(fcinfo);
	Call *call = call_begin();
	ScoreChoice score = score_arguments(fcinfo, ARG_SCORE);
	StructureRequest request = {
		.max_parents = max_parents_argument(fcinfo, ARG_MAX_PARENTS),
		.method = choice_argument(fcinfo, ARG_METHOD, "method", method_names),
		.deadline = deadline_argument(fcinfo, ARG_TIME_LIMIT, call->started)};
	ArcArguments arcs = {"require", datum_or_zero(fcinfo, ARG_REQUIRE),
						 datum_or_zero(fcinfo, ARG_FORBID), datum_or_zero(fcinfo, ARG_TIERS)};
	Report report = {.call = call,
					 .result = &result,
					 .scoring = scoring_open(call, fcinfo, score, arcs),
					 .request = &request};

	request.scorer = &report.scoring->scorer;
	request.rules = &report.scoring->rules;
	learn(call, request, &report.structure);
	add_rows(&report);
	call_end(call);
	return (Datum) 0;
}
