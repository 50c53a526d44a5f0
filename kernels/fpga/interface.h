/*
 * All that the host and the kernels agree on. The host and the simulated card include it, and
 * describe.c turns it into the RTL's macros and top modules and into the packaging's registers.
 */
#ifndef FPGAML_FPGA_INTERFACE_H
#define FPGAML_FPGA_INTERFACE_H

#include <stdint.h>

/* Raise VERSION with any change to this file that an older bitstream would misread. */
#define FPGA_CONSTANTS(X)                                                                          \
	X(VERSION, 3)                                                                                  \
	X(MAGIC, 0xf96a)                                                                               \
	X(BEAT_BITS, 128)                                                                              \
	X(BURST_BEATS, 64)                                                                             \
	X(BURSTS_IN_FLIGHT, 8)                                                                         \
	X(FIRST_ARGUMENT, 0x10)                                                                        \
	X(SLICE_BEATS, 5)                                                                              \
	X(PLANES, 256)                                                                                 \
	X(COUNT_BITS, 32)                                                                              \
	X(GROUP_LANES, 4)                                                                              \
	X(BLOCK_NODES, 1024)                                                                           \
	X(NODE_BITS, 17)                                                                               \
	X(INSTRUCTION_BITS, 16)                                                                        \
	X(PASSES, 512)                                                                                 \
	X(MAX_TAIL, 5)                                                                                 \
	X(MAX_STRIDE, 64)                                                                              \
	X(PRIORS, 64)                                                                                  \
	X(PRIOR_BEATS, 16)                                                                             \
	X(TO_PRIORS, 0)                                                                                \
	X(TO_COLUMNS, 1)                                                                               \
	X(TO_OFFSETS, 2)                                                                               \
	X(TO_PASSES, 3)                                                                                \
	X(TO_INSTRUCTIONS, 4)                                                                          \
	X(TO_STAGE, 5)                                                                                 \
	X(TO_NODES, 8)                                                                                 \
	X(TO_PLANES, 16)                                                                               \
	X(SLOTS, 16)                                                                                   \
	X(SLOT_BITS, 4)

/* clang-format off */
/*
 * Card memory is read and written in beats. These are their fields: name, lowest bit, bits.
 *
 * HEADER   Begins a section: beats for the memory that FPGA_TO_* names, from its address 0 on. Each
 *          group of lanes has a target from TO_NODES on, and each beat of a plane one from
 *          TO_PLANES on. A chunk of rows is such sections of planes, and its rows weigh 2^POWER.
 * STAGE    Runs the INSTRUCTIONS on CHUNKS chunks, from FIRST_BEAT of the table on, or with
 *          HAS_OWN_ROWS of the queries. Then it makes its PASSES, or without any sends the counts.
 *          A chunk with BEGINS_ROUND has the passes made over the chunks before it, and is counted
 *          afresh. The rounds' sums are added up; there may be as many as a side has nodes.
 *          The next stage's sections follow this one's, and take NEXT_BEATS; 0 ends the run.
 *          Priors, columns and offsets come with the first stage.
 * INSTRUCTION  Makes the mask at DEPTH: the plane, or with INVERTS its complement, ANDed with the
 *          mask above, or with NARROWS with the mask at DEPTH itself. Depth 0 is the plane alone.
 *          HOLDS gives the mask to the next lane. Or else COUNTS counts it in all lanes, as a node.
 * COLUMN   Its planes, and for each position in a tail what it adds to the number of the prior.
 *          A beat of TO_OFFSETS has, for each depth, how far a plane's node lies from its parent.
 * PASS     Scores the tails of TAIL columns whose highest is from FIRST_TOP up to COLUMNS. Nodes
 *          with such a column are numbered from TOP_ROOT, and the others from ROOT, in a trie
 *          that is one level lower. For each tail, lanes are summed up to and with each that has
 *          a bit in ENDS, into a SUM.
 * PRIOR    Beat n of a prior has the term for the count n; beat 0, what to add to larger ones'.
 * OBJECT   A word of a row to compare, in slots. Rows are sorted by decision, and CLASS_END is the
 *          first with a later one. JOINS tells, for each four slots and then for those fours, which
 *          belong to one attribute: 0 none, 1 the first two, 2 also the last two, 3 all.
 * CORE     For a word of the rows, the slots of the attributes that were found.
 * RECEIPT  Follows a run's answers.
 */
