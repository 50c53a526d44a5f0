#include "bayes/score.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* The finest scale at which no count, with its prior and the climb to Stirling's range, overflows.
 */
static int
choose_scale(const Table *table, uint64_t ess)
{
	uint64_t most_states = 0;

	for (int c = 0; c < table->n_columns; c++)
		most_states = GREATER(most_states, table->columns[c].n_states);
	return TERM_ARGUMENT_BITS -
		   bit_length(table->total_weight + ess + most_states + STIRLING_FROM + 2);
}

static Score
log_of(double number)
{
	int exponent;
	uint64_t mantissa = (uint64_t) ldexp(frexp(number, &exponent), DBL_MANT_DIG);

	return fixed_log(mantissa, DBL_MANT_DIG - 1) +
		   ((Score) LOG_2_Q64 * (exponent - 1) >> (64 - LOG_BITS));
}

/* K2 has a sum for the prior 1, and one for each number of states that a child can have. */
static void
list_k2_priors(Scorer *scorer, uint64_t *priors)
{
	Terms *terms = &scorer->terms;

	priors[0] = BIT(terms->scale);
	for (int c = 0; c < scorer->table->n_columns; c++)
	{
		uint64_t prior = (uint64_t) scorer->table->columns[c].n_states << terms->scale;
		int sum = 0;

		while (sum < terms->n_sums && priors[sum] != prior)
			sum++;
		terms->n_sums = GREATER(terms->n_sums, sum + 1);
		priors[sum] = prior;
		scorer->log_priors[sum] = scorer->log_states[c];
		scorer->sum_for_child[c] = sum;
	}
}

bool
scorer_open(Arena arena, Backend *backend, ScoreKind kind, double ess, Scorer *scorer)
{
	const Table *table = backend->table;
	uint64_t *priors = NEW_ARRAY(arena, uint64_t, table->n_columns + 1);
	int scale = choose_scale(table, kind == SCORE_BDEU ? (uint64_t) ess : 0);

	*scorer = (Scorer){arena.job,
					   table,
					   backend,
					   kind,
					   ess,
					   {TERM_ENTROPY, scale, 1, priors},
					   NEW_ARRAY(arena, int, table->n_columns),
					   NEW_ARRAY(arena, uint64_t, table->n_columns),
					   NEW_ARRAY(arena, uint64_t, table->n_columns + 1),
					   0,
					   0};
	if (!job_ok(arena.job))
		return false;
	for (int c = 0; c < table->n_columns; c++)
		scorer->log_states[c] = fixed_log(table->columns[c].n_states, 0);
	switch (kind)
	{
		case SCORE_BIC:
			scorer->unit_penalty = fixed_log(table->total_weight, 0) / 2;
			break;
		case SCORE_AIC:
			scorer->unit_penalty = BIT(LOG_BITS);
			break;
		case SCORE_LOGLIK:
			break;
		case SCORE_K2:
			scorer->terms.kind = TERM_GAMMA;
			list_k2_priors(scorer, priors);
			break;
		case SCORE_BDEU:
			scorer->terms.kind = TERM_SPREAD;
			priors[0] = (uint64_t) ldexp(ess, scale);
			scorer->log_ess = log_of(ess);
			break;
	}
	return true;
}

void
subset_values(const Scorer *scorer, const uint16_t *columns, int size, const int64_t *answer,
			  int n_sums, Score *values)
{
	for (int s = 0; s < n_sums; s++)
	{
		Score log_prior = scorer->log_priors[s];

		if (scorer->kind == SCORE_BDEU)
		{
			log_prior = scorer->log_ess;
			for (int i = 0; i < size; i++)
				log_prior -= scorer->log_states[columns[i]];
		}
		values[s] = answer[1 + s] + (answer[0] * log_prior >> (LOG_BITS - scorer->terms.scale));
	}
}

