/*
 * By discernibility (Nguyen and Skowron): of all cuts in all measurements, take the one that parts
 * most pairs of rows with different decisions that nothing parts yet, until none is left. Then drop
 * the cuts that later ones made spare. The table stays as consistent as it was.
 *
 * By entropy (Fayyad and Irani): in each measurement by itself, take the cut that leaves the least
 * entropy, and go on in both halves while a cut pays for its description. That ignores noise.
 */
#include "rough/cuts.h"

#include <math.h>
#include <stdlib.h>

#include "base/sort.h"
#include "base/threads.h"
#include "rough/classes.h"
#include "table/grid.h"

#define NS_PER_ROW 8

/* One measurement's rows in rising order. Those whose group is finished drop out. */
typedef struct Axis
{
	int attribute;
	Measurement *measurement;
	uint32_t *all_rows;
	uint32_t *rows;
	size_t n_rows;
	__int128 best_pairs;
	uint32_t best_rows[2]; /* on either side of that cut */
} Axis;

/* The weight on either side of a cut, in a group or in its rows of one decision. */
typedef struct Sides
{
	uint64_t below;
	uint64_t above;
} Sides;

typedef struct Cutter
{
	Job *job;
	Arena arena;
	const Table *table;
	int max_cuts;
	Axis *axes;
	int n_axes;

	/* The rows of a group have not been parted yet. A cell is those of them with one decision. */
	uint32_t *group_of_row;
	uint32_t *cell_of_row;
	size_t n_groups;
	size_t n_cells;
	Sides *sides[MAX_THREADS];
} Cutter;

static double
number_at(const Cutter *cutter, const Axis *axis, size_t row)
{
	return axis->measurement->numbers[table_state(cutter->table, row, axis->attribute)];
}

static bool
open_axis(Cutter *cutter, Axis *axis)
{
	Arena scratch = arena_open(cutter->job);
	size_t n_rows = cutter->table->n_rows;
	KeyedItems items = {NEW_UNZEROED(scratch, uint64_t, n_rows),
						axis->rows = NEW_UNZEROED(cutter->arena, uint32_t, n_rows)};
	KeyedItems spare = {NEW_UNZEROED(scratch, uint64_t, n_rows),
						NEW_UNZEROED(scratch, uint32_t, n_rows)};

	for (size_t row = 0; row < n_rows && job_ok(cutter->job) && job_poll_at(cutter->job, row);
		 row++)
		if (!isnan(number_at(cutter, axis, row)))
		{
			items.keys[axis->n_rows] = number_sort_key(number_at(cutter, axis, row));
			items.payloads[axis->n_rows++] = (uint32_t) row;
		}
	if (job_ok(cutter->job))
		sort_keys(cutter->job, items, spare, axis->n_rows);
	return arena_close(scratch);
}

/* Numbers the pairs of a row's group and a value afresh. `to` may be group_of_row. */
static size_t
renumber(Cutter *cutter, const uint32_t *rows, size_t n_rows, const uint32_t *values, uint32_t *to)
{
	Dictionary pairs = {0};

	for (size_t i = 0; i < n_rows && job_ok(cutter->job) && job_poll_at(cutter->job, i); i++)
		to[rows[i]] =
			dictionary_add_word(cutter->arena, &pairs,
								(uint64_t) cutter->group_of_row[rows[i]] << 32 | values[rows[i]]);

	size_t count = pairs.count;

	dictionary_clear(cutter->arena, &pairs);
	return count;
}

/* Moving a row below the cut parts it from the other decisions above, and joins it to those below.
 */
