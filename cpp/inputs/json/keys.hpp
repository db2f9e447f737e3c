// The keys of the objects that lie at one place in each line.
#pragma once

#include <utility>

#include "inputs/json/tokens.hpp"
#include "table/lookup/dictionary.hpp"

namespace rowfeed::json {

// Lines are mostly alike. So the bytes that led from one key's value to the next value are remembered, and
// where they come again they need no parsing.
class Keys {
 public:
  // Keys are numbered as they are met. All but the first `most` get the number `most`.
  // So do those that `only` lacks, if it is given.
  explicit Keys(size_t most, const Dictionary* only = nullptr) : most_(most), only_(only) {}

  size_t number_of(Cell key) {
    const bool may_add = names.size() < most_ && (!only_ || only_->find(key) != Dictionary::kAbsent);
    const int32_t number = may_add ? names.find_or_add(key) : names.find(key);
    members_.resize((only_ ? most_ : names.size()) + 2);
    return number == Dictionary::kAbsent ? most_ : size_t(number);
  }

  // Calls `value(number, at)` for each member of the object that opens at `at`. A key may not come twice.
  template <class Value>
  const char* after_object(const char* at, Tokens& tokens, Value value) {
    const uint64_t object = ++objects_;
    for (size_t before = 0;;) {
      size_t number;
      if (const Lead& lead = members_[before].next; lead.starts(at)) {
        number = lead.number;
        at += lead.size;
      } else {
        const char* mark = after_blanks(before ? at : at + 1);
        if (*mark == '}') return mark + 1;
        if (before && *mark != ',') return nullptr;
        const char* start = at;
        Cell key;
        if (!(at = tokens.after_key(before ? after_blanks(mark + 1) : mark, key))) return nullptr;
        number = number_of(key);
        if (size_t(at - start) <= kSlack)
          members_[before].next = Lead(Cell(start, size_t(at - start)), number);
      }
      before = number + 1;
      if (std::exchange(members_[before].object, object) == object && number != most_) return nullptr;
      if (!(at = value(number, after_blanks(at)))) return nullptr;
    }
  }

  Dictionary names;

 private:
  struct Lead {
    static constexpr size_t kWords = kSlack / 8;

    Lead() = default;
    Lead(Cell bytes, size_t key) : size(uint32_t(bytes.size())), number(uint32_t(key)) {
      for (size_t word = 0; word < kWords; ++word) {
        masks[word] = word_mask(size, word);
        words[word] = word_of(bytes, word);
      }
    }

    bool starts(const char* at) const {
      uint64_t differs = 0;
      for (size_t word = 0; word < kWords; ++word)
        differs |= (load<uint64_t>(at + 8 * word) & masks[word]) ^ words[word];
      return !differs;
    }

    uint64_t words[kWords] = {1}, masks[kWords] = {};  // at first, it starts nothing
    uint32_t size = 0, number = 0;
  };

  struct Member {
    Lead next;
    uint64_t object = 0;  // the last that had it
  };

  size_t most_;
  const Dictionary* only_;
  uint64_t objects_ = 0;
  std::vector<Member> members_ = std::vector<Member>(1);  // the opening brace, and then each key
};

}  // namespace rowfeed::json
