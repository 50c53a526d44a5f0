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
#include "bayes/lattice.h"

#include <math.h>
#include <string.h>

#include "base/sets.h"
#include "base/sort.h"
#include "base/threads.h"
#include "bayes/ladder.h"

/* A layer of this size would follow one of 10^17 subsets. */
#define MAX_SIZE 62

#define CLOSED INT64_MAX
#define BATCH_SUBSETS 32768
#define TASK_SUBSETS 1024
#define FORECAST_SAMPLES 128
#define NS_PER_FAMILY 6

/* Bounds that are worked out in floating point are widened by this. */
#define SLACK (1 + 1e-9)

/* Arrays of `size` items per subset, unless said otherwise. */
typedef struct Layer
{
	int size;
	size_t count;
	size_t capacity;
	uint16_t *members;
	uint32_t *links; /* the subset without this member, in the layer below */
	int64_t *best;   /* with this member as the child: the best gain here or below, or CLOSED */

	/* What a subset needs as parents. The last layer does without. */
	bool is_last;
	Score *values;      /* one per sum */
	uint64_t *cells;    /* one */
	uint64_t *children; /* a bit per column that may still want these parents */

	/* Per subset of the layer below, and one more: where those that extend it begin. */
	uint32_t *extensions;
} Layer;

/* Extends the subsets from `start` to `end`, writing from `at` on. */
typedef struct Stretch
{
	size_t start;
	size_t end;
	size_t at;
	size_t count;
} Stretch;

struct Lattice
{
	Arena arena;
	LatticeRequest request;
	const Scorer *scorer;
	int n_words;     /* of a set of columns */
	uint32_t *ranks; /* per column: those with most states come first */
	bool complete;
	Ladder by_states; /* less one */
	Ladder by_burden; /* the share of a child's score alone that each cell of its parents costs */
	Layer below;
	Layer layer;

	/* The batch in progress. */
	Stretch stretches[BATCH_SUBSETS / TASK_SUBSETS];
	SubsetBatch batch;
	size_t batch_start;
	uint64_t *listed; /* per subset, a bit per member whose family goes to the sink */
};

static void
free_layer(Arena arena, Layer *layer)
{
	void *arrays[] = {layer->members, layer->links,    layer->best,      layer->values,
					  layer->cells,   layer->children, layer->extensions};

	for (size_t i = 0; i < sizeof(arrays) / sizeof(arrays[0]); i++)
		arena_free(arena, arrays[i]);
	*layer = (Layer){0};
}

static bool
reserve_subsets(Lattice *lattice, size_t needed)
{
	Layer *layer = &lattice->layer;
	Arena arena = lattice->arena;

	if (needed <= layer->capacity)
		return true;
	if (needed > UINT32_MAX)
		return memory_require(arena.job, INFINITY);

	size_t capacity = GREATER(needed, layer->capacity + layer->capacity / 4);

	layer->members = arena_resize(arena, layer->members, capacity, layer->size * sizeof(uint16_t));
	layer->links = arena_resize(arena, layer->links, capacity, layer->size * sizeof(uint32_t));
	layer->best = arena_resize(arena, layer->best, capacity, layer->size * sizeof(int64_t));
	if (!layer->is_last)
	{
		layer->values = arena_resize(arena, layer->values, capacity,
									 lattice->scorer->terms.n_sums * sizeof(Score));
		layer->cells = arena_resize(arena, layer->cells, capacity, sizeof(uint64_t));
		layer->children =
			arena_resize(arena, layer->children, capacity, lattice->n_words * sizeof(uint64_t));
	}
	layer->capacity = capacity;
	return job_ok(arena.job);
}

static uint64_t *
children_of(const Lattice *lattice, const Layer *layer, size_t subset)
{
	return layer->children + subset * lattice->n_words;
}

/* The subsets of the layer below that come after this one and differ in their last member only. */
static size_t
siblings_end(const Layer *below, size_t subset)
{
	return below->extensions[below->links[(subset + 1) * below->size - 1] + 1];
}

static size_t
count_siblings(const Layer *below, size_t subset)
{
	return siblings_end(below, subset) - subset - 1;
}