static void
find_best_cut(void *context, size_t task, int worker)
{
	Cutter *cutter = context;
	Axis *axis = &cutter->axes[task];
	const uint64_t *weights = cutter->table->weights;
	Sides *groups = cutter->sides[worker], *cells = groups + cutter->n_groups;
	__int128 n_pairs = 0;
	size_t n_rows = 0;

	axis->best_pairs = 0;
	memset(groups, 0, (cutter->n_groups + cutter->n_cells) * sizeof(Sides));
	for (size_t i = 0; i < axis->n_rows && job_poll_at(cutter->job, i); i++)
	{
		uint32_t row = axis->rows[i];

		if (cutter->group_of_row[row] == NO_ENTRY)
			continue;
		axis->rows[n_rows++] = row;
		groups[cutter->group_of_row[row]].above += weights[row];
		cells[cutter->cell_of_row[row]].above += weights[row];
	}
	axis->n_rows = n_rows;
	for (size_t i = 0; i + 1 < n_rows && axis->measurement->n_gaps < cutter->max_cuts &&
					   job_poll_at(cutter->job, i);
		 i++)
	{
		uint32_t row = axis->rows[i];
		Sides *group = &groups[cutter->group_of_row[row]], *cell = &cells[cutter->cell_of_row[row]];

		n_pairs += (__int128) weights[row] * ((int64_t) (group->above - cell->above) -
											  (int64_t) (group->below - cell->below));
		*group = (Sides){group->below + weights[row], group->above - weights[row]};
		*cell = (Sides){cell->below + weights[row], cell->above - weights[row]};
		if (n_pairs > axis->best_pairs &&
			number_at(cutter, axis, row) < number_at(cutter, axis, axis->rows[i + 1]))
		{
			axis->best_pairs = n_pairs;
			axis->best_rows[0] = row;
			axis->best_rows[1] = axis->rows[i + 1];
		}
	}
}

/* Numbers the cells, and takes the groups with one decision out of `rows`. Returns how many rows
 * stay. */
static size_t
settle_groups(Cutter *cutter, uint32_t *rows, size_t n_rows, uint32_t *values)
{
	Sides *seen = memset(cutter->sides[0], 0, cutter->n_groups * sizeof(Sides));
	size_t n_kept = 0;

	/* Here `below` is the last decision seen plus 1, and `above` whether there was another. */
	for (size_t i = 0; i < n_rows && job_ok(cutter->job) && job_poll_at(cutter->job, i); i++)
	{
		Sides *group = &seen[cutter->group_of_row[rows[i]]];

		values[rows[i]] = row_decision(cutter->table, rows[i]);
		*group =
			(Sides){values[rows[i]] + 1,
					group->above || (group->below != 0 && group->below != values[rows[i]] + 1)};
	}
	for (size_t i = 0; i < n_rows && job_ok(cutter->job); i++)
		if (seen[cutter->group_of_row[rows[i]]].above)
			rows[n_kept++] = rows[i];
		else
			cutter->group_of_row[rows[i]] = NO_ENTRY;
	cutter->n_cells = renumber(cutter, rows, n_kept, values, cutter->cell_of_row);
	return n_kept;
}

/* The other attributes part rows too, and so do NULL and NaN. */
static void
open_groups(Cutter *cutter, const Measurement *measurements, uint32_t *rows, uint32_t *values)
{
	const Table *table = cutter->table;

	cutter->n_groups = 1;
	for (size_t row = 0; row < table->n_rows; row++)
		rows[row] = (uint32_t) row;
	for (int a = 0; a < table->n_columns - 1 && job_ok(cutter->job); a++)
	{
		for (size_t row = 0; row < table->n_rows && job_poll_at(cutter->job, row); row++)
		{
			uint32_t state = table_state(table, row, a);

			values[row] = !measurements[a].numbers || isnan(measurements[a].numbers[state])
							  ? state
							  : NO_STATE;
		}
		cutter->n_groups = renumber(cutter, rows, table->n_rows, values, cutter->group_of_row);
	}
}

/*
 * Rows that have dropped out may have values between the two. The cut goes where most of them fall
 * on the side that has their decision.
 */
