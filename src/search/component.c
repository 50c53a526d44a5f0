#include "search/component.h"

#include <string.h>

#define NOT_HERE UINT16_MAX
#define RESERVED_SLOTS 16

/* Shorter lists are quicker to scan than to look up. */
#define MIN_INDEXED_CHOICES 32

int
split_into_components(const Candidates *candidates, int *component_of)
{
	Job *job = candidates->arena.job;
	Arena scratch = arena_open(job);
	int n = candidates->n_variables, count = 0;
	Family *families = NEW_ARRAY(scratch, Family, n);
	uint16_t *parents = NEW_UNZEROED(scratch, uint16_t, (size_t) n * n);
	int *seen_by = NEW_ARRAY(scratch, int, n);

	for (int child = 0; child < n && job_poll(job); child++)
	{
		const CandidateList *list = &candidates->lists[child];

		families[child] = (Family){child, 0, parents};
		for (size_t i = 0; i < list->n_parents && job_poll_at(job, i); i++)
			if (seen_by[list->parents[i]] != child + 1)
			{
				seen_by[list->parents[i]] = child + 1;
				parents[families[child].n_parents++] = list->parents[i];
			}
		parents += families[child].n_parents;
	}
	if (job_ok(job))
		count = find_components(job, families, n, component_of);
	return arena_close(scratch) ? count : 0;
}

static void
index_stripe(Choices *choices, size_t stripe)
{
	uint64_t has_slot[MAX_SLOTS][STRIPE_WORDS] = {{0}}, present[STRIPE_WORDS] = {0};
	uint64_t *table = choices->stripes + stripe * choices->n_chunks * CHUNK_VALUES * STRIPE_WORDS;

	choices->common[stripe] = UINT64_MAX;
	for (size_t i = 0; i < LESSER(STRIPE_CHOICES, choices->count - stripe * STRIPE_CHOICES); i++)
	{
		uint64_t mask = choices->masks[stripe * STRIPE_CHOICES + i];

		choices->common[stripe] &= mask;
		present[i / 64] |= BIT(i % 64);
		FOR_EACH_BIT(slot, mask)
			has_slot[slot][i / 64] |= BIT(i % 64);
	}
	for (int chunk = 0; chunk < choices->n_chunks; chunk++)
		for (uint64_t allowed = 0; allowed < CHUNK_VALUES; allowed++, table += STRIPE_WORDS)
		{
			memcpy(table, present, sizeof(present));
			FOR_EACH_BIT(bit, ~allowed & (CHUNK_VALUES - 1))
				for (int w = 0; w < STRIPE_WORDS; w++)
					table[w] &= ~has_slot[(size_t) chunk * CHUNK_BITS + bit][w];
		}
}

static bool
index_choices(Arena arena, Choices *choices)
{
	size_t n_stripes = divide_up(choices->count, STRIPE_CHOICES);

	if (choices->count < MIN_INDEXED_CHOICES)
		return true;
	choices->n_chunks = (int) divide_up(bit_length(choices->used), CHUNK_BITS);
	choices->common = NEW_ARRAY(arena, uint64_t, n_stripes);
	choices->stripes = arena_alloc_aligned(
		arena, n_stripes * choices->n_chunks * CHUNK_VALUES * STRIPE_WORDS, sizeof(uint64_t));
	for (size_t stripe = 0; stripe < n_stripes && job_poll(arena.job); stripe++)
		index_stripe(choices, stripe);
	return job_ok(arena.job);
}

/* The slots of a family's parents, given out as needed. False if they run out. */
static bool
find_slots(Choices *choices, Family family, const uint16_t *number_of, uint64_t *mask)
{
	int n_slots = choices->n_slots;

	*mask = 0;
	for (int i = 0; i < family.n_parents; i++)
	{
		int parent = number_of[family.parents[i]];
		int slot = parent < n_slots && choices->slots[parent] == parent ? parent : 0;

		if (parent == NOT_HERE)
			continue;
		while (slot < n_slots && choices->slots[slot] != parent)
			slot++;
		if (slot == MAX_SLOTS)
			return false;
		n_slots = GREATER(n_slots, slot + 1);
		choices->slots[slot] = (uint16_t) parent;
		*mask |= BIT(slot);
	}
	choices->n_slots = n_slots;
	return true;
}

/* Where slots are scarce, the best candidates that fit the present order get theirs first. */
static void
reserve_slots(const Candidates *candidates, int child, const uint16_t *number_of,
			  const uint16_t *positions, Choices *choices)
{
	for (size_t i = 0; i < candidates->lists[child].count && choices->n_slots < RESERVED_SLOTS; i++)
	{
		Family family = candidate_family(candidates, child, i);
		bool fits = true;

		for (int p = 0; p < family.n_parents; p++)
			fits &= number_of[family.parents[p]] == NOT_HERE ||
					positions[family.parents[p]] < positions[child];
		if (fits)
			find_slots(choices, family, number_of, &(uint64_t){0});
	}
}

