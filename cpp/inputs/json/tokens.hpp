// The tokens of one line of JSON. Each function takes where a token starts, and returns where it ends: null
// if it is not valid, or is something rare that is left to Python's `json`.
//
// A line must end in CR or LF, which no token passes, and `kSlack` bytes after that must be readable.
#pragma once

#include "values/cell.hpp"

#if defined(__SSE2__) || defined(_M_X64)
#define ROWFEED_SSE2
#include <emmintrin.h>
#endif

namespace rowfeed::json {

inline const char* after_blanks(const char* at) {
  while (*at == ' ' || *at == '\t') ++at;
  return at;
}

inline const char* after_word(const char* at, std::string_view word) {
  return std::memcmp(at, word.data(), word.size()) ? nullptr : at + word.size();
}

// Calls `element(at)` for each element of the list that opens at `at`.
template <class Element>
const char* after_list(const char* at, Element element) {
  at = after_blanks(at + 1);
  if (*at == ']') return at + 1;
  while ((at = element(at))) {
    at = after_blanks(at);
    if (*at != ',') return *at == ']' ? at + 1 : nullptr;
    at = after_blanks(at + 1);
  }
  return nullptr;
}

// Calls `object(at)` for the object that a line holds. False unless that is all of the line.
template <class Object>
bool read_line(const char* at, Object object) {
  // Files that were joined have a byte order mark at each seam.
  if (const char* rest = after_word(at, "\xef\xbb\xbf")) at = rest;
  at = after_blanks(at);
  if (*at != '{' || !(at = object(at))) return false;
  at = after_blanks(at);
  return *at == '\n' || *at == '\r';
}

class Tokens {
 public:
  explicit Tokens(bool portable) : portable_(portable) {}

  // The line from `start` to `limit` in `text`, copied if it does not end as a line must.
  const char* line(std::string_view text, int64_t start, int64_t limit);

  // `text` gets what the string stands for.
  const char* after_string(const char* at, Cell& text) {
    const char* stop = next_special(at + 1);
    if (*stop != '"') return after_escaped(at + 1, stop, text);
    text = Cell(at + 1, size_t(stop - at - 1));
    return stop + 1;
  }

  // `is_whole` says that it has neither a point nor an exponent.
  const char* after_number(const char* at, bool& is_whole) const {
#ifdef ROWFEED_SSE2
    if (!portable_) {
      const size_t negative = *at == '-';
      const uint64_t others = (~(digits_at(at) | digits_at(at + 16) << 16)) - negative;
      const auto whole = size_t(trailing_zeros(others));
      is_whole = at[whole] != '.';
      const auto size = size_t(trailing_zeros(others & (others - !is_whole)));
      const bool lacks_digits = (whole == negative) | (size == whole + 1),
                 is_padded = (at[negative] == '0') & (whole > negative + 1);
      if (size < 32 && !(lacks_digits | is_padded | ((at[size] | 32) == 'e'))) return at + size;
    }
#endif
    return after_any_number(at, is_whole);
  }

  // Any value, which is checked and otherwise passed over.
  const char* after_value(const char* at, int depth = 0);
  // A key, its colon and the blanks round that.
  const char* after_key(const char* at, Cell& key);

  Scratch scratch;

 private:
#ifdef ROWFEED_SSE2
  static __m128i bytes_at(const char* at) { return _mm_loadu_si128(reinterpret_cast<const __m128i*>(at)); }
  static __m128i at_most(__m128i bytes, char most) {
    return _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(most)), bytes);
  }
  static uint64_t digits_at(const char* at) {
    return uint64_t(_mm_movemask_epi8(at_most(_mm_sub_epi8(bytes_at(at), _mm_set1_epi8('0')), 9)));
  }
  static uint64_t specials_at(const char* at) {
    const __m128i bytes = bytes_at(at), marks = _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')),
                                                             _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
    return uint64_t(_mm_movemask_epi8(_mm_or_si128(marks, at_most(bytes, ' ' - 1))));
  }
#endif

  // The next quote, backslash or control character.
  const char* next_special(const char* at) const {
#ifdef ROWFEED_SSE2
    for (; !portable_; at += 32)
      if (const uint64_t found = specials_at(at) | specials_at(at + 16) << 16)
        return at + trailing_zeros(found);
#endif
    while (*at != '"' && *at != '\\' && uint8_t(*at) >= ' ') ++at;
    return at;
  }

  const char* after_escaped(const char* begin, const char* stop, Cell& text);
  static const char* after_any_number(const char* at, bool& is_whole);

  bool portable_;
  std::string unescaped_;
};

}  // namespace rowfeed::json
