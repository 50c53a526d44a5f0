/*
 * A subset of m columns is m families, each member in turn the child, and the parents of larger
 * ones. So subsets are counted once each, in layers by size, and only the last layer is kept.
 *
 * A layer is in lexicographic order, and each subset links to those one smaller. As in Apriori, a
 * subset is made from two that differ in their last member, and only if all the others exist too.
 * Each family inherits the best gain of its subsets. It is closed, with all its supersets, once a
 * bound shows that none of them can beat that (de Campos et al., arXiv 1707.06194; Correia et al.,
 * arXiv 1905.09943). A subset with no open family, which cannot be the parents of one, is dropped.
 */
#include "score/lattice.h"

#include <assert.h>
#include <math.h>

#include "base/sets.h"
#include "base/sort.h"
#include "base/threads.h"
#include "score/lattice_layer.h"

/* Enough to forecast within about a fifth, which is closer than the nominal costs are. */
#define FORECAST_SAMPLES 128

static Layer
empty_layer(const Scorer *scorer, int size, bool is_last)
{
	int n_words = (int) divide_up(scorer->table->n_columns, 64);
	size_t as_parents = 1 + n_words + scorer->terms.n_sums * (sizeof(Score) / sizeof(int64_t));

	return (Layer){.size = size,
				   .n_words = n_words,
				   .is_last = is_last,
				   .record_words = words_for_families(size) + (is_last ? 0 : as_parents)};
}

static void
free_layer(Arena arena, const Layer *layer)
{
	arena_free(arena, layer->records);
	arena_free(arena, layer->members);
	arena_free(arena, layer->last_ranks);
	arena_free(arena, layer->extensions);
}

static void
describe_quick_children(Lattice *lattice)
{
	const Scorer *scorer = lattice->scorer;
	const Gains *gains = lattice->request.gains;
	Score fees = score_penalty(scorer, 0, lattice->layer.size - 1, 0);

	for (int c = 0; c < scorer->table->n_columns; c++)
	{
		int64_t room = (int64_t) GREATER(-gains->base_scores[c] - fees, -1);
		int64_t cell_penalty = (int64_t) score_penalty(scorer, c, 0, 1);

		/* qNML's ceiling is not linear in the occupied cells, so it is always worked out. */
		bool is_linear = scorer->kind != SCORE_QNML;

		lattice->quick_children[c] = (QuickChild){
			.room = room,
			.cell_penalty = cell_penalty,
			.most_cells = (room + 1) / (cell_penalty + 1) + 1,
			.sum = scorer->sum_for_child[c],
			.ceiling = is_linear ? (room >> gains->shift) - gain_margin(gains, 0) : -1,
			.cell_loss = is_linear ? (int64_t) (-fit_ceiling(scorer, c, 1) >> gains->shift) + 1 +
										 gain_margin(gains, 1)
								   : 0};
	}
}

/* A closed family's child no longer wants its parents. Other threads may have the same parents. */
static void
withdraw_children(void *context, size_t task, int thread)
{
	const Lattice *lattice = context;
	const Layer *layer = &lattice->layer;
	size_t end = LESSER((task + 1) * TASK_SUBSETS, layer->count);

	for (size_t subset = task * TASK_SUBSETS; subset < end; subset++)
		for (int i = 0; i < layer->size; i++)
		{
			uint16_t child = layer->members[subset * layer->size + i];
			uint64_t *word = children_of(&lattice->below, links_of(layer, subset)[i]) + child / 64;
			uint64_t bit = (uint64_t) (best_of(layer, subset)[i] == CLOSED) << child % 64;

			if (__atomic_load_n(word, __ATOMIC_RELAXED) & bit)
				__atomic_fetch_and(word, ~bit, __ATOMIC_RELAXED);
		}
}

/* Nor does it want their supersets. */
static void
narrow_children(void *context, size_t task, int thread)
{
	const Lattice *lattice = context;
	const Layer *layer = &lattice->layer;
	size_t end = LESSER((task + 1) * TASK_SUBSETS, layer->count);

	for (size_t subset = task * TASK_SUBSETS; subset < end; subset++)
		for (int w = 0; w < layer->n_words; w++)
		{
			const uint32_t *links = links_of(layer, subset);
			uint64_t children = children_of(layer, subset)[w];

			for (int i = 0; i < layer->size; i++)
				children &= children_of(&lattice->below, links[i])[w];
			children_of(layer, subset)[w] = children;
		}
}

