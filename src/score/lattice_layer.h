/* The lattice's layers, for the files that make, judge and settle them. See lattice.c. */
#ifndef FPGAML_LATTICE_LAYER_H
#define FPGAML_LATTICE_LAYER_H

#include "count/layer.h"
#include "score/sorted_columns.h"
#include "score/lattice.h"

/* A layer of this size would follow one of 10^17 subsets. */
#define MAX_SIZE 62

/* In place of a best gain: no family that has these parents can beat its subsets. */
#define CLOSED INT64_MAX

/* A batch is enough to keep a device busy, and a task to pay for waking a thread. */
#define BATCH_SUBSETS 32768
#define TASK_SUBSETS 1024

/* Nominal nanoseconds to make and judge a family, beside counting it. */
#define NS_PER_FAMILY 6

/* Some dozens of subsets ahead, which hides a trip to memory. */
#define PREFETCH_BYTES 1024

/* Bounds that are worked out in floating point are widened by this. */
#define SLACK (1 + 1e-9)

/* Calls an inlined function(size, ...), so that the usual sizes get loops of a fixed length. */
#define CALL_WITH_SIZE(function, size, ...)                                                        \
	((size) == 2   ? function(2, __VA_ARGS__)                                                      \
	 : (size) == 3 ? function(3, __VA_ARGS__)                                                      \
	 : (size) == 4 ? function(4, __VA_ARGS__)                                                      \
	 : (size) == 5 ? function(5, __VA_ARGS__)                                                      \
	 : (size) == 6 ? function(6, __VA_ARGS__)                                                      \
				   : function(size, __VA_ARGS__))

/*
 * A subset has a record, whose parts best_of() and the functions after it give. So following a link
 * reads one place, and most of a layer is one block, which the allocator can use again in the next
 * call. Huge pages would be no surer way to spare its page faults: a virtual machine can take
 * milliseconds over each.
 */
typedef struct Layer
{
	int size;
	int n_words; /* of a set of columns */
	bool is_last;
	size_t count;
	size_t capacity;
	size_t n_forecast; /* 0 without a forecast */
	size_t record_words;
	int64_t *records;
	uint16_t *members;    /* `size` per subset */
	uint16_t *last_ranks; /* per subset, the rank of its last member */

	/* Per stem, which is a subset of the layer below, and one more: where its extensions begin. */
	size_t n_stems;
	uint32_t *extensions;
} Layer;

/* Extends the stems from `start` to `end`, writing from `at` on. */
typedef struct ExtendTask
{
	size_t start;
	size_t end;
	size_t only_sibling; /* if not 0, a single stem is joined with just this one */
	size_t at;
	size_t count;
} ExtendTask;

/*
 * For quick tests in 64 bits of a child's families in the layer. They decide all but the close
 * cases, which gain_of() gets. Scores are in the units of a Score.
 */
typedef struct QuickChild
{
	int64_t room;         /* what a fit of 0 would gain before the penalty for cells; at least -1 */
	int64_t cell_penalty; /* for each cell of its parents, rounded down */
	uint64_t most_cells;  /* the penalty for so many is beyond the room, yet does not overflow */
	size_t sum;           /* the one that gives its parents' value */

	/* In gains, fit_ceiling() less gain_margin() is at least ceiling - occupied * cell_loss. */
	int64_t ceiling;
	int64_t cell_loss;
} QuickChild;

typedef struct WholeLayer WholeLayer;

struct Lattice
{
	Arena arena;
	LatticeRequest request;
	const Scorer *scorer;
	uint32_t *ranks; /* per column: those with most states come first */
	int depth;       /* the sizes up to this many parents are done */
	bool complete;
	bool is_cut_off;         /* the last layer comes before max_parents */
	SortedColumns by_states; /* less one */
	SortedColumns
		by_cell_cost; /* the share of a child's score alone that each cell of its parents costs */
	QuickChild *quick_children; /* per column */
	Layer below;
	Layer layer;
	_Atomic bool closes_any; /* false if none of the layer's families is closed */
	WholeLayer *whole;       /* NULL unless the backend has scored the layer as a whole */

	/* Not NULL if that was without a filter. A batch then answers only what it lacks. */
	const int64_t *answers_by_number;
	Numbering numbering;

	/* The batch in progress. */
	ExtendTask tasks[BATCH_SUBSETS / TASK_SUBSETS];
	size_t n_tasks;
	size_t room_end; /* of the last task */
	SubsetBatch batch;
	size_t batch_start;
	uint64_t *listed; /* per subset, a bit per member whose family goes to the sink */
};