static Gap
place_cut(Cutter *cutter, const Axis *axis)
{
	const Table *table = cutter->table;
	const uint32_t *ends = axis->best_rows, *rows = axis->all_rows;
	double last = number_at(cutter, axis, ends[1]);
	int64_t lead = 0, best_lead = INT64_MIN;
	size_t i = 0;
	Gap best = {0, 0};

	while (rows[i] != ends[0])
		i++;
	for (Gap gap;
		 (gap.below = number_at(cutter, axis, rows[i])) < last && job_poll_at(cutter->job, i); i++)
	{
		uint32_t decision = row_decision(table, rows[i]);

		gap.above = number_at(cutter, axis, rows[i + 1]);
		lead += (int64_t) table->weights[rows[i]] * ((decision == row_decision(table, ends[0])) -
													 (decision == row_decision(table, ends[1])));
		if (gap.below < gap.above && lead > best_lead)
		{
			best_lead = lead;
			best = gap;
		}
	}
	return best;
}

static int
compare_gaps(const void *a, const void *b)
{
	return COMPARE(((const Gap *) a)->below, ((const Gap *) b)->below);
}

/* Stands for the bin that begins after this cut, or with NULL for the first. */
static uint64_t
hash_bin(const Axis *axis, const Gap *start)
{
	return start ? mix_bits(mix_bits(number_sort_key(start->above)) + axis->attribute) : 0;
}

/*
 * Whether the cut is all that parts two rows with different decisions. `places` has a hash of each
 * row's group and bins; a collision can only keep a cut that is spare.
 */
static bool
is_needed(Cutter *cutter, const Axis *axis, int cut, const uint64_t *places)
{
	const Measurement *measurement = axis->measurement;
	const Gap *gap = &measurement->gaps[cut], *before = cut > 0 ? gap - 1 : NULL;
	double from = before ? before->above : -INFINITY,
		   to = cut + 1 < measurement->n_gaps ? gap[1].below : INFINITY;
	Sides *decisions =
		cutter->sides[0]; /* per bucket and side: 0, a decision plus 1, or all ones */
	Dictionary buckets = {0};
	bool needed = false;

	for (size_t row = 0; row < cutter->table->n_rows && !needed && job_poll_at(cutter->job, row);
		 row++)
	{
		double number = number_at(cutter, axis, row);

		if (!(number >= from && number <= to))
			continue;

		uint32_t n_known = buckets.count;
		uint32_t bucket =
			dictionary_add_word(cutter->arena, &buckets,
								places[row] - hash_bin(axis, number > gap->below ? gap : before));

		if (bucket == NO_ENTRY)
			break;

		Sides *seen = &decisions[bucket];
		uint64_t *side = number > gap->below ? &seen->above : &seen->below,
				 decision = row_decision(cutter->table, row) + 1;

		*seen = bucket < n_known ? *seen : (Sides){0, 0};
		*side = *side == 0 || *side == decision ? decision : UINT64_MAX;
		needed = seen->below != 0 && seen->above != 0 &&
				 (seen->below != seen->above || *side == UINT64_MAX);
	}
	dictionary_clear(cutter->arena, &buckets);
	return needed;
}

/* Changes the hash of the bin that begins at this cut. */
static void
move_rows(Cutter *cutter, const Axis *axis, int cut, const Gap *from, const Gap *start,
		  uint64_t *places)
{
	const Gap *gap = &axis->measurement->gaps[cut];
	double to = cut + 1 < axis->measurement->n_gaps ? gap[1].below : INFINITY;
	uint64_t change = hash_bin(axis, start) - hash_bin(axis, from);

	for (size_t row = 0; row < cutter->table->n_rows && job_poll_at(cutter->job, row); row++)
		places[row] +=
			number_at(cutter, axis, row) > gap->below && number_at(cutter, axis, row) <= to ? change
																							: 0;
}