/* Sets each family's inherited gain. Returns whether any is open. */
static ALWAYS_INLINE bool
inherit(const Lattice *lattice, int size, const uint16_t *members, const uint32_t *links,
		int64_t *restrict best)
{
	const Layer *below = &lattice->below;
	const Gains *gains = lattice->request.gains;
	bool penalized = lattice->request.prune && lattice->scorer->unit_penalty > 0;
	const int64_t *smaller[MAX_SIZE];
	bool any_open = false;

#pragma GCC unroll 6
	for (int absent = 0; absent < size; absent++)
		smaller[absent] = below->best + (size_t) links[absent] * (size - 1);

#pragma GCC unroll 6
	for (int child = 0; child < size; child++)
	{
		int64_t inherited = 0;

#pragma GCC unroll 6
		for (int absent = 0; absent < size; absent++)
			if (absent != child)
				inherited = GREATER(inherited, smaller[absent][child - (child > absent)]);
		if (!set_has(children_of(lattice, below, links[child]), members[child]) ||
			(penalized &&
			 gain_of(gains, members[child], 0, below->cells[links[child]]) <= inherited))
			inherited = CLOSED;
		best[child] = inherited;
		any_open |= inherited != CLOSED;
	}
	return any_open;
}

/* Finds the children that may want the subset as parents. Returns whether there are any. */
static bool
offer_as_parents(const Lattice *lattice, const uint16_t *members, const uint32_t *links,
				 uint64_t *cells, uint64_t *children)
{
	const Layer *below = &lattice->below;
	uint64_t any = 0;

	*cells = multiply_saturating(below->cells[links[0]],
								 lattice->scorer->table->columns[members[0]].n_states);

	const uint64_t *able = ladder_below(
		&lattice->by_burden, lattice->request.prune ? SLACK / (double) *cells : INFINITY);

	for (int w = 0; w < lattice->n_words; w++)
	{
		children[w] = able[w];
		for (int i = 0; i <= below->size; i++)
			children[w] &= children_of(lattice, below, links[i])[w];

		any |= children[w];
	}
	return any != 0;
}

/* Writes the subsets that extend this one of the layer below, from `at` on. Returns their end. */
static ALWAYS_INLINE size_t
extend_of_size(Lattice *lattice, int size, size_t subset, size_t at)
{
	const Layer *below = &lattice->below;
	Layer *layer = &lattice->layer;
	const uint16_t *shared = below->members + subset * (size - 1);
	const uint16_t *last_members = below->members + size - 2;
	const uint32_t *ranks = lattice->ranks;
	uint32_t cursors[MAX_SIZE], ends[MAX_SIZE];

	for (int i = 0; i < size - 2; i++)
	{
		uint32_t stem = below->links[subset * (size - 1) + i];

		cursors[i] = below->extensions[stem];
		ends[i] = below->extensions[stem + 1];
	}
	for (size_t sibling = subset + 1, end = siblings_end(below, subset); sibling < end; sibling++)
	{
		uint16_t added = last_members[sibling * (size - 1)];
		uint16_t *members = layer->members + at * size;
		uint32_t *links = layer->links + at * size;
		bool linked = true;

		for (int i = 0; i < size - 2; i++)
		{
			while (cursors[i] < ends[i] &&
				   ranks[last_members[(size_t) cursors[i] * (size - 1)]] < ranks[added])
				cursors[i]++;
			linked = linked && cursors[i] < ends[i] &&
					 last_members[(size_t) cursors[i] * (size - 1)] == added;
			links[i] = cursors[i];
			cursors[i] += linked;
		}
		if (!linked)
			continue;
		links[size - 2] = (uint32_t) sibling;
		links[size - 1] = (uint32_t) subset;
		for (int i = 0; i < size - 1; i++)
			members[i] = shared[i];
		members[size - 1] = added;

		bool wanted = inherit(lattice, size, members, links, layer->best + at * size);

		if (!layer->is_last)
			wanted |= offer_as_parents(lattice, members, links, &layer->cells[at],
									   children_of(lattice, layer, at));
		at += wanted;
	}
	return at;
}

/* The usual sizes get loops of a fixed length. */
static size_t
extend(Lattice *lattice, size_t subset, size_t at)
{
	switch (lattice->layer.size)
	{
		case 4:
			return extend_of_size(lattice, 4, subset, at);
		case 5:
			return extend_of_size(lattice, 5, subset, at);
		case 6:
			return extend_of_size(lattice, 6, subset, at);
		default:
			return extend_of_size(lattice, lattice->layer.size, subset, at);
	}
}

