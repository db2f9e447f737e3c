// The two prefix codes of a deflate block (RFC 1951), as tables.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rowfeed {

inline constexpr int kLongestCode = 15;
inline constexpr size_t kLengthSymbols = 288, kDistanceSymbols = 32, kEndOfBlock = 256;

// Any prefix code, decoded a bit at a time.
class PrefixCode {
 public:
  struct Found {
    int symbol;  // -1 if the bits are no code
    int bits;
  };

  // False if there are more codes of these lengths than can be told apart.
  bool build(const uint8_t* lengths, size_t count);
  Found find(uint64_t bits) const;

  // Calls `each(symbol, code)` for the codes of this length, whose first bit is the lowest.
  template <class Each>
  void visit(int length, Each each) const {
    for (unsigned rank = 0; rank < counts_[length]; ++rank)
      each(symbols_[shorter_[length] + rank], reversed(first_codes_[length] + rank, length));
  }

 private:
  static unsigned reversed(unsigned code, int length);

  // By length. The codes of one length are consecutive numbers.
  unsigned counts_[kLongestCode + 1], shorter_[kLongestCode + 1], first_codes_[kLongestCode + 1];
  uint16_t symbols_[kLengthSymbols];
};

// A value is `base` plus the `extra` bits that follow its code. `base` is 0 for a symbol that has no meaning.
struct Range {
  unsigned base, extra;
};
Range length_range(int symbol);
Range distance_range(int symbol);

// What the next few bits stand for, where they hold whole codes. Each entry has one form, some literals and
// then a match, either of which may be empty. So decoding need not branch on which of them comes.
struct CodeTables {
  static constexpr int kLengthBits = 11, kDistanceBits = 10, kMostLiterals = 3, kWordBytes = 32;
  static constexpr uint16_t kUnusual = 0x8000;  // as a size: only `PrefixCode` can tell. So too a base of 0

  struct Length {
    uint8_t literals[kMostLiterals], literal_count;
    uint8_t bits;      // with the extra ones, which are resolved already
    uint8_t is_match;  // 0 or 255
    uint16_t size;
  };
  struct Distance {
    uint8_t bits, code_bits;  // with the extra ones, and without
    uint16_t base;
    uint32_t short_size;  // up to this, a match is one word that does not reach into its own output
  };

  // `lengths` has those of the `kLengthSymbols` and then those of the `kDistanceSymbols`.
  bool build(const uint8_t* lengths);

  Length lengths[1 << kLengthBits];
  Distance distances[1 << kDistanceBits];
  PrefixCode length_code, distance_code;

 private:
  void build_lengths();
  void build_distances();
};

}  // namespace rowfeed
