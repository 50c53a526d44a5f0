#include "count/bit_kernels.h"

static void
count_pairs_scalar(const RowSet *rows, const PlanePair *pairs, size_t n_pairs, uint64_t *counts)
{
	for (size_t i = 0; i < n_pairs; i++)
	{
		const uint64_t *first = rows->planes + pairs[i].first * rows->n_words;
		const uint64_t *second = rows->planes + pairs[i].second * rows->n_words;
		uint64_t count = 0;

		for (size_t w = 0; w < rows->n_words; w++)
			count += (uint64_t) count_bits(rows->mask[w] & first[w] & second[w])
					 << (rows->powers ? rows->powers[w] : 0);
		counts[i] = count;
	}
}

static ALWAYS_INLINE void
finish_split(RowSet *rows, const uint64_t *rest_mask, RowSet *inside, const uint64_t *inside_mask,
			 uint64_t n_bits, uint64_t weight)
{
	*inside = (RowSet){rows->planes, rows->n_words, inside_mask, rows->powers, n_bits, weight};
	rows->mask = rest_mask;
	rows->n_bits -= n_bits;
	rows->weight -= weight;
}

static ALWAYS_INLINE void
split_words(RowSet *rows, const uint64_t *plane, uint64_t *rest_mask, RowSet *inside,
			uint64_t *inside_mask)
{
	uint64_t n_bits = 0, weight = 0;

	for (size_t w = 0; w < rows->n_words; w++)
	{
		uint64_t taken = rows->mask[w] & plane[w];

		inside_mask[w] = taken;
		rest_mask[w] = rows->mask[w] ^ taken;
		n_bits += count_bits(taken);
		weight += (uint64_t) count_bits(taken) << (rows->powers ? rows->powers[w] : 0);
	}
	finish_split(rows, rest_mask, inside, inside_mask, n_bits, weight);
}

static void
split_scalar(RowSet *rows, const uint64_t *plane, uint64_t *rest_mask, RowSet *inside,
			 uint64_t *inside_mask)
{
	split_words(rows, plane, rest_mask, inside, inside_mask);
}

/* Stores the word being filled, and returns what the next step starts from. */
static ALWAYS_INLINE uint64_t
append_bits(const GatherStep *step, uint64_t bits, uint64_t pending, uint64_t *gathered)
{
	pending |= bits << step->offset;
	gathered[step->to] = pending;
	return (pending & step->keep) | bits >> 1 >> (63 - step->offset);
}

static void
gather_scalar(const GatherStep *steps, size_t n_steps, const uint64_t *plane, uint64_t *gathered)
{
	uint64_t pending = 0;

	for (const GatherStep *step = steps; step < steps + n_steps; step++)
	{
		uint64_t bits = 0;
		int at = 0;

		FOR_EACH_BIT(i, step->mask)
			bits |= (plane[step->from] >> i & 1) << at++;
		pending = append_bits(step, bits, pending, gathered);
	}
}

#ifdef HAVE_X86_SIMD

TARGET_AVX2 static void
gather_pext(const GatherStep *steps, size_t n_steps, const uint64_t *plane, uint64_t *gathered)
{
	uint64_t pending = 0;

	for (const GatherStep *step = steps; step < steps + n_steps; step++)
		pending = append_bits(step, _pext_u64(plane[step->from], step->mask), pending, gathered);
}

TARGET_AVX2 static void
split_avx2(RowSet *rows, const uint64_t *plane, uint64_t *rest_mask, RowSet *inside,
		   uint64_t *inside_mask)
{
	split_words(rows, plane, rest_mask, inside, inside_mask);
}

TARGET_AVX2 static ALWAYS_INLINE __m256i
load_avx2(const uint64_t *words)
{
	return _mm256_load_si256((const __m256i *) words);
}

/* Looks up each half of each byte (Mula, Kurz and Lemire, arXiv 1611.07612). */
TARGET_AVX2 static ALWAYS_INLINE __m256i
count_bits_avx2(__m256i words)
{
	__m256i table =
		_mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
	__m256i half = _mm256_set1_epi8(0x0f);
	__m256i low = _mm256_shuffle_epi8(table, words & half);
	__m256i high = _mm256_shuffle_epi8(table, _mm256_srli_epi16(words, 4) & half);

	return _mm256_sad_epu8(_mm256_add_epi8(low, high), _mm256_setzero_si256());
}