static void
extend_stretch(void *context, size_t task, int worker)
{
	Lattice *lattice = context;
	Stretch *stretch = &lattice->stretches[task];
	size_t at = stretch->at;

	for (size_t subset = stretch->start; subset < stretch->end; subset++)
		at = extend(lattice, subset, at);
	stretch->count = at - stretch->at;
}

static void
append_stretch(Lattice *lattice, const Stretch *stretch)
{
	Layer *layer = &lattice->layer;
	size_t to = layer->count, from = stretch->at, size = layer->size;

	layer->count += stretch->count;
	if (to == from)
		return;
	memmove(layer->members + to * size, layer->members + from * size,
			stretch->count * size * sizeof(uint16_t));
	memmove(layer->links + to * size, layer->links + from * size,
			stretch->count * size * sizeof(uint32_t));
	memmove(layer->best + to * size, layer->best + from * size,
			stretch->count * size * sizeof(int64_t));
	if (layer->is_last)
		return;
	memmove(layer->cells + to, layer->cells + from, stretch->count * sizeof(uint64_t));
	memmove(children_of(lattice, layer, to), children_of(lattice, layer, from),
			stretch->count * lattice->n_words * sizeof(uint64_t));
}

/* Extends a batch's worth of the layer below, from *next on, and moves *next past them. */
static bool
extend_batch(Lattice *lattice, size_t *next)
{
	const Layer *below = &lattice->below;
	Job *job = lattice->arena.job;
	size_t at = lattice->layer.count, n_stretches = 0;
	size_t limit = GREATER(LESSER(BATCH_SUBSETS, job->memory_limit / 4096) / TASK_SUBSETS, 1);

	for (; n_stretches < limit && *next < below->count; n_stretches++)
	{
		Stretch *stretch = &lattice->stretches[n_stretches];

		*stretch = (Stretch){.start = *next, .at = at};
		while (*next < below->count && at - stretch->at < TASK_SUBSETS && job_poll_at(job, *next))
			at += count_siblings(below, (*next)++);
		stretch->end = *next;
	}

	int n_workers = threads_for(
		job, (double) (at - lattice->layer.count) * lattice->layer.size * NS_PER_FAMILY, 0);

	if (!reserve_subsets(lattice, at + 1) ||
		!parallel_for(job, n_workers, n_stretches, extend_stretch, lattice))
		return false;
	for (size_t i = 0; i < n_stretches; i++)
		append_stretch(lattice, &lattice->stretches[i]);
	return true;
}

static Score
parents_value(const Lattice *lattice, size_t parents, int child)
{
	return lattice->below
		.values[parents * lattice->scorer->terms.n_sums + lattice->scorer->sum_for_child[child]];
}

/* Returns a bit for each member whose family beats all its subsets. */
static uint64_t
judge_families(Lattice *lattice, size_t subset, Score value, int64_t occupied)
{
	const Gains *gains = lattice->request.gains;
	const Layer *layer = &lattice->layer;
	const int size = layer->size;
	const uint16_t *members = layer->members + subset * size;
	const uint32_t *links = layer->links + subset * size;
	int64_t *best = layer->best + subset * size;
	int64_t margin = gain_margin(gains, occupied), unit = (int64_t) BIT(gains->shift);
	uint64_t listed = 0, open = 0, hopeful = 0;

	/* Nearly all families lose even before their penalty, so that is found without a branch. */
	for (int i = 0; i < size; i++)
	{
		Score above_base =
			value - parents_value(lattice, links[i], members[i]) - gains->base_scores[members[i]];

		open |= (uint64_t) (best[i] != CLOSED) << i;
		hopeful |= (uint64_t) (above_base > (Score) best[i] * unit) << i;
	}
	if (!lattice->request.prune)
		return open;
	FOR_EACH_BIT(i, open & hopeful)
	{
		int64_t gain =
			gain_of(gains, members[i], value - parents_value(lattice, links[i], members[i]),
					lattice->below.cells[links[i]]);

		if (gain > best[i] + margin)
		{
			listed |= BIT(i);
			best[i] = gain;
		}
	}
	FOR_EACH_BIT(i, layer->is_last || lattice->scorer->unit_penalty > 0 ? 0 : open)
		if (gain_of(gains, members[i], fit_ceiling(lattice->scorer, members[i], occupied), 1) <=
			best[i] + margin)
			best[i] = CLOSED;
	return listed;
}