static void
drop_spare_cuts(Cutter *cutter, uint64_t *places)
{
	for (const Axis *axis = cutter->axes; axis < cutter->axes + cutter->n_axes; axis++)
	{
		qsort(axis->measurement->gaps, axis->measurement->n_gaps, sizeof(Gap), compare_gaps);
		for (int cut = 0; cut < axis->measurement->n_gaps && job_poll(cutter->job); cut++)
			move_rows(cutter, axis, cut, NULL, &axis->measurement->gaps[cut], places);
	}
	for (const Axis *axis = cutter->axes; axis < cutter->axes + cutter->n_axes; axis++)
		for (int cut = axis->measurement->n_gaps; cut-- > 0 && job_poll(cutter->job);)
			if (!is_needed(cutter, axis, cut, places))
			{
				Gap *gap = &axis->measurement->gaps[cut];

				move_rows(cutter, axis, cut, gap, cut > 0 ? gap - 1 : NULL, places);
				memmove(gap, gap + 1, (--axis->measurement->n_gaps - cut) * sizeof(Gap));
			}
}

static void
cut_by_discernibility(Cutter *cutter, const Measurement *measurements)
{
	size_t n_rows = cutter->table->n_rows;
	uint32_t *rows = NEW_UNZEROED(cutter->arena, uint32_t, n_rows),
			 *values = NEW_UNZEROED(cutter->arena, uint32_t, n_rows);

	uint64_t *places = NEW_UNZEROED(cutter->arena, uint64_t, n_rows);

	cutter->group_of_row = NEW_ARRAY(cutter->arena, uint32_t, n_rows);
	cutter->cell_of_row = NEW_UNZEROED(cutter->arena, uint32_t, n_rows);

	for (Axis *axis = cutter->axes; axis < cutter->axes + cutter->n_axes; axis++)
		if ((axis->all_rows = NEW_UNZEROED(cutter->arena, uint32_t, axis->n_rows)) != NULL)
			memcpy(axis->all_rows, axis->rows, axis->n_rows * sizeof(uint32_t));

	int n_workers = threads_for(cutter->job, (double) n_rows * cutter->n_axes * NS_PER_ROW,
								n_rows * 4 * sizeof(Sides));

	for (int w = 0; w < n_workers; w++)
		cutter->sides[w] = NEW_UNZEROED(cutter->arena, Sides, 2 * n_rows + 1);
	if (job_ok(cutter->job))
		open_groups(cutter, measurements, rows, values);
	for (size_t row = 0; row < n_rows && job_ok(cutter->job); row++)
		places[row] = mix_bits(cutter->group_of_row[row]);
	while (job_ok(cutter->job) && (n_rows = settle_groups(cutter, rows, n_rows, values)) > 0 &&
		   parallel_for(cutter->job, n_workers, cutter->n_axes, find_best_cut, cutter))
	{
		const Axis *best = cutter->axes;

		for (const Axis *axis = cutter->axes; axis < cutter->axes + cutter->n_axes; axis++)
			best = axis->best_pairs > best->best_pairs ? axis : best;
		if (best->best_pairs == 0)
			break;

		Gap gap = best->measurement->gaps[best->measurement->n_gaps++] = place_cut(cutter, best);

		for (size_t i = 0; i < n_rows && job_poll_at(cutter->job, i); i++)
			values[rows[i]] = number_at(cutter, best, rows[i]) > gap.below;
		cutter->n_groups = renumber(cutter, rows, n_rows, values, cutter->group_of_row);
	}
	if (job_ok(cutter->job))
		drop_spare_cuts(cutter, places);
}

/* Rows by decision, as far as the entropy needs them. */
typedef struct Mix
{
	double weight;
	double sum; /* of n ln n over the decisions */
	double n_decisions;
} Mix;

static double
n_log_n(double n)
{
	return n > 0 ? n * log(n) : 0;
}

static void
change_mix(Mix *mix, uint64_t *count, int64_t change)
{
	mix->weight += (double) change;
	mix->sum += n_log_n((double) (*count + change)) - n_log_n((double) *count);
	mix->n_decisions += (*count + change > 0) - (*count > 0);
	*count += change;
}

