#include "table/counter.hpp"

#include <cmath>
#include <numeric>

namespace rowfeed {

int32_t Counter::add(Cell text, uint64_t count, uint64_t row) {
  if (gave_up()) {
    add_to_sketch(text);
    return Dictionary::kAbsent;
  }
  const int32_t number = texts.find_or_add(text);
  if (size_t(number) == entries.size()) entries.push_back({0, row});
  entries[size_t(number)].count += count;
  return number;
}

void Counter::merge(const Counter& later, uint64_t row_shift) {
  if (entries.empty() && !gave_up() && row_shift == 0) return void(*this = later);
  if (later.gave_up()) start_sketch();
  for (size_t k = 0; k < later.sketch.size(); ++k) sketch[k] = std::max(sketch[k], later.sketch[k]);
  std::vector<Cell> theirs(later.entries.size());
  std::vector<int32_t> numbers(theirs.size());
  for (size_t k = 0; k < theirs.size(); ++k) theirs[k] = later.texts[k];
  texts.find_all(theirs.data(), theirs.size(), numbers.data());
  for (size_t k = 0; k < theirs.size(); ++k) {
    if (numbers[k] == Dictionary::kAbsent) {
      add(theirs[k], later.entries[k].count, later.entries[k].first_row + row_shift);
    } else {
      entries[size_t(numbers[k])].count += later.entries[k].count;
    }
  }
}

void Counter::give_up_beyond(size_t most_texts, size_t most_bytes) {
  constexpr size_t kBytesBesideText = 96;
  if (entries.size() > most_texts || texts.bytes() + kBytesBesideText * entries.size() > most_bytes)
    start_sketch();
}

void Counter::keep_commonest(size_t most) {
  std::vector<size_t> order(entries.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return entries[a].count > entries[b].count; });
  order.resize(std::min(most, order.size()));
  Counter kept;
  for (const size_t k : order) kept.add(texts[k], entries[k].count, entries[k].first_row);
  *this = std::move(kept);
}

uint64_t Counter::distinct() const {
  if (!gave_up()) return entries.size();
  double harmonic = 0;
  for (const uint8_t rank : sketch) harmonic += std::ldexp(1, -rank);
  const auto size = double(sketch.size()), unused = double(std::count(sketch.begin(), sketch.end(), 0));
  const double estimate = 0.7213 * size * size / harmonic;
  return uint64_t(std::llround(estimate < 3 * size && unused ? size * std::log(size / unused) : estimate));
}

void Counter::start_sketch() {
  sketch.resize(size_t(1) << kSketchBits);
  for (size_t k = 0; k < entries.size(); ++k) add_to_sketch(texts[k]);
  texts = {};
  entries = std::vector<Entry>();  // assigning {} would keep the memory
}

void Counter::add_to_sketch(Cell text) {
  const uint64_t hash = stable_hash(text);
  uint8_t& rank = sketch[hash >> (64 - kSketchBits)];
  rank = std::max(rank, uint8_t(1 + trailing_zeros(hash | uint64_t(1) << (64 - kSketchBits))));
}

}  // namespace rowfeed
