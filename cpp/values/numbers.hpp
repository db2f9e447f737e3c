// Text to double, correctly rounded, as Python's `float` gives it.
#pragma once

#include <limits>

#include "values/cell.hpp"

namespace rowfeed {

inline constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kExactPowers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                          1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                          1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
// A double holds every whole number below the first, and so all those with as few digits as the second.
inline constexpr double kExactWhole = 0x1p53;
inline constexpr size_t kExactDigits = 15;

struct NumberFormat {
  char decimal = '.';
  char thousands = 0;
};

// A sign, digits, a point and an exponent, and nothing else; otherwise NaN.
double parse_number(Cell text, char decimal);

// The same, also with thousands separators in their proper places, a typographic minus or full-width digits.
double parse_formatted(Cell text, NumberFormat format);

}  // namespace rowfeed
