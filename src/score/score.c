#include "score/score.h"

#include <float.h>
#include <math.h>

#include "score/gaussian.h"
#include "score/regret.h"

/* The finest scale at which no count overflows, with its prior and the climb to Stirling's range.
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
	int scale = choose_scale(table, kind == SCORE_BDEU || kind == SCORE_BDS ? (uint64_t) ess : 0);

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
		case SCORE_BIC_CG:
		case SCORE_AUTO:
			scorer->unit_penalty = fixed_log(table->total_weight, 0) / 2;
			break;
		case SCORE_AIC:
			scorer->unit_penalty = BIT(LOG_BITS);
			break;
		case SCORE_LOGLIK:
		case SCORE_QNML:
			break;
		case SCORE_K2:
			scorer->terms.kind = TERM_GAMMA;
			list_k2_priors(scorer, priors);
			break;
		case SCORE_BDEU:
		case SCORE_BDS:
			scorer->terms.kind = TERM_SPREAD;
			priors[0] = (uint64_t) ldexp(ess, scale);
			scorer->log_ess = log_of(ess);
			break;
	}
	if (kind == SCORE_BIC_CG && table_has_numbers(table))
		scorer->gaussian = gaussian_open(arena, table);
	return job_ok(arena.job);
}

static Score
regret_of(const Scorer *scorer, Score log_cells)
{
	return (Score) ldexp(multinomial_regret((double) scorer->table->total_weight,
											ldexp((double) log_cells, -LOG_BITS)),
						 scorer->terms.scale);
}

Score
fit_ceiling(const Scorer *scorer, int child, int64_t occupied)
{
	/* The regret is convex, and the parents have no fewer cells than this. */
	if (scorer->kind == SCORE_QNML)
	{
		Score log_cells = fixed_log(divide_up(occupied, scorer->table->columns[child].n_states), 0);

		return regret_of(scorer, log_cells) -
			   regret_of(scorer, log_cells + scorer->log_states[child]);
	}
	if (scorer->terms.kind == TERM_ENTROPY)
		return 0;

	/* Under a Dirichlet prior, a cell's first row has a probability of at most 1 / states. */
	return -((Score) occupied * scorer->log_states[child] >> (LOG_BITS - scorer->terms.scale));
}

void
values_by_cells(const Scorer *scorer, Score log_cells, const int64_t *answer, int n_sums,
				PackedScore *values)
{
	for (int s = 0; s < n_sums; s++)
	{
		Score log_prior =
			scorer->kind == SCORE_BDEU ? scorer->log_ess - log_cells : scorer->log_priors[s];

		values[s] = answer[1 + s] + (answer[0] * log_prior >> (LOG_BITS - scorer->terms.scale));
	}
	if (scorer->kind == SCORE_QNML)
		values[0] -= regret_of(scorer, log_cells);
}