/* Passes on what the layer has closed, and makes it the layer below. */
static bool
settle_layer(Lattice *lattice)
{
	Layer *layer = &lattice->layer, *below = &lattice->below;
	Job *job = lattice->arena.job;
	int n_threads = threads_for(job, (double) layer->count * layer->size, 0);
	size_t n_tasks = lattice->closes_any ? divide_up(layer->count, TASK_SUBSETS) : 0;
	uint64_t any = 0;

	parallel_for(job, n_threads, n_tasks, withdraw_children, lattice);
	parallel_for(job, n_threads, n_tasks, narrow_children, lattice);
	for (size_t subset = 0; subset < layer->count && any == 0 && job_poll_at(job, subset); subset++)
		for (int w = 0; w < layer->n_words; w++)
			any |= children_of(layer, subset)[w];
	if (!job_ok(job))
		return false;
	for (size_t stem = 0; stem < layer->n_stems; stem++)
		layer->extensions[stem + 1] += layer->extensions[stem];
	lattice->complete = any == 0;
	lattice->closes_any = false;
	free_layer(lattice->arena, below);
	*below = *layer;
	*layer = empty_layer(lattice->scorer, below->size + 1,
						 below->size == LESSER(lattice->request.max_parents, MAX_SIZE - 1));
	describe_quick_children(lattice);
	return true;
}

bool
lattice_advance(Lattice *lattice)
{
	Layer *layer = &lattice->layer;
	Progress *progress = &lattice->arena.job->progress;
	double done_before = progress->total;

	assert(lattice_can_advance(lattice) && layer->count == 0);
	progress->total += (double) lattice->below.count;

	if (!layer->is_last)
	{
		layer->n_stems = lattice->below.count;
		layer->extensions = NEW_ARRAY(lattice->arena, uint32_t, layer->n_stems + 1);

		/* Arrays that grow in steps are copied several times over. */
		if (!layer->extensions || !reserve_subsets(lattice, layer->n_forecast + 1))
			return false;
	}
	whole_layer_open(lattice);
	for (size_t next = 0, end = first_filtered_stem(lattice); next < end;)
	{
		size_t start = layer->count;

		if (!plan_batch(lattice, &next, end) ||
			!(has_every_answer(lattice) ? make_and_judge(lattice, extend_stems)
										: extend_batch(lattice) && judge_batch(lattice, start)))
			break;
		progress->done = fmax(progress->done, done_before + (double) next);
		if (layer->is_last)
			layer->count = 0;
	}
	if (first_filtered_stem(lattice) < lattice->below.count && judge_survivors(lattice))
		progress->done = fmax(progress->done, done_before + (double) lattice->below.count);
	whole_layer_close(lattice);
	if (!job_ok(lattice->arena.job))
		return false;
	lattice->depth++;
	lattice->complete = layer->is_last && !lattice->is_cut_off;
	return layer->is_last || settle_layer(lattice);
}

static bool
count_family(void *count, Family family, Score fit, int64_t gain)
{
	++*(size_t *) count;
	return true;
}

/* How many families the first subsets of the layer would give the sink. The layer stays empty. */
static size_t
count_listed(Lattice *lattice, size_t n_subsets)
{
	FamilySink sink = lattice->request.sink;
	size_t count = 0;

	lattice->request.sink = (FamilySink){.accept = count_family, .context = &count};
	lattice->layer.count = n_subsets;
	judge_batch(lattice, 0);
	lattice->layer.count = 0;
	lattice->request.sink = sink;
	return count;
}

/* The pairs among the subsets that extend one stem. Each may make a subset of the next layer. */
static double
count_sibling_pairs(const Layer *layer, size_t stem)
{
	int64_t n = layer->extensions[stem + 1] - layer->extensions[stem];

	return (double) (n * (n - 1)) / 2;
}

