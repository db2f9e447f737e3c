#include "table/lookup/aliases.hpp"

#include "values/dates.hpp"
#include "values/spelling.hpp"

namespace rowfeed {
namespace {

bool is_long(Cell text) {
  return text.size() > kExactDigits && std::fabs(parse_number(text, '.')) >= kExactWhole;
}

Cell as_double(Cell text, Scratch& scratch) { return spelled_real(parse_number(text, '.'), scratch); }

}  // namespace

Aliases::Aliases(const Dictionary& values, bool all_numbers) : all_numbers_(all_numbers) {
  Scratch scratch;
  size_t long_ones = 0, rounded = 0;
  for (size_t number = 0; number < values.size(); ++number) {
    const Cell text = values[number], form = plain_form(text, scratch);
    if (is_long(text)) {
      ++long_ones;
      rounded += as_double(text, scratch) == text;
    }
    if (form == text) continue;
    const auto place = size_t(forms_.find_or_add(form));
    // 3.10 and 3.100 may be two codes, and then 3.1 is neither.
    if (place < numbers_.size()) numbers_[place] = Dictionary::kAbsent;
    if (place == numbers_.size()) numbers_.push_back(int32_t(number));
  }
  were_doubles_ = long_ones && rounded == long_ones;
}

int32_t Aliases::find(Cell text, const Dictionary& values, Scratch& scratch) const {
  const Cell form = were_doubles_ && is_long(text) ? as_double(text, scratch) : plain_form(text, scratch);
  if (const int32_t number = form == text ? Dictionary::kAbsent : values.find(form); number >= 0)
    return number;
  const int32_t place = forms_.size() ? forms_.find(form) : Dictionary::kAbsent;
  return place < 0 ? place : numbers_[size_t(place)];
}

// As a stored number, truth or date is spelled.
Cell Aliases::plain_form(Cell text, Scratch& scratch) const {
  if (text.empty()) return text;
  if (is_word(text, "true")) return scratch.keep(all_numbers_ ? "1" : "true");
  if (is_word(text, "false")) return scratch.keep(all_numbers_ ? "0" : "false");
  if (text[0] > '9') return text;
  const double value = parse_number(text, '.');
  if (value != value) {
    const double days = parse_date(text, "iso");
    return days == days ? spelled_real(days, scratch) : text;
  }
  // Among words, 007 and 12e4 are codes.
  if (!all_numbers_ && text.find('.') == Cell::npos) return text;
  if (std::fabs(value) < kExactWhole) return spelled_real(value, scratch);
  // Only the digits of such a number are exact.
  return without_zero_fraction(text);
}

}  // namespace rowfeed
