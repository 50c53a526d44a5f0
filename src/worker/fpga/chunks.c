/* A chunk has a section for each beat of a plane, which holds that beat of all the planes. */
#include "worker/fpga/chunks.h"

#define BEAT_WORDS (FPGA_BEAT_BITS / 64)

/* Where the rows that no chunk has taken yet begin. */
typedef struct Reading
{
	const RowSet *rows;
	const uint64_t *sorting_planes;
	int n_sorting_planes; /* 0 for rows that are not sorted, which all count as of one state */
	int state;
	size_t word;
	uint64_t left; /* of that word */
} Reading;

static uint64_t
rows_in_state(const Reading *reading)
{
	const RowSet *rows = reading->rows;
	const uint64_t *words = reading->sorting_planes + reading->word;
	uint64_t others = 0;

	if (reading->state < reading->n_sorting_planes)
		return words[reading->state * rows->n_words];
	for (int state = 0; state < reading->n_sorting_planes; state++)
		others |= words[state * rows->n_words];
	return rows->mask[reading->word] & ~others;
}

static Reading
begin_reading(const Chunks *chunks)
{
	const Bitmaps *bitmaps = chunks->bitmaps;
	Reading reading = {.rows = &bitmaps->rows, .sorting_planes = bitmaps->rows.planes};

	if (chunks->is_sorted)
	{
		int column = chunks->columns[chunks->n_columns];

		reading.sorting_planes += bitmaps->first_plane[column] * bitmaps->rows.n_words;
		reading.n_sorting_planes = (int) bitmaps_planes_of(bitmaps, column);
	}
	reading.left = rows_in_state(&reading);
	return reading;
}

/* Moves on to the next word with rows in the same state. False if there is none. */
static ALWAYS_INLINE bool
find_rows(Reading *reading)
{
	while (reading->left == 0 && reading->word + 1 < reading->rows->n_words)
	{
		reading->word++;
		reading->left = rows_in_state(reading);
	}
	return reading->left != 0;
}

/* Moves on to the rows of the next chunk, if there is one. A state without rows gets none. */
static bool
find_chunk(Reading *reading)
{
	while (!find_rows(reading) && reading->state < reading->n_sorting_planes)
	{
		reading->state++;
		reading->word = 0;
		reading->left = rows_in_state(reading);
	}
	return reading->left != 0;
}

static uint64_t
power_at(const Reading *reading)
{
	return reading->rows->powers ? reading->rows->powers[reading->word] : 0;
}

/* Takes the next word's rows, if they have this power, as far as there is room for them. */
static ALWAYS_INLINE uint64_t
take_rows(Reading *reading, uint64_t power, size_t room)
{
	if (!find_rows(reading) || power_at(reading) != power)
		return 0;

	uint64_t taken = reading->left;

	while (room < 64 && (size_t) count_bits(taken) > room)
		taken &= taken - 1;
	reading->left ^= taken;
	return taken;
}

void
chunks_plan(const Crew *crew, Chunks *chunks)
{
	chunks->n_planes = ALL_ROWS_PLANE + 1;
	for (int place = 0; place < chunks->n_columns; place++)
		chunks->n_planes += bitmaps_planes_of(chunks->bitmaps, chunks->columns[place]);
	chunks->plane_beats = (size_t) crew->sizes[SIZE_SLICES] * FPGA_SLICE_BEATS;
	chunks->chunk_beats = chunks->plane_beats * (1 + chunks->n_planes);
	chunks->n_chunks = 0;
	for (Reading reading = begin_reading(chunks); find_chunk(&reading); chunks->n_chunks++)
	{
		size_t room = chunks->plane_beats * FPGA_BEAT_BITS;

		for (uint64_t power = power_at(&reading), taken;
			 (taken = take_rows(&reading, power, room)) != 0;)
			room -= count_bits(taken);
	}
}

/* A step takes a row or more from a word. The words of a chunk that get no rows take one too. */
GatherStep *
chunks_new_steps(Arena arena, const Chunks *chunks)
{
	size_t n_taking = LESSER(chunks->bitmaps->rows.n_words, chunks->plane_beats * FPGA_BEAT_BITS);

	return NEW_UNZEROED(arena, GatherStep, n_taking + chunks->plane_beats * BEAT_WORDS);
}

/* Where the word with this bit of a plane lies, from the plane's first beat on. */
static uint32_t
word_of_bit(const Chunks *chunks, size_t bit)
{
	return (uint32_t) (bit / FPGA_BEAT_BITS * (1 + chunks->n_planes) * BEAT_WORDS +
					   bit / 64 % BEAT_WORDS);
}

/* Returns how many steps fill the next chunk. */
static size_t
plan_steps(const Chunks *chunks, Reading *reading, GatherStep *steps)
{
	size_t n_steps = 0, bit = 0, end = chunks->plane_beats * FPGA_BEAT_BITS;

	for (uint64_t power = power_at(reading), taken;
		 (taken = take_rows(reading, power, end - bit)) != 0;)
	{
		size_t n_rows = count_bits(taken);

		steps[n_steps++] = (GatherStep){.mask = taken,
										.keep = bit % 64 + n_rows < 64 ? UINT64_MAX : 0,
										.from = (uint32_t) reading->word,
										.to = word_of_bit(chunks, bit),
										.offset = bit % 64};
		bit += n_rows;
	}
	for (bit -= bit % 64; bit < end; bit += 64)
		steps[n_steps++] = (GatherStep){.to = word_of_bit(chunks, bit)};
	return n_steps;
}

static void
list_planes(const Chunks *chunks, const uint64_t **planes)
{
	const Bitmaps *bitmaps = chunks->bitmaps;

	*planes++ = bitmaps->rows.mask;
	for (const uint16_t *column = chunks->columns; column < chunks->columns + chunks->n_columns;
		 column++)
		for (size_t p = bitmaps->first_plane[*column]; p < bitmaps->first_plane[*column + 1]; p++)
			*planes++ = bitmaps->rows.planes + p * bitmaps->rows.n_words;
}

void
chunks_write(Job *job, const Chunks *chunks, GatherStep *steps, Beat *beats)
{
	BitKernels kernels = bit_kernels(job->simd);
	Reading reading = begin_reading(chunks);
	int last_state = -1;
	const uint64_t *planes[FPGA_PLANES] = {0};

	list_planes(chunks, planes);
	for (Beat *chunk = beats; find_chunk(&reading) && job_poll(job); chunk += chunks->chunk_beats)
	{
		Beat described = TO_FIELD(HEADER_POWER, power_at(&reading)) |
						 TO_FIELD(HEADER_BEGINS_ROUND, reading.state != last_state);
		size_t n_steps = plan_steps(chunks, &reading, steps);

		last_state = reading.state;
		for (size_t beat = 0; beat < chunks->plane_beats; beat++)
		{
			Beat *header = chunk + beat * (1 + chunks->n_planes);

			begin_section(header, FPGA_TO_PLANES + (int) beat, chunks->n_planes);
			*header |= described;
		}
		for (size_t first = 0; first < chunks->n_planes; first += PLANES_AT_ONCE)
		{
			Gathering gathering;

			for (size_t i = 0; i < PLANES_AT_ONCE; i++)
			{
				size_t plane = LESSER(first + i, chunks->n_planes - 1);

				gathering.from[i] = planes[plane];
				gathering.to[i] = (uint64_t *) (chunk + 1 + plane);
			}
			kernels.gather(steps, n_steps, &gathering);
		}
	}
}
