/* Which vector instructions this CPU has. Nothing else in the engine probes it. */
#ifndef FPGAML_SIMD_H
#define FPGAML_SIMD_H

#include <stdbool.h>

typedef enum SimdLevel
{
	SIMD_SCALAR,
	SIMD_AVX2,
	SIMD_AVX512
} SimdLevel;

#ifdef __x86_64__
#include <immintrin.h>
#define HAVE_X86_SIMD 1
#define TARGET_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define TARGET_AVX512                                                                              \
	__attribute__((                                                                                \
		target("avx2,bmi,bmi2,popcnt,avx512f,avx512bw,avx512dq,avx512vl,avx512vpopcntdq")))
#endif

extern SimdLevel simd_supported(void);
extern bool simd_has_fast_pext(void);
extern const char *simd_name(SimdLevel level);

#endif
