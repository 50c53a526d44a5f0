/* Random tables, and their counts and scores worked out from the definitions. */
#include "harness.h"

static void
draw_column(Test *test, Sample *sample, int column)
{
	int first = draw(test, 0, GREATER(column - 1, 0)),
		second = draw(test, 0, GREATER(column - 1, 0));
	int noise_percent = column == 0 ? 100 : (int[]){0, 5, 30, 60, 100}[draw(test, 0, 4)];
	int n_states = (int) sample->n_states[column];
	bool skewed = draw(test, 0, 2) == 0;

	for (int row = 0; row < sample->n_rows; row++)
	{
		uint32_t state = draw(test, 0, skewed ? draw(test, 0, n_states - 1) : n_states - 1);

		if (draw(test, 1, 100) > noise_percent)
			state = (sample_cell(sample, row, first) +
					 (first == second ? 0 : sample_cell(sample, row, second))) %
					n_states;
		sample->cells[(size_t) row * sample->n_columns + column] = state;
	}
}

void
pack_sample(Test *test, Sample *sample)
{
	ColumnSource *sources = ARRAY(ColumnSource, sample->n_columns);

	for (int c = 0; c < sample->n_columns; c++)
	{
		Codes *codes = ARRAY(Codes, 1);
		uint32_t *states = ARRAY(uint32_t, sample->n_states[c]);

		CHECK(codes_reserve(test->arena, codes, 0, sample->n_rows, sample->n_states[c]));
		for (uint32_t state = 0; state < sample->n_states[c]; state++)
			states[state] = state;
		for (int row = 0; row < sample->n_rows; row++)
			codes_set(codes, row, sample_cell(sample, row, c));
		sources[c] = (ColumnSource){codes, states, sample->n_states[c], sample->null_states[c]};
	}

	bool all_ones = sample->total_weight == (uint64_t) sample->n_rows;

	CHECK(table_pack(test->arena,
					 &(TableSource){sample->n_columns, sources, sample->n_rows,
									all_ones ? NULL : sample->weights},
					 &sample->table));
}

Sample *
draw_sample(Test *test, SampleShape shape)
{
	Sample *sample = ARRAY(Sample, 1);

	*sample = (Sample){shape.n_columns,
					   shape.n_rows,
					   ARRAY(uint32_t, shape.n_columns),
					   ARRAY(uint32_t, shape.n_columns),
					   ARRAY(uint32_t, (size_t) shape.n_rows * shape.n_columns),
					   ARRAY(uint64_t, shape.n_rows)};
	for (int c = 0; c < shape.n_columns; c++)
	{
		sample->n_states[c] =
			draw(test, 0, 19) == 0 ? 1 : draw(test, 2, draw(test, 2, shape.max_states));
		sample->null_states[c] = shape.with_nulls && c + 1 < shape.n_columns && draw(test, 0, 1)
									 ? sample->n_states[c] - 1
									 : NO_STATE;
		draw_column(test, sample, c);
	}
	for (int row = 0; row < shape.n_rows; row++)
		sample->total_weight += sample->weights[row] =
			1 + (draw_word(test) & low_bits(draw(test, 0, shape.max_weight_bits)));
	pack_sample(test, sample);
	return sample;
}

typedef struct Projection
{
	const Sample *sample;
	const uint16_t *columns;
	int size;
} Projection;

static int
compare_rows(const void *a, const void *b, void *context)
{
	const Projection *projection = context;

	for (int i = 0; i < projection->size; i++)
	{
		uint32_t first = sample_cell(projection->sample, *(const int *) a, projection->columns[i]);
		uint32_t second = sample_cell(projection->sample, *(const int *) b, projection->columns[i]);

		if (first != second)
			return COMPARE(first, second);
	}
	return 0;
}

uint64_t *
count_plainly(const Sample *sample, const uint16_t *columns, int size, size_t *n_cells)
{
	Projection projection = {sample, columns, size};
	int *rows = checked(calloc(sample->n_rows + 1, sizeof(int)));
	uint64_t *counts = checked(calloc(sample->n_rows + 1, sizeof(uint64_t)));

	for (int row = 0; row < sample->n_rows; row++)
		rows[row] = row;
	qsort_r(rows, sample->n_rows, sizeof(int), compare_rows, &projection);
	*n_cells = 0;
	for (int i = 0; i < sample->n_rows; i++)
	{
		*n_cells += i == 0 || compare_rows(&rows[i - 1], &rows[i], &projection) != 0;
		counts[*n_cells - 1] += sample->weights[rows[i]];
	}
	free(rows);
	return counts;
}

/* The sum over the cells of n ln n or, given a prior, of ln Gamma(n + a) - ln Gamma(a). */
static long double
sum_terms(const Sample *sample, const uint16_t *columns, int size, long double prior)
{
	size_t n_cells;
	uint64_t *counts = count_plainly(sample, columns, size, &n_cells);
	long double sum = 0;

	for (size_t i = 0; i < n_cells; i++)
		sum +=
			prior > 0 ? lgammal(counts[i] + prior) - lgammal(prior) : counts[i] * logl(counts[i]);
	free(counts);
	return sum;
}

/* Kontkanen and Myllymäki's recurrence, on the ratios of neighbouring sums. */
long double
regret_plainly(uint64_t n_rows, uint64_t n_cells)
{
	long double n = n_rows, ratio = 0, regret = 0;

	for (uint64_t h = 0; h <= n_rows && n_cells > 1; h++)
		ratio += expl(lgammal(n + 1) - lgammal(h + 1) - lgammal(n - h + 1) +
					  (h > 0 ? h * logl(h / n) : 0) + (h < n_rows ? (n - h) * logl(1 - h / n) : 0));
	for (uint64_t k = 1; k < n_cells; k++)
	{
		regret += logl(ratio);
		ratio = 1 + n / (k * ratio);
	}
	return regret;
}

long double
score_plainly(const Sample *sample, ScoreKind kind, double ess, Family family)
{
	uint16_t columns[64];
	long double cells = 1, states = sample->n_states[family.child];

	for (int i = 0; i < family.n_parents; i++)
		cells *= sample->n_states[columns[i] = family.parents[i]];
	columns[family.n_parents] = (uint16_t) family.child;

	size_t n_occupied;

	free(count_plainly(sample, columns, family.n_parents, &n_occupied));

	long double prior = kind == SCORE_K2     ? 1
						: kind == SCORE_BDEU ? ess / cells / states
						: kind == SCORE_BDS  ? ess / states / n_occupied
											 : 0;
	long double regret = kind != SCORE_QNML ? 0
											: regret_plainly(sample->total_weight, cells * states) -
												  regret_plainly(sample->total_weight, cells);
	long double unit = kind == SCORE_BIC ? logl(sample->total_weight) / 2 : kind == SCORE_AIC;

	return sum_terms(sample, columns, family.n_parents + 1, prior) -
		   sum_terms(sample, columns, family.n_parents, prior * states) -
		   unit * cells * (states - 1) - regret;
}

long double
score_mask_plainly(const Sample *sample, ScoreKind kind, double ess, int child, uint64_t parents)
{
	uint16_t listed[64];
	int count = 0;

	FOR_EACH_BIT(parent, parents)
		listed[count++] = (uint16_t) parent;
	return score_plainly(sample, kind, ess, (Family){child, count, listed});
}

uint64_t
family_mask(Family family)
{
	uint64_t mask = 0;

	for (int i = 0; i < family.n_parents; i++)
		mask |= BIT(family.parents[i]);
	return mask;
}