/* clang-format on */
#define FPGA_FIELDS(X)                                                                             \
	X(HEADER_TARGET, 0, 8)                                                                         \
	X(HEADER_BEATS, 8, 18)                                                                         \
	X(HEADER_POWER, 32, 5)                                                                         \
	X(HEADER_BEGINS_ROUND, 37, 1)                                                                  \
	X(STAGE_FIRST_BEAT, 0, 32)                                                                     \
	X(STAGE_CHUNKS, 32, 26)                                                                        \
	X(STAGE_CHUNK_BEATS, 58, 16)                                                                   \
	X(STAGE_HAS_OWN_ROWS, 74, 1)                                                                   \
	X(STAGE_INSTRUCTIONS, 75, 17)                                                                  \
	X(STAGE_PASSES, 92, 10)                                                                        \
	X(STAGE_NEXT_BEATS, 102, 24)                                                                   \
	X(INSTRUCTION_PLANE, 0, 8)                                                                     \
	X(INSTRUCTION_DEPTH, 8, 3)                                                                     \
	X(INSTRUCTION_INVERTS, 11, 1)                                                                  \
	X(INSTRUCTION_NARROWS, 12, 1)                                                                  \
	X(INSTRUCTION_HOLDS, 13, 1)                                                                    \
	X(INSTRUCTION_COUNTS, 14, 1)                                                                   \
	X(COLUMN_FIRST_PLANE, 0, 8)                                                                    \
	X(COLUMN_PLANES, 8, 6)                                                                         \
	X(COLUMN_PRIORS, 16, 30)                                                                       \
	X(PASS_ROOT, 0, 17)                                                                            \
	X(PASS_COLUMNS, 17, 8)                                                                         \
	X(PASS_TAIL, 25, 3)                                                                            \
	X(PASS_FIRST_PRIOR, 28, 6)                                                                     \
	X(PASS_ENDS, 34, 32)                                                                           \
	X(PASS_FIRST_TOP, 66, 8)                                                                       \
	X(PASS_TOP_ROOT, 74, 17)                                                                       \
	X(PRIOR_TERM, 0, 64)                                                                           \
	X(PRIOR_VALUE, 64, 56)                                                                         \
	X(SUM_OCCUPIED, 0, 16)                                                                         \
	X(SUM_TERMS, 64, 64)                                                                           \
	X(OBJECT_VALUES, 0, 64)                                                                        \
	X(OBJECT_KNOWN, 64, 16)                                                                        \
	X(OBJECT_JOINS, 80, 10)                                                                        \
	X(OBJECT_CLASS_END, 90, 32)                                                                    \
	X(CORE_SLOTS, 0, 16)                                                                           \
	X(RECEIPT_MAGIC, 0, 16)                                                                        \
	X(RECEIPT_VERSION, 16, 8)                                                                      \
	X(RECEIPT_KERNEL, 24, 4)                                                                       \
	X(RECEIPT_BUS_ERROR, 28, 1)                                                                    \
	X(RECEIPT_CYCLES, 32, 32)                                                                      \
	X(RECEIPT_SIZES, 64, 64)

/* Each kernel's arguments, in the order of their registers: name, bytes, meaning. */
#define FPGA_BUFFERS(X)                                                                            \
	X(data, 8, "The table")                                                                        \
	X(answers, 8, "Gets the answers, and then the receipt")

#define SCORE_ARGUMENTS(X)                                                                         \
	FPGA_BUFFERS(X)                                                                                \
	X(queries, 8, "The stages, as sections that fill the kernel's memories")                       \
	X(n_query_beats, 4, "Those of the first stage; 0 asks for the receipt alone")                  \
	X(term_bits, 4,                                                                                \
	  "Counts of up to so many bits have their terms looked up; 0 if no stage scores")             \
	X(scale, 4, "Bits after the point")                                                            \
	X(is_entropy, 4, "1 for n ln n, 0 for log-gamma")

