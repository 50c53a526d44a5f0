/*
 * The terms of every local score, in integers alone.
 *
 * These routines define the logarithm and log-gamma for all backends; tables only cache them.
 * Integer sums do not depend on their order, so threads, vector widths and devices agree to the
 * bit. Qm.n is a number with n bits after the point. A term has `scale` bits after it, and is
 * right to within TERM_ERROR of its last place.
 */
#ifndef FPGAML_FIXED_H
#define FPGAML_FIXED_H

#ifdef __OPENCL_VERSION__
#define FIXED_TABLE __constant
#else
#include "base/bits.h"
#define FIXED_TABLE static const
#endif

#define TERM_ERROR 8
#define LOG_BITS 58

/* A count plus its prior, with its `scale` bits, stays below 2^TERM_ARGUMENT_BITS. */
#define TERM_ARGUMENT_BITS 56

#define LOG_2_Q64 UINT64_C(0xb17217f7d1cf79ac)
#define HALF_LOG_2PI_Q64 UINT64_C(0xeb3f8e4325f5a535)
#define LOG_SERIES_DEGREE 10
#define STIRLING_FROM 16

/* ceil(2^22 / (64 + i)): just above 1 / (1 + i / 64), in Q1.16. */
FIXED_TABLE uint32_t reciprocals[64] = {
	65536, 64528, 63551, 62602, 61681, 60788, 59919, 59075, 58255, 57457, 56680, 55925, 55189,
	54472, 53774, 53093, 52429, 51782, 51151, 50534, 49933, 49345, 48771, 48211, 47663, 47128,
	46604, 46092, 45591, 45101, 44621, 44151, 43691, 43241, 42800, 42367, 41944, 41528, 41121,
	40722, 40330, 39946, 39569, 39200, 38837, 38480, 38131, 37787, 37450, 37118, 36793, 36473,
	36158, 35849, 35545, 35247, 34953, 34664, 34380, 34101, 33826, 33555, 33289, 33027};

/* Minus the logarithm of each, in Q0.64. */
FIXED_TABLE uint64_t reciprocal_logs[64] = {
	0x0000000000000000, 0x03f7d51627807b25, 0x07dfaec4162c727f, 0x0bb9b47b358e7559,
	0x0f8508600931532b, 0x1340c796ac516a38, 0x16f06a8afa8b45e3, 0x1a92193a589d6061,
	0x1e26276e8cf2acbf, 0x21ae18fa06a47685, 0x252a65f047ea4543, 0x28993ada3481c84e,
	0x2bfd70e1bfa76141, 0x2f56720453b1fd62, 0x32a3a53a792d0292, 0x35e6e69d3b47cbd0,
	0x391faf8f3d344203, 0x3c4d76dc8305b9f7, 0x3f70f8db7a9bbaa1, 0x428c4b89d8638b98,
	0x459c62af3f17d1b4, 0x48a4b3ef4bad9385, 0x4ba382eb8494c270, 0x4e985d55fcdf76a6,
	0x51858f08a37af51f, 0x5469561da9dfd653, 0x574616fdc226f018, 0x5a1a107afcd254b7,
	0x5ce64fdb7fbfb419, 0x5faa7cef02462818, 0x6267b61b9e28fb30, 0x651dac70b8e3d47a,
	0x67cc0fb31e612520, 0x6a728e6b0ea8a793, 0x6d125df0523c6a34, 0x6facc276b6b5e7ee,
	0x723e5f1f8a6766b2, 0x74cb99f815af5107, 0x775110133432711f, 0x79d01187d23dd1fa,
	0x7c49fd7ec41bb178, 0x7ebcfa3df8ec75ae, 0x812a6d2d31a7f5e2, 0x839072e206f8e274,
	0x85f2272231d3183b, 0x884f5cf17264b69a, 0x8aa4769905cdc99b, 0x8cf661a3961345ed,
	0x8f417af4a20561f1, 0x91890ebe121a0b4d, 0x93c9689579a7a4fc, 0x9605e36b273b687f,
	0x983e599a8a85ec7e, 0x9a70d0ed015690c7, 0x9c9eee9ab270cd3c, 0x9ec6af54823eefa6,
	0xa0eb9f42959539f9, 0xa30bbe1114f5ff13, 0xa526e2ede3f59ee7, 0xa73ce48f7563605b,
	0xa94f8934a02b24f7, 0xab5eb2ae3d245587, 0xad684a632717b697, 0xaf6e214b08f92fc2};

