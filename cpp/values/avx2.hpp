// The kernels for x86 processors with AVX2. Only these functions are compiled for it.
#pragma once

#include "values/kernels.hpp"

#if defined(__x86_64__) || defined(_M_X64)
#define ROWFEED_X86
#include <immintrin.h>

#ifdef _MSC_VER
#define ROWFEED_AVX2
#else
#define ROWFEED_AVX2 __attribute__((target("avx2,bmi,bmi2,fma,popcnt")))
#endif

namespace rowfeed {

ROWFEED_AVX2 void mark_avx2(const char* text, size_t words, Wanted wanted, uint64_t* out);
ROWFEED_AVX2 RegularRow split_avx2(const char* row, size_t size, char separator, char quote, uint32_t* starts,
                                   Cell* out, size_t room);
ROWFEED_AVX2 void parse_avx2(const Cell* cells, size_t stride, size_t count, char decimal, double* out);

ROWFEED_AVX2 inline uint64_t where(__m256i text, char byte) {
  return uint32_t(_mm256_movemask_epi8(_mm256_cmpeq_epi8(text, _mm256_set1_epi8(byte))));
}

}  // namespace rowfeed
#else
#define ROWFEED_AVX2
#endif