/* In the units of a Score. */
static double
unit_penalty(const Scorer *scorer)
{
	return (double) scorer->unit_penalty / (double) BIT(LOG_BITS - scorer->terms.scale);
}

/* A parent adds no more to the likelihood than its own entropy, given the other parents. */
static void
drop_children_by_entropy(Lattice *lattice, size_t subset)
{
	const Layer *layer = &lattice->layer;
	uint64_t *children = children_of(lattice, layer, subset);
	double unit = unit_penalty(lattice->scorer), most_states = INFINITY;

	for (int i = 0; i < layer->size; i++)
	{
		uint32_t others = layer->links[subset * layer->size + i];
		double entropy = (double) (lattice->below.values[others] - layer->values[subset]);
		double added_penalty =
			unit * (double) (layer->cells[subset] - lattice->below.cells[others]);

		if (entropy <= 0 || added_penalty > 0)
			most_states = fmin(most_states, entropy <= 0 ? 0 : SLACK * entropy / added_penalty);
	}

	const uint64_t *able = ladder_below(&lattice->by_states, most_states);

	for (int w = 0; w < lattice->n_words; w++)
		children[w] &= able[w];
}

static void
note_affinities(const Lattice *lattice, size_t subset, Score value)
{
	const Scorer *scorer = lattice->scorer;
	const uint16_t *pair = lattice->layer.members + subset * 2;

	for (int i = 0; i < 2; i++)
	{
		uint32_t parent = lattice->layer.links[subset * 2 + i];
		Score alone =
			lattice->below
				.values[lattice->layer.links[subset * 2 + 1 - i] * (size_t) scorer->terms.n_sums];
		Score empty = lattice->below.values[lattice->below.count * scorer->terms.n_sums +
											scorer->sum_for_child[pair[i]]];
		Score added = value - parents_value(lattice, parent, pair[i]) - (alone - empty) -
					  score_penalty(scorer, pair[i], lattice->below.cells[parent] - 1);

		lattice->request.affinities[(size_t) pair[i] * scorer->table->n_columns + pair[1 - i]] =
			(float) added;
	}
}

static void
judge_subsets(void *context, size_t task, int worker)
{
	Lattice *lattice = context;
	const SubsetBatch *batch = &lattice->batch;
	const Layer *layer = &lattice->layer;

	for (size_t i = task * TASK_SUBSETS; i < LESSER((task + 1) * TASK_SUBSETS, batch->count); i++)
	{
		size_t subset = lattice->batch_start + i;
		const int64_t *answer = batch_answer(batch, i);
		Score only_value,
			*values = layer->is_last ? &only_value : layer->values + subset * batch->terms.n_sums;

		subset_values(lattice->scorer, batch_subset(batch, i), batch->size, answer,
					  batch->terms.n_sums, values);
		lattice->listed[i] = judge_families(lattice, subset, values[0], answer[0]);
		if (layer->size == 2 && lattice->request.affinities)
			note_affinities(lattice, subset, values[0]);
		if (!layer->is_last && lattice->request.prune &&
			lattice->scorer->terms.kind == TERM_ENTROPY && lattice->scorer->kind != SCORE_QNML)
			drop_children_by_entropy(lattice, subset);
	}
}

static bool
list_families(Lattice *lattice, size_t i)
{
	const SubsetBatch *batch = &lattice->batch;
	const FamilySink *sink = &lattice->request.sink;
	const uint16_t *members = batch_subset(batch, i);
	Score value;

	subset_values(lattice->scorer, members, batch->size, batch_answer(batch, i), 1, &value);
	FOR_EACH_BIT(member, lattice->listed[i])
	{
		size_t parents = lattice->layer.links[(lattice->batch_start + i) * batch->size + member];
		Family family = {members[member], batch->size - 1,
						 lattice->below.members + parents * (batch->size - 1)};
		Score fit = value - parents_value(lattice, parents, family.child);

		if (!sink->accept(
				sink->context, family, fit,
				gain_of(lattice->request.gains, family.child, fit, lattice->below.cells[parents])))
			return false;
	}
	return true;
}

