/* Scores a layer's families, lists those that beat their subsets, and closes the hopeless. */
#include "score/lattice_layer.h"

#include <math.h>

#include "base/threads.h"

static Score
parents_value(const Lattice *lattice, size_t parents, int child)
{
	return values_of(&lattice->below, parents)[lattice->scorer->sum_for_child[child]];
}

static int64_t
family_gain(const Lattice *lattice, size_t subset, int member, Score value)
{
	const Layer *layer = &lattice->layer;
	int child = layer->members[subset * layer->size + member];
	uint32_t parents = links_of(layer, subset)[member];

	return gain_of(lattice->request.gains, child, value - parents_value(lattice, parents, child),
				   layer->size - 1, *cells_of(&lattice->below, parents));
}

/* What judging needs of the lattice, copied so that the compiler can see that it stays put. */
typedef struct Judging
{
	Layer below;
	Layer layer;
	const QuickChild *quick_children;
	int gain_shift;
	double unit_penalty;
	double arc_fee;
} Judging;

/*
 * Returns a bit for each member whose family may gain more than it inherits. The arithmetic wraps,
 * which can change only a gain that is far below 0.
 */
static ALWAYS_INLINE uint64_t
find_hopeful(const Judging *judging, int size, const uint16_t *members, const uint32_t *links,
			 const int64_t *best, Score value)
{
	const Layer *below = &judging->below;
	uint64_t hopeful = 0;

#pragma GCC unroll 6
	for (int i = 0; i < size; i++)
	{
		const QuickChild *quick = &judging->quick_children[members[i]];
		uint64_t gain = (uint64_t) value + quick->room -
						(uint64_t) values_of(below, links[i])[quick->sum] -
						*cells_of(below, links[i]) * quick->cell_penalty;

		if (__builtin_expect((int64_t) gain >> judging->gain_shift > best[i], false))
			hopeful |= BIT(i);
	}
	return hopeful;
}

/* Returns those of these members whose families go to the sink, and notes those families' gains. */
static uint64_t
judge_families(Lattice *lattice, size_t subset, uint64_t members, Score value, int64_t occupied)
{
	int64_t *best = best_of(&lattice->layer, subset);
	uint64_t listed = 0;

	FOR_EACH_BIT(i, members)
	{
		if (best[i] == CLOSED)
			continue;
		if (lattice->request.prune)
		{
			int64_t gain = family_gain(lattice, subset, (int) i, value);

			if (gain <= best[i] + gain_margin(lattice->request.gains, occupied))
				continue;
			best[i] = gain;
		}
		listed |= BIT(i);
	}
	return listed;
}

static void
close_if_at_ceiling(Lattice *lattice, int child, int64_t occupied, int64_t *best)
{
	const Gains *gains = lattice->request.gains;
	Score ceiling = fit_ceiling(lattice->scorer, child, occupied);

	if (gain_of(gains, child, ceiling, lattice->layer.size - 1, 1) >
		*best + gain_margin(gains, occupied))
		return;
	*best = CLOSED;
	note_closing(lattice);
}

/* For a score without a penalty: closes the families whose ceiling is no better than their best. */
static ALWAYS_INLINE void
close_by_ceiling(Lattice *lattice, const Judging *judging, int size, const uint16_t *members,
				 int64_t *best, int64_t occupied)
{
#pragma GCC unroll 6
	for (int i = 0; i < size; i++)
	{
		const QuickChild *quick = &judging->quick_children[members[i]];

		if (__builtin_expect(quick->ceiling - occupied * quick->cell_loss <= best[i], false) &&
			best[i] != CLOSED)
			close_if_at_ceiling(lattice, members[i], occupied, &best[i]);
	}
}

/* A parent adds no more to the likelihood than its own entropy, given the other parents, and
 * it costs the fee. */
