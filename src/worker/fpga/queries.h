/* Writes the sections of a run's queries. Each function returns the end of what it wrote. */
#ifndef FPGAML_FPGA_QUERIES_H
#define FPGAML_FPGA_QUERIES_H

#include "worker/fpga/tiles.h"

#define INSTRUCTIONS_PER_BEAT (FPGA_BEAT_BITS / FPGA_INSTRUCTION_BITS)

typedef uint16_t Instruction;

/* The instructions that walk the largest trie of tails, a node each, and the one a level lower. */
typedef struct Tries
{
	Instruction *whole;
	Instruction *lower;
} Tries;

/* For a trie of all columns that a tail can have. NULL if the job fails. */
extern Instruction *list_trie(Arena arena, const Plan *plan, int n_levels);
extern bool list_tries(Arena arena, const Plan *plan, Tries *tries);

/* Those that give the lanes the rows of these cells, and the other lanes none. */
extern Instruction *write_masks(const Plan *plan, const Cell *cells, int n_cells,
								Instruction *next);

/* Those that count some nodes of a trie, after making the masks above the first. */
extern Instruction *write_walk(const Instruction *trie, size_t first, size_t n_nodes,
							   Instruction *next);

/* All that count a tile. */
extern Instruction *write_counting(const Plan *plan, const Tries *tries, const Tile *tile,
								   Instruction *next);

/* Makes a section of the instructions that follow this header, and tells the stage of them. */
extern Beat *end_instructions(Beat *header, Instruction *end, Beat *stage);

/* The sections from which the kernel lists tails and finds their nodes. */
extern Beat *write_columns(const Plan *plan, Beat *next);

/* The priors of heads with each of these divisors. */
extern Beat *write_priors(const Plan *plan, const uint64_t *divisors, int n_divisors, Beat *next);

/* What those two take at most. */
#define MAX_SHARED_BEATS (3 + 2 * FPGA_PLANES + FPGA_PRIORS * FPGA_PRIOR_BEATS)

static inline size_t
counting_beats(size_t n_instructions)
{
	return 1 + divide_up(n_instructions, INSTRUCTIONS_PER_BEAT);
}

#endif
