#include "gzip/inflate.hpp"

#include <algorithm>
#include <stdexcept>

#include "bits.hpp"
#include "values/avx2.hpp"

namespace rowfeed {
namespace {

constexpr size_t kCopyBytes = CodeTables::kWordBytes, kLongestStepBytes = CodeTables::kMostLiterals + 258;
constexpr size_t kLongestStepBits = CodeTables::kLengthBits + CodeTables::kDistanceBits + 13;
constexpr size_t kMostLanes = 2;

// The stored bytes end within a step, which is then taken back.
struct Starved {};

void check(bool holds, const char* problem) {
  if (!holds) throw std::invalid_argument(problem);
}

ROWFEED_INLINE void copy_word(uint8_t* to, const uint8_t* from) {
  struct Half {
    uint64_t words[2];
  };
  for (size_t at = 0; at < kCopyBytes; at += sizeof(Half)) {
    const Half half = load<Half>(from + at);
    std::memcpy(to + at, &half, sizeof half);
  }
}

// A match may reach into its own output, and then repeats what it has copied.
void copy_match(uint8_t* to, size_t distance, size_t size) {
  const uint8_t* const from = to - distance;
  for (const uint8_t* end = to + size; to < end;) {
    if (distance >= kCopyBytes) {
      copy_word(to, to - distance);
      to += kCopyBytes;
    } else {
      copy_word(to, from);
      to += distance;
      distance *= 2;
    }
  }
}

}  // namespace

Inflater::Inflater(const uint8_t* stored, size_t size, const GzipPlace& place, uint8_t* text, size_t wanted,
                   uint8_t* used)
    : stored_(stored),
      size_(size),
      position_(place.bit),
      text_(text),
      out_(text),
      wanted_end_(text + wanted),
      used_(used),
      place_(place) {
  check(place.phase <= GzipPlace::kTrailer && place.bit < 8, "no such place");
  check(place.phase != GzipPlace::kCoded || tables_.build(place.code_lengths), "no such place");
}

GzipPlace Inflater::place() const {
  GzipPlace place = place_;
  place.bit = position_ % 8;
  return place;
}

void Inflater::run(Inflater* inflaters, size_t count, bool portable) {
  const auto run_lanes = uses_avx2(portable) ? run_avx2 : run_portably;
  Inflater* lanes[kMostLanes];
  for (size_t busy = 0, next = 0;;) {
    busy =
        size_t(std::remove_if(lanes, lanes + busy, [](Inflater* lane) { return !lane->prepare(); }) - lanes);
    for (; busy < kMostLanes && next < count; ++next)
      if (inflaters[next].prepare()) lanes[busy++] = inflaters + next;
    if (!busy) return;
    run_lanes(lanes, busy);
  }
}

// As many steps as can be taken without looking at either end.
size_t Inflater::quick_steps() const {
  if (place_.phase != GzipPlace::kCoded || is_unusual_ || position_ + 128 > 8 * size_) return 0;
  const size_t by_input = (8 * size_ - position_ - 64) / kLongestStepBits;
  return std::min(by_input, size_t(wanted_end_ - out_) / kLongestStepBytes);
}

// Takes careful steps until quick ones can follow. False if there is nothing more to do.
bool Inflater::prepare() {
  while (out_ < wanted_end_) {
    if (quick_steps()) return true;
    if (!step()) break;
  }
  return false;
}

// An inflater's place, in registers.
template <bool kMarks>
class Inflater::Lane {
 public:
  explicit Lane(Inflater& of) : of_(of), position_(of.position_), ahead_(of.peek()), out_(of.out_) {}
  ~Lane() {
    of_.position_ = position_;
    of_.out_ = out_;
  }

