/*
 * A move takes one variable to another place in the order. As it passes another variable, each of
 * the two gains or loses one possible parent, and nothing else changes. So all its places are
 * judged in one walk each way (Lee and van Beek, 2017), with two look-ups a step at most.
 *
 * The dear look-ups are those of variables early in the order, which go deep into their lists. But
 * the start of an order seldom changes, so those are remembered.
 */
#include "search/moves.h"

#include <assert.h>
#include <string.h>

#include "base/random.h"

#define NO_SLOT UINT8_MAX

/* A shake throws from 2 to this many variables. */
#define MAX_THROWN 8

/* Nominal nanoseconds, measured on lists of 10 to 100,000 choices. */
#define STEP_NS 2.5
#define LOOKUP_NS 14
#define CACHED_CHUNK_NS 1.5
#define UNCACHED_CHUNK_NS 7

/* The index of more choices than this outgrows a cache of 32 MB that other work uses too. */
#define MAX_CACHED_CHOICES 400000

/* Look-ups are remembered if they go at least this deep into a list. The table fits an L2 cache. */
#define RECALLED_DEPTH 256
#define RECALLED_BITS 14

/* So that two threads' arrays share no cache line. */
#define PADDING 64

struct Link
{
	uint8_t own_slot;   /* the other variable's slot among this one's choices */
	uint8_t other_slot; /* this one's among the other's */
	bool is_fixed;      /* by a required arc */
	bool matters;       /* any of the above is set */
};

typedef struct Recalled
{
	uint64_t allowed;
	uint32_t chosen;
	uint32_t owner; /* 1 + the variable; 0 if the entry is empty */
} Recalled;

static void
set_slot(Link *links, size_t n, size_t parent, size_t child, int slot)
{
	links[child * n + parent].own_slot = links[parent * n + child].other_slot = (uint8_t) slot;
	links[child * n + parent].matters = links[parent * n + child].matters = true;
}

Link *
links_open(Arena arena, const Component *component)
{
	size_t n = component->n_variables;
	Link *links = NEW_UNZEROED(arena, Link, n * n);

	if (!links)
		return NULL;
	for (size_t i = 0; i < n * n; i++)
		links[i] = (Link){.own_slot = NO_SLOT, .other_slot = NO_SLOT};
	for (size_t child = 0; child < n; child++)
	{
		FOR_EACH_BIT(slot, component->choices[child].used)
			set_slot(links, n, component->choices[child].slots[slot], child, (int) slot);
		for (int i = 0; i < component->required[child].n_parents; i++)
		{
			size_t parent = component->required[child].parents[i];

			links[child * n + parent].is_fixed = links[parent * n + child].is_fixed = true;
			links[child * n + parent].matters = links[parent * n + child].matters = true;
		}
	}
	return links;
}

void
links_ban_arc(Link *links, const Component *component, int parent, int child, bool is_banned)
{
	const Choices *choices = &component->choices[child];

	assert(!links[(size_t) child * component->n_variables + parent].is_fixed);
	FOR_EACH_BIT(slot, choices->used)
		if (choices->slots[slot] == parent)
			set_slot(links, component->n_variables, parent, child,
					 is_banned ? NO_SLOT : (int) slot);
}

static const Link *
links_of(const Mover *mover, int variable)
{
	return mover->links + (size_t) variable * mover->n_variables;
}

static Arrangement
new_arrangement(Arena arena, size_t n)
{
	return (Arrangement){.order = NEW_ARRAY(arena, uint16_t, n + PADDING),
						 .places = NEW_ARRAY(arena, Place, n + PADDING)};
}

bool
mover_open(Arena arena, const Component *component, const Link *links, uint64_t seed, Mover *mover)
{
	size_t n = component->n_variables, n_choices = component_size(component);

	*mover = (Mover){.component = component,
					 .links = links,
					 .n_variables = (int) n,
					 .now = new_arrangement(arena, n),
					 .saved = new_arrangement(arena, n),
					 .random = mix_bits(seed),
					 .queue = NEW_ARRAY(arena, uint16_t, n + PADDING),
					 .is_queued = NEW_ARRAY(arena, bool, n + PADDING)};
	mover->chunk_ns = n_choices > MAX_CACHED_CHOICES ? UNCACHED_CHUNK_NS : CACHED_CHUNK_NS;
	if (n_choices > n * STRIPE_CHOICES)
		mover->recalled = NEW_ARRAY(arena, Recalled, BIT(RECALLED_BITS));
	return job_ok(arena.job);
}

