// Numbers as people write them: with a currency or a unit, or negative as in accounts.
#pragma once

#include "values/numbers.hpp"

namespace rowfeed {

struct AmountFormat {
  NumberFormat marks;
  std::string unit;  // before or after the digits; "%" also divides by 100
  // Beside 5% or 1.5K, a bare 7 could be on either scale. Only nought is the same on both.
  bool needs_unit = false;
};

// `text` is trimmed. NaN if it is no such amount.
double parse_amount(Cell text, const AmountFormat& format);

}  // namespace rowfeed
