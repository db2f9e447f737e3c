// One field's text, and what can be wrong with a row.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "bits.hpp"

namespace rowfeed {

// `kSlack` bytes after a cell's end can always be read, so that words and vectors are loaded unchecked.
using Cell = std::string_view;
inline constexpr size_t kSlack = 32;
inline constexpr char kZeros[kSlack] = {};
inline constexpr Cell kEmptyCell{kZeros, 0};

// For eight of a cell's first `kSlack` bytes: ones for those that lie within `size`.
inline uint64_t word_mask(size_t size, size_t word) {
  static constexpr uint64_t kMasks[2 * kSlack / 8] = {~0ull, ~0ull, ~0ull, ~0ull};
  return load<uint64_t>(reinterpret_cast<const char*>(kMasks) + kSlack - std::min(size, kSlack) + 8 * word);
}
inline uint64_t word_of(Cell text, size_t word) {
  return load<uint64_t>(text.data() + 8 * word) & word_mask(text.size(), word);
}

inline bool is_digit(char byte) { return uint8_t(byte - '0') < 10; }
inline char ascii_lower(char byte) { return uint8_t(byte - 'A') < 26 ? char(byte + 32) : byte; }
inline bool is_space(char byte) { return byte == ' ' || uint8_t(byte - '\t') < 5; }

// Whether `text` is the word `lower`, in any case.
inline bool is_word(Cell text, std::string_view lower) {
  const auto same = [](char byte, char expected) { return ascii_lower(byte) == expected; };
  return text.size() == lower.size() && std::equal(text.begin(), text.end(), lower.begin(), same);
}

// The size of the ASCII, no-break or ideographic space that `text` is, or 0.
inline size_t space_size(Cell text, bool at_end) {
  const char edge = at_end ? text.back() : text.front();
  if (is_space(edge)) return 1;
  if (uint8_t(edge) < 0x80) return 0;
  for (const Cell space : {Cell("\xc2\xa0"), Cell("\xe3\x80\x80"), Cell("\xef\xbb\xbf")})
    if (text.size() >= space.size() &&
        text.substr(at_end ? text.size() - space.size() : 0, space.size()) == space)
      return space.size();
  return 0;
}

inline Cell trimmed(Cell text) {
  if (!text.empty() && int8_t(text.front()) > ' ' && int8_t(text.back()) > ' ') return text;
  for (size_t size; !text.empty() && (size = space_size(text, false));) text.remove_prefix(size);
  for (size_t size; !text.empty() && (size = space_size(text, true));) text.remove_suffix(size);
  return text;
}

// Holds the cells that had to be rewritten, until `clear`.
class Scratch {
 public:
  char* reserve(size_t size) {
    if (size + kSlack > left_) {
      left_ = std::max(size + kSlack, kPageBytes);
      pages_.emplace_back(next_ = new char[left_]());
    }
    left_ -= size;
    next_ += size;
    return next_ - size;
  }
  Cell keep(std::string_view text) {
    if (text.empty()) return kEmptyCell;
    return {static_cast<char*>(std::memcpy(reserve(text.size()), text.data(), text.size())), text.size()};
  }
  void clear() {
    pages_.clear();
    left_ = 0;
  }

 private:
  static constexpr size_t kPageBytes = 8192;
  std::vector<std::unique_ptr<char[]>> pages_;
  char* next_ = nullptr;
  size_t left_ = 0;
};

// `problem` is a key of the messages in `rowfeed.schema.faults`; `column` is -1 for the row as a whole.
struct Fault {
  int64_t row, column;
  const char* problem;
  std::string text;
};
using Faults = std::vector<Fault>;

}  // namespace rowfeed