static ALWAYS_INLINE void
drop_children_by_entropy(Lattice *lattice, const Judging *judging, int size, size_t subset)
{
	const Layer *layer = &judging->layer, *below = &judging->below;
	uint64_t *children = children_of(layer, subset);
	const CutPoints states = lattice->by_states.values;
	double most_states = states.points[states.count - 1];
	bool drops_any = false;

	for (int i = 0; i < size; i++)
	{
		uint32_t others = links_of(layer, subset)[i];
		double entropy =
			(double) (int64_t) (*values_of(below, others) - *values_of(layer, subset)) -
			judging->arc_fee;
		double added_penalty =
			judging->unit_penalty * (double) (*cells_of(layer, subset) - *cells_of(below, others));

		if (entropy > most_states * added_penalty)
			continue;
		drops_any = true;
		most_states = entropy <= 0 ? 0 : LESSER(most_states, SLACK * entropy / added_penalty);
	}
	if (!drops_any)
		return;

	const uint64_t *able = columns_up_to(&lattice->by_states, most_states);

	for (int w = 0; w < layer->n_words; w++)
		children[w] &= able[w];
}

/* For a pair: what each adds to the score of the other, as its only parent. */
static void
note_affinities(const Lattice *lattice, size_t subset, Score value)
{
	const Scorer *scorer = lattice->scorer;
	const Layer *below = &lattice->below;
	const uint16_t *pair = lattice->layer.members + subset * 2;
	const uint32_t *links = links_of(&lattice->layer, subset);

	for (int i = 0; i < 2; i++)
	{
		uint32_t parent = links[i];
		Score alone = values_of(below, links[1 - i])[0];
		Score empty = parents_value(lattice, below->count, pair[i]);
		Score added = value - parents_value(lattice, parent, pair[i]) - (alone - empty) -
					  score_penalty(scorer, pair[i], 1, *cells_of(below, parent) - 1);

		lattice->request.affinities[(size_t) pair[i] * scorer->table->n_columns + pair[1 - i]] =
			(float) added;
	}
}

/* For the batch's subset i. */
static ALWAYS_INLINE const int64_t *
find_answer(const Lattice *lattice, int size, size_t i)
{
	const SubsetBatch *batch = &lattice->batch;
	uint64_t number = lattice->answers_by_number
						  ? number_of_subset(&lattice->numbering, batch->columns + i * size, size)
						  : NO_NUMBER;

	return number == NO_NUMBER ? batch_answer(batch, i)
							   : lattice->answers_by_number + number * (batch->terms.n_sums + 1);
}

static ALWAYS_INLINE void
judge_subsets_of_size(int size, Lattice *lattice, size_t start, size_t end)
{
	const Scorer *scorer = lattice->scorer;
	const Judging judging = {.below = layer_with_size(lattice->below, size - 1),
							 .layer = layer_with_size(lattice->layer, size),
							 .quick_children = lattice->quick_children,
							 .gain_shift = lattice->request.gains->shift,
							 .unit_penalty = unit_penalty(scorer),
							 .arc_fee = (double) scorer->arc_fee};
	const Layer *layer = &judging.layer;
	const int n_sums = lattice->batch.terms.n_sums;
	const bool prune = lattice->request.prune, bounds_supersets = prune && !layer->is_last;
	const bool has_ceiling = bounds_supersets && scorer->unit_penalty == 0;
	const bool has_entropy =
		bounds_supersets && scorer->terms.kind == TERM_ENTROPY && scorer->kind != SCORE_QNML;

	for (size_t i = start; i < end; i++)
	{
		size_t subset = lattice->batch_start + i;
		const uint16_t *members = layer->members + subset * size;
		const int64_t *answer = find_answer(lattice, size, i);
		int64_t *best = best_of(layer, subset), occupied = answer[0];
		PackedScore only_value, *values = layer->is_last ? &only_value : values_of(layer, subset);

		prefetch_lower_numbers(answer);
		subset_values(scorer, members, size, answer, n_sums, values);

		uint64_t hopeful =
			prune ? find_hopeful(&judging, size, members, links_of(layer, subset), best, values[0])
				  : low_bits(size);

		lattice->listed[i] =
			hopeful == 0 ? 0 : judge_families(lattice, subset, hopeful, values[0], occupied);
		if (size == 2 && lattice->request.affinities)
			note_affinities(lattice, subset, values[0]);
		if (has_ceiling)
			close_by_ceiling(lattice, &judging, size, members, best, occupied);
		if (has_entropy)
			drop_children_by_entropy(lattice, &judging, size, subset);
	}
}

static void
judge_subsets(Lattice *lattice, size_t start, size_t end)
{
	CALL_WITH_SIZE(judge_subsets_of_size, lattice->layer.size, lattice, start, end);
}

