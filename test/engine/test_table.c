/* Sorting, dictionaries, sketches, bins and packing. */
#include "harness.h"

#include "base/sort.h"
#include "table/bins.h"
#include "table/sketch.h"

TEST(keys_are_sorted_with_their_payloads, 60)
{
	size_t count = draw(test, 0, test->round % 2 ? 20000 : 60);
	uint64_t varying = draw_word(test) >> draw(test, 0, 63), *original = ARRAY(uint64_t, count);
	KeyedItems items = {ARRAY(uint64_t, count), ARRAY(uint32_t, count)};
	bool *seen = ARRAY(bool, count);

	for (size_t i = 0; i < count; i++)
	{
		items.keys[i] = original[i] = draw_word(test) & varying;
		items.payloads[i] = (uint32_t) i;
	}
	CHECK(sort_keys(test->job, items, (KeyedItems){ARRAY(uint64_t, count), ARRAY(uint32_t, count)},
					count));
	for (size_t i = 0; i < count; i++)
	{
		CHECK(i == 0 || items.keys[i - 1] <= items.keys[i]);
		CHECK(original[items.payloads[i]] == items.keys[i] && !seen[items.payloads[i]]);
		seen[items.payloads[i]] = true;
	}
}

TEST(dictionary_tells_strings_apart, 20)
{
	Dictionary dictionary = {0};

	for (int i = 0; i < 3000; i++)
	{
		char text[24];
		Bytes value = {text, draw(test, 0, (int) sizeof(text))};
		uint32_t expected = 0;

		for (size_t at = 0; at < value.length; at++)
			text[at] = (char) (draw(test, 0, 7) == 0 ? 0x80 : 0);
		for (; expected < dictionary.count; expected++)
		{
			Bytes held = dictionary_bytes(&dictionary, expected);

			if (held.length == value.length && memcmp(held.data, text, value.length) == 0)
				break;
		}
		CHECK(dictionary_add_bytes(test->arena, &dictionary, value) == expected);
		CHECK(dictionary_bytes(&dictionary, expected).length == value.length);
		CHECK(memcmp(dictionary_bytes(&dictionary, expected).data, text, value.length) == 0);
	}
}

TEST(sketch_is_within_one_percent, 8)
{
	Sketch *sketch = ARRAY(Sketch, 1);
	uint64_t first = draw_word(test), count = BIT(8 + 2 * test->round);

	for (uint64_t i = 0; i < count + count / 2; i++)
		sketch_add(sketch, first + i % count);
	CHECK_NEAR(sketch_count(sketch), count, (double) count / 100);
}

static Bins
bins_of(Test *test, const double *numbers, size_t count, int n_bins)
{
	Grid grid = {0};
	Bins bins;

	for (size_t i = 0; i < count; i++)
		CHECK(grid_merge(test->arena, &grid, &(Cell){{numbers[i], numbers[i]}, 1}, 1, 0));
	CHECK(bins_choose(test->arena, &grid, n_bins, &bins));
	return bins;
}

TEST(bins_are_equal_shares_whatever_the_order, 12)
{
	size_t count = draw(test, 2000, 30000), in_bin[12] = {0};
	int n_bins = draw(test, 2, 10);
	double *numbers = ARRAY(double, count), *reversed = ARRAY(double, count);
	double offset = draw(test, -2, 2) * 1e6, spread = ldexp(1, draw(test, -8, 30));

	for (size_t i = 0; i < count; i++)
		reversed[count - 1 - i] = numbers[i] =
			offset + spread * (ldexp((double) draw_word(test), -64) - 0.3);

	Bins bins = bins_of(test, numbers, count, n_bins),
		 again = bins_of(test, reversed, count, n_bins);

	CHECK(bins.cuts.count == n_bins - 1 && again.cuts.count == n_bins - 1);
	for (int cut = 0; cut < n_bins - 1; cut++)
		CHECK(bins.cuts.points[cut] == again.cuts.points[cut]);
	for (size_t i = 0; i < count; i++)
		in_bin[bins_find(&bins, numbers[i])]++;
	for (int bin = 0; bin < n_bins; bin++)
		CHECK_NEAR(in_bin[bin], (double) count / n_bins, (double) count / 100);
}

TEST(packing_keeps_each_row_once_with_its_weight, 80)
{
	draw_machine(test);

	const Sample *sample =
		draw_sample(test, (SampleShape){draw(test, 1, test->round % 2 ? 70 : 5), draw(test, 0, 300),
										test->round % 3 ? 4 : 70000, draw(test, 0, 1) * 20});
	const Table *table = &sample->table;
	uint64_t total = 0;

	for (size_t packed = 0; packed < table->n_rows; packed++)
	{
		uint64_t weight = 0;

		for (int row = 0; row < sample->n_rows; row++)
		{
			int c = 0;

			while (c < sample->n_columns &&
				   sample_cell(sample, row, c) == table_state(table, packed, c))
				c++;
			weight += c == sample->n_columns ? sample->weights[row] : 0;
		}
		CHECK(weight > 0 && weight == table->weights[packed]);
		total += weight;
	}
	CHECK(total == sample->total_weight && total == table->total_weight);
}
