#include "model/model.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

bool
model_fail(Model *model, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(model->error, sizeof(model->error), format, arguments);
	va_end(arguments);
	return false;
}

const char *
model_copy_text(Model *model, Bytes text)
{
	char *copy = NEW_ARRAY(model->arena, char, text.length + 1);

	return copy ? memcpy(copy, text.data, text.length) : NULL;
}

Model *
model_open(Arena arena)
{
	Model *model = NEW(arena, Model);

	if (model)
		*model = (Model){.arena = arena, .is_causal = true};
	return model;
}

Variate *
model_add_node(Model *model, Bytes name)
{
	size_t n = model->n_nodes;

	if (n == MAX_NODES)
		model_fail(model, "a model can have at most %d nodes", MAX_NODES);
	else if (model_find_node(model, name) != NONE)
		model_fail(model, "node \"%.*s\" comes twice", (int) LESSER(name.length, 100), name.data);
	else if (RESERVE(model->arena, model->nodes, model->node_capacity, n + 1) &&
			 RESERVE(model->arena, model->families, model->family_capacity, n + 1))
	{
		model->nodes[n] = (Variate){.name = model_copy_text(model, name),
									.type = "text",
									.null_state = NONE,
									.pooled_state = NONE};
		model->families[n] = (Family){model->n_nodes++, 0, NULL};
		if (dictionary_add_bytes(model->arena, &model->names, name) != NO_ENTRY &&
			job_poll(model->arena.job))
			return &model->nodes[n];
	}
	return NULL;
}

int
model_find_node(const Model *model, Bytes name)
{
	uint32_t entry = dictionary_find_bytes(&model->names, name);

	return entry == NO_ENTRY ? NONE : (int) entry;
}

int
find_state(const Variate *node, Bytes label)
{
	uint32_t entry = dictionary_find_bytes(&node->known, label);

	return entry == NO_ENTRY ? NONE : node->state_of_known[entry];
}

static bool
add_label(Model *model, Variate *node, Bytes label, int state)
{
	if (find_state(node, label) != NONE)
		return model_fail(model, "node \"%s\" has the state \"%.*s\" twice", node->name,
						  (int) LESSER(label.length, 100), label.data);
	if (!RESERVE(model->arena, node->state_of_known, node->known_capacity,
				 (size_t) node->known.count + 1))
		return false;
	node->state_of_known[node->known.count] = state;
	return dictionary_add_bytes(model->arena, &node->known, label) != NO_ENTRY &&
		   job_poll_at(model->arena.job, node->known.count);
}

bool
model_set_states(Model *model, Variate *node, const char **labels, int count)
{
	node->labels = labels;
	node->n_states = count;
	for (int state = 0; state < count; state++)
		if (!labels[state] && node->null_state != NONE)
			return model_fail(model, "node \"%s\" has the state NULL twice", node->name);
		else if (!labels[state])
			node->null_state = state;
		else if (!add_label(model, node, text_bytes(labels[state]), state))
			return false;
	return count > 0 || model_fail(model, "node \"%s\" has no states", node->name);
}

bool
model_pool_label(Model *model, Variate *node, Bytes label)
{
	return add_label(model, node, label, node->pooled_state);
}

bool
model_set_parents(Model *model, int child, const uint16_t *parents, int count)
{
	Variate *node = &model->nodes[child];
	double n_cells = node->n_states;

	for (int i = 0; i < count; i++)
	{
		n_cells *= model->nodes[parents[i]].n_states;
		for (int j = 0; j < i; j++)
			if (parents[j] == parents[i])
				return model_fail(model, "node \"%s\" has the parent \"%s\" twice", node->name,
								  model->nodes[parents[i]].name);
	}
	if (n_cells > (double) (MAX_MODEL_CELLS - model->n_cells))
	{
		model->is_too_large = true;
		return model_fail(model,
						  "node \"%s\" has %.3g probabilities, and a model can have %.3g in all",
						  node->name, n_cells, (double) MAX_MODEL_CELLS);
	}

	uint16_t *copy = NEW_ARRAY(model->arena, uint16_t, count);

	model->n_cells += (uint64_t) n_cells;
	node->n_rows = (size_t) n_cells / node->n_states;
	node->directed = NEW_ARRAY(model->arena, bool, count);
	node->strengths = NEW_ARRAY(model->arena, double, count);
	node->probabilities = NEW_UNZEROED(model->arena, double, (size_t) n_cells);
	if (!job_poll(model->arena.job))
		return false;
	for (int i = 0; i < count; i++)
	{
		copy[i] = parents[i];
		node->strengths[i] = NAN;
	}
	for (size_t cell = 0; cell < (size_t) n_cells; cell++)
		node->probabilities[cell] = NAN;
	model->families[child] = (Family){child, count, copy};
	return true;
}

