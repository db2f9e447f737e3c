// Another input's rows, followed by columns that hold one text in all of them.
#pragma once

#include "table/strip.hpp"

namespace rowfeed {

class StripWithConstants final : public Strip {
 public:
  StripWithConstants(std::unique_ptr<Strip> inner, const std::vector<std::string>& texts)
      : inner_(std::move(inner)), own_(inner_->columns) {
    columns = own_ + texts.size();
    total_rows = inner_->total_rows;
    format = inner_->format;
    trims_text = inner_->trims_text;
    for (const std::string& text : texts) constants_.push_back(kept_.keep(text));
  }

  bool advance(Faults& faults) override {
    scratch.clear();
    const bool has_rows = inner_->advance(faults);
    std::copy_n(inner_->rows, size = inner_->size, rows);
    return has_rows;
  }
  void numbers(size_t column, double* out) override {
    if (column < own_) return inner_->numbers(column, out);
    std::fill_n(out, size, parse_number(constants_[column - own_], format.decimal));
  }
  void cells(size_t column, Cell* out) override {
    if (column < own_) return inner_->cells(column, out);
    std::fill_n(out, size, constants_[column - own_]);
  }
  void names(size_t column, Cell* out) override {
    column < own_ ? inner_->names(column, out) : cells(column, out);
  }
  size_t indices(size_t column, uint32_t* out) override {
    return column < own_ ? inner_->indices(column, out) : 0;
  }
  bool wholes(size_t column, int64_t* out) override { return column < own_ && inner_->wholes(column, out); }
  const ArrowLists* lists(size_t column, Extent* out) override {
    return column < own_ ? inner_->lists(column, out) : nullptr;
  }
  bool holds_text(size_t column) const override { return column >= own_ || inner_->holds_text(column); }
  bool is_typed_number(size_t column, size_t slot) const override {
    return column < own_ && inner_->is_typed_number(column, slot);
  }

 private:
  std::unique_ptr<Strip> inner_;
  size_t own_;
  Scratch kept_;
  std::vector<Cell> constants_;
};

}  // namespace rowfeed
