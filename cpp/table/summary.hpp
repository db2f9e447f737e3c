// The first sink: what each column holds. Merging in row order gives the same result for any thread count.
#pragma once

#include <array>

#include "lists/items.hpp"
#include "table/counter.hpp"
#include "table/reader.hpp"
#include "values/unicode.hpp"

namespace rowfeed {

// What to find out about one column.
struct ColumnRequest {
  size_t column = 0;
  size_t most_values = 0;  // distinct values or tokens to count; 0 for none
  std::string date_format;
  Tokenizer tokenizer = Tokenizer::kNone;
  size_t most_bytes = 0;          // that the counted values may take together, or one token; 0 for any
  std::optional<ListRule> lists;  // then all is found out about the items
};

struct Moments {
  double count = 0, mean = 0, squares = 0;
  double low = std::numeric_limits<double>::infinity(), high = -std::numeric_limits<double>::infinity();

  void add(const double* values, size_t size);
  void merge(const Moments& other);
};

struct ColumnSummary {
  struct Sighting {
    uint64_t count = 0, first_row = 0;
    std::string first_text;
  };
  Sighting kinds[kKinds];
  Sighting bad_lists;
  Moments moments;
  uint64_t on_first_day = 0;  // dates that share the day of the earliest
  // The earliest distinct days, since some may only stand in for "no date".
  std::array<double, 4> first_days = {HUGE_VAL, HUGE_VAL, HUGE_VAL, HUGE_VAL};
  // Only where values are counted:
  Counter values;
  uint64_t fractions = 0;  // numbers that are not whole; for dates, at least one if any has a time
  uint64_t changes = 0;    // rows that differ from the row before, roughly
  // Of the values, by code from `ColumnReader::kGap` on. `kKinds` is one that has not been worked out.
  std::vector<Meaning> meanings;

  // Keeps `values` within the request's limit.
  void bound(const ColumnRequest& request);
  // Before the moments are merged.
  void merge_first_days(double low, uint64_t count);
  void note_day(double day);
};

class Summary {
 public:
  Summary(std::vector<ColumnRequest> requests, std::shared_ptr<const Conventions> conventions)
      : columns(requests.size()), requests_(std::move(requests)), conventions_(std::move(conventions)) {}

  Summary blank() const { return {requests_, conventions_}; }
  Faults add(Strip& strip);
  // A number for each cell, request after request: its value, a hash of its text, or the length of its
  // stored list. NaN for free text.
  void marks(Strip& strip, double* out) const;
  void merge(const Summary& later);
  // Takes in a summary of the same rows for some of the requests, whose numbers `places` gives.
  void adopt(const Summary& part, const std::vector<size_t>& places);

  std::string dump() const;
  // Throws std::invalid_argument unless `bytes` is the dump of a summary with as many columns.
  void load(std::string_view bytes);

  uint64_t rows = 0;
  std::vector<ColumnSummary> columns;

 private:
  std::vector<ColumnRequest> requests_;
  std::shared_ptr<const Conventions> conventions_;
};

}  // namespace rowfeed