#define CORE_ARGUMENTS(X)                                                                          \
	FPGA_BUFFERS(X)                                                                                \
	X(n_blocks, 4, "Common blocks to stream; 0 asks for the receipt alone")                        \
	X(n_words, 4, "In a row")                                                                      \
	X(held_beat, 4, "Where the subCOREs' rows begin")                                              \
	X(n_held_beats, 4, "As many rows for each subCORE")                                            \
	X(common_beat, 4, "Where the first common block begins")                                       \
	X(common_row, 4, "The number of its first row")

/* What a build chooses, and the receipt tells in 16 bits each: name, least, most, a power of 2. */
#define SCORE_SIZES(X)                                                                             \
	X(SLICES, 1, 32, 0)                                                                            \
	X(LANES, 8, 32, 1)                                                                             \
	X(NODE_BLOCKS, 1, 127, 0)                                                                      \
	X(TERMS, 128, 16384, 1)

#define CORE_SIZES(X)                                                                              \
	X(SUBCORES, 1, 128, 0)                                                                         \
	X(COMMON_ROWS, 2, 128, 1)                                                                      \
	X(DEPTH, 4, 512, 1)

#define FPGA_SIZE_BITS 16
#define FPGA_MAX_SIZES 4
#define FPGA_MAX_ARGUMENTS 12

#define AS_CONSTANT(name, value) FPGA_##name = (value),
#define AS_FIELD(name, low, bits) name##_LOW = (low), name##_BITS = (bits),
#define AS_SIZE_NUMBER(name, ...) SIZE_##name,
#define AS_INITIALIZER(name, ...) {#name, __VA_ARGS__},

enum
{
	FPGA_CONSTANTS(AS_CONSTANT) FPGA_FIELDS(AS_FIELD)
};

enum
{
	SCORE_SIZES(AS_SIZE_NUMBER)
};

enum
{
	CORE_SIZES(AS_SIZE_NUMBER)
};

/* The arguments that are not buffers. */
#define NUMBER_OF_4(name) uint32_t name;
#define NUMBER_OF_8(name)
#define AS_NUMBER(name, bytes, meaning) NUMBER_OF_##bytes(name)
#define DECLARE_NUMBERS(Name, ARGUMENTS)                                                           \
	typedef union Name                                                                             \
	{                                                                                              \
		struct                                                                                     \
		{                                                                                          \
			ARGUMENTS(AS_NUMBER)                                                                   \
		};                                                                                         \
		uint32_t in_order[FPGA_MAX_ARGUMENTS];                                                     \
	} Name

DECLARE_NUMBERS(ScoreNumbers, SCORE_ARGUMENTS);
DECLARE_NUMBERS(CoreNumbers, CORE_ARGUMENTS);

typedef enum FpgaKernel
{
	SCORE_KERNEL,
	CORE_KERNEL,
	N_FPGA_KERNELS
} FpgaKernel;

typedef struct KernelArgument
{
	const char *name;
	int bytes; /* 8 for an address in card memory */
	const char *meaning;
} KernelArgument;

typedef struct KernelSize
{
	const char *name;
	int least;
	int most;
	int is_power_of_2;
} KernelSize;

/* Both lists end with a NULL name. */
typedef struct KernelInterface
{
	const char *name;
	KernelArgument arguments[FPGA_MAX_ARGUMENTS + 1];
	KernelSize sizes[FPGA_MAX_SIZES + 1];
} KernelInterface;

static const KernelInterface kernel_interfaces[N_FPGA_KERNELS] = {
	{"fpgaml_score", {SCORE_ARGUMENTS(AS_INITIALIZER)}, {SCORE_SIZES(AS_INITIALIZER)}},
	{"fpgaml_core", {CORE_ARGUMENTS(AS_INITIALIZER)}, {CORE_SIZES(AS_INITIALIZER)}}};

static inline int
argument_offset(const KernelInterface *kernel, const KernelArgument *argument)
{
	int offset = FPGA_FIRST_ARGUMENT;

	for (const KernelArgument *earlier = kernel->arguments; earlier < argument; earlier++)
		offset += earlier->bytes;
	return offset;
}

static inline int
size_is_valid(const KernelSize *size, long value)
{
	return value >= size->least && value <= size->most &&
		   (!size->is_power_of_2 || (value & (value - 1)) == 0);
}

#endif
