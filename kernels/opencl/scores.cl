/*
 * Local scores: two ways to count, and one kernel that turns counts into sums of terms.
 *
 * Counts are added to a pool in global memory, so any number of groups and chunks can share a
 * subset's rows. They have 64 bits, and are added in halves, since 64-bit atomics are optional.
 */

#define ADD_COUNT(space, low_half, high_half, amount)                                              \
	do                                                                                             \
	{                                                                                              \
		uint low = (uint) (amount), high = (uint) ((amount) >> 32);                                \
		high += atomic_add((volatile space uint *) (low_half), low) > ~low;                        \
		if (high != 0)                                                                             \
			atomic_add((volatile space uint *) (high_half), high);                                 \
	} while (false)

static void
add_to_pool(__global uint *pool, size_t cell, ulong amount)
{
	if (amount != 0)
		ADD_COUNT(__global, pool + 2 * cell, pool + 2 * cell + 1, amount);
}

/* An odd stride puts the same word of different planes in different banks. */
#define TILE_STRIDE (LOCAL_WORDS + 1)

/*
 * Counts by popcount, like a product of bit matrices. The group copies a tile of its planes to
 * local memory, in coalesced reads. Each item owns its counts, so nothing is reduced across items.
 */
__kernel __attribute__((reqd_work_group_size(BLOCK_GROUP, 1, 1))) void
count_blocks(__global const ulong *bitmaps, ulong line_words, ulong n_words, ulong weighted,
			 __global const BlockGroup *groups, ulong n_groups, __global const BlockItem *items,
			 ulong n_left, __global uint *pool, ulong first_group)
{
	__local ulong tile[LOCAL_PLANES * TILE_STRIDE];
	__local uint powers[LOCAL_WORDS];
	ulong number = first_group + get_group_id(0), start = number / n_groups * SLICE_WORDS;
	__global const BlockGroup *group = &groups[number % n_groups];
	uint id = get_local_id(0), n_lines = group->n_lines, power = 0;
	bool active = id < group->n_items;
	__global const BlockItem *item = &items[group->first_item + (active ? id : 0)];
	uint left[MAX_LEFT], right[MAX_RIGHT], counts[MAX_RIGHT], n_right = item->n_right;

#pragma unroll
	for (int i = 0; i < MAX_RIGHT; i++)
	{
		left[i] = item->left[i] * TILE_STRIDE;
		right[i] = item->right[i] * TILE_STRIDE;
		counts[i] = 0;
	}
	for (ulong first = start; first < min(start + SLICE_WORDS, n_words); first += LOCAL_WORDS)
	{
		uint width = (uint) min((ulong) LOCAL_WORDS, n_words - first), lane = id % LOCAL_WORDS;

		barrier(CLK_LOCAL_MEM_FENCE);
		for (uint slot = id / LOCAL_WORDS; slot < n_lines && lane < width;
			 slot += BLOCK_GROUP / LOCAL_WORDS)
			tile[slot * TILE_STRIDE + lane] =
				bitmaps[group->lines[slot] * line_words + first + lane];
		if (id < width)
			powers[id] = weighted ? (uint) bitmaps[POWER_LINE * line_words + first + id] : 0;
		barrier(CLK_LOCAL_MEM_FENCE);
		for (uint w = 0; w < width && active; w++)
		{
			ulong rows = tile[left[0] + w];

			/* The words of one power are neighbours, so this is rare. */
			if (weighted && powers[w] != power)
			{
#pragma unroll
				for (int i = 0; i < MAX_RIGHT; i++)
				{
					add_to_pool(pool, item->first_count + i,
								i < n_right ? (ulong) counts[i] << power : 0);
					counts[i] = 0;
				}
				power = powers[w];
			}
#pragma unroll
			for (int i = 1; i < MAX_LEFT; i++)
				if (i < n_left)
					rows &= tile[left[i] + w];
#pragma unroll
			for (int i = 0; i < MAX_RIGHT; i++)
				counts[i] += (uint) popcount(rows & tile[right[i] + w]);
		}
	}
#pragma unroll
	for (int i = 0; i < MAX_RIGHT; i++)
		add_to_pool(pool, item->first_count + i, i < n_right ? (ulong) counts[i] << power : 0);
}

/*
 * Counts a slice of the rows for one subset: in a local histogram if its cells fit one, and else
 * straight into the pool. `rows` has each word of the rows, and then their weights.
 */
