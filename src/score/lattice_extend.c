/* Makes a layer's subsets from those of the layer below. */
#include "score/lattice_layer.h"

#include <math.h>
#include <string.h>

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

	layer->records =
		arena_resize(arena, layer->records, capacity, layer->record_words * sizeof(int64_t));
	layer->members = arena_resize(arena, layer->members, capacity, layer->size * sizeof(uint16_t));
	layer->last_ranks = arena_resize(arena, layer->last_ranks, capacity, sizeof(uint16_t));
	layer->capacity = capacity;
	return job_ok(arena.job);
}

/* What extending needs of the lattice, copied so that the compiler can see that it stays put. */
typedef struct Extension
{
	Layer below;
	Layer layer;
	const Gains *gains;
	const Column *columns;
	const QuickChild *quick_children;
	int gain_shift;
	bool closes_by_penalty;
	bool closes_any;

	/* The children that can afford parents with so many cells. Siblings mostly have the same. */
	uint64_t cells;
	const uint64_t *affording;
} Extension;

/* No fit is above 0, so a penalty may leave a family no way to gain more than it inherits. */
static ALWAYS_INLINE bool
is_too_dear(const Extension *from, int size, int child, uint32_t parents, int64_t inherited)
{
	const QuickChild *quick = &from->quick_children[child];
	uint64_t cells = *cells_of(&from->below, parents);
	int64_t most_penalty = (int64_t) LESSER(cells, quick->most_cells) * (quick->cell_penalty + 1);

	return (quick->room - most_penalty) >> from->gain_shift <= inherited &&
		   gain_of(from->gains, child, 0, size - 1, cells) <= inherited;
}

/* Sets each family's inherited gain. Returns whether any is open. */
static ALWAYS_INLINE bool
inherit(Extension *from, int size, const uint16_t *members, const uint32_t *links,
		int64_t *restrict best)
{
	const Layer *below = &from->below;
	const int64_t *smaller[MAX_SIZE];
	int n_closed = 0;

#pragma GCC unroll 6
	for (int absent = 0; absent < size; absent++)
		smaller[absent] = best_of(below, links[absent]);

#pragma GCC unroll 6
	for (int child = 0; child < size; child++)
	{
		size_t word = below->n_words == 1 ? 0 : members[child] / 64;
		uint64_t wanting = children_of(below, links[child])[word];
		int64_t inherited = smaller[child == 0][child - (child > 0)];

#pragma GCC unroll 6
		for (int absent = 1 + (child == 0); absent < size; absent++)
			if (absent != child)
				inherited = GREATER(inherited, smaller[absent][child - (child > absent)]);
		if (inherited == CLOSED || !(wanting >> members[child] % 64 & 1) ||
			(from->closes_by_penalty &&
			 is_too_dear(from, size, members[child], links[child], inherited)))
		{
			inherited = CLOSED;
			n_closed++;
			from->closes_any = true;
		}
		best[child] = inherited;
	}
	return n_closed < size;
}

/* Finds the children that may want the subset as parents. Returns whether there are any. */
static ALWAYS_INLINE bool
offer_as_parents(const Lattice *lattice, Extension *from, int size, const uint32_t *links,
				 uint64_t cells, uint64_t *children)
{
	uint64_t any = 0;

	if (cells != from->cells)
	{
		from->cells = cells;
		from->affording = columns_up_to(&lattice->by_cell_cost,
										lattice->request.prune ? SLACK / (double) cells : INFINITY);
	}
	for (int w = 0; w < from->below.n_words; w++)
	{
		uint64_t able = from->affording[w];

#pragma GCC unroll 6
		for (int i = 0; i < size; i++)
			able &= children_of(&from->below, links[i])[w];
		any |= children[w] = able;
	}
	return any != 0;
}

/* Moves the cursor past lower ranks. Returns whether it then stands at this one. */
static ALWAYS_INLINE bool
seek_rank(const uint16_t *ranks, uint32_t *cursor, uint32_t end, uint16_t rank)
{
	for (; *cursor < end; ++*cursor)
	{
		if (__builtin_expect(ranks[*cursor] == rank, true))
			return true;
		if (ranks[*cursor] > rank)
			break;
	}
	return false;
}

/*
 * Each sibling adds its last member to the stem. The result's other subsets extend the stem's own,
 * and come in the same order as the siblings, so a cursor for each finds them.
 */
