/*
 * The two jobs that a CPU, a GPU or an FPGA can do for one table.
 *
 * A local score is f(parents and child) - g(parents), so a query is a subset of the columns, and
 * one answer serves every child in it. Terms are those of count/fixed.h: all backends give the
 * same bits.
 */
#ifndef FPGAML_BACKEND_H
#define FPGAML_BACKEND_H

#include "count/bitmaps.h"

typedef enum TermKind
{
	TERM_ENTROPY, /* one sum of entropy_term() */
	TERM_GAMMA,   /* a sum of gamma_term() for each prior */
	TERM_SPREAD   /* one sum of gamma_term(), with priors[0] / subset_cells() */
} TermKind;

typedef struct Terms
{
	TermKind kind;
	int scale;
	int n_sums;
	const uint64_t *priors;
} Terms;

/*
 * Subsets of one size, each with its columns in any order. Neighbours that begin alike share work,
 * and it is cheapest for the columns with the fewest states to come last.
 */
typedef struct SubsetBatch
{
	Terms terms;
	int size;
	size_t count;
	const uint16_t *columns;

	/* Per subset: how many cells of its count table are occupied, then the sums over them. */
	int64_t *answers;

	/* If not NULL, TERM_SPREAD divides by these, one per subset. Only the CPU backend can. */
	const uint64_t *spread_over;
} SubsetBatch;

/* The whole layers, of count/layer.h, that a backend takes. All 0 if it takes none. */
typedef struct LayerLimits
{
	int max_size;
	int max_sums;
	uint32_t max_states; /* of one column */
	uint32_t max_planes; /* of count/bitmaps.h, for the layer's columns together */
	uint32_t max_cells;
	bool needs_rows; /* the device reads the packed rows too, and not just the planes */
} LayerLimits;

struct LayerQuery;

typedef struct Backend
{
	const char *name;
	Job *job;
	const Table *table;

	bool (*score_subsets)(struct Backend *backend, const SubsetBatch *batch);

	/*
	 * Nominal nanoseconds for a subset in a large batch. It is the same on every machine, and for
	 * other columns with as many states.
	 */
	double (*subset_cost)(const struct Backend *backend, const uint16_t *columns, int size);

	/*
	 * open_layer() offers a layer within the limits, of whose subsets this share is wanted. If it
	 * returns true, the query may have fewer columns, and has its arrays until close_layer(). The
	 * first two may return false without failing the job; the subsets must then go in batches.
	 */
	LayerLimits layer_limits;
	bool (*open_layer)(struct Backend *backend, struct LayerQuery *query, double wanted_share);
	bool (*score_layer)(struct Backend *backend, struct LayerQuery *query);
	void (*close_layer)(struct Backend *backend, struct LayerQuery *query);
	struct Backend *fallback; /* if not NULL, it is offered the layers that this one declines */

	/*
	 * Sets in_core[a] if two rows differ in the last column, and of the others in column a alone.
	 * With nulls_match, NULL differs from nothing. The CPU backend has none; call
	 * backend_find_core().
	 */
	bool (*find_core)(struct Backend *backend, bool nulls_match, bool *in_core);

	/* It was asked for by name, so it finds the core also where hashing on the CPU would do. */
	bool is_named;

	/* How many subsets it has scored itself. The CPU leaves out those of under two columns. */
	size_t n_subsets;
} Backend;

/* Answers those of the batch's subsets that are chosen, and leaves the others' answers alone. */
extern bool score_chosen_subsets(Backend *backend, const SubsetBatch *batch, const bool *is_chosen);

/* It lasts as long as the arena. */
extern Backend *cpu_backend_open(Arena arena, const Table *table);

/* A CPU backend's planes, which it fills on first use. NULL if they do not fit, or the job fails.
 */
extern const Bitmaps *cpu_backend_bitmaps(Backend *backend);

static inline const uint16_t *
batch_subset(const SubsetBatch *batch, size_t i)
{
	return batch->columns + i * batch->size;
}

static inline int64_t *
batch_answer(const SubsetBatch *batch, size_t i)
{
	return batch->answers + i * (batch->terms.n_sums + 1);
}

/* What is left of a batch from this subset on. */
static inline SubsetBatch
batch_from(const SubsetBatch *batch, size_t start)
{
	return (SubsetBatch){.terms = batch->terms,
						 .size = batch->size,
						 .count = batch->count - start,
						 .columns = batch_subset(batch, start),
						 .answers = batch_answer(batch, start)};
}

/* The size of the subset's count table, or UINT64_MAX if it is larger. */
static inline uint64_t
subset_cells(const Table *table, const uint16_t *columns, int size)
{
	uint64_t cells = 1;

	for (int i = 0; i < size; i++)
		cells = multiply_saturating(cells, table->columns[columns[i]].n_states);
	return cells;
}

#endif
