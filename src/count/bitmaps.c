#include "count/bitmaps.h"

#include "base/threads.h"

#define NO_ROW UINT32_MAX

/* Four cache lines of each plane, so that threads seldom share one. */
#define WORDS_PER_TASK 32

/* Nominal nanoseconds for a word of a plane. */
#define FILL_NS 5

/* A word of each of several neighbouring blocks of 64 rows. */
typedef uint64_t Words __attribute__((vector_size(VECTOR_WORDS * sizeof(uint64_t))));

typedef struct Filling
{
	const Table *table;
	const Bitmaps *bitmaps;
	size_t n_plain_words;       /* the first, whose bits are the rows in order; whole vectors */
	const uint32_t *row_of_bit; /* for the words after those */
	uint64_t *planes;
	uint64_t *mask;
} Filling;

static bool
is_worth_repeating(const Table *table, size_t n_weighted_words)
{
	return divide_up(table->total_weight, 64) <= n_weighted_words + n_weighted_words / 4;
}

/* Counts the bits of each power. Where weights save little, rows are repeated instead. */
static size_t
count_powers(Job *job, const Table *table, size_t n_bits[64], bool *repeats)
{
	size_t n_words = 0;

	/* Each row takes a bit at least, so as a rule this decides without reading the weights. */
	*repeats = is_worth_repeating(table, divide_up(table->n_rows, 64));
	for (size_t row = 0; !*repeats && row < table->n_rows && job_poll_at(job, row); row++)
		FOR_EACH_BIT(power, table->weights[row])
			n_bits[power]++;
	for (int power = 0; power < 64; power++)
		n_words += divide_up(n_bits[power], 64);
	*repeats |= is_worth_repeating(table, n_words);
	return round_up(*repeats ? divide_up(table->total_weight, 64) : n_words, VECTOR_WORDS);
}

bool
bitmaps_plan(Arena arena, const Table *table, Bitmaps *bitmaps)
{
	size_t n_bits[64] = {0};
	bool repeats;

	*bitmaps = (Bitmaps){.first_plane = NEW_ARRAY(arena, uint32_t, table->n_columns + 1)};
	if (!bitmaps->first_plane)
		return false;
	for (int c = 0; c < table->n_columns; c++)
	{
		uint32_t n_states = table->columns[c].n_states;

		bitmaps->n_planes += n_states <= MAX_BITMAP_STATES ? n_states - 1 : 0;
		bitmaps->first_plane[c + 1] = (uint32_t) bitmaps->n_planes;
	}
	bitmaps->rows.n_words = count_powers(arena.job, table, n_bits, &repeats);
	bitmaps->rows.weight = table->total_weight;
	return job_ok(arena.job);
}

/* Transposes a square of 64 by 64 bits in each lane, by swapping ever smaller blocks. */
static ALWAYS_INLINE void
transpose_bits(Words square[64])
{
	uint64_t mask = low_bits(32);

#pragma GCC unroll 6
	for (int half = 32; half > 0; half /= 2, mask ^= mask << half)
		for (int i = 0; i < 64; i = (i + half + 1) & ~half)
		{
			Words swapped = (square[i] >> half ^ square[i + half]) & mask;

			square[i] ^= swapped << half;
			square[i + half] ^= swapped;
		}
}

/* Turns one word of these rows, or with NULL of the first, into a plane for each of its bits. */
static ALWAYS_INLINE void
read_digits(const uint64_t *packed, const uint32_t *rows, Words digits[64])
{
	for (int i = 0; i < 64; i++)
		for (int lane = 0; lane < VECTOR_WORDS; lane++)
		{
			uint32_t row = rows ? rows[lane * 64 + i] : (uint32_t) (lane * 64 + i);

			digits[i][lane] = row == NO_ROW ? 0 : packed[row];
		}
	transpose_bits(digits);
}

/* Fills VECTOR_WORDS words of every plane, from this one on. `rows` are as for read_digits(). */
static ALWAYS_INLINE void
fill_vector(const Filling *filling, size_t word, const uint32_t *rows)
{
	const Table *table = filling->table;
	const Bitmaps *bitmaps = filling->bitmaps;
	Words *mask = (Words *) (filling->mask + word), digits[64];
	int word_read = -1;

	for (int lane = 0; lane < VECTOR_WORDS; lane++)
	{
		int n_rows = 64;

		while (rows && n_rows > 0 && rows[lane * 64 + n_rows - 1] == NO_ROW)
			n_rows--;
		(*mask)[lane] = low_bits(n_rows);
	}
	for (int c = 0; c < table->n_columns; c++)
	{
		const Column *column = &table->columns[c];
		uint32_t n_planes = bitmaps_planes_of(bitmaps, c);

		if (n_planes > 0 && column->word != word_read)
		{
			word_read = column->word;
			read_digits(table_word(table, word_read) + (rows ? 0 : word * 64), rows, digits);
		}
		for (uint32_t state = 0; state < n_planes; state++)
		{
			Words plane = *mask;

			for (int digit = 0; n_planes >> digit; digit++)
				plane &= digits[column->shift + digit] ^ ((uint64_t) (state >> digit & 1) - 1);
			*(Words *) (filling->planes +
						(bitmaps->first_plane[c] + state) * bitmaps->rows.n_words + word) = plane;
		}
	}
}

