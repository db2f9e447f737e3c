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
};

class ArrowStrip final : public Strip {
 public:
  ArrowStrip(const std::vector<ArrowColumn>& arrays, size_t count, NumberFormat spelling, bool portable);

  bool advance(Faults& faults) override;
  void numbers(size_t column, double* out) override;
  void cells(size_t column, Cell* out) override;
  bool holds_text(size_t column) const override { return arrays_[column].type == ArrowColumn::kString; }

 private:
  Cell cell(const ArrowColumn& array, size_t element);

  const std::vector<ArrowColumn>& arrays_;
  const Kernels& kernels_;
  size_t first_row_ = 0;
};

}  // namespace rowfeed