__kernel __attribute__((reqd_work_group_size(ROW_GROUP, 1, 1))) void
count_rows(__global const ulong *rows, ulong line_words, ulong n_rows, ulong n_words,
		   __global const DeviceColumn *columns, __global const DeviceQuery *queries,
		   __global const ushort *members, ulong size, __global const uint *chosen, ulong n_chosen,
		   __global uint *pool, ulong first_group)
{
	__local uint lows[LOCAL_CELLS], highs[LOCAL_CELLS];
	__local DeviceColumn subset[MAX_ROW_SUBSET];
	ulong number = first_group + get_group_id(0), start = number / n_chosen * SLICE_ROWS;
	uint id = get_local_id(0), q = chosen[number % n_chosen];
	DeviceQuery query = queries[q];
	uint n_local = query.n_cells <= LOCAL_CELLS ? query.n_cells : 0;

	if (id < size)
		subset[id] = columns[members[q * size + id]];
	for (uint cell = id; cell < n_local; cell += ROW_GROUP)
		lows[cell] = highs[cell] = 0;
	barrier(CLK_LOCAL_MEM_FENCE);
	for (ulong row = start + id; row < min(start + SLICE_ROWS, n_rows); row += ROW_GROUP)
	{
		ulong weight = rows[n_words * line_words + row];
		uint cell = 0;

		for (uint i = 0; i < size; i++)
			cell = cell * subset[i].n_states +
				   ((uint) (rows[subset[i].word * line_words + row] >> subset[i].shift) &
					subset[i].mask);
		if (n_local > 0)
			ADD_COUNT(__local, lows + cell, highs + cell, weight);
		else
			add_to_pool(pool, query.first_count + cell, weight);
	}
	barrier(CLK_LOCAL_MEM_FENCE);
	for (uint cell = id; cell < n_local; cell += ROW_GROUP)
		add_to_pool(pool, query.first_count + cell, upsample(highs[cell], lows[cell]));
}

/* A cell's count, where a column in its last state is read as having any state. */
static ulong
count_in_blocks(__global const ulong *pool, __global const CountBlock *blocks, uint block,
				__local const uint *n_states, int size, uint cell)
{
	uint last = 0, others = 0, radix = 0;

	for (int i = size - 1; i >= 0; i--)
	{
		uint state = cell % n_states[i];

		cell /= n_states[i];
		if (state == n_states[i] - 1)
			block = blocks[block].without[i];
		else if (radix == 0)
		{
			last = state;
			radix = 1;
		}
		else
		{
			others += state * radix;
			radix *= n_states[i] - 1;
		}
	}
	return pool[blocks[block].base + others * blocks[block].stride + last];
}

/* Along one column, turns "any state" into the last state: Moebius inversion. */
static void
subtract_other_states(__local ulong *table, uint n_cells, uint n_states, uint step)
{
	for (uint line = get_local_id(0); line < n_cells / n_states; line += TERM_GROUP)
	{
		__local ulong *cells = table + line / step * step * n_states + line % step;
		ulong others = 0;

		for (uint state = 0; state + 1 < n_states; state++)
			others += cells[state * step];
		cells[(n_states - 1) * step] -= others;
	}
}

/* One group per subset. Its answer is the number of occupied cells, and then a sum per prior. */
__kernel __attribute__((reqd_work_group_size(TERM_GROUP, 1, 1))) void
sum_terms(__global const ulong *pool, __global const CountBlock *blocks,
		  __global const DeviceColumn *columns, __global const DeviceQuery *queries,
		  __global const ushort *members, ulong size, ulong kind, ulong scale,
		  __global const ulong *priors, ulong n_sums, __global long *answers, ulong first_group)
{
	__local ulong table[LOCAL_CELLS];
	__local long partial[TERM_GROUP], at_one;
	__local uint n_states[MAX_BLOCK_SIZE];
	ulong q = first_group + get_group_id(0);
	DeviceQuery query = queries[q];
	bool in_blocks = query.block != NO_BLOCK;
	uint id = get_local_id(0), n_axes = in_blocks ? (uint) size : 0, step = query.n_cells;

	if (id < n_axes)
		n_states[id] = columns[members[q * size + id]].n_states;
	barrier(CLK_LOCAL_MEM_FENCE);
	for (uint cell = id; in_blocks && cell < query.n_cells; cell += TERM_GROUP)
		table[cell] = count_in_blocks(pool, blocks, query.block, n_states, (int) size, cell);
	for (uint axis = 0; axis < n_axes; axis++)
	{
		barrier(CLK_LOCAL_MEM_FENCE);
		step /= n_states[axis];
		subtract_other_states(table, query.n_cells, n_states[axis], step);
	}
	for (uint s = 0; s <= n_sums; s++)
	{
		bool is_gamma = s > 0 && kind != DEVICE_ENTROPY;
		ulong prior = is_gamma ? priors[s - 1] / (kind == DEVICE_SPREAD ? query.n_cells : 1) : 0;
		long sum = 0;

		if (id == 0)
			at_one = is_gamma ? fixed_log_gamma(BIT(scale) + prior, (int) scale) : 0;
		barrier(CLK_LOCAL_MEM_FENCE);
		for (uint cell = id; cell < query.n_cells; cell += TERM_GROUP)
		{
			ulong count = in_blocks ? table[cell] : pool[query.first_count + cell];

			sum += s == 0     ? count != 0
				   : is_gamma ? gamma_term(count, prior, at_one, (int) scale)
							  : entropy_term(count, (int) scale);
		}
		partial[id] = sum;
		barrier(CLK_LOCAL_MEM_FENCE);
		if (id == 0)
		{
			for (int i = 1; i < TERM_GROUP; i++)
				sum += partial[i];
			answers[q * (n_sums + 1) + s] = sum;
		}
	}
}