/* Adds the counting of the layer's first subsets, which are siblings, to a forecast's cost. */
static void
add_costs(const Lattice *lattice, size_t n_subsets, double weight, double *cost)
{
	const Layer *layer = &lattice->layer;
	const Backend *backend = lattice->scorer->backend;
	uint32_t last_states = 0;
	double each = 0;

	for (size_t i = 0; i < n_subsets; i++)
	{
		const uint16_t *members = layer->members + i * layer->size;
		uint32_t n_states = backend->table->columns[members[layer->size - 1]].n_states;

		if (i == 0 || n_states != last_states)
			each = backend->subset_cost(backend, members, layer->size);
		last_states = n_states;
		*cost += weight * each;
	}
}

/* With scores_sample, it also finds out how many families will be listed. */
static Forecast
forecast_layer(Lattice *lattice, bool scores_sample)
{
	const Layer *below = &lattice->below, *layer = &lattice->layer;
	Job *job = lattice->arena.job;
	double n_possible = 0, passed = 0, cost = 0, n_made = 0, n_listed = 0;
	int n_samples = 0;

	for (size_t stem = 0; stem < below->n_stems && job_poll_at(job, stem); stem++)
		n_possible += count_sibling_pairs(below, stem);
	if (n_possible == 0 || !reserve_subsets(lattice, lattice->scorer->table->n_columns))
		return (Forecast){0};

	/* Takes the subsets under evenly spaced marks among all possible extensions. */
	for (size_t stem = 0; stem < below->n_stems && job_poll_at(job, stem); stem++)
	{
		double n_pairs = count_sibling_pairs(below, stem);

		if ((n_samples + 0.5) * n_possible / FORECAST_SAMPLES >= passed + n_pairs)
		{
			passed += n_pairs;
			continue;
		}
		for (size_t subset = below->extensions[stem]; subset < below->extensions[stem + 1];
			 subset++)
		{
			double n_siblings = (double) count_siblings(below, subset), weight = 0;

			passed += n_siblings;
			while ((n_samples + 0.5) * n_possible / FORECAST_SAMPLES < passed)
			{
				weight += n_possible / FORECAST_SAMPLES / n_siblings;
				n_samples++;
			}
			if (weight == 0)
				continue;

			size_t count = extend_sample(lattice, subset);

			n_made += weight * (double) count;
			add_costs(lattice, count, weight, &cost);
			if (scores_sample)
				n_listed += weight * (double) count_listed(lattice, count);
		}
	}

	lattice->layer.n_forecast = (size_t) ceil(n_made);

	/* Of the two words, one is for the cells, and one for padding and the extensions. */
	double bytes_each =
		(double) (layer->size * (sizeof(uint16_t) + sizeof(uint32_t) + sizeof(int64_t)) +
				  lattice->scorer->terms.n_sums * sizeof(Score) +
				  (layer->n_words + 2) * sizeof(uint64_t) + sizeof(uint16_t));

	return (Forecast){.nanoseconds = cost + (n_made + n_possible) * layer->size * NS_PER_FAMILY / 2,
					  .bytes = layer->is_last ? 0 : n_made * bytes_each,
					  .n_listed = n_listed};
}

Forecast
lattice_forecast(Lattice *lattice)
{
	return forecast_layer(lattice, false);
}

Forecast
lattice_forecast_listed(Lattice *lattice)
{
	return forecast_layer(lattice, true);
}

static int
compare_states(const void *context, uint32_t a, uint32_t b)
{
	const Column *columns = context;

	return COMPARE(columns[b].n_states, columns[a].n_states);
}

static void
describe_single_column(Lattice *lattice, size_t subset, int column)
{
	const Gains *gains = lattice->request.gains;
	Layer *layer = &lattice->below;
	uint64_t *children = children_of(layer, subset);

	lattice->ranks[column] = (uint32_t) subset;
	layer->members[subset] = (uint16_t) column;
	layer->last_ranks[subset] = (uint16_t) subset;
	*cells_of(layer, subset) = lattice->scorer->table->columns[column].n_states;
	for (int child = 0; child < gains->rules->n_variables; child++)
		if (gains->bases[child].n_parents == 0 && may_be_parent(gains->rules, column, child))
			set_add(children, child);
}

