#include "base/simd.h"

SimdLevel
simd_supported(void)
{
#ifdef HAVE_X86_SIMD
	if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") ||
		!__builtin_cpu_supports("bmi2") || !__builtin_cpu_supports("popcnt"))
		return SIMD_SCALAR;
	if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
		__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
		__builtin_cpu_supports("avx512vpopcntdq"))
		return SIMD_AVX512;
	return SIMD_AVX2;
#else
	return SIMD_SCALAR;
#endif
}

/* AMD's CPUs before Zen 3 run PEXT in microcode, slower than shifts and masks. */
bool
simd_has_fast_pext(void)
{
#ifdef HAVE_X86_SIMD
	return !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h");
#else
	return false;
#endif
}

const char *
simd_name(SimdLevel level)
{
	static const char *const names[] = {"scalar", "avx2", "avx512"};

	return names[level];
}
