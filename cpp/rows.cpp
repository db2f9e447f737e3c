#include "rows.hpp"

#include <algorithm>
#include <stdexcept>

#include "bits.hpp"

namespace rowfeed {
namespace {

constexpr size_t kRowsAhead = 32, kBytesAhead = 256, kRunBytesAhead = 2048;

// Calls `copy(place, row)` with the offsets of each row in order, and at random within `scattered`.
template <class Copy>
void each_row(const uint8_t* scattered, size_t row_bytes, const int64_t* rows, size_t count, Copy copy) {
  const size_t reach = std::min(row_bytes, kBytesAhead) - 1;
  for (size_t i = 0; i < count; ++i) {
    const uint8_t* ahead = scattered + size_t(rows[std::min(i + kRowsAhead, count - 1)]) * row_bytes;
    for (size_t byte = 0; byte < reach; byte += kCacheLine) prefetch(ahead + byte);
    prefetch(ahead + reach);
    copy(i * row_bytes, size_t(rows[i]) * row_bytes);
  }
}

template <bool kScatters>
void copy_rows(const uint8_t* source, uint8_t* out, size_t row_bytes, const int64_t* rows, size_t count,
               size_t bound) {
  for (size_t i = 0; i < count; ++i)
    if (uint64_t(rows[i]) >= bound) throw std::out_of_range("row out of range");
  const auto by = [=](auto copy) {
    each_row(kScatters ? out : source, row_bytes, rows, count, [=](size_t in_order, size_t at_random) {
      copy(out + (kScatters ? at_random : in_order), source + (kScatters ? in_order : at_random));
    });
  };
  if (row_bytes == 0) return;
  if (row_bytes == 4) return by([](uint8_t* to, const uint8_t* from) { std::memcpy(to, from, 4); });
  if (row_bytes == 8) return by([](uint8_t* to, const uint8_t* from) { std::memcpy(to, from, 8); });
  if (row_bytes < 16 || row_bytes > kBytesAhead)
    return by([=](uint8_t* to, const uint8_t* from) { std::memcpy(to, from, row_bytes); });
  // A call of memcpy costs more than a short row does.
  by([last = row_bytes - 16](uint8_t* to, const uint8_t* from) {
    for (size_t at = 0; at < kBytesAhead && at < last; at += 16) std::memcpy(to + at, from + at, 16);
    std::memcpy(to + last, from + last, 16);
  });
}

}  // namespace

void gather(const uint8_t* source, size_t source_rows, size_t row_bytes, const int64_t* rows, size_t count,
            uint8_t* out) {
  copy_rows<false>(source, out, row_bytes, rows, count, source_rows);
}

void gather_runs(const uint8_t* source, size_t source_rows, size_t row_bytes, const int64_t* starts,
                 size_t count, size_t length, uint8_t* out) {
  for (size_t i = 0; i < count; ++i)
    if (length > source_rows || uint64_t(starts[i]) > source_rows - length)
      throw std::out_of_range("row out of range");
  const size_t size = length * row_bytes, reach = std::min(size, kRunBytesAhead);
  if (size == 0) return;
  const size_t runs_ahead = std::clamp(2 * kRunBytesAhead / reach, size_t(2), kRowsAhead);
  for (size_t i = 0; i < count; ++i, out += size) {
    const uint8_t* ahead = source + size_t(starts[std::min(i + runs_ahead, count - 1)]) * row_bytes;
    for (size_t byte = 0; byte < reach; byte += kCacheLine) prefetch(ahead + byte);
    prefetch(ahead + reach - 1);
    std::memcpy(out, source + size_t(starts[i]) * row_bytes, size);
  }
}

void scatter(const uint8_t* source, size_t out_rows, size_t row_bytes, const int64_t* places, size_t count,
             uint8_t* out) {
  copy_rows<true>(source, out, row_bytes, places, count, out_rows);
}

template <class Value, class Padded, class Flag>
void pad(const Value* values, const int64_t* starts, const int64_t* lengths, size_t count, size_t width,
         Padded filler, Padded* out, Flag* mask) {
  // Lengths come at random, so few loops depend on them.
  std::fill_n(out, count * width, filler);
  std::fill_n(mask, count * width, Flag(0));
  for (size_t row = 0; row < count; ++row, out += width, mask += width) {
    const size_t ahead = std::min(row + kRowsAhead / 2, count - 1);
    const size_t reach = std::min(size_t(lengths[ahead]), kBytesAhead / sizeof(Value));
    for (size_t part = 0; part <= 3; ++part) prefetch(values + starts[ahead] + reach * part / 3);
    const size_t length = std::min(size_t(lengths[row]), width);
    std::copy_n(values + starts[row], length, out);
    std::fill_n(mask, length, Flag(1));
  }
}

template void pad(const int32_t*, const int64_t*, const int64_t*, size_t, size_t, int64_t, int64_t*,
                  int64_t*);
template void pad(const int32_t*, const int64_t*, const int64_t*, size_t, size_t, int64_t, int64_t*, bool*);
template void pad(const float*, const int64_t*, const int64_t*, size_t, size_t, float, float*, bool*);

void normalize_pixels(const uint8_t* pixels, size_t images, size_t area, const float* scale,
                      const float* shift, float* out) {
  float levels[3][256];
  for (int channel = 0; channel < 3; ++channel)
    for (int level = 0; level < 256; ++level)
      levels[channel][level] = float(level) * scale[channel] + shift[channel];
  for (size_t image = 0; image < images; ++image, out += 3 * area)
    for (size_t pixel = 0; pixel < area; ++pixel, pixels += 3)
      for (size_t channel = 0; channel < 3; ++channel)
        out[channel * area + pixel] = levels[channel][pixels[channel]];
}

}  // namespace rowfeed
