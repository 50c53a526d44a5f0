/* An order of a component's variables that is changed one move at a time, by one thread. */
#ifndef FPGAML_MOVES_H
#define FPGAML_MOVES_H

#include "search/component.h"

/* How each two variables bear on each other. Movers share it. */
typedef struct Link Link;

/* A variable in an order. */
typedef struct Place
{
	uint64_t allowed; /* the slots of the variables before it */
	uint32_t chosen;  /* its best choice within those */
	uint16_t position;
} Place;

typedef struct Arrangement
{
	uint16_t *order;
	Place *places; /* per variable */
	int64_t gain;
} Arrangement;

typedef struct Mover
{
	const Component *component;
	const Link *links;
	int n_variables;
	Arrangement now;
	Arrangement saved;
	uint64_t random;
	double work;     /* nominal nanoseconds */
	double chunk_ns; /* what it takes to read one bitmap of the index */

	/* The variables that may have a better place, since their own or a child's parents changed. */
	uint16_t *queue;
	bool *is_queued;
	int n_queued;

	struct Recalled *recalled; /* recent look-ups in long lists; NULL if there are no such lists */
} Mover;

/* NULL if the job fails. */
extern Link *links_open(Arena arena, const Component *component);

/* Bans the child's use of the parent, or lifts that ban. Then mover_set_order() must follow. */
extern void links_ban_arc(Link *links, const Component *component, int parent, int child,
						  bool is_banned);

extern bool mover_open(Arena arena, const Component *component, const Link *links, uint64_t seed,
					   Mover *mover);

/* Takes up an order, which obeys the required arcs. */
extern void mover_set_order(Mover *mover, const uint16_t *order);

/* Copy `now` to `saved`, and back. */
extern void mover_save(Mover *mover);
extern void mover_restore(Mover *mover);

extern void mover_enqueue(Mover *mover, int variable);

/* Moves the variable toward the position, as far as required arcs let it. */
extern void mover_move(Mover *mover, int variable, int position);

/* Takes queued variables to their best places, until none is left or the job fails. */
extern void mover_climb(Mover *mover);

/* Throws this variable and a few of its relatives to random places. */
extern void mover_shake(Mover *mover, int variable);

#endif
