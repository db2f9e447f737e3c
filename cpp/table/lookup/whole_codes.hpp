// The codes that stored whole numbers have been found to have, so that each is spelled and looked up once.
#pragma once

#include <charconv>
#include <mutex>

#include "table/lookup/dictionary.hpp"

namespace rowfeed {

class WholeCodes {
 public:
  // Fills `codes`, but for the numbers that it lacks. Lists their places in `lacking`, and returns their
  // count.
  size_t find_all(const int64_t* numbers, size_t count, int32_t* codes, size_t* lacking) const {
    const Slot* slots = slots_.data();
    const int shift = shift_;
    size_t doubtful = 0, absent = 0;
    // Most are in the first slot that they could be in. No branch or address waits for that to be fetched.
    for (size_t i = 0; i < count; ++i) prefetch(slots + (lacking[i] = home(numbers[i], shift)));
    for (size_t i = 0; i < count; ++i) {
      const Slot& slot = slots[lacking[i]];
      codes[i] = slot.code;
      lacking[i] = (slot.number != numbers[i]) | !slot.is_used;
    }
    for (size_t i = 0; i < count; ++i) {
      const size_t differs = lacking[i];
      lacking[doubtful] = i;
      doubtful += differs;
    }
    for (size_t k = 0; k < doubtful; ++k) {
      const size_t i = lacking[absent] = lacking[k];
      const Slot& slot = slots[place(numbers[i])];
      codes[i] = slot.code;
      absent += !slot.is_used;
    }
    return absent;
  }

  void add(int64_t number, int32_t code) {
    if (3 * used_ >= slots_.size()) grow();
    Slot& slot = slots_[place(number)];
    used_ += !slot.is_used;
    slot = {number, code, true};
  }

 private:
  struct Slot {
    int64_t number = 0;
    int32_t code = 0;
    bool is_used = false;
  };

  static size_t home(int64_t number, int shift) {
    const uint64_t mixed = uint64_t(number) * kGoldenRatio;
    return (mixed ^ mixed >> 32) * kGoldenRatio >> shift;
  }

  size_t place(int64_t number) const {
    size_t at = home(number, shift_);
    while (slots_[at].is_used && slots_[at].number != number) at = (at + 1) & (slots_.size() - 1);
    return at;
  }

  void grow() {
    std::vector<Slot> old(2 * slots_.size());
    old.swap(slots_);
    --shift_;
    for (const Slot& slot : old)
      if (slot.is_used) slots_[place(slot.number)] = slot;
  }

  int shift_ = 64 - 8;
  std::vector<Slot> slots_ = std::vector<Slot>(1 << 8);
  size_t used_ = 0;
};

// Those of a dictionary that no longer grows, worked out on first use, and shared by all threads.
class FixedWholeCodes {
 public:
  const WholeCodes& of(const Dictionary& known) {
    std::call_once(once_, [&] {
      for (size_t code = 0; code < known.size(); ++code) {
        const Cell text = known[code];
        int64_t number = 0;
        char plain[24];
        std::from_chars(text.data(), text.data() + text.size(), number);
        if (text == Cell(plain, size_t(std::to_chars(plain, plain + sizeof plain, number).ptr - plain)))
          codes_.add(number, int32_t(code));
      }
    });
    return codes_;
  }

 private:
  std::once_flag once_;
  WholeCodes codes_;
};

}  // namespace rowfeed
