// What a cell means. The summary and the encoder both ask here, so they cannot disagree.
#pragma once

#include <cmath>
#include <functional>
#include <unordered_map>

#include "table/lookup/dictionary.hpp"
#include "table/lookup/whole_codes.hpp"
#include "table/strip.hpp"
#include "values/amounts.hpp"

namespace rowfeed {

// A marker is a word such as NA: a gap among numbers, and an ordinary word among words.
enum Kind { kNumber, kBlank, kMarker, kWord, kInfinite, kKinds };

struct Meaning {
  Kind kind;
  double value;
};

// False for NaN too.
inline bool fits_float(double value) { return std::fabs(value) < 0x1.ffffffp127; }

struct Conventions {
  Dictionary missing_words;
  std::vector<double> missing_numbers, missing_dates;
  std::unordered_map<size_t, AmountFormat> amounts;  // by column; the others have their input's format
  std::function<void(std::vector<std::string>&)> normalize;  // to NFC, in place
};

// One column of a strip at a time.
class ColumnReader {
 public:
  ColumnReader(Strip& strip, const Conventions& conventions) : strip_(strip), conventions_(conventions) {}

  // Fills `values`. Where one does not fit a float, `look_closer` says why, and mends it if it can.
  void read_numbers(size_t column, const std::string& date_format);
  Kind look_closer(size_t slot);

  // Fills `texts` with categories: trimmed, in NFC, and empty where the user calls them missing.
  void read_categories(size_t column);
  // Fills `codes` with the categories' numbers in `known`, or `kGap`. Where it is `Dictionary::kAbsent`,
  // `texts` has the category. `known` must stay at its address, and may only grow.
  void look_up(size_t column, const Dictionary& known, FixedWholeCodes* fixed = nullptr);
  // What a category would be in a column of numbers.
  Meaning meaning(Cell category) const;
  // Fills `texts` with free text.
  void read_prose(size_t column, bool normalized);

  // The start of a cell of the column read last, for a message.
  std::string excerpt(size_t slot);

  double values[kStripRows];
  Cell texts[kStripRows];
  int32_t codes[kStripRows];
  static constexpr int32_t kGap = -2;

 private:
  void turn_to(size_t column);
  void read_dates(const std::string& format);
  void read_amounts();
  double parse(Cell text) const;
  void look_up_wholes(const int64_t* numbers, const Dictionary& known, FixedWholeCodes* fixed);
  void look_up_slots(const Dictionary& known, const size_t* slots, size_t count);
  void look_up_texts(const Dictionary& known);
  void find(const Dictionary& known, Cell* cells, size_t size, int32_t* numbers);
  bool tidy(Cell* cells, size_t count);
  void normalize(Cell* cells, size_t count);
  bool has_missing() const;
  bool is_missing(double value) const;
  bool is_missing(Cell text) const;
  const Cell* raw_cells();

  Strip& strip_;
  const Conventions& conventions_;
  size_t column_ = 0;
  const AmountFormat* amount_ = nullptr;
  bool has_raw_ = false, is_date_ = false, is_computed_ = false;
  Cell raw_[kStripRows];
  std::unordered_map<const Dictionary*, std::vector<int32_t>> codes_by_index_;
  std::unordered_map<const Dictionary*, WholeCodes> codes_by_number_;
};

// Whether the trimmed text is one of the usual spellings of a missing number.
bool is_marker(Cell text);
// As much of a cell as a message needs.
std::string excerpt_of(Cell text);

}  // namespace rowfeed