/* Fits those of the families that have n_parents parents. */
static bool
fit_families_of_size(const Scorer *scorer, const Family *families, size_t count, int n_parents,
					 Score *fits)
{
	Arena scratch = arena_open(scorer->job);
	int n_sums = scorer->terms.n_sums;
	size_t n_chosen = 0;

	for (size_t f = 0; f < count; f++)
		n_chosen += families[f].n_parents == n_parents;

	uint16_t *columns = NEW_ARRAY(scratch, uint16_t, n_chosen * (n_parents + 1));
	int64_t *answers = NEW_ARRAY(scratch, int64_t, n_chosen * (n_sums + 1));
	Score *values = NEW_ARRAY(scratch, Score, n_sums);

	for (int with_child = 1; with_child >= 0 && job_ok(scorer->job); with_child--)
	{
		SubsetBatch batch = {scorer->terms, n_parents + with_child, 0, columns, answers};

		if (with_child)
			batch.terms.n_sums = 1;
		for (size_t f = 0; f < count; f++)
			if (families[f].n_parents == n_parents)
			{
				uint16_t *subset = columns + batch.count++ * batch.size;

				for (int i = 0; i < batch.size; i++)
					subset[i] =
						i < n_parents ? families[f].parents[i] : (uint16_t) families[f].child;
			}
		if (!scorer->backend->score_subsets(scorer->backend, &batch))
			break;
		for (size_t f = 0, i = 0; f < count; f++)
			if (families[f].n_parents == n_parents)
			{
				subset_values(scorer, batch_subset(&batch, i), batch.size, batch_answer(&batch, i),
							  batch.terms.n_sums, values);
				fits[f] = with_child ? values[0]
									 : fits[f] - values[scorer->sum_for_child[families[f].child]];
				i++;
			}
	}
	return arena_close(scratch);
}

bool
fit_families(const Scorer *scorer, const Family *families, size_t count, Score *fits)
{
	for (int done = -1;;)
	{
		int next = INT32_MAX;

		for (size_t f = 0; f < count; f++)
			if (families[f].n_parents > done)
				next = LESSER(next, families[f].n_parents);
		if (next == INT32_MAX || !fit_families_of_size(scorer, families, count, next, fits))
			return job_ok(scorer->job);
		done = next;
	}
}

/* The penalty for the family's parents, but for the one at `skipped`. */
static double
penalty_without(const Scorer *scorer, Family family, int skipped)
{
	double penalty = ldexp((double) scorer->unit_penalty, -LOG_BITS) *
					 (scorer->table->columns[family.child].n_states - 1);

	for (int i = 0; i < family.n_parents; i++)
		if (i != skipped)
			penalty *= scorer->table->columns[family.parents[i]].n_states;
	return penalty;
}

double
family_score(const Scorer *scorer, Family family, Score fit)
{
	return ldexp((double) fit, -scorer->terms.scale) - penalty_without(scorer, family, -1);
}

bool
family_strengths(const Scorer *scorer, Family family, double *strengths)
{
	Arena scratch = arena_open(scorer->job);
	size_t count = family.n_parents;
	Family *families = NEW_ARRAY(scratch, Family, count + 1);
	uint16_t *others = NEW_ARRAY(scratch, uint16_t, count * count);
	Score *fits = NEW_ARRAY(scratch, Score, count + 1);

	if (!fits)
		return arena_close(scratch);
	for (size_t i = 0; i < count; i++)
	{
		for (size_t j = 0; j + 1 < count; j++)
			others[i * count + j] = family.parents[j + (j >= i)];
		families[i] = (Family){family.child, family.n_parents - 1, others + i * count};
	}
	families[count] = family;
	if (fit_families(scorer, families, count + 1, fits))
		for (int i = 0; i < family.n_parents; i++)
			strengths[i] = ldexp((double) (fits[count] - fits[i]), -scorer->terms.scale) -
						   penalty_without(scorer, family, i) *
							   (scorer->table->columns[family.parents[i]].n_states - 1);
	return arena_close(scratch);
}