/* The variable's best choice within these slots, given that none before `start` fits. */
static inline uint32_t
look_up(Mover *mover, int variable, uint64_t allowed, uint32_t start)
{
	const Choices *choices = &mover->component->choices[variable];
	uint32_t chosen = next_fitting(mover->component, choices, allowed, start);
	uint32_t n_more_stripes = chosen / STRIPE_CHOICES - start / STRIPE_CHOICES;

	assert(chosen < choices->count);
	mover->work += LOOKUP_NS + (n_more_stripes + 1) * choices->n_chunks * mover->chunk_ns;
	return chosen;
}

static uint32_t
recall_or_look_up(Mover *mover, int variable, uint64_t allowed, uint32_t start)
{
	Recalled *entry = &mover->recalled[(allowed + variable) * GOLDEN_RATIO >> (64 - RECALLED_BITS)];

	mover->work += LOOKUP_NS;
	if (entry->allowed != allowed || entry->owner != (uint32_t) variable + 1)
		*entry = (Recalled){.allowed = allowed,
							.chosen = look_up(mover, variable, allowed, start),
							.owner = variable + 1};
	return entry->chosen;
}

/* Allows a slot that was not allowed, or the reverse. Returns the change in gain. */
static inline int64_t
toggle_slot(Mover *mover, int variable, int slot, Place *place)
{
	const Choices *choices = &mover->component->choices[variable];
	uint32_t before = place->chosen;

	if (slot == NO_SLOT)
		return 0;
	place->allowed ^= BIT(slot);

	bool is_added = place->allowed >> slot & 1;
	uint32_t start = is_added ? 0 : before + 1;

	/* Nothing beats the first choice, and a parent that is not in use is not missed. */
	if (is_added ? before == 0 : !(choices->masks[before] >> slot & 1))
		return 0;
	place->chosen = before >= RECALLED_DEPTH && mover->recalled
						? recall_or_look_up(mover, variable, place->allowed, start)
						: look_up(mover, variable, place->allowed, start);
	return choices->gains[place->chosen] - choices->gains[before];
}

void
mover_set_order(Mover *mover, const uint16_t *order)
{
	Arrangement *now = &mover->now;

	now->gain = 0;
	for (int at = 0; at < mover->n_variables; at++)
	{
		now->order[at] = order[at];
		now->places[order[at]] = (Place){.position = (uint16_t) at};
	}
	for (int v = 0; v < mover->n_variables; v++)
	{
		const Choices *choices = &mover->component->choices[v];
		Place *place = &now->places[v];

		FOR_EACH_BIT(slot, choices->used)
		{
			int parent = choices->slots[slot];
			bool is_allowed = now->places[parent].position < place->position &&
							  links_of(mover, v)[parent].own_slot != NO_SLOT;

			place->allowed |= (uint64_t) is_allowed << slot;
		}
		place->chosen = look_up(mover, v, place->allowed, 0);
		now->gain += choices->gains[place->chosen];
		mover->work += count_bits(choices->used) * STEP_NS;
	}
}

static void
copy_arrangement(Mover *mover, Arrangement *to, const Arrangement *from)
{
	memcpy(to->order, from->order, mover->n_variables * sizeof(uint16_t));
	memcpy(to->places, from->places, mover->n_variables * sizeof(Place));
	to->gain = from->gain;
	mover->work += mover->n_variables * STEP_NS / 4;
}

void
mover_save(Mover *mover)
{
	copy_arrangement(mover, &mover->saved, &mover->now);
}

void
mover_restore(Mover *mover)
{
	copy_arrangement(mover, &mover->now, &mover->saved);
}