static bool
list_choices(Arena arena, const Candidates *candidates, Family base, const uint16_t *number_of,
			 Choices *choices)
{
	const CandidateList *list = &candidates->lists[base.child];
	uint64_t base_mask = 0, mask;

	choices->masks = NEW_UNZEROED(arena, uint64_t, list->count);
	choices->gains = NEW_UNZEROED(arena, int64_t, list->count);
	choices->origins = NEW_UNZEROED(arena, uint32_t, list->count);
	find_slots(choices, base, number_of, &base_mask);
	for (size_t i = 0; i < list->count && job_ok(arena.job) && job_poll_at(arena.job, i); i++)
		if (find_slots(choices, candidate_family(candidates, base.child, i), number_of, &mask))
		{
			choices->masks[choices->count] = mask;
			choices->gains[choices->count] = list->items[i].gain;
			choices->origins[choices->count++] = (uint32_t) i;
			choices->used |= mask;

			/* This one fits every order, so none after it is ever chosen. */
			if (mask == base_mask)
				break;
		}
	return job_ok(arena.job) && index_choices(arena, choices);
}

static bool
add_variable(Arena arena, const Candidates *candidates, Family base, uint16_t *number_of,
			 const uint16_t *positions, Component *component)
{
	int v = number_of[base.child];
	bool is_small = component->n_variables <= MAX_SLOTS;
	Choices *choices = &component->choices[v];
	uint16_t *required = NEW_ARRAY(arena, uint16_t, base.n_parents);
	int n_required = 0;

	if (!required)
		return false;
	for (int i = 0; i < base.n_parents; i++)
		if (number_of[base.parents[i]] != NOT_HERE)
			required[n_required++] = number_of[base.parents[i]];
	component->required[v] = (Family){v, n_required, required};
	for (; is_small && choices->n_slots < component->n_variables; choices->n_slots++)
		choices->slots[choices->n_slots] = (uint16_t) choices->n_slots;

	/* Orders always obey the required arcs, so where slots are scarce those take none. */
	for (int i = 0; i < n_required && !is_small; i++)
		number_of[component->variables[required[i]]] = NOT_HERE;
	if (positions)
		reserve_slots(candidates, base.child, number_of, positions, choices);
	list_choices(arena, candidates, base, number_of, choices);
	for (int i = 0; i < n_required; i++)
		number_of[component->variables[required[i]]] = required[i];
	return job_ok(arena.job);
}

bool
component_open(Arena arena, const Candidates *candidates, const Family *bases,
			   const int *component_of, int number, const uint16_t *positions, Component *component)
{
	uint16_t *number_of = NEW_ARRAY(arena, uint16_t, candidates->n_variables);
	uint16_t *variables = NEW_ARRAY(arena, uint16_t, candidates->n_variables);
	int n = 0;

	if (!variables)
		return false;
	for (int column = 0; column < candidates->n_variables; column++)
	{
		variables[n] = (uint16_t) column;
		number_of[column] = component_of[column] == number ? (uint16_t) n++ : NOT_HERE;
	}
	*component =
		(Component){arena.job, search_kernels(arena.job->simd), n,
					variables, NEW_ARRAY(arena, Choices, n),    NEW_ARRAY(arena, Family, n)};
	for (int v = 0; v < n && job_poll(arena.job); v++)
		add_variable(arena, candidates, bases[variables[v]], number_of,
					 n > MAX_SLOTS ? positions : NULL, component);
	return job_ok(arena.job);
}

int64_t
component_evaluate(const Component *component, const uint16_t *order, uint32_t *chosen)
{
	int64_t total = 0;

	for (int v = 0; v < component->n_variables; v++)
		chosen[v] = UINT32_MAX;
	for (int i = 0; i < component->n_variables; i++)
	{
		const Choices *choices = &component->choices[order[i]];
		uint64_t allowed = 0;

		FOR_EACH_BIT(slot, choices->used)
			allowed |= (uint64_t) (chosen[choices->slots[slot]] != UINT32_MAX) << slot;
		chosen[order[i]] = next_fitting(component, choices, allowed, 0);
		total += choices->gains[chosen[order[i]]];
	}
	return total;
}

int64_t
component_ceiling(const Component *component)
{
	int64_t total = 0;

	for (int v = 0; v < component->n_variables; v++)
		total += component->choices[v].gains[0];
	return total;
}

size_t
component_size(const Component *component)
{
	size_t total = 0;

	for (int v = 0; v < component->n_variables; v++)
		total += component->choices[v].count;
	return total;
}
