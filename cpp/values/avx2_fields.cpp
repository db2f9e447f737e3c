// Finding separators, quotes and line ends with AVX2.
#include "values/avx2.hpp"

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

// Follows a row's quotes 64 bytes at a time. Each argument has a bit for each byte.
struct Quoting {
  // The separators that lie outside quotes.
  uint64_t outside(uint64_t separators, uint64_t quotes, uint64_t stops) {
    uint64_t inside = quotes;  // from each opening quote up to its closing one
    for (int shift = 1; shift < 64; shift *= 2) inside ^= inside << shift;
    inside ^= open;
    separators &= ~inside;
    const uint64_t opening = quotes & inside, closing = quotes & ~inside,
                   follows_closing = closing << 1 | after_closing;
    misplaced |= opening & ~(separators << 1 | after_separator | follows_closing);
    misplaced |= follows_closing & ~(separators | opening | stops);
    doubled |= opening & follows_closing;
    open = 0 - (inside >> 63);
    after_closing = closing >> 63;
    after_separator = separators >> 63;
    return separators;
  }

  uint64_t doubled = 0, misplaced = 0;                        // not 0 once there was such a quote
  uint64_t open = 0, after_closing = 0, after_separator = 1;  // how the last 64 bytes ended
};

// Separators are written down eight at a time, however many there are, so that few branches depend on them.
// A row starts again with `kQuoted` at its first quote, so that rows without one pay nothing for them.
template <bool kQuoted>
ROWFEED_AVX2 RegularRow split(const char* row, size_t size, char separator, char quote, uint32_t* starts,
                              Cell* out, size_t room) {
  const char stop = kQuoted ? '\n' : quote;
  size_t count = 1, end = 0;
  Quoting quoting;
  starts[0] = 0;
  for (uint32_t at = 0;; at += 64) {
    const __m256i low = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(row + at)),
                  high = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(row + at + 32));
    uint64_t stops = where_any(low, stop) | where_any(high, stop) << 32;
    if (size - at < 64) stops |= uint64_t(1) << (size - at);
    const uint64_t in_row = (stops - 1) & ~stops;
    uint64_t separators = (where(low, separator) | where(high, separator) << 32) & in_row;
    if constexpr (kQuoted)
      separators =
          quoting.outside(separators, (where(low, quote) | where(high, quote) << 32) & in_row, stops);
    uint32_t* next = starts + count;
    count += size_t(_mm_popcnt_u64(separators));
    do {
      for (int k = 0; k < 8; ++k, separators = _blsr_u64(separators))
        *next++ = at + 1 + uint32_t(_tzcnt_u64(separators));
    } while (separators);
    if (count >= room) return {};
    if (!stops) continue;
    end = at + _tzcnt_u64(stops);
    break;
  }
  if (!kQuoted && end < size && row[end] != '\n' && row[end] != '\r')
    return split<true>(row, size, separator, quote, starts, out, room);
  if (quoting.misplaced | quoting.open) return {};
  starts[count] = uint32_t(end + 1);
  for (size_t i = 0; i < count; ++i) {
    const size_t length = starts[i + 1] - starts[i] - 1;
    const size_t quoted = kQuoted & (length > 0) & (row[starts[i]] == quote);
    out[i] = Cell(row + starts[i] + quoted, length - 2 * quoted);
  }
  return {count, quoting.doubled != 0};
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

ROWFEED_AVX2 RegularRow split_avx2(const char* row, size_t size, char separator, char quote, uint32_t* starts,
                                   Cell* out, size_t room) {
  return size >> 31 ? RegularRow{} : split<false>(row, size, separator, quote, starts, out, room);
}

}  // namespace rowfeed
#endif
