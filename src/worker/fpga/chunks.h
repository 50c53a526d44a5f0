/* Rows as the kernel reads them: planes of a layer's columns, cut into chunks of one weight. */
#ifndef FPGAML_FPGA_CHUNKS_H
#define FPGAML_FPGA_CHUNKS_H

#include "count/bit_kernels.h"
#include "worker/fpga/crew.h"

/* The card's first plane has all rows. The columns' own planes follow, by place. */
#define ALL_ROWS_PLANE 0
#define MAX_PLACES (FPGA_PLANES - 1)

typedef struct Chunks
{
	const Bitmaps *bitmaps;
	const uint16_t *columns;
	int n_columns;
	bool is_sorted; /* by the column after those; each of its states begins a chunk, and a round */
	size_t n_planes;
	size_t plane_beats; /* in one chunk */
	size_t chunk_beats;
	size_t n_chunks;
} Chunks;

/* Sets the sizes that follow from the first four members. */
extern void chunks_plan(const Crew *crew, Chunks *chunks);

/* Room for chunks_write() to work in, for any chunks of this table. */
extern GatherStep *chunks_new_steps(Arena arena, const Chunks *chunks);
extern void chunks_write(Job *job, const Chunks *chunks, GatherStep *steps, Beat *beats);

static inline size_t
chunks_beats(const Chunks *chunks)
{
	return chunks->n_chunks * chunks->chunk_beats;
}

/* Begins a section for one of the kernel's memories, and returns where its beats go. */
static inline Beat *
begin_section(Beat *header, int target, size_t n_beats)
{
	*header = TO_FIELD(HEADER_TARGET, target) | TO_FIELD(HEADER_BEATS, n_beats);
	return header + 1;
}

#endif