  ROWFEED_INLINE bool step() {
    // The codes are looked up in what the last step left, so they need not wait for this load.
    const uint64_t bits = load<uint64_t>(of_.stored_ + position_ / 8) >> position_ % 8;
    const auto& length = of_.tables_.lengths[ahead_ % (1 << CodeTables::kLengthBits)];
    const size_t size = length.size, length_bits = length.bits;
    const auto& range = of_.tables_.distances[(ahead_ >> length_bits) % (1 << CodeTables::kDistanceBits)];
    const size_t distance_bits = range.bits & length.is_match;
    const uint64_t rest = bits >> length_bits;
    const size_t distance = range.base + ((rest & ((uint64_t(1) << distance_bits) - 1)) >> range.code_bits);
    uint8_t* const to = out_ + length.literal_count;
    const bool is_short = size <= range.short_size;
    if (ROWFEED_RARELY(!is_short && (size == CodeTables::kUnusual || !range.base))) {
      of_.is_unusual_ = true;
      return false;
    }
    std::memcpy(out_, &length, 4);
    if (ROWFEED_RARELY(!is_short))
      copy_match(to, distance, size);
    else
      copy_word(to, to - distance);
    if (kMarks && to - distance < of_.text_) of_.mark(to - distance, size);
    ahead_ = rest >> distance_bits;
    position_ += length_bits + distance_bits;
    out_ = to + size;
    return true;
  }

