#include "resample.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <vector>

#include "bits.hpp"
#include "values/avx2.hpp"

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

// All below is inlined, so that the compiler vectorises it for each caller's instructions.
template <class Count>
ROWFEED_INLINE void blend_rows(const uint8_t* rows, size_t stride, size_t size, const float* weights,
                               Count taps, float* __restrict blend) {
  if constexpr (std::is_integral_v<Count>) {
    std::fill_n(blend, size, 0.0f);
    for (size_t tap = 0; tap < taps; ++tap, rows += stride) {
      const float weight = weights[tap];
      for (size_t i = 0; i < size; ++i) blend[i] += weight * float(rows[i]);
    }
  } else {
    for (size_t i = 0; i < size; ++i) {
      float sum = weights[0] * float(rows[i]);
      for (size_t tap = 1; tap < taps; ++tap) sum += weights[tap] * float(rows[tap * stride + i]);
      blend[i] = sum;
    }
  }
}

template <class Count>
ROWFEED_INLINE void blend_columns(const float* row, size_t stride, const Filter& filter, Count taps,
                                  float* __restrict blend) {
  const float* weights = filter.weights.data();
  for (const size_t first : filter.first) {
    const float* pixel = row + stride * first;
    float sum[kLanes] = {};
    for (size_t tap = 0; tap < taps; ++tap, pixel += stride, ++weights)
      for (size_t lane = 0; lane < kLanes; ++lane) sum[lane] += *weights * pixel[lane];
    std::memcpy(blend, sum, sizeof sum);
    blend += kLanes;
  }
}

ROWFEED_INLINE void recolour(const Colours colours, size_t count, float* pixels) {
  for (size_t x = 0; x < count; ++x, pixels += kLanes) {
    const float red = pixels[0], green = pixels[1], blue = pixels[2];
    for (size_t channel = 0; channel < 3; ++channel) {
      const auto& share = colours[channel];
      pixels[channel] = share[0] * red + share[1] * green + share[2] * blue + share[3];
    }
  }
}

ROWFEED_INLINE void to_bytes(const float* values, size_t count, uint8_t* __restrict bytes) {
  for (size_t i = 0; i < count; ++i) bytes[i] = uint8_t(std::min(std::max(int(values[i] + 0.5f), 0), 255));
}

template <size_t kTaps>
using Taps = std::integral_constant<size_t, kTaps>;

ROWFEED_INLINE void resample_any(const Pixels& pixels, const Span& across, const Span& down,
                                 const Colours* colours, bool transposed, uint8_t* out) {
  const Filter columns = triangle_filter(across), rows = triangle_filter(down);
  const size_t size = pixels.x_stride * (across.size - 1) + 3;
  const size_t x_stride = transposed ? 3 * down.count : 3, y_stride = transposed ? 3 : 3 * across.count;
  std::vector<float> wide(size + 1), narrow(kLanes * across.count);
  std::vector<uint8_t> bytes(narrow.size());
  for (size_t y = 0; y < down.count; ++y) {
    const uint8_t* first = pixels.data + rows.first[y] * pixels.y_stride;
    const float* weights = &rows.weights[y * rows.taps];
    // The usual counts of taps get unrolled loops.
    switch (rows.taps) {
      case 2:
        blend_rows(first, pixels.y_stride, size, weights, Taps<2>(), wide.data());
        break;
      case 3:
        blend_rows(first, pixels.y_stride, size, weights, Taps<3>(), wide.data());
        break;
      case 4:
        blend_rows(first, pixels.y_stride, size, weights, Taps<4>(), wide.data());
        break;
      default:
        blend_rows(first, pixels.y_stride, size, weights, rows.taps, wide.data());
    }
    switch (columns.taps) {
      case 2:
        blend_columns(wide.data(), pixels.x_stride, columns, Taps<2>(), narrow.data());
        break;
      case 3:
        blend_columns(wide.data(), pixels.x_stride, columns, Taps<3>(), narrow.data());
        break;
      case 4:
        blend_columns(wide.data(), pixels.x_stride, columns, Taps<4>(), narrow.data());
        break;
      default:
        blend_columns(wide.data(), pixels.x_stride, columns, columns.taps, narrow.data());
    }
    if (colours) recolour(*colours, across.count, narrow.data());
    to_bytes(narrow.data(), narrow.size(), bytes.data());
    const uint8_t* from = bytes.data();
    uint8_t* to = out + y * y_stride;
    size_t left = across.count;
    // One wide store is cheaper than two narrow ones, and the next pixel writes over its last byte.
    for (; left > 1 && !transposed; --left, from += kLanes, to += 3) std::memcpy(to, from, kLanes);
    for (; left > 0; --left, from += kLanes, to += x_stride) std::memcpy(to, from, 3);
  }
}

#ifdef ROWFEED_X86
ROWFEED_AVX2 void resample_avx2(const Pixels& pixels, const Span& across, const Span& down,
                                const Colours* colours, bool transposed, uint8_t* out) {
  resample_any(pixels, across, down, colours, transposed, out);
}
#endif

}  // namespace

void resample(const Pixels& pixels, const Span& across, const Span& down, const Colours* colours,
              bool transposed, uint8_t* out, [[maybe_unused]] bool portable) {
#ifdef ROWFEED_X86
  if (uses_avx2(portable)) return resample_avx2(pixels, across, down, colours, transposed, out);
#endif
  resample_any(pixels, across, down, colours, transposed, out);
}

}  // namespace rowfeed
