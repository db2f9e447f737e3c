#include "table/dictionary.hpp"

namespace rowfeed {
namespace {

constexpr size_t kAtOnce = 64;
// A collision costs a wrong guess of the processor's, so few slots are filled while room is cheap.
constexpr size_t kSparseSlots = 4096;

uint64_t folded(uint64_t word, uint64_t factor) { return multiply_high(word, factor) ^ word * factor; }

// Lengths vary at random, so the first `kSlack` bytes take no branch. A word of zeros adds nothing, which
// lets `kShort` leave those out.
template <bool kShort>
uint64_t quick_hash(Cell text) {
  uint64_t hash = word_of(text, 0) + text.size();
  if constexpr (!kShort) {
    hash += folded(word_of(text, 1), 0xbf58476d1ce4e5b9) + folded(word_of(text, 2), 0x94d049bb133111eb) +
            folded(word_of(text, 3), 0xd6e8feb86659fd93);
    for (size_t at = kSlack; at < text.size(); at += 8)
      hash = folded(hash, kGoldenRatio) ^ first_bytes(text.data() + at, text.size() - at);
  }
  return folded(hash, kGoldenRatio) * kGoldenRatio >> 32;
}

// For texts of one size that begin with the same word.
bool same_rest(Cell text, const char* other) {
  const Cell twin(other, text.size());
  uint64_t differs = 0;
  for (size_t word = 1; word < kSlack / 8; ++word) differs |= word_of(text, word) ^ word_of(twin, word);
  return !differs && (text.size() <= kSlack || text == twin);
}

}  // namespace

Dictionary::Dictionary(const std::vector<std::string>& texts) {
  reserve(texts.size());
  for (const std::string& text : texts) add(text);
}

void Dictionary::reserve(size_t count) {
  if (count * (slots_.size() < kSparseSlots ? 16 : 3) <= slots_.size()) return;
  const size_t least = size_t(1) << bit_width(count);
  slots_.assign(std::max(4 * least, std::min(32 * least, kSparseSlots)), Slot{});
  for (size_t number = 0; number < size(); ++number) enter(number, place((*this)[number]));
}

template <bool kShort>
size_t Dictionary::place(Cell text, uint64_t hash) const {
  const uint64_t head = word_of(text, 0);
  for (size_t at = hash;; ++at) {
    const Slot& slot = slots_[at &= slots_.size() - 1];
    // Found and absent end the search by one branch, which is then easy to predict.
    const uint64_t differs = (slot.head ^ head) | (slot.size ^ text.size());
    if (std::min<uint64_t>(differs, slot.number_plus_one)) continue;
    if (kShort || !slot.number_plus_one || same_rest(text, &bytes_[ends_[slot.number_plus_one - 1]])) return at;
  }
}

size_t Dictionary::place(Cell text) const {
  return text.size() <= 8 ? place<true>(text, quick_hash<true>(text))
                          : place<false>(text, quick_hash<false>(text));
}

int32_t Dictionary::find(Cell text) const { return int32_t(slots_[place(text)].number_plus_one) - 1; }

template <bool kShort>
void Dictionary::find_some(const Cell* texts, size_t count, int32_t* numbers) const {
  uint64_t hashes[kAtOnce];
  for (size_t i = 0; i < count; ++i) {
    hashes[i] = quick_hash<kShort>(texts[i]);
    prefetch(&slots_[hashes[i] & (slots_.size() - 1)]);
  }
  for (size_t i = 0; i < count; ++i)
    numbers[i] = int32_t(slots_[place<kShort>(texts[i], hashes[i])].number_plus_one) - 1;
}

void Dictionary::find_all(const Cell* texts, size_t count, int32_t* numbers) const {
  for (size_t done = 0; done < count; done += kAtOnce) {
    const size_t some = std::min(kAtOnce, count - done);
    size_t sizes = 0;
    for (size_t i = 0; i < some; ++i) sizes |= texts[done + i].size() + 7;
    if (sizes < 16) {
      find_some<true>(texts + done, some, numbers + done);
    } else {
      find_some<false>(texts + done, some, numbers + done);
    }
  }
}

int32_t Dictionary::find_or_add(Cell text) {
  reserve(size() + 1);
  const size_t at = place(text);
  if (!slots_[at].number_plus_one) {
    append(text);
    enter(size() - 1, at);
  }
  return int32_t(slots_[at].number_plus_one) - 1;
}

void Dictionary::add(std::string_view text) {
  reserve(size() + 1);
  append(text);
  enter(size() - 1, place((*this)[size() - 1]));
}

void Dictionary::append(std::string_view text) {
  const size_t begin = ends_.back(), end = begin + text.size();
  if (end + kSlack > bytes_.size()) bytes_.resize(end + end / 2 + kSlack);
  std::copy(text.begin(), text.end(), &bytes_[begin]);
  ends_.push_back(end);
}

void Dictionary::enter(size_t number, size_t at) {
  const Cell text = (*this)[number];
  slots_[at] = {word_of(text, 0), uint32_t(text.size()), uint32_t(number + 1)};
}

}  // namespace rowfeed
