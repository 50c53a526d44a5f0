#include "model/evaluation.h"

#include <math.h>

#include "base/sort.h"
#include "table/grid.h"

/* The share of pairs of a row with the state and one without that are in order. A tie counts half.
 */
static double
area_of(Job *job, KeyedItems sorted, size_t n_rows)
{
	double n_in_order = 0, n_with = 0, n_without = 0;

	for (size_t start = 0, end = 0; start < n_rows && job_poll_at(job, start); start = end)
	{
		double tied_with = 0;

		for (; end < n_rows && sorted.keys[end] == sorted.keys[start]; end++)
			tied_with += sorted.payloads[end];

		double tied_without = (double) (end - start) - tied_with;

		n_in_order += tied_with * (n_without + tied_without / 2);
		n_with += tied_with;
		n_without += tied_without;
	}
	return n_with > 0 && n_without > 0 ? n_in_order / n_with / n_without : NAN;
}

double
mean_auc(Job *job, const double *probabilities, const int *truths, size_t n_rows, int n_states)
{
	Arena scratch = arena_open(job);
	KeyedItems items = {NEW_UNZEROED(scratch, uint64_t, n_rows),
						NEW_UNZEROED(scratch, uint32_t, n_rows)};
	KeyedItems spare = {NEW_UNZEROED(scratch, uint64_t, n_rows),
						NEW_UNZEROED(scratch, uint32_t, n_rows)};
	double sum = 0, count = 0;

	for (int state = 0; state < n_states && job_poll(job); state++)
	{
		for (size_t row = 0; row < n_rows && job_poll_at(job, row); row++)
		{
			items.keys[row] = number_sort_key(probabilities[row * n_states + state]);
			items.payloads[row] = truths[row] == state;
		}

		double area =
			job_ok(job) && sort_keys(job, items, spare, n_rows) ? area_of(job, items, n_rows) : NAN;

		sum += isnan(area) ? 0 : area;
		count += !isnan(area);
	}
	arena_close(scratch);
	return count > 0 ? sum / count : NAN;
}
