// Cropping, resizing, turning and recolouring a picture in one pass.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace rowfeed {

// One direction of a picture: `count` pixels are made from the `size` that it has, between `from` and `to`.
// If `to` is the lower, the picture is mirrored.
struct Span {
  size_t size, count;
  double from, to;
};

// Red, green and blue bytes. The strides are in bytes, from one pixel to the next.
struct Pixels {
  const uint8_t* data;
  size_t x_stride, y_stride;
};

// For red, green and blue: the share of each old channel, and a constant.
using Colours = std::array<std::array<float, 4>, 3>;

// Resample RGB bytes with an antialiased bilinear filter, as Pillow's BILINEAR does. `out` has `down.count`
// rows of `across.count` pixels, or the reverse if `transposed`. `colours` may be null.
void resample(const Pixels& pixels, const Span& across, const Span& down, const Colours* colours,
              bool transposed, uint8_t* out, bool portable);

}  // namespace rowfeed
