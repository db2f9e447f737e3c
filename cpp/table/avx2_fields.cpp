// Finding separators, quotes and line ends with AVX2.
#include "table/avx2.hpp"

#ifdef ROWFEED_X86
namespace rowfeed {
namespace {

// The places of `byte`, CR and LF.
ROWFEED_AVX2 inline uint64_t where_any(__m256i text, char byte) {
  const __m256i line_ends = _mm256_or_si256(_mm256_cmpeq_epi8(text, _mm256_set1_epi8('\n')),
                                            _mm256_cmpeq_epi8(text, _mm256_set1_epi8('\r')));
  return uint32_t(
      _mm256_movemask_epi8(_mm256_or_si256(line_ends, _mm256_cmpeq_epi8(text, _mm256_set1_epi8(byte)))));
}

}  // namespace

ROWFEED_AVX2 void mark_avx2(const char* text, size_t words, Wanted wanted, uint64_t* out) {
  const char bytes[] = {wanted.first, wanted.second, wanted.third, '\n', '\r'};
  __m256i patterns[5];
  for (int k = 0; k < 5; ++k) patterns[k] = _mm256_set1_epi8(bytes[k]);
  for (; words; --words) {
    uint64_t bits = 0;
    for (int shift = 0; shift < 64; shift += 32, text += 32) {
      const __m256i block = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(text));
      __m256i found = _mm256_cmpeq_epi8(block, patterns[0]);
      for (int k = 1; k < 5; ++k) found = _mm256_or_si256(found, _mm256_cmpeq_epi8(block, patterns[k]));
      bits |= uint64_t(uint32_t(_mm256_movemask_epi8(found))) << shift;
    }
    *out++ = bits;
  }
}

// Separators are written down eight at a time, however many there are, so that few branches depend on them.
ROWFEED_AVX2 size_t split_avx2(const char* row, size_t size, char separator, char quote, uint32_t* starts,
                               Cell* out, size_t room) {
  if (size >> 31) return 0;
  size_t count = 1, end = 0;
  starts[0] = 0;
  for (uint32_t at = 0;; at += 64) {
    const __m256i low = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(row + at)),
                  high = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(row + at + 32));
    uint64_t stops = where_any(low, quote) | where_any(high, quote) << 32;
    if (size - at < 64) stops |= uint64_t(1) << (size - at);
    uint64_t separators = (where(low, separator) | where(high, separator) << 32) & (stops - 1) & ~stops;
    uint32_t* next = starts + count;
    count += size_t(_mm_popcnt_u64(separators));
    do {
      for (int k = 0; k < 8; ++k, separators = _blsr_u64(separators))
        *next++ = at + 1 + uint32_t(_tzcnt_u64(separators));
    } while (separators);
    if (count >= room) return 0;
    if (!stops) continue;
    end = at + _tzcnt_u64(stops);
    break;
  }
  if (end < size && row[end] != '\n' && row[end] != '\r') return 0;
  starts[count] = uint32_t(end + 1);
  for (size_t i = 0; i < count; ++i) out[i] = Cell(row + starts[i], starts[i + 1] - starts[i] - 1);
  return count;
}

}  // namespace rowfeed
#endif
