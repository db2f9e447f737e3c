// Byte ranges: finding those of rows, joining neighbours, and the core's only I/O.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace rowfeed {

struct Ranges {
  std::vector<int64_t> offsets, lengths;
};

// `positions` gets where each given range starts once the joined ones are laid end to end.
Ranges coalesce(const int64_t* starts, const int64_t* ends, size_t count, int64_t gap, int64_t* positions);

// A row index, as `rowfeed.formats.row_index` stores it, or the parts of one that were read.
struct RowIndex {
  const uint8_t* bytes;
  size_t size;
  const int64_t *wraps, *wraps_end;
};

// Where ascending `rows` start and end, in the file of `size` bytes that begins at `base`. Each row's entry
// is at its `positions` in the index.
void row_extents(const RowIndex& index, const int64_t* positions, const int64_t* rows, size_t count,
                 int64_t base, int64_t size, int64_t* starts, int64_t* limits);

// Returns the bytes read, which fall short only at the file's end. Throws std::system_error.
int64_t read_ranges(int descriptor, const int64_t* offsets, const int64_t* lengths, size_t count,
                    uint8_t* out);

}  // namespace rowfeed
