// The loops that gain from vector instructions. Both versions of each give the same results.
#pragma once

#include "bits.hpp"
#include "values/cell.hpp"

namespace rowfeed {

// The bytes to find, besides CR and LF.
struct Wanted {
  char first, second, third;
};

struct RegularRow {
  size_t fields = 0;            // 0 leaves the row to the caller
  bool doubles_quotes = false;  // whether a cell still has "" for a quote
};

struct Kernels {
  // One word for each 64 bytes, with a bit set for each wanted byte.
  void (*mark)(const char* text, size_t words, Wanted wanted, uint64_t* out);
  // `parse_number` of every `stride`-th cell.
  void (*parse)(const Cell* cells, size_t stride, size_t count, char decimal, double* out);
  // Splits a row of one line and fewer than `room` fields, whose quotes enclose whole fields. 64 bytes past
  // `size` must be readable, and `starts` must hold `room + kSpareStarts`.
  RegularRow (*split_regular)(const char* row, size_t size, char separator, char quote, uint32_t* starts,
                              Cell* out, size_t room);
};
inline constexpr size_t kSpareStarts = 66;

// Whether the processor has it, and the portable loops were not asked for.
bool uses_avx2(bool portable);
const Kernels& choose_kernels(bool portable);

// The wanted bytes of a text, in order. `readable` is how far past `end` the memory goes.
class Marks {
 public:
  Marks(const Kernels& kernels, Wanted wanted, const char* begin, const char* end, const char* readable,
        uint64_t* words)
      : kernels_(kernels), wanted_(wanted), unmarked_(begin), end_(end), readable_(readable), words_(words) {}

  static constexpr size_t kWords = 64;

  // The next wanted byte, or `end`.
  const char* next() {
    while (!bits_) {
      if (word_ == last_word_) {
        if (unmarked_ == end_) return end_;
        base_ = unmarked_;
        const size_t size = std::min(size_t(end_ - base_), 64 * kWords);
        unmarked_ += size;
        word_ = words_;
        last_word_ = words_ + fill(kernels_, wanted_, base_, size, size_t(readable_ - base_), words_);
      } else {
        base_ += 64;
      }
      bits_ = *word_++;
    }
    const char* found = base_ + trailing_zeros(bits_);
    bits_ &= bits_ - 1;
    return found;
  }

 private:
  // Static, so that the members can stay in registers.
  static size_t fill(const Kernels& kernels, Wanted wanted, const char* text, size_t size, size_t readable,
                     uint64_t* words);

  const Kernels& kernels_;
  Wanted wanted_;
  const char *unmarked_, *end_, *readable_, *base_ = nullptr;
  uint64_t *words_, *word_ = nullptr, *last_word_ = nullptr;
  uint64_t bits_ = 0;
};

}  // namespace rowfeed
