// Copying decoded rows into batches.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rowfeed {

void gather(const uint8_t* source, size_t source_rows, size_t row_bytes, const int64_t* rows, size_t count,
            uint8_t* out);
// `length` rows from each of `starts`. The runs may overlap.
void gather_runs(const uint8_t* source, size_t source_rows, size_t row_bytes, const int64_t* starts,
                 size_t count, size_t length, uint8_t* out);
void scatter(const uint8_t* source, size_t out_rows, size_t row_bytes, const int64_t* places, size_t count,
             uint8_t* out);
// For tokens, for a sequence's ids and for its numbers.
template <class Value, class Padded, class Flag>
void pad(const Value* values, const int64_t* starts, const int64_t* lengths, size_t count, size_t width,
         Padded filler, Padded* out, Flag* mask);
void normalize_pixels(const uint8_t* pixels, size_t images, size_t area, const float* scale,
                      const float* shift, float* out);

}  // namespace rowfeed
