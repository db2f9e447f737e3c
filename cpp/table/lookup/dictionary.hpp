// Texts numbered in the order they were added.
#pragma once

#include "bits.hpp"
#include "values/cell.hpp"

namespace rowfeed {

// Stored schemas put categories into buckets by this hash, so it must never change.
inline uint64_t stable_hash(Cell text) {
  uint64_t hash = scramble(first_bytes(text.data(), text.size()) + text.size() * kGoldenRatio);
  for (size_t at = 8; at < text.size(); at += 8)
    hash = scramble(hash ^ first_bytes(text.data() + at, text.size() - at));
  return hash;
}

class Dictionary {
 public:
  static constexpr int32_t kAbsent = -1;

  Dictionary() = default;
  explicit Dictionary(const std::vector<std::string>& texts);

  void reserve(size_t count);

  size_t size() const { return ends_.size() - 1; }
  size_t bytes() const { return ends_.back(); }
  Cell operator[](size_t number) const {
    return {bytes_.data() + ends_[number], ends_[number + 1] - ends_[number]};
  }

  // The text's number, or `kAbsent`.
  int32_t find(Cell text) const;
  // The same for many, whose waits for memory then overlap.
  void find_all(const Cell* texts, size_t count, int32_t* numbers) const;
  int32_t find_or_add(Cell text);
  // Gives `text` the next number, even if it has one already. It needs no slack.
  void add(std::string_view text);

 private:
  // Texts of up to eight bytes are compared without leaving the slot.
  struct Slot {
    uint64_t head = 0;
    uint32_t size = 0, number_plus_one = 0;
  };

  template <size_t kWords>
  size_t place(Cell text, uint64_t hash) const;
  template <size_t kWords>
  void find_some(const Cell* texts, size_t count, int32_t* numbers) const;
  size_t place(Cell text) const;
  void append(std::string_view text);
  void enter(size_t number, size_t at);

  std::vector<Slot> slots_ = std::vector<Slot>(4);
  std::vector<size_t> ends_ = {0};
  std::vector<char> bytes_ = std::vector<char>(kSlack);
};

}  // namespace rowfeed
