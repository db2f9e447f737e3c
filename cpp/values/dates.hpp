#pragma once

#include "values/cell.hpp"

namespace rowfeed {

// Days since 1970 in UTC, or NaN. `format` is "iso", a strptime pattern with English names, or an order.
// The orders are "dmy", "mdy" and "ymd". They take any usual marks, month names and time of day, and say only
// how to read three numbers of which the first is no four-digit year. "unambiguous" refuses those.
double parse_date(Cell text, std::string_view format);

}  // namespace rowfeed
