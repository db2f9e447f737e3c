#include "inputs/arrow.hpp"

#include <numeric>
#include <stdexcept>

#include "values/spelling.hpp"

namespace rowfeed {
namespace {

constexpr size_t kSmallWholes = 1024;

template <class T>
T element_of(const char* values, size_t element) {
  return load<T>(values + element * sizeof(T));
}

// Nulls come at random, so this is for arithmetic and not for a branch.
size_t valid_bit(const uint8_t* validity, size_t element) { return validity[element / 8] >> element % 8 & 1; }

}  // namespace

ArrowStrip::ArrowStrip(const std::vector<ArrowColumn>& arrays, const int64_t* picks, size_t count,
                       NumberFormat spelling, bool portable)
    : arrays_(arrays), picks_(picks), kernels_(choose_kernels(portable)) {
  columns = arrays.size();
  total_rows = count;
  format = spelling;
}

bool ArrowStrip::advance(Faults&) {
  scratch.clear();
  first_row_ += size;
  size = std::min(kStripRows, total_rows - first_row_);
  std::iota(rows, rows + size, first_row_);
  if (picks_) {
    std::copy_n(picks_ + first_row_, size, stored_rows_);
  } else {
    std::copy_n(rows, size, stored_rows_);
  }
  return size > 0;
}

void ArrowStrip::move_to(const size_t* wanted, size_t count) {
  scratch.clear();
  std::copy_n(wanted, size = count, rows);
  for (size_t i = 0; i < count; ++i) stored_rows_[i] = picks_ ? size_t(picks_[rows[i]]) : rows[i];
}

void ArrowStrip::move_to_picks(size_t count) {
  scratch.clear();
  std::copy_n(picks_, size = count, stored_rows_);
}

template <class T>
void ArrowStrip::widen(const ArrowColumn& array, double* out) const {
  const size_t count = size, first = element(array, 0);
  if (array.step == 1 && !picks_ && rows[count - 1] - rows[0] == count - 1) {
    for (size_t i = 0; i < count; ++i) out[i] = double(element_of<T>(array.values, first + i));
  } else {
    for (size_t i = 0; i < count; ++i) out[i] = double(element_of<T>(array.values, element(array, i)));
  }
  if (!array.validity) return;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t bits = load<uint64_t>(out + i) | (valid_bit(array.validity, element(array, i)) - 1);
    out[i] = load<double>(&bits);  // all ones are NaN
  }
}

void ArrowStrip::numbers(size_t column, double* out) {
  const ArrowColumn& array = arrays_[column];
  switch (array.type) {
    case ArrowColumn::kAbsent:
      return void(std::fill_n(out, size, kNotANumber));
    case ArrowColumn::kFloat32:
      return widen<float>(array, out);
    case ArrowColumn::kFloat64:
      return widen<double>(array, out);
    case ArrowColumn::kInt32:
      return widen<int32_t>(array, out);
    case ArrowColumn::kInt64:
      return widen<int64_t>(array, out);
    case ArrowColumn::kString:
      Cell texts[kStripRows];
      strings(column, texts);
      return kernels_.parse(texts, 1, size, format.decimal, out);
  }
}

void ArrowStrip::cells(size_t column, Cell* out) {
  const ArrowColumn& array = arrays_[column];
  if (array.type == ArrowColumn::kString) return strings(column, out);
  for (size_t i = 0; i < size; ++i) out[i] = spelled_number(array, element(array, i));
}

size_t ArrowStrip::indices(size_t column, uint32_t* out) {
  const ArrowColumn& array = arrays_[column];
  if (array.indices) return entries(array, out);
  if (array.type != ArrowColumn::kInt32 && array.type != ArrowColumn::kInt64) return 0;
  // Small whole numbers, such as classes, are their own indices.
  double values[kStripRows];
  numbers(column, values);
  const auto is_small = [](double value) { return value >= 0 && value < kSmallWholes; };
  if (!std::all_of(values, values + size, is_small)) return 0;
  std::transform(values, values + size, out, [](double value) { return uint32_t(value); });
  return kSmallWholes;
}

const ArrowLists* ArrowStrip::lists(size_t column, Extent* out) {
  const ArrowLists* lists = arrays_[column].lists;
  for (size_t i = 0; lists && i < size; ++i) {
    const size_t row = stored_rows_[i];
    out[i] = {element_of<uint32_t>(lists->offsets, row), element_of<uint32_t>(lists->offsets, row + 1)};
    if (out[i].begin > out[i].end || out[i].end > lists->count)
      throw std::invalid_argument("a list lies outside its items");
  }
  return lists;
}

// A null gets the index after the last entry's.
size_t ArrowStrip::entries(const ArrowColumn array, uint32_t* out) const {
  const size_t count = size;
  const auto null = uint32_t(array.entries);
  for (size_t i = 0; i < count; ++i) out[i] = element_of<uint32_t>(array.indices, element(array, i));
  for (size_t i = 0; array.validity && i < count; ++i)
    out[i] = null ^ ((out[i] ^ null) & -uint32_t(valid_bit(array.validity, element(array, i))));
  uint32_t outside = 0;
  for (size_t i = 0; i < count; ++i) outside |= out[i] > null;
  if (outside) throw std::invalid_argument("an index lies outside its dictionary");
  return array.entries + 1;
}

void ArrowStrip::strings(size_t column, Cell* out) {
  const ArrowColumn array = arrays_[column];
  uint32_t chosen[kStripRows];
  if (array.indices) entries(array, chosen);
  for (size_t i = 0, count = size; i < count; ++i) {
    const size_t at = array.indices ? chosen[i] : element(array, i);
    const size_t is_filled =
        array.indices ? at < array.entries : !array.validity || valid_bit(array.validity, at);
    const size_t begin = element_of<uint32_t>(array.values, at),
                 end = element_of<uint32_t>(array.values, at + is_filled);
    if (begin > end || end > array.bytes.size())
      throw std::invalid_argument("a string lies outside its buffer");
    out[i] = Cell(array.bytes.data() + begin, end - begin);
    if (end + kSlack > array.bytes.size()) out[i] = scratch.keep(out[i]);
  }
}

Cell ArrowStrip::spelled_number(const ArrowColumn& array, size_t element) {
  if (array.validity && !valid_bit(array.validity, element)) return kEmptyCell;
  switch (array.type) {
    case ArrowColumn::kFloat32:
      return spelled_real(element_of<float>(array.values, element), scratch);
    case ArrowColumn::kFloat64:
      return spelled_real(element_of<double>(array.values, element), scratch);
    case ArrowColumn::kInt32:
      return spelled(element_of<int32_t>(array.values, element), scratch);
    case ArrowColumn::kInt64:
      return spelled(element_of<int64_t>(array.values, element), scratch);
    default:
      return kEmptyCell;
  }
}

}  // namespace rowfeed