/* The layer of single columns. The values of the empty set follow theirs. */
static bool
count_single_columns(Lattice *lattice)
{
	const Scorer *scorer = lattice->scorer;
	Arena arena = lattice->arena, scratch = arena_open(arena.job);
	size_t n = scorer->table->n_columns, n_sums = scorer->terms.n_sums;
	uint32_t *order = NEW_ARRAY(scratch, uint32_t, n);
	Layer *layer = &lattice->below;

	*layer = empty_layer(scorer, 1, false);
	layer->count = layer->capacity = n;
	layer->records = NEW_ARRAY(arena, int64_t, (n + 1) * layer->record_words);
	layer->members = NEW_ARRAY(arena, uint16_t, n);
	layer->last_ranks = NEW_ARRAY(arena, uint16_t, n);
	layer->n_stems = 1;
	layer->extensions = NEW_ARRAY(arena, uint32_t, 2);

	SubsetBatch singles = {.terms = scorer->terms,
						   .size = 1,
						   .count = n,
						   .columns = layer->members,
						   .answers = NEW_ARRAY(scratch, int64_t, (n + 1) * (n_sums + 1))};

	if (!job_ok(arena.job) ||
		!sort_indices(arena.job, order, n, compare_states, scorer->table->columns))
		return arena_close(scratch);
	layer->extensions[1] = (uint32_t) n;
	for (size_t i = 0; i < n; i++)
		describe_single_column(lattice, i, (int) order[i]);

	SubsetBatch empty = {.terms = scorer->terms,
						 .count = 1,
						 .columns = layer->members,
						 .answers = batch_answer(&singles, n)};

	if (scorer->backend->score_subsets(scorer->backend, &singles) &&
		scorer->backend->score_subsets(scorer->backend, &empty))
		for (size_t i = 0; i <= n; i++)
			subset_values(scorer, layer->members + i, i < n, batch_answer(&singles, i),
						  (int) n_sums, values_of(layer, i));
	return arena_close(scratch);
}

/* Sets what the bounds need to know of each column as a child. */
static bool
describe_children(Lattice *lattice)
{
	const Scorer *scorer = lattice->scorer;
	int n = scorer->table->n_columns;
	double *states = NEW_ARRAY(lattice->arena, double, n),
		   *cell_costs = NEW_ARRAY(lattice->arena, double, n);

	lattice->quick_children = NEW_ARRAY(lattice->arena, QuickChild, n);
	if (!job_ok(lattice->arena.job))
		return false;
	for (int c = 0; c < n; c++)
	{
		states[c] = scorer->table->columns[c].n_states - 1;
		cell_costs[c] = unit_penalty(scorer) * states[c] /
						fmax((double) -lattice->request.gains->base_scores[c], 1);
	}
	describe_quick_children(lattice);
	return sort_columns(lattice->arena, states, n, &lattice->by_states) &&
		   sort_columns(lattice->arena, cell_costs, n, &lattice->by_cell_cost);
}

Lattice *
lattice_open(Arena arena, const LatticeRequest *request)
{
	const Scorer *scorer = request->gains->scorer;
	Lattice *lattice = NEW(arena, Lattice);

	if (!lattice)
		return NULL;
	lattice->arena = arena;
	lattice->request = *request;
	lattice->scorer = scorer;
	lattice->ranks = NEW_ARRAY(arena, uint32_t, scorer->table->n_columns);
	lattice->complete = request->max_parents == 0;
	lattice->layer = empty_layer(scorer, 2, request->max_parents == 1);
	return describe_children(lattice) && count_single_columns(lattice) ? lattice : NULL;
}

int
lattice_depth(const Lattice *lattice)
{
	return lattice->complete ? lattice->request.max_parents : lattice->depth;
}

void
lattice_stop_after_next(Lattice *lattice)
{
	lattice->is_cut_off |= !lattice->layer.is_last;
	lattice->layer.is_last = true;
}

bool
lattice_can_advance(const Lattice *lattice)
{
	return !lattice->complete && lattice->depth < lattice->layer.size - 1;
}

bool
lattice_is_complete(const Lattice *lattice)
{
	return lattice->complete;
}