static ALWAYS_INLINE size_t
extend_stem(const Lattice *lattice, Extension *from, int size, size_t stem, size_t only_sibling,
			size_t at)
{
	const Layer *below = &from->below, *layer = &from->layer;
	const uint16_t *ranks = below->last_ranks;
	const size_t first = only_sibling ? only_sibling : stem + 1;
	const size_t n_siblings = siblings_end(below, stem) - first;
	const size_t end = first + (only_sibling ? 1 : n_siblings);
	uint32_t links[MAX_SIZE], cursors[MAX_SIZE], ends[MAX_SIZE];
	uint16_t members[MAX_SIZE];

	if (n_siblings == 0)
		return at;
#pragma GCC unroll 4
	for (int i = 0; i < size - 2; i++)
	{
		uint32_t shorter = links_of(below, stem)[i];

		cursors[i] = below->extensions[shorter];
		ends[i] = below->extensions[shorter + 1];

		/* Where nothing was dropped, the wanted ones are the last. */
		if (ends[i] - cursors[i] > n_siblings && ranks[ends[i] - n_siblings] <= ranks[first])
			cursors[i] = ends[i] - (uint32_t) n_siblings;
	}
#pragma GCC unroll 5
	for (int i = 0; i < size - 1; i++)
		members[i] = below->members[stem * (size - 1) + i];
	links[size - 1] = (uint32_t) stem;
	for (size_t sibling = first; sibling < end; sibling++)
	{
		uint16_t rank = ranks[sibling];
		bool linked = true;

#pragma GCC unroll 4
		for (int i = 0; i < size - 2; i++)
		{
			bool is_found = seek_rank(ranks, &cursors[i], ends[i], rank);

			links[i] = cursors[i];
			if (is_found)
				cursors[i]++;
			else
				linked = false;
		}
		if (!linked)
			continue;
		links[size - 2] = (uint32_t) sibling;
		members[size - 1] = below->members[(sibling + 1) * (size - 1) - 1];
		memcpy(layer->members + at * size, below->members + stem * (size - 1),
			   (size - 1) * sizeof(uint16_t));
		layer->members[at * size + size - 1] = members[size - 1];
#pragma GCC unroll 6
		for (int i = 0; i < size; i++)
			links_of(layer, at)[i] = links[i];

		bool wanted = inherit(from, size, members, links, best_of(layer, at));

		if (!layer->is_last)
		{
			uint64_t cells = multiply_saturating(*cells_of(below, stem),
												 from->columns[members[size - 1]].n_states);

			*cells_of(layer, at) = cells;
			layer->last_ranks[at] = rank;
			wanted |= offer_as_parents(lattice, from, size, links, cells, children_of(layer, at));
		}
		at += wanted;
	}
	return at;
}

static ALWAYS_INLINE void
extend_stems_of_size(int size, int n_words, Lattice *lattice, ExtendTask *task)
{
	const Scorer *scorer = lattice->scorer;
	Extension from = {.below = layer_with_size(lattice->below, size - 1),
					  .layer = layer_with_size(lattice->layer, size),
					  .gains = lattice->request.gains,
					  .columns = scorer->table->columns,
					  .quick_children = lattice->quick_children,
					  .gain_shift = lattice->request.gains->shift,
					  .closes_by_penalty = lattice->request.prune && scorer->unit_penalty > 0};
	size_t at = task->at;

	from.below.n_words = n_words;
	for (size_t stem = task->start; stem < task->end; stem++)
	{
		size_t first = at;

		at = extend_stem(lattice, &from, size, stem, task->only_sibling, at);

		/* settle_layer() adds these up. A sample or a last layer keeps none. */
		if (from.layer.extensions)
			from.layer.extensions[stem + 1] = (uint32_t) (at - first);
	}
	task->count = at - task->at;
	if (from.closes_any)
		note_closing(lattice);
}

/* Up to 64 columns, a set of them is one word, which spares the loops over words. */
void
extend_stems(Lattice *lattice, ExtendTask *task)
{
	if (lattice->layer.n_words == 1)
		CALL_WITH_SIZE(extend_stems_of_size, lattice->layer.size, 1, lattice, task);
	else
		CALL_WITH_SIZE(extend_stems_of_size, lattice->layer.size, lattice->layer.n_words, lattice,
					   task);
}

size_t
extend_sample(Lattice *lattice, size_t stem)
{
	ExtendTask task = {.start = stem, .end = stem + 1};

	extend_stems(lattice, &task);
	return task.count;
}

static void
run_batch_task(void *context, size_t number, int thread)
{
	Lattice *lattice = context;

	extend_stems(lattice, &lattice->tasks[number]);
}

/* Moves a task's subsets up to those before, since it may have made fewer than it had room for. */
void
append_task(Lattice *lattice, const ExtendTask *task)
{
	Layer *layer = &lattice->layer;
	size_t to = layer->count, from = task->at, size = layer->size;

	layer->count += task->count;
	if (to == from)
		return;
	memmove(layer->members + to * size, layer->members + from * size,
			task->count * size * sizeof(uint16_t));
	memmove(best_of(layer, to), best_of(layer, from),
			task->count * layer->record_words * sizeof(int64_t));
	memmove(layer->last_ranks + to, layer->last_ranks + from, task->count * sizeof(uint16_t));
}

bool
plan_batch(Lattice *lattice, size_t *next, size_t end)
{
	Job *job = lattice->arena.job;
	size_t at = lattice->layer.count, stem = *next;

	for (lattice->n_tasks = 0; lattice->n_tasks < most_tasks(job) && stem < end;)
	{
		ExtendTask *task = &lattice->tasks[lattice->n_tasks++];

		*task = (ExtendTask){.start = stem, .at = at};
		while (stem < end && at - task->at < TASK_SUBSETS && job_poll_at(job, stem))
			at += count_siblings(&lattice->below, stem++);
		task->end = stem;
	}
	*next = stem;
	lattice->room_end = at;
	return reserve_subsets(lattice, at + 1) && job_ok(job);
}

bool
extend_batch(Lattice *lattice)
{
	const Layer *layer = &lattice->layer;
	Job *job = lattice->arena.job;
	double n_families = (double) (lattice->room_end - layer->count) * layer->size;

	if (!parallel_for(job, threads_for(job, n_families * NS_PER_FAMILY, 0), lattice->n_tasks,
					  run_batch_task, lattice))
		return false;
	for (size_t i = 0; i < lattice->n_tasks; i++)
		append_task(lattice, &lattice->tasks[i]);
	return true;
}