/* A number from 1 up, as 2^exponent * (1 + rest) / reciprocals[index]. `rest` is Q0.64. */
typedef struct Reduced
{
	int exponent;
	int index;
	uint64_t rest;
} Reduced;

static inline Reduced
reduce(uint64_t x, int scale)
{
	int length = bit_length(x | 1);
	uint64_t mantissa = x << (64 - length);
	Reduced reduced;

	reduced.exponent = length - 1 - scale;
	reduced.index = (int) (mantissa >> 57 & 63);

	uint64_t factor = reciprocals[reduced.index];

	reduced.rest = multiply_high(mantissa, factor) << 49 | (mantissa * factor) >> 15;
	return reduced;
}

/* ln(x / 2^scale) in Q6.58, for x / 2^scale from 1 up. */
static inline uint64_t
fixed_log(uint64_t x, int scale)
{
	Reduced reduced = reduce(x, scale);
	uint64_t z = reduced.rest, series = 0;

	/* ln(1 + z) = z - z^2 (1/2 - z (1/3 - ...)) */
#pragma GCC unroll 9
	for (int k = LOG_SERIES_DEGREE; k >= 2; k--)
		series = UINT64_MAX / k - multiply_high(z, series);
	series = z - multiply_high(z, multiply_high(z, series));
	return multiply_high((uint64_t) reduced.exponent << LOG_BITS, LOG_2_Q64) +
		   ((reciprocal_logs[reduced.index] + series) >> (64 - LOG_BITS));
}

/* 2^scale / x in Q0.64, for x / 2^scale from 4 up. */
static inline uint64_t
fixed_inverse(uint64_t x, int scale)
{
	Reduced reduced = reduce(x, scale);
	uint64_t power = reduced.rest, product = BIT(63) - (power >> 1);

	/* 1 / (1 + z) = (1 - z) (1 + z^2) (1 + z^4) (1 + z^8) */
	for (int i = 0; i < 3; i++)
	{
		power = multiply_high(power, power);
		product += multiply_high(product, power);
	}
	return multiply_high(product, (uint64_t) reciprocals[reduced.index] << 47) >>
		   (reduced.exponent - 2);
}

/* ln Gamma(x / 2^scale), for x / 2^scale from 1 up, by Stirling's series. */
static inline int64_t
fixed_log_gamma(uint64_t x, int scale)
{
	uint64_t one = BIT(scale), climbed = 0;

	for (; x < STIRLING_FROM * one; x += one)
		climbed += fixed_log(x, scale);

	uint64_t inverse = fixed_inverse(x, scale), square = multiply_high(inverse, inverse);
	uint64_t series = UINT64_MAX / 360360 * 691;

	series = UINT64_MAX / 1188 - multiply_high(square, series);
	series = UINT64_MAX / 1680 - multiply_high(square, series);
	series = UINT64_MAX / 1260 - multiply_high(square, series);
	series = UINT64_MAX / 360 - multiply_high(square, series);
	series = UINT64_MAX / 12 - multiply_high(square, series);

	uint64_t leading = multiply_high((x - one / 2) << (64 - LOG_BITS), fixed_log(x, scale));
	uint64_t small = (HALF_LOG_2PI_Q64 + multiply_high(inverse, series)) >> (64 - scale);

	return (int64_t) (leading + small) - (int64_t) (x + (climbed >> (LOG_BITS - scale)));
}

/* n ln n */
static inline int64_t
entropy_term(uint64_t count, int scale)
{
	return count == 0
			   ? 0
			   : (int64_t) multiply_high(count << (scale + 64 - LOG_BITS), fixed_log(count, 0));
}

/*
 * ln Gamma(n + a) - ln Gamma(1 + a), given the latter, and 0 for an empty cell. The score wants
 * ln Gamma(a) there; the host adds the missing ln a, since a can be too small for any scale.
 */
static inline int64_t
gamma_term(uint64_t count, uint64_t prior, int64_t at_one, int scale)
{
	return count <= 1 ? 0 : fixed_log_gamma((count << scale) + prior, scale) - at_one;
}

#endif
