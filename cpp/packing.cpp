#include "packing.hpp"

#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "bits.hpp"
#include "values/avx2.hpp"

namespace rowfeed {
namespace {

constexpr int32_t kIgnored = -100;
constexpr size_t kCacheLine = 64, kBytesAhead = 2048;

// Inlined, so that the compiler vectorises it for each caller's instructions.
template <class Token>
ROWFEED_INLINE void write_inputs(const Blocks<Token>& blocks, const ModelInputs& out) {
  const size_t length = blocks.length;
  for (size_t block = 0; block < blocks.count; ++block) {
    const Token* tokens = blocks.tokens.values + blocks.tokens.starts[block];
    if (block + 1 < blocks.count) {  // shuffled blocks lie far apart
      const Token* next = blocks.tokens.values + blocks.tokens.starts[block + 1];
      const size_t reach = std::min(size_t(blocks.tokens.lengths[block + 1]), kBytesAhead / sizeof(Token));
      for (size_t i = 0; i < reach; i += kCacheLine / sizeof(Token)) prefetch(next + i);
    }
    const int32_t* begins = blocks.begins.values + blocks.begins.starts[block];
    const size_t held = size_t(blocks.tokens.lengths[block]), used = std::min(held, length);
    const size_t documents = size_t(blocks.begins.lengths[block]);
    int64_t *ids = out.ids + block * length, *positions = out.positions + block * length,
            *labels = out.labels + block * length;
    for (size_t i = 0; i < used; ++i) ids[i] = std::max<int32_t>(tokens[i], ~int32_t(tokens[i]));
    const size_t labelled = std::min(held - (held && blocks.shifts), length);
    for (size_t i = 0; i < labelled; ++i) {
      const int32_t target = tokens[i + blocks.shifts];
      labels[i] = target < 0 ? kIgnored : target;
    }
    std::fill(ids + used, ids + length, blocks.pad_id);
    std::fill(labels + labelled, labels + length, int64_t(kIgnored));
    for (size_t document = 0, first = 0; first < length; ++document) {
      const size_t end = document + 1 < documents ? size_t(begins[document + 1])
                         : first < used           ? held
                                                  : length;
      for (size_t i = first, stop = std::min(end, length); i < stop; ++i) positions[i] = int64_t(i - first);
      if (const size_t edge = blocks.shifts ? end - 1 : first; edge < length) labels[edge] = kIgnored;
      first = end;
    }
  }
}

#ifdef ROWFEED_X86
template <class Token>
ROWFEED_AVX2 void write_inputs_avx2(const Blocks<Token>& blocks, const ModelInputs& out) {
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

template <class Token>
void model_inputs(const Blocks<Token>& blocks, const ModelInputs& out, [[maybe_unused]] bool portable) {
#ifdef ROWFEED_X86
  static const bool supported = has_avx2();
  if (supported && !portable) return write_inputs_avx2(blocks, out);
#endif
  write_inputs(blocks, out);
}

template void model_inputs(const Blocks<int32_t>&, const ModelInputs&, bool);
template void model_inputs(const Blocks<uint16_t>&, const ModelInputs&, bool);

}  // namespace rowfeed
