#include "table/arrow.hpp"

#include <charconv>
#include <cmath>
#include <cstdio>
#include <stdexcept>

namespace rowfeed {
namespace {

template <class T>
T element_of(const ArrowColumn& array, size_t element) {
  return load<T>(array.values + element * sizeof(T));
}

bool is_null(const ArrowColumn& array, size_t element) {
  return array.validity && !(array.validity[element / 8] >> element % 8 & 1);
}

template <class T>
void widen(const ArrowColumn& array, size_t first, size_t count, double* out) {
  if (array.step == 1) {
    for (size_t i = 0; i < count; ++i) out[i] = double(element_of<T>(array, first + i));
  } else {
    for (size_t i = 0; i < count; ++i) out[i] = double(element_of<T>(array, first + i * array.step));
  }
}

Cell spelled(int64_t value, Scratch& scratch) {
  char text[24];
  return scratch.keep({text, size_t(std::to_chars(text, text + sizeof text, value).ptr - text)});
}

template <class Real>
Cell spelled_real(Real value, Scratch& scratch) {
  if (value != value) return kEmptyCell;
  if (std::fabs(value) < 1e18 && value == std::trunc(value)) return spelled(int64_t(value), scratch);
  char text[32];
  for (int digits = std::numeric_limits<Real>::digits10;; ++digits) {
    const Cell cell(text, size_t(std::snprintf(text, sizeof text, "%.*g", digits, double(value))));
    std::replace(text, text + cell.size(), ',', '.');  // the locale's decimal mark
    if (digits == std::numeric_limits<Real>::max_digits10 || Real(parse_number(cell, '.')) == value)
      return scratch.keep(cell);
  }
}

}  // namespace

ArrowStrip::ArrowStrip(const std::vector<ArrowColumn>& arrays, size_t count, NumberFormat spelling,
                       bool portable)
    : arrays_(arrays), kernels_(choose_kernels(portable)) {
  columns = arrays.size();
  total_rows = count;
  format = spelling;
}

bool ArrowStrip::advance(Faults&) {
  scratch.clear();
  first_row_ += size;
  size = std::min(kStripRows, total_rows - first_row_);
  for (size_t i = 0; i < size; ++i) rows[i] = first_row_ + i;
  return size > 0;
}

void ArrowStrip::numbers(size_t column, double* out) {
  const ArrowColumn& array = arrays_[column];
  const size_t first = array.first + first_row_ * array.step;
  switch (array.type) {
    case ArrowColumn::kAbsent:
      std::fill_n(out, size, kNotANumber);
      break;
    case ArrowColumn::kFloat32:
      widen<float>(array, first, size, out);
      break;
    case ArrowColumn::kFloat64:
      widen<double>(array, first, size, out);
      break;
    case ArrowColumn::kInt32:
      widen<int32_t>(array, first, size, out);
      break;
    case ArrowColumn::kInt64:
      widen<int64_t>(array, first, size, out);
      break;
    case ArrowColumn::kString:
      Cell texts[kStripRows];
      cells(column, texts);
      return kernels_.parse(texts, 1, size, format.decimal, out);
  }
  if (array.validity)
    for (size_t i = 0; i < size; ++i) out[i] = is_null(array, first + i * array.step) ? kNotANumber : out[i];
}

void ArrowStrip::cells(size_t column, Cell* out) {
  const ArrowColumn& array = arrays_[column];
  for (size_t i = 0; i < size; ++i) out[i] = cell(array, array.first + rows[i] * array.step);
}

Cell ArrowStrip::cell(const ArrowColumn& array, size_t element) {
  if (is_null(array, element)) return kEmptyCell;
  switch (array.type) {
    case ArrowColumn::kAbsent:
      return kEmptyCell;
    case ArrowColumn::kFloat32:
      return spelled_real(element_of<float>(array, element), scratch);
    case ArrowColumn::kFloat64:
      return spelled_real(element_of<double>(array, element), scratch);
    case ArrowColumn::kInt32:
      return spelled(element_of<int32_t>(array, element), scratch);
    case ArrowColumn::kInt64:
      return spelled(element_of<int64_t>(array, element), scratch);
    case ArrowColumn::kString:
      break;
  }
  const size_t begin = element_of<uint32_t>(array, element), end = element_of<uint32_t>(array, element + 1);
  if (begin > end || end > array.bytes.size())
    throw std::invalid_argument("a string lies outside its buffer");
  const Cell text = array.bytes.substr(begin, end - begin);
  return end + kSlack > array.bytes.size() ? scratch.keep(text) : text;
}

}  // namespace rowfeed
