#include "table/codes.h"

bool
codes_reserve(Arena arena, Codes *codes, size_t n_rows, size_t capacity, uint32_t largest)
{
	Codes grown = {NULL, GREATER(capacity, codes->capacity), codes->width_log2};

	while (!codes_can_hold(&grown, largest))
		grown.width_log2++;
	if (grown.capacity == codes->capacity && grown.width_log2 == codes->width_log2)
		return true;
	grown.data = arena_resize(arena, codes->data, grown.capacity, BIT(grown.width_log2));
	if (!grown.data)
		return false;

	/* Widening in place runs backwards, so that no code is overwritten before it is read. */
	codes->data = grown.data;
	if (grown.width_log2 > codes->width_log2)
		for (size_t row = n_rows; row-- > 0 && job_poll_at(arena.job, row);)
			codes_set(&grown, row, codes_get(codes, row));
	*codes = grown;
	return job_ok(arena.job);
}

bool
codes_translate(Job *job, Codes *to, size_t start, const Codes *from, size_t n_rows,
				const uint32_t *map)
{
	for (size_t row = 0; row < n_rows && job_poll_at(job, row); row++)
		codes_set(to, start + row, map[codes_get(from, row)]);
	return job_ok(job);
}

void
codes_clear(Arena arena, Codes *codes)
{
	arena_free(arena, codes->data);
	*codes = (Codes){0};
}