TARGET_AVX2 static void
count_pairs_avx2(const RowSet *rows, const PlanePair *pairs, size_t n_pairs, uint64_t *counts)
{
	RowSet set = *rows;

	for (size_t i = 0; i < n_pairs; i += PAIRS_AT_ONCE)
	{
		__m256i sums[PAIRS_AT_ONCE] = {0};

		for (size_t w = 0; w < set.n_words; w += 4)
#pragma GCC unroll 4
			for (int p = 0; p < PAIRS_AT_ONCE; p++)
			{
				const uint64_t *words = set.planes + w;
				__m256i bits = count_bits_avx2(
					load_avx2(set.mask + w) & load_avx2(words + pairs[i + p].first * set.n_words) &
					load_avx2(words + pairs[i + p].second * set.n_words));

				sums[p] += set.powers ? _mm256_sllv_epi64(bits, load_avx2(set.powers + w)) : bits;
			}

		__m256i front =
			_mm256_unpacklo_epi64(sums[0], sums[1]) + _mm256_unpackhi_epi64(sums[0], sums[1]);
		__m256i back =
			_mm256_unpacklo_epi64(sums[2], sums[3]) + _mm256_unpackhi_epi64(sums[2], sums[3]);

		_mm256_storeu_si256((__m256i *) (counts + i),
							_mm256_permute2x128_si256(front, back, 0x20) +
								_mm256_permute2x128_si256(front, back, 0x31));
	}
}

TARGET_AVX512 static ALWAYS_INLINE void
count_pairs_512(RowSet set, const PlanePair *pairs, size_t n_pairs, uint64_t *counts, bool weighted)
{
	for (size_t i = 0; i < n_pairs; i += PAIRS_AT_ONCE)
	{
		__m512i sums[PAIRS_AT_ONCE] = {0};

		for (size_t w = 0; w < set.n_words; w += VECTOR_WORDS)
#pragma GCC unroll 4
			for (int p = 0; p < PAIRS_AT_ONCE; p++)
			{
				const uint64_t *words = set.planes + w;
				__m512i bits = _mm512_popcnt_epi64(
					_mm512_load_si512(set.mask + w) &
					_mm512_load_si512(words + pairs[i + p].first * set.n_words) &
					_mm512_load_si512(words + pairs[i + p].second * set.n_words));

				sums[p] +=
					weighted ? _mm512_sllv_epi64(bits, _mm512_load_si512(set.powers + w)) : bits;
			}

		__m512i front =
			_mm512_unpacklo_epi64(sums[0], sums[1]) + _mm512_unpackhi_epi64(sums[0], sums[1]);
		__m512i back =
			_mm512_unpacklo_epi64(sums[2], sums[3]) + _mm512_unpackhi_epi64(sums[2], sums[3]);
		__m512i halves =
			_mm512_permutex2var_epi64(front, _mm512_setr_epi64(0, 1, 8, 9, 4, 5, 12, 13), back) +
			_mm512_permutex2var_epi64(front, _mm512_setr_epi64(2, 3, 10, 11, 6, 7, 14, 15), back);

		_mm256_storeu_si256((__m256i *) (counts + i),
							_mm512_castsi512_si256(halves) + _mm512_extracti64x4_epi64(halves, 1));
	}
}

TARGET_AVX512 static void
count_pairs_avx512(const RowSet *rows, const PlanePair *pairs, size_t n_pairs, uint64_t *counts)
{
	if (rows->powers)
		count_pairs_512(*rows, pairs, n_pairs, counts, true);
	else
		count_pairs_512(*rows, pairs, n_pairs, counts, false);
}

TARGET_AVX512 static void
split_avx512(RowSet *rows, const uint64_t *plane, uint64_t *rest_mask, RowSet *inside,
			 uint64_t *inside_mask)
{
	RowSet set = *rows;
	__m512i n_bits = _mm512_setzero_si512(), weight = n_bits;

	for (size_t w = 0; w < set.n_words; w += VECTOR_WORDS)
	{
		__m512i mask = _mm512_load_si512(set.mask + w);
		__m512i taken = mask & _mm512_load_si512(plane + w);
		__m512i bits = _mm512_popcnt_epi64(taken);

		_mm512_store_si512(inside_mask + w, taken);
		_mm512_store_si512(rest_mask + w, mask ^ taken);
		n_bits += bits;
		weight += set.powers ? _mm512_sllv_epi64(bits, _mm512_load_si512(set.powers + w)) : bits;
	}
	finish_split(rows, rest_mask, inside, inside_mask, _mm512_reduce_add_epi64(n_bits),
				 _mm512_reduce_add_epi64(weight));
}

#endif

BitKernels
bit_kernels(SimdLevel level)
{
	BitKernels kernels = {count_pairs_scalar, split_scalar, gather_scalar, 1.0, 20};

#ifdef HAVE_X86_SIMD
	if (level == SIMD_AVX2)
		kernels = (BitKernels){count_pairs_avx2, split_avx2, gather_scalar, 0.16, 20};
	if (level == SIMD_AVX512)
		kernels = (BitKernels){count_pairs_avx512, split_avx512, gather_scalar, 0.045, 20};
	if (level > SIMD_SCALAR && simd_has_fast_pext())
	{
		kernels.gather = gather_pext;
		kernels.gather_ns = 0.6;
	}
#endif
	return kernels;
}
