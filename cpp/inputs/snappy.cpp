#include "inputs/snappy.hpp"

#include <algorithm>
#include <stdexcept>

namespace rowfeed {

std::vector<int64_t> snappy_blocks(const uint8_t* stored, size_t size, uint64_t block, uint64_t left) {
  std::vector<int64_t> ends;
  for (uint64_t at = 0, made = 0; left && at < size;) {
    const unsigned tag = stored[at++], kind = tag % 4, small = tag / 4;
    const unsigned extra = kind == 0 ? std::max(small, 59u) - 59 : kind == 3 ? 4 : kind;
    if (extra > size - at) break;
    uint64_t number = 0;
    for (unsigned byte = 0; byte < extra; ++byte) number |= uint64_t(stored[at++]) << 8 * byte;
    const uint64_t length = kind == 1 ? small % 8 + 4 : (kind == 0 && extra ? number : small) + 1;
    const uint64_t distance = kind == 0 ? 0 : kind == 1 ? small / 8 << 8 | number : number;
    const uint64_t whole = std::min(block, left);
    if (distance > made || length > whole - made) throw std::invalid_argument("its blocks are not apart");
    if (kind == 0 && (at += length) > size) break;
    if ((made += length) == whole) {
      ends.push_back(int64_t(at));
      left -= made;
      made = 0;
    }
  }
  return ends;
}

}  // namespace rowfeed
