/*
 * Has the backend score a layer as a whole (count/layer.h), and serves the batches from that.
 *
 * The backend's columns are the lattice's in reverse, so the lattice meets subsets by falling
 * number. Those with a column of too many states come first, and are scored in batches as ever.
 *
 * In the last layer, only the families that beat their subsets matter. So the backend gets a
 * filter, and only the survivors are made. A stem is a subset without its last member.
 */
#include "score/lattice_layer.h"

#include "base/sort.h"
#include "base/threads.h"

/* Enough to tell a dense layer from a sparse one. */
#define SAMPLED_STEMS 64

/* A filter that more than one subset in so many passes saves little. */
#define SUBSETS_PER_SURVIVOR 16
#define SPARE_SURVIVORS 1024

/* Survivors lie far apart, so each takes several times as long as a subset of a batch. */
#define TASK_SURVIVORS 256

/* Nominal nanoseconds to find a subset's number. */
#define NS_PER_NUMBER 3

/* Two numbers are rounded down to a bar, and the backend's value may differ in its last places. */
#define BAR_SLACK 2

struct WholeLayer
{
	Arena arena;
	Backend *backend;
	LayerQuery query;
	size_t first_stem; /* the stems before it have a column of too many states */

	/* For the filter. */
	int n_values;
	int *sum_for_value;
	int64_t *base_bars; /* per column: its score without parents, and the fees */

	uint32_t *order; /* the survivors by falling number */

	bool *is_left; /* per subset of the batch: whether it has a column that the layer lacks */
};

static bool
is_filtered(const WholeLayer *whole)
{
	return whole->query.filter.stride > 0;
}

static const uint16_t *
stem_members(const Lattice *lattice, size_t stem)
{
	return lattice->below.members + stem * lattice->below.size;
}

/* A constant column has no planes, and is in no family that beats its subsets. */
static void
list_columns(const Lattice *lattice, WholeLayer *whole)
{
	const Table *table = lattice->scorer->table;
	uint16_t *columns = NEW_UNZEROED(whole->arena, uint16_t, table->n_columns);
	int n_constant = 0;

	if (!columns)
		return;
	for (int c = 0; c < table->n_columns; c++)
	{
		columns[table->n_columns - 1 - lattice->ranks[c]] = (uint16_t) c;
		n_constant += table->columns[c].n_states < 2;
	}
	whole->query.columns = columns + n_constant;
	whole->query.n_columns = table->n_columns - n_constant;
}

