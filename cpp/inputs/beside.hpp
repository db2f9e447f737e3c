// Another input's rows, with computed Arrow columns after its own or in place of some.
#pragma once

#include "inputs/arrow.hpp"

namespace rowfeed {

class StripBeside final : public Strip {
 public:
  // Column `i` of `added` becomes column `places[i]`. No place may be left empty.
  StripBeside(std::unique_ptr<Strip> inner, std::unique_ptr<ArrowStrip> added,
              const std::vector<size_t>& places)
      : inner_(std::move(inner)), added_(std::move(added)) {
    columns = inner_->columns + size_t(std::count_if(places.begin(), places.end(),
                                                     [&](size_t place) { return place >= inner_->columns; }));
    total_rows = inner_->total_rows;
    format = inner_->format;
    trims_text = inner_->trims_text;
    among_added_.assign(columns, kNotAdded);
    for (size_t column = 0; column < places.size(); ++column) among_added_.at(places[column]) = column;
  }

  bool advance(Faults& faults) override {
    scratch.clear();
    const bool has_rows = inner_->advance(faults);
    std::copy_n(inner_->rows, size = inner_->size, rows);
    added_->move_to(rows, size);
    return has_rows;
  }

  void numbers(size_t column, double* out) override { owner(column).numbers(own(column), out); }
  void cells(size_t column, Cell* out) override { owner(column).cells(own(column), out); }
  void names(size_t column, Cell* out) override { owner(column).names(own(column), out); }
  size_t indices(size_t column, uint32_t* out) override { return owner(column).indices(own(column), out); }
  bool wholes(size_t column, int64_t* out) override { return owner(column).wholes(own(column), out); }
  const ArrowLists* lists(size_t column, Extent* out) override {
    return owner(column).lists(own(column), out);
  }
  bool holds_text(size_t column) const override { return owner(column).holds_text(own(column)); }
  bool holds_floats(size_t column) const override { return owner(column).holds_floats(own(column)); }
  bool is_computed(size_t column) const override { return is_added(column) || inner_->is_computed(column); }
  bool is_typed_number(size_t column, size_t slot) const override {
    return !is_added(column) && inner_->is_typed_number(column, slot);
  }

 private:
  static constexpr size_t kNotAdded = SIZE_MAX;

  bool is_added(size_t column) const { return among_added_[column] != kNotAdded; }
  Strip& owner(size_t column) const { return is_added(column) ? *added_ : *inner_; }
  size_t own(size_t column) const { return is_added(column) ? among_added_[column] : column; }

  std::unique_ptr<Strip> inner_;
  std::unique_ptr<ArrowStrip> added_;
  std::vector<size_t> among_added_;
};

}  // namespace rowfeed
