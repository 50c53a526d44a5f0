/* Makes a layer's subsets from those of the layer below. */
#include "score/lattice_layer.h"

#include <math.h>
#include <string.h>

#include "base/sets.h"
#include "base/threads.h"

bool
reserve_subsets(Lattice *lattice, size_t needed)
{
	Layer *layer = &lattice->layer;
	Arena arena = lattice->arena;

	if (needed <= layer->capacity)
		return true;
	if (needed > UINT32_MAX)
		return memory_require(arena.job, INFINITY);

	size_t capacity = GREATER(needed, layer->capacity + layer->capacity / 4);

	layer->members = arena_resize_huge(arena, layer->members, capacity, layer->size * sizeof(uint16_t));
	layer->links = arena_resize_huge(arena, layer->links, capacity, layer->size * sizeof(uint32_t));
	layer->best = arena_resize_huge(arena, layer->best, capacity, layer->size * sizeof(int64_t));
	layer->to_beat = arena_resize_huge(arena, layer->to_beat, capacity, sizeof(double));
	if (!layer->is_last)
	{
		layer->values = arena_resize_huge(arena, layer->values, capacity,
									 lattice->scorer->terms.n_sums * sizeof(Score));
		layer->cells = arena_resize_huge(arena, layer->cells, capacity, sizeof(uint64_t));
		layer->children =
			arena_resize_huge(arena, layer->children, capacity, lattice->n_words * sizeof(uint64_t));
	}
	layer->capacity = capacity;
	return job_ok(arena.job);
}

/* What inherit() needs of the lattice, copied so that the compiler can see that it stays put. */
typedef struct Inheritance
{
	Layer below;
	const Gains *gains;
	const RoughChild *rough_children;
	size_t n_sums;
	size_t n_words;
	double per_gain; /* a gain's rough score */
	double fees;
	double closing_fit; /* a family that needs a higher rough fit may be closed */
} Inheritance;

static ALWAYS_INLINE Inheritance
inheritance_of(const Lattice *lattice)
{
	const Scorer *scorer = lattice->scorer;
	double per_gain = (double) BIT(lattice->request.gains->shift) / (double) BIT(ROUGH_BITS);
	bool is_penalized = lattice->request.prune && scorer->unit_penalty > 0;

	return (Inheritance){.below = lattice->below,
						 .gains = lattice->request.gains,
						 .rough_children = lattice->rough_children,
						 .n_sums = scorer->terms.n_sums,
						 .n_words = lattice->n_words,
						 .per_gain = per_gain,
						 .fees = rough_score(lattice->below.size * scorer->arc_fee),
						 .closing_fit = is_penalized ? -per_gain - ROUGH_ERROR : INFINITY};
}

/*
 * Sets each family's inherited gain, and the value that the subset must beat for any of them to
 * gain more. Returns whether any is open. Rough scores decide all but the close cases.
 */
static ALWAYS_INLINE bool
inherit(const Inheritance *from, int size, const uint16_t *members, const uint32_t *links,
		int64_t *restrict best, double *to_beat)
{
	const Layer *below = &from->below;
	const int64_t *smaller[MAX_SIZE];
	double least = INFINITY;
	bool any_open = false;

#pragma GCC unroll 6
	for (int absent = 0; absent < size; absent++)
		smaller[absent] = below->best + (size_t) links[absent] * (size - 1);

#pragma GCC unroll 6
	for (int child = 0; child < size; child++)
	{
		const RoughChild *rough = &from->rough_children[members[child]];
		uint32_t parents = links[child];
		int64_t inherited = 0;

#pragma GCC unroll 6
		for (int absent = 0; absent < size; absent++)
			if (absent != child)
				inherited = GREATER(inherited, smaller[absent][child - (child > absent)]);
		best[child] = CLOSED;
		if (inherited == CLOSED ||
			!set_has(below->children + parents * from->n_words, members[child]))
			continue;

		/* An int64 converts quicker than a uint64. Too small a penalty errs on the safe side. */
		uint64_t cells = below->cells[parents];
		double needed_fit = rough->base_score + from->fees + (double) inherited * from->per_gain +
							rough->cell_penalty * (double) (int64_t) LESSER(cells, INT64_MAX);

		/* No fit is above 0. */
		if (needed_fit > from->closing_fit &&
			gain_of(from->gains, members[child], 0, size - 1, cells) <= inherited)
			continue;
		best[child] = inherited;
		any_open = true;
		least = LESSER(least, needed_fit +
								  rough_score(below->values[parents * from->n_sums + rough->sum]));
	}
	*to_beat = least - ROUGH_ERROR;
	return any_open;
}

/* The children that can afford parents with so many cells. Siblings mostly have the same. */
typedef struct Affordable
{
	uint64_t cells;
	const uint64_t *children;
} Affordable;

/* Finds the children that may want the subset as parents. Returns whether there are any. */
static ALWAYS_INLINE bool
offer_as_parents(const Lattice *lattice, int size, const uint32_t *links, uint64_t cells,
				 Affordable *affordable, uint64_t *children)
{
	uint64_t any = 0;

	if (cells != affordable->cells)
		*affordable = (Affordable){
			.cells = cells,
			.children = columns_up_to(&lattice->by_cell_cost,
									  lattice->request.prune ? SLACK / (double) cells : INFINITY)};
	for (int w = 0; w < lattice->n_words; w++)
	{
		uint64_t able = affordable->children[w];

		for (int i = 0; i < size; i++)
			able &= children_of(lattice, &lattice->below, links[i])[w];
		any |= children[w] = able;
	}
	return any != 0;
}

