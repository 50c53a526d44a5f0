/*
 * The two papers' own algorithms, in plain C for the compiler to do its best with. Each reads rows
 * of one byte per column, works on an even sample of the job, and prints the seconds that the whole
 * would take, the share that it did, and a result that shows the work was done.
 *
 *   baselines scores COLUMNS PARENTS SECONDS < rows
 *   baselines core COLUMNS 0 SECONDS < rows
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MAX_BYTES ((size_t) 1 << 28)
#define BLOCK_ROWS 4096

static uint8_t cells[MAX_BYTES];
static uint32_t packed[MAX_BYTES / 32];
static size_t n_rows;
static int n_columns;

static double
seconds(void)
{
	return (double) clock() / CLOCKS_PER_SEC;
}

/* Algorithm 1 of Miyagi and Takase, for K2 on binary columns: a pass per parent configuration. */
static double
local_score(uint32_t child, uint32_t parents)
{
	uint32_t configuration = 0;
	double score = 0;

	do
	{
		uint32_t zeros = 0, ones = 0;

		for (size_t row = 0; row < n_rows; row++)
		{
			zeros += (packed[row] & (parents | child)) == configuration;
			ones += (packed[row] & (parents | child)) == (configuration | child);
		}
		score += lgamma(zeros + 1) + lgamma(ones + 1) - lgamma(zeros + ones + 2);
		configuration = (configuration - parents) & parents;
	} while (configuration != 0);
	return score;
}

/* The result is the score of the first column given the next ones. */
static void
time_scores(int n_parents, double budget)
{
	double n_scores = n_columns, n_done = 0;
	uint64_t random = 1;
	volatile double sink = 0;

	for (size_t i = 0; i < n_rows * n_columns; i++)
		packed[i / n_columns] |= (uint32_t) cells[i] << i % n_columns;
	for (int i = 1; i <= n_parents; i++)
		n_scores = n_scores * (n_columns - i) / i;

	double started = seconds();

	while (n_done < n_scores && ((int) n_done % 64 != 0 || seconds() - started < budget))
	{
		uint32_t child = 1U << (int) n_done++ % n_columns, family = child;

		while (__builtin_popcount(family) <= n_parents)
		{
			random = random * 6364136223846793005U + 1442695040888963407U;
			family |= 1U << (random >> 33) % n_columns;
		}
		sink += local_score(child, family ^ child);
	}
	printf("%g %g %.17g\n", (seconds() - started) * n_scores / n_done, n_done / n_scores,
		   local_score(1, (2U << n_parents) - 2));
}

/* Lines 6 to 21 of CORE-PHIDM, by Kopczynski and Grzes. The decision is the last column. */
static uint32_t
compare_blocks(size_t first, size_t second)
{
	uint32_t core = 0;

	for (size_t x = first; x < first + BLOCK_ROWS && x < n_rows; x++)
		for (size_t y = second; y < second + BLOCK_ROWS && y < n_rows; y++)
		{
			const uint8_t *a = cells + x * n_columns, *b = cells + y * n_columns;
			int count = 0, candidate = 0;

			if (a[n_columns - 1] == b[n_columns - 1])
				continue;
			for (int attribute = 0; attribute < n_columns - 1; attribute++)
			{
				count += a[attribute] != b[attribute];
				candidate = a[attribute] != b[attribute] ? attribute : candidate;
			}
			core |= (uint32_t) (count == 1) << candidate;
		}
	return core;
}

/* The result has a bit for each attribute found to be in the core. */
static void
time_core(double budget)
{
	size_t n_blocks = (n_rows + BLOCK_ROWS - 1) / BLOCK_ROWS;
	double started = seconds(), n_done = 0,
		   n_pairs = (double) n_blocks * (double) (n_blocks + 1) / 2;
	uint32_t core = 0;

	for (size_t first = 0; first < n_blocks; first++)
		for (size_t second = first; second < n_blocks && seconds() - started < budget; second++)
		{
			core |= compare_blocks(first * BLOCK_ROWS, second * BLOCK_ROWS);
			n_done++;
		}
	printf("%g %g %u\n", (seconds() - started) * n_pairs / n_done, n_done / n_pairs, core);
}

int
main(int argc, char **argv)
{
	n_columns = argc == 5 ? (int) strtol(argv[2], NULL, 10) : 0;
	if (n_columns < 2 || n_columns > 32)
		return EXIT_FAILURE;
	n_rows = fread(cells, n_columns, MAX_BYTES / n_columns, stdin);
	if (strcmp(argv[1], "core") == 0)
		time_core(strtod(argv[4], NULL));
	else if (n_rows <= sizeof(packed) / sizeof(packed[0]))
		time_scores((int) strtol(argv[3], NULL, 10), strtod(argv[4], NULL));
	return EXIT_SUCCESS;
}
