#include "gzip/codes.hpp"

#include <algorithm>
#include <iterator>

namespace rowfeed {

bool PrefixCode::build(const uint8_t* lengths, size_t count) {
  std::fill(std::begin(counts_), std::end(counts_), 0);
  for (size_t symbol = 0; symbol < count; ++symbol) {
    if (lengths[symbol] > kLongestCode) return false;
    ++counts_[lengths[symbol]];
  }
  unsigned places[kLongestCode + 1];
  for (unsigned length = 1, shorter = 0, code = 0; length <= kLongestCode; ++length, code *= 2) {
    places[length] = shorter_[length] = shorter;
    first_codes_[length] = code;
    shorter += counts_[length];
    if ((code += counts_[length]) > 1u << length) return false;
  }
  for (size_t symbol = 0; symbol < count; ++symbol)
    if (lengths[symbol]) symbols_[places[lengths[symbol]]++] = uint16_t(symbol);
  return true;
}

PrefixCode::Found PrefixCode::find(uint64_t bits) const {
  unsigned code = 0;
  for (int length = 1; length <= kLongestCode; ++length, bits >>= 1) {
    code = 2 * code + unsigned(bits & 1);
    const unsigned rank = code - first_codes_[length];
    if (rank < counts_[length]) return {symbols_[shorter_[length] + rank], length};
  }
  return {-1, kLongestCode};
}

unsigned PrefixCode::reversed(unsigned code, int length) {
  code = (code & 0x5555) << 1 | (code >> 1 & 0x5555);
  code = (code & 0x3333) << 2 | (code >> 2 & 0x3333);
  code = (code & 0x0f0f) << 4 | (code >> 4 & 0x0f0f);
  return ((code & 0xff) << 8 | code >> 8) >> (16 - length);
}

Range length_range(int symbol) {
  const unsigned step = unsigned(symbol - 257);
  if (step >= 28) return {step == 28 ? 258u : 0u, 0};
  if (step < 4) return {step + 3, 0};
  return {3 + ((4 + step % 4) << (step / 4 - 1)), step / 4 - 1};
}

Range distance_range(int symbol) {
  const unsigned step = unsigned(symbol);
  if (step >= 30) return {0, 0};
  if (step < 2) return {step + 1, 0};
  return {1 + ((2 + step % 2) << (step / 2 - 1)), step / 2 - 1};
}

bool CodeTables::build(const uint8_t* code_lengths) {
  if (!length_code.build(code_lengths, kLengthSymbols) ||
      !distance_code.build(code_lengths + kLengthSymbols, kDistanceSymbols))
    return false;
  build_lengths();
  build_distances();
  return true;
}

// The table for one more bit is the last one twice over, and then the entries that take just so many bits.
void CodeTables::build_lengths() {
  struct Coded {
    Length entry;
    unsigned code;
  };
  Coded made[2 << kLengthBits];
  size_t firsts[kLengthBits + 2] = {};  // in `made`, by bits
  size_t count = 0;
  lengths[0] = {{}, 0, 0, 0, kUnusual};
  for (int bits = 1; bits <= kLengthBits; ++bits) {
    std::copy_n(lengths, 1 << (bits - 1), lengths + (1 << (bits - 1)));
    const auto add = [&](Length entry, unsigned code) {
      entry.bits = uint8_t(bits);
      lengths[code] = entry;
      made[count] = {entry, code};
      count += entry.literal_count < kMostLiterals;
    };
    for (int own = 1; own <= bits; ++own)
      length_code.visit(own, [&](int symbol, unsigned code) {
        if (symbol >= int(kEndOfBlock)) {
          const auto [base, extra] = length_range(symbol);
          for (unsigned more = 0; base && own + int(extra) == bits && more < 1u << extra; ++more)
            add({{}, 0, 0, 255, uint16_t(base + more)}, code | more << own);
        } else if (own == bits) {
          add({{uint8_t(symbol)}, 1, 0, 0, 0}, code);
        } else {
          for (size_t at = firsts[bits - own]; at < firsts[bits - own + 1]; ++at) {
            const auto& [rest, rest_code] = made[at];
            const uint8_t literals = uint8_t(rest.literal_count + 1);
            add({{uint8_t(symbol), rest.literals[0], rest.literals[1]},
                 literals,
                 0,
                 rest.is_match,
                 rest.size},
                code | rest_code << own);
          }
        }
      });
    firsts[bits + 1] = count;
  }
}

void CodeTables::build_distances() {
  distances[0] = {};
  for (int bits = 1; bits <= kDistanceBits; ++bits) {
    std::copy_n(distances, 1 << (bits - 1), distances + (1 << (bits - 1)));
    distance_code.visit(bits, [&](int symbol, unsigned code) {
      const auto [base, extra] = distance_range(symbol);
      distances[code] = {uint8_t(bits + extra), uint8_t(bits), uint16_t(base),
                         std::min<uint32_t>(base, kWordBytes)};
    });
  }
}

}  // namespace rowfeed
