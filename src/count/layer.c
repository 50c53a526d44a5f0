#include "count/layer.h"

/* Numbers have 32 bits on a device. */
#define MAX_LAYER_SUBSETS UINT32_MAX

/* A card's transfers begin at such a multiple. */
#define PAGE_BYTES 4096

bool
layer_fit_limits(LayerQuery *query, const Table *table, const LayerLimits *limits)
{
	uint32_t n_planes = 0;
	int size = query->size, n = 0;

	if (size > limits->max_size || query->terms.n_sums > limits->max_sums)
		return false;
	for (; n < query->n_columns; n++)
	{
		uint32_t n_states = table->columns[query->columns[n]].n_states;
		int n_largest = LESSER(n + 1, size);

		n_planes += n_states - 1;
		if (n_states > limits->max_states || n_planes > limits->max_planes ||
			subset_cells(table, query->columns + n + 1 - n_largest, n_largest) >
				limits->max_cells ||
			count_subsets_of(n + 1, size) > MAX_LAYER_SUBSETS)
			break;
	}
	query->n_columns = n;
	query->max_cells = GREATER(limits->max_cells, MAX_LAYER_CELLS);
	return n >= size;
}

static size_t
bars_bytes(const LayerQuery *query)
{
	return round_up(count_subsets_of(query->n_columns, query->size - 1) * query->filter.stride *
						sizeof(int32_t),
					PAGE_BYTES);
}

size_t
layer_bytes(const LayerQuery *query)
{
	if (query->filter.stride == 0)
		return count_subsets_of(query->n_columns, query->size) * (query->terms.n_sums + 1) *
			   sizeof(int64_t);
	return bars_bytes(query) + query->max_survivors * sizeof(Survivor) +
		   (query->max_cells + 1) * sizeof(ValueShift) + query->n_columns;
}

void
layer_place_arrays(LayerQuery *query, void *memory)
{
	LayerFilter *filter = &query->filter;

	if (filter->stride == 0)
	{
		query->answers = memory;
		return;
	}
	filter->bars = memory;
	query->survivors = (Survivor *) ((char *) memory + bars_bytes(query));
	filter->shifts = (ValueShift *) (query->survivors + query->max_survivors);
	filter->value_for_child = (uint8_t *) (filter->shifts + query->max_cells + 1);
}

bool
numbering_open(Arena arena, const Table *table, const LayerQuery *query, Numbering *numbering)
{
	*numbering = (Numbering){
		.places = NEW_UNZEROED(arena, uint16_t, table->n_columns),
		.parts = arena_alloc(arena, query->n_columns, sizeof(*numbering->parts)),
		.column_parts = arena_alloc(arena, table->n_columns, sizeof(*numbering->column_parts))};
	if (!job_ok(arena.job))
		return false;
	memset(numbering->places, 0xff, table->n_columns * sizeof(uint16_t));
	for (int place = 0; place < query->n_columns; place++)
	{
		numbering->places[query->columns[place]] = (uint16_t) place;
		for (int i = 0; i < query->size; i++)
			numbering->parts[place][i] = (uint32_t) count_subsets_of(place, i + 1);
	}
	for (int c = 0; c < table->n_columns; c++)
		for (int i = 0, place = numbering->places[c]; i < query->size; i++)
			numbering->column_parts[c][i] =
				place == NO_PLACE ? BIT(32) : numbering->parts[place][i];
	return true;
}

void
columns_of_number(const Numbering *numbering, const LayerQuery *query, uint64_t number,
				  uint16_t *columns)
{
	int place = query->n_columns;

	for (int i = query->size; i-- > 0;)
	{
		do
			place--;
		while (numbering->parts[place][i] > number);
		number -= numbering->parts[place][i];
		*columns++ = query->columns[place];
	}
}
