/*
 * Local scores from a backend's answers.
 *
 * A family's score is its fit less a penalty. The fit is a value of the subset with the child,
 * less a value of the parents alone:
 *
 *   loglik, AIC, BIC   sum of n ln n over the cells
 *   BDeu               sum of ln Gamma(n + a) - ln Gamma(a), a = ess / cells
 *   K2                 the same, with a = 1 for the family and a = the child's states for parents
 *   qNML               sum of n ln n, less the regret for that many cells
 *
 * BDs and the conditional Gaussian BIC do not split that way; see family.c.
 */
#ifndef FPGAML_SCORE_H
#define FPGAML_SCORE_H

#include "count/backend.h"
#include "count/fixed.h"
#include "graph/graph.h"

#define MIN_ESS 1e-12
#define MAX_ESS 1e9

typedef enum ScoreKind
{
	SCORE_BIC,
	SCORE_AIC,
	SCORE_LOGLIK,
	SCORE_K2,
	SCORE_BDEU,
	SCORE_BDS,
	SCORE_QNML,
	SCORE_BIC_CG,
	SCORE_AUTO /* for a Scorer, BIC; see fitted.h */
} ScoreKind;

/* Fixed point, with the scale of the terms. */
typedef __int128 Score;

/* One that may lie between words. */
typedef Score PackedScore __attribute__((aligned(sizeof(int64_t))));

typedef struct Gaussian Gaussian;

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
	Gaussian *gaussian;    /* if the table has measurements */
	Score arc_fee;         /* per parent; 0 unless set, to no less, after scorer_open() */
} Scorer;

/* BDs needs the CPU backend. */
extern bool scorer_open(Arena arena, Backend *backend, ScoreKind kind, double ess, Scorer *scorer);

/* Whether a family's fit follows from the values of two subsets. */
static inline bool
scores_by_subsets(const Scorer *scorer)
{
	return scorer->kind != SCORE_BDS && !scorer->gaussian;
}

/* As subset_values(), given the logarithm of the subset's number of cells in Q6.58. */
extern void values_by_cells(const Scorer *scorer, Score log_cells, const int64_t *answer,
							int n_sums, PackedScore *values);

/* Turns the backend's answer for a subset into a value for each of the first n_sums sums. */
static ALWAYS_INLINE void
subset_values(const Scorer *scorer, const uint16_t *columns, int size, const int64_t *answer,
			  int n_sums, PackedScore *values)
{
	Score log_cells = 0;

	if (scorer->kind != SCORE_BDEU && scorer->kind != SCORE_QNML)
	{
		/* What values_by_cells() gives, which under these scores fits a word. */
		uint64_t occupied = (uint64_t) answer[0] << (scorer->terms.scale + 64 - LOG_BITS);

		for (int s = 0; s < n_sums; s++)
			values[s] = answer[1 + s] + (int64_t) multiply_high(occupied, scorer->log_priors[s]);
		return;
	}
	for (int i = 0; i < size; i++)
		log_cells += scorer->log_states[columns[i]];
	values_by_cells(scorer, log_cells, answer, n_sums, values);
}

static inline bool
is_measured(const Scorer *scorer, int column)
{
	return scorer->gaussian && scorer->table->columns[column].n_numbers > 0;
}

/* A measurement's fit has its penalty in it. */
static inline uint64_t
count_parameters(const Scorer *scorer, int child, uint64_t parent_cells)
{
	return is_measured(scorer, child)
			   ? 0
			   : multiply_saturating(parent_cells, scorer->table->columns[child].n_states - 1);
}

/* `parent_cells` is subset_cells() of the parents. Where that saturates, so does the penalty. */
static inline Score
score_penalty(const Scorer *scorer, int child, int n_parents, uint64_t parent_cells)
{
	return ((Score) count_parameters(scorer, child, parent_cells) * scorer->unit_penalty >>
			(LOG_BITS - scorer->terms.scale)) +
		   n_parents * scorer->arc_fee;
}

/* No family that contains one with this many occupied cells has a higher fit. */
extern Score fit_ceiling(const Scorer *scorer, int child, int64_t occupied);

#endif
