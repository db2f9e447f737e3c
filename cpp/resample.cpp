#include "resample.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <vector>

namespace rowfeed {
namespace {

// A pixel is handled as four floats, the last one unused, so that compilers give it one vector register.
constexpr size_t kLanes = 4;

// Pixel `i` is the sum of `taps` old pixels from `first[i]` on, by the weights from `weights[i * taps]` on.
struct Filter {
  size_t taps;
  std::vector<size_t> first;
  std::vector<float> weights;
};

Filter triangle_filter(const Span& span) {
  const double step = (span.to - span.from) / double(span.count), reach = std::max(1.0, std::abs(step));
  const size_t taps = std::min(span.size, size_t(std::ceil(2 * reach)));
  Filter filter{taps, std::vector<size_t>(span.count), std::vector<float>(span.count * taps)};
  for (size_t i = 0; i < span.count; ++i) {
    const double centre = span.from + (double(i) + 0.5) * step - 0.5;
    const double first = std::clamp(std::floor(centre - reach) + 1, 0.0, double(span.size - taps));
    const auto height = [&](size_t tap) {
      return std::max(0.0, reach - std::abs(first + double(tap) - centre));
    };
    double total = 0;
    for (size_t tap = 0; tap < taps; ++tap) total += height(tap);
    for (size_t tap = 0; tap < taps; ++tap) filter.weights[i * taps + tap] = float(height(tap) / total);
    filter.first[i] = size_t(first);
  }
  return filter;
}

void blend_rows(const uint8_t* rows, size_t row_bytes, const float* weights, size_t taps, float* blend) {
  std::fill_n(blend, row_bytes, 0.0f);
  for (size_t tap = 0; tap < taps; ++tap, rows += row_bytes) {
    const float weight = weights[tap];
    if (weight == 0) continue;
    for (size_t i = 0; i < row_bytes; ++i) blend[i] += weight * float(rows[i]);
  }
}

template <class Count>
void blend_taps(const float* row, const Filter& filter, Count taps, float* __restrict blend) {
  const float* weights = filter.weights.data();
  for (const size_t first : filter.first) {
    const float* pixel = row + 3 * first;
    std::fill_n(blend, kLanes, 0.0f);
    for (size_t tap = 0; tap < taps; ++tap, pixel += 3, ++weights)
      for (size_t lane = 0; lane < kLanes; ++lane) blend[lane] += *weights * pixel[lane];
    blend += kLanes;
  }
}

// The usual counts of taps get unrolled loops.
void blend_columns(const float* row, const Filter& filter, float* blend) {
  if (filter.taps == 2) return blend_taps(row, filter, std::integral_constant<size_t, 2>(), blend);
  if (filter.taps == 3) return blend_taps(row, filter, std::integral_constant<size_t, 3>(), blend);
  if (filter.taps == 4) return blend_taps(row, filter, std::integral_constant<size_t, 4>(), blend);
  blend_taps(row, filter, filter.taps, blend);
}

void recolour(const Colours colours, size_t count, float* pixels) {
  for (size_t x = 0; x < count; ++x, pixels += kLanes) {
    const float red = pixels[0], green = pixels[1], blue = pixels[2];
    for (size_t channel = 0; channel < 3; ++channel) {
      const auto& share = colours[channel];
      pixels[channel] = share[0] * red + share[1] * green + share[2] * blue + share[3];
    }
  }
}

void to_bytes(const float* values, size_t count, uint8_t* bytes) {
  for (size_t i = 0; i < count; ++i) bytes[i] = uint8_t(std::min(std::max(int(values[i] + 0.5f), 0), 255));
}

}  // namespace

void resample(const uint8_t* pixels, const Span& across, const Span& down, const Colours* colours,
              bool transposed, uint8_t* out) {
  const Filter columns = triangle_filter(across), rows = triangle_filter(down);
  const size_t row_bytes = 3 * across.size;
  const size_t x_stride = transposed ? 3 * down.count : 3, y_stride = transposed ? 3 : 3 * across.count;
  std::vector<float> wide(row_bytes + 1), narrow(kLanes * across.count);
  std::vector<uint8_t> bytes(narrow.size());
  for (size_t y = 0; y < down.count; ++y) {
    blend_rows(pixels + rows.first[y] * row_bytes, row_bytes, &rows.weights[y * rows.taps], rows.taps,
               wide.data());
    blend_columns(wide.data(), columns, narrow.data());
    if (colours) recolour(*colours, across.count, narrow.data());
    to_bytes(narrow.data(), narrow.size(), bytes.data());
    const uint8_t* from = bytes.data();
    uint8_t* to = out + y * y_stride;
    for (size_t left = across.count; left > 0; --left, from += kLanes, to += x_stride)
      std::memcpy(to, from, 3);
  }
}

}  // namespace rowfeed
