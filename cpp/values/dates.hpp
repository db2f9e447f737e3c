#pragma once

#include "values/cell.hpp"

namespace rowfeed {

// Days since 1970 in UTC, or NaN. `format` is "iso" or a strptime pattern with English names.
double parse_date(Cell text, std::string_view format);

}  // namespace rowfeed
