/* Sizes and records that the kernels and their host share. */
#ifndef FPGAML_OPENCL_LAYOUT_H
#define FPGAML_OPENCL_LAYOUT_H

/* Work-items per group, for each kernel. */
#define BLOCK_GROUP 128
#define ROW_GROUP 256
#define TERM_GROUP 64
#define PAIR_GROUP 64

/* What every OpenCL 1.2 device has. The next three sizes fit it. */
#define MIN_LOCAL_BYTES 32768
#define LOCAL_CELLS 2048
#define LOCAL_PLANES 96
#define LOCAL_WORDS 32

/* One group's share of the table. */
#define SLICE_WORDS 2048
#define SLICE_ROWS 65536
#define SLICE_TILES 256

#define MAX_LEFT 8
#define MAX_RIGHT 8
#define MAX_BLOCK_SIZE (MAX_LEFT + 1)
#define MAX_ROW_SUBSET 32
#define NO_BLOCK 0xffffffffU

/* The bitmaps' arrays: the rows that exist, each word's power of two, and then the planes. */
#define MASK_LINE 0
#define POWER_LINE 1
#define FIRST_PLANE_LINE 2

typedef struct DeviceColumn
{
	uint32_t n_states;
	uint32_t word;
	uint32_t shift;
	uint32_t mask;
} DeviceColumn;

/*
 * A subset's block is its cells in which no column has its last state. The one where the last
 * column has state s, and the others have the states numbered c, is at base + c * stride + s.
 */
typedef struct CountBlock
{
	uint32_t base;
	uint32_t stride;
	uint32_t without[MAX_BLOCK_SIZE]; /* the block of the subset less each column */
} CountBlock;

/* The rows in all planes on the left, counted against each on the right. Planes are a group's
 * slots. */
typedef struct BlockItem
{
	uint8_t left[MAX_LEFT];
	uint8_t right[MAX_RIGHT];
	uint32_t first_count;
	uint32_t n_right;
} BlockItem;

typedef struct BlockGroup
{
	uint32_t first_item;
	uint32_t n_items;
	uint32_t n_lines;
	uint32_t lines[LOCAL_PLANES]; /* per slot; slot 0 is the mask */
} BlockGroup;

/* A subset's counts come from its blocks or, with NO_BLOCK, lie whole from first_count on. */
typedef struct DeviceQuery
{
	uint32_t block;
	uint32_t first_count;
	uint32_t n_cells;
} DeviceQuery;

/* TermKind's values. */
#define DEVICE_ENTROPY 0
#define DEVICE_SPREAD 2

#endif
