#include "packing.hpp"

#include <cstring>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

namespace rowfeed {
namespace {

constexpr int32_t kIgnored = -100;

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

void model_inputs(const int32_t* tokens, const uint8_t* begins, size_t blocks, size_t length, bool shifts,
                  int64_t* ids, int64_t* positions, int64_t* labels) {
  for (size_t block = 0; block < blocks; ++block) {
    const int32_t* targets = tokens + shifts;
    for (size_t i = 0; i < length; ++i) ids[i] = tokens[i] < 0 ? ~tokens[i] : tokens[i];
    for (size_t i = 0; i < length; ++i) labels[i] = targets[i] < 0 ? kIgnored : targets[i];
    for (size_t first = 0, end; first < length; first = end) {
      const auto* next = static_cast<const uint8_t*>(std::memchr(begins + first + 1, 1, length - first));
      end = next ? size_t(next - begins) : length;
      std::iota(positions + first, positions + end, int64_t(0));
      if (!shifts)
        labels[first] = kIgnored;
      else if (next)
        labels[end - 1] = kIgnored;
    }
    tokens += length + 1, begins += length + 1;
    ids += length, positions += length, labels += length;
  }
}

}  // namespace rowfeed
