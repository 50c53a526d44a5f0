/*
 * Local scores from a backend's answers.
 *
 * A family's score is its fit less a penalty. The fit is a value of the subset with the child,
 * less a value of the parents alone:
 *
 *   loglik, AIC, BIC   sum of n ln n over the cells
 *   BDeu               sum of ln Gamma(n + a) - ln Gamma(a), a = ess / cells
 *   K2                 the same, with a = 1 for the family and a = the child's states for parents
 */
#ifndef FPGAML_SCORE_H
#define FPGAML_SCORE_H

#include "count/fixed.h"
#include "device/backend.h"

#define MIN_ESS 1e-12
#define MAX_ESS 1e9

typedef enum ScoreKind
{
	SCORE_BIC,
	SCORE_AIC,
	SCORE_LOGLIK,
	SCORE_K2,
	SCORE_BDEU
} ScoreKind;

/* Fixed point, with the scale of the terms. */
typedef __int128 Score;

typedef struct Family
{
	int child;
	int n_parents;
	const uint16_t *parents;
} Family;

typedef struct Scorer
{
	Job *job;
	const Table *table;
	Backend *backend;
	ScoreKind kind;
	double ess;
	Terms terms;          /* sum 0 gives a subset's value as a family */
	int *sum_for_child;   /* the sum that gives its value as this child's parents */
	uint64_t *log_states; /* per column, in Q6.58 like the next three */
	uint64_t *log_priors; /* per sum */
	Score log_ess;
	uint64_t unit_penalty; /* per free parameter */
} Scorer;

extern bool scorer_open(Arena arena, Backend *backend, ScoreKind kind, double ess, Scorer *scorer);

/* Turns the backend's answer for a subset into a value for each of the first n_sums sums. */
extern void subset_values(const Scorer *scorer, const uint16_t *columns, int size,
						  const int64_t *answer, int n_sums, Score *values);

/* `parent_cells` is subset_cells() of the parents. Where that saturates, so does the penalty. */
static inline Score
score_penalty(const Scorer *scorer, int child, uint64_t parent_cells)
{
	uint64_t parameters =
		multiply_saturating(parent_cells, scorer->table->columns[child].n_states - 1);

	return (Score) parameters * scorer->unit_penalty >> (LOG_BITS - scorer->terms.scale);
}

/* No family that contains one with this many occupied cells has a higher fit. */
static inline Score
fit_ceiling(const Scorer *scorer, int child, int64_t occupied)
{
	/* Under a Dirichlet prior, the first row of each cell has a probability of at most 1 / states.
	 */
	if (scorer->terms.kind == TERM_ENTROPY)
		return 0;
	return -((Score) occupied * scorer->log_states[child] >> (LOG_BITS - scorer->terms.scale));
}

/* Fits each family by itself. To fit many that overlap, see lattice.h. */
extern bool fit_families(const Scorer *scorer, const Family *families, size_t count, Score *fits);

/* The score as users see it. Its penalty does not saturate, so it can be infinite. */
extern double family_score(const Scorer *scorer, Family family, Score fit);

/* How far each arc of the family raises its score. */
extern bool family_strengths(const Scorer *scorer, Family family, double *strengths);

#endif
