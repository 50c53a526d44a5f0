/*
 * How a layer is laid on the kernel. A subset's highest columns are its head, and the others its
 * tail. Each lane gets a cell of a head, and the lanes walk a trie of the tails, which has a node
 * for each set of planes of different columns. The tails and the nodes of fewer columns are a
 * leading stretch of those of more.
 */
#ifndef FPGAML_FPGA_PLAN_H
#define FPGAML_FPGA_PLAN_H

#include "worker/fpga/chunks.h"

#define MAX_HEAD (MAX_LAYER_SIZE - 1)

/* The rows with these states in these columns. The places rise. */
typedef struct Cell
{
	uint8_t size;
	uint8_t places[MAX_HEAD];
	uint8_t states[MAX_HEAD];
} Cell;

typedef enum Method
{
	OVER_ALL_ROWS,
	OVER_SORTED_ROWS, /* by a head's highest column, whose states then need no lanes */
	COUNTED_APART,    /* see own_counts.h */
	N_METHODS
} Method;

typedef struct Plan
{
	LayerQuery *query;
	const Chunks *chunks; /* of all rows */
	Crew *crew;
	int n_lanes;
	int n_states[MAX_PLACES];
	int first_plane[MAX_PLACES + 1];

	/*
	 * Over the first so many columns: [m][n] counts the sets of up to m columns' planes, the sets
	 * of just m columns' states, and the sets of just m columns.
	 */
	double n_nodes[MAX_LAYER_SIZE + 1][MAX_PLACES + 1];
	double n_cells[MAX_LAYER_SIZE + 1][MAX_PLACES + 1];
	double n_subsets[MAX_LAYER_SIZE + 1][MAX_PLACES + 1];

	Method method;
	int head_size;
	int tail_size;
	int n_head_priors; /* what a run needs for each size of head: a prior per sum or kind of tail */
	size_t max_masking; /* instructions that give the lanes their masks */
	int tail_cycles;    /* the least that a tail takes */
	int cell_cycles;    /* what a cell is expected to take */

	/* What all runs together will take, as far as can be told before. */
	double scoring_cycles;
	double counting_cycles; /* apart */
	double n_answers;
} Plan;

/* The tails whose highest place is from `first` up to `end`. */
typedef struct Tails
{
	int first;
	int end;
} Tails;

/* Picks the quickest method and size of head. False if none fits the kernel and this memory. */
extern bool plan_layer(Plan *plan, size_t memory);

/* What the lanes take to count these tails over one chunk, and to score them. */
extern double counting_cycles(const Plan *plan, Tails tails);
extern double scoring_cycles(const Plan *plan, Tails tails);

/* In how many parts they fit the node store and the length of a run. */
extern double parts_needed(const Plan *plan, Tails tails);

/* No chunks that a stage counts are more than these. */
extern double most_chunks(const Plan *plan);

/* The columns up to this place have so many different numbers of states, less one. */
extern int kind_of_place(const Plan *plan, int place);

/* Each group of lanes takes a beat for a node. */
static inline size_t
n_groups(const Plan *plan)
{
	return plan->n_lanes / FPGA_GROUP_LANES;
}

/* The nodes on one side of the kernel's store, and the instructions that it holds. */
static inline size_t
node_capacity(const Plan *plan)
{
	return (size_t) plan->crew->sizes[SIZE_NODE_BLOCKS] * FPGA_BLOCK_NODES;
}

/* Of a trie of the first columns, with so many levels under its root. */
static inline size_t
trie_nodes(const Plan *plan, int depth, int n_columns)
{
	return (size_t) plan->n_nodes[depth][n_columns];
}

/* How far a plane's node lies from its parent, under which there are `depth` levels. */
static inline size_t
node_offset(const Plan *plan, int depth, int place, int state)
{
	return trie_nodes(plan, depth, place) + state * trie_nodes(plan, depth - 1, place);
}

static inline Tails
all_tails(const Plan *plan, int n_columns)
{
	return (Tails){.first = plan->tail_size - 1, .end = n_columns};
}

/* Tails need the nodes of their highest places, and for their margins a lower trie of the rest. */
static inline size_t
margin_nodes(const Plan *plan, Tails tails)
{
	return trie_nodes(plan, plan->tail_size - 1, tails.first);
}

static inline size_t
top_nodes(const Plan *plan, Tails tails)
{
	return trie_nodes(plan, plan->tail_size, tails.end) -
		   trie_nodes(plan, plan->tail_size, tails.first);
}

static inline size_t
nodes_of(const Plan *plan, Tails tails)
{
	return margin_nodes(plan, tails) + top_nodes(plan, tails);
}

static inline size_t
count_tails(const Plan *plan, Tails tails)
{
	const double *n_subsets = plan->n_subsets[plan->tail_size];

	return (size_t) (n_subsets[tails.end] - n_subsets[tails.first]);
}

/* The most columns that any tail is taken from. */
static inline int
most_below(const Plan *plan)
{
	return plan->query->n_columns - plan->head_size;
}

/* The lowest members of a head, which the lanes' masks pick the rows of. */
static inline int
masked_size(const Plan *plan)
{
	return plan->head_size - (plan->method == OVER_SORTED_ROWS);
}

/* The heads that a tile can have cells of. */
static inline size_t
most_tile_heads(const Plan *plan)
{
	size_t n_cells = 1;

	for (int i = 0; i < masked_size(plan); i++)
		n_cells *= plan->n_states[plan->tail_size + i];
	return divide_up(plan->n_lanes - 1, n_cells) + 1;
}

/* Steps to the next subset in colexicographic order. */
static inline void
next_subset(uint16_t *members, int size)
{
	int i = 0;

	for (; i + 1 < size && members[i] + 1 == members[i + 1]; i++)
		members[i] = (uint16_t) i;
	members[i]++;
}

#endif
