// A stored number as text, for where it is a category.
#pragma once

#include <charconv>
#include <cmath>
#include <cstdio>

#include "values/numbers.hpp"

namespace rowfeed {

inline Cell spelled(int64_t value, Scratch& scratch) {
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
