/* XRT, the cards that it finds, and their memory. A call that fails ends the worker. */
#ifndef FPGAML_XRT_H
#define FPGAML_XRT_H

#include "worker/driver.h"
#include "worker/fpga/xclbin.h"
#include "worker/fpga/xrt_api.h"

#define MAX_CARDS 8

typedef unsigned __int128 Beat;

#define TO_FIELD(field, value) ((Beat) (value) << field##_LOW)
#define FROM_FIELD(field, beat) ((uint64_t) ((beat) >> field##_LOW) & low_bits(field##_BITS))

/* XRT says why in the server's log; errno is not to be trusted. */
#define XRT(name, ...) (xrt.name(__VA_ARGS__) != 0 ? give_up("xrt" #name " failed") : (void) 0)

typedef struct Card
{
	XrtHandle handle;
	unsigned char loaded[UUID_BYTES]; /* by this process; another may have replaced it */

	/* What that xclbin's units have told of themselves; 0 until they have all been asked. */
	uint32_t sizes[N_FPGA_KERNELS][FPGA_MAX_SIZES];
} Card;

/* Card memory, and its mirror in the host's. */
typedef struct Region
{
	XrtHandle handle;
	Beat *beats;
	size_t n_beats;
} Region;

extern XrtApi xrt;
extern Card cards[MAX_CARDS];
extern int n_cards;

/* Returns why there is none, or NULL. */
extern const char *find_cards(void);

extern Region region_open(const Card *card, int memory_group, size_t n_beats);
extern void region_close(Region *region);

#endif