 private:
  Inflater& of_;
  size_t position_;
  uint64_t ahead_;
  uint8_t* out_;
};

ROWFEED_INLINE void Inflater::run_quickly(Inflater* const* lanes, size_t count) {
  size_t steps = SIZE_MAX;
  for (size_t lane = 0; lane < count; ++lane) steps = std::min(steps, lanes[lane]->quick_steps());
  if (lanes[0]->used_ && lanes[0]->produced() < kWindowBytes) {
    Lane<true> only(*lanes[0]);
    for (steps = std::min<size_t>(steps, 256); steps-- && only.step();) continue;
  } else if (count == 1) {
    Lane<false> only(*lanes[0]);
    while (steps-- && only.step()) continue;
  } else {
    Lane<false> first(*lanes[0]), second(*lanes[1]);
    while (steps-- && first.step() && second.step()) continue;
  }
}

void Inflater::run_portably(Inflater* const* lanes, size_t count) { run_quickly(lanes, count); }
// For the shifts that come with it.
ROWFEED_AVX2 void Inflater::run_avx2(Inflater* const* lanes, size_t count) { run_quickly(lanes, count); }

bool Inflater::step() {
  if (position_ >= 8 * size_) return false;
  const size_t position = position_;
  is_unusual_ = false;
  try {
    switch (place_.phase) {
      case GzipPlace::kMember:
        read_member_header();
        break;
      case GzipPlace::kBlock:
        read_block_header();
        break;
      case GzipPlace::kCoded:
        read_symbol();
        break;
      case GzipPlace::kStored:
        read_stored();
        break;
      default:
        read_trailer();
    }
  } catch (const Starved&) {
    position_ = position;
    return false;
  }
  return true;
}

void Inflater::read_member_header() {
  const uint32_t first = take(8);
  if (!first) return;  // padding, as on a tape
  check(first == 0x1f && take(16) == 0x088b, "other bytes follow the end of the data");
  enum Flag { kHeaderCrc = 2, kExtra = 4, kName = 8, kComment = 16 };
  const uint32_t flags = take(8);
  position_ += 8 * 6;  // the time and the system
  if (flags & kExtra) {
    const size_t size = take(16);
    position_ += 8 * size;
  }
  for (const Flag text : {kName, kComment})
    while (flags & text && take(8)) continue;
  take(flags & kHeaderCrc ? 16 : 0);
  place_.phase = GzipPlace::kBlock;
}

void Inflater::read_block_header() {
  place_.is_last_block = uint8_t(take(1));
  const uint32_t kind = take(2);
  check(kind != 3, "a block is of no known kind");
  if (kind == 0) {
    take(-position_ % 8);
    const uint16_t size = uint16_t(take(16));
    check((size ^ take(16)) == 0xffff, "a block has two sizes");
    std::memcpy(place_.stored_left, &size, sizeof size);
    place_.phase = GzipPlace::kStored;
    return;
  }
  if (kind == 2) {
    read_code_lengths();
  } else {
    uint8_t* next = place_.code_lengths;
    for (const auto& [count, bits] : {std::pair{144, 8}, {112, 9}, {24, 7}, {8, 8}, {32, 5}})
      next = std::fill_n(next, count, uint8_t(bits));
  }
  check(tables_.build(place_.code_lengths), "a block has impossible codes");
  place_.phase = GzipPlace::kCoded;
}

void Inflater::read_code_lengths() {
  static constexpr uint8_t kOrder[] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
  const size_t length_symbols = 257 + take(5), total = length_symbols + 1 + take(5), given = 4 + take(4);
  uint8_t own_lengths[std::size(kOrder)] = {}, found[sizeof place_.code_lengths];
  for (size_t i = 0; i < given; ++i) own_lengths[kOrder[i]] = uint8_t(take(3));
  PrefixCode code;
  check(code.build(own_lengths, std::size(kOrder)), "a block has impossible codes");
  for (size_t done = 0; done < total;) {
    const auto [symbol, bits] = code.find(peek());
    take(bits);
    const size_t count = symbol < 16 ? 1 : symbol == 18 ? 11 + take(7) : 3 + take(symbol - 14);
    check(symbol >= 0 && done + count <= total && (symbol != 16 || done), "a block has impossible codes");
    std::fill_n(found + done, count, uint8_t(symbol < 16 ? symbol : symbol == 16 ? found[done - 1] : 0));
    done += count;
  }
  std::fill_n(place_.code_lengths, sizeof place_.code_lengths, 0);
  std::copy(found, found + length_symbols, place_.code_lengths);
  std::copy(found + length_symbols, found + total, place_.code_lengths + kLengthSymbols);
}

void Inflater::read_symbol() {
  const auto next_of = [&](const PrefixCode& code) {
    const auto [symbol, bits] = code.find(peek());
    take(bits);
    return symbol;
  };
  const auto value_in = [&](Range range) {
    check(range.base, "a code has no meaning");
    return range.base + take(range.extra);
  };
  const int symbol = next_of(tables_.length_code);
  if (symbol == kEndOfBlock) return end_block();
  if (size_t(symbol) < kEndOfBlock) {
    *out_++ = uint8_t(symbol);
    return;
  }
  const size_t size = value_in(length_range(symbol));
  const size_t distance = value_in(distance_range(next_of(tables_.distance_code)));
  if (used_ && distance > produced()) mark(out_ - distance, size);
  copy_match(out_, distance, size);
  out_ += size;
}

void Inflater::read_stored() {
  uint16_t left = load<uint16_t>(place_.stored_left);
  const size_t size = std::min({size_t(left), size_ - consumed(), size_t(wanted_end_ - out_)});
  out_ = std::copy_n(stored_ + consumed(), size, out_);
  position_ += 8 * size;
  left = uint16_t(left - size);
  std::memcpy(place_.stored_left, &left, sizeof left);
  if (!left) end_block();
}

void Inflater::read_trailer() {
  take(-position_ % 8);
  const int64_t crc = take(32), size = take(32);
  member_ends.insert(member_ends.end(), {int64_t(produced()), crc, size});
  place_.phase = GzipPlace::kMember;
}

void Inflater::end_block() { place_.phase = place_.is_last_block ? GzipPlace::kTrailer : GzipPlace::kBlock; }

void Inflater::mark(const uint8_t* from, size_t size) {
  const size_t back = size_t(text_ - from);
  std::fill_n(used_ + kWindowBytes - back, std::min(size, back), 255);
}

// With zeros past the end.
uint64_t Inflater::peek() const {
  uint64_t word = 0;
  if (consumed() + 8 <= size_)
    word = load<uint64_t>(stored_ + consumed());
  else if (consumed() < size_)
    std::memcpy(&word, stored_ + consumed(), size_ - consumed());
  return word >> position_ % 8;
}

uint32_t Inflater::take(unsigned bits) {
  const uint64_t word = peek();
  if ((position_ += bits) > 8 * size_) throw Starved{};
  return uint32_t(word & ((uint64_t(1) << bits) - 1));
}

}  // namespace rowfeed
