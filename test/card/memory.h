/* A card's memory. It is apart from the host's, and holds noise until it is written. */
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <vector>

#include "settings.h"

constexpr int BANK_BITS = 32;
constexpr uint64_t PAGE_BYTES = 4096;

struct Allocation
{
	uint64_t address;
	std::vector<uint8_t> bytes;
};

class Memory
{
  public:
	/* A gap follows each, and no address is used twice until the bank's end. */
	std::shared_ptr<Allocation> allocate(unsigned bank, size_t size)
	{
		std::lock_guard lock(mutex);
		uint64_t room = (size / PAGE_BYTES + 2) * PAGE_BYTES;

		if ((next + room) >> BANK_BITS != 0)
			next = PAGE_BYTES;

		auto made = std::make_shared<Allocation>(
			Allocation{(uint64_t) bank << BANK_BITS | next, std::vector<uint8_t>(size)});
		uint64_t noise = next;

		for (uint8_t &byte : made->bytes)
			byte = (noise = noise * 6364136223846793005 + 1) >> 56;
		next += room;
		return allocations[made->address] = made;
	}

	void free(const Allocation &allocation)
	{
		std::lock_guard lock(mutex);

		allocations.erase(allocation.address);
	}

	uint8_t *reach(unsigned bank, uint64_t address, size_t size)
	{
		std::lock_guard lock(mutex);
		auto after = allocations.upper_bound(address);

		insist(address >> BANK_BITS == bank, "a unit reaches only the bank that it is linked to");
		insist(after != allocations.begin(), "a burst begins in a buffer");

		Allocation &found = *std::prev(after)->second;

		insist(address + size <= found.address + found.bytes.size(), "a burst ends in its buffer");
		return &found.bytes[address - found.address];
	}

  private:
	std::mutex mutex;
	std::map<uint64_t, std::shared_ptr<Allocation>> allocations;
	uint64_t next = PAGE_BYTES;
};
