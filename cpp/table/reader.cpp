#include "table/reader.hpp"

#include <array>
#include <numeric>

#include "values/dates.hpp"
#include "values/spelling.hpp"
#include "values/unicode.hpp"

namespace rowfeed {
namespace {

constexpr size_t kExcerptBytes = 256;

template <size_t kCount>
bool is_among(Cell text, const std::string_view (&words)[kCount]) {
  return std::any_of(words, words + kCount, [&](std::string_view word) { return is_word(text, word); });
}

constexpr std::string_view kMarkers[] = {
    "na",  "n/a",     "nan",     "-nan",  "null",   "none",  "?",      "<na>",    "nat",    "\\n",    "#n/a",
    "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!"};
constexpr std::string_view kInfinities[] = {"inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"};

// Spares most words the comparison with each of those above.
bool may_be_special(Cell text) {
  static constexpr auto kStarts = [] {
    std::array<bool, 256> starts{};
    for (const char byte : std::string_view("nNiItTfF+-?<#\\")) starts[uint8_t(byte)] = true;
    return starts;
  }();
  return text.size() <= 9 && kStarts[uint8_t(text[0])];
}

// Whether a cell is ASCII with no space at either end. Gaps come at random, so they take no branch.
bool is_plain(Cell cell) {
  const size_t size = cell.size();
  uint64_t seen = word_of(cell, 0) | word_of(cell, 1) | word_of(cell, 2) | word_of(cell, 3);
  for (size_t at = kSlack; at < size; at += 8) seen |= first_bytes(cell.data() + at, size - at);
  const bool bare = (cell.data()[0] > ' ') & (cell.data()[size - (size > 0)] > ' ');
  return ((seen & 0x8080808080808080) == 0) & (bare | (size == 0));
}

}  // namespace

bool is_marker(Cell text) { return !text.empty() && may_be_special(text) && is_among(text, kMarkers); }

std::string excerpt_of(Cell text) { return std::string(text.substr(0, kExcerptBytes)); }

void ColumnReader::read_numbers(size_t column, const std::string& date_format) {
  turn_to(column);
  is_date_ = !date_format.empty();
  if (!strip_.holds_text(column) || !(is_date_ || amount_)) {
    strip_.numbers(column, values);
  } else if (is_date_) {
    read_dates(date_format);
  } else {
    read_amounts();
  }
  if (is_computed_) return;
  for (const double missing : is_date_ ? conventions_.missing_dates : conventions_.missing_numbers)
    for (size_t i = 0; i < strip_.size; ++i) values[i] = values[i] == missing ? kNotANumber : values[i];
}

void ColumnReader::read_dates(const std::string& format) {
  strip_.names(column_, raw_);
  has_raw_ = true;
  for (size_t i = 0; i < strip_.size; ++i) values[i] = parse_date(trimmed(raw_[i]), format);
  for (size_t i = 0; has_missing() && i < strip_.size; ++i) {
    const auto& dates = conventions_.missing_dates;
    if (is_missing(trimmed(raw_[i])) || std::find(dates.begin(), dates.end(), values[i]) != dates.end()) {
      values[i] = kNotANumber;
      raw_[i] = kEmptyCell;
    }
  }
}

void ColumnReader::read_amounts() {
  const Cell* cells = raw_cells();
  for (size_t i = 0; i < strip_.size; ++i) {
    const Cell text = trimmed(cells[i]);
    values[i] = strip_.is_typed_number(column_, i) ? parse_number(text, '.') : parse_amount(text, *amount_);
    if (conventions_.missing_words.size() && conventions_.missing_words.find(text) >= 0)
      values[i] = kNotANumber;
  }
}

double ColumnReader::parse(Cell text) const {
  return amount_ ? parse_amount(text, *amount_) : parse_formatted(text, strip_.format);
}

Kind ColumnReader::look_closer(size_t slot) {
  if (!strip_.holds_text(column_)) return values[slot] != values[slot] ? kBlank : kInfinite;
  const Cell text = trimmed(raw_cells()[slot]);
  if (text.empty() || is_missing(text)) return kBlank;
  if (is_date_) return is_marker(text) ? kMarker : kWord;
  const Meaning found = meaning(text);
  values[slot] = found.value;
  return found.kind;
}

Meaning ColumnReader::meaning(Cell text) const {
  const double value = parse(text);
  if (value == value) return {fits_float(value) ? kNumber : kInfinite, value};
  if (!may_be_special(text)) return {kWord, value};
  if (is_word(text, "true")) return {kNumber, 1};
  if (is_word(text, "false")) return {kNumber, 0};
  if (is_among(text, kInfinities)) return {kInfinite, text[0] == '-' ? -HUGE_VAL : HUGE_VAL};
  return {is_among(text, kMarkers) ? kMarker : kWord, value};
}

void ColumnReader::read_categories(size_t column) {
  turn_to(column);
  strip_.names(column, texts);
  tidy(texts, strip_.size);
}

void ColumnReader::look_up(size_t column, const Dictionary& known, FixedWholeCodes* fixed) {
  turn_to(column);
  if (int64_t numbers[kStripRows]; strip_.wholes(column, numbers))
    return look_up_wholes(numbers, known, fixed);
  uint32_t indices[kStripRows];
  const size_t size = strip_.size, bound = strip_.indices(column, indices);
  if (!bound) return look_up_texts(known);
  std::vector<int32_t>& by_index = codes_by_index_[&known];
  by_index.resize(bound, Dictionary::kAbsent);
  size_t slots[kStripRows], count = 0;
  for (size_t i = 0; i < size; ++i) {
    slots[count] = i;
    count += (codes[i] = by_index[indices[i]]) == Dictionary::kAbsent;
  }
  if (!count) return;
  strip_.names(column, texts);
  look_up_slots(known, slots, count);
  for (size_t k = 0; k < count; ++k) by_index[indices[slots[k]]] = codes[slots[k]];
}

void ColumnReader::look_up_wholes(const int64_t* numbers, const Dictionary& known, FixedWholeCodes* fixed) {
  WholeCodes* seen = fixed ? nullptr : &codes_by_number_[&known];
  size_t slots[kStripRows];
  const size_t count = (fixed ? fixed->of(known) : *seen).find_all(numbers, strip_.size, codes, slots);
  if (!count) return;
  for (size_t k = 0; k < count; ++k) texts[slots[k]] = spelled(numbers[slots[k]], strip_.scratch);
  look_up_slots(known, slots, count);
  for (size_t k = 0; seen && k < count; ++k)
    if (codes[slots[k]] != Dictionary::kAbsent) seen->add(numbers[slots[k]], codes[slots[k]]);
}

void ColumnReader::look_up_slots(const Dictionary& known, const size_t* slots, size_t count) {
  Cell others[kStripRows];
  int32_t found[kStripRows];
  for (size_t k = 0; k < count; ++k) others[k] = texts[slots[k]];
  find(known, others, count, found);
  for (size_t k = 0; k < count; ++k) {
    texts[slots[k]] = others[k];
    codes[slots[k]] = found[k];
  }
}

void ColumnReader::look_up_texts(const Dictionary& known) {
  strip_.names(column_, texts);
  find(known, texts, strip_.size, codes);
}

// What is known is tidy already, so only the cells that are not found are tidied.
void ColumnReader::find(const Dictionary& known, Cell* cells, size_t size, int32_t* numbers) {
  known.find_all(cells, size, numbers);
  if (std::accumulate(numbers, numbers + size, 0, std::bit_or()) >= 0) return;
  size_t slots[kStripRows], count = 0;
  for (size_t i = 0; i < size; ++i) {
    const int32_t is_empty = cells[i].empty();
    numbers[i] = (numbers[i] | -is_empty) - is_empty;
    slots[count] = i;
    count += numbers[i] == Dictionary::kAbsent;
  }
  if (!count) return;
  Cell others[kStripRows];
  for (size_t k = 0; k < count; ++k) others[k] = cells[slots[k]];
  if (!tidy(others, count)) return;
  int32_t found[kStripRows];
  known.find_all(others, count, found);
  for (size_t k = 0; k < count; ++k) {
    cells[slots[k]] = others[k];
    numbers[slots[k]] = others[k].empty() ? kGap : found[k];
  }
}

void ColumnReader::read_prose(size_t column, bool normalized) {
  // What is handed on whole keeps the spaces round it.
  if (!normalized && strip_.trims_text) return strip_.cells(column, texts);
  strip_.names(column, texts);
  if (!normalized) return;
  if (strip_.trims_text) std::transform(texts, texts + strip_.size, texts, trimmed);
  normalize(texts, strip_.size);
}

std::string ColumnReader::excerpt(size_t slot) { return excerpt_of(trimmed(raw_cells()[slot])); }

void ColumnReader::turn_to(size_t column) {
  column_ = column;
  has_raw_ = is_date_ = false;
  is_computed_ = strip_.is_computed(column);
  const auto found = conventions_.amounts.find(column);
  amount_ = found == conventions_.amounts.end() ? nullptr : &found->second;
}

// False if nothing can have changed.
bool ColumnReader::tidy(Cell* cells, size_t count) {
  bool all_plain = true;
  for (size_t i = 0; i < count; ++i) all_plain &= is_plain(cells[i]);
  if (!all_plain) {
    std::transform(cells, cells + count, cells, trimmed);
    normalize(cells, count);
  }
  if (!has_missing()) return !all_plain;
  for (size_t i = 0; i < count; ++i) cells[i] = is_missing(cells[i]) ? kEmptyCell : cells[i];
  return true;
}

// One call for the whole strip, since the caller's function has to take a lock.
void ColumnReader::normalize(Cell* cells, size_t count) {
  std::vector<size_t> slots;
  std::vector<std::string> doubtful;
  for (size_t i = 0; i < count; ++i) {
    if (surely_normalized(cells[i])) continue;
    slots.push_back(i);
    doubtful.emplace_back(cells[i]);
  }
  if (slots.empty()) return;
  conventions_.normalize(doubtful);
  for (size_t k = 0; k < slots.size(); ++k) cells[slots[k]] = strip_.scratch.keep(doubtful.at(k));
}

bool ColumnReader::has_missing() const {
  return !is_computed_ && (conventions_.missing_words.size() || !conventions_.missing_numbers.empty());
}

bool ColumnReader::is_missing(double value) const {
  const auto& missing = conventions_.missing_numbers;
  return std::find(missing.begin(), missing.end(), value) != missing.end();
}

bool ColumnReader::is_missing(Cell text) const {
  if (is_computed_) return false;
  return (conventions_.missing_words.size() && conventions_.missing_words.find(text) >= 0) ||
         (!conventions_.missing_numbers.empty() && is_missing(parse(text)));
}

const Cell* ColumnReader::raw_cells() {
  if (!has_raw_) strip_.cells(column_, raw_);
  has_raw_ = true;
  return raw_;
}

}  // namespace rowfeed
