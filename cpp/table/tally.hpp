// How the cells of a strip go into a summary.
#pragma once

#include "table/summary.hpp"

namespace rowfeed {

// `std::floor` is a call where the processor's instruction for it cannot be assumed.
inline bool is_fraction(double value) { return std::fabs(value) < 0x1p52 && value != double(int64_t(value)); }

// Adds one column of each strip to its summary.
class Tally {
 public:
  Tally(Strip& strip, ColumnReader& reader, const ColumnRequest& request, uint64_t rows_before,
        ColumnSummary& summary)
      : strip_(strip), reader_(reader), request_(request), rows_before_(rows_before), summary_(summary) {}

  void add() {
    if (request_.tokenizer == Tokenizer::kNone) {
      add_cells();
    } else {
      add_tokens();
    }
    summary_.bound(request_);
  }

 private:
  void add_cells() {
    const bool holds_text = strip_.holds_text(request_.column), gave_up = summary_.values.gave_up();
    // Once a column of stored reals has too many values, spelling out more of them tells nothing.
    const bool counts = request_.most_values && !(gave_up && summary_.fractions && !holds_text);
    if (counts) count_values();
    const bool by_code = counts && holds_text && !gave_up && request_.date_format.empty();
    const double *begin = reader_.values, *end = begin + (by_code ? kinds_by_code() : kinds_by_parsing());
    summary_.kinds[kNumber].count += uint64_t(end - begin);
    if (!request_.date_format.empty() && begin != end) add_days(begin, end);
    summary_.moments.add(begin, size_t(end - begin));
    if (request_.most_values) summary_.fractions += uint64_t(std::count_if(begin, end, is_fraction));
  }

  void add_days(const double* begin, const double* end) {
    const double day = std::floor(*std::min_element(begin, end));
    summary_.merge_first_days(day,
                              uint64_t(std::count_if(begin, end, [&](double v) { return v < day + 1; })));
    if (!summary_.fractions) summary_.fractions = std::any_of(begin, end, is_fraction);
    for (const double* at = begin; day < summary_.first_days.back() && at != end; ++at)
      if (*at < summary_.first_days.back()) summary_.note_day(std::floor(*at));
  }

  void count_values() {
    Counter& values = summary_.values;
    int32_t* codes = reader_.codes;
    const size_t size = strip_.size;
    if (values.gave_up()) {
      reader_.read_categories(request_.column);
      for (size_t i = 0; i < size; ++i)
        if (!reader_.texts[i].empty()) values.add(reader_.texts[i], 1, 0);
      return;
    }
    reader_.look_up(request_.column, values.texts);
    size_t fresh[kStripRows], count = 0;
    for (size_t i = 0; i < size; ++i) {
      fresh[count] = i;
      count += codes[i] == Dictionary::kAbsent;
    }
    for (size_t k = 0; k < count; ++k)
      codes[fresh[k]] = values.add(reader_.texts[fresh[k]], 0, row(fresh[k]));
    int32_t filled[kStripRows];
    count = 0;
    for (size_t i = 0; i < size; ++i) {
      filled[count] = codes[i];
      count += codes[i] != ColumnReader::kGap;
    }
    Counter::Entry* entries = values.entries.data();
    for (size_t k = 0; k < count; ++k) ++entries[filled[k]].count;
    size_t changes = 0;
    for (size_t k = 1; k < count; ++k) changes += filled[k] != filled[k - 1];
    summary_.changes += changes;
  }

  // These two note the cells that are not numbers, and move the others to the front of `reader_.values`.
  size_t kinds_by_parsing() {
    reader_.read_numbers(request_.column, request_.date_format);
    double* values = reader_.values;
    const size_t size = strip_.size,
                 first = size_t(std::find_if_not(values, values + size, fits_float) - values);
    // Gaps come at random, so they are listed, and then left out, without a branch.
    size_t odd[kStripRows], count = 0, numbers = first;
    for (size_t i = first; i < size; ++i) {
      odd[count] = i;
      count += !fits_float(values[i]);
    }
    for (size_t k = 0; k < count; ++k)
      if (const Kind kind = reader_.look_closer(odd[k]); kind != kNumber) note(kind, odd[k], 1);
    for (size_t i = first; i < size; ++i) numbers += fits_float(values[numbers] = values[i]);
    return numbers;
  }

