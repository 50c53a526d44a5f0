/*
 * A long table is counted apart from its scoring, in stages that send their counts back. Those can
 * each take some of the rows, so no run is long. And only a head's own cells are counted, those
 * without a last state: a quarter of a binary pair's. Its others follow from the layers below.
 */
#ifndef FPGAML_FPGA_OWN_COUNTS_H
#define FPGAML_FPGA_OWN_COUNTS_H

#include "worker/fpga/queries.h"

typedef struct Counting Counting;

/* They last from layer to layer. Each depth has a count for each node of a trie of all columns. */
typedef struct OwnCounts
{
	Arena arena;
	uint32_t *tries[MAX_LAYER_SIZE + 1];
	int n_whole; /* the first so many tries have all their counts, for so many columns */
	int n_columns;
	Counting *present;
	Counting *ahead; /* of the next layer, for when the counter would be idle; or NULL */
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
	Counting *counting; /* NULL for no stretch at all */
	OwnNode start;
	OwnNode end;
	size_t n_nodes;
	size_t n_instructions; /* at most */
	size_t first_chunk;
	size_t n_chunks;
	size_t max_chunks;
} Stretch;

/* Sets `present` and `ahead` for the plan's layer. False if the job fails. */
extern bool own_counts_begin_layer(OwnCounts *own, const Plan *plan);

/* Drops what is being counted, and the tries from this depth on. */
extern void own_counts_forget(OwnCounts *own, int first_depth);

/* False for NULL too. */
extern bool counting_has_stretch(const Counting *counting);

/* The next stretch, of about so many cycles. Its counts must be added in this order too. */
extern Stretch counting_take_stretch(Counting *counting, double cycles);
extern Instruction *write_stretch(const Stretch *stretch, Instruction *next);
extern void add_stretch_counts(const Stretch *stretch, const Beat *answers);

/* Whether all counts that the tile needs have come back. */
extern bool counting_serves(const Counting *counting, const Tile *tile);

/* Writes a tile's nodes as the kernel would have counted them. Groups lie `group_beats` apart. */
extern void write_tile_nodes(const Counting *counting, const Tile *tile, Beat *nodes,
							 size_t group_beats);

#endif
