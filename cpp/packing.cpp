#include "packing.hpp"

#include <cstring>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "values/avx2.hpp"

namespace rowfeed {
namespace {

constexpr int32_t kIgnored = -100;

// Inlined, so that the compiler vectorises it for each caller's instructions.
[[gnu::always_inline]] inline void write_inputs(const Blocks& blocks, const ModelInputs& out) {
  const size_t length = blocks.length;
  for (size_t block = 0; block < blocks.count; ++block) {
    const int32_t *tokens = blocks.tokens + block * (length + 1), *targets = tokens + blocks.shifts;
    const uint8_t* begins = blocks.begins + block * (length + 1);
    int64_t *ids = out.ids + block * length, *positions = out.positions + block * length,
            *labels = out.labels + block * length;
    for (size_t i = 0; i < length; ++i) ids[i] = std::max(tokens[i], ~tokens[i]);
    for (size_t i = 0; i < length; ++i) labels[i] = targets[i] < 0 ? kIgnored : targets[i];
    for (size_t first = 0, end; first < length; first = end) {
      const auto* next = static_cast<const uint8_t*>(std::memchr(begins + first + 1, 1, length - first));
      end = next ? size_t(next - begins) : length;
      for (size_t i = first; i < end; ++i) positions[i] = int64_t(i - first);
      if (!blocks.shifts)
        labels[first] = kIgnored;
      else if (next)
        labels[end - 1] = kIgnored;
    }
  }
}

#ifdef ROWFEED_X86
ROWFEED_AVX2 void write_inputs_avx2(const Blocks& blocks, const ModelInputs& out) {
  write_inputs(blocks, out);
}
#endif

}  // namespace

void best_fit(const int64_t* sizes, size_t count, int64_t capacity, int64_t* blocks) {
  std::vector<size_t> longest_first(count);
  std::iota(longest_first.begin(), longest_first.end(), size_t(0));
  std::stable_sort(longest_first.begin(), longest_first.end(),
                   [&](size_t a, size_t b) { return sizes[a] > sizes[b]; });
  std::set<std::pair<int64_t, int64_t>> rooms;  // each block's room, and its number
  for (const size_t document : longest_first) {
    auto tightest = rooms.lower_bound({sizes[document], 0});
    if (tightest == rooms.end()) tightest = rooms.emplace(capacity, int64_t(rooms.size())).first;
    auto room = rooms.extract(tightest);
    room.value().first -= sizes[document];
    blocks[document] = room.value().second;
    rooms.insert(std::move(room));
  }
  std::vector<int64_t> numbers(rooms.size(), -1);
  int64_t seen = 0;
  for (size_t i = 0; i < count; ++i) {
    int64_t& number = numbers[size_t(blocks[i])];
    if (number < 0) number = seen++;
    blocks[i] = number;
  }
}

void model_inputs(const Blocks& blocks, const ModelInputs& out, [[maybe_unused]] bool portable) {
#ifdef ROWFEED_X86
  static const bool supported = has_avx2();
  if (supported && !portable) return write_inputs_avx2(blocks, out);
#endif
  write_inputs(blocks, out);
}

}  // namespace rowfeed
