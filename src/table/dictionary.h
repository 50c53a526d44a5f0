/*
 * Numbers distinct values from 0, in order of arrival.
 *
 * A dictionary holds either words or byte strings. Strings of up to seven bytes, which most
 * labels are, become one word with their length; a longer one's key is its hash. A zeroed struct
 * is an empty dictionary.
 */
#ifndef FPGAML_DICTIONARY_H
#define FPGAML_DICTIONARY_H

#include <string.h>

#include "base/arena.h"

#define NO_ENTRY UINT32_MAX
#define SHORT_STRING_BYTES 7

typedef struct Dictionary
{
	uint32_t count;
	int slot_bits;
	uint32_t *slots; /* open addressing: an entry's number plus 1, or 0 */
	uint64_t *keys;
	size_t key_capacity;

	/* Long strings, end to end. `ends` has an item per entry, once there is such a string. */
	uint64_t *ends;
	size_t end_capacity;
	char *bytes;
	size_t byte_capacity;
} Dictionary;

typedef struct Bytes
{
	const char *data;
	size_t length;
} Bytes;

/* These return the value's entry, which is added if new, or NO_ENTRY if the job fails. */
extern uint32_t dictionary_add_word(Arena arena, Dictionary *dictionary, uint64_t word);
extern uint32_t dictionary_add_bytes(Arena arena, Dictionary *dictionary, Bytes value);

/* NO_ENTRY if the value is absent. */
extern uint32_t dictionary_find_bytes(const Dictionary *dictionary, Bytes value);

/* Valid until the next addition. */
extern Bytes dictionary_bytes(const Dictionary *dictionary, uint32_t entry);
extern uint64_t dictionary_key_of(Bytes value);
extern void dictionary_clear(Arena arena, Dictionary *dictionary);

static inline size_t
dictionary_home(const Dictionary *dictionary, uint64_t key)
{
	return ((key ^ (key >> 32)) * GOLDEN_RATIO) >> (64 - dictionary->slot_bits);
}

/* NO_ENTRY if the word is absent. */
static inline uint32_t
dictionary_find_word(const Dictionary *dictionary, uint64_t word)
{
	if (dictionary->count == 0)
		return NO_ENTRY;
	for (size_t slot = dictionary_home(dictionary, word);;
		 slot = (slot + 1) & (BIT(dictionary->slot_bits) - 1))
	{
		uint32_t entry = dictionary->slots[slot] - 1;

		if (entry == NO_ENTRY || dictionary->keys[entry] == word)
			return entry;
	}
}

/* The key of a string of up to SHORT_STRING_BYTES: its bytes, then its length. */
static inline uint64_t
short_string_key(Bytes value)
{
	const unsigned char *data = (const unsigned char *) value.data;
	size_t length = value.length;
	uint64_t key = (uint64_t) length << 56;

	if (length >= 4)
	{
		uint32_t head, tail;

		memcpy(&head, data, 4);
		memcpy(&tail, data + length - 4, 4);
		return key | head | (uint64_t) tail << 8 * (length - 4);
	}
	if (length > 0)
		key |= data[0] | (uint64_t) data[length / 2] << 8 * (length / 2) |
			   (uint64_t) data[length - 1] << 8 * (length - 1);
	return key;
}

#endif
