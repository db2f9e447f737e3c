// The blocks found in a Snappy stream unpack one by one, and its start alone gives the same first ones.
#include "inputs/snappy.hpp"

#include "input.hpp"

// How many bytes these elements unpack to, by the format's description. None may look back past the first.
uint64_t unpacked_size(const uint8_t* at, const uint8_t* end) {
  const auto take = [&](unsigned bytes) {
    CHECK(bytes <= end - at);
    uint64_t number = 0;
    for (unsigned k = 0; k < bytes; ++k) number += uint64_t(*at++) << 8 * k;
    return number;
  };
  uint64_t made = 0;
  while (at < end) {
    const uint64_t tag = take(1), high = tag >> 2;
    if ((tag & 3) == 0) {
      const uint64_t size = 1 + (high < 60 ? high : take(unsigned(high - 59)));
      CHECK(size <= uint64_t(end - at));
      at += size, made += size;
    } else if ((tag & 3) == 1) {
      CHECK((tag >> 5) * 256 + take(1) <= made);
      made += 4 + (high & 7);
    } else {
      CHECK(take((tag & 3) == 2 ? 2 : 4) <= made);
      made += 1 + high;
    }
  }
  return made;
}

void fuzz(Input& input) {
  const uint64_t block = input.flag() ? 65536 : input.number(0, 255);
  const uint64_t size = input.flag() ? UINT64_MAX : input.number(0, 65535);
  const size_t cut = input.number(0, 255);
  const auto stored = input.rest<uint8_t>();
  std::vector<int64_t> ends;
  try {
    ends = rowfeed::snappy_blocks(stored.data(), stored.size(), block, size);
  } catch (const std::invalid_argument&) {
    return;
  }
  for (size_t k = 0; k < ends.size(); ++k) {
    CHECK(size_t(ends[k]) <= stored.size());
    const uint8_t* const start = stored.data() + (k ? ends[k - 1] : 0);
    CHECK(unpacked_size(start, stored.data() + ends[k]) == std::min(block, size - k * block));
  }
  const std::vector<uint8_t> head(stored.begin(), stored.begin() + std::min(cut, stored.size()));
  const auto first = rowfeed::snappy_blocks(head.data(), head.size(), block, size);
  CHECK(first == std::vector(ends.begin(), std::upper_bound(ends.begin(), ends.end(), int64_t(head.size()))));
}