  // Each distinct text is parsed once.
  size_t kinds_by_code() {
    const Dictionary& texts = summary_.values.texts;
    summary_.meanings.resize(texts.size() - ColumnReader::kGap, {kKinds, 0});
    Meaning* meanings = summary_.meanings.data() - ColumnReader::kGap;
    meanings[ColumnReader::kGap].kind = kBlank;
    const int32_t* codes = reader_.codes;
    const size_t size = strip_.size;
    size_t unknown[kStripRows], count = 0;
    for (size_t i = 0; i < size; ++i) {
      unknown[count] = size_t(codes[i]);
      count += meanings[codes[i]].kind == kKinds;
    }
    for (size_t k = 0; k < count; ++k)
      if (meanings[unknown[k]].kind == kKinds) meanings[unknown[k]] = reader_.meaning(texts[unknown[k]]);
    constexpr int kBits = 12;  // for each kind's count, so that all fit one register
    constexpr uint64_t kMask = (1 << kBits) - 1;
    static_assert(kNumber == 0 && kKinds * kBits <= 64 && kStripRows <= kMask);
    uint64_t counts = 0;
    for (size_t i = 0; i < size; ++i) {
      reader_.values[counts & kMask] = meanings[codes[i]].value;
      counts += uint64_t(1) << kBits * meanings[codes[i]].kind;
    }
    for (const Kind kind : {kBlank, kMarker, kWord, kInfinite})
      if (const uint64_t cells = counts >> kBits * kind & kMask) {
        const auto is_one = [&](int32_t code) { return meanings[code].kind == kind; };
        note(kind, size_t(std::find_if(codes, codes + size, is_one) - codes), cells);
      }
    return counts & kMask;
  }

  void add_tokens() {
    reader_.read_prose(request_.column, true);
    std::vector<Cell> tokens;
    for (size_t i = 0; i < strip_.size; ++i) {
      tokens.clear();
      tokenize(reader_.texts[i], request_.tokenizer, SIZE_MAX, strip_.scratch, tokens);
      for (const Cell token : tokens)
        if (!request_.most_bytes || token.size() <= request_.most_bytes) summary_.values.add(token, 1, 0);
      ++summary_.kinds[tokens.empty() ? kBlank : kWord].count;
    }
  }

  void note(Kind kind, size_t first_slot, uint64_t cells) {
    auto& sighting = summary_.kinds[kind];
    if (sighting.count == 0) sighting = {0, row(first_slot), reader_.excerpt(first_slot)};
    sighting.count += cells;
  }

  uint64_t row(size_t slot) const { return rows_before_ + strip_.row_of(slot); }

  Strip& strip_;
  ColumnReader& reader_;
  const ColumnRequest& request_;
  uint64_t rows_before_;
  ColumnSummary& summary_;
};

// The same for a column of lists, whose items count as cells.
class ListTally {
 public:
  ListTally(Strip& strip, const Conventions& conventions, const ColumnRequest& request, uint64_t rows_before,
            ColumnSummary& summary)
      : items_(strip, request.column, *request.lists, conventions),
        reader_(items_, conventions),
        tally_(items_, reader_, request, rows_before, summary),
        rows_before_(rows_before),
        bad_(summary.bad_lists) {}

  void add() {
    Faults faults;
    items_.load(faults);
    if (!bad_.count && !faults.empty()) bad_ = {0, rows_before_ + uint64_t(faults[0].row), faults[0].text};
    bad_.count += faults.size();
    while (items_.advance(faults)) tally_.add();
  }

 private:
  ItemStrip items_;
  ColumnReader reader_;
  Tally tally_;
  uint64_t rows_before_;
  ColumnSummary::Sighting& bad_;
};

}  // namespace rowfeed
