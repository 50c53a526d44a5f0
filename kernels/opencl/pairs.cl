/*
 * CORE-PHIDM on the tiles of rough/tiles.h. A group takes one tile, a row per item, against a slice
 * of the tiles, each staged in local memory and read by all items at once.
 */

/* A chunk of tiles: what each one's rows have in common, their decisions, and their words. */
typedef struct TileChunk
{
	__global const ulong2 *common;
	__global const ulong *decisions;
	__global const ulong *words;
} TileChunk;

static TileChunk
open_chunk(__global const ulong *chunk, ulong capacity, ulong n_words)
{
	TileChunk opened = {(__global const ulong2 *) chunk, chunk + capacity * n_words * 2,
						chunk + capacity * (n_words * 2 + PAIR_GROUP)};

	return opened;
}

/* A row's word is its values in x, and its known attributes in y. */
static ulong2
row_word(TileChunk chunk, ulong n_words, ulong tile, uint row, ulong word)
{
	__global const ulong *words = chunk.words + (tile * n_words + word) * 2 * PAIR_GROUP;

	return (ulong2) (words[row], words[PAIR_GROUP + row]);
}

static ulong
differing_attributes(ulong2 a, ulong2 b, ulong lower_bits)
{
	ulong bits = a.x ^ b.x;

	return (((bits & lower_bits) + lower_bits) | bits) & a.y & b.y;
}

static void
add_to_core(__global uint *core, ulong word, ulong attributes)
{
	if ((uint) attributes != 0)
		atomic_or(core + 2 * word, (uint) attributes);
	if (attributes >> 32 != 0)
		atomic_or(core + 2 * word + 1, (uint) (attributes >> 32));
}

/*
 * Of `ours`, the tiles from first_tile on meet those of `theirs` that come no earlier in the table;
 * `lead` is how many tiles later that chunk begins. Rows past the table's end know no attribute.
 */
__kernel __attribute__((reqd_work_group_size(PAIR_GROUP, 1, 1))) void
compare_tiles(__global const ulong *our_chunk, __global const ulong *their_chunk, ulong capacity,
			  ulong n_words, __global const ulong *lower_bits, ulong first_tile, ulong n_theirs,
			  ulong lead, __global uint *core, ulong first_group)
{
	__local ulong2 staged[PAIR_GROUP];
	__local uint decisions[PAIR_GROUP];
	TileChunk ours = open_chunk(our_chunk, capacity, n_words),
			  theirs = open_chunk(their_chunk, capacity, n_words);
	ulong number = first_group + get_group_id(0),
		  n_slices = (n_theirs + SLICE_TILES - 1) / SLICE_TILES;
	ulong tile = first_tile + number / n_slices, start = number % n_slices * SLICE_TILES, found = 0;
	uint id = get_local_id(0), decision = (uint) ours.decisions[tile * PAIR_GROUP + id];

	for (ulong other = max(start, tile - min(tile, lead));
		 other < min(start + SLICE_TILES, n_theirs); other++)
	{
		ulong n_shared_differences = 0, once = 0, twice = 0;

		for (ulong w = 0; w < n_words; w++)
			n_shared_differences +=
				popcount(differing_attributes(ours.common[tile * n_words + w],
											  theirs.common[other * n_words + w], lower_bits[w]));

		/* The same for the whole group, so all its items reach the same barriers. */
		for (ulong w = 0; w < (n_shared_differences <= 1 ? n_words : 0); w++)
		{
			ulong2 own = row_word(ours, n_words, tile, id, w);
			ulong lower = lower_bits[w];

			barrier(CLK_LOCAL_MEM_FENCE);
			staged[id] = row_word(theirs, n_words, other, id, w);
			decisions[id] = (uint) theirs.decisions[other * PAIR_GROUP + id];
			barrier(CLK_LOCAL_MEM_FENCE);
			if (n_words == 1)
				for (uint row = 0; row < PAIR_GROUP; row++)
				{
					ulong differing = differing_attributes(own, staged[row], lower);

					found |= ((differing & (differing - 1)) == 0) & (decisions[row] != decision)
								 ? differing
								 : 0;
				}
			else
				for (uint row = 0; row < PAIR_GROUP && twice != ULONG_MAX; row++)
				{
					ulong differing = differing_attributes(own, staged[row], lower);
					ulong any = (ulong) (differing != 0) << row;

					twice |= (ulong) (((differing & (differing - 1)) != 0) |
									  (decisions[row] == decision))
								 << row |
							 (once & any);
					once |= any;
				}
		}

		/* For wide rows, the few pairs that are left are looked at again, to find their attribute.
		 */
		for (ulong left = once & ~twice; left != 0; left ^= BIT(63 - clz(left)))
			for (ulong w = 0; w < n_words; w++)
				add_to_core(core, w,
							differing_attributes(
								row_word(ours, n_words, tile, id, w),
								row_word(theirs, n_words, other, (uint) (63 - clz(left)), w),
								lower_bits[w]));
	}
	add_to_core(core, 0, found);
}
