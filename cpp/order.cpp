#include "order.hpp"

#include <algorithm>
#include <stdexcept>

#include "bits.hpp"

namespace rowfeed {
namespace {

// Random numbers that can be asked for in any order.
class Draws {
 public:
  explicit Draws(uint64_t seed) : key_(scramble(seed + kGoldenRatio)) {}
  uint64_t at(uint64_t index) const { return scramble(key_ + (index + 1) * kGoldenRatio); }
  uint64_t below(uint64_t bound, uint64_t index) const { return multiply_high(at(index), bound); }

 private:
  uint64_t key_;
};

// A Feistel network over the next power of two, applied again until the result is in range.
class Permutation {
 public:
  Permutation(uint64_t count, uint64_t seed) : count_(count) {
    const int bits = std::max(2, bit_width(count - 1));
    low_bits_ = bits / 2;
    low_mask_ = (uint64_t(1) << low_bits_) - 1;
    high_mask_ = (uint64_t(1) << (bits - low_bits_)) - 1;
    rounds_ = bits <= 12 ? kMostRounds : 6;  // narrow halves mix slowly
    for (int round = 0; round < rounds_; ++round) keys_[round] = Draws(seed).at(round);
  }

  uint64_t operator()(uint64_t index) const {
    do {
      uint64_t low = index & low_mask_, high = index >> low_bits_;
      for (int round = 0; round < rounds_; round += 2) {
        high = (high + scramble(low ^ keys_[round])) & high_mask_;
        low = (low + scramble(high ^ keys_[round + 1])) & low_mask_;
      }
      index = high << low_bits_ | low;
    } while (index >= count_);
    return index;
  }

 private:
  static constexpr int kMostRounds = 20;
  uint64_t count_, low_mask_, high_mask_, keys_[kMostRounds];
  int low_bits_, rounds_;
};

// floor((a * b + c) / d) for c < d. The estimate is off by little, and the wrapped remainder says how much.
uint64_t scaled(uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
  uint64_t quotient = uint64_t((double(a) * double(b) + double(c)) / double(d));
  int64_t remainder = int64_t(a * b + c - quotient * d);
  for (; remainder < 0; remainder += int64_t(d)) --quotient;
  for (; remainder >= int64_t(d); remainder -= int64_t(d)) ++quotient;
  return quotient;
}

class Strata {
 public:
  Strata(uint64_t total, uint64_t chosen, uint64_t seed, bool rest)
      : total_(total),
        chosen_(chosen),
        draws_(seed),
        phase_(draws_.below(total, ~uint64_t(0) - 1)),
        rest_(rest) {}

  uint64_t row(uint64_t index) {
    if (index < first_ || index >= end_) open(stratum_of(index));
    return base_ + members_[index - first_];
  }

 private:
  static constexpr uint64_t kSize = 64;

  // The phase gives every row the same chance, even where most strata have no row to give.
  uint64_t chosen_before(uint64_t row) const { return scaled(row, chosen_, phase_, total_); }

  uint64_t counted_before(uint64_t stratum) const {
    const uint64_t row = std::min(stratum * kSize, total_);
    return rest_ ? row - chosen_before(row) : chosen_before(row);
  }

  // The index-th row lies between index and index + 1 times the mean distance between rows.
  uint64_t stratum_of(uint64_t index) const {
    const uint64_t size = rest_ ? total_ - chosen_ : chosen_;
    uint64_t low = scaled(index, total_, 0, size) / kSize;
    uint64_t high = scaled(index + 1, total_, 0, size) / kSize + 1;
    while (low + 1 < high) {
      const uint64_t middle = (low + high) / 2;
      (counted_before(middle) <= index ? low : high) = middle;
    }
    return low;
  }

  void open(uint64_t stratum) {
    base_ = stratum * kSize;
    first_ = counted_before(stratum);
    end_ = counted_before(stratum + 1);
    const uint64_t size = std::min(kSize, total_ - base_);
    const uint64_t wanted = rest_ ? size - (end_ - first_) : end_ - first_;
    // Floyd's sampling, of whichever side is smaller.
    const bool inverted = 2 * wanted > size;
    uint64_t mask = 0;
    for (uint64_t last = inverted ? wanted : size - wanted; last < size; ++last) {
      const uint64_t bit = uint64_t(1) << draws_.below(last + 1, base_ + last);
      mask |= mask & bit ? uint64_t(1) << last : bit;
    }
    if (inverted != rest_) mask = ~mask;
    for (uint64_t member = 0; member < end_ - first_; ++member, mask &= mask - 1)
      members_[member] = uint8_t(trailing_zeros(mask));
  }

  uint64_t total_, chosen_;
  Draws draws_;
  uint64_t phase_;
  bool rest_;
  uint64_t base_ = 0, first_ = 0, end_ = 0;
  uint8_t members_[kSize];
};

uint64_t checked(int64_t index, uint64_t count) {
  if (uint64_t(index) >= count) throw std::out_of_range("index out of range");
  return uint64_t(index);
}

}  // namespace

void shuffled(int64_t* out, size_t count, uint64_t seed) {
  const Draws draws(seed);
  for (size_t last = 0; last < count; ++last) {
    const uint64_t other = draws.below(last + 1, last);
    out[last] = int64_t(last);
    std::swap(out[last], out[other]);
  }
}

void permute(const int64_t* indices, size_t size, uint64_t count, uint64_t seed, int64_t* out) {
  if (size == 0) return;
  checked(0, count);
  const Permutation permutation(count, seed);
  for (size_t i = 0; i < size; ++i) out[i] = int64_t(permutation(checked(indices[i], count)));
}

void hash_indices(const int64_t* indices, size_t size, uint64_t seed, uint64_t* out) {
  const Draws draws(seed);
  for (size_t i = 0; i < size; ++i) out[i] = draws.at(uint64_t(indices[i]));
}

void choose_rows(const int64_t* indices, size_t size, uint64_t total, uint64_t chosen, uint64_t seed,
                 bool rest, int64_t* out) {
  if (chosen > total) throw std::invalid_argument("more rows chosen than there are");
  Strata strata(total, chosen, seed, rest);
  for (size_t i = 0; i < size; ++i)
    out[i] = int64_t(strata.row(checked(indices[i], rest ? total - chosen : chosen)));
}

void marked_rows(const int64_t* indices, size_t size, const uint64_t* words, const int64_t* before,
                 size_t count, int64_t* out) {
  size_t word = 0;
  int64_t next = -1;  // the index of the lowest bit that is `left`
  uint64_t left = 0;
  for (size_t i = 0; i < size; ++i) {
    const int64_t index = indices[i];
    if (index < 0 || index >= before[count]) throw std::out_of_range("row out of range");
    // Most indices follow the one before.
    if (index != next || !left) {
      const bool is_next_word = word + 2 <= count && before[word + 1] <= index && index < before[word + 2];
      word = is_next_word ? word + 1 : size_t(std::upper_bound(before, before + count, index) - before) - 1;
      for (left = words[word], next = before[word]; next < index && left; ++next) left &= left - 1;
      if (!left) throw std::invalid_argument("the counts do not fit the bits");
    }
    out[i] = int64_t(64 * word) + trailing_zeros(left);
    left &= left - 1;
    ++next;
  }
}

}  // namespace rowfeed
