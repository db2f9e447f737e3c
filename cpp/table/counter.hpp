// Counting distinct texts in bounded memory.
#pragma once

#include "table/lookup/dictionary.hpp"

namespace rowfeed {

class Counter {
 public:
  struct Entry {
    uint64_t count, first_row;
  };

  // Returns the text's number, or `Dictionary::kAbsent` once the texts are no longer kept.
  int32_t add(Cell text, uint64_t count, uint64_t row);
  void merge(const Counter& later, uint64_t row_shift);

  // Past either limit, forgets all the texts and goes on with an estimate of how many there are.
  void give_up_beyond(size_t most_texts, size_t most_bytes);
  // Keeps the `most` commonest texts; of those that tie, the first seen.
  void keep_commonest(size_t most);

  bool gave_up() const { return !sketch.empty(); }
  uint64_t distinct() const;

  Dictionary texts;
  std::vector<Entry> entries;
  std::vector<uint8_t> sketch;  // HyperLogLog registers
  static constexpr int kSketchBits = 14;

 private:
  void start_sketch();
  void add_to_sketch(Cell text);
};

}  // namespace rowfeed