static ALWAYS_INLINE void
fill_task(const Filling *filling, size_t task)
{
	size_t end = LESSER((task + 1) * WORDS_PER_TASK, filling->bitmaps->rows.n_words);

	for (size_t word = task * WORDS_PER_TASK; word < end; word += VECTOR_WORDS)
		if (word < filling->n_plain_words)
			fill_vector(filling, word, NULL);
		else
			fill_vector(filling, word, filling->row_of_bit + (word - filling->n_plain_words) * 64);
}

static void
fill_task_plainly(void *filling, size_t task, int thread)
{
	fill_task(filling, task);
}

#ifdef HAVE_X86_SIMD
TARGET_AVX512 static void
fill_task_avx512(void *filling, size_t task, int thread)
{
	fill_task(filling, task);
}
#endif

static TaskFunction
fill_task_for(SimdLevel level)
{
#ifdef HAVE_X86_SIMD
	if (level == SIMD_AVX512)
		return fill_task_avx512;
#endif
	return fill_task_plainly;
}

/* Each row stands once, in order, and the further copies follow. */
static void
place_copies(Job *job, const Table *table, size_t first_row, uint32_t *row_of_bit)
{
	const uint64_t *weights = table->weights;
	size_t n_copies = table->total_weight - table->n_rows;

	for (size_t row = first_row; row < table->n_rows; row++)
		*row_of_bit++ = (uint32_t) row;
	for (size_t row = 0, done = 0; done < n_copies && job_poll_at(job, row); row++)
		for (uint64_t copy = 1;
			 __builtin_expect(copy < weights[row], false) && job_poll_at(job, done); copy++)
			row_of_bit[done++] = (uint32_t) row;
}

/* Gives each word its power, and each row a bit for each power in its weight. */
static void
place_powers(Arena arena, const Table *table, const size_t n_bits[64], RowSet *rows,
			 uint32_t *row_of_bit)
{
	size_t next_bit[64];
	uint64_t *powers = arena_alloc_aligned(arena, rows->n_words, sizeof(uint64_t));
	size_t word = 0;

	if (!powers)
		return;
	rows->n_bits = 0;
	for (int power = 0; power < 64; power++)
	{
		next_bit[power] = word * 64;
		rows->n_bits += n_bits[power];
		for (size_t i = 0; i < divide_up(n_bits[power], 64); i++)
			powers[word++] = power;
	}
	while (word < rows->n_words)
		powers[word++] = 0;
	for (size_t row = 0; row < table->n_rows && job_poll_at(arena.job, row); row++)
		FOR_EACH_BIT(power, table->weights[row])
			row_of_bit[next_bit[power]++] = (uint32_t) row;
	rows->powers = powers;
}

bool
bitmaps_fill(Arena arena, const Table *table, Bitmaps *bitmaps)
{
	Job *job = arena.job;
	size_t n_words = bitmaps->rows.n_words, n_bits[64] = {0};
	bool repeats;

	count_powers(job, table, n_bits, &repeats);

	size_t n_plain_words = repeats ? table->n_rows / 64 / VECTOR_WORDS * VECTOR_WORDS : 0;
	size_t n_placed = (n_words - n_plain_words) * 64;
	uint32_t *row_of_bit = NEW_UNZEROED(arena, uint32_t, n_placed);
	uint64_t *planes =
		arena_alloc_aligned(arena, (bitmaps->n_planes + 1) * n_words, sizeof(uint64_t));

	if (!planes)
		return false;

	Filling filling = {.table = table,
					   .bitmaps = bitmaps,
					   .n_plain_words = n_plain_words,
					   .row_of_bit = row_of_bit,
					   .planes = planes,
					   .mask = planes + bitmaps->n_planes * n_words};

	for (size_t bit = 0; bit < n_placed && job_poll_at(job, bit); bit++)
		row_of_bit[bit] = NO_ROW;
	bitmaps->rows.n_bits = table->total_weight;
	if (repeats)
		place_copies(job, table, n_plain_words * 64, row_of_bit);
	else
		place_powers(arena, table, n_bits, &bitmaps->rows, row_of_bit);
	if (parallel_for(job,
					 threads_for(job, (double) n_words * FILL_NS * (double) bitmaps->n_planes, 0),
					 divide_up(n_words, WORDS_PER_TASK), fill_task_for(job->simd), &filling))
	{
		bitmaps->rows.planes = planes;
		bitmaps->rows.mask = filling.mask;
	}
	arena_free(arena, row_of_bit);
	return job_ok(job);
}
