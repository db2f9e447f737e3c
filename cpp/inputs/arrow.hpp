// Arrow's buffers as an input.
#pragma once

#include "table/strip.hpp"
#include "values/kernels.hpp"

namespace rowfeed {

// Row `i` is element `first + i * step`, so one place in fixed-length lists is a column too.
struct ArrowColumn {
  enum Type { kAbsent, kFloat32, kFloat64, kInt32, kInt64, kString };
  Type type = kAbsent;
  const char* values = nullptr;  // for strings, 32-bit offsets into `bytes`
  std::string_view bytes;
  const uint8_t* validity = nullptr;
  size_t first = 0, step = 1;
  // With `indices`, an element is a 32-bit index into the `entries` strings of `values`.
  const char* indices = nullptr;
  size_t entries = 0;
  const ArrowLists* lists = nullptr;  // its cells are then their text, as JSON has it
};

// Element `i` has the items from `offsets[i]` up to `offsets[i + 1]`, which take 32 bits each.
struct ArrowLists {
  const char* offsets;
  std::vector<ArrowColumn> items;  // one column, of `count` elements
  size_t count;
};

// Its rows are the arrays' first `count`, or those that `picks` names.
class ArrowStrip final : public Strip {
 public:
  ArrowStrip(const std::vector<ArrowColumn>& arrays, const int64_t* picks, size_t count,
             NumberFormat spelling, bool portable);

  bool advance(Faults& faults) override;
  // In place of `advance`, for a strip that follows another.
  void move_to(const size_t* wanted, size_t count);
  // The same, for one whose first `count` picks have been written anew.
  void move_to_picks(size_t count, bool are_run);
  void numbers(size_t column, double* out) override;
  void cells(size_t column, Cell* out) override;
  size_t indices(size_t column, uint32_t* out) override;
  bool wholes(size_t column, int64_t* out) override;
  const ArrowLists* lists(size_t column, Extent* out) override;
  bool holds_text(size_t column) const override {
    return arrays_[column].type == ArrowColumn::kString || arrays_[column].lists;
  }
  bool holds_floats(size_t column) const override {
    return arrays_[column].type == ArrowColumn::kFloat32 || arrays_[column].type == ArrowColumn::kFloat64;
  }

 private:
  template <class T, class Wide>
  void widen(const ArrowColumn& array, Wide* out) const;
  template <class T>
  void widen_with_gaps(const ArrowColumn& array, double* out) const;
  size_t entries(ArrowColumn array, uint32_t* out) const;
  void strings(size_t column, Cell* out);
  void spelled_lists(size_t column, Cell* out);
  Cell spelled_number(const ArrowColumn& array, size_t element);
  size_t element(const ArrowColumn& array, size_t slot) const {
    return array.first + stored_rows_[slot] * array.step;
  }

  const std::vector<ArrowColumn>& arrays_;
  const int64_t* picks_;
  const Kernels& kernels_;
  size_t first_row_ = 0;
  bool is_run_ = false;  // whether the rows at hand are neighbours, in their order
  size_t stored_rows_[kStripRows];
};

}  // namespace rowfeed
