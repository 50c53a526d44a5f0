#include "device/costs.h"

#include "fpga/interface.h"
#include "opencl/layout.h"

/* Per clock and compute unit, on NVIDIA's data-centre GPUs. A popcount covers 32 rows. */
#define GPU_BITS_PER_CLOCK (16 * 32)
#define GPU_STEPS_PER_CLOCK 64

/* The block of a tile that 32 items count. Along the staircase, about half of it is wasted. */
#define WARP_LOWERS TILE_LOWERS
#define WARP_UPPERS (32.0 * SQUARE_SIDE * SQUARE_SIDE / TILE_LOWERS)

/* Integer steps, counted from the kernels: to finish a cell, and to read a state of a row. */
#define GPU_STEPS_PER_CELL 300
#define GPU_STEPS_PER_STATE 16

/* A count table in a GPU's batch takes 8 MB at most. */
#define MAX_LISTED_CELLS ((size_t) 1 << 20)
#define MAX_LISTED_CELLS_PER_ROW 16

/* The card that kernels/fpga builds for. A card tells its own sizes only once it is programmed. */
#define CARD_HERTZ 300e6
#define CARD_UNITS 2
#define CARD_LANES 16
#define CARD_SLICES 20
#define CARD_TERMS 16384
#define CARD_SECONDS_PER_SUBSET 7e-9

/* For a node's count to pass through the host, where a long table is counted apart. */
#define CARD_CROSSING_CYCLES 16

/* To pass an answer from the device to the lattice. */
#define SECONDS_PER_ANSWER 5e-9

/* To copy a subset of a batch out, and its answer back. */
#define SECONDS_PER_LISTED 40e-9

const LayerLimits gpu_layer_limits = {.max_size = MAX_LAYER_SIZE,
									  .max_sums = MAX_SUMS,
									  .max_states = MAX_BITMAP_STATES,
									  .max_planes = UINT32_MAX,
									  .max_cells = LAYER_CELLS};

const LayerLimits card_layer_limits = {.max_size = MAX_LAYER_SIZE,
									   .max_sums = FPGA_PRIORS,
									   .max_states = MAX_BITMAP_STATES,
									   .max_planes = FPGA_PLANES - 1,
									   .max_cells = MAX_LAYER_CELLS};

const DeviceInfo fastest_gpu = {.compute_units = 132, .megahertz = 1980};

typedef struct LayerShape
{
	double n_subsets;
	double n_cells;   /* of their count tables */
	double n_counted; /* by a GPU, of this size and the smaller ones */
} LayerShape;

static LayerShape
shape_of(const Table *table, const LayerQuery *query)
{
	double cells[MAX_LAYER_SIZE + 1] = {1}, own_cells[MAX_LAYER_SIZE + 1] = {1};
	LayerShape shape = {.n_subsets = (double) count_subsets_of(query->n_columns, query->size)};

	for (int place = 0; place < query->n_columns; place++)
		for (int size = query->size; size > 0; size--)
		{
			double n_states = table->columns[query->columns[place]].n_states;

			cells[size] += cells[size - 1] * n_states;
			own_cells[size] += own_cells[size - 1] * (n_states - 1);
		}
	shape.n_cells = cells[query->size];
	for (int size = 1; size <= query->size; size++)
		shape.n_counted += own_cells[size] + own_cells[size - size / 2] * WARP_LOWERS / 2 +
						   own_cells[size / 2] * WARP_UPPERS / 2;
	return shape;
}

static double
clocks_per_second(const DeviceInfo *gpu)
{
	return (double) GREATER(gpu->compute_units, 1) * GREATER(gpu->megahertz, 1) * 1e6;
}

double
gpu_layer_seconds(const DeviceInfo *gpu, const Table *table, const LayerQuery *query)
{
	LayerShape shape = shape_of(table, query);
	double counting = shape.n_counted * (double) table->n_rows / GPU_BITS_PER_CLOCK;
	double finishing = shape.n_cells * GPU_STEPS_PER_CELL / GPU_STEPS_PER_CLOCK;

	return (counting + finishing) / clocks_per_second(gpu) +
		   (query->filter.stride == 0 ? shape.n_subsets * SECONDS_PER_ANSWER : 0);
}

double
card_layer_seconds(const Table *table, const LayerQuery *query)
{
	LayerShape shape = shape_of(table, query);
	double n_states = pow(shape.n_cells / shape.n_subsets, 1.0 / query->size);
	double n_chunks =
		ceil((double) table->n_rows / (CARD_SLICES * FPGA_SLICE_BEATS * FPGA_BEAT_BITS));
	double own_share = 1 - 1 / n_states;
	double n_nodes = shape.n_cells * pow(own_share, GREATER(query->size - 2, 1));

	/* What each node takes: over all rows, over sorted rows, or apart. See worker/fpga/plan.h. */
	double counting = n_nodes * fmin(fmin(n_chunks * own_share, ceil(n_chunks / n_states)),
									 n_chunks * own_share * own_share + CARD_CROSSING_CYCLES);
	bool looks_up = (double) table->total_weight * shape.n_subsets < CARD_TERMS * shape.n_cells;
	double finishing = shape.n_cells * query->terms.n_sums * (looks_up ? 1 : FPGA_GROUP_LANES);

	return fmax(fmax(counting, finishing) / (CARD_LANES * CARD_UNITS * CARD_HERTZ),
				shape.n_subsets * CARD_SECONDS_PER_SUBSET);
}

uint64_t
gpu_max_listed_cells(const Table *table)
{
	return LESSER(GREATER(table->n_rows * MAX_LISTED_CELLS_PER_ROW, LOCAL_CELLS), MAX_LISTED_CELLS);
}

double
gpu_subset_seconds(const DeviceInfo *gpu, const Table *table, const uint16_t *columns, int size)
{
	uint64_t n_cells = subset_cells(table, columns, size);
	double steps =
		(double) table->n_rows * size * GPU_STEPS_PER_STATE + (double) n_cells * GPU_STEPS_PER_CELL;

	if (n_cells > gpu_max_listed_cells(table))
		return INFINITY;
	return steps / GPU_STEPS_PER_CLOCK / clocks_per_second(gpu) + SECONDS_PER_LISTED;
}