static size_t
find_first_stem(const Lattice *lattice, const LayerQuery *query)
{
	uint32_t first_rank = lattice->ranks[query->columns[query->n_columns - 1]];
	size_t low = 0, high = lattice->below.count;

	while (low < high)
	{
		size_t middle = (low + high) / 2;

		if (lattice->ranks[stem_members(lattice, middle)[0]] < first_rank)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The share of the query's subsets that the bounds have left, from evenly spaced stems. */
static double
estimate_wanted_share(Lattice *lattice, const LayerQuery *query)
{
	size_t first = find_first_stem(lattice, query), n_stems = lattice->below.count - first;
	size_t n_sampled = LESSER(n_stems, SAMPLED_STEMS), n_made = 0;

	if (n_stems == 0 || !reserve_subsets(lattice, lattice->scorer->table->n_columns))
		return 0;
	for (size_t i = 0; i < n_sampled; i++)
		n_made += extend_sample(lattice, first + i * n_stems / n_sampled);
	return fmin((double) (n_made * n_stems) / (double) n_sampled /
					(double) count_subsets_of(query->n_columns, query->size),
				1);
}

/* Gives each sum that a child needs of its parents a place among a subset's bars. */
static void
plan_filter(const Lattice *lattice, WholeLayer *whole)
{
	LayerQuery *query = &whole->query;

	whole->sum_for_value = NEW_UNZEROED(whole->arena, int, query->n_columns);
	for (int place = 0; place < query->n_columns && whole->sum_for_value; place++)
	{
		int sum = lattice->scorer->sum_for_child[query->columns[place]];

		/* The sum follows from the child's states, by which the columns are sorted. */
		if (place == 0 || sum != whole->sum_for_value[whole->n_values - 1])
			whole->sum_for_value[whole->n_values++] = sum;
	}
	query->filter.stride = (int) round_up(query->size - 1 + whole->n_values, BARS_PER_BEAT);
	query->max_survivors =
		count_subsets_of(query->n_columns, query->size) / SUBSETS_PER_SURVIVOR + SPARE_SURVIVORS;
}

/* A family's penalty for its parameters is this for all its columns, less this for its parents. */
static Score
cells_penalty(const Scorer *scorer, uint64_t n_cells)
{
	return (Score) n_cells * scorer->unit_penalty >> (LOG_BITS - scorer->terms.scale);
}

static ValueShift
value_shift(const Scorer *scorer, uint32_t n_cells)
{
	Score log_cells = fixed_log(n_cells, 0), empty, one_occupied;

	values_by_cells(scorer, log_cells, (int64_t[]){0, 0}, 1, &empty);
	values_by_cells(scorer, log_cells, (int64_t[]){1, 0}, 1, &one_occupied);
	return (ValueShift){.offset = (int64_t) GREATER(empty - cells_penalty(scorer, n_cells),
													-((Score) HIGHEST_BAR << BAR_SHIFT)),
						.per_occupied = (int64_t) (one_occupied - empty)};
}

/* Only for products of the columns' states, since qNML's regret takes long to work out. */
static void
fill_shifts(const Lattice *lattice, const LayerQuery *query)
{
	const Column *columns = lattice->scorer->table->columns;
	size_t most = subset_cells(lattice->scorer->table,
							   query->columns + query->n_columns - query->size, query->size);

	/* Per number of cells: a bit per size. */
	uint16_t *sizes = NEW_ARRAY(lattice->whole->arena, uint16_t, most + 1);

	if (!sizes)
		return;
	sizes[1] = 1;
	for (int place = 0; place < query->n_columns; place++)
	{
		size_t n_states = columns[query->columns[place]].n_states;

		if (place >= query->size &&
			n_states == columns[query->columns[place - query->size]].n_states)
			continue;
		for (size_t n_cells = most / n_states; n_cells > 0; n_cells--)
			sizes[n_cells * n_states] |= (uint16_t) (sizes[n_cells] << 1);
	}
	for (uint32_t n_cells = 1; n_cells <= most; n_cells++)
		if (sizes[n_cells] >> query->size & 1)
			query->filter.shifts[n_cells] = value_shift(lattice->scorer, n_cells);
}

/* Only parents whose penalty is beyond every fit come out too high. */
static int32_t
as_bar(int64_t score)
{
	return (int32_t) GREATER(LESSER(score, HIGHEST_BAR), -HIGHEST_BAR);
}

static ALWAYS_INLINE void
fill_stem_bars(int size, const Lattice *lattice, size_t start, size_t end)
{
	const WholeLayer whole = *lattice->whole;
	const Numbering numbering = lattice->numbering;
	const Layer below = layer_with_size(lattice->below, size);
	const int gain_shift = BAR_SHIFT - lattice->request.gains->shift;
	uint64_t cells = 0;
	Score penalty = 0;

	for (size_t stem = start; stem < end; stem++)
	{
		const uint16_t *members = below.members + stem * size;
		uint64_t number = number_of_subset(&numbering, members, size);

		if (number == NO_NUMBER)
			continue;
		if (*cells_of(&below, stem) != cells)
		{
			cells = *cells_of(&below, stem);
			penalty = cells_penalty(lattice->scorer, cells);
		}

		int32_t *bars = whole.query.filter.bars + number * whole.query.filter.stride;
		const PackedScore *values = values_of(&below, stem);

		prefetch_lower_numbers(bars);

		/* No best gain is below 0, and CLOSED is so high that it comes out as the highest bar. */
#pragma GCC unroll 6
		for (int i = 0; i < size; i++)
		{
			int64_t bar = whole.base_bars[members[i]] + (best_of(&below, stem)[i] >> gain_shift);

			bars[size - 1 - i] = (int32_t) LESSER(bar, HIGHEST_BAR);
		}
		for (int v = 0; v < whole.n_values; v++)
			bars[size + v] =
				as_bar((int64_t) ((values[whole.sum_for_value[v]] - penalty) >> BAR_SHIFT));
	}
}

static void
run_bars_task(void *context, size_t task, int thread)
{
	const Lattice *lattice = context;
	size_t start = lattice->whole->first_stem + task * TASK_SUBSETS;

	CALL_WITH_SIZE(fill_stem_bars, lattice->below.size, lattice, start,
				   LESSER(start + TASK_SUBSETS, lattice->below.count));
}

static bool
fill_filter(Lattice *lattice)
{
	WholeLayer *whole = lattice->whole;
	const Scorer *scorer = lattice->scorer;
	const LayerQuery *query = &whole->query;
	const LayerFilter *filter = &query->filter;
	size_t n_stems = lattice->below.count - whole->first_stem;
	size_t n_bars = count_subsets_of(query->n_columns, query->size - 1) * filter->stride;
	Job *job = whole->arena.job;

	whole->base_bars = NEW_UNZEROED(whole->arena, int64_t, scorer->table->n_columns);
	if (!whole->base_bars)
		return false;
	for (int place = 0, value = 0; place < query->n_columns; place++)
	{
		int child = query->columns[place];
		Score base =
			lattice->request.gains->base_scores[child] + (query->size - 1) * scorer->arc_fee;

		value += scorer->sum_for_child[child] != whole->sum_for_value[value];
		filter->value_for_child[place] = (uint8_t) value;
		whole->base_bars[child] = as_bar((int64_t) (base >> BAR_SHIFT) - BAR_SLACK);
	}
	fill_shifts(lattice, query);
	whole->query.filter.cell_penalty = ldexp(unit_penalty(scorer), -BAR_SHIFT) / SLACK;

	/* Stems with a constant column have no bars, so their count would hide dropped ones. */
	bool has_constant = (int) lattice->ranks[query->columns[0]] + 1 < scorer->table->n_columns;
	bool has_every_stem = !has_constant && n_stems * filter->stride == n_bars;

	/* A subset that the lattice has dropped lets none of its supersets through. */
	for (size_t i = 0; !has_every_stem && i < n_bars && job_poll_at(job, i); i++)
		filter->bars[i] = HIGHEST_BAR;
	return parallel_for(job, threads_for(job, (double) n_stems * query->size * NS_PER_FAMILY, 0),
						divide_up(n_stems, TASK_SUBSETS), run_bars_task, lattice);
}

static int
compare_survivors(const void *context, uint32_t a, uint32_t b)
{
	const Survivor *survivors = context;

	return COMPARE(survivors[b].number, survivors[a].number);
}

static bool
sort_survivors(WholeLayer *whole)
{
	const LayerQuery *query = &whole->query;

	whole->order = NEW_UNZEROED(whole->arena, uint32_t, query->n_survivors);
	return whole->order && sort_indices(whole->arena.job, whole->order, query->n_survivors,
										compare_survivors, query->survivors);
}

/* Returns whether the backend has scored the layer, and holds its arrays. */
static bool
ask_backend(Lattice *lattice, double wanted_share)
{
	WholeLayer *whole = lattice->whole;
	LayerQuery *query = &whole->query;
	Backend *backend = whole->backend;

	if (!backend->open_layer(backend, query, wanted_share))
		return false;
	whole->first_stem = find_first_stem(lattice, query);
	if (numbering_open(whole->arena, backend->table, query, &lattice->numbering) &&
		(!is_filtered(whole) || fill_filter(lattice)) && backend->score_layer(backend, query) &&
		(!is_filtered(whole) ||
		 (query->n_survivors <= query->max_survivors && sort_survivors(whole))))
		return true;
	backend->close_layer(backend, query);
	return false;
}

/* Returns whether the backend has scored the layer, with a filter or without. */
static bool
score_whole_layer(Lattice *lattice)
{
	WholeLayer *whole = lattice->whole;
	LayerQuery *query = &whole->query;
	const Backend *backend = whole->backend;
	const Layer *layer = &lattice->layer;

	query->terms = lattice->scorer->terms;
	query->terms.n_sums = layer->is_last ? 1 : query->terms.n_sums;
	query->size = layer->size;
	query->has_next = !layer->is_last;
	list_columns(lattice, whole);
	if (!layer_fit_limits(query, backend->table, &backend->layer_limits))
		return false;

	double wanted_share = estimate_wanted_share(lattice, query);

	/* Every pair has an affinity. */
	if (layer->is_last && lattice->request.prune && layer->size > 2)
		plan_filter(lattice, whole);
	if (!job_ok(backend->job))
		return false;
	if (ask_backend(lattice, wanted_share))
		return true;
	if (query->n_survivors <= query->max_survivors || !job_ok(backend->job))
		return false;
	query->filter = (LayerFilter){0};
	return ask_backend(lattice, wanted_share);
}

static void
offer_layer(Lattice *lattice, Backend *backend)
{
	Arena arena = arena_open(lattice->arena.job);

	lattice->whole = NEW(arena, WholeLayer);
	if (!lattice->whole)
		return;
	*lattice->whole = (WholeLayer){.arena = arena, .backend = backend};
	if (score_whole_layer(lattice))
		return;
	lattice->whole = NULL;
	arena_close(arena);
}

void
whole_layer_open(Lattice *lattice)
{
	for (Backend *backend = lattice->scorer->backend; backend && !lattice->whole;
		 backend = backend->fallback)
		if (lattice->layer.size <= backend->layer_limits.max_size)
			offer_layer(lattice, backend);
	if (lattice->whole && !is_filtered(lattice->whole))
		lattice->answers_by_number = lattice->whole->query.answers;
}

void
whole_layer_close(Lattice *lattice)
{
	WholeLayer *whole = lattice->whole;

	if (!whole)
		return;
	whole->backend->close_layer(whole->backend, &whole->query);
	arena_close(whole->arena);
	lattice->whole = NULL;
	lattice->answers_by_number = NULL;
}

size_t
first_filtered_stem(const Lattice *lattice)
{
	const WholeLayer *whole = lattice->whole;

	return whole && is_filtered(whole) ? whole->first_stem : lattice->below.count;
}

/* The lowest number that an extension of the stem can have. It never rises from stem to stem. */
static uint64_t
lowest_extension(const Lattice *lattice, size_t stem)
{
	const Numbering *numbering = &lattice->numbering;
	const uint16_t *members = stem_members(lattice, stem);
	uint64_t number = 0;

	for (int i = 0; i < lattice->below.size && numbering->places[members[i]] != NO_PLACE; i++)
		number += numbering->parts[numbering->places[members[i]]][lattice->below.size - i];
	return number;
}

/*
 * The stem of the subset with this number, or the one after where the lattice has dropped it. It is
 * not before `low`, and as a rule near it.
 */
static size_t
find_stem(const Lattice *lattice, uint64_t number, size_t low)
{
	size_t high = low;

	for (size_t step = 1; high < lattice->below.count && lowest_extension(lattice, high) > number;
		 step *= 2)
	{
		low = high + 1;
		high = LESSER(high + step, lattice->below.count);
	}
	while (low < high)
	{
		size_t middle = (low + high) / 2;

		if (lowest_extension(lattice, middle) > number)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Writes the subset with this number. Returns false if bounds have ruled it out. */
static bool
make_survivor(Lattice *lattice, uint64_t number, size_t stem, size_t at)
{
	const Layer *below = &lattice->below;
	const uint16_t *places = lattice->numbering.places;
	uint64_t last_place = number - lowest_extension(lattice, stem);
	ExtendTask task = {.start = stem, .end = stem + 1, .at = at};

	for (size_t sibling = stem + 1; sibling < siblings_end(below, stem); sibling++)
	{
		uint16_t place = places[stem_members(lattice, sibling)[below->size - 1]];

		if (place == last_place && place != NO_PLACE)
		{
			task.only_sibling = sibling;
			extend_stems(lattice, &task);
			break;
		}
	}
	return task.count > 0;
}

/* The task's `start` and `end` count survivors. */
static void
make_survivors(Lattice *lattice, ExtendTask *task)
{
	const WholeLayer *whole = lattice->whole;
	size_t stem = whole->first_stem, at = task->at;

	for (size_t n = task->start; n < task->end; n++)
	{
		const Survivor *survivor = &whole->query.survivors[whole->order[n]];

		stem = find_stem(lattice, survivor->number, stem);
		if (stem < lattice->below.count && make_survivor(lattice, survivor->number, stem, at))
			memcpy(batch_answer(&lattice->batch, at++), survivor->answer, sizeof(survivor->answer));
	}
	task->count = at - task->at;
}

bool
judge_survivors(Lattice *lattice)
{
	Job *job = lattice->arena.job;
	size_t n_survivors = lattice->whole->query.n_survivors;

	for (size_t first = 0; first < n_survivors && job_ok(job); first += lattice->room_end)
	{
		lattice->room_end = LESSER(n_survivors - first, most_tasks(job) * TASK_SURVIVORS);
		lattice->n_tasks = 0;
		for (size_t at = 0; at < lattice->room_end; at += TASK_SURVIVORS)
			lattice->tasks[lattice->n_tasks++] =
				(ExtendTask){.start = first + at,
							 .end = first + LESSER(at + TASK_SURVIVORS, lattice->room_end),
							 .at = at};
		if (reserve_subsets(lattice, lattice->room_end))
			make_and_judge(lattice, make_survivors);
		lattice->layer.count = 0;
	}
	return job_ok(job);
}

bool
has_every_answer(const Lattice *lattice)
{
	return lattice->answers_by_number &&
		   lattice->whole->query.n_columns == lattice->scorer->table->n_columns;
}

static void
find_unnumbered(void *context, size_t task, int thread)
{
	const Lattice *lattice = context;
	const SubsetBatch *batch = &lattice->batch;

	for (size_t i = task * TASK_SUBSETS; i < LESSER((task + 1) * TASK_SUBSETS, batch->count); i++)
		lattice->whole->is_left[i] =
			number_of_subset(&lattice->numbering, batch_subset(batch, i), batch->size) == NO_NUMBER;
}

bool
score_unnumbered(Lattice *lattice)
{
	WholeLayer *whole = lattice->whole;
	const SubsetBatch *batch = &lattice->batch;
	Job *job = whole->arena.job;
	Arena scratch = arena_open(job);

	whole->is_left = NEW_UNZEROED(scratch, bool, batch->count);
	if (parallel_for(job, threads_for(job, (double) batch->count * NS_PER_NUMBER, 0),
					 divide_up(batch->count, TASK_SUBSETS), find_unnumbered, lattice))
		score_chosen_subsets(lattice->scorer->backend, batch, whole->is_left);
	return arena_close(scratch);
}
