#include "inputs/levels.hpp"

#include <algorithm>
#include <stdexcept>

namespace rowfeed {

std::pair<size_t, bool> row_starts(const uint8_t* stored, size_t size, unsigned width, size_t count) {
  const auto next = [&, end = stored + size]() -> size_t {
    if (stored == end) throw std::invalid_argument("a page has too few repetition levels");
    return *stored++;
  };
  size_t zeros = 0, done = 0;
  bool first_is_zero = false;
  const auto add = [&](size_t level, size_t times) {
    times = std::min(times, count - done);
    if (!done) first_is_zero = !level;
    zeros += level ? 0 : times;
    done += times;
  };
  while (done < count) {
    size_t header = 0;
    for (size_t shift = 0, byte = 0x80; byte & 0x80 && shift < 35; shift += 7)
      header |= ((byte = next()) & 0x7f) << shift;
    if (header % 2 == 0) {
      add(next(), header / 2);
      continue;
    }
    for (size_t left = 8 * (header / 2), bits = 0, held = 0; left && done < count; --left) {
      if (held < width) {
        bits |= next() << held;
        held += 8;
      }
      add(bits % (size_t(1) << width), 1);
      bits >>= width;
      held -= width;
    }
  }
  return {zeros, first_is_zero};
}

}  // namespace rowfeed
