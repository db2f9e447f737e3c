// The items in a column of lists, as an input of their own. So each means what a cell of any column would.
#pragma once

#include <optional>

#include "inputs/arrow.hpp"
#include "table/reader.hpp"

namespace rowfeed {

// A batch is as wide as its longest list, so one that nothing cuts may hold only so many.
inline constexpr size_t kMostUncutItems = 1 << 16;

struct ListRule {
  std::string separators;  // as `split_list` takes them
  size_t most_items = 0;   // the last so many are kept; 0 for all
  bool portable = false;
};

// Its `rows` count the items of the lists at hand, and its one column has the number that it has in `lists`.
class ItemStrip final : public Strip {
 public:
  ItemStrip(Strip& lists, size_t column, const ListRule& rule, const Conventions& conventions);

  // Starts on the rows that `lists` has moved on to. A list that cannot be read goes to `faults`, and is
  // empty.
  void load(Faults& faults);
  size_t length(size_t slot) const { return extents_[slot].end - extents_[slot].begin; }

  bool advance(Faults&) override;
  void numbers(size_t, double* out) override;
  void cells(size_t, Cell* out) override;
  size_t indices(size_t, uint32_t* out) override { return stored_ ? stored_->indices(0, out) : 0; }
  bool wholes(size_t, int64_t* out) override { return stored_ && stored_->wholes(0, out); }
  bool holds_text(size_t) const override { return !stored_ || stored_->holds_text(0); }
  bool is_computed(size_t) const override { return lists_.is_computed(column_); }
  bool is_typed_number(size_t, size_t slot) const override { return !stored_ && are_printed_[list_of(slot)]; }
  size_t row_of(size_t slot) const override { return lists_.rows[list_of(slot)]; }

 private:
  size_t list_of(size_t slot) const;
  void split(Faults& faults);
  void cut(size_t slot, Faults& faults);

  Strip& lists_;
  size_t column_;
  const ListRule& rule_;
  const Conventions& conventions_;
  const Kernels& kernels_;
  std::optional<ArrowStrip> stored_;  // where the lists are Arrow's
  std::vector<Cell> written_;         // where they are text
  Extent extents_[kStripRows];        // of each list, in either of those
  size_t ends_[kStripRows];           // how many items the lists have up to and with each
  bool are_printed_[kStripRows];      // whether no spelling applies to each list's numbers
  size_t first_ = 0, slot_ = 0;       // the first item at hand, and the list that the next may lie in
  bool are_run_ = false;              // whether the lists lie end to end
  int64_t elements_[kStripRows];
};

}  // namespace rowfeed