bool
model_check_row(Model *model, const Variate *node, const double *row)
{
	double sum = 0;

	for (int state = 0; state < node->n_states; sum += row[state++])
		if (!(row[state] >= 0 && row[state] <= 1 + PROBABILITY_TOLERANCE))
			return model_fail(model, "node \"%s\" has a probability of %g", node->name, row[state]);
	return fabs(sum - 1) <= PROBABILITY_TOLERANCE * 1.000001 ||
		   model_fail(model, "probabilities of node \"%s\" sum to %.9g, not 1", node->name, sum);
}

static bool
refuse_cycle(Model *model, const uint16_t *cycle, int length)
{
	model_fail(model, "the arcs form a cycle: \"%s\"", model->nodes[cycle[0]].name);
	for (int i = 1; i <= length; i++)
	{
		size_t used = strlen(model->error);

		snprintf(model->error + used, sizeof(model->error) - used, " -> \"%s\"",
				 model->nodes[cycle[i % length]].name);
	}
	return false;
}

bool
model_finish(Model *model)
{
	Job *job = model->arena.job;
	Arena scratch = arena_open(job);
	uint16_t *cycle = NEW_ARRAY(scratch, uint16_t, model->n_nodes);
	bool **directed = NEW_ARRAY(scratch, bool *, model->n_nodes);
	int length = directed ? find_cycle(job, model->families, model->n_nodes, cycle) : 0;
	bool sound = length > 0 ? refuse_cycle(model, cycle, length)
							: model->n_nodes > 0 || model_fail(model, "there are no nodes");
	ArcRules rules;

	if (sound && model->is_causal && arc_rules_open(scratch, model->n_nodes, &rules))
	{
		for (int v = 0; v < model->n_nodes; v++)
			directed[v] = model->nodes[v].directed;
		find_directed_arcs(job, model->families, &rules, directed);
	}
	return arena_close(scratch) && sound;
}

bool
model_fit_node(Model *model, int child, const Table *table, const int *column_of, double prior)
{
	const Variate *node = &model->nodes[child];
	Family family = model->families[child];
	size_t n_states = node->n_states, n_cells = node->n_rows * n_states;
	double *cells = memset(node->probabilities, 0, n_cells * sizeof(double));

	for (size_t row = 0; row < table->n_rows && job_poll_at(model->arena.job, row); row++)
	{
		size_t cell = 0;

		for (int i = 0; i < family.n_parents; i++)
			cell = cell * model->nodes[family.parents[i]].n_states +
				   table_state(table, row, column_of[family.parents[i]]);
		cells[cell * n_states + table_state(table, row, column_of[child])] +=
			(double) table->weights[row];
	}
	for (double *row = cells; row < cells + n_cells; row += n_states)
	{
		double total = 0;

		for (size_t state = 0; state < n_states; state++)
			total += row[state] += prior / (double) n_cells;
		for (size_t state = 0; state < n_states; state++)
			row[state] = total > 0 ? row[state] / total : 1 / (double) n_states;
	}
	return job_poll(model->arena.job);
}

void
states_of_row(const Model *model, int child, size_t row, int *states)
{
	Family family = model->families[child];

	for (int i = family.n_parents; i-- > 0; row /= model->nodes[family.parents[i]].n_states)
		states[i] = (int) (row % model->nodes[family.parents[i]].n_states);
}