/* Counts and judges the layer's subsets from `start` on. */
static bool
score_batch(Lattice *lattice, size_t start)
{
	const Layer *layer = &lattice->layer;
	Backend *backend = lattice->scorer->backend;
	Job *job = lattice->arena.job;
	Arena scratch = arena_open(job);
	SubsetBatch *batch = &lattice->batch;

	*batch = (SubsetBatch){lattice->scorer->terms, layer->size, layer->count - start,
						   layer->members + start * layer->size, NULL};
	if (layer->is_last)
		batch->terms.n_sums = 1;
	batch->answers = NEW_UNZEROED(scratch, int64_t, batch->count * (batch->terms.n_sums + 1));
	lattice->listed = NEW_UNZEROED(scratch, uint64_t, batch->count);
	lattice->batch_start = start;
	if (job_ok(job) && backend->score_subsets(backend, batch))
		parallel_for(job, threads_for(job, (double) batch->count * layer->size * NS_PER_FAMILY, 0),
					 divide_up(batch->count, TASK_SUBSETS), judge_subsets, lattice);
	for (size_t i = 0; i < batch->count && job_ok(job); i++)
		if (lattice->listed[i] != 0 && list_families(lattice, i) && i % 64 == 0)
			job_poll(job);
	return arena_close(scratch);
}

/* Passes on what the layer has closed, and makes it the layer below. */
static bool
settle_layer(Lattice *lattice)
{
	Layer *layer = &lattice->layer, *below = &lattice->below;
	Job *job = lattice->arena.job;
	uint64_t any = 0;

	layer->extensions = NEW_ARRAY(lattice->arena, uint32_t, below->count + 1);
	for (size_t i = 0; i < layer->count * layer->size && job_ok(job) && job_poll_at(job, i); i++)
		if (layer->best[i] == CLOSED)
			set_remove(children_of(lattice, below, layer->links[i]), layer->members[i]);
	for (size_t subset = 0; subset < layer->count && job_ok(job) && job_poll_at(job, subset);
		 subset++)
	{
		const uint32_t *links = layer->links + subset * layer->size;
		uint64_t *children = children_of(lattice, layer, subset);

		layer->extensions[links[layer->size - 1] + 1]++;
		for (int w = 0; w < lattice->n_words; w++)
		{
			for (int i = 0; i < layer->size; i++)
				children[w] &= children_of(lattice, below, links[i])[w];
			any |= children[w];
		}
	}
	if (!job_ok(job))
		return false;
	for (size_t stem = 0; stem < below->count; stem++)
		layer->extensions[stem + 1] += layer->extensions[stem];
	lattice->complete = any == 0;
	free_layer(lattice->arena, below);
	*below = *layer;
	*layer = (Layer){.size = below->size + 1,
					 .is_last = below->size == LESSER(lattice->request.max_parents, MAX_SIZE - 1)};
	return true;
}

bool
lattice_advance(Lattice *lattice)
{
	Layer *layer = &lattice->layer;
	Progress *progress = &lattice->arena.job->progress;
	double done_before = progress->total;

	progress->total += (double) lattice->below.count;
	for (size_t next = 0; next < lattice->below.count;)
	{
		size_t start = layer->count;

		if (!extend_batch(lattice, &next) || !score_batch(lattice, start))
			return false;
		progress->done = done_before + (double) next;
		if (layer->is_last)
			layer->count = 0;
	}
	lattice->complete = layer->is_last;
	return layer->is_last || settle_layer(lattice);
}

