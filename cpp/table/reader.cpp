#include "table/reader.hpp"

#include "values/dates.hpp"
#include "values/unicode.hpp"

namespace rowfeed {
namespace {

constexpr size_t kExcerptBytes = 256;

template <size_t kCount>
bool is_among(Cell text, const std::string_view (&words)[kCount]) {
  const auto same = [](char byte, char lower) { return ascii_lower(byte) == lower; };
  return std::any_of(words, words + kCount, [&](std::string_view word) {
    return word.size() == text.size() && std::equal(text.begin(), text.end(), word.begin(), same);
  });
}

constexpr std::string_view kMarkers[] = {
    "na",  "n/a",     "nan",     "-nan",  "null",   "none",  "?",      "<na>",    "nat",    "\\n",    "#n/a",
    "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!"};
constexpr std::string_view kInfinities[] = {"inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"};
constexpr std::string_view kTrue[] = {"true"}, kFalse[] = {"false"};

// Whether a cell is ASCII with no space at either end. Gaps come at random, so they take no branch.
bool is_plain(Cell cell) {
  const size_t size = cell.size();
  uint64_t seen = first_bytes(cell.data(), size);
  for (size_t at = 8; at < size; at += 8) seen |= first_bytes(cell.data() + at, size - at);
  const bool bare = (cell.data()[0] > ' ') & (cell.data()[size - (size > 0)] > ' ');
  return ((seen & 0x8080808080808080) == 0) & (bare | (size == 0));
}

}  // namespace

bool is_marker(Cell text) { return is_among(text, kMarkers); }

void ColumnReader::read_numbers(size_t column, const std::string& date_format) {
  column_ = column;
  has_raw_ = false;
  is_date_ = !date_format.empty();
  if (is_date_ && strip_.holds_text(column)) {
    const Cell* cells = raw_cells();
    for (size_t i = 0; i < strip_.size; ++i) {
      const Cell text = trimmed(cells[i]);
      values[i] = is_missing(text) ? kNotANumber : parse_date(text, date_format);
    }
    return;
  }
  strip_.numbers(column, values);
  if (is_date_) return;
  for (const double missing : conventions_.missing_numbers)
    for (size_t i = 0; i < strip_.size; ++i) values[i] = values[i] == missing ? kNotANumber : values[i];
}

Kind ColumnReader::look_closer(size_t slot) {
  if (!strip_.holds_text(column_)) return values[slot] != values[slot] ? kBlank : kInfinite;
  const Cell text = trimmed(raw_cells()[slot]);
  if (text.empty() || is_missing(text)) return kBlank;
  if (is_date_) return is_marker(text) ? kMarker : kWord;
  const double value = values[slot] = parse_formatted(text, strip_.format);
  if (value == value) return fits_float(value) ? kNumber : kInfinite;
  if (is_marker(text)) return kMarker;
  if (is_among(text, kInfinities)) return kInfinite;
  const bool truth = is_among(text, kTrue);
  if (!truth && !is_among(text, kFalse)) return kWord;
  values[slot] = truth;
  return kNumber;
}

void ColumnReader::read_categories(size_t column) {
  strip_.cells(column, texts);
  const size_t size = strip_.size;
  bool all_plain = true;
  for (size_t i = 0; i < size; ++i) all_plain &= is_plain(texts[i]);
  if (!all_plain) {
    std::transform(texts, texts + size, texts, trimmed);
    normalize();
  }
  if (conventions_.missing_words.size() || !conventions_.missing_numbers.empty())
    for (size_t i = 0; i < strip_.size; ++i) texts[i] = is_missing(texts[i]) ? kEmptyCell : texts[i];
}

void ColumnReader::read_prose(size_t column, bool normalized) {
  strip_.cells(column, texts);
  if (!normalized) return;
  if (strip_.trims_text) std::transform(texts, texts + strip_.size, texts, trimmed);
  normalize();
}

std::string ColumnReader::excerpt(size_t slot) {
  return std::string(trimmed(raw_cells()[slot]).substr(0, kExcerptBytes));
}

// One call for the whole strip, since the caller's function has to take a lock.
void ColumnReader::normalize() {
  std::vector<size_t> slots;
  std::vector<std::string> doubtful;
  for (size_t i = 0; i < strip_.size; ++i) {
    if (surely_normalized(texts[i])) continue;
    slots.push_back(i);
    doubtful.emplace_back(texts[i]);
  }
  if (slots.empty()) return;
  conventions_.normalize(doubtful);
  for (size_t k = 0; k < slots.size(); ++k) texts[slots[k]] = strip_.scratch.keep(doubtful.at(k));
}

bool ColumnReader::is_missing(double value) const {
  const auto& missing = conventions_.missing_numbers;
  return std::find(missing.begin(), missing.end(), value) != missing.end();
}

bool ColumnReader::is_missing(Cell text) const {
  return (conventions_.missing_words.size() && conventions_.missing_words.find(Key(text)) >= 0) ||
         (!conventions_.missing_numbers.empty() && is_missing(parse_formatted(text, strip_.format)));
}

const Cell* ColumnReader::raw_cells() {
  if (!has_raw_) strip_.cells(column_, raw_);
  has_raw_ = true;
  return raw_;
}

}  // namespace rowfeed
