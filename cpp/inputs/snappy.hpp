// Snappy's usual writers pack each 64 KiB by itself, so any such block can be unpacked without the others.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace rowfeed {

// Where the whole blocks of `block` unpacked bytes end in `stored`, which starts with one. `left` bytes are
// still to come. It throws if a block reaches into another.
std::vector<int64_t> snappy_blocks(const uint8_t* stored, size_t size, uint64_t block, uint64_t left);

}  // namespace rowfeed
