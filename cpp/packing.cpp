#include "packing.hpp"

#include <map>
#include <vector>

#include "bits.hpp"
#include "values/avx2.hpp"

namespace rowfeed {
namespace {

constexpr int32_t kIgnored = -100;
constexpr size_t kBytesAhead = 2048;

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

// The documents that have no block yet, by size.
class Waiting {
 public:
  Waiting(const int64_t* sizes, size_t count) {
    for (size_t i = count; i-- > 0;) by_size_[sizes[i]].push_back(i);
  }
  bool empty() const { return by_size_.empty(); }

  // The size to put into `room` next, or -1 if none fits. Longest first alone would end each block with a gap
  // that no document is short enough for. So the last two are chosen to fill it, and the one before to let
  // them.
  int64_t choose(int64_t room) const {
    const int64_t longest = longest_within(room);
    if (longest < 0 || longest == room) return longest;
    if (const int64_t paired = longer_of_pair(room); paired >= 0) return paired;
    const int64_t sparing = longest_within(room - 2 * by_size_.begin()->first);
    return sparing >= 0 ? sparing : longest;
  }
  int64_t longest_within(int64_t room) const {
    const auto above = by_size_.upper_bound(room);
    return above == by_size_.begin() ? -1 : std::prev(above)->first;
  }
  size_t take(int64_t size) {
    const auto found = by_size_.find(size);
    const size_t document = found->second.back();
    found->second.pop_back();
    if (found->second.empty()) by_size_.erase(found);
    return document;
  }

 private:
  int64_t longer_of_pair(int64_t room) const {
    auto longer = by_size_.upper_bound(room - by_size_.begin()->first);
    for (int tries = 0; longer != by_size_.begin() && tries < kPairsTried; ++tries) {
      if (2 * (--longer)->first < room) break;
      const auto shorter = by_size_.find(room - longer->first);
      if (shorter != by_size_.end() && (shorter != longer || longer->second.size() > 1)) return longer->first;
    }
    return -1;
  }

  static constexpr int kPairsTried = 64;
  std::map<int64_t, std::vector<size_t>> by_size_;
};

}  // namespace

void best_fit(const int64_t* sizes, size_t count, int64_t capacity, int64_t* blocks) {
  int64_t made = 0;
  for (Waiting waiting(sizes, count); !waiting.empty(); ++made) {
    int64_t room = capacity;
    for (int64_t size = waiting.longest_within(room); size >= 0; size = waiting.choose(room -= size))
      blocks[waiting.take(size)] = made;
  }
  std::vector<int64_t> numbers(size_t(made), -1);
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
  if (uses_avx2(portable)) return write_inputs_avx2(blocks, out);
#endif
  write_inputs(blocks, out);
}

template void model_inputs(const Blocks<int32_t>&, const ModelInputs&, bool);
template void model_inputs(const Blocks<uint16_t>&, const ModelInputs&, bool);

}  // namespace rowfeed
