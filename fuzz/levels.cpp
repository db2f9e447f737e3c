// Parquet's repetition levels start as many rows as a plain decoder finds.
#include "inputs/levels.hpp"

#include <optional>

#include "input.hpp"

using Starts = std::optional<std::pair<size_t, bool>>;

Starts bit_by_bit(const std::vector<uint8_t>& stored, unsigned width, size_t count) {
  size_t bit = 0, zeros = 0, done = 0;
  bool first_is_zero = false;
  const auto take = [&](unsigned bits) {
    size_t value = 0;
    for (unsigned k = 0; k < bits; ++k, ++bit) value |= size_t(stored.at(bit / 8) >> bit % 8 & 1) << k;
    return value;
  };
  try {
    while (done < count) {
      size_t header = 0;
      for (unsigned shift = 0; shift < 35; shift += 7) {
        header |= take(7) << shift;
        if (!take(1)) break;
      }
      const bool is_packed = header & 1;
      const size_t times = is_packed ? 1 : header >> 1, values = is_packed ? 8 * (header >> 1) : 1;
      for (size_t k = 0; k < values && done < count; ++k) {
        const size_t level = take(is_packed ? width : 8), taken = std::min(times, count - done);
        if (taken && !done) first_is_zero = !level;
        zeros += level ? 0 : taken, done += taken;
      }
    }
  } catch (const std::out_of_range&) {
    return {};
  }
  return {{zeros, first_is_zero}};
}

void fuzz(Input& input) {
  const auto width = unsigned(input.number(1, 8));
  const size_t count = input.flag() ? input.number(0, SIZE_MAX) : input.number(0, 4095);
  const auto stored = input.rest<uint8_t>();
  Starts found;
  try {
    found = rowfeed::row_starts(stored.data(), stored.size(), width, count);
  } catch (const std::invalid_argument&) {
  }
  CHECK(found == bit_by_bit(stored, width, count));
}