/* The entropy, times the weight. */
static double
information(Mix mix)
{
	return n_log_n(mix.weight) - mix.sum;
}

static bool
pays(Mix whole, Mix below, Mix above)
{
	double k = whole.n_decisions;
	double decisions = k * log(3) + log1p(-2 * pow(3, -k)) - k * information(whole) / whole.weight +
					   below.n_decisions * information(below) / below.weight +
					   above.n_decisions * information(above) / above.weight;

	return k > 1 && information(whole) - information(below) - information(above) >
						log(whole.weight - 1) + decisions;
}

/* `sides` is per decision, and all 0 before and after. */
static void
cut_by_entropy(Cutter *cutter, const Axis *axis, size_t start, size_t end, Sides *sides)
{
	const Table *table = cutter->table;
	Measurement *measurement = axis->measurement;
	Mix below = {0}, above = {0}, best_below = {0}, best_above = {0};
	size_t best = start;

	for (size_t i = start; i < end && job_poll_at(cutter->job, i); i++)
		change_mix(&above, &sides[row_decision(table, axis->rows[i])].above,
				   (int64_t) table->weights[axis->rows[i]]);

	Mix whole = above;

	/* A later cut must win by more than the sums' rounding, which depends on the order of equal
	 * values. */
	for (size_t i = start; i + 1 < end && job_ok(cutter->job) && job_poll_at(cutter->job, i); i++)
	{
		Sides *own = &sides[row_decision(table, axis->rows[i])];

		change_mix(&below, &own->below, (int64_t) table->weights[axis->rows[i]]);
		change_mix(&above, &own->above, -(int64_t) table->weights[axis->rows[i]]);
		if (number_at(cutter, axis, axis->rows[i]) < number_at(cutter, axis, axis->rows[i + 1]) &&
			(best == start ||
			 information(below) + information(above) <
				 information(best_below) + information(best_above) - 1e-10 * whole.weight))
		{
			best = i + 1;
			best_below = below;
			best_above = above;
		}
	}
	for (size_t i = start; i < end; i++)
		sides[row_decision(table, axis->rows[i])] = (Sides){0, 0};
	if (best == start || measurement->n_gaps == cutter->max_cuts || !job_poll(cutter->job) ||
		!pays(whole, best_below, best_above))
		return;
	measurement->gaps[measurement->n_gaps++] = (Gap){number_at(cutter, axis, axis->rows[best - 1]),
													 number_at(cutter, axis, axis->rows[best])};
	cut_by_entropy(cutter, axis, start, best, sides);
	cut_by_entropy(cutter, axis, best, end, sides);
}

bool
find_cuts(Arena arena, const Table *table, CutMethod method, int max_cuts,
		  Measurement *measurements)
{
	Cutter cutter = {arena.job, arena_open(arena.job), table, max_cuts};
	Sides *by_decision =
		NEW_ARRAY(cutter.arena, Sides, table->columns[table->n_columns - 1].n_states);

	cutter.axes = NEW_ARRAY(cutter.arena, Axis, table->n_columns);
	for (int a = 0; a < table->n_columns - 1 && job_ok(arena.job); a++)
		if (measurements[a].numbers)
		{
			Axis *axis = &cutter.axes[cutter.n_axes++];

			*axis = (Axis){.attribute = a, .measurement = &measurements[a]};
			measurements[a].gaps =
				NEW_UNZEROED(arena, Gap, LESSER((size_t) max_cuts, table->columns[a].n_states));
			if (open_axis(&cutter, axis) && method == CUT_BY_ENTROPY)
				cut_by_entropy(&cutter, axis, 0, axis->n_rows, by_decision);
		}
	if (method == CUT_BY_DISCERNIBILITY && cutter.n_axes > 0 && job_ok(arena.job))
		cut_by_discernibility(&cutter, measurements);
	return arena_close(cutter.arena);
}
