/*
 * A decision table laid out for comparing rows in pairs, as in CORE-PHIDM (Kopczynski and Grzes):
 * XOR two rows, reduce each attribute to one bit, and see whether just one is left.
 */
#ifndef FPGAML_TILES_H
#define FPGAML_TILES_H

#include "table/table.h"

#define TILE_ROWS 64

/* One word of each of a tile's rows. Only an attribute's top bit is used in `known`. */
typedef struct TileWord
{
	uint64_t values[TILE_ROWS];
	uint64_t known[TILE_ROWS];
} TileWord;

/* One word of a row, or of what all rows of a tile have in common. */
typedef struct RowWord
{
	uint64_t values;
	uint64_t known;
} RowWord;

typedef struct Tiles
{
	size_t count;
	size_t n_rows;
	int n_words;
	uint64_t *lower_bits; /* per word: all of each attribute's bits but the top one */
	TileWord *words;      /* tile by tile */
	RowWord *common;      /* likewise */
	uint64_t *decisions;  /* per row */
} Tiles;

/* Without nulls_match, NULL is a known value. */
extern bool tiles_open(Arena arena, const Table *table, bool nulls_match, Tiles *tiles);

/* A bit for each row of the tile that has another decision, and differs in one attribute at most.
 */
typedef uint64_t (*FindNearRows)(const Tiles *tiles, size_t tile, const RowWord *row,
								 uint64_t decision);

extern FindNearRows near_rows_kernel(SimdLevel level);

/* The top bit of each attribute in which both words are known, and differ. */
static inline uint64_t
differing_attributes(RowWord a, RowWord b, uint64_t lower_bits)
{
	uint64_t bits = a.values ^ b.values;

	return (((bits & lower_bits) + lower_bits) | bits) & a.known & b.known;
}

/* Whether two rows, or what two tiles have in common, differ in one attribute at most. */
static inline bool
are_near(const Tiles *tiles, const RowWord *a, const RowWord *b)
{
	uint64_t seen = 0;

	for (int w = 0; w < tiles->n_words; w++)
	{
		uint64_t differing = differing_attributes(a[w], b[w], tiles->lower_bits[w]);

		if ((differing & (differing - 1)) != 0 || (differing != 0 && seen != 0))
			return false;
		seen |= differing;
	}
	return true;
}

static inline RowWord
tile_row_word(const Tiles *tiles, size_t row, int word)
{
	const TileWord *held = &tiles->words[row / TILE_ROWS * tiles->n_words + word];

	return (RowWord){held->values[row % TILE_ROWS], held->known[row % TILE_ROWS]};
}

#endif