/* Hands the listed families of the batch's subset i to the sink. */
static bool
pass_to_sink(Lattice *lattice, size_t i)
{
	const SubsetBatch *batch = &lattice->batch;
	const FamilySink *sink = &lattice->request.sink;
	const uint16_t *members = batch_subset(batch, i);
	Score value;

	subset_values(lattice->scorer, members, batch->size, find_answer(lattice, batch->size, i), 1,
				  &value);
	FOR_EACH_BIT(member, lattice->listed[i])
	{
		size_t parents = links_of(&lattice->layer, lattice->batch_start + i)[member];
		Family family = {.child = members[member],
						 .n_parents = batch->size - 1,
						 .parents = lattice->below.members + parents * (batch->size - 1)};
		Score fit = value - parents_value(lattice, parents, family.child);

		if (!sink->accept(sink->context, family, fit,
						  gain_of(lattice->request.gains, family.child, fit, family.n_parents,
								  *cells_of(&lattice->below, parents))))
			return false;
	}
	return true;
}

/* The same for a task's worth of subsets. */
static bool
pass_listed(Lattice *lattice, size_t start, size_t end)
{
	for (size_t i = start; i < end; i++)
		if (lattice->listed[i] != 0 && !pass_to_sink(lattice, i))
			return false;
	return job_poll(lattice->arena.job);
}

/* Makes these subsets of the layer the batch. Returns the nominal nanoseconds to judge them. */
static double
open_batch(Lattice *lattice, Arena scratch, size_t start, size_t end)
{
	const Layer *layer = &lattice->layer;
	SubsetBatch *batch = &lattice->batch;

	*batch = (SubsetBatch){.terms = lattice->scorer->terms,
						   .size = layer->size,
						   .count = end - start,
						   .columns = layer->members + start * layer->size};
	if (layer->is_last)
		batch->terms.n_sums = 1;
	batch->answers = NEW_UNZEROED(scratch, int64_t, batch->count * (batch->terms.n_sums + 1));
	lattice->listed = NEW_UNZEROED(scratch, uint64_t, batch->count);
	lattice->batch_start = start;
	return (double) batch->count * layer->size * NS_PER_FAMILY;
}

static void
run_judge_task(void *context, size_t task, int thread)
{
	Lattice *lattice = context;

	judge_subsets(lattice, task * TASK_SUBSETS,
				  LESSER((task + 1) * TASK_SUBSETS, lattice->batch.count));
}

bool
judge_batch(Lattice *lattice, size_t start)
{
	Backend *backend = lattice->scorer->backend;
	Job *job = lattice->arena.job;
	Arena scratch = arena_open(job);
	const SubsetBatch *batch = &lattice->batch;
	int n_threads = threads_for(job, open_batch(lattice, scratch, start, lattice->layer.count), 0);

	if (job_ok(job) && (lattice->answers_by_number ? score_unnumbered(lattice)
												   : backend->score_subsets(backend, batch)))
		parallel_for(job, n_threads, divide_up(batch->count, TASK_SUBSETS), run_judge_task,
					 lattice);
	for (size_t first = 0; first < batch->count && job_ok(job); first += TASK_SUBSETS)
		pass_listed(lattice, first, LESSER(first + TASK_SUBSETS, batch->count));
	return arena_close(scratch);
}

typedef struct Making
{
	Lattice *lattice;
	MakeFunction make;
} Making;

static void
run_making_task(void *context, size_t number, int thread)
{
	const Making *making = context;
	Lattice *lattice = making->lattice;
	ExtendTask *task = &lattice->tasks[number];
	size_t first = task->at - lattice->batch_start;

	making->make(lattice, task);
	judge_subsets(lattice, first, first + task->count);
}

bool
make_and_judge(Lattice *lattice, MakeFunction make)
{
	Job *job = lattice->arena.job;
	Arena scratch = arena_open(job);
	double to_judge = open_batch(lattice, scratch, lattice->layer.count, lattice->room_end);

	/* Making them takes as long again. */
	parallel_for(job, threads_for(job, 2 * to_judge, 0), lattice->n_tasks, run_making_task,
				 &(Making){lattice, make});
	for (size_t i = 0; i < lattice->n_tasks && job_ok(job); i++)
	{
		const ExtendTask *task = &lattice->tasks[i];
		size_t first = task->at - lattice->batch_start;

		if (pass_listed(lattice, first, first + task->count))
			append_task(lattice, task);
	}
	return arena_close(scratch);
}