Forecast
lattice_forecast(Lattice *lattice)
{
	const Layer *below = &lattice->below, *layer = &lattice->layer;
	const Backend *backend = lattice->scorer->backend;
	double n_possible = 0, passed = 0, cost = 0, n_made = 0;
	int n_samples = 0;

	for (size_t subset = 0; subset < below->count && job_poll_at(lattice->arena.job, subset);
		 subset++)
		n_possible += (double) count_siblings(below, subset);
	if (n_possible == 0 || !reserve_subsets(lattice, lattice->scorer->table->n_columns))
		return (Forecast){0, 0};

	/* Takes the subsets under evenly spaced marks among all possible extensions. */
	for (size_t subset = 0; subset < below->count && job_poll_at(lattice->arena.job, subset);
		 subset++)
	{
		double n_siblings = (double) count_siblings(below, subset), share = 0;

		for (passed += n_siblings; (n_samples + 0.5) * n_possible / FORECAST_SAMPLES < passed;
			 n_samples++)
			share += n_possible / FORECAST_SAMPLES / n_siblings;
		for (size_t i = 0, count = share > 0 ? extend(lattice, subset, 0) : 0; i < count; i++)
		{
			n_made += share;
			cost += share *
					backend->subset_cost(backend, layer->members + i * layer->size, layer->size);
		}
	}

	double bytes_each =
		(double) (layer->size * (sizeof(uint16_t) + sizeof(uint32_t) + sizeof(int64_t)) +
				  lattice->scorer->terms.n_sums * sizeof(Score) +
				  (lattice->n_words + 1) * sizeof(uint64_t));

	return (Forecast){cost + (n_made + n_possible) * layer->size * NS_PER_FAMILY / 2,
					  layer->is_last ? 0 : n_made * bytes_each};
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
	uint64_t *children = children_of(lattice, layer, subset);

	lattice->ranks[column] = (uint32_t) subset;
	layer->members[subset] = (uint16_t) column;
	layer->cells[subset] = lattice->scorer->table->columns[column].n_states;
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

	*layer = (Layer){1,
					 n,
					 n,
					 NEW_ARRAY(arena, uint16_t, n),
					 NEW_ARRAY(arena, uint32_t, n),
					 NEW_ARRAY(arena, int64_t, n),
					 false,
					 NEW_ARRAY(arena, Score, (n + 1) * n_sums),
					 NEW_ARRAY(arena, uint64_t, n),
					 NEW_ARRAY(arena, uint64_t, n * lattice->n_words),
					 NEW_ARRAY(arena, uint32_t, 2)};

	SubsetBatch singles = {scorer->terms, 1, n, layer->members,
						   NEW_ARRAY(scratch, int64_t, (n + 1) * (n_sums + 1))};

	if (!job_ok(arena.job) ||
		!sort_indices(arena.job, order, n, compare_states, scorer->table->columns))
		return arena_close(scratch);
	layer->extensions[1] = (uint32_t) n;
	for (size_t i = 0; i < n; i++)
		describe_single_column(lattice, i, (int) order[i]);

	SubsetBatch empty = {scorer->terms, 0, 1, layer->members, batch_answer(&singles, n)};

	if (scorer->backend->score_subsets(scorer->backend, &singles) &&
		scorer->backend->score_subsets(scorer->backend, &empty))
		for (size_t i = 0; i <= n; i++)
			subset_values(scorer, layer->members + i, i < n, batch_answer(&singles, i),
						  (int) n_sums, layer->values + i * n_sums);
	return arena_close(scratch);
}

static bool
build_ladders(Lattice *lattice)
{
	const Scorer *scorer = lattice->scorer;
	int n = scorer->table->n_columns;
	double *states = NEW_ARRAY(lattice->arena, double, n),
		   *burdens = NEW_ARRAY(lattice->arena, double, n);

	for (int c = 0; burdens && c < n; c++)
	{
		states[c] = scorer->table->columns[c].n_states - 1;
		burdens[c] = unit_penalty(scorer) * states[c] /
					 fmax((double) -lattice->request.gains->base_scores[c], 1);
	}
	return burdens && ladder_open(lattice->arena, states, n, &lattice->by_states) &&
		   ladder_open(lattice->arena, burdens, n, &lattice->by_burden);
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
	lattice->n_words = (int) divide_up(scorer->table->n_columns, 64);
	lattice->ranks = NEW_ARRAY(arena, uint32_t, scorer->table->n_columns);
	lattice->complete = request->max_parents == 0;
	lattice->layer = (Layer){.size = 2, .is_last = request->max_parents == 1};
	return build_ladders(lattice) && count_single_columns(lattice) ? lattice : NULL;
}

int
lattice_depth(const Lattice *lattice)
{
	return lattice->complete ? lattice->request.max_parents : lattice->below.size - 1;
}

bool
lattice_is_complete(const Lattice *lattice)
{
	return lattice->complete;
}
