/* Sets of small numbers, a bit each, in as many words as they need. */
#ifndef FPGAML_SETS_H
#define FPGAML_SETS_H

#include <string.h>

#include "base/bits.h"

/* Runs the statement with i at each member of the set, lowest first. `break` does not leave it. */
#define FOR_EACH_MEMBER(i, set, n_words)                                                           \
	for (size_t i##_word = 0; i##_word < (size_t) (n_words); i##_word++)                           \
		for (uint64_t i##_rest = (set)[i##_word], i = 0;                                           \
			 i##_rest && (i = i##_word * 64 + lowest_bit(i##_rest), true);                         \
			 i##_rest &= i##_rest - 1)

static inline bool
set_has(const uint64_t *set, size_t member)
{
	return set[member / 64] >> member % 64 & 1;
}

static inline void
set_add(uint64_t *set, size_t member)
{
	set[member / 64] |= BIT(member % 64);
}

static inline void
set_remove(uint64_t *set, size_t member)
{
	set[member / 64] &= ~BIT(member % 64);
}

static inline void
set_copy(uint64_t *to, const uint64_t *from, size_t n_words)
{
	memcpy(to, from, n_words * sizeof(uint64_t));
}

static inline void
set_clear(uint64_t *set, size_t n_words)
{
	memset(set, 0, n_words * sizeof(uint64_t));
}

/* Makes it the first `count` numbers. */
static inline void
set_fill(uint64_t *set, size_t n_words, size_t count)
{
	for (size_t w = 0; w < n_words; w++)
		set[w] = count <= w * 64 ? 0 : low_bits((int) LESSER(count - w * 64, 64));
}

static inline size_t
set_size(const uint64_t *set, size_t n_words)
{
	size_t size = 0;

	for (size_t w = 0; w < n_words; w++)
		size += count_bits(set[w]);
	return size;
}

static inline bool
sets_meet(const uint64_t *a, const uint64_t *b, size_t n_words)
{
	for (size_t w = 0; w < n_words; w++)
		if (a[w] & b[w])
			return true;
	return false;
}

static inline bool
set_is_within(const uint64_t *inner, const uint64_t *outer, size_t n_words)
{
	for (size_t w = 0; w < n_words; w++)
		if (inner[w] & ~outer[w])
			return false;
	return true;
}

#endif