void
mover_enqueue(Mover *mover, int variable)
{
	if (!mover->is_queued[variable])
		mover->queue[mover->n_queued++] = (uint16_t) variable;
	mover->is_queued[variable] = true;
}

/* Queues the variable and its parents, old and new, if its choice has changed. */
static void
enqueue_changed(Mover *mover, int variable, uint32_t before)
{
	const Choices *choices = &mover->component->choices[variable];
	uint32_t chosen = mover->now.places[variable].chosen;

	if (chosen == before)
		return;
	mover_enqueue(mover, variable);
	FOR_EACH_BIT(slot, choices->masks[before] | choices->masks[chosen])
		mover_enqueue(mover, choices->slots[slot]);
}

void
mover_move(Mover *mover, int variable, int position)
{
	Arrangement *now = &mover->now;
	const Link *links = links_of(mover, variable);
	Place *place = &now->places[variable];
	uint32_t chosen_before = place->chosen;
	int at = place->position, step = position > at ? 1 : -1;

	for (; at != position; at += step)
	{
		int other = now->order[at + step];
		Place *passed = &now->places[other];
		uint32_t before = passed->chosen;

		if (links[other].is_fixed)
			break;
		now->order[at] = (uint16_t) other;
		passed->position = (uint16_t) at;
		if (!links[other].matters)
			continue;
		now->gain += toggle_slot(mover, variable, links[other].own_slot, place) +
					 toggle_slot(mover, other, links[other].other_slot, passed);
		enqueue_changed(mover, other, before);
	}
	mover->work += (at - place->position) * step * STEP_NS;
	now->order[at] = (uint16_t) variable;
	place->position = (uint16_t) at;
	enqueue_changed(mover, variable, chosen_before);
}

static int
best_position(Mover *mover, int variable)
{
	const Arrangement *now = &mover->now;
	const Link *links = links_of(mover, variable);
	int n = mover->n_variables, best = now->places[variable].position;
	int64_t best_change = 0;

	for (int step = -1; step <= 1; step += 2)
	{
		Place place = now->places[variable];
		int64_t change = 0;

		for (int at = place.position + step; at >= 0 && at < n; at += step)
		{
			int other = now->order[at];
			Link link = links[other];

			if (!link.matters)
				continue;
			if (link.is_fixed)
				break;

			Place passed = now->places[other];

			change += toggle_slot(mover, variable, link.own_slot, &place) +
					  toggle_slot(mover, other, link.other_slot, &passed);
			if (change > best_change)
			{
				best_change = change;
				best = at;
			}
		}
	}
	mover->work += n * STEP_NS;
	return best;
}

void
mover_climb(Mover *mover)
{
	for (size_t step = 1; mover->n_queued > 0; step++)
	{
		if (step % 64 == 0 && !job_poll(mover->component->job))
			return;

		uint16_t *drawn = &mover->queue[random_below(&mover->random, mover->n_queued)];
		int variable = *drawn;

		*drawn = mover->queue[--mover->n_queued];
		mover_move(mover, variable, best_position(mover, variable));
		mover->is_queued[variable] = false;
	}
}

/* A parent from one of the variable's choices, mostly a good one; any variable if it has none. */
static int
draw_relative(Mover *mover, int variable)
{
	const Choices *choices = &mover->component->choices[variable];
	uint32_t among =
		random_below(&mover->random, 2) ? mover->now.places[variable].chosen + 1 : choices->count;
	uint64_t mask = choices->masks[random_below(&mover->random, among)];

	if (mask == 0)
		return (int) random_below(&mover->random, mover->n_variables);
	for (uint32_t skipped = random_below(&mover->random, count_bits(mask)); skipped > 0; skipped--)
		mask &= mask - 1;
	return choices->slots[lowest_bit(mask)];
}

void
mover_shake(Mover *mover, int variable)
{
	for (uint32_t left = 2 + random_below(&mover->random, MAX_THROWN - 1); left > 0; left--)
	{
		mover_move(mover, variable, (int) random_below(&mover->random, mover->n_variables));
		variable = draw_relative(mover, variable);
	}
}