/*
 * Each sibling adds its last member to the subset. The result's other subsets extend the subset's
 * own, and come in the same order as the siblings, so a cursor for each finds them.
 */
static ALWAYS_INLINE size_t
extend_of_size(Lattice *lattice, int size, size_t subset, size_t at)
{
	const Inheritance inheritance = inheritance_of(lattice);
	const Layer *below = &inheritance.below, made = lattice->layer, *layer = &made;
	const uint16_t *shared = below->members + subset * (size - 1);
	const uint16_t *ranks = below->last_ranks;
	const size_t end = siblings_end(&lattice->below, subset), n_siblings = end - subset - 1;
	uint32_t cursors[MAX_SIZE], ends[MAX_SIZE];
	Affordable affordable = {0};

	if (n_siblings == 0)
		return at;
	for (int i = 0; i < size - 2; i++)
	{
		uint32_t stem = below->links[subset * (size - 1) + i];

		cursors[i] = below->extensions[stem];
		ends[i] = below->extensions[stem + 1];

		/* Where nothing was dropped, the wanted ones are the last. */
		if (ends[i] - cursors[i] > n_siblings && ranks[ends[i] - n_siblings] <= ranks[subset + 1])
			cursors[i] = ends[i] - (uint32_t) n_siblings;
	}
	for (size_t sibling = subset + 1; sibling < end; sibling++)
	{
		uint16_t added = below->members[(sibling + 1) * (size - 1) - 1], rank = ranks[sibling];
		uint16_t *members = layer->members + at * size;
		uint32_t *links = layer->links + at * size;
		bool linked = true;

#pragma GCC unroll 4
		for (int i = 0; i < size - 2; i++)
		{
			while (cursors[i] < ends[i] && ranks[cursors[i]] < rank)
				cursors[i]++;
			links[i] = cursors[i];
			if (cursors[i] < ends[i] && ranks[cursors[i]] == rank)
				cursors[i]++;
			else
				linked = false;
		}
		if (!linked)
			continue;
		links[size - 2] = (uint32_t) sibling;
		links[size - 1] = (uint32_t) subset;
		for (int i = 0; i < size - 1; i++)
			members[i] = shared[i];
		members[size - 1] = added;

		bool wanted = inherit(&inheritance, size, members, links, layer->best + at * size,
							  &layer->to_beat[at]);

		if (!layer->is_last)
		{
			layer->cells[at] = multiply_saturating(below->cells[subset],
												   lattice->scorer->table->columns[added].n_states);
			wanted |= offer_as_parents(lattice, size, links, layer->cells[at], &affordable,
									   children_of(lattice, layer, at));
		}
		at += wanted;
	}
	return at;
}

/* The usual sizes get loops of a fixed length. */
size_t
extend_subset(Lattice *lattice, size_t subset, size_t at)
{
	switch (lattice->layer.size)
	{
		case 3:
			return extend_of_size(lattice, 3, subset, at);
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
run_extend_task(void *context, size_t number, int thread)
{
	Lattice *lattice = context;
	ExtendTask *task = &lattice->tasks[number];
	size_t at = task->at;

	for (size_t subset = task->start; subset < task->end; subset++)
		at = extend_subset(lattice, subset, at);
	task->count = at - task->at;
}

/* Moves a task's subsets up to those before, since it may have made fewer than it had room for. */
static void
append_task(Lattice *lattice, const ExtendTask *task)
{
	Layer *layer = &lattice->layer;
	size_t to = layer->count, from = task->at, size = layer->size;

	layer->count += task->count;
	if (to == from)
		return;
	memmove(layer->members + to * size, layer->members + from * size,
			task->count * size * sizeof(uint16_t));
	memmove(layer->links + to * size, layer->links + from * size,
			task->count * size * sizeof(uint32_t));
	memmove(layer->best + to * size, layer->best + from * size,
			task->count * size * sizeof(int64_t));
	memmove(layer->to_beat + to, layer->to_beat + from, task->count * sizeof(double));
	if (layer->is_last)
		return;
	memmove(layer->cells + to, layer->cells + from, task->count * sizeof(uint64_t));
	memmove(children_of(lattice, layer, to), children_of(lattice, layer, from),
			task->count * lattice->n_words * sizeof(uint64_t));
}

bool
extend_batch(Lattice *lattice, size_t *next)
{
	const Layer *below = &lattice->below;
	Job *job = lattice->arena.job;
	size_t at = lattice->layer.count, n_tasks = 0;

	/* With little memory, a batch takes no more than a few hundredths of it. */
	size_t limit = GREATER(LESSER(BATCH_SUBSETS, job->memory_limit / 4096) / TASK_SUBSETS, 1);

	for (; n_tasks < limit && *next < below->count; n_tasks++)
	{
		ExtendTask *task = &lattice->tasks[n_tasks];

		*task = (ExtendTask){.start = *next, .at = at};
		while (*next < below->count && at - task->at < TASK_SUBSETS && job_poll_at(job, *next))
			at += count_siblings(below, (*next)++);
		task->end = *next;
	}

	int n_threads = threads_for(
		job, (double) (at - lattice->layer.count) * lattice->layer.size * NS_PER_FAMILY, 0);

	if (!reserve_subsets(lattice, at + 1) ||
		!parallel_for(job, n_threads, n_tasks, run_extend_task, lattice))
		return false;
	for (size_t i = 0; i < n_tasks; i++)
		append_task(lattice, &lattice->tasks[i]);
	return true;
}
