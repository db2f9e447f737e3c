// Texts numbered in the order they were added.
#pragma once

#include "bits.hpp"
#include "values/cell.hpp"

namespace rowfeed {

// A cell with its hash. Stored schemas put categories into buckets by this hash, so it must never change.
struct Key {
  Key() = default;
  explicit Key(Cell cell)
      : text(cell),
        head(first_bytes(cell.data(), cell.size())),
        hash(scramble(head + cell.size() * kGoldenRatio)) {
    for (size_t at = 8; at < cell.size(); at += 8)
      hash = scramble(hash ^ first_bytes(cell.data() + at, cell.size() - at));
  }

  Cell text;
  uint64_t head, hash;
};

class Dictionary {
 public:
  Dictionary() = default;
  explicit Dictionary(const std::vector<std::string>& texts) {
    reserve(texts.size());
    for (const std::string& text : texts) add(text);
  }

  // Only while it is empty.
  void reserve(size_t count) { slots_.resize(size_t(4) << bit_width(count)); }

  size_t size() const { return ends_.size() - 1; }
  Cell operator[](size_t number) const {
    return {bytes_.data() + ends_[number], ends_[number + 1] - ends_[number]};
  }

  // The text's number, or -1.
  int64_t find(const Key& key) const { return int64_t(slots_[place(key)].number_plus_one) - 1; }
  void expect(const Key& key) const { prefetch(&slots_[key.hash & (slots_.size() - 1)]); }

  // Gives `text` the next number, even if it has one already.
  void add(std::string_view text) {
    bytes_.insert(ends_.back(), text);
    ends_.push_back(ends_.back() + text.size());
    if (2 * size() <= slots_.size()) return enter(size() - 1);
    slots_.assign(4 * slots_.size(), Slot{});
    for (size_t number = 0; number < size(); ++number) enter(number);
  }

 private:
  // Texts of up to eight bytes are compared without leaving the slot.
  struct Slot {
    uint64_t head = 0;
    uint32_t size = 0, number_plus_one = 0;
  };

  size_t place(const Key& key) const {
    for (size_t at = key.hash;; ++at) {
      const Slot& slot = slots_[at &= slots_.size() - 1];
      // Found and absent end the search by one branch, which is then easy to predict.
      const bool alike = (slot.head == key.head) & (slot.size == key.text.size());
      if (!(alike | !slot.number_plus_one)) continue;
      if (slot.size <= 8 || (*this)[slot.number_plus_one - 1] == key.text) return at;
    }
  }

  void enter(size_t number) {
    const Key key((*this)[number]);
    slots_[place(key)] = {key.head, uint32_t(key.text.size()), uint32_t(number + 1)};
  }

  std::vector<Slot> slots_ = std::vector<Slot>(4);
  std::vector<size_t> ends_ = {0};
  std::string bytes_ = std::string(kSlack, '\0');
};

}  // namespace rowfeed
