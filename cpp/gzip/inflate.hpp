// Inflating gzip (RFC 1952) from any place between two symbols, which no library offers.
#pragma once

#include <vector>

#include "gzip/codes.hpp"

namespace rowfeed {

inline constexpr size_t kWindowBytes = 32768;  // the furthest that a match looks back
inline constexpr size_t kOverrunBytes = 512;   // that may be written past the bytes wanted

// With the window, all that is needed to go on. It is stored as it is, and zeros stand for a file's start.
struct GzipPlace {
  enum Phase : uint8_t { kMember, kBlock, kCoded, kStored, kTrailer };
  uint8_t phase, is_last_block, bit;
  uint8_t stored_left[2];
  uint8_t code_lengths[kLengthSymbols + kDistanceSymbols];
};

// Turns `stored` into `wanted` bytes or a few more at `text`, which has a window before it and room after it.
// It stops early where `stored` ends. Checksums are the caller's to compare.
class Inflater {
 public:
  // With `used`, each byte of the window that is looked at is marked there with 255.
  Inflater(const uint8_t* stored, size_t size, const GzipPlace& place, uint8_t* text, size_t wanted,
           uint8_t* used = nullptr);

  // Two at once take less time than one after the other, since each mostly waits for its last step.
  // Throws `std::invalid_argument` if the data is damaged.
  static void run(Inflater* inflaters, size_t count, bool portable);

  GzipPlace place() const;
  size_t consumed() const { return position_ / 8; }
  size_t produced() const { return size_t(out_ - text_); }

  std::vector<int64_t> member_ends;  // three numbers for each: its end in the text, its CRC-32 and its size

 private:
  template <bool kMarks>
  class Lane;
  static void run_quickly(Inflater* const* lanes, size_t count);
  static void run_portably(Inflater* const* lanes, size_t count);
  static void run_avx2(Inflater* const* lanes, size_t count);
  size_t quick_steps() const;
  bool prepare();
  bool step();
  void read_member_header();
  void read_block_header();
  void read_code_lengths();
  void read_symbol();
  void read_stored();
  void read_trailer();
  void end_block();
  void mark(const uint8_t* from, size_t size);
  uint64_t peek() const;
  uint32_t take(unsigned bits);

  const uint8_t* stored_;
  size_t size_, position_;  // the position is in bits
  uint8_t *text_, *out_, *wanted_end_, *used_;
  GzipPlace place_;
  bool is_unusual_ = false;  // the next symbol is not in the tables
  CodeTables tables_;
};

}  // namespace rowfeed
