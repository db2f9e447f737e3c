// Parquet's repetition levels, of which a 0 starts a row.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace rowfeed {

// How many of `count` levels of `width` bits are 0, and whether the first is. They are stored as runs, each
// of one level repeated or of packed levels. Throws `std::invalid_argument` if there are too few.
std::pair<size_t, bool> row_starts(const uint8_t* stored, size_t size, unsigned width, size_t count);

}  // namespace rowfeed
