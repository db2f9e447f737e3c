#include "table/lookup/dictionary.hpp"

namespace rowfeed {
namespace {

constexpr size_t kAtOnce = 256;
// A collision costs a wrong guess of the processor's, so few slots are filled while room is cheap.
constexpr size_t kSparseSlots = 4096;

uint64_t folded(uint64_t word, uint64_t factor) { return multiply_high(word, factor) ^ word * factor; }

// Lengths vary at random, so the first `kWords` words of a text take no branch. A word of zeros adds nothing,
// so every `kWords` that a text fits gives the same hash. With `kAnyLength`, any text fits.
constexpr size_t kAnyLength = kSlack / 8;

template <size_t kWords>
inline uint64_t quick_hash(Cell text) {
  constexpr uint64_t kFactors[] = {0, 0xbf58476d1ce4e5b9, 0x94d049bb133111eb, 0xd6e8feb86659fd93};
  uint64_t hash = word_of(text, 0) + text.size();
  for (size_t word = 1; word < kWords; ++word) hash += folded(word_of(text, word), kFactors[word]);
  for (size_t at = kSlack; kWords == kAnyLength && at < text.size(); at += 8)
    hash = folded(hash, kGoldenRatio) ^ first_bytes(text.data() + at, text.size() - at);
  return folded(hash, kGoldenRatio) * kGoldenRatio >> 32;
}

// For texts of one size that begin with the same word.
template <size_t kWords>
inline bool same_rest(Cell text, const char* other) {
  uint64_t differs = 0;
  for (size_t word = 1; word < kWords; ++word)
    differs |= (load<uint64_t>(text.data() + 8 * word) ^ load<uint64_t>(other + 8 * word)) &
               word_mask(text.size(), word);
  return !differs && (kWords != kAnyLength || text.size() <= kSlack || text == Cell(other, text.size()));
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

template <size_t kWords>
inline size_t Dictionary::place(Cell text, uint64_t hash) const {
  const uint64_t head = word_of(text, 0);
  for (size_t at = hash;; ++at) {
    const Slot& slot = slots_[at &= slots_.size() - 1];
    // Found and absent end the search by one branch, which is then easy to predict.
    const uint64_t differs = (slot.head ^ head) | (slot.size ^ text.size());
    if (std::min<uint64_t>(differs, slot.number_plus_one)) continue;
    if (kWords == 1 || !slot.number_plus_one) return at;
    if (same_rest<kWords>(text, &bytes_[ends_[slot.number_plus_one - 1]])) return at;
  }
}

size_t Dictionary::place(Cell text) const {
  return text.size() <= 8 ? place<1>(text, quick_hash<1>(text))
                          : place<kAnyLength>(text, quick_hash<kAnyLength>(text));
}

int32_t Dictionary::find(Cell text) const { return int32_t(slots_[place(text)].number_plus_one) - 1; }

template <size_t kWords>
void Dictionary::find_some(const Cell* texts, size_t count, int32_t* numbers) const {
  uint64_t hashes[kAtOnce];
  for (size_t i = 0; i < count; ++i) {
    hashes[i] = quick_hash<kWords>(texts[i]);
    prefetch(&slots_[hashes[i] & (slots_.size() - 1)]);
  }
  for (size_t i = 0; i < count; ++i)
    numbers[i] = int32_t(slots_[place<kWords>(texts[i], hashes[i])].number_plus_one) - 1;
}

void Dictionary::find_all(const Cell* texts, size_t count, int32_t* numbers) const {
  for (size_t done = 0; done < count; done += kAtOnce) {
    const size_t some = std::min(kAtOnce, count - done);
    size_t longest = 0;
    for (size_t i = 0; i < some; ++i) longest = std::max(longest, texts[done + i].size());
    const auto find = longest <= 8    ? &Dictionary::find_some<1>
                      : longest <= 16 ? &Dictionary::find_some<2>
                      : longest <= 24 ? &Dictionary::find_some<3>
                                      : &Dictionary::find_some<kAnyLength>;
    (this->*find)(texts + done, some, numbers + done);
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
