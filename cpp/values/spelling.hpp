// A number as text, for where it is a category.
#pragma once

#include <charconv>
#include <cmath>
#include <cstdio>

#include "values/numbers.hpp"

namespace rowfeed {

// "3.0" is "3", as a spreadsheet writes whole numbers in a column with gaps.
inline Cell without_zero_fraction(Cell text) {
  const size_t last = text.find_last_not_of('0');
  return last != Cell::npos && last > 0 && text[last] == '.' ? text.substr(0, last) : text;
}

// A number below 10^8, halved three times into its digits, with no branch on their count.
inline Cell spelled_short(uint64_t value, Scratch& scratch) {
  uint64_t parts = value / 10'000 | value % 10'000 << 32;
  const uint64_t hundreds = parts * 10'486 >> 20 & 0x7f0000007f;
  parts = (parts - 100 * hundreds) << 16 | hundreds;
  const uint64_t tens = parts * 103 >> 10 & 0x000f000f000f000f;
  parts = (parts - 10 * tens) << 8 | tens;
  const auto zeros = size_t(trailing_zeros(parts | uint64_t(1) << 56)) / 8;
  const uint64_t digits = (parts + 0x3030303030303030) >> 8 * zeros;
  return {static_cast<char*>(std::memcpy(scratch.reserve(8), &digits, 8)), 8 - zeros};
}

inline Cell spelled(int64_t value, Scratch& scratch) {
  if (uint64_t(value) < 100'000'000) return spelled_short(uint64_t(value), scratch);
  char text[24];
  return scratch.keep({text, size_t(std::to_chars(text, text + sizeof text, value).ptr - text)});
}

template <class Real>
Cell spelled_real(Real value, Scratch& scratch) {
  if (value != value) return kEmptyCell;
  if (std::fabs(value) < 1e18 && value == std::trunc(value)) return spelled(int64_t(value), scratch);
  char text[32];
  for (int digits = std::numeric_limits<Real>::digits10;; ++digits) {
    const Cell cell(text, size_t(std::snprintf(text, sizeof text, "%.*g", digits, double(value))));
    std::replace(text, text + cell.size(), ',', '.');  // the locale's decimal mark
    if (digits == std::numeric_limits<Real>::max_digits10 || Real(parse_number(cell, '.')) == value)
      return scratch.keep(cell);
  }
}

}  // namespace rowfeed
