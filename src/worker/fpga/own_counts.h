/*
 * A long table is counted apart from its scoring, in stages that send their counts back. Those can
 * each take some of the rows, so no run is long. And only a head's own cells are counted, those
 * without a last state: a quarter of a binary pair's. Its others follow from the layers below.
 */
#ifndef FPGAML_FPGA_OWN_COUNTS_H
#define FPGAML_FPGA_OWN_COUNTS_H

#include "worker/fpga/queries.h"

/* They last from layer to layer. Each depth has a count for each node of a trie of all columns. */
typedef struct OwnCounts
{
	Arena arena;
	uint32_t *tries[MAX_LAYER_SIZE + 1];
	int depth; /* the tries up to this one are whole, for so many columns */
	int n_columns;
} OwnCounts;

/* A node of the trie that the lanes walk for the own cells from this one on. */
typedef struct OwnNode
{
	size_t cell;
	size_t node;
} OwnNode;

/* What one stage counts. */
typedef struct Stretch
{
	OwnNode start;
	OwnNode end;
	size_t n_nodes;
	size_t n_instructions; /* at most */
	size_t first_chunk;
	size_t n_chunks; /* 0 for none at all */
	size_t max_chunks;
} Stretch;

typedef struct Counting Counting;

/* Begins to count the plan's layer. NULL if the job fails. */
extern Counting *counting_open(Arena arena, const Plan *plan, const Tries *tries, OwnCounts *own);

/* The next stretch, of about so many cycles. Its counts must be taken in this order too. */
extern Stretch counting_take_stretch(Counting *counting, double cycles);
extern Instruction *write_stretch(const Counting *counting, const Stretch *stretch,
								  Instruction *next);
extern void counting_add(Counting *counting, const Stretch *stretch, const Beat *answers);

/* Whether all counts that the tile needs have come back. */
extern bool counting_serves(const Counting *counting, const Tile *tile);

/* Writes a tile's nodes as the kernel would have counted them. Groups lie `group_beats` apart. */
extern void write_tile_nodes(const Counting *counting, const Tile *tile, Beat *nodes,
							 size_t group_beats);

#endif