extern bool reserve_subsets(Lattice *lattice, size_t needed);

/* Writes the task's subsets, on this thread, and sets its count. */
extern void extend_stems(Lattice *lattice, ExtendTask *task);

/* Writes a stem's extensions at the layer's start, as a sample. Returns their count. */
extern size_t extend_sample(Lattice *lattice, size_t stem);

/* Plans tasks for a batch of the stems from *next up to `end`, and moves *next past them. */
extern bool plan_batch(Lattice *lattice, size_t *next, size_t end);

/* Runs the tasks, and adds their subsets to the layer. */
extern bool extend_batch(Lattice *lattice);
extern void append_task(Lattice *lattice, const ExtendTask *task);

/* Counts and judges the layer's subsets from `start` on. */
extern bool judge_batch(Lattice *lattice, size_t start);

/*
 * Stands in for extend_batch() and judge_batch() where no subset needs counting: each task judges
 * what it has made while that is in its cache. make() writes the batch's answers too, unless they
 * are among answers_by_number.
 */
typedef void (*MakeFunction)(Lattice *lattice, ExtendTask *task);
extern bool make_and_judge(Lattice *lattice, MakeFunction make);

/* Offers the backend the layer as a whole. It sets lattice->whole if that is taken. */
extern void whole_layer_open(Lattice *lattice);
extern void whole_layer_close(Lattice *lattice);

/* From this stem on, a filter has left only survivors. Without one, it is past the last. */
extern size_t first_filtered_stem(const Lattice *lattice);

/* Makes those survivors, and judges them. */
extern bool judge_survivors(Lattice *lattice);

/* Whether answers_by_number lacks no subset. */
extern bool has_every_answer(const Lattice *lattice);

/* Answers those of the batch in progress that are not among answers_by_number. */
extern bool score_unnumbered(Lattice *lattice);

/* Per member, with it as the child: the best gain here or below, or CLOSED. */
static ALWAYS_INLINE int64_t *
best_of(const Layer *layer, size_t subset)
{
	return layer->records + subset * layer->record_words;
}

/* Per member: the subset without it, in the layer below. */
static ALWAYS_INLINE uint32_t *
links_of(const Layer *layer, size_t subset)
{
	return (uint32_t *) (best_of(layer, subset) + layer->size);
}

static ALWAYS_INLINE int
words_for_families(int size)
{
	return size + (size + 1) / 2;
}

/* The last layer lacks this and the next two, which a subset needs only as parents. */
static ALWAYS_INLINE uint64_t *
cells_of(const Layer *layer, size_t subset)
{
	return (uint64_t *) best_of(layer, subset) + words_for_families(layer->size);
}

/* A bit per column that may still want these parents. */
static ALWAYS_INLINE uint64_t *
children_of(const Layer *layer, size_t subset)
{
	return cells_of(layer, subset) + 1;
}

/* One per sum. */
static ALWAYS_INLINE PackedScore *
values_of(const Layer *layer, size_t subset)
{
	return (PackedScore *) (children_of(layer, subset) + layer->n_words);
}

/* A copy in which the compiler can see the size, and that nothing changes. */
static ALWAYS_INLINE Layer
layer_with_size(Layer layer, int size)
{
	layer.size = size;
	return layer;
}

/* The subsets of the layer below that come after this one and differ in their last member only. */
static inline size_t
siblings_end(const Layer *below, size_t subset)
{
	return below->extensions[links_of(below, subset)[below->size - 1] + 1];
}

static inline size_t
count_siblings(const Layer *below, size_t subset)
{
	return siblings_end(below, subset) - subset - 1;
}

/* With little memory, a batch takes no more than a few hundredths of it. */
static inline size_t
most_tasks(const Job *job)
{
	return GREATER(LESSER(BATCH_SUBSETS, job->memory_limit / 4096) / TASK_SUBSETS, 1);
}

/* For a whole layer's arrays, which are met by falling number. CPUs are slow to foresee that. */
static ALWAYS_INLINE void
prefetch_lower_numbers(const void *at)
{
	__builtin_prefetch((const void *) ((uintptr_t) at - PREFETCH_BYTES));
}

/* Many threads may call it, so it leaves their caches alone where it can. */
static inline void
note_closing(Lattice *lattice)
{
	if (!atomic_load_explicit(&lattice->closes_any, memory_order_relaxed))
		lattice->closes_any = true;
}

/* In the units of a Score. */
static inline double
unit_penalty(const Scorer *scorer)
{
	return (double) scorer->unit_penalty / (double) BIT(LOG_BITS - scorer->terms.scale);
}

#endif
