#include "table/groups.h"

#include <string.h>

#define FIRST_SLOT_BITS 8

static size_t
home_slot(const Groups *groups, const uint64_t *row)
{
	uint64_t hash = 0;

	for (int w = 0; w < groups->n_words; w++)
		hash = mix_bits(hash ^ row[w]);
	return hash >> (64 - groups->slot_bits);
}

bool
groups_open(Arena arena, int n_words, Groups *groups)
{
	*groups =
		(Groups){.arena = arena,
				 .n_words = n_words,
				 .slot_bits = FIRST_SLOT_BITS,
				 .slots = NEW_ARRAY(arena, uint32_t, BIT(FIRST_SLOT_BITS)),
				 .waiting = NEW_ARRAY(arena, uint64_t, (size_t) GROUPS_BATCH * (n_words + 1))};
	return job_ok(arena.job);
}

static bool
double_slots(Groups *groups)
{
	arena_free(groups->arena, groups->slots);
	groups->slots = NEW_ARRAY(groups->arena, uint32_t, BIT(++groups->slot_bits));
	for (size_t row = 0;
		 groups->slots && row < groups->count && job_poll_at(groups->arena.job, row); row++)
	{
		size_t slot = home_slot(groups, groups_row(groups, row));

		while (groups->slots[slot] != 0)
			slot = (slot + 1) & low_bits(groups->slot_bits);
		groups->slots[slot] = (uint32_t) row + 1;
	}
	return job_ok(groups->arena.job);
}

static void
take_row(Groups *groups, const uint64_t *row, size_t slot)
{
	size_t n_words = groups->n_words;

	for (; groups->slots[slot] != 0; slot = (slot + 1) & low_bits(groups->slot_bits))
	{
		uint64_t *held = groups->rows + (groups->slots[slot] - 1) * (n_words + 1);
		size_t w = 0;

		while (w < n_words && held[w] == row[w])
			w++;
		if (w == n_words)
		{
			held[n_words] += row[n_words];
			return;
		}
	}
	memcpy(groups->rows + groups->count * (n_words + 1), row, (n_words + 1) * sizeof(uint64_t));
	groups->slots[slot] = (uint32_t) ++groups->count;
}

bool
groups_settle(Groups *groups)
{
	size_t stride = groups->n_words + 1, most = groups->count + GROUPS_BATCH;
	size_t homes[GROUPS_BATCH], n_waiting = groups->n_waiting;

	groups->n_waiting = 0;
	if (most >= UINT32_MAX)
		return memory_require(groups->arena.job, INFINITY);
	if (!job_ok(groups->arena.job) ||
		!RESERVE(groups->arena, groups->rows, groups->capacity, most * stride) ||
		(2 * most > BIT(groups->slot_bits) && !double_slots(groups)))
		return false;
	for (size_t i = 0; i < n_waiting; i++)
	{
		homes[i] = home_slot(groups, groups->waiting + i * stride);
		__builtin_prefetch(&groups->slots[homes[i]]);
	}
	for (size_t i = 0; i < n_waiting; i++)
		__builtin_prefetch(groups_row(groups, GREATER(groups->slots[homes[i]], 1) - 1));
	for (size_t i = 0; i < n_waiting; i++)
		take_row(groups, groups->waiting + i * stride, homes[i]);
	memset(groups->waiting, 0, n_waiting * stride * sizeof(uint64_t));
	return true;
}

void
groups_clear(Groups *groups)
{
	arena_free(groups->arena, groups->rows);
	arena_free(groups->arena, groups->slots);
	arena_free(groups->arena, groups->waiting);
	*groups = (Groups){.arena = groups->arena};
}
